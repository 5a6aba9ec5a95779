"""How well measurements fit a list of patterns, if they came from any ordinary scene.

Scenes are taken as Gaussian fields with correlations over many lengths, plus white noise. That
gives each candidate order a likelihood which needs no model and no training data: the right order
puts the large readings at low sequencies, and gives neighbours the signs that smoothness implies.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spilift.optics import Acquisition
from spilift.optics.hadamard import hadamard_rows, sequencies_of, walsh_order

_LENGTHS = np.array([0.015, 0.04, 0.1, 0.25])
"""Correlation lengths, as shares of the side."""
_PRIORS = ((np.inf, (0.3, 0.6, 1, 1)), (0.22, (0.2, 1, 1, 0.5)))
"""The reach about the centre and the weight of each length: a full field, and an object."""
_NOISE_SHARES = 10.0 ** np.arange(-4, 2.1, 0.5)[:, None]
_FINEST = 256

SKIPPED = 2
"""DC says nothing about order, and after a slip it lands in second place."""


@lru_cache(maxsize=16)
def _axis_covariances(side: int, reach: float) -> np.ndarray:
    """(lengths, side, side): the covariance of one axis's Walsh coefficients, by sequency."""
    position = (np.arange(side) + 0.5) / side - 0.5
    window = np.exp(-((position / reach) ** 2) / 2)
    walsh = hadamard_rows(walsh_order(side), side) * window / side
    distance = np.abs(position[:, None] - position) / _LENGTHS[:, None, None]
    return walsh @ ((1 + distance) * np.exp(-distance)) @ walsh.T


@dataclass(frozen=True)
class _Whitener:
    blocks: list[tuple[np.ndarray, np.ndarray]]
    precisions: np.ndarray
    """(noise shares, n), along the blocks' eigenvectors."""
    log_determinants: np.ndarray


@lru_cache(maxsize=128)
def _whiteners(sequencies: bytes) -> list[_Whitener]:
    ky, kx = np.minimum(np.frombuffer(sequencies, np.int64).reshape(2, -1), _FINEST - 1)
    side = 128 if max(ky.max(), kx.max()) < 128 else _FINEST
    # Even and odd functions do not correlate, which leaves four small blocks.
    parities = [np.flatnonzero(2 * (ky % 2) + kx % 2 == parity) for parity in range(4)]
    whiteners = []
    for reach, weights in _PRIORS:
        axis, blocks, variances = _axis_covariances(side, reach), [], []
        for members in filter(len, parities):
            y, x = ky[members], kx[members]
            covariance = np.tensordot(weights, axis[:, y[:, None], y] * axis[:, x[:, None], x], 1)
            values, vectors = np.linalg.eigh(covariance)
            blocks.append((members, vectors))
            variances.append(np.maximum(values, 0))
        signal = np.concatenate(variances)
        total = signal / (signal.mean() + 1e-300) + _NOISE_SHARES
        whiteners.append(_Whitener(blocks, 1 / total, np.log(total).sum(axis=1)))
    return whiteners


def evidence(
    values: np.ndarray, usable: np.ndarray, acquisition: Acquisition, shift: int = 0
) -> float:
    """The log-likelihood, over that of white noise, of `values[usable]` under these patterns.

    `usable` lists positions from SKIPPED on; position i is tried as pattern i + `shift`.
    """
    assert acquisition.rows is not None
    readings, count = values[usable], len(usable)
    if not readings.any():
        return 0.0
    readings = readings / np.abs(readings).max()
    sequencies = np.stack(sequencies_of(acquisition.rows[usable + shift], acquisition.side))
    best = -np.inf
    for whitener in _whiteners(sequencies.astype(np.int64).tobytes()):
        energy = (
            np.concatenate([readings[members] @ basis for members, basis in whitener.blocks]) ** 2
        )
        scale = whitener.precisions @ energy / energy.sum()
        best = max(best, (-0.5 * (count * np.log(scale) + whitener.log_determinants)).max())
    return float(best)
