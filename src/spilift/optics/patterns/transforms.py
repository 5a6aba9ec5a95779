"""Φ and its adjoint for patterns that are sums of outer products."""

import numpy as np

from spilift.optics.arrays import Array, Constant


class SeparableTransform:
    """Pattern m is Σₜ weights[t, m] · outer(down[ys[t, m]], along[xs[t, m]]).

    It computes only the block down @ X @ alongᵀ. No two terms may share a cell of that block.
    """

    def __init__(
        self,
        down: np.ndarray,
        along: np.ndarray,
        ys: np.ndarray,
        xs: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self.down, self.along, self.ys, self.xs, self.weights = down, along, ys, xs, weights
        self._analysis = Constant(down), Constant(along.T)
        self._synthesis = Constant(down.T), Constant(along)
        self._shape = len(down), len(along)
        self._cells = [Constant(cells.astype(np.int64)) for cells in ys * len(along) + xs]
        self._weights = [Constant(row) for row in weights]
        # The adjoint is a gather too, since ONNX Runtime scatters slowly.
        source, filled = np.zeros(self._shape, np.int64), np.zeros(self._shape, np.float32)
        source[ys, xs], filled[ys, xs] = np.arange(ys.shape[1]), weights
        self._source, self._filled = Constant(source.ravel()), Constant(filled)

    def forward(self, scenes: Array) -> Array:
        left, right = (matrix.beside(scenes) for matrix in self._analysis)
        block = (left @ scenes @ right).reshape(-1, self._shape[0] * self._shape[1])
        readings = block[:, self._cells[0].beside(scenes)]
        for cells, weights in zip(self._cells[1:], self._weights[1:], strict=True):
            readings = readings + block[:, cells.beside(scenes)] * weights.beside(scenes)
        return readings

    def adjoint(self, readings: Array) -> Array:
        left, right = (matrix.beside(readings) for matrix in self._synthesis)
        block = readings[:, self._source.beside(readings)].reshape(-1, *self._shape)
        return left @ (block * self._filled.beside(readings)) @ right

    def pictures(self) -> np.ndarray:
        """(M, H, W) float32."""
        down = self.down[self.ys.T].astype(np.float32) * self.weights.T[..., None]
        along = self.along[self.xs.T].astype(np.float32)
        return down.mT * along if len(self.ys) == 1 else down.mT @ along

    def projected(self, down: np.ndarray, along: np.ndarray) -> SeparableTransform:
        """The transform of scenes that are given by their coefficients on these rows."""
        factors = self.down @ down.T, self.along @ along.T
        return SeparableTransform(*factors, self.ys, self.xs, self.weights)

    def squared(self) -> SeparableTransform:
        """From independent pixels' variances to those of the readings, term by term."""
        return SeparableTransform(self.down**2, self.along**2, self.ys, self.xs, self.weights**2)
