"""Resizing as two matrix products, for NumPy and torch alike."""

from functools import lru_cache

import numpy as np

from spilift.optics.arrays import Array, Constant
from spilift.optics.sizes import Size


def area_weights(source: int, target: int) -> np.ndarray:
    """(target, source): the share of each new pixel that each old one covers."""
    edges = np.arange(target + 1)[:, None] * source / target
    return np.diff(np.clip(edges - np.arange(source), 0, 1), axis=0) * target / source


def cubic_weights(source: int, target: int) -> np.ndarray:
    """(target, source): Keys' cubic interpolation when enlarging, and else means over areas."""
    if target <= source:
        return area_weights(source, target)
    distance = np.abs(
        (np.arange(target)[:, None] + 0.5) * source / target - 0.5 - np.arange(source)
    )
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    weights = np.select([distance < 1, distance < 2], [near, far])
    return weights / weights.sum(axis=1, keepdims=True)


@lru_cache(maxsize=32)
def _matrices(source: Size, target: Size, smooth: bool) -> tuple[Constant, Constant]:
    weights = cubic_weights if smooth else area_weights
    return Constant(weights(source[0], target[0])), Constant(weights(source[1], target[1]).T)


def resampled(maps: Array, size: Size, smooth: bool = False) -> Array:
    """(..., H, W) floats at another size. Enlarged pixels stay square unless `smooth`."""
    source = int(maps.shape[-2]), int(maps.shape[-1])
    if source == size:
        return maps
    down, along = _matrices(source, size, smooth)
    return down.beside(maps) @ maps @ along.beside(maps)
