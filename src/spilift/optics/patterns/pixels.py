"""Any patterns at all, held as a matrix."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from PIL import Image

from spilift.optics.arrays import Array, Constant
from spilift.optics.patterns.base import Patterns, oriented, oriented_size
from spilift.optics.sizes import Size, as_size


@dataclass(frozen=True, eq=False)
class Pixels(Patterns):
    stored_as = ("bits", "values")

    size: Size
    cells: np.ndarray = field(repr=False)
    """(M, h, w): int8 of ±1, or float32. Each cell spans H/h × W/w pixels, both whole numbers."""

    def __post_init__(self) -> None:
        self.cells.setflags(write=False)

    @cached_property
    def _matrix(self) -> Constant:
        return Constant(self.cells.reshape(len(self), -1))

    @cached_property
    def _sums(self) -> tuple[Constant, Constant] | None:
        """The matrices that add up each cell's pixels, down and along."""
        if self.cells.shape[1:] == self.size:
            return None
        down, along = (
            Constant(np.eye(cells).repeat(span, axis=1))
            for cells, span in zip(self.cells.shape[1:], self._spans, strict=True)
        )
        return down, along

    @property
    def _spans(self) -> Size:
        return self.size[0] // self.cells.shape[1], self.size[1] // self.cells.shape[2]

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, positions: np.ndarray | slice) -> Self:
        return replace(self, cells=self.cells[positions])

    def forward(self, scenes: Array) -> Array:
        if self._sums is not None:
            scenes = self._sums[0].beside(scenes) @ scenes @ self._sums[1].beside(scenes).T
        return (self._matrix.beside(scenes) @ scenes.reshape(-1, self.cells[0].size).T).T

    def adjoint(self, readings: Array) -> Array:
        images = (readings @ self._matrix.beside(readings)).reshape(-1, *self.cells.shape[1:])
        if self._sums is None:
            return images
        return self._sums[0].beside(images).T @ images @ self._sums[1].beside(images)

    def project(self, down: np.ndarray, along: np.ndarray) -> np.ndarray:
        if self._sums is not None:
            down, along = down @ self._sums[0].values.T, along @ self._sums[1].values.T
        return down.astype(np.float32) @ (self.cells @ along.T.astype(np.float32))

    def pictures(self) -> np.ndarray:
        down, along = self._spans
        return self.cells.astype(np.float32).repeat(along, axis=2).repeat(down, axis=1)

    def energies(self) -> np.ndarray:
        return np.square(self.cells).sum(axis=(1, 2), dtype=np.float64) * np.prod(self._spans)

    def is_non_negative(self) -> bool:
        return bool(self.cells.min() >= 0)

    def oriented(self, steps: Sequence[str]) -> Patterns:
        return Pixels(oriented_size(self.size, steps), oriented(self.cells, steps).copy())

    def smallest_size(self, least: int) -> Self:
        factor = min(*self._spans, max(self.size) // least)
        if factor < 2 or self._spans[0] % factor or self._spans[1] % factor:
            return self
        return replace(self, size=(self.size[0] // factor, self.size[1] // factor))

    def content(self) -> bytes:
        if self.cells.dtype != np.int8:
            return b"values" + self.cells.astype("<f4").tobytes()
        down, along = self._spans
        lines = (self.cells > 0).reshape(-1, self.cells.shape[2]).repeat(along, axis=1)
        return b"bits" + np.packbits(lines, axis=1).repeat(down, axis=0).tobytes()

    def to_record(self) -> dict[str, Any]:
        grid = {"grid": list(self.cells.shape[1:])}
        if self.cells.dtype == np.int8:
            return grid | {"bits": base64.b64encode(np.packbits(self.cells > 0).data).decode()}
        return grid | {"values": base64.b64encode(self.cells.astype("<f4").tobytes()).decode()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], size: Size) -> Self:
        grid = as_size(record.get("grid", size))
        if size[0] % grid[0] or size[1] % grid[1]:
            raise ValueError("the cells do not divide the size")
        if "values" in record:
            values = np.frombuffer(base64.b64decode(record["values"]), "<f4")
            return cls(size, values.reshape(-1, *grid))
        bits = np.unpackbits(np.frombuffer(base64.b64decode(record["bits"]), np.uint8))
        whole = bits[: len(bits) - len(bits) % (grid[0] * grid[1])]
        return cls(size, whole.reshape(-1, *grid).view(np.int8) * 2 - 1)


def dither(shades: np.ndarray) -> np.ndarray:
    """(M, h, w) shades from -1 to 1 as int8 ±1, by Floyd-Steinberg error diffusion."""
    levels = (127.5 * shades + 128).clip(0, 255).astype(np.uint8)
    on = np.stack([np.asarray(Image.fromarray(picture).convert("1")) for picture in levels])
    return on.astype(np.int8) * 2 - 1
