"""Which of a file's arrays holds the readings, and how a table of them is to be read."""

from dataclasses import replace

import numpy as np

from spilift.captures.detect.channels import (
    Signal,
    among_channels,
    as_pairs,
    named,
    signals,
)
from spilift.captures.detect.grids import looks_like_grid
from spilift.captures.detect.mirroring import SHORTEST
from spilift.captures.formats import Contents, matching_names
from spilift.captures.profile import Profile, refuse_unused
from spilift.captures.robust import filled
from spilift.errors import SpiliftError
from spilift.optics import Acquisition

_KNOWN_VARIABLE = "d_B"
_MOST_CHANNELS = 16
_LOOKED_AT = 256
_ALL_ON_LINE = 1.15
"""By how much the mean of the all-on readings must exceed the mean of one capture."""
_EVEN_STEPS = 0.5
_LONGER_SIDE = 3
_NO_READING = 1000.0
_TALLEST, _MOST_LINES, _DIM = 0.8, 0.9, 0.5
"""All-on readings reach this share of their line's tallest, in most lines, and none is so dim."""


def squeezed_arrays(contents: Contents) -> dict[str, np.ndarray]:
    """Those that may hold readings."""
    arrays = contents.arrays
    if contents.column_names is not None:
        arrays = {name: _without_numbered_header(table) for name, table in arrays.items()}
    arrays = {name: np.squeeze(values) for name, values in arrays.items()}
    if len(arrays) > 1:
        arrays = {name: values for name, values in arrays.items() if values.size >= SHORTEST}
    if not arrays:
        raise SpiliftError("It holds no array of real numbers. Check that this is the capture.")
    return arrays


def select_signal(contents: Contents, profile: Profile, known: Acquisition | None) -> Signal:
    """The readings among a file's arrays. `known` are the patterns, if stated."""
    arrays = squeezed_arrays(contents)
    wanted = _wanted_variable(arrays, contents, profile)
    guessed = {}
    if wanted is None or (len(arrays) > 1 and arrays[wanted].ndim == 1):
        signal = among_channels(arrays, wanted or profile.column, profile, "variable")
        if signal.rows.ndim == 2 and profile.layout != "grid":
            refuse_unused(profile, ("along",), "the readings are one vector")
            if profile.variable is not None:
                refuse_unused(profile, ("column",), f"{wanted} is one vector")
            return signal
        wanted = wanted or signal.guessed.get("variable")
        values = signal.rows[0]
    else:
        values = arrays[wanted]
    if len(arrays) > 1 and profile.variable is None and wanted is not None:
        guessed["variable"] = wanted
    names = contents.names_of(wanted or "")
    if values.ndim == 1 and values.size > 1 and not profile.synch and profile.layout != "grid":
        return _from_vector(values, names, profile)
    if values.ndim != 2 or not values.size:
        raise SpiliftError(
            f"Its array has the shape {values.shape}. Save a vector, or a table where there is "
            "a synch channel, a grid or several captures. For several detectors, give --detectors."
        )
    signal = _from_table(values, names, profile, known)
    return replace(signal, guessed=guessed | signal.guessed)


def _wanted_variable(
    arrays: dict[str, np.ndarray], contents: Contents, profile: Profile
) -> str | None:
    """None where the arrays must be weighed against each other, as the columns of a table are."""
    try:
        if profile.variable is not None:
            return named(arrays, profile.variable, "variable")
    except SpiliftError as error:
        raise SpiliftError(f"{error} {contents.unread_note()}".strip()) from error
    if len(known := matching_names(arrays, _KNOWN_VARIABLE)) == 1 and profile.column is None:
        return known[0]
    if contents.unread and profile.column is None:
        raise SpiliftError(
            f"Choose the readings with --variable NAME, among: {', '.join(arrays)}. "
            f"{contents.unread_note()}"
        )
    candidates = signals(arrays) if len(arrays) > 1 else arrays
    if len(candidates) == 1 and (len(arrays) == 1 or next(iter(candidates.values())).ndim > 1):
        return next(iter(candidates))
    return None


def _from_vector(values: np.ndarray, names: tuple[str, ...], profile: Profile) -> Signal:
    refuse_unused(profile, ("along",), "the readings are one vector")
    if profile.column not in (None, "all"):
        named({names[0] if len(names) == 1 else "1": values}, str(profile.column), "column")
    if values.size >= SHORTEST and np.all(values[1:] > values[:-1]):
        raise SpiliftError(
            "Its numbers only rise, as an index or a time does. Save the photodiode's readings."
        )
    return Signal(values[None])


def _counts(values: np.ndarray) -> bool:
    return any(np.array_equal(values, np.arange(first, first + len(values))) for first in (0, 1))


def _without_numbered_header(table: np.ndarray) -> np.ndarray:
    """pandas heads its columns 0, 1, 2... A lone 0 is a header only where it spoils the count."""
    height, width = table.shape
    is_header = height > 1 and (width > 2 or (table[0, 0] == 0 and height % 2))
    return table[1:] if is_header and _counts(table[0]) else table


def _from_table(
    table: np.ndarray, names: tuple[str, ...], profile: Profile, known: Acquisition | None
) -> Signal:
    if profile.layout == "grid":
        return Signal(table)
    picks = profile.synch is not None or profile.column not in (None, "all")
    is_open = not picks and profile.column is None and profile.along is None
    if is_open and profile.layout is None and looks_like_grid(table, profile):
        return Signal(table, guessed={"layout": "grid"})

    along = profile.along or direction(table, names, profile, known)
    lines = table if along == "rows" else table.T
    # With the direction and the period stated, no line is left to be a synch.
    are_captures = profile.along is not None and profile.period is not None and len(lines) > 2
    if picks or (len(lines) <= _MOST_CHANNELS and not are_captures):
        has_names = along == "columns" and len(set(names)) == len(lines)
        labels = names if has_names else tuple(map(str, range(1, len(lines) + 1)))
        channels = dict(zip(labels, lines, strict=True))
        if picks or profile.column == "all":
            return among_channels(channels, profile.column, profile)
        # A few columns are as often a scope's channels as captures. A few rows are captures.
        found = signals(channels)
        if len(found) < 2 or (along == "columns" and profile.along is None):
            return among_channels(channels, None, profile)
        if (pairs := as_pairs(list(found.values()), profile)) is not None:
            return pairs
        if len(found) < len(channels):
            return among_channels(channels, "all" if profile.along else None, profile)
    return Signal(without_axes(lines), guessed={} if profile.along else {"along": along})


def _is_axis(values: np.ndarray) -> bool:
    """An index, a time or a wavelength: it rises in steps that are about even."""
    steps = np.diff(values[:_LOOKED_AT].astype(np.float64))
    return bool(len(steps) > 1 and steps.min() > _EVEN_STEPS * np.median(steps) > 0)


def without_axes(lines: np.ndarray) -> np.ndarray:
    """(B, n) captures, without a line that times the readings, nor a label before each capture."""
    while len(lines) > 1 and _is_axis(lines[0]):
        lines = lines[1:]
    while len(lines) > 1 and _is_axis(lines[-1]):
        lines = lines[:-1]
    if len(lines) > 1 and (_counts(lines[:, 0]) or _is_label(lines[:_LOOKED_AT])):
        return lines[:, 1:]
    return lines


def _is_label(lines: np.ndarray) -> bool:
    """Whether a time comes before each all-on reading. All-on readings, too, can rise."""
    if lines.shape[1] < SHORTEST or not _is_axis(lines[:, 0]):
        return False
    first, tallest = lines[:, 0], np.abs(lines[:, 1:]).max(axis=1)
    if np.mean(np.abs(lines[:, 1]) > _TALLEST * tallest) < _MOST_LINES:
        return False
    return bool(abs(first[0]) < _DIM * tallest[0] or abs(first[-1]) > _NO_READING * tallest[-1])


def direction(
    table: np.ndarray, names: tuple[str, ...], profile: Profile, known: Acquisition | None
) -> str:
    """Whether each capture, or each channel, runs along a row or along a column."""
    height, width = table.shape
    if min(height, width) < SHORTEST or (profile.synch is not None and height != width):
        return "columns" if height > width else "rows"
    if names and profile.column not in (None, "all"):
        return "columns"
    by_rows, by_columns = (_first_reading(without_axes(lines)) for lines in (table, table.T))
    if known is None or not known.is_ac[0]:
        if by_rows > _ALL_ON_LINE * max(by_columns, 1):
            return "rows"
        if by_columns > _ALL_ON_LINE * max(by_rows, 1):
            return "columns"
    if known is not None:
        counts = (known.measurements, 2 * known.measurements)
        if (width in counts) != (height in counts):
            return "rows" if width in counts else "columns"
    if max(height, width) >= _LONGER_SIDE * min(height, width):
        return "columns" if height > width else "rows"
    raise SpiliftError(
        f"Its table of {height}x{width} does not show how the captures lie. Say so with --along "
        "rows or --along columns, or give --layout grid for a table of coefficients."
    )


def _first_reading(lines: np.ndarray) -> float:
    """How far the first readings stand above the mean of the lines, as all-on frames do."""
    corner = lines[:_LOOKED_AT, :_LOOKED_AT]
    corner = filled(corner.ravel()).reshape(corner.shape)
    if min(corner.shape) < 2:
        return 0.0
    return float(np.abs(corner[1:, 0].mean()) / (np.abs(corner[1:, 1:]).mean() + 1e-300))
