"""The benches that a recipe trains for: their faults, their noise and the readings they lose."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from spilift.datasets.clutter import vignetting
from spilift.optics import Acquisition, Detector, Faults
from spilift.optics.arrays import like
from spilift.optics.channels import for_channels
from spilift.optics.faults import ORDINARY
from spilift.optics.noise import add_gaussian_noise, gaussian_noise, noise_level
from spilift.training.augmentation import Rng
from spilift.training.recipe import Recipe

FEWEST_IN_SUBSET = 16
ROUGH = replace(
    ORDINARY.scaled(2), drift=0.35, saturation=0.15, flicker=0.05, coupling=0.02, adc_step=2**-8
)
"""A bench under room light, with a sound card or an 8-bit converter."""
_ROUGH_SHARE = 0.1
_DIM_SHARE, _DIMMEST_DB = 0.06, -10
_EMPTY_SHARE, _VEILED_SHARE = 0.03, 0.05
_WEAK_SHARE, _WEAK_DB = 0.08, (-30, 15)
"""Of so many captures by several detectors, one channel is anything from dead to dim."""


def draw_faults(recipe: Recipe, count: int, rng: Rng) -> Faults | None:
    if not recipe.faults:
        return None
    is_rough = recipe.traits.any_patterns and rng.random() < _ROUGH_SHARE
    return (ROUGH if is_rough else ORDINARY).scaled(recipe.faults).draw(count, rng)


def through_optics(recipe: Recipe, scenes: Tensor, rng: Rng) -> Tensor:
    """(B, H, W) scenes as they fall on the modulator. Every other one meets a perfect bench."""
    seen = scenes.clone()
    seen[::2] = Detector(faults=draw_faults(recipe, len(seen[::2]), rng)).seen(scenes[::2], rng)
    return seen


def draw_readings(
    recipe: Recipe, acquisition: Acquisition, seen: Tensor, rng: Rng, whole: bool = False
) -> tuple[Tensor, Tensor]:
    """(B, M) readings of (B, H, W) scenes, with 0 for a missing one, and which are present.

    (B, C, H, W) scenes give (B, C, M) readings, of the same patterns in each channel.
    """
    count, readings = len(seen), acquisition.measure(seen)
    if (faults := draw_faults(recipe, len(seen[::2]), rng)) is not None:
        totals = seen[::2].sum(dim=(-2, -1))
        readings[::2] = Detector(faults=faults).spoil(acquisition, readings[::2], totals, rng)
    present = np.ones(acquisition.measurements, bool)
    if recipe.subsets and not whole:
        present = random_subsets(count, len(present), rng)
    if recipe.train_snr is not None:
        noisy = rng.random(count) < recipe.noisy_share
        snr = np.where(noisy, rng.uniform(*recipe.train_snr, count), np.inf)
        if recipe.traits.any_patterns and recipe.faults:
            dim = rng.uniform(min(_DIMMEST_DB, recipe.train_snr[0]), recipe.train_snr[0], count)
            snr = np.where(rng.random(count) < _DIM_SHARE, dim, snr)
        reference = present & (acquisition.is_ac | (recipe.noise_reference == "all"))
        signal = readings
        if recipe.noise_reference == "radial" and not whole:
            signal = _radial(acquisition.size, acquisition.measurements).measure(seen)
        readings = readings + gaussian_noise(readings, noise_level(signal, snr, reference), rng)
    if readings.ndim == 3 and recipe.faults:
        readings = _with_weak_channels(readings, acquisition.is_ac, rng)
    kept = like(for_channels(present.astype(np.float32), readings), readings)
    return never_zero(readings) * kept, kept


def _with_weak_channels(readings: Tensor, is_ac: np.ndarray, rng: Rng) -> Tensor:
    count, channels = readings.shape[:2]
    is_weak = np.eye(channels, dtype=bool)[rng.integers(channels, size=count)]
    is_weak &= rng.random((count, 1)) < _WEAK_SHARE
    snr = np.where(is_weak, rng.uniform(*_WEAK_DB, (count, 1)), np.inf)
    return add_gaussian_noise(readings.flatten(0, 1), snr.ravel(), is_ac, rng).view(readings.shape)


@lru_cache(maxsize=2)
def _radial(size: tuple[int, int], count: int) -> Acquisition:
    return Acquisition.named("radial", size, count)


def never_zero(readings: Tensor) -> Tensor:
    """A reading of exactly 0 would be taken for a missing one."""
    return torch.where(readings == 0, 1e-9 * readings.abs().amax(dim=-1, keepdim=True), readings)


def empty_fields(count: int, like_these: Tensor, rng: Rng) -> Tensor:
    """(count, H, W) light that falls on no object."""
    size = like_these.shape[-2], like_these.shape[-1]
    return like(np.stack([vignetting(size, rng) for _ in range(count)]), like_these)


def with_empty_fields(scenes: Tensor, targets: Tensor, rng: Rng) -> None:
    """Replace a few of the (B, C, H, W) scenes by bare light, and dim a few more under it.

    The lift scales every picture alike, so untrained, vignetting would pass for an object.
    """
    for index, draw in enumerate(rng.random(len(scenes))):
        if draw < _EMPTY_SHARE:
            scenes[index] = empty_fields(1, scenes, rng)
            if rng.random() < 0.3:  # Even light, which leaves only noise.
                scenes[index] = 0.5 + 0.01 * torch.randn_like(scenes[index])
            targets[index] = 0
        elif draw < _EMPTY_SHARE + _VEILED_SHARE:
            light = empty_fields(1, scenes, rng) ** 0.4
            scenes[index] = light * torch.lerp(
                scenes[index], light.new_ones(1), rng.uniform(0, 0.8)
            )


def random_subsets(count: int, measurements: int, rng: Rng) -> np.ndarray:
    """(count, M) booleans: whole sets, prefixes, and either with scattered or adjacent gaps."""
    position, fewest = np.arange(measurements), min(FEWEST_IN_SUBSET, measurements)

    def sometimes(share: float, values: np.ndarray, otherwise: float) -> np.ndarray:
        return np.where(rng.random(count) < share, values, otherwise)[:, None]

    length = measurements * (fewest / measurements) ** (rng.random(count) ** 1.2)
    length = sometimes(0.65, length, measurements)
    scattered = rng.random((count, measurements)) < sometimes(0.12, 0.7 * rng.random(count) ** 2, 0)
    gap_start = length * rng.random((count, 1))
    gap_end = gap_start + length * sometimes(0.08, 0.3 * rng.random(count), 0)
    return (position < length) & ~scattered & ~((position >= gap_start) & (position < gap_end))
