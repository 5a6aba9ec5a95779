"""Sylvester Hadamard rows and their sequencies (numbers of sign changes).

Row r of the side²-point matrix, shown as a square, is the outer product of rows
r // side and r % side of the side-point matrix. That is why every transform is separable.
"""

from functools import cache

import numpy as np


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


def rows_of(vertical: np.ndarray, horizontal: np.ndarray, side: int) -> np.ndarray:
    """The rows whose patterns have these 2-D sequencies."""
    walsh = walsh_order(side)
    return walsh[vertical] * side + walsh[horizontal]


def sequencies_of(rows: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Sign changes of each row's pattern: down a column, and along a line."""
    sequency = np.argsort(walsh_order(side))
    return sequency[rows // side], sequency[rows % side]


def recognise_rows(patterns: np.ndarray) -> np.ndarray | None:
    """The row indices of flat ±1 patterns, or None unless every one is a Hadamard row."""
    length = patterns.shape[1]
    # Bit b of a row's index is its sign at column 2^b.
    powers = 1 << np.arange(length.bit_length() - 1)
    rows = (patterns[:, powers] < 0) @ powers
    for row, pattern in zip(rows, patterns, strict=True):
        if not np.array_equal(hadamard_rows(row[None], length)[0], pattern):
            return None
    return rows
