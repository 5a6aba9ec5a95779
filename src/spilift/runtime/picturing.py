"""The picture of one capture in a lab's file: a model's estimate, or a classical image."""

from functools import partial

import numpy as np

from spilift.captures import Capture, Profile, capture_to_show, reconstruct_file
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.optics import RECONSTRUCTIONS
from spilift.runtime.loading import load
from spilift.runtime.model import Model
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
    """An (H, W) or (C, H, W) picture in [0, 1] at the patterns' size, and notes on the capture.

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
    channels = model.channels if model.channels > 1 else None
    capture = capture_to_show(path, profile, index, measurements, channels)
    notes = [problem.message for problem in capture.problems]
    try:
        picture, verdicts = estimate(model, capture, measurements)
    except SpiliftError as error:
        raise SpiliftError(" ".join([f"{path}: {error}", *notes, _CLASSICAL])) from error
    if any(verdict in REFUSED for verdict in verdicts):
        notes.append(
            "These readings are unlike the scenes that the model knows, so its estimate may show "
            f"what is not there. {_CLASSICAL}"
        )
    return picture, notes


def estimate(
    model: Model, capture: Capture, measurements: int | None = None
) -> tuple[np.ndarray, list[str | None]]:
    """A default model's picture, and its verdicts. A grey model takes each channel by itself."""
    shown = capture.patterns.first(measurements)
    values, present = (
        part[..., : shown.measurements] for part in (capture.values, capture.present)
    )
    reader = partial(model.with_patterns(shown, shown.size).assess, present=present, force=True)
    if capture.channels == model.channels:
        prediction = reader(values, noise=capture.noise)
        return np.asarray(prediction.picture), [prediction.verdict]
    picture, is_live = np.zeros((capture.channels, *shown.size), np.float32), values.any(axis=1)
    prediction = reader(values[is_live], noise=capture.noise[is_live])
    picture[is_live] = prediction.picture
    return picture, np.ravel(prediction.verdict).tolist()
