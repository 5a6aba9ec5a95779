"""Simulating a bench for a model, and scoring the model on a dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spilift.datasets import SPLITS, Dataset, Split, load_dataset, read_scene
from spilift.datasets.dataset import to_unit
from spilift.datasets.images import decode_all
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.metrics import best_constant_mask
from spilift.optics import Faults
from spilift.optics import simulate as simulate
from spilift.runtime.model import Model
from spilift.runtime.scoring import score_split


def simulate_files(model: Model, paths: Sequence[Path], **noise: Any) -> np.ndarray:
    """(B, M) readings of image files, prepared as the model's training images were."""
    side, grey = model.acquisition.side, model.card.grey
    rng = np.random.default_rng(noise.pop("seed", 1))
    scenes = decode_all(lambda path: read_scene(path, side, grey), paths)
    return np.stack([simulate(model.acquisition, to_unit(s), seed=rng, **noise) for s in scenes])


def dataset_for(model: Model, data: PathLike) -> Dataset:
    """`data` at the model's size, split as in its training, so that no scene changes sides."""
    recipe, side = model.card.recipe, model.acquisition.side
    with_masks = model.card.output == "mask"
    return load_dataset(str(data), side, recipe["split_seed"], recipe["group"], with_masks)


def evaluate(
    model: Model,
    data: PathLike | Dataset,
    *,
    snr: float | None = None,
    photons: float | None = None,
    faults: Faults | None = None,
    measurements: int | None = None,
    split: str = "test",
    seed: int = 1,
) -> dict[str, Any]:
    """Scores on one split, as fractions of 1, beside those of the best constant mask."""
    if split not in (*SPLITS, "all"):
        raise SpiliftError(f"Unknown split '{split}'. Use one of: {', '.join(SPLITS)}, all.")
    shown = model.first_patterns(measurements)
    dataset = data if isinstance(data, Dataset) else dataset_for(model, data)
    if len(dataset.classes) != len(model.classes):
        raise SpiliftError(
            f"The model has the classes {model.classes}, but {dataset.name} has "
            f"{list(dataset.classes)}. Evaluate it on data with the same classes."
        )
    part: Split = getattr(dataset, split)
    count, rng = shown.measurements, np.random.default_rng(seed)

    def respond(scenes: np.ndarray) -> np.ndarray:
        readings = simulate(shown, scenes, snr=snr, photons=photons, faults=faults, seed=rng)
        # Unchecked: a blank test scene counts as a mistake or a success, and stops nothing.
        return model.run(readings)

    scores = score_split(respond, part, model.classes)
    scores["per_image"] = dict(zip(part.names, scores["per_image"], strict=True))
    if model.classes and dataset.train.masks is not None:
        constant = best_constant_mask(dataset.train.masks, len(model.classes))
        floor = score_split(
            lambda scenes: np.broadcast_to(constant, scenes.shape), part, model.classes
        )
        scores["constant_mask"] = {
            key: floor[key] for key in ("foreground_miou", "foreground_mdice")
        }
    conditions: dict[str, Any] = {
        "measurements": count,
        "snr_db": snr,
        "photons": photons,
        "seed": seed,
    }
    conditions["faults"] = faults and {name: value for name, value in vars(faults).items() if value}
    return {"data": dataset.name, "split": split, "samples": len(part)} | conditions | scores
