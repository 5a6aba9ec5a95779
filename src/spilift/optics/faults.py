"""What a real bench does to a scene and to its readings, for NumPy and torch alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace

from spilift.errors import SpiliftError
from spilift.optics.acquisition import Acquisition
from spilift.optics.arrays import Array, like, to_numpy

type Strength = Any
"""One number, or (B,) numbers with one for each scene."""

_PIXELS_AT_ONCE = 2**21
_ADC_RANGE = 1.25
"""The converter's full scale, in all-on levels."""
_FLICKER_FRAMES = (20, 230)
"""The period of 100 Hz light, from a DMD at 2 kHz to one at its top rate."""
_RANGES = {
    "blur": (0, 0.1),
    "shift": (-0.25, 0.25),
    "zoom": (-0.25, 0.25),
    "uneven": (-1, 1),
    "drift": (-1, 0.9),
    "lag": (0, 0.5),
    "nonlinearity": (-0.5, 0.5),
    "saturation": (0, 0.5),
    "offset": (-1, 1),
    "imbalance": (-0.1, 0.1),
    "adc_step": (0, 0.1),
    "gain": (-0.99, 1e6),
    "dc_error": (-1, 10),
    "flicker": (0, 1),
    "coupling": (0, 0.5),
}
_REVERSED_SHARES = [
    [0 if low == 0 else 0.2 if name in ("drift", "nonlinearity") else 0.5]
    for name, (low, _) in _RANGES.items()
]
"""How often each fault is drawn negative. Lamps mostly dim, and detectors mostly compress."""


@dataclass(frozen=True, kw_only=True)
class Faults:
    """Each strength is 0 on a perfect bench. Lengths are shares of the scene's side, and levels
    are shares of the all-on level. docs/faults.md defines each."""

    blur: Strength = 0.0
    shift: Strength = 0.0
    zoom: Strength = 0.0
    uneven: Strength = 0.0

    drift: Strength = 0.0
    lag: Strength = 0.0
    nonlinearity: Strength = 0.0
    saturation: Strength = 0.0
    offset: Strength = 0.0
    imbalance: Strength = 0.0
    adc_step: Strength = 0.0
    gain: Strength = 0.0
    dc_error: Strength = 0.0
    flicker: Strength = 0.0
    coupling: Strength = 0.0

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            strength = getattr(self, name)
            fits = (low <= strength) & (strength <= high)
            if not (fits if isinstance(fits, bool) else fits.all()):
                raise SpiliftError(f"The fault {name} must lie from {low} to {high:g}.")

    @classmethod
    def parse(cls, text: str) -> Faults:
        """From a list such as "drift=0.3,dc_error=0.25", which may start with "ordinary"."""
        faults: Faults = cls()
        for entry in text.split(","):
            name, _, value = (part.strip() for part in entry.partition("="))
            try:
                given = (
                    vars(ORDINARY.scaled(float(value or 1)))
                    if name == "ordinary"
                    else {name: float(value)}
                )
                faults = replace(faults, **given)
            except SpiliftError:
                raise
            except (TypeError, ValueError) as error:
                raise SpiliftError(
                    f"'{entry}' is no fault. Write ordinary, or a list such as drift=0.3,lag=0.02 "
                    f"from: {', '.join(_RANGES)}."
                ) from error
        return faults

    def scaled(self, factor: float) -> Self:
        return replace(self, **{name: factor * value for name, value in vars(self).items()})

    def draw(self, count: int, rng: np.random.Generator) -> Self:
        """`count` benches. Each fault is absent from a third, and else up to 1.3 times this."""
        shares = np.maximum(rng.uniform(-0.65, 1.3, (len(_RANGES), count)), 0)
        signs = np.where(rng.random(shares.shape) < _REVERSED_SHARES, -1, 1)
        drawn = {
            name: (getattr(self, name) * share).clip(*_RANGES[name])
            for name, share in zip(_RANGES, shares * signs, strict=True)
        }
        return replace(self, **drawn)

    def on_scenes(self, scenes: Array, rng: np.random.Generator) -> Array:
        """(B, H, W) scenes as they fall on the DMD. Shift and light take a random direction."""
        seen = list(self.on_parts(scenes, rng))
        return seen[0] if len(seen) == 1 else array_namespace(scenes).concat(seen)

    def on_parts(self, scenes: Array, rng: np.random.Generator) -> Iterator[Array]:
        """The same a few scenes at a time, since each needs several matrices of its own size."""
        optical = self.blur, self.shift, self.zoom, self.uneven
        if not len(scenes) or not any(map(np.any, optical)):
            yield scenes
            return
        angles = rng.uniform(0, 2 * np.pi, (2, len(scenes)))
        step = max(1, _PIXELS_AT_ONCE // max(scenes.shape[-2:]) ** 2)
        for start in range(0, len(scenes), step):
            part = slice(start, start + step)
            faults = self if step >= len(scenes) else self._of(part)
            yield faults._through_optics(scenes[part], *angles[:, part])

    def _of(self, part: slice) -> Self:
        each = {name: value[part] for name, value in vars(self).items() if np.size(value) > 1}
        return replace(self, **each) if each else self

    def _through_optics(
        self, scenes: Array, shift_angle: np.ndarray, light_angle: np.ndarray
    ) -> Array:
        down, along = (
            self._axis(
                scenes, side, self.shift * part(shift_angle), self.uneven * part(light_angle)
            )
            for side, part in zip(scenes.shape[-2:], (np.sin, np.cos), strict=True)
        )
        if scenes.ndim == 4:  # Channels share the optics.
            down, along = down[:, None], along[:, None]
        return down @ scenes @ along.mT

    def _axis(self, scenes: Array, side: int, shift: np.ndarray, slope: np.ndarray) -> Array:
        """(B, side, side): blur, misalignment and light along one axis, as one matrix."""
        xp = array_namespace(scenes)
        centred = (np.arange(side) + 0.5) / side - 0.5
        source = (centred - shift[:, None]) / (1 + _column(self.zoom))
        source = np.clip((source + 0.5) * side - 0.5, 0, side - 1)
        # A triangle of this half-width is linear interpolation, widened by the blur's variance.
        reach = np.sqrt(1 + 6 * (side * _column(self.blur)) ** 2)
        distance = xp.abs(like(source[:, :, None], scenes) - like(np.arange(side), scenes))
        weights = like(reach[:, :, None], scenes) - distance
        weights = weights + xp.abs(weights)
        light = (1 + slope[:, None] * centred) * (1 - 2 * np.abs(_column(self.uneven)) * centred**2)
        return weights * (like(light[:, :, None], scenes) / xp.sum(weights, axis=-1, keepdims=True))

    def on_levels(
        self, levels: Array, totals: Array, acquisition: Acquisition, rng: np.random.Generator
    ) -> Array:
        """What the detector reports for (B, frames) true levels, of scenes with (B,) sums."""
        xp, frame = array_namespace(levels), np.arange(levels.shape[1])

        def each(strength: Strength) -> Array:
            return like(_column(strength), levels)

        if acquisition.encoding.leaves_offset:
            totals = xp.max(levels, axis=1)  # The detector's range is set by the brightest frame.
        all_on = xp.where(totals > 0, totals, xp.ones_like(totals))[:, None]
        lamp = 1 - _column(self.drift) * frame / max(1, frame[-1])
        if np.any(self.flicker):
            period, phase = rng.uniform(*_FLICKER_FRAMES, (len(levels), 1)), rng.random()
            lamp = lamp * (1 + _column(self.flicker) * np.sin(2 * np.pi * (frame / period + phase)))
        levels = levels * like(lamp, levels) / all_on
        before = xp.concat([xp.zeros_like(levels[:, :1]), levels[:, :-1]], axis=-1)
        levels = levels + each(self.lag) * (before - levels)
        levels = levels * (1 - each(self.nonlinearity) * levels)
        levels = xp.minimum(levels, each(np.where(self.saturation, 1 - self.saturation, np.inf)))
        is_dc = ~acquisition.is_ac[acquisition.encoding.pattern_of_frame(acquisition.measurements)]
        levels = levels * like(1 + _column(self.dc_error) * is_dc, levels)
        is_first = frame % len(acquisition.encoding.mixing) == 0
        levels = levels + like(_column(self.offset) + _column(self.imbalance) * is_first, levels)
        if np.any(self.coupling):
            levels = levels - like(_running_mean(to_numpy(levels), _column(self.coupling)), levels)
        step = each(np.maximum(_ADC_RANGE * self.adc_step, 1e-9))
        levels = xp.where(step > 2e-9, xp.round(levels / step) * step, levels)
        return levels * all_on * (1 + each(self.gain))


def _running_mean(levels: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """What a coupling capacitor holds, once it has settled at the run's mean level."""
    mean = levels.mean(axis=1, keepdims=True)
    held = np.zeros(levels.shape)
    held[:, 1:] = rates * (levels - mean)[:, :-1]
    # Each pass doubles how far back the sum reaches. SciPy's filter takes far longer to import.
    for doublings in range(levels.shape[1].bit_length()):
        reach = 2**doublings
        held[:, reach:] += (1 - rates) ** reach * held[:, :-reach]
    return np.where(rates > 0, mean + held, 0).astype(levels.dtype)


def _column(strength: Strength) -> np.ndarray:
    return np.reshape(np.asarray(strength, np.float64), (-1, 1))


ORDINARY = Faults(
    blur=0.005,
    shift=0.003,
    zoom=0.003,
    uneven=0.15,
    drift=0.3,
    lag=0.01,
    nonlinearity=0.05,
    saturation=0.1,
    offset=0.03,
    imbalance=0.001,
    adc_step=2**-12,
    gain=0.5,
    dc_error=0.25,
)
"""A working bench that nobody has calibrated. Drift and DC error are those of real captures."""
