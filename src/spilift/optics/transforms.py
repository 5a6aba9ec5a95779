"""Φ and its adjoint, for Hadamard rows (separable) and for arbitrary patterns (dense)."""

import math

import numpy as np

from spilift.optics.arrays import Array, Constant
from spilift.optics.hadamard import hadamard_rows


class Scatter:
    """Places (B, M) values at fixed positions of a zero grid, as a gather that ONNX runs fast."""

    def __init__(self, ys: np.ndarray, xs: np.ndarray, shape: tuple[int, int]) -> None:
        source = np.zeros(shape, np.int64)
        filled = np.zeros(shape, np.float32)
        source[ys, xs] = np.arange(len(ys))
        filled[ys, xs] = 1
        self._source, self._filled = Constant(source.ravel()), Constant(filled)
        self._shape = shape

    def __call__(self, values: Array) -> Array:
        grid = values[:, self._source.beside(values)].reshape(-1, *self._shape)
        return grid * self._filled.beside(values)


class SeparableTransform:
    """Computes only the block of H·X·H that holds the wanted rows."""

    def __init__(self, rows: np.ndarray, side: int) -> None:
        vertical, ys = np.unique(rows // side, return_inverse=True)
        horizontal, xs = np.unique(rows % side, return_inverse=True)
        left, right = hadamard_rows(vertical, side), hadamard_rows(horizontal, side)
        self._analysis = Constant(left), Constant(right.T)
        self._synthesis = Constant(left.T), Constant(right)
        self._block = len(vertical) * len(horizontal)
        self._wanted = Constant((ys * len(horizontal) + xs).astype(np.int64))
        self._scatter = Scatter(ys, xs, (len(vertical), len(horizontal)))

    def forward(self, scenes: Array) -> Array:
        left, right = (matrix.beside(scenes) for matrix in self._analysis)
        block = (left @ scenes @ right).reshape(-1, self._block)
        return block[:, self._wanted.beside(scenes)]

    def adjoint(self, readings: Array) -> Array:
        left, right = (matrix.beside(readings) for matrix in self._synthesis)
        return left @ self._scatter(readings) @ right


class DenseTransform:
    """Sums the scene over the patterns' cells, where those span several pixels."""

    def __init__(self, patterns: np.ndarray, side: int) -> None:
        self._matrix, self._grid = Constant(patterns), math.isqrt(patterns.shape[1])
        cells = np.eye(self._grid).repeat(side // self._grid, axis=1)
        self._cells = Constant(cells) if self._grid < side else None

    def forward(self, scenes: Array) -> Array:
        if self._cells is not None:
            scenes = self._cells.beside(scenes) @ scenes @ self._cells.beside(scenes).T
        flat = scenes.reshape(-1, self._grid**2)
        return (self._matrix.beside(scenes) @ flat.T).T

    def adjoint(self, readings: Array) -> Array:
        flat = readings @ self._matrix.beside(readings)
        images = flat.reshape(-1, self._grid, self._grid)
        if self._cells is None:
            return images
        return self._cells.beside(images).T @ images @ self._cells.beside(images)
