"""Detector noise, for NumPy and torch alike.

Draws come from a NumPy generator, so a seed gives the same noise on every device.
"""

import numpy as np
from array_api_compat import array_namespace

from spilift.errors import SpiliftError
from spilift.optics.arrays import Array, like, to_numpy
from spilift.optics.channels import for_channels

MAX_PHOTONS = 1e15


def noise_level(readings: Array, snr_db: float | np.ndarray, reference: np.ndarray) -> Array:
    """(B, 1): σ = std(reference readings) · 10^(-SNR/20), for (B, M) readings.

    `reference` is (M,) or (B, M) booleans; `acquisition.is_ac` gives the paper's calibration.
    `snr_db` is one value or one for each scene. The channels of (B, C, M) readings share one
    (B, 1, 1) level, from their mean power, so a dim channel has a lower SNR than a bright one.
    """
    if not (np.asarray(snr_db) >= -100).all():
        raise SpiliftError(f"An SNR of {snr_db} dB is not usable. Give a number from -100 up.")
    xp = array_namespace(readings)
    weights = like(for_channels(reference.astype(np.float32), readings), readings)
    count = xp.sum(weights, axis=-1, keepdims=True)
    mean = xp.sum(readings * weights, axis=-1, keepdims=True) / xp.clip(count, min=1)
    squares = xp.sum(((readings - mean) * weights) ** 2, axis=-1, keepdims=True)
    if readings.ndim == 3:
        squares = xp.mean(squares, axis=1, keepdims=True)
    ratio = for_channels(10 ** (-np.asarray(snr_db, np.float64)[..., None] / 20), readings)
    return xp.sqrt(squares / xp.clip(count - 1, min=1)) * like(ratio, readings)


def gaussian_noise(readings: Array, level: Array, rng: np.random.Generator) -> Array:
    """Noise of this standard deviation, in the shape and library of `readings`."""
    return level * like(rng.standard_normal(tuple(readings.shape)), readings)


def add_gaussian_noise(
    readings: Array, snr_db: float | np.ndarray, reference: np.ndarray, rng: np.random.Generator
) -> Array:
    return readings + gaussian_noise(readings, noise_level(readings, snr_db, reference), rng)


def add_shot_noise(
    levels: Array, totals: Array, photons: float | np.ndarray, rng: np.random.Generator
) -> Array:
    """Count photons in each of the (B, frames) light levels, and keep their unit.

    A scene's whole light, its (B,) `totals`, gives `photons` on average.
    """
    if not np.all((np.asarray(photons) > 0) & (np.asarray(photons) <= MAX_PHOTONS)):
        raise SpiliftError(f"Photons must lie above 0 and up to {MAX_PHOTONS:g}, not {photons}.")
    total = to_numpy(totals).astype(np.float64)[:, None]
    shares = np.clip(to_numpy(levels) / np.where(total > 0, total, 1), 0, 1)
    budget = np.reshape(photons, (-1, 1))
    return like(rng.poisson(budget * shares) * total / budget, levels)
