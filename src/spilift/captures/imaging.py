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
    """A classical (H, W) image in [0, 1] from the measurements that are present."""
    if method not in RECONSTRUCTIONS:
        raise SpiliftError(f"Unknown method '{method}'. Use: {', '.join(RECONSTRUCTIONS)}.")
    acquisition, values = capture.patterns.take(capture.present), capture.values[capture.present]
    if not values.any():
        return np.zeros(acquisition.size)
    # ADMM's weight suits scenes in [0, 1], whose DC reading is a fair part of the pixel count.
    scaled = values * (0.25 * acquisition.side**2 / np.abs(values).max())
    return RECONSTRUCTIONS[method](acquisition, scaled)


def reconstruct_file(
    path: PathLike,
    profile: Profile,
    index: int = 0,
    method: str = "backprojection",
    measurements: int | None = None,
) -> tuple[np.ndarray, list[Problem]]:
    """The image of one capture and its problems. A faulty bench is what the image is there for."""
    file = open_captures(path, profile)
    capture = file.at(index)
    with naming(file.label(index)):
        doubt = check_order(capture, capture.patterns, file.knows_patterns)
        shown = np.arange(len(capture.values)) < capture.patterns.first(measurements).measurements
        part = replace(capture, present=capture.present & shown)
        image = reconstruct(upright(part, profile), method)
    return image, [*capture.problems, *filter(None, [doubt])]
