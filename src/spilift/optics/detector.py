"""The one forward model: from scenes, through a bench's faults and noise, to readings."""

from dataclasses import dataclass

import numpy as np

from spilift.optics.acquisition import Acquisition
from spilift.optics.arrays import Array
from spilift.optics.faults import Faults, Strength
from spilift.optics.noise import add_shot_noise, gaussian_noise, noise_level


@dataclass(frozen=True, kw_only=True)
class Detector:
    """What a bench does to (B, H, W) scenes, in NumPy or torch. The default is a perfect one.

    Each strength is one number, or (B,) numbers with one for each scene.
    """

    snr: Strength | None = None
    """Gaussian noise, in dB of the AC readings. Infinity adds nothing."""
    photons: Strength | None = None
    """Shot noise: the mean count that the whole scene gives in one frame, and so in one pair."""
    faults: Faults | None = None

    def read(
        self,
        acquisition: Acquisition,
        scenes: Array,
        rng: np.random.Generator,
        reference: np.ndarray | None = None,
    ) -> Array:
        """(B, M) readings, with the faults left in.

        `reference` is (M,) or (B, M) booleans: the readings that the SNR refers to, if not all AC.
        """
        seen = self.seen(scenes, rng)
        readings = acquisition.measure(seen)
        if self.faults is not None or self.photons is not None:
            readings = self.spoil(acquisition, readings, seen.sum((1, 2)), rng)
        if self.snr is None:
            return readings
        reference = acquisition.is_ac if reference is None else reference
        return readings + gaussian_noise(readings, noise_level(readings, self.snr, reference), rng)

    def seen(self, scenes: Array, rng: np.random.Generator) -> Array:
        """The scenes as they fall on the modulator."""
        return scenes if self.faults is None else self.faults.on_scenes(scenes, rng)

    def frame_levels(
        self, acquisition: Acquisition, seen: Array, rng: np.random.Generator
    ) -> Array:
        """(B, frames): what the detector reports for each frame, before any Gaussian noise."""
        return self._levels(acquisition, acquisition.measure(seen), seen.sum((1, 2)), rng)

    def spoil(
        self, acquisition: Acquisition, readings: Array, totals: Array, rng: np.random.Generator
    ) -> Array:
        """(B, M) true readings of scenes with (B,) sums, after shot noise and the faults."""
        levels = self._levels(acquisition, readings, totals, rng)
        return acquisition.encoding.readings(levels)[:, : acquisition.measurements]

    def _levels(
        self, acquisition: Acquisition, readings: Array, totals: Array, rng: np.random.Generator
    ) -> Array:
        levels = acquisition.encoding.levels(readings, totals)
        if self.photons is not None:
            levels = add_shot_noise(levels, totals, self.photons, rng)
        if self.faults is not None:
            levels = self.faults.on_levels(levels, totals, acquisition, rng)
        return levels


def simulate(
    acquisition: Acquisition,
    scenes: np.ndarray,
    *,
    snr: float | None = None,
    photons: float | None = None,
    faults: Faults | None = None,
    seed: int | np.random.Generator = 1,
) -> np.ndarray:
    """The (..., M) readings that a bench would give for (..., H, W) scenes.

    `snr` adds Gaussian noise in dB of the AC readings; `photons` a pair adds shot noise.
    `faults` are left in the readings, as on a bench that saves only differences.

    >>> simulate(Acquisition.named("radial", 32, 64), np.eye(32), snr=20).shape
    (64,)
    """
    scenes = np.asarray(scenes)
    batch = scenes.astype(np.result_type(scenes, np.float32), copy=False)
    readings = Detector(snr=snr, photons=photons, faults=faults).read(
        acquisition, batch.reshape(-1, *scenes.shape[-2:]), np.random.default_rng(seed)
    )
    return readings.reshape(*scenes.shape[:-2], -1)
