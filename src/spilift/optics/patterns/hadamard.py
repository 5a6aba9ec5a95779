"""Sylvester Hadamard rows and their sequencies (numbers of sign changes).

Row r of the side²-point matrix, shown as a square, is the outer product of rows
r // side and r % side of the side-point matrix. That is why every transform is separable.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from spilift.errors import SpiliftError
from spilift.optics.patterns.separable import Separable
from spilift.optics.sizes import Size


def hadamard_rows(rows: np.ndarray, length: int) -> np.ndarray:
    """Rows of the `length`-point matrix, as int8: H[r, c] = (-1)^popcount(r AND c)."""
    parity = np.bitwise_count(np.asarray(rows)[:, None] & np.arange(length)) & 1
    return 1 - 2 * parity.astype(np.int8)


@cache
def walsh_order(length: int) -> np.ndarray:
    """Entry k is the row with k sign changes: the bit-reversed Gray code of k."""
    sequency = np.arange(length, dtype=np.int64)
    gray = sequency ^ (sequency >> 1)
    rows = np.zeros_like(gray)
    for bit in range(length.bit_length() - 1):
        rows = (rows << 1) | ((gray >> bit) & 1)
    rows.setflags(write=False)
    return rows


def basis_length(side: int) -> int:
    """The power of two whose functions are sampled for so many pixels."""
    return 1 << (side - 1).bit_length()


def sequencies_of(rows: np.ndarray, size: Size) -> np.ndarray:
    """(M, 2): the sign changes of each row's pattern down a column, and along a line."""
    height, width = map(basis_length, size)
    down, along = np.argsort(walsh_order(height)), np.argsort(walsh_order(width))
    return np.column_stack([down[rows // width], along[rows % width]])


class Hadamard(Separable):
    """Walsh functions, keyed by their sequencies (ky, kx), which mean the same at every size.

    On a side that is no power of two, each pixel takes the function's value at its centre.
    """

    stored_as = ("rows",)

    @classmethod
    def from_rows(cls, rows: Any, size: Size) -> Self:
        """By Sylvester row indices, counted from 0."""
        given, count = np.asarray(rows), basis_length(size[0]) * basis_length(size[1])
        if given.ndim != 1 or not given.size or not np.array_equal(given, np.round(given)):
            raise SpiliftError("Row indices must be one list of whole numbers.")
        if given.min() < 0 or given.max() >= count:
            raise SpiliftError(
                f"Row indices at {size[0]}x{size[1]} run from 0 to {count - 1}, but these run from "
                f"{given.min():.0f} to {given.max():.0f}. Count from 0, and check the size."
            )
        values, counts = np.unique(given, return_counts=True)
        if counts.max() > 1:
            raise SpiliftError(f"Row {values[counts.argmax()]:.0f} is listed twice. List it once.")
        return cls(size, sequencies_of(given.astype(np.int64), size))

    @cached_property
    def rows(self) -> np.ndarray:
        """(M,) Sylvester row indices."""
        height, width = map(basis_length, self.size)
        return walsh_order(height)[self.keys[:, 0]] * width + walsh_order(width)[self.keys[:, 1]]

    @staticmethod
    def functions(keys: np.ndarray, length: int) -> np.ndarray:
        whole = basis_length(length)
        centres = (2 * np.arange(length) + 1) * whole // (2 * length)
        return hadamard_rows(walsh_order(whole)[keys], whole)[:, centres]

    def is_orthogonal(self) -> bool:
        """Wherever the finest function's steps fall between pixels."""
        steps = [basis_length(int(finest) + 1) for finest in self.keys.max(axis=0)]
        return self.size[0] % steps[0] == 0 and self.size[1] % steps[1] == 0

    def smallest_size(self, least: int) -> Self:
        half = self.size[0] // 2, self.size[1] // 2
        smaller = replace(self, size=half)
        if max(half) < least or self.size != (2 * half[0], 2 * half[1]):
            return self
        return smaller.smallest_size(least) if smaller.is_orthogonal() else self

    def content(self) -> bytes:
        return b"rows" + self.rows.astype("<u4").tobytes()

    def to_record(self) -> dict[str, Any]:
        return {"rows": self.rows.tolist()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], size: Size) -> Self:
        return cls.from_rows(record["rows"], size)


def recognise_rows(patterns: np.ndarray) -> np.ndarray | None:
    """The row indices of flat ±1 patterns, or None unless every one is a Hadamard row."""
    length = patterns.shape[1]
    if length != basis_length(length):
        return None
    # Bit b of a row's index is its sign at column 2^b.
    powers = 1 << np.arange(length.bit_length() - 1)
    rows = (patterns[:, powers] < 0) @ powers
    for row, pattern in zip(rows, patterns, strict=True):
        if not np.array_equal(hadamard_rows(row[None], length)[0], pattern):
            return None
    return rows if len(np.unique(rows)) == len(rows) else None
