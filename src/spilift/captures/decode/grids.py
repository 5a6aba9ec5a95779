"""Tables of coefficients: each cell is the measurement of one pattern."""

from collections.abc import Callable

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.errors import SpiliftError
from spilift.optics import FIXED_ORDERS, Acquisition
from spilift.optics.patterns import Cosine, Haar, Hadamard, Raster, Separable
from spilift.optics.patterns.separable import table_keys
from spilift.optics.sizes import Size, as_size

_FILLED = 0.9
"""A few zeros amid the measured block are true readings; many are a random sampling."""


def _sylvester(size: Size, _levels: int) -> Separable:
    if any(side.bit_count() != 1 for side in size):
        raise SpiliftError(f"A natural-order table needs sides that are powers of two, not {size}.")
    return Hadamard.from_rows(np.arange(size[0] * size[1]), size)


GRIDS: dict[str, Callable[[Size, int], Separable]] = {
    # Any order but Sylvester's own places its coefficients by their sequencies.
    **{name: lambda size, _: Hadamard(size, table_keys(size)) for name in FIXED_ORDERS},
    "natural": _sylvester,
    "cosine": lambda size, _: Cosine(size, table_keys(size)),
    "haar": Haar.pyramid,
    "raster": lambda size, _: Raster(size, table_keys(size)),
}
"""From the table's shape and a pyramid's levels to the pattern of each cell, row by row."""


def cells_of(table: np.ndarray, name: str, levels: int = 0) -> tuple[np.ndarray, Acquisition]:
    """The measurement and the pattern of every cell, for a table of orthonormal coefficients."""
    if name not in GRIDS:
        raise SpiliftError(
            f"A table of {name} coefficients cannot be read. Save the readings as a vector, in the "
            "order of display."
        )
    acquisition = Acquisition(GRIDS[name](as_size(table.shape), levels), name)
    energies = acquisition.energies
    return table.ravel() * np.sqrt(energies / energies.max()), acquisition


def from_grid(table: np.ndarray, name: str, levels: int = 0) -> Capture:
    """An (H, W) table. Hadamard and cosine ones hold zeros where nothing was measured."""
    table = np.asarray(table, np.float64)
    if not np.isfinite(table).all():
        raise SpiliftError(
            "The grid holds NaN or infinite values. Put 0 where nothing was measured."
        )
    if np.count_nonzero(table) < 2:
        raise SpiliftError("The grid is empty. Check the recording.")
    problems: tuple[Problem, ...] = ()
    if name == "haar":
        table, change = smoothest_pyramid(table, levels)[:2]
        if change:
            problems = (Problem("swapped", f"The pyramid's {change}. That was corrected."),)
    values, acquisition = cells_of(table, name, levels)
    patterns = acquisition.patterns
    if isinstance(patterns, Hadamard | Cosine):
        kept = _measured(values, patterns.keys, patterns.size)
        values, acquisition = values[kept], Acquisition(patterns.take(kept), "grid")
        if -table[0, 0] >= np.abs(table).max():
            values = -values
            problems = (Problem("swapped", "The grid is negated. The sign was corrected."),)
    elif patterns.is_non_negative():
        acquisition = acquisition.shown_as("single")
    present = np.ones(len(values), bool)
    return Capture(values, present, "grid", values, acquisition, problems=problems)


def smoothest_pyramid(table: np.ndarray, levels: int) -> tuple[np.ndarray, str, float]:
    """The table as PyWavelets would hold it, what had to change, and its picture's roughness.

    Programs differ in a detail's sign, and in which side holds the horizontal details. Under the
    wrong convention each edge of the scene breaks into blocks.
    """
    acquisition = cells_of(table, "haar", levels)[1]
    negated, exchanged, both = table.copy(), table.copy(), table.copy()
    for level in range(1, levels + 1):
        height, width = table.shape[0] >> level, table.shape[1] >> level
        right, below = np.s_[:height, width : 2 * width], np.s_[height : 2 * height, :width]
        negated[right], negated[below] = -table[right], -table[below]
        exchanged[right], exchanged[below] = table[below], table[right]
        both[right], both[below] = -table[below], -table[right]
    tried = []
    for variant, change in (
        (table, ""),
        (negated, "details have the opposite sign"),
        (exchanged, "horizontal and vertical details have changed places"),
        (both, "horizontal and vertical details have changed places and sign"),
    ):
        tried.append((variant, change, roughness(variant, acquisition)))
    return min(tried, key=lambda one: one[2])


def roughness(table: np.ndarray, cells: Acquisition) -> float:
    """The total variation of a table's picture, and its negative light, which no scene has."""
    picture = cells.adjoint(table.ravel() / np.sqrt(cells.energies))
    steps = np.abs(np.diff(picture, axis=0)).sum() + np.abs(np.diff(picture, axis=1)).sum()
    return float(steps - picture.clip(max=0).sum())


def _measured(values: np.ndarray, keys: np.ndarray, size: Size) -> np.ndarray:
    """The positions of the measured cells, outwards from DC."""
    measured = np.zeros(size, bool)
    measured[keys[:, 0], keys[:, 1]] = values != 0
    enclosed = np.logical_or.accumulate(np.logical_or.accumulate(measured[::-1, ::-1]), axis=1)
    if measured.sum() > _FILLED * enclosed.sum():
        measured = enclosed[::-1, ::-1]
    outwards = np.lexsort([keys[:, 1], keys[:, 0], (keys**2).sum(axis=1)])
    return outwards[measured[keys[outwards, 0], keys[outwards, 1]]]
