"""Haar wavelet pyramids."""

from typing import Self

import numpy as np

from spilift.errors import SpiliftError
from spilift.optics.patterns.separable import Separable, table_keys
from spilift.optics.sizes import Size

_SPANS = 16


class Haar(Separable):
    """Square blocks of 0 and ±1. A key packs a block's span, its place, and whether it flips."""

    stored_as = ("wavelets",)

    @staticmethod
    def most_levels(size: Size) -> int:
        """How often both sides can be halved."""
        return min((side & -side).bit_length() - 1 for side in size)

    @classmethod
    def pyramid(cls, size: Size, levels: int) -> Self:
        """The pattern of each cell, row by row, of a table as `pywt.coeffs_to_array` lays it out.

        An orthonormal coefficient is a reading divided by the root of the pattern's energy.
        """
        if not 1 <= levels <= cls.most_levels(size):
            raise SpiliftError(
                f"A Haar pyramid of {max(levels, 1)} levels does not fit {size[0]}x{size[1]} "
                "pixels, since each level halves both sides. Choose another size."
            )
        cells, level = table_keys(size), np.ones(size[0] * size[1], np.int64)
        for depth in range(1, levels):
            level[(cells < np.array(size) >> depth).all(axis=1)] = depth + 1
        sides: np.ndarray = np.array(size) >> level[:, None]
        flips, place = np.divmod(cells, sides)
        return cls(size, (2 * place + flips) * _SPANS + level[:, None])

    @classmethod
    def coarse_to_fine(cls, size: Size) -> Self:
        """The deepest pyramid: its blocks that do not flip, then each level place by place."""
        whole = cls.pyramid(size, cls.most_levels(size))
        packed, level = np.divmod(whole.keys, _SPANS)
        place, flips = np.divmod(packed, 2)
        return whole.take(np.lexsort([*place.T[::-1], flips.any(axis=1), -level[:, 0]]))

    @staticmethod
    def functions(keys: np.ndarray, length: int) -> np.ndarray:
        packed, level = np.divmod(keys[:, None], _SPANS)
        place, flips = np.divmod(packed, 2)
        pixel = np.arange(length)
        is_second_half = (pixel >> np.maximum(level - 1, 0)) & 1
        return np.where(pixel >> level == place, 1 - 2 * (flips & is_second_half), 0).astype(
            np.int8
        )
