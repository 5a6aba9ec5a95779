"""Putting what was found in a run of readings into words and figures."""

import numpy as np

from spilift.captures.robust import median


def describe(positions: np.ndarray) -> str:
    runs = np.split(positions, np.flatnonzero(np.diff(positions) > 1)[:5] + 1)
    spans = [f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:5]]
    return f"readings {', '.join(spans)}{' and more' * (len(runs) > 5)} (counting from 0)"


def fall(light: np.ndarray) -> float:
    """From the start of the run to its end, each taken as a short median."""
    ends = max(1, len(light) // 100)
    first = median(light[:ends])
    return float(1 - median(light[-ends:]) / first) if first > 0 else 0.0
