"""Families whose patterns are products of one function down the rows and one along them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from spilift.errors import SpiliftError
from spilift.optics.arrays import Array
from spilift.optics.patterns.base import Patterns, oriented_size
from spilift.optics.patterns.transforms import SeparableTransform
from spilift.optics.sizes import Size


@dataclass(frozen=True, eq=False)
class Separable(Patterns):
    """A subclass gives its one-dimensional `functions`; the fast transforms follow from them."""

    size: Size
    keys: np.ndarray = field(repr=False)
    """(M, 2) whole numbers: each pattern's function down a column, and along a row."""

    def __post_init__(self) -> None:
        self.keys.setflags(write=False)

    @staticmethod
    @abstractmethod
    def functions(keys: np.ndarray, length: int) -> np.ndarray:
        """(n, length) for (n,) keys."""

    def _terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(T, M) keys down, keys along and weights. The first term's weight is 1."""
        return self.keys[None, :, 0], self.keys[None, :, 1], np.ones((1, len(self)), np.float32)

    @cached_property
    def transform(self) -> SeparableTransform:
        vertical, horizontal, weights = self._terms()
        (down, ys), (along, xs) = (
            np.unique(keys, return_inverse=True) for keys in (vertical, horizontal)
        )
        factors = self.functions(down, self.size[0]), self.functions(along, self.size[1])
        return SeparableTransform(*factors, ys, xs, weights)

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, positions: np.ndarray | slice) -> Self:
        return replace(self, keys=self.keys[positions])

    def forward(self, scenes: Array) -> Array:
        return self.transform.forward(scenes)

    def adjoint(self, readings: Array) -> Array:
        return self.transform.adjoint(readings)

    def project(self, down: np.ndarray, along: np.ndarray) -> np.ndarray:
        return self.transform.projected(down, along).pictures()

    def pictures(self) -> np.ndarray:
        return self.transform.pictures()

    def energies(self) -> np.ndarray:
        return self.transform.squared().forward(np.ones((1, *self.size)))[0]

    def is_non_negative(self) -> bool:
        return bool(min(self.transform.down.min(), self.transform.along.min()) >= 0)

    def is_orthogonal(self) -> bool:
        return True

    def oriented(self, steps: Sequence[str]) -> Patterns:
        return _Oriented(oriented_size(self.size, steps), self.keys, self, tuple(steps))

    def content(self) -> bytes:
        return self.stored_as[0].encode() + self.keys.astype("<i4").tobytes()

    def to_record(self) -> dict[str, Any]:
        return {self.stored_as[0]: self.keys.tolist()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], size: Size) -> Self:
        keys = np.array(record[cls.stored_as[0]], np.int64)
        if keys.ndim != 2 or keys.shape[1] < 2:
            raise SpiliftError("The stored patterns are damaged.")
        return cls(size, keys)


@dataclass(frozen=True, eq=False)
class _Oriented(Separable):
    """Another set as a mirrored or turned bench shows it. It is read, and never stored."""

    upright: Separable
    steps: tuple[str, ...]

    @staticmethod
    def functions(keys: np.ndarray, length: int) -> np.ndarray:
        raise TypeError("they are those of the upright set")

    @cached_property
    def transform(self) -> SeparableTransform:
        source = replace(self.upright, keys=self.keys).transform
        down, along, ys, xs = source.down, source.along, source.ys, source.xs
        for step in self.steps:
            if step == "transpose":
                down, along, ys, xs = along, down, xs, ys
            elif step == "vertical":
                down = down[:, ::-1]
            else:
                along = along[:, ::-1]
        return SeparableTransform(down, along, ys, xs, source.weights)

    def is_orthogonal(self) -> bool:
        return self.upright.is_orthogonal()

    def content(self) -> bytes:
        return replace(self.upright, keys=self.keys).content() + " ".join(self.steps).encode()


def table_keys(size: Size) -> np.ndarray:
    """(H·W, 2): every (row, column), row by row."""
    return np.indices(size).reshape(2, -1).T


def outwards(keys: np.ndarray) -> np.ndarray:
    """The keys by rising distance from (0, 0). Ties keep their order."""
    return keys[np.argsort((keys**2).sum(axis=1), kind="stable")]


class Cosine(Separable):
    """The functions of the two-dimensional DCT-II. A key counts half periods."""

    stored_as = ("cosines",)

    @staticmethod
    def functions(keys: np.ndarray, length: int) -> np.ndarray:
        return np.cos(np.pi * keys[:, None] * (np.arange(length) + 0.5) / length)


class Raster(Separable):
    """One pixel at a time. A key is its row and column."""

    stored_as = ("raster",)

    @staticmethod
    def functions(keys: np.ndarray, length: int) -> np.ndarray:
        return (keys[:, None] == np.arange(length)).astype(np.int8)


def dct_matrix(side: int) -> np.ndarray:
    """The orthonormal DCT-II; rows are frequencies."""
    basis = Cosine.functions(np.arange(side), side)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)
