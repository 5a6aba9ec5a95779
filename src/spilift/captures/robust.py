"""Statistics that a few wild readings do not move."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_MAD_TO_SIGMA = 1.4826


def spread(values: np.ndarray) -> float:
    """The standard deviation that the median absolute deviation implies."""
    return float(_MAD_TO_SIGMA * np.median(np.abs(values - np.median(values))))


def jitter(values: np.ndarray) -> float:
    """The spread from one value to the next, which a slow trend does not enter."""
    return spread(np.diff(values)) / np.sqrt(2) if len(values) > 1 else 0.0


def running_median(values: np.ndarray, reach: int) -> np.ndarray:
    windows = sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1)
    return np.partition(windows, reach, axis=1)[:, reach]


def trend(values: np.ndarray, block: int = 64) -> np.ndarray:
    """Straight lines through the medians of consecutive blocks."""
    count = max(1, len(values) // block)
    length = len(values) // count
    medians = np.median(values[: count * length].reshape(count, length), axis=1)
    # Mirroring the end points carries the first and last slopes on to the ends.
    extended = np.pad(medians, 2, "reflect", reflect_type="odd") if count > 1 else medians.repeat(5)
    centres = (np.arange(-2, count + 2) + 0.5) * length - 0.5
    return np.interp(np.arange(len(values)), centres, extended)


def fit_curve(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Coefficients of least absolute error, by reweighted least squares."""
    weights = np.ones(len(values))
    for _ in range(12):
        weighted = design.T * weights
        coefficients = np.linalg.lstsq(weighted @ design, weighted @ values)[0]
        error = np.abs(values - design @ coefficients)
        weights = 1 / (error + 0.3 * np.median(error) + 1e-12 * np.abs(values).max() + 1e-300)
        weights /= weights.max()
    return coefficients
