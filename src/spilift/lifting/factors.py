"""Preparing the lift for one set of patterns: the part that does not depend on the readings.

With K = ΦΣΦᵀ + σ₀²I and WᵀKW = I, the innovations Wᵀs are independent, and each adds its own
picture to the posterior mean. Thousands of orthogonal patterns need no such matrix: beyond a head
of the strongest, each reading only corrects the estimate along its own pattern.
"""

from dataclasses import dataclass

import numpy as np

from spilift.errors import SpiliftError
from spilift.lifting.prior import BAND, Prior, cosines
from spilift.optics import Acquisition
from spilift.optics.patterns import Pixels, Separable
from spilift.optics.patterns.transforms import SeparableTransform

MOST_UNSTRUCTURED = 32768
"""Patterns that are not orthogonal are solved for all at once."""
_HEAD, _STORED_HEAD = 1024, 512
_NOISE_IN_ORDER, _LEAST_NOISE = 3e-3, 1e-4
"""σ₀² over the readings' mean variance."""
_OFFSET_IS_CHEAP = 64
"""From so many readings, one is given up to whatever offset they share."""
_DRIFT_TERMS = 3
_TREND_IS_SCENE = 8
"""Scans and cyclic patterns turn a scene's shading into a slow trend, so many times the usual."""
_REACHES, _KEPT_ENERGY = (32, 40, 48, 64), 0.999


@dataclass(frozen=True)
class Factors:
    """Variances are in units of the prior's, for readings that are means over the field."""

    head: np.ndarray
    """(m,) positions of the readings that are whitened."""
    tail: np.ndarray
    """Positions of the other AC readings."""
    whitening: np.ndarray
    """(m, r). With `in_order` it is triangular, so that every prefix is exact."""
    pictures: np.ndarray
    """(r, reach, reach): the cosine coefficients that each innovation adds."""
    spreads: np.ndarray
    """(r,): the variance that each innovation had before it was whitened."""
    sizes: np.ndarray
    """The variance of each reading of the head, and then of the tail."""
    in_order: np.ndarray
    """One boolean."""


def spectral_transform(acquisition: Acquisition, band: int) -> SeparableTransform:
    """From (B, band, band) cosine coefficients to the readings of separable patterns."""
    assert isinstance(acquisition.patterns, Separable)
    return acquisition.patterns.transform.projected(*_bases(acquisition, band))


def _bases(acquisition: Acquisition, band: int) -> list[np.ndarray]:
    return [cosines(band, side) / side for side in acquisition.size]


def factorise(prior: Prior, acquisition: Acquisition, grid: int, in_order: bool = False) -> Factors:
    """For pictures of `grid` cosines a side.

    Factors `in_order` read any prefix, and suit a model file. The others are exact at any noise.
    """
    head, tail, tail_sizes = _head_and_tail(prior, acquisition, in_order)
    shown = acquisition.take(head)
    spectra = shown.patterns.project(*_bases(shown, BAND)).reshape(len(head), -1)
    unseen = shown.energies / np.prod(shown.size) - np.square(spectra).sum(axis=1)
    aliasing = prior.beyond_band * unseen.clip(0)
    nuisances = spectra[:, :0] if len(tail) else _nuisances(prior, acquisition, spectra, in_order)
    if nuisances.shape[1] and not in_order:
        spectra -= nuisances @ (nuisances.T @ spectra)
    cross = prior.times(spectra.reshape(-1, BAND, BAND))
    sizes = np.einsum("mf,mf->m", cross.reshape(len(head), -1)[:, 1:], spectra[:, 1:]) + aliasing
    sizes = np.concatenate([sizes, tail_sizes])
    floor = (_NOISE_IN_ORDER if in_order else _LEAST_NOISE) * sizes.mean()
    if in_order:
        whitening, spreads = _in_order(spectra, cross, aliasing + floor, nuisances, sizes.mean())
    else:
        whitening, spreads = _by_variance(spectra, cross, aliasing + floor, nuisances, shown)
    pictures = whitening.T @ cross[:, :grid, :grid].reshape(len(head), -1)
    pictures = _trimmed(pictures.reshape(-1, grid, grid))
    if in_order and acquisition.is_balanced and not acquisition.encoding.leaves_offset:
        # Half precision is plenty where no large level has to cancel, and halves the model's file.
        whitening, pictures = (
            a.astype(np.float16).astype(np.float32) for a in (whitening, pictures)
        )
    return Factors(head, tail, whitening, pictures, spreads, sizes + floor, np.array(in_order))


def _head_and_tail(
    prior: Prior, acquisition: Acquisition, in_order: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their positions, and the variances of the tail's readings."""
    used = np.flatnonzero(acquisition.is_ac)
    if not len(used):
        raise SpiliftError(f"The {acquisition} are all uniform, and so see no detail.")
    if len(used) <= _HEAD or not acquisition.patterns.is_orthogonal():
        if len(used) > MOST_UNSTRUCTURED:
            raise SpiliftError(
                f"The limit is {MOST_UNSTRUCTURED} patterns that are not orthogonal, and these are "
                f"{acquisition}. Use the first of them, with --measurements."
            )
        return used, used[:0], np.empty(0)
    sizes = spectral_transform(acquisition, BAND).squared().forward(prior.variances[None])[0]
    if in_order:
        head = used[:_STORED_HEAD]
    else:
        largest = (-sizes[used]).argsort(kind="stable")[:_HEAD]
        head = np.sort(used[largest])
    tail = np.setdiff1d(used, head)
    return head, tail, sizes[tail]


def _nuisances(
    prior: Prior, acquisition: Acquisition, spectra: np.ndarray, in_order: bool
) -> np.ndarray:
    """(m, q) orthonormal: what readings share that is not the scene: dark level and drift."""
    terms = 0
    if acquisition.encoding.leaves_offset:
        terms = min(_DRIFT_TERMS, len(spectra) - 1)
    elif len(spectra) >= _OFFSET_IS_CHEAP and not in_order:
        terms = 1
    powers = np.vander(np.linspace(-1, 1, len(spectra)), terms, increasing=True)
    trends, variances = np.linalg.qr(powers)[0].astype(np.float32), prior.variances.ravel()
    if terms > 1:
        usual = np.square(spectra).mean(axis=0) @ variances
        if (np.square(trends.T[1:] @ spectra) @ variances).max() > _TREND_IS_SCENE * usual:
            return trends[:, :1]
    return trends


def _in_order(
    spectra: np.ndarray, cross: np.ndarray, noise: np.ndarray, nuisances: np.ndarray, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """By Cholesky's factor: each reading less what the earlier ones predicted."""
    covariance = spectra.astype(np.float64) @ cross.reshape(len(cross), -1).T + np.diag(noise)
    covariance += 1e3 * size * len(spectra) * nuisances.astype(np.float64) @ nuisances.T
    lower = np.linalg.cholesky(covariance)
    return np.triu(np.linalg.inv(lower).T).astype(np.float32), lower.diagonal() ** 2


def _by_variance(
    spectra: np.ndarray,
    cross: np.ndarray,
    noise: np.ndarray,
    nuisances: np.ndarray,
    shown: Acquisition,
) -> tuple[np.ndarray, np.ndarray]:
    """By eigenvectors, along which white noise stays independent too."""
    cross, span = cross.reshape(len(cross), -1), spectra
    if isinstance(shown.patterns, Pixels) and shown.patterns.cells[0].size < span.shape[1]:
        span = shown.patterns.cells.reshape(len(span), -1)
    basis, count = None, nuisances.shape[1]
    if len(span) > 1.2 * span.shape[1] + count:
        # With more readings than unknowns, only their part in the patterns' span says anything.
        basis = np.linalg.qr(np.hstack([nuisances, span], dtype=np.float32))[0][:, count:]
        covariance = (basis.T @ spectra) @ (basis.T @ cross).T + noise.mean() * np.eye(len(basis.T))
        count = 0
    else:
        # The nuisances get the lowest eigenvalues, and are then left out.
        free = np.eye(len(noise)) - nuisances @ nuisances.T
        covariance = (
            spectra @ cross.T + (free * noise) @ free - noise.max() * nuisances @ nuisances.T
        )
    variances, directions = np.linalg.eigh(covariance)
    variances = variances[count:].clip(noise.min())
    whitening = (directions[:, count:] / np.sqrt(variances)).astype(np.float32)
    return whitening if basis is None else basis @ whitening, variances


def _trimmed(pictures: np.ndarray) -> np.ndarray:
    """Without the fine cosines that these patterns say nothing about."""
    energy = np.einsum("ryx,ryx->yx", pictures, pictures)
    energy[0, 0] = 0
    reach = next(r for r in _REACHES if energy[:r, :r].sum() >= _KEPT_ENERGY * energy.sum())
    return np.ascontiguousarray(pictures[:, :reach, :reach])
