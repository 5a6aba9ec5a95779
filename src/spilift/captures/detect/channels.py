"""Which of a file's columns or variables is the photodiode, and which is the synch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spilift.captures.detect.mirroring import SHORTEST, are_halves, halves, mirrors
from spilift.captures.formats import matching_names
from spilift.captures.profile import Profile
from spilift.captures.robust import filled
from spilift.captures.traces import SYNCH_LEVELS
from spilift.errors import SpiliftError

_LOOKED_AT = 2**18
_RESTARTS = 0.1
"""A time may fall this often for each rise, as the segments of a record do."""
_SETTLED, _LEVEL_BAND = 0.8, 0.2
"""This share of a synch's samples lies so near one of its two levels."""
_REGULAR, _EDGE_JITTER = 0.9, 0.2
"""This share of a synch's edges comes so near its period."""
_SHORTEST_PERIOD = 3
_COUNTING = 0.9
"""The share of an index's steps that are 1."""

Channels = Mapping[str, np.ndarray]
_LISTED = 40
_SYNCH_SAMPLES = 2**22


@dataclass(frozen=True)
class Signal:
    rows: np.ndarray
    """(B, n): one trace or capture in each row. For a grid (H, W), and (B, C, n) for detectors."""
    synch: np.ndarray | None = None
    guessed: dict[str, Any] = field(default_factory=dict)
    """The fields of a profile that the file's shape told."""


def among_channels(
    channels: Channels, wanted: str | int | None, profile: Profile, option: str = "column"
) -> Signal:
    """`option` is the field of a profile that would choose among them."""
    synch = None if profile.synch is None else channels[named(channels, profile.synch, "synch")]
    others = {name: values for name, values in channels.items() if values is not synch}
    guessed: dict[str, Any] = {}
    if wanted is not None and wanted != "all":
        chosen = [channels[named(channels, wanted, option)]]
    else:
        candidates = signals(others)
        if not candidates:
            raise SpiliftError(
                f"Every {option} ({', '.join(others)}) is constant, an index or a time. Save the "
                "photodiode's readings too."
            )
        chosen = list(candidates.values())
        if wanted is None and len(chosen) > 1:
            if (pairs := as_pairs(chosen, profile)) is not None and synch is None:
                return pairs
            raise _several(candidates, option)
        if wanted is None and len(others) > 1:
            guessed[option] = next(iter(candidates))
    shape = chosen[0].shape
    if any(values.shape != shape for values in chosen):
        raise _several(others, option)
    beside = {
        name: values
        for name, values in others.items()
        if values.shape == shape and not any(values is one for one in chosen)
    }
    for values in beside.values():
        _check_index(values)
    if synch is None and profile.period is None:
        pulses = [name for name, values in beside.items() if _is_synch(values)]
        if len(pulses) == 1:
            synch, guessed["synch"] = beside[pulses[0]], pulses[0]
    if synch is not None and synch.shape != shape:
        raise SpiliftError("The synch and the signal differ in length. Record them together.")
    return Signal(chosen[0][None] if len(chosen) == 1 else np.stack(chosen), synch, guessed)


def _several(candidates: Channels, option: str) -> SpiliftError:
    listed = ", ".join(
        f"{name} ({'x'.join(map(str, values.shape))})" for name, values in candidates.items()
    )
    everything = ", or take each as a capture with --column all" if option == "column" else ""
    return SpiliftError(
        f"Several {option}s may hold the readings: {listed}. Choose one with "
        f"--{option} NAME{everything}."
    )


def as_pairs(channels: list[np.ndarray], profile: Profile) -> Signal | None:
    """Two channels as the positive and the negative frames of one capture, if they are."""
    if len(channels) != 2 or channels[0].shape != channels[1].shape or channels[0].ndim != 1:
        return None
    if not SHORTEST <= len(channels[0]) <= _LOOKED_AT or profile.period not in (None, 1):
        return None
    first, second = map(filled, channels)
    if profile.layout in ("interleaved", "blocks"):
        # Each may instead be a whole capture in that layout, or two detectors' view of one.
        is_whole = any(mirrors(*halves(one, profile.layout)) for one in (first, second))
        if not are_halves(first, second) and (is_whole or second[0] > second.mean()):
            return None
    elif profile.layout is not None or not are_halves(first, second):
        return None
    joined = np.stack(channels, axis=0 if profile.layout == "blocks" else 1).reshape(1, -1)
    return Signal(joined, guessed={} if profile.layout else {"layout": "interleaved"})


def named(channels: Channels, wanted: str | int, option: str) -> str:
    """By name in any case, by the end of a path, or by position from 1."""
    key = str(wanted)
    if len(names := matching_names(channels, key)) == 1:
        return names[0]
    if key.isdecimal() and 1 <= int(key) <= len(channels):
        return list(channels)[int(key) - 1]
    names = list(channels)
    listed = ", ".join(names) if len(names) <= _LISTED else f"{names[0]}, {names[1]} … {names[-1]}"
    raise SpiliftError(f"It has no '{wanted}' for --{option}. It holds: {listed}.")


def signals(channels: Channels) -> dict[str, np.ndarray]:
    """The channels that are neither an index, a time, a constant nor a synch."""
    varied = {name: v for name, v in channels.items() if v.ndim != 1 or not is_ramp(v)}
    # The readings of a tiny or striped object can have two levels and a rhythm, as a synch has.
    return {name: values for name, values in varied.items() if not _is_synch(values)} or varied


def is_ramp(values: np.ndarray) -> bool:
    """Constant, or rising but for the restarts of a segmented record. Readings do neither."""
    steps = np.diff(values[:: len(values) // _LOOKED_AT + 1].astype(np.float64))
    rising, falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(falling <= _RESTARTS * rising)


def _check_index(values: np.ndarray) -> None:
    if values.ndim == 1 and len(values) <= 2 * _LOOKED_AT:
        steps = np.diff(values.astype(np.float64))
        odd = np.flatnonzero((steps != 1) & (steps >= 0))
        if len(odd) and np.mean(steps == 1) > _COUNTING:
            before, after = values[odd[0] : odd[0] + 2]
            raise SpiliftError(
                f"Its index goes from {before:g} to {after:g}, so a row is missing or repeated, "
                "and later readings would meet the wrong patterns. Restore the rows."
            )


def _is_synch(values: np.ndarray) -> bool:
    """Two levels, and many regular edges between them."""
    if values.ndim != 1:
        return False
    start = values[:_SYNCH_SAMPLES].astype(np.float32)
    start = start[np.isfinite(start)]
    if len(start) < SHORTEST * _SHORTEST_PERIOD:
        return False
    low, high = np.quantile(start[:: len(start) // _LOOKED_AT * 2 + 1], SYNCH_LEVELS)
    margin = _LEVEL_BAND * (high - low)
    settled = np.mean((start < low + margin) | (start > high - margin))
    edges = np.flatnonzero(np.diff((start > (low + high) / 2).view(np.int8)) > 0)
    if settled < _SETTLED or len(edges) < SHORTEST - 1:
        return False
    gaps = np.diff(edges)
    period = np.median(gaps)
    on_time = np.abs(gaps - period) <= 1 + _EDGE_JITTER * period
    return bool(period >= _SHORTEST_PERIOD and on_time.mean() > _REGULAR)
