"""Fourier fringes."""

from typing import Any, Self

import numpy as np

from spilift.errors import SpiliftError
from spilift.optics.patterns.separable import Separable, outwards, table_keys
from spilift.optics.sizes import Size


class Fourier(Separable):
    """cos(θ) and then cos(θ + π/2) for each frequency, with θ = 2π(ky·y/H + kx·x/W).

    Their readings are the real and imaginary parts of `numpy.fft.fft2`. A key is (ky, kx, part).
    """

    stored_as = ("fringes",)

    @classmethod
    def at(cls, frequencies: Any, size: Size) -> Self:
        """From (F, 2) whole numbers of periods, (ky, kx), which may be negative."""
        given = np.asarray(frequencies)
        if given.ndim != 2 or given.shape[1] != 2 or not np.array_equal(given, np.round(given)):
            raise SpiliftError("Frequencies must be whole numbers in two columns, ky and kx.")
        half = np.array(size) // 2
        signed = (given.astype(np.int64) + half) % size - half
        if len(np.unique(signed, axis=0)) < len(signed):
            raise SpiliftError("A frequency is listed twice. List it once, and check the size.")
        parts = np.tile([0, 1], len(signed))
        return cls(size, np.column_stack([signed.repeat(2, axis=0), parts]))

    @classmethod
    def half_plane(cls, size: Size) -> Self:
        """One of each two mirrored frequencies, outwards from DC; ties go to the smaller ky."""
        ky, kx = table_keys((size[0], size[1] // 2 + 1)).T
        ky = ky - size[0] // 2
        is_own_mirror = (2 * kx) % size[1] == 0
        is_kept = ~is_own_mirror | (ky >= 0) | (2 * ky == -size[0])
        return cls.at(outwards(np.column_stack([ky, kx])[is_kept]), size)

    @staticmethod
    def functions(keys: np.ndarray, length: int) -> np.ndarray:
        """Key 2k is the cosine of k periods, and 2k + 1 its sine."""
        periods, is_sine = np.divmod(keys[:, None], 2)
        angle = 2 * np.pi * periods * np.arange(length) / length
        return np.where(is_sine, np.sin(angle), np.cos(angle)).round(9)

    def _terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # cos(a + b) = cos a cos b - sin a sin b, and -sin(a + b) = sin(-a) cos b - cos a sin b.
        ky, kx, part = self.keys.T
        # The mirrored sine has a key of its own, so that the terms of ky and -ky share no cell.
        mirrored_sine = 2 * (-ky + 2 * self.size[0]) + 1
        down = np.where(part, [mirrored_sine, 2 * ky], [2 * ky, 2 * ky + 1])
        weights = np.repeat(np.array([[1], [-1]], np.float32), len(self), axis=1)
        return down, np.stack([2 * kx, 2 * kx + 1]), weights

    def is_orthogonal(self) -> bool:
        """Not where a frequency and its mirror are both shown."""
        places = self.keys[:, :2] % self.size @ [self.size[1], 1]
        mirrors = -self.keys[:, :2] % self.size @ [self.size[1], 1]
        return not np.isin(mirrors[mirrors != places], places).any()
