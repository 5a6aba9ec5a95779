"""Putting what was found in a run of readings into words and figures."""

import numpy as np

from spilift.captures.capture import Problem
from spilift.captures.robust import median
from spilift.optics import Acquisition

MOST_SATURATED = 0.2
"""The share of readings at one limit beyond which a capture is refused."""
SATURATED = Problem(
    "saturation", "Saturation: many readings sit at one limit. Lower the gain or the light.", True
)
_RUNS_LISTED = 5
_NEARLY_ALL, _FULL_READINGS = 0.6, 4
"""An object is small if so many readings reach this share of the all-on one."""


def describe(positions: np.ndarray, things: str = "readings") -> str:
    runs = np.split(positions, np.flatnonzero(np.diff(positions) > 1)[:_RUNS_LISTED] + 1)
    spans = [f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_RUNS_LISTED]]
    more = " and more" if len(runs) > _RUNS_LISTED else ""
    return f"{things} {', '.join(spans)}{more} (counting from 0)"


def fall(light: np.ndarray) -> float:
    """From the start of the run to its end, each taken as a short median."""
    ends = max(1, len(light) // 100)
    first, last = (median(light[:ends]), median(light[-ends:])) if ends > 1 else light[[0, -1]]
    return float(1 - last / first) if first > 0 else 0.0


def starts_with_dc(patterns: Acquisition | None) -> bool:
    """Patterns that are not known are taken to start with the all-on one, as nearly all do."""
    return patterns is None or not patterns.is_ac[0]


def is_small(values: np.ndarray) -> bool:
    """Whether (M,) measurements are those of a small object: many reach the all-on one."""
    return bool(np.sum(np.abs(values) > _NEARLY_ALL * abs(values[0])) >= _FULL_READINGS)


def polarity_of(levels: np.ndarray) -> int:
    """-1 where an inverting amplifier makes light negative."""
    return -1 if levels.sum() < 0 else 1
