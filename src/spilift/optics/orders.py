"""Named orders of the Hadamard patterns.

Names and tie-breaks are a stored format: captures and profiles refer to them. Never change one.
"""

from collections.abc import Callable

import numpy as np

from spilift.optics.hadamard import hadamard_rows, rows_of, walsh_order

Order = Callable[[int], np.ndarray]
"""From a side to all side² Sylvester row indices, in display order."""


def _by_sequencies(key: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Order:
    """Ascending key(ky, kx); ties go to the smaller ky, then the smaller kx."""

    def order(side: int) -> np.ndarray:
        ky, kx = np.divmod(np.arange(side * side), side)
        ranked = np.argsort(key(ky, kx), kind="stable")
        return rows_of(ky[ranked], kx[ranked], side)

    return order


def _zigzag_position(ky: np.ndarray, kx: np.ndarray) -> np.ndarray:
    diagonal = ky + kx
    return diagonal * (diagonal + 1) // 2 + np.where(diagonal % 2, ky, kx)


FIXED_ORDERS: dict[str, Order] = {
    "natural": lambda side: np.arange(side * side, dtype=np.int64),
    "sequency": lambda side: walsh_order(side * side),
    "zigzag": _by_sequencies(_zigzag_position),
    "cake-cutting": _by_sequencies(lambda ky, kx: (ky + 1) * (kx + 1)),
    "radial": _by_sequencies(lambda ky, kx: ky**2 + kx**2),
}


def order_name(typed: str) -> str:
    """A built-in order's name however it is capitalised or joined; anything else, as it was."""
    name = typed.strip().lower().replace("_", "-").replace(" ", "-")
    return name if name in (*FIXED_ORDERS, "variance") else typed


def variance_order(scenes: np.ndarray) -> np.ndarray:
    """DC first, then by falling variance over (n, side, side) scenes; ties in radial order."""
    side = scenes.shape[-1]
    basis = hadamard_rows(np.arange(side), side).astype(np.float64)
    total, squares = np.zeros((2, side, side))
    for scene in scenes:
        coefficients = basis @ scene @ basis
        total += coefficients
        squares += coefficients**2
    variance = (squares / len(scenes) - (total / len(scenes)) ** 2).ravel()
    variance[0] = np.inf
    radial = FIXED_ORDERS["radial"](side)
    return radial[np.argsort(-variance[radial], kind="stable")]
