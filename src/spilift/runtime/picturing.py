"""The picture of one capture in a lab's file: a model's estimate, or a classical image."""

import numpy as np

from spilift.captures import Profile, capture_to_show, reconstruct_file
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.optics import RECONSTRUCTIONS
from spilift.runtime.model import Model, load
from spilift.verdicts import REFUSED

LEARNED = "learned"
GENERAL_MODEL = "shapes"
_CLASSICAL = "For a classical image, give --method backprojection."


def picture_of_file(
    path: PathLike,
    profile: Profile,
    index: int = 0,
    method: str = LEARNED,
    measurements: int | None = None,
    model: PathLike | None = None,
) -> tuple[np.ndarray, list[str]]:
    """An (H, W) picture in [0, 1] at the patterns' size, and notes on the capture.

    A faulty capture gets one too, since a picture is how a user finds the fault.
    """
    if method not in (LEARNED, *RECONSTRUCTIONS):
        raise SpiliftError(
            f"Unknown method '{method}'. Use one of: {LEARNED}, {', '.join(RECONSTRUCTIONS)}."
        )
    if method == LEARNED:
        return _learned(load(model or GENERAL_MODEL), path, profile, index, measurements)
    if model is not None:
        raise SpiliftError(f"--method {method} uses no model. Drop --model.")
    image, problems = reconstruct_file(path, profile, index, method, measurements)
    return image, [problem.message for problem in problems]


def _learned(
    model: Model, path: PathLike, profile: Profile, index: int, measurements: int | None
) -> tuple[np.ndarray, list[str]]:
    if not model.reads_any_patterns:
        raise SpiliftError(f"Only a model of the default system gives a picture. {_CLASSICAL}")
    capture = capture_to_show(path, profile, index, measurements)
    shown, notes = capture.patterns.first(measurements), [p.message for p in capture.problems]
    values, present = (part[: shown.measurements] for part in (capture.values, capture.present))
    try:
        prediction = model.with_patterns(shown, shown.size).assess(
            values, present, force=True, noise=capture.noise
        )
    except SpiliftError as error:
        raise SpiliftError(" ".join([f"{path}: {error}", *notes, _CLASSICAL])) from error
    if prediction.verdict in REFUSED:
        notes.append(
            "These readings are unlike the scenes that the model knows, so its estimate may show "
            f"what is not there. {_CLASSICAL}"
        )
    return np.asarray(prediction.picture), notes
