"""Detector noise on raw pair differences, for NumPy and torch alike.

Draws come from a NumPy generator, so a seed gives the same noise on every device.
"""

import numpy as np
from array_api_compat import array_namespace

from spilift.errors import SpiliftError
from spilift.optics.arrays import Array, like, to_numpy

MAX_PHOTONS = 1e15


def add_gaussian_noise(
    readings: Array, snr_db: float | np.ndarray, reference: np.ndarray, rng: np.random.Generator
) -> Array:
    """Add noise of σ = std(reference readings) · 10^(-SNR/20) to all (..., M) readings.

    `reference` is (M,) or (..., M) booleans; `acquisition.is_ac` gives the paper's calibration.
    `snr_db` is one value or one for each scene, where infinity adds nothing.
    """
    if not (np.asarray(snr_db) >= -100).all():
        raise SpiliftError(f"An SNR of {snr_db} dB is not usable. Give a number from -100 up.")
    xp = array_namespace(readings)
    weights = like(reference.astype(np.float32), readings)
    count = xp.sum(weights, axis=-1, keepdims=True)
    mean = xp.sum(readings * weights, axis=-1, keepdims=True) / xp.clip(count, min=1)
    squares = xp.sum(((readings - mean) * weights) ** 2, axis=-1, keepdims=True)
    spread = xp.sqrt(squares / xp.clip(count - 1, min=1))
    ratio = 10 ** (-np.asarray(snr_db, np.float64)[..., None] / 20)
    return readings + spread * like(ratio * rng.standard_normal(tuple(readings.shape)), readings)


def add_shot_noise(
    readings: Array, totals: Array, photons: float, rng: np.random.Generator
) -> Array:
    """Count photons on each half of every pair, then subtract.

    `totals` (...,) is each scene's sum, which the two halves share between them. `photons` is
    the mean count of one pair. The result keeps the unit of `readings`.
    """
    if not 0 < photons <= MAX_PHOTONS:
        raise SpiliftError(f"Photons must lie above 0 and up to {MAX_PHOTONS:g}, not {photons}.")
    total = to_numpy(totals).astype(np.float64)[..., None]
    contrast = np.clip(to_numpy(readings) / np.where(total > 0, total, 1), -1, 1)
    positive = rng.poisson(photons * (1 + contrast) / 2)
    negative = rng.poisson(photons * (1 - contrast) / 2)
    return like((positive - negative) * total / photons, readings)
