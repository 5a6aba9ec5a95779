"""Giving a model its own patterns out of a capture: by what they are, and not by position."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from spilift.captures.capture import Capture
from spilift.captures.profile import Profile
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.patterns import Hadamard
from spilift.optics.patterns.base import oriented_size
from spilift.optics.sizes import LARGEST, Size


def identify(capture: Capture, expected: Acquisition, profile: Profile) -> Acquisition:
    """The capture's patterns: those that it has, or else the model's. A question is raised."""
    for problem in capture.problems:
        if problem.kind == "order" or (problem.fatal and capture.acquisition is None):
            raise SpiliftError(problem.message)
    if capture.acquisition is not None:
        return capture.acquisition
    count = len(capture.present)
    if count > expected.measurements or profile.shape not in (None, expected.size):
        raise SpiliftError(
            f"It holds {count} measurements, which are not the {expected}. Say what they are with "
            "--patterns and --size."
        )
    return expected.first(count)


def upright(capture: Capture, profile: Profile) -> Capture:
    """The capture of the scene transposed, then flipped, then turned counter-clockwise."""
    acquisition, steps = capture.patterns, profile.orientation
    if not steps:
        return capture
    patterns, values = acquisition.patterns, capture.values
    if not isinstance(patterns, Hadamard):
        return replace(capture, acquisition=replace(acquisition, patterns=patterns.oriented(steps)))
    # Hadamard rows stay Hadamard rows, so that a model can know them as its own.
    keys = patterns.keys
    for step in steps:
        if step == "transpose":
            keys = keys[:, ::-1]
        else:
            # A Walsh function with an odd number of sign changes is negated by mirroring.
            changes = keys[:, 0 if step == "vertical" else 1]
            signs: np.ndarray = (-1) ** changes
            values = values * signs
    turned = replace(acquisition, patterns=Hadamard(oriented_size(patterns.size, steps), keys))
    return replace(capture, values=values, acquisition=turned)


def _sequency_keys(acquisition: Acquisition) -> np.ndarray:
    """A pattern's 2-D sequency, which is the same at every size."""
    assert isinstance(acquisition.patterns, Hadamard)
    return acquisition.patterns.keys @ [LARGEST, 1]


@lru_cache(maxsize=8)
def _positions(held: Acquisition, wanted: Acquisition) -> np.ndarray:
    """Where each wanted pattern is among those held, or -1. Each capture of a file asks alike."""
    shared = min(held.measurements, wanted.measurements)
    if held.first(shared) == wanted.first(shared):
        positions = np.arange(wanted.measurements)
        return np.where(positions < shared, positions, -1)
    if held.rows is not None and wanted.rows is not None:
        held_keys, wanted_keys = _sequency_keys(held).tolist(), _sequency_keys(wanted).tolist()
    else:
        size = min(held.size[0], wanted.size[0]), min(held.size[1], wanted.size[1])
        held_keys, wanted_keys = _pixel_keys(held, size), _pixel_keys(wanted, size)
    position = {key: index for index, key in enumerate(held_keys)}
    return np.array([position.get(key, -1) for key in wanted_keys])


def _pixel_keys(acquisition: Acquisition, size: Size) -> list[bytes]:
    """Patterns at a common size. One with finer detail keeps means that match no other pattern."""
    down, along = (
        np.arange(side) * cells // side == np.arange(cells)[:, None]
        for side, cells in zip(acquisition.size, size, strict=True)
    )
    means = [cells / cells.sum(axis=1, keepdims=True) for cells in (down, along)]
    patterns = (acquisition.patterns.take(slice(i, i + 1)) for i in range(acquisition.measurements))
    # Adding zero turns -0.0 into 0.0, whose bytes differ.
    return [(pattern.project(*means).round(4) + 0.0).tobytes() for pattern in patterns]


def shared_count(held: Acquisition, wanted: Acquisition) -> int:
    return int(np.count_nonzero(_positions(held, wanted) >= 0))


def match(capture: Capture, wanted: Acquisition) -> tuple[np.ndarray, np.ndarray]:
    """The capture's values in the wanted order, and which of them it really holds."""
    positions = _positions(capture.patterns, wanted)
    present = (positions >= 0) & capture.present[positions]
    return np.where(present, capture.values[..., positions], 0), present
