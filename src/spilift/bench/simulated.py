"""A bench in software, with the optics and faults of training and the traces of hardware."""

import copy
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from spilift.bench.examples import Examples, examples_for
from spilift.bench.frames import TOP_FRAME_RATE
from spilift.bench.interface import Shot, SpoiltCapture, TraceBench
from spilift.bench.slideshow import Picture, Slideshow, pictures_at
from spilift.datasets.framing import Fit
from spilift.errors import SpiliftError
from spilift.optics import Acquisition, Detector, Faults
from spilift.optics.noise import noise_level
from spilift.runtime.card import ModelCard

_SAMPLES, _AVERAGED = 8, 4
"""Of each frame: all its samples, and those that remain once it has settled."""
_SETTLING_FRAMES = 0.05
_IDLE_FRAMES = 2
_MOMENTS = 4
"""A moving scene is seen in this many places during one capture."""
_ALL_ON_VOLTS, _SYNCH_VOLTS, _SYNCH_NOISE = 4.0, 3.3, 0.02
_HEADROOM = 1.25
"""The converter's full scale over the highest level, unless saturation is among the faults."""


@dataclass(frozen=True)
class SimulatedShot(Shot):
    picture: Picture | None = None
    """Which of the slideshow's pictures the scene shows."""


class SimulatedBench(TraceBench):
    """`snr`, `faults`, `grey` and the `slideshow` may be changed while it runs.

    Without `realtime` it gives captures as fast as it can, and repeats exactly.
    """

    def __init__(
        self,
        scenes: Path | None = None,
        snr: Annotated[float, Field(ge=-20, le=200)] = 30,
        faults: str = "",
        speed: NonNegativeFloat | None = None,
        hold: PositiveFloat = 4,
        frame_rate: Annotated[float, Field(ge=100)] = TOP_FRAME_RATE,
        realtime: bool = True,
        seed: NonNegativeInt = 1,
    ) -> None:
        self.slideshow, self._stated_speed = Slideshow([], hold, 0), speed
        self._has_chosen_scenes = scenes is not None
        if scenes is None:
            self._show(examples_for("shapes"))
        else:
            self._show(Examples(pictures_at(scenes), f"Scenes from {scenes}."))
        self.snr, self.faults = snr, Faults.parse(faults) if faults else Faults()
        self.grey, self.channels = "luma", 1
        self.fit: Fit = "stretch"
        self._frame_rate, self._realtime, self._seed = frame_rate, realtime, seed
        self._rng, self._origin, self._clock = np.random.default_rng(seed), time.monotonic(), 0.0

    def _show(self, examples: Examples) -> None:
        self.examples, self.slideshow.pictures = examples, examples.pictures
        self.slideshow.speed = examples.speed if self._stated_speed is None else self._stated_speed

    def suit(self, card: ModelCard) -> None:
        """Prepare scenes as this model's were. The first model also picks them, if none did."""
        self.grey, self.fit, self.channels = card.grey, card.fit, card.channels
        if not self._has_chosen_scenes:
            self._show(examples_for(card.recipe["data"]))
            self._has_chosen_scenes = True

    def twin(self) -> SimulatedBench:
        """A second bench on the same slideshow and clock, for another model's patterns."""
        twin = copy.copy(self)
        twin._rng = self._rng.spawn(1)[0]
        return twin

    def upload(self, acquisition: Acquisition) -> None:
        self.seconds = acquisition.frame_count / self._frame_rate

    def trace(self) -> tuple[np.ndarray, np.ndarray]:
        levels, noise = self._frame_levels()
        idle = levels.min(axis=-1, keepdims=True).repeat(_IDLE_FRAMES, axis=-1)
        steps = np.concatenate([idle, levels, idle], axis=-1)[..., None]
        phase = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
        unsettled = (np.roll(steps, 1, axis=-2) - steps) * np.exp(-phase / _SETTLING_FRAMES)
        jitter = self._rng.normal(0, noise * np.sqrt(_AVERAGED), unsettled.shape)
        signal = (steps + unsettled + jitter).reshape(*levels.shape[:-1], -1)
        headroom = 1 if self.faults.saturation else _HEADROOM
        self.full_scale = float(np.abs(levels).max()) * headroom + 1e-9
        pulses = np.outer(np.pad(np.ones(levels.shape[-1]), _IDLE_FRAMES), phase < 0.5).ravel()
        synch = _SYNCH_VOLTS * pulses + self._rng.normal(0, _SYNCH_NOISE, len(pulses))
        return signal.clip(max=self.full_scale), synch

    def _scenes(self) -> np.ndarray:
        """(moments, H, W) or (moments, C, H, W) of the next capture, which moves the clock on."""
        start = max(self._clock, time.monotonic() - self._origin if self._realtime else 0)
        self._clock = start + self.seconds
        moments = np.linspace(start, self._clock, _MOMENTS if self.slideshow.speed else 1)
        self._picture = self.slideshow.picture_at(start)
        try:
            scenes = self.slideshow.scenes(
                self._picture, moments, self.acquisition.size, self.grey, self.fit
            )
        except SpiliftError as error:
            raise SpoiltCapture(str(error)) from error
        scenes = self._on_detectors(scenes)
        self._scene = scenes[0]
        return scenes

    def _on_detectors(self, scenes: np.ndarray) -> np.ndarray:
        """One detector gathers all bands, and a grey scene lights all detectors alike."""
        planes = scenes.reshape(len(scenes), -1, *scenes.shape[-2:])
        if self.channels == 1:
            return scenes if scenes.ndim == 3 else planes.mean(axis=1)
        if planes.shape[1] not in (1, self.channels):
            raise SpoiltCapture(
                f"The scene has {planes.shape[1]} bands, and the model reads {self.channels} "
                "detectors. Give scenes like those that it was trained on."
            )
        return planes.repeat(self.channels // planes.shape[1], axis=1)

    def _frame_levels(self) -> tuple[np.ndarray, float]:
        """In volts, with the standard deviation of one level's noise."""
        patterns, detector = self.acquisition, Detector(faults=self.faults)
        # The optics stand still, and one lamp lights a whole capture, so the draws repeat.
        lamp_seed = self._rng.integers(2**32)
        seen = [
            detector.seen(scene[None], np.random.default_rng(self._seed))
            for scene in self._scenes()
        ]
        levels = np.concatenate(
            [detector.frame_levels(patterns, one, np.random.default_rng(lamp_seed)) for one in seen]
        )
        total = float(seen[0].sum(axis=(-2, -1)).max())
        volts = _ALL_ON_VOLTS / total if total > 0 else 0.0
        encoding, count = patterns.encoding, patterns.measurements
        moment = encoding.pattern_of_frame(count) * len(seen) // count
        readings = encoding.readings(levels[:1])[..., :count]
        reading_noise = noise_level(readings, self.snr, patterns.is_ac).item()
        level_noise = reading_noise * float(np.linalg.norm(encoding.mixing[:, 0]))
        return volts * levels[moment, ..., np.arange(len(moment))].T, volts * level_noise

    def capture(self) -> Shot:
        try:
            shot = replace(super().capture(), scene=self._scene)
            return SimulatedShot(**vars(shot), picture=self._picture)
        finally:
            if self._realtime:
                time.sleep(max(0.0, self._origin + self._clock - time.monotonic()))
