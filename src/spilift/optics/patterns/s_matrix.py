"""Cyclic S-matrices: one sequence of on and off, moved on by one pixel for each pattern."""

import math

import numpy as np

from spilift.errors import SpiliftError
from spilift.optics.patterns.base import check_count, check_limit
from spilift.optics.patterns.pixels import Pixels
from spilift.optics.sizes import Size


def s_matrix(size: Size, count: int | None) -> Pixels:
    """The first `count` patterns. With 2ᵏ pixels the sequence is one short, and the last is off."""
    sequence, pixels = _sequence(size), size[0] * size[1]
    count = check_count(count, len(sequence))
    check_limit(count, size)
    shifts = np.lib.stride_tricks.sliding_window_view(np.tile(sequence, 2), len(sequence))
    signs = np.full((count, pixels), -1, np.int8)
    signs[:, : len(sequence)] = 2 * shifts[::-1][:count] - 1
    return Pixels(size, signs.reshape(count, *size))


def _sequence(size: Size) -> np.ndarray:
    pixels, (small, large) = size[0] * size[1], sorted(size)
    for length in (pixels, pixels - 1):
        if (length + 1).bit_count() == 1:
            # Imported late: it takes longer than a whole `spilift predict`.
            from scipy.signal import max_len_seq

            return max_len_seq(length.bit_length())[0]
    if large == small + 2 and _is_prime(small) and _is_prime(large):
        place = np.arange(pixels)
        agrees = _legendre(small)[place % small] * _legendre(large)[place % large] > 0
        return np.where(agrees | (place % large == 0), 0, 1)
    raise SpiliftError(
        f"There is no cyclic S-matrix of {size[0]}x{size[1]} pixels. It needs 2^k or 2^k - 1 "
        "pixels, or sides that are twin primes such as 41x43. Or give the patterns as a file."
    )


def _is_prime(number: int) -> bool:
    return all(number % factor for factor in range(2, math.isqrt(number) + 1))


def _legendre(prime: int) -> np.ndarray:
    """For each remainder: 1 for a square, -1 for any other, and 0 for 0."""
    symbols = np.full(prime, -1)
    symbols[np.arange(prime) ** 2 % prime] = 1
    symbols[0] = 0
    return symbols
