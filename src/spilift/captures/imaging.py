"""Classical images of captures, for checking a bench."""

from dataclasses import replace

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.matching import upright
from spilift.captures.profile import Profile
from spilift.captures.ranking import check_order
from spilift.captures.reading import naming, open_captures
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.optics import RECONSTRUCTIONS


def reconstruct(capture: Capture, method: str = "backprojection") -> np.ndarray:
    """A classical (H, W) or (C, H, W) image in [0, 1] from the measurements that are present."""
    if method not in RECONSTRUCTIONS:
        raise SpiliftError(f"Unknown method '{method}'. Use: {', '.join(RECONSTRUCTIONS)}.")
    if capture.channels > 1:
        return np.stack([reconstruct(replace(capture, values=v), method) for v in capture.values])
    acquisition, values = capture.patterns.take(capture.present), capture.values[capture.present]
    if not values.any():
        return np.zeros(acquisition.size)
    # ADMM's weight suits scenes in [0, 1], whose DC reading is a fair part of the pixel count.
    scaled = values * (0.25 * np.prod(acquisition.size) / np.abs(values).max())
    return RECONSTRUCTIONS[method](acquisition, scaled)


def capture_to_show(
    path: PathLike,
    profile: Profile,
    index: int = 0,
    measurements: int | None = None,
    channels: int | None = None,
) -> Capture:
    """One upright capture with its patterns, of which only the first `measurements` are present.

    Its faults are among its `problems`, and none is raised: a picture is how a user finds them.
    """
    file = replace(open_captures(path, profile, channels=channels), chooses_patterns=True)
    capture = file.at(index)
    with naming(file.label(index)):
        if capture.acquisition is None and file.choice.question is not None:
            raise SpiliftError(file.choice.question.message)
        doubt = check_order(capture, capture.patterns, file.knows_patterns)
        problems = capture.problems if doubt is None else (doubt, *capture.problems)
        shown = np.arange(len(capture.present)) < capture.patterns.first(measurements).measurements
        part = replace(capture, present=capture.present & shown, problems=problems)
        return upright(part, file.profile)


def reconstruct_file(
    path: PathLike,
    profile: Profile,
    index: int = 0,
    method: str = "backprojection",
    measurements: int | None = None,
) -> tuple[np.ndarray, list[Problem]]:
    """The classical (H, W) image of one capture in [0, 1], and the capture's problems."""
    capture = capture_to_show(path, profile, index, measurements)
    with naming(path):
        return reconstruct(capture, method), list(capture.problems)
