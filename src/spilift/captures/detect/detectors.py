"""Which of a file's columns, rows, variables or axes hold the readings of several detectors."""

from dataclasses import replace

import numpy as np

from spilift.captures.detect.channels import Channels, Signal, among_channels, named, signals
from spilift.captures.detect.mirroring import SHORTEST
from spilift.captures.detect.selection import direction, squeezed_arrays, without_axes
from spilift.captures.formats import Contents
from spilift.captures.likeness import by_clarity, see_one_scene
from spilift.captures.profile import Profile, refuse_unused
from spilift.errors import SpiliftError
from spilift.optics import Acquisition

_COLOUR_NAMES = (("r", "g", "b"), ("red", "green", "blue"))
_MOST_LINES = 32
"""A table with more is no recorder's channels, but captures."""


def select_detectors(
    contents: Contents, profile: Profile, known: Acquisition | None, wanted: int | None
) -> Signal | None:
    """(B, C, n) rows; or None for the file of one detector.

    Unless the profile states them, there are several only where a model has so many, `wanted`,
    or where no model is in question and the file calls them red, green and blue.
    """
    stated = profile.detectors is not None
    if stated:
        refuse_unused(profile, ("column",), "--detectors chooses the columns")
        if profile.layout == "grid":
            raise SpiliftError("A grid of coefficients is one detector's. Drop --detectors.")
    elif wanted == 1 or profile.column is not None or profile.layout == "grid":
        return None
    arrays, count = squeezed_arrays(contents), profile.detector_count or wanted
    if profile.variable is not None:
        chosen = [named(arrays, profile.variable, "variable")]
    else:
        chosen = list(signals(arrays) if len(arrays) > 1 else arrays)
    if len(chosen) == 1 and arrays[chosen[0]].ndim > 1:
        found = _in_array(arrays[chosen[0]], contents.names_of(chosen[0]), profile, known, count)
    else:
        found = _among(arrays, profile, known, count)
    if found is None and stated:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in arrays.items())
        raise SpiliftError(
            f"It holds {shapes}, in which {count} detectors cannot be told apart. Give each a "
            "column, a row or a variable, and name those, as in --detectors 2,3,4."
        )
    return found


def confirmed(first: np.ndarray, profile: Profile) -> dict[str, int]:
    """The guess that a capture's (C, n) signals are a detector each, if that needs guessing."""
    if profile.detectors is not None:
        return {}
    if not see_one_scene(first):
        raise SpiliftError(
            f"The model reads {len(first)} detectors, but these {len(first)} signals do not "
            f"plainly show one scene. If each is a detector's, give --detectors {len(first)}."
        )
    return {"detectors": len(first)}


def _in_array(
    array: np.ndarray,
    names: tuple[str, ...],
    profile: Profile,
    known: Acquisition | None,
    count: int | None,
) -> Signal | None:
    if array.ndim == 3 and count in array.shape and not profile.detector_names:
        # With as many captures as detectors, the detectors are those that show one scene.
        stacks = [np.moveaxis(array, axis, 0) for axis in (1, 0, 2) if array.shape[axis] == count]
        planes = next((one for one in stacks if see_one_scene(_first_capture(one))), stacks[0])
        rows = _as_rows(planes, profile, known)
        return Signal(rows, guessed=confirmed(rows[0], profile))
    if array.ndim != 2:
        return None
    if min(array.shape) > _MOST_LINES and not isinstance(profile.detectors, int):
        return None
    along: str | None = profile.along
    if along is None and min(array.shape) > _MOST_LINES:
        along = direction(array, names, profile, known)
    elif along is None:
        along = "columns" if len(array) > array.shape[1] else "rows"
    lines = array if along == "rows" else array.T
    has_names = along == "columns" and len(set(names)) == len(lines)
    labels = names if has_names else map(str, range(1, len(lines) + 1))
    if (found := _among(dict(zip(labels, lines, strict=True)), profile, known, count)) is not None:
        return found
    # Each capture's detectors may follow one another, as they do when (B, C, M) is saved as text.
    lines = without_axes(lines)
    if isinstance(profile.detectors, int) and not len(lines) % profile.detectors:
        return Signal(lines.reshape(-1, profile.detectors, lines.shape[1]))
    return None


def _first_capture(planes: np.ndarray) -> np.ndarray:
    return planes[:, 0] if planes.shape[1] < planes.shape[2] else planes[:, :, 0]


def _as_rows(planes: np.ndarray, profile: Profile, known: Acquisition | None) -> np.ndarray:
    """(B, C, n), from a table of captures for each detector."""
    along = profile.along or direction(max(planes, key=np.nanstd), (), profile, known)
    return planes.transpose((1, 0, 2) if along == "rows" else (2, 0, 1))


def _among(
    lines: Channels, profile: Profile, known: Acquisition | None, count: int | None
) -> Signal | None:
    """From columns, rows or variables, of which others may be a time or a synch."""
    guessed: dict[str, str | int] = {}
    if profile.detector_names:
        names = [named(lines, name, "detectors") for name in profile.detector_names]
    elif count in (None, 3) and (names := _colours(lines)):
        if profile.detectors is None:
            guessed["detectors"] = ",".join(names)
    elif count is None or len(names := _photodiodes(lines, profile, count)) != count:
        return None
    if len({lines[name].shape for name in names}) > 1 or lines[names[0]].ndim > 2:
        if profile.detectors is None:
            return None
        raise SpiliftError(f"{', '.join(names)} differ in shape. Record the detectors together.")
    stack = np.stack([lines[name] for name in names])
    rows = stack[None] if stack.ndim == 2 else _as_rows(stack, profile, known)
    lead = names[by_clarity(rows[0])[0]]
    beside = {name: line for name, line in lines.items() if name == lead or name not in names}
    signal = among_channels(beside, lead, profile)
    guessed = signal.guessed | (guessed or confirmed(rows[0], profile))
    return replace(signal, rows=rows, guessed=guessed)


def _colours(lines: Channels) -> list[str]:
    """The names of red, green and blue, in that order, if there are such."""
    by_key = {name.strip().casefold(): name for name in lines}
    found = (keys for keys in _COLOUR_NAMES if by_key.keys() >= set(keys))
    return [by_key[key] for key in next(found, ())]


def _photodiodes(lines: Channels, profile: Profile, count: int) -> list[str]:
    """Those that are no time, index or synch. Constant ones count only as detectors that died."""
    synch = None if profile.synch is None else named(lines, profile.synch, "synch")
    others = {name: line for name, line in lines.items() if name != synch and line.size >= SHORTEST}
    live = signals(others)
    if len(live) >= count:
        return list(live)
    return [name for name, line in others.items() if name in live or line.min() == line.max()]
