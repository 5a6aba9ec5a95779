"""The one forward model: from scenes, through a bench's faults and noise, to readings."""

from dataclasses import dataclass, replace

import numpy as np
from array_api_compat import array_namespace

from spilift.optics.acquisition import Acquisition
from spilift.optics.arrays import Array, to_numpy
from spilift.optics.faults import Faults, Strength
from spilift.optics.noise import add_shot_noise, gaussian_noise, noise_level


@dataclass(frozen=True, kw_only=True)
class Detector:
    """What a bench does to (B, H, W) scenes, in NumPy or torch. The default is a perfect one.

    Each strength is one number, or (B,) numbers with one for each scene. (B, C, H, W) scenes fall
    on C detectors, and what is (B, ...) below is then (B, C, ...).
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
        if self.faults is None and self.photons is None:
            readings = acquisition.measure(scenes)
        else:
            # Measured part by part, so that a second copy of the scenes is never held.
            parts = [scenes] if self.faults is None else self.faults.on_parts(scenes, rng)
            measured = [(acquisition.measure(seen), seen.sum((-2, -1))) for seen in parts]
            readings, totals = map(array_namespace(scenes).concat, zip(*measured, strict=True))
            readings = self.spoil(acquisition, readings, totals, rng)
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
        return self._levels(acquisition, acquisition.measure(seen), seen.sum((-2, -1)), rng)

    def spoil(
        self, acquisition: Acquisition, readings: Array, totals: Array, rng: np.random.Generator
    ) -> Array:
        """(B, M) true readings of scenes with (B,) sums, after shot noise and the faults."""
        levels = self._levels(acquisition, readings, totals, rng)
        return acquisition.encoding.readings(levels)[..., : acquisition.measurements]

    def _levels(
        self, acquisition: Acquisition, readings: Array, totals: Array, rng: np.random.Generator
    ) -> Array:
        if readings.ndim == 3:
            return self._channel_levels(acquisition, readings, totals, rng)
        levels = acquisition.encoding.levels(readings, totals)
        if self.photons is not None:
            levels = add_shot_noise(levels, totals, self.photons, rng)
        if self.faults is not None:
            levels = self.faults.on_levels(levels, totals, acquisition, rng)
        return levels

    def _channel_levels(
        self, acquisition: Acquisition, readings: Array, totals: Array, rng: np.random.Generator
    ) -> Array:
        """The channels divide the photons, and share one lamp. Each has its own gain."""
        light, lamp_seed, channels = to_numpy(totals).clip(1e-9), rng.integers(2**63), []
        for index, share in enumerate((light / light.sum(axis=1, keepdims=True)).T):
            counter = Detector(photons=None if self.photons is None else self.photons * share)
            levels = counter._levels(acquisition, readings[:, index], totals[:, index], rng)
            if self.faults is not None:
                gain = self.faults.gain * rng.random(len(levels))
                lamp = np.random.default_rng(lamp_seed)
                faults = replace(self.faults, gain=gain)
                levels = faults.on_levels(levels, totals[:, index], acquisition, lamp)
            channels.append(levels)
        return array_namespace(readings).stack(channels, axis=1)


def simulate(
    acquisition: Acquisition,
    scenes: np.ndarray,
    *,
    snr: float | None = None,
    photons: float | None = None,
    faults: Faults | None = None,
    seed: int | np.random.Generator = 1,
    colour: bool = False,
) -> np.ndarray:
    """The (..., M) readings that a bench would give for (..., H, W) scenes.

    `snr` adds Gaussian noise in dB of the AC readings; `photons` a pair adds shot noise.
    `faults` are left in the readings, as on a bench that saves only differences. With
    `colour`, (..., C, H, W) scenes fall on the C detectors of one bench.

    >>> simulate(Acquisition.named("radial", 32, 64), np.eye(32), snr=20).shape
    (64,)
    """
    scenes = np.asarray(scenes)
    batch = scenes.astype(np.result_type(scenes, np.float32), copy=False)
    one_scene = scenes.shape[-3:] if colour else scenes.shape[-2:]
    readings = Detector(snr=snr, photons=photons, faults=faults).read(
        acquisition, batch.reshape(-1, *one_scene), np.random.default_rng(seed)
    )
    return readings.reshape(*scenes.shape[:-2], -1)
