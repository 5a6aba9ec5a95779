"""How well measurements fit a list of patterns, if they came from any ordinary scene.

Scenes are taken as Gaussian fields with correlations over many lengths, plus white noise. That
gives each candidate a likelihood which needs no model and no training data: the right patterns put
the large readings at low frequencies, and give neighbours the signs that smoothness implies.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from spilift.optics import Acquisition
from spilift.optics.patterns import Cosine, Hadamard, Patterns, Separable
from spilift.optics.patterns.hadamard import basis_length

_LENGTHS = np.array([0.015, 0.04, 0.1, 0.25])
"""Correlation lengths, as shares of the side."""
_PRIORS = ((np.inf, (0.3, 0.6, 1, 1)), (0.22, (0.2, 1, 1, 0.5)))
"""The reach about the centre and the weight of each length: a full field, and an object."""
_NOISE_SHARES = 10.0 ** np.arange(-4, 2.1, 0.5)[:, None]
_FEWEST_STRONG = 4
_MOST_EXPLAINED = 0.99
_LEAST_SIDE = 64
_CELLS = 32
"""Patterns given as pixels are judged by their sums over so many cells a side."""

SKIPPED = 2
"""DC says nothing about order, and after a slip it lands in second place."""
_STRONG = 0.5
"""Of the largest reading."""


@dataclass(frozen=True)
class _Whitener:
    blocks: list[tuple[np.ndarray, np.ndarray]] | None
    """Each block's members and eigenvectors; None where readings are taken as independent."""
    precisions: np.ndarray
    """(noise shares, n)."""
    log_determinants: np.ndarray


@dataclass(frozen=True, eq=False)
class _Shown:
    """Patterns as a key of the cache. Walsh functions mean the same at every size."""

    patterns: Patterns
    key: tuple[object, ...]

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Shown) and self.key == other.key


def evidence(
    values: np.ndarray,
    usable: np.ndarray,
    acquisition: Acquisition,
    shift: int = 0,
    sizes_alone: bool = False,
) -> float:
    """The log-likelihood, over that of white noise, of `values[usable]` under these patterns.

    `values` is (M,). Position i is tried as pattern i + `shift`. With `sizes_alone` the readings'
    signs and correlations are left out, which is quick for any number of them.
    """
    readings, count = values[usable], len(usable)
    if not readings.any():
        return 0.0
    readings = readings / np.abs(readings).max()
    best, shown = -np.inf, _shown(acquisition, usable + shift)
    for whitener in _whiteners(shown, sizes_alone):
        energy = readings**2
        if whitener.blocks is not None:
            energy = np.concatenate([readings[of] @ basis for of, basis in whitener.blocks]) ** 2
        scale = whitener.precisions @ energy / energy.sum()
        best = max(best, (-0.5 * (count * np.log(scale) + whitener.log_determinants)).max())
    if not sizes_alone and isinstance(shown.patterns, Hadamard):
        best = max(best, _as_a_point(readings, shown))
    return float(best)


def _as_a_point(readings: np.ndarray, shown: _Shown) -> float:
    """The same for one tiny object, whose readings are all of one size: a matched filter."""
    count = len(readings)
    if np.count_nonzero(np.abs(readings) > _STRONG) < _FEWEST_STRONG:
        return -np.inf
    peak = _cached(shown).adjoint(readings[None]).max()
    explained = min(_MOST_EXPLAINED, peak**2 / (count * (readings @ readings)))
    # The filter may pick any of about as many places as there are readings.
    return float(-count / 2 * np.log(1 - explained) - 2 * np.log(count))


@lru_cache(maxsize=256)
def _cached(shown: _Shown) -> Patterns:
    """The first equal patterns, whose transform is already built."""
    return shown.patterns


def _shown(acquisition: Acquisition, positions: np.ndarray) -> _Shown:
    patterns = acquisition.patterns.take(positions)
    if isinstance(patterns, Hadamard):
        down, along = (
            max(_LEAST_SIDE, basis_length(int(k) + 1)) for k in patterns.keys.max(axis=0)
        )
        return _Shown(replace(patterns, size=(down, along)), (patterns.keys.tobytes(),))
    if isinstance(patterns, Separable):
        return _Shown(patterns, (patterns.size, patterns.content()))
    return _Shown(patterns, (acquisition.fingerprint, positions.tobytes()))


@lru_cache(maxsize=256)
def _whiteners(shown: _Shown, sizes_alone: bool) -> list[_Whitener]:
    patterns, whiteners = shown.patterns, []
    for reach, weights in _PRIORS:
        blocks = None
        if sizes_alone:
            each = np.arange(len(patterns))
            variances = _covariance(patterns, each, each, reach, weights)
        else:
            blocks, parts = [], []
            for members in _uncorrelated_groups(patterns):
                matrix = _covariance(patterns, members[:, None], members, reach, weights)
                values, vectors = np.linalg.eigh(matrix)
                blocks.append((members, vectors.astype(np.float32)))
                parts.append(values)
            variances = np.concatenate(parts)
        variances = np.maximum(variances, 0)
        total = variances / (variances.mean() + 1e-300) + _NOISE_SHARES
        whiteners.append(_Whitener(blocks, 1 / total, np.log(total).sum(axis=1)))
    return whiteners


def _uncorrelated_groups(patterns: Patterns) -> list[np.ndarray]:
    """Even and odd functions do not correlate, which leaves four small blocks."""
    if not isinstance(patterns, Hadamard | Cosine):
        return [np.arange(len(patterns))]
    parity = patterns.keys % 2 @ [2, 1]
    return [np.flatnonzero(parity == one) for one in np.unique(parity)]


def _covariance(
    patterns: Patterns,
    first: np.ndarray,
    second: np.ndarray,
    reach: float,
    weights: tuple[float, ...],
) -> np.ndarray:
    """Between the readings at two arrays of positions, which broadcast together."""
    if not isinstance(patterns, Separable):
        return _pixel_covariance(patterns, reach, weights)[first, second]
    transform = patterns.transform
    down, along = (_axis_covariances(f, reach) for f in (transform.down, transform.along))
    terms = list(zip(transform.ys, transform.xs, transform.weights, strict=True))
    total = sum(
        down[:, ys[first], other_ys[second]]
        * along[:, xs[first], other_xs[second]]
        * (signs[first] * other_signs[second])
        for ys, xs, signs in terms
        for other_ys, other_xs, other_signs in terms
    )
    return np.tensordot(weights, total, 1)


def _axis_covariances(functions: np.ndarray, reach: float) -> np.ndarray:
    """(lengths, n, n), for (n, side) functions of one axis."""
    return _axis_of_bytes(functions.astype(np.float32).tobytes(), functions.shape[1], reach)


@lru_cache(maxsize=64)
def _axis_of_bytes(content: bytes, side: int, reach: float) -> np.ndarray:
    functions = np.frombuffer(content, np.float32).reshape(-1, side).astype(np.float64)
    return functions @ _kernels(side, reach) @ functions.T


@lru_cache(maxsize=16)
def _kernels(side: int, reach: float) -> np.ndarray:
    """(lengths, side, side): the covariance of the pixels along one axis."""
    position = (np.arange(side) + 0.5) / side - 0.5
    window = np.exp(-((position / reach) ** 2) / 2) / side
    distance = np.abs(position[:, None] - position) / _LENGTHS[:, None, None]
    return (1 + distance) * np.exp(-distance) * np.outer(window, window)


def _pixel_covariance(patterns: Patterns, reach: float, weights: tuple[float, ...]) -> np.ndarray:
    down, along = (
        np.arange(side) * _CELLS // side == np.arange(_CELLS)[:, None] for side in patterns.size
    )
    cells = patterns.project(down.astype(np.float32), along.astype(np.float32))
    kernels = _kernels(_CELLS, reach).astype(np.float32)
    blurred = sum(w * kernel @ cells @ kernel for w, kernel in zip(weights, kernels, strict=True))
    return np.tensordot(cells, blurred, ((1, 2), (1, 2))).astype(np.float64)
