"""A bench in software, with the optics and faults of training and the traces of hardware."""

import copy
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from spilift.bench.examples import Examples, examples_for
from spilift.bench.frames import TOP_FRAME_RATE
from spilift.bench.interface import Shot, SpoiltCapture, TraceBench
from spilift.bench.slideshow import Picture, Slideshow, pictures_at
from spilift.errors import SpiliftError
from spilift.optics import Acquisition, Faults
from spilift.runtime.card import ModelCard

_SAMPLES, _AVERAGED = 8, 4
"""Of each frame: all its samples, and those that remain once it has settled."""
_SETTLING_FRAMES = 0.05
_IDLE_FRAMES = 2
_MOMENTS = 4
"""A moving scene is seen in this many places during one capture."""
_ALL_ON_VOLTS, _SYNCH_VOLTS = 4.0, 3.3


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
        self.grey = "luma"
        self._frame_rate, self._realtime, self._seed = frame_rate, realtime, seed
        self._rng, self._origin, self._clock = np.random.default_rng(seed), time.monotonic(), 0.0

    def _show(self, examples: Examples) -> None:
        self.examples, self.slideshow.pictures = examples, examples.pictures
        self.slideshow.speed = examples.speed if self._stated_speed is None else self._stated_speed

    def suit(self, card: ModelCard) -> None:
        """Make scenes grey as this model's were. The first model also picks them, if none did."""
        self.grey = card.grey
        if not self._has_chosen_scenes:
            self._show(examples_for(card.recipe["data"]))
            self._has_chosen_scenes = True

    def twin(self) -> "SimulatedBench":
        """A second bench on the same slideshow and clock, for another model's patterns."""
        twin = copy.copy(self)
        twin._rng = self._rng.spawn(1)[0]
        return twin

    def upload(self, acquisition: Acquisition) -> None:
        """Nothing to send."""

    def trace(self) -> tuple[np.ndarray, np.ndarray]:
        levels, noise = self._frame_levels()
        idle = np.full(_IDLE_FRAMES, levels.min())
        steps, phase = np.concatenate([idle, levels, idle]), (np.arange(_SAMPLES) + 0.5) / _SAMPLES
        unsettled = np.outer(np.roll(steps, 1) - steps, np.exp(-phase / _SETTLING_FRAMES))
        # A pair difference is of two means over the settled samples.
        jitter = self._rng.normal(0, noise * np.sqrt(_AVERAGED / 2), unsettled.shape)
        signal = (steps[:, None] + unsettled + jitter).ravel()
        self.full_scale = float(levels.max()) * (1 if self.faults.saturation else 1.25) + 1e-9
        pulses = np.outer(np.pad(np.ones(len(levels)), _IDLE_FRAMES), phase < 0.5).ravel()
        synch = _SYNCH_VOLTS * pulses + self._rng.normal(0, 0.02, len(pulses))
        return signal.clip(max=self.full_scale), synch

    def _frame_levels(self) -> tuple[np.ndarray, float]:
        """In volts, with the standard deviation of a pair difference's noise."""
        patterns, faults, frames = self.acquisition, self.faults, 2 * self.acquisition.measurements
        start = max(self._clock, time.monotonic() - self._origin if self._realtime else 0)
        self._clock = start + frames / self._frame_rate
        moments = np.linspace(start, self._clock, _MOMENTS if self.slideshow.speed else 1)
        self._picture = self.slideshow.picture_at(start)
        try:
            scenes = self.slideshow.scenes(self._picture, moments, patterns.size, self.grey)
        except SpiliftError as error:
            raise SpoiltCapture(str(error)) from error
        self._scene = scenes[0]
        # The optics stand still, so every scene meets the same draw of them.
        seen = np.concatenate(
            [faults.on_scenes(scene[None], np.random.default_rng(self._seed)) for scene in scenes]
        )
        readings, totals = patterns.measure(seen), seen.sum(axis=(1, 2))
        levels, frame = faults.frame_levels(readings, totals, patterns.is_ac), np.arange(frames)
        volts = _ALL_ON_VOLTS / max(float(totals[0]), 1e-9) * bool(totals[0])
        noise = readings[0, patterns.is_ac].std() * (1 + faults.gain) * 10 ** (-self.snr / 20)
        return volts * levels[frame // 2 * 2 * len(scenes) // frames, frame], volts * noise

    def capture(self) -> Shot:
        try:
            measured = vars(super().capture())
            return SimulatedShot(**measured | {"scene": self._scene, "picture": self._picture})
        finally:
            if self._realtime:
                time.sleep(max(0.0, self._origin + self._clock - time.monotonic()))
