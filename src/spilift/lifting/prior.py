"""What scenes are like: a Gaussian over the cosine coefficients of the field of view.

The field is a unit square, whatever its pixels, so one prior serves patterns of every size.
"""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

BAND = 64
"""Cosines along each axis. Finer detail counts as noise."""
CORE = 32
"""Cosines along each axis whose correlations are kept."""
_MOST_COMPONENTS = 384
_SCENES_A_COMPONENT = 4
_TRUSTED = (0.1, 0.3, 0.6, 0.8, 0.9, 0.96, 0.99)
"""Candidates for the share of the scenes' correlations that is believed."""
_WELL_CORRELATED, _FEW_COMPONENTS = 0.7, 64
_HELD_OUT = 8
"""One scene in so many chooses among them."""
_BRIGHTNESS = 9.0
"""The variance of a scene's mean, over that of its detail."""
_FLOOR = 1e-7


def cosines(count: int, pixels: int) -> np.ndarray:
    """(count, pixels): the mean of each orthonormal cosine over each pixel."""
    frequency = np.arange(count)[:, None]
    waves = np.cos(np.pi * frequency * (np.arange(pixels) + 0.5) / pixels)
    return np.where(frequency, np.sqrt(2), 1) * waves * np.sinc(frequency / (2 * pixels))


@dataclass(frozen=True, eq=False)
class Prior:
    """Σ = componentsᵀ · components + diag(rest), for scenes whose detail has an RMS of 1.

    Its mean is zero: the typical scene is its first component, and so needs no known gain.
    """

    components: np.ndarray
    """(k, CORE²) float32, with the precision of float16."""
    rest: np.ndarray
    """(BAND, BAND) float32."""

    @classmethod
    def fit(cls, scenes: np.ndarray) -> Self:
        """From (n, BAND, BAND) scenes."""
        analysis = np.linalg.inv(cosines(BAND, BAND).T).astype(np.float32)
        spectra = analysis @ scenes @ analysis.T
        spectra[:, 0, 0] = 0
        lengths = np.sqrt(np.square(spectra).sum(axis=(1, 2), keepdims=True))
        # The floor keeps a blank scene from counting as much as any other.
        spectra /= lengths + 0.01 * lengths.mean() + 1e-9
        rest = np.square(spectra).mean(axis=0)
        core = spectra[:, :CORE, :CORE].reshape(len(scenes), -1)
        held, fitted = np.split(core, [1 + len(core) // _HELD_OUT])
        principal = _principal_components(fitted)
        variances = np.square(fitted).mean(axis=0)
        trusted = max(_TRUSTED, key=lambda share: _likelihood(held, principal, variances, share))
        if trusted < _WELL_CORRELATED:
            # Scenes that look alike everywhere need little more than their spectrum.
            principal = principal[-_FEW_COMPONENTS:]
        components = (np.sqrt(trusted) * principal).astype(np.float16).astype(np.float32)
        rest[:CORE, :CORE] = variances.reshape(CORE, CORE)
        rest[:CORE, :CORE] -= np.square(components).sum(axis=0).reshape(CORE, CORE)
        rest[0, 0] = _BRIGHTNESS
        return cls(components, np.maximum(rest, _FLOOR).astype(np.float32))

    @cached_property
    def variances(self) -> np.ndarray:
        """(BAND, BAND): the diagonal of Σ, without the scene's mean."""
        variances = self.rest.copy()
        variances[:CORE, :CORE] += np.square(self.components).sum(axis=0).reshape(CORE, CORE)
        variances[0, 0] = 0
        return variances

    @property
    def beyond_band(self) -> float:
        """The variance of a coefficient just outside the band."""
        return float(self.rest[-8:].mean() + self.rest[:, -8:].mean()) / 8

    def times(self, spectra: np.ndarray) -> np.ndarray:
        """Σ applied to each of (n, BAND, BAND) spectra."""
        product = spectra * self.rest
        along_components = spectra[:, :CORE, :CORE].reshape(len(spectra), -1) @ self.components.T
        product[:, :CORE, :CORE] += (along_components @ self.components).reshape(-1, CORE, CORE)
        return product

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.rest.tobytes() + self.components[-1].tobytes()).hexdigest()[:16]

    def to_record(self) -> dict[str, str]:
        arrays = {"components": self.components.astype("<f2"), "rest": self.rest.astype("<f4")}
        return {name: base64.b64encode(array.tobytes()).decode() for name, array in arrays.items()}

    @classmethod
    def from_record(cls, record: Mapping[str, str]) -> Self:
        components = np.frombuffer(base64.b64decode(record["components"]), "<f2")
        rest = np.frombuffer(base64.b64decode(record["rest"]), "<f4")
        return cls(components.reshape(-1, CORE**2).astype(np.float32), rest.reshape(BAND, BAND))


def _principal_components(samples: np.ndarray) -> np.ndarray:
    """(k, d), each scaled by its RMS over the (n, d) samples."""
    count = max(1, min(_MOST_COMPONENTS, len(samples) // _SCENES_A_COMPONENT))
    samples = samples / np.float32(np.sqrt(len(samples)))
    if len(samples) < samples.shape[1]:
        return np.linalg.eigh(samples @ samples.T)[1][:, -count:].T @ samples
    variances, directions = np.linalg.eigh(samples.T @ samples)
    return (directions * np.sqrt(variances.clip(0))).T[-count:]


def _likelihood(
    samples: np.ndarray, principal: np.ndarray, variances: np.ndarray, share: float
) -> float:
    """Twice the mean log-likelihood of (n, d) samples, up to a constant, by Woodbury's identity."""
    rest = np.maximum(variances - share * np.square(principal).sum(axis=0), _FLOOR).astype(float)
    whitened, components = samples / np.sqrt(rest), principal * np.sqrt(share / rest)
    inner, along = np.eye(len(components)) + components @ components.T, components @ whitened.T
    distances = np.square(whitened).sum(axis=1) - (along * np.linalg.solve(inner, along)).sum(
        axis=0
    )
    return float(-distances.mean() - np.log(rest).sum() - np.linalg.slogdet(inner)[1])
