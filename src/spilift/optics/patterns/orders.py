"""Named orders of the Hadamard patterns.

Names and tie-breaks are a stored format: captures and profiles refer to them. Never change one.
"""

from collections.abc import Callable

import numpy as np

from spilift.optics.patterns.hadamard import Hadamard, basis_length, sequencies_of, walsh_order
from spilift.optics.patterns.separable import table_keys
from spilift.optics.sizes import LARGEST, Size

Order = Callable[[Size], Hadamard]
"""From a size to all H·W patterns, in display order."""


def _by_sequencies(key: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Order:
    """Ascending key(ky, kx); ties go to the smaller ky, then the smaller kx."""

    def order(size: Size) -> Hadamard:
        keys = table_keys(size)
        return Hadamard(size, keys[np.argsort(key(*keys.T), kind="stable")])

    return order


def _by_rows(rows: Callable[[int], np.ndarray]) -> Order:
    def order(size: Size) -> Hadamard:
        keys = sequencies_of(rows(basis_length(size[0]) * basis_length(size[1])), size)
        return Hadamard(size, keys[(keys < size).all(axis=1)])

    return order


def _zigzag_position(ky: np.ndarray, kx: np.ndarray) -> np.ndarray:
    diagonal = ky + kx
    return diagonal * (diagonal + 1) // 2 + np.where(diagonal % 2, ky, kx)


FIXED_ORDERS: dict[str, Order] = {
    "natural": _by_rows(np.arange),
    "sequency": _by_rows(walsh_order),
    "zigzag": _by_sequencies(_zigzag_position),
    "cake-cutting": _by_sequencies(lambda ky, kx: (ky + 1) * (kx + 1)),
    "radial": _by_sequencies(lambda ky, kx: ky**2 + kx**2),
    "antidiagonal": _by_sequencies(lambda ky, kx: (ky + kx) * LARGEST + kx),
    "antidiagonal-down": _by_sequencies(np.add),
    "square-shells": _by_sequencies(np.maximum),
    "row-by-row": _by_sequencies(lambda ky, _: ky),
}


def variance_order(scenes: np.ndarray) -> Hadamard:
    """DC first, then by falling variance over (n, H, W) scenes; ties in radial order."""
    radial = FIXED_ORDERS["radial"]((scenes.shape[-2], scenes.shape[-1]))
    total, squares = np.zeros((2, len(radial)))
    for scene in scenes:
        readings = radial.forward(scene[None].astype(np.float64))[0]
        total += readings
        squares += readings**2
    variance = squares / len(scenes) - (total / len(scenes)) ** 2
    variance[0] = np.inf
    return radial.take(np.argsort(-variance, kind="stable"))
