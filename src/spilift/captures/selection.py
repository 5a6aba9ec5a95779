"""Which of a file's arrays and columns is the photodiode, and which is the synch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spilift.captures.formats import Contents
from spilift.captures.layouts import PAIRED, is_light_level, pairing_strength
from spilift.captures.profile import Layout, Profile
from spilift.errors import SpiliftError
from spilift.optics.acquisition import SIDES

_KNOWN_VARIABLE = "d_B"
_SHORTEST = 8
_MOST_CHANNELS = 16
_LOOKED_AT = 2**18

Channels = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Signal:
    rows: np.ndarray
    """(B, n): one trace or capture in each row. For a grid, (side, side)."""
    synch: np.ndarray | None = None
    layout: Layout | None = None
    """Set where the file's shape already tells."""


def select_signal(contents: Contents, profile: Profile) -> Signal:
    arrays = contents.arrays
    if contents.column_names is not None:
        arrays = {name: _without_numbered_header(table) for name, table in arrays.items()}
    arrays = {name: np.squeeze(values) for name, values in arrays.items()}
    if len(arrays) > 1:
        arrays = {name: values for name, values in arrays.items() if values.size >= _SHORTEST}
    if not arrays:
        raise SpiliftError("It holds no array of real numbers. Check that this is the capture.")
    known = [name for name in arrays if _last_part(name) == _KNOWN_VARIABLE.casefold()]
    wanted = profile.variable or (known[0] if len(known) == 1 else None)
    if wanted is None and len(signals := _signals(arrays) if len(arrays) > 1 else arrays) == 1:
        (wanted,) = signals
    values = None if wanted is None else _named(arrays, wanted, "--variable")
    if values is None or (len(arrays) > 1 and values.ndim == 1 and profile.layout != "grid"):
        signal = _among_channels(arrays, wanted or profile.column, profile, "--variable")
        if signal.rows.ndim == 2 and profile.layout != "grid":
            return signal
        values = signal.rows[0]
    if values.ndim == 1 and values.size > 1 and not profile.synch and profile.layout != "grid":
        if values.size >= _SHORTEST and np.all(values[1:] > values[:-1]):
            raise SpiliftError(
                "Its numbers only rise, as an index or a time does. Save the photodiode's readings."
            )
        return Signal(values[None])
    if values.ndim != 2 or not values.size:
        raise SpiliftError(
            f"Its array has the shape {values.shape}. Save a vector, or a table where there is "
            "a synch channel, a grid or several captures."
        )
    return _from_table(values, contents.column_names or (), profile)


def _counts(values: np.ndarray) -> bool:
    return any(np.array_equal(values, np.arange(first, first + len(values))) for first in (0, 1))


def _without_numbered_header(table: np.ndarray) -> np.ndarray:
    """pandas heads its columns 0, 1, 2... A lone 0 is a header only where it spoils the count."""
    height, width = table.shape
    is_header = height > 1 and (width > 2 or (table[0, 0] == 0 and height % 2))
    return table[1:] if is_header and _counts(table[0]) else table


def _from_table(table: np.ndarray, names: tuple[str, ...], profile: Profile) -> Signal:
    height, width = table.shape
    if profile.layout == "grid" or (profile.layout is None and _looks_like_grid(table)):
        if height != width or height not in SIDES:
            raise SpiliftError(f"A grid must be square, of a side in {SIDES}, not {table.shape}.")
        return Signal(table, layout="grid")
    if width <= _MOST_CHANNELS and height > width:
        labels = names if len(set(names)) == width else tuple(map(str, range(1, width + 1)))
        return _among_channels(dict(zip(labels, table.T, strict=True)), profile.column, profile)
    if height <= _MOST_CHANNELS and profile.column != "all":
        rows = {str(number): row for number, row in enumerate(table, start=1)}
        if profile.column or profile.synch or len(_signals(rows)) < height or _are_halves(table):
            return _among_channels(rows, profile.column, profile)
    if _counts(table[:, 0]):
        table = table[:, 1:]
    # A capture starts with its largest reading, which tells MATLAB's columns from NumPy's rows.
    corner = np.abs(table[:256, :256].astype(np.float64))
    in_columns = np.mean(corner.argmax(axis=0) == 0) > 0.5 > np.mean(corner.argmax(axis=1) == 0)
    return Signal(table.T if in_columns else table)


def _looks_like_grid(table: np.ndarray) -> bool:
    """Energy gathers at one corner, where captures would have it along a whole edge."""
    if table.shape[0] != table.shape[1] or len(table) not in SIDES:
        return False
    size = np.abs(table.astype(np.float64))
    return bool(size[:2, :2].max() > 3 * max(np.median(size[0]), np.median(size[:, 0])))


def _among_channels(
    channels: Channels, wanted: str | int | None, profile: Profile, option: str = "--column"
) -> Signal:
    synch = None if profile.synch is None else _named(channels, profile.synch, "--synch")
    others = {name: values for name, values in channels.items() if values is not synch}
    candidates = _signals(others)
    if wanted == "all" and candidates:
        return Signal(np.stack(list(candidates.values())), synch)
    if wanted not in (None, "all"):
        chosen = _named(channels, str(wanted), option)
    elif len(candidates) == 1:
        (chosen,) = candidates.values()
    else:
        if not candidates:
            raise SpiliftError(
                f"Every {option[2:]} ({', '.join(others)}) is constant, an index, a time or a "
                "synch. Save the photodiode's readings too."
            )
        pair = list(candidates.values())
        if len(pair) == 2 and pair[0].shape == pair[1].shape and _are_halves(np.stack(pair)):
            return Signal(np.stack(pair, axis=1).reshape(1, -1), layout="interleaved")
        listed = ", ".join(
            f"{name} ({'x'.join(map(str, values.shape))})" for name, values in candidates.items()
        )
        everything = ", or take each as a capture with --column all" * (option == "--column")
        raise SpiliftError(
            f"Several {option[2:]}s may hold the readings: {listed}. Choose one with "
            f"{option} NAME{everything}."
        )
    beside = [v for v in others.values() if v is not chosen and v.shape == chosen.shape]
    for values in beside:
        _check_index(values)
    if synch is None and profile.period is None:
        pulses = [values for values in beside if _is_synch(values)]
        synch = pulses[0] if len(pulses) == 1 else None
    if synch is not None and synch.shape != chosen.shape:
        raise SpiliftError("The synch and the signal differ in length. Record them together.")
    return Signal(chosen[None], synch)


def _last_part(name: str) -> str:
    return re.split(r"[/.]", name)[-1].casefold()


def _named(channels: Channels, wanted: str | int, option: str) -> np.ndarray:
    """By name in any case, by the last part of a path, or by position from 1."""
    key = str(wanted).casefold()
    for spelling in (str.casefold, _last_part):
        matches = [values for name, values in channels.items() if spelling(name) == key]
        if str(wanted) in channels or len(matches) == 1:
            return channels.get(str(wanted), matches[0])
    if key.isdecimal() and 1 <= int(key) <= len(channels):
        return list(channels.values())[int(key) - 1]
    raise SpiliftError(f"It has no '{wanted}' for {option}. It holds: {', '.join(channels)}.")


def _signals(channels: Channels) -> dict[str, np.ndarray]:
    """The channels that are neither an index, a time, a constant nor a synch."""
    return {
        name: values
        for name, values in channels.items()
        if values.ndim != 1 or not (_is_ramp(values) or _is_synch(values))
    }


def _are_halves(rows: np.ndarray) -> bool:
    if rows.ndim != 2 or len(rows) != 2 or not _SHORTEST <= rows.shape[1] <= _LOOKED_AT:
        return False
    if not (np.isfinite(rows).all() and is_light_level(rows.ravel())):
        return False
    return pairing_strength(*rows.astype(np.float64)) > PAIRED


def _is_ramp(values: np.ndarray) -> bool:
    """Constant, or rising but for the restarts of a segmented record. Readings do neither."""
    steps = np.diff(values[:: len(values) // _LOOKED_AT + 1].astype(np.float64))
    rising, falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(falling <= rising / 10)


def _check_index(values: np.ndarray) -> None:
    if values.ndim == 1 and len(values) <= 2 * _LOOKED_AT:
        steps = np.diff(values.astype(np.float64))
        odd = np.flatnonzero((steps != 1) & (steps >= 0))
        if len(odd) and np.mean(steps == 1) > 0.9:
            before, after = values[odd[0] : odd[0] + 2]
            raise SpiliftError(
                f"Its index goes from {before:g} to {after:g}, so a row is missing or repeated, "
                "and later readings would meet the wrong patterns. Restore the rows."
            )


def _is_synch(values: np.ndarray) -> bool:
    """Two levels, and many edges between them."""
    if values.ndim != 1:
        return False
    start = values[: 16 * _LOOKED_AT].astype(np.float32)
    low, high = np.quantile(start[:: len(start) // _LOOKED_AT * 2 + 1], (0.002, 0.998))
    margin = 0.2 * (high - low)
    settled = np.mean((start < low + margin) | (start > high - margin))
    edges = np.flatnonzero(np.diff((start > (low + high) / 2).view(np.int8)) > 0)
    if settled < 0.8 or len(edges) < _SHORTEST:
        return False
    gaps = np.diff(edges)
    period = np.median(gaps)
    return bool(period >= 3 and np.mean(np.abs(gaps - period) <= 1 + 0.2 * period) > 0.9)
