"""Statistics that a few wild readings do not move."""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spilift.captures.capture import LARGEST_READING

_MAD_TO_SIGMA = 1.4826


def quantile(values: np.ndarray, share: float) -> float:
    """As NumPy's, whose overhead is ten times the work on a capture's few dozen values."""
    if not len(values):
        return np.nan
    ordered, place = values.copy(), share * (len(values) - 1)
    ordered.sort()
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return low + (place % 1) * (high - low)


def median(values: np.ndarray) -> float:
    return quantile(values, 0.5)


def spread(values: np.ndarray) -> float:
    """The standard deviation that the median absolute deviation implies."""
    return float(_MAD_TO_SIGMA * median(np.abs(values - median(values))))


def jitter(values: np.ndarray) -> float:
    """The spread from one value to the next, which a slow trend does not enter."""
    return spread(values[1:] - values[:-1]) / 2**0.5 if len(values) > 1 else 0.0


@lru_cache(maxsize=8)
def _windows(length: int, reach: int) -> np.ndarray:
    return sliding_window_view(np.pad(np.arange(length), reach, "reflect"), 2 * reach + 1)


def running_median(values: np.ndarray, reach: int) -> np.ndarray:
    return np.sort(values[_windows(len(values), reach)], axis=1)[:, reach]


def trend(values: np.ndarray, block: int = 64) -> np.ndarray:
    """Straight lines through the medians of consecutive blocks."""
    count = max(1, len(values) // block)
    length = len(values) // count
    if count == 1:
        return np.full(len(values), median(values))
    ordered = np.sort(values[: count * length].reshape(count, length), axis=1)
    medians = (ordered[:, (length - 1) // 2] + ordered[:, length // 2]) / 2
    before, weights = _between_centres(len(values), count, length)
    return medians[before] + weights * (medians[1:] - medians[:-1])[before]


@lru_cache(maxsize=16)
def _between_centres(total: int, count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Each value's line, and its place on it. The first and last lines carry on to the ends."""
    places = (np.arange(total) + 0.5) / length - 0.5
    before = np.floor(places).astype(np.intp).clip(0, count - 2)
    return before, places - before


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


def filled(readings: np.ndarray) -> np.ndarray:
    """Float readings with the median in place of any that cannot be used."""
    readings = np.asarray(readings, np.float64)
    usable = np.abs(readings) < LARGEST_READING
    values = readings.copy()
    if not usable.all():
        values[~usable] = median(readings[usable]) if usable.any() else 0
    values[np.abs(values) < 1 / LARGEST_READING] = 0
    return values
