"""The benches that a recipe trains for: their faults, their noise and the readings they lose."""

import numpy as np
from torch import Tensor

from spilift.optics import Acquisition, add_gaussian_noise
from spilift.optics.arrays import like
from spilift.optics.faults import ORDINARY
from spilift.training.augmentation import Rng
from spilift.training.recipe import Recipe

FEWEST_IN_SUBSET = 16


def draw_readings(
    recipe: Recipe, acquisition: Acquisition, scenes: Tensor, rng: Rng
) -> tuple[Tensor, Tensor]:
    """(B, M) readings of (B, H, W) scenes, with 0 for a missing one, and which are present."""
    count = len(scenes)
    if recipe.faults:
        # Every other scene meets a perfect bench.
        faults, scenes = ORDINARY.scaled(recipe.faults).draw((count + 1) // 2, rng), scenes.clone()
        scenes[::2] = faults.on_scenes(scenes[::2], rng)
    readings: Tensor = acquisition.measure(scenes)
    if recipe.faults:
        totals = scenes[::2].sum(dim=(1, 2))
        levels = acquisition.encoding.levels(readings[::2], totals)
        levels = faults.on_levels(levels, totals, acquisition, rng)
        readings[::2] = acquisition.encoding.readings(levels)
    present = np.ones(acquisition.measurements, bool)
    if recipe.subsets:
        present = random_subsets(count, len(present), rng)
    if recipe.train_snr is not None:
        noisy = rng.random(count) < recipe.noisy_share
        snr = np.where(noisy, rng.uniform(*recipe.train_snr, count), np.inf)
        reference = present & (acquisition.is_ac | (recipe.noise_reference == "all"))
        readings = add_gaussian_noise(readings, snr, reference, rng)
    kept = like(present.astype(np.float32), readings)
    return readings * kept, kept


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
