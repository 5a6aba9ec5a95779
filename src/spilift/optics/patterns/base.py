"""What every family of patterns can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from spilift.errors import SpiliftError
from spilift.optics.arrays import Array
from spilift.optics.sizes import Size

MAX_PATTERN_PIXELS = 2**27
"""Patterns without a fast transform are held as a matrix; this many take 512 MB in float32."""


class Patterns(ABC):
    """M pictures of `size`, with values from -1 to 1, in display order: the rows of Φ."""

    stored_as: ClassVar[tuple[str, ...]]
    """The keys of a record that mark it as one of this family."""
    size: Size

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, positions: np.ndarray | slice) -> Self: ...

    @abstractmethod
    def forward(self, scenes: Array) -> Array:
        """(B, H, W) to (B, M)."""

    @abstractmethod
    def adjoint(self, readings: Array) -> Array:
        """(B, M) to (B, H, W)."""

    @abstractmethod
    def project(self, down: np.ndarray, along: np.ndarray) -> np.ndarray:
        """(M, a, b) float32: down @ pattern @ alongᵀ, for matrices (a, H) and (b, W)."""

    @abstractmethod
    def pictures(self) -> np.ndarray:
        """(M, H, W) float32."""

    @abstractmethod
    def energies(self) -> np.ndarray:
        """(M,): each pattern's sum of squares."""

    @abstractmethod
    def is_non_negative(self) -> bool: ...

    @abstractmethod
    def content(self) -> bytes:
        """Equal for two sets of one size only if they are the same patterns in the same order."""

    @abstractmethod
    def to_record(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_record(cls, record: Mapping[str, Any], size: Size) -> Self: ...

    @abstractmethod
    def oriented(self, steps: Sequence[str]) -> Patterns:
        """Each pattern after these steps of `oriented`."""

    def is_orthogonal(self) -> bool:
        return False

    def smallest_size(self, least: int) -> Self:
        """The same patterns at a smaller size, from `least` up, if that shows all their detail."""
        return self


def oriented(pictures: np.ndarray, steps: Iterable[str]) -> np.ndarray:
    """(..., H, W) pictures after each step: "transpose", or a "horizontal" or "vertical" flip."""
    for step in steps:
        if step == "transpose":
            pictures = pictures.mT
        else:
            pictures = np.flip(pictures, -2 if step == "vertical" else -1)
    return pictures


def oriented_size(size: Size, steps: Sequence[str]) -> Size:
    return (size[1], size[0]) if steps.count("transpose") % 2 else size


def check_count(count: int | None, available: int) -> int:
    """How many patterns to take: `count`, or all."""
    if count is not None and not 1 <= count <= available:
        raise SpiliftError(
            f"Cannot take {count} measurements from {available} patterns. "
            f"Choose a number from 1 to {available}."
        )
    return count or available


def check_limit(count: int, size: Size) -> None:
    pixels = size[0] * size[1]
    if count * pixels > MAX_PATTERN_PIXELS:
        raise SpiliftError(
            f"At {size[0]}x{size[1]} the limit is {MAX_PATTERN_PIXELS // pixels} patterns given as "
            "pixels. Use fewer, or a family such as radial or fourier, which has no limit."
        )
