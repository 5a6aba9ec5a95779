"""Finding and opening a model file."""

from pathlib import Path

from spilift.errors import DAMAGED_RECORD, SpiliftError
from spilift.files import PathLike
from spilift.runtime.card import FORMAT_VERSION, SEAL_LENGTH, VERSION_KEY, ModelCard, seal
from spilift.runtime.graphs import Graphs
from spilift.runtime.model import Model

MODEL_FILE = "model.onnx"
RECIPE_FILE = "recipe.json"
BUNDLED = ("digits", "cells", "shapes")
BUNDLED_FOLDER = Path(__file__).parents[1] / "bundled"
_MAX_MODEL_BYTES = 2**31


def model_path(source: PathLike) -> Path:
    path = Path(source)
    # One's own run, finished or not, wins over the bundled model that it was named after.
    if source in BUNDLED and not (path / RECIPE_FILE).is_file():
        return BUNDLED_FOLDER / f"{source}.onnx"
    if path.is_dir():
        if not (path / MODEL_FILE).is_file():
            raise SpiliftError(
                f"{path} holds no {MODEL_FILE}. If its training was interrupted, run the same "
                "train command again to finish it."
            )
        return path / MODEL_FILE
    if not path.is_file():
        raise SpiliftError(
            f"There is no model '{source}'. Give a run folder, an .onnx file, or one of: "
            f"{', '.join(BUNDLED)}."
        )
    return path


def load(source: PathLike, threads: int | None = None) -> Model:
    """Open a bundled model by name, a run folder or an .onnx file.

    `threads` limits the cores that prediction uses.
    """
    path = model_path(source)
    damaged = f"{path} is damaged, or is no spilift model. Copy it again from its run folder."
    if path.stat().st_size > _MAX_MODEL_BYTES:
        raise SpiliftError(f"{path} is over 2 GiB, the limit of an ONNX file, and so is no model.")
    content = path.read_bytes()
    try:
        graphs = Graphs(content, threads)
        version = int(graphs.metadata[VERSION_KEY])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise SpiliftError(damaged) from error
    if version > FORMAT_VERSION:
        raise SpiliftError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "spilift reads. Upgrade spilift."
        )
    if content[-SEAL_LENGTH:] != seal(content):
        raise SpiliftError(damaged)
    try:
        card = ModelCard.from_metadata(graphs.metadata)
        graphs.use_parts(card.parts)
        return Model(graphs, card)
    except DAMAGED_RECORD as error:
        raise SpiliftError(damaged) from error
