"""Captures for the judge to learn from: sound ones, and every kind of trouble that we can make."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from spilift.datasets import Split
from spilift.datasets.shapes import ODD_KINDS, generated_split
from spilift.lifting import Lift, factorise
from spilift.optics import FIXED_ORDERS, Acquisition, Detector
from spilift.optics.arrays import Array, like
from spilift.optics.noise import add_gaussian_noise, noise_level
from spilift.optics.resampling import resampled
from spilift.training.augmentation import Rng, moved, rotations
from spilift.training.conditions import (
    FEWEST_IN_SUBSET,
    ROUGH,
    draw_readings,
    empty_fields,
    never_zero,
    through_optics,
)
from spilift.training.examples import as_tensors
from spilift.training.other_patterns import OtherPatterns
from spilift.training.trainer import Trainer
from spilift.verdicts import EMPTY, OTHER_PATTERNS, SOUND, TOO_NOISY, UNFAMILIAR

GROUP = 24
_OWN_SHARE = 0.55
_STRANGE_SCENES = 1500
_PEDESTAL_SHARE, _DIMMEST = 0.3, 0.01
"""So many scenes stand on a bright ground, which leaves them down to this share of contrast."""
_OTHER_ORDERS = (*FIXED_ORDERS, "cosine", "haar")

_HALF_BLIND = (
    *(("natural", 128, 512), ("natural", 128, 128), ("natural", 64, 256), ("natural", 32, 256)),
    *(("natural", 64, 1000), ("natural", 32, 600), ("sequency", 128, 512), ("sequency", 64, 128)),
    *(("row-by-row", 64, 256), ("raster", 32, 400), ("raster", 32, 800), ("natural", 32, 64)),
)
"""The start of a scan sees only part of the scene, as the paper's patterns see no height."""


@cache
def _named(order: str, side: int) -> Acquisition:
    return Acquisition.named(order, side, 1024)


@dataclass(frozen=True)
class Case:
    """One group of captures under one set of patterns."""

    lifted: Tensor
    targets: Tensor | None
    """None where the model has no right answer."""
    verdict: str
    harmless_from: float
    """The IoU from which the trouble did no harm, and the capture counts as sound."""


class Troubles:
    def __init__(self, trainer: Trainer, split: Split, classes: int, steps: int, rng: Rng) -> None:
        self._trainer, self._split, self._classes, self._rng = trainer, split, classes, rng
        self._recipe, self._steps, self._device = trainer.recipe, steps, trainer.fabric.device
        self._size = min(self._recipe.shape[0], 128), min(self._recipe.shape[1], 128)
        self._strangers: Split | None = None
        self._blind_lifts: dict[int, Lift] = {}
        self.kinds: dict[Callable[[], Case], float] = {
            self.sound: 0.3,
            self._rough: 0.14,
            self._noise_alone: 0.04,
            self._empty: 0.08,
            self._scrambled: 0.2,
            self._displaced: 0.06,
            self.odd: 0.1,
            self._half_blind: 0.08,
        }
        """Each with its share."""
        # To a model of what looks bright, no scene is strange.
        self._is_general = self._recipe.data == "shapes"
        if not self._is_general:
            self.kinds |= {self._strange: 0.14, self._inverted: 0.03}
        if split.channels > 1:
            self.kinds[self._swapped] = 0.06

    def _shared(self, values: Array) -> Array:
        """(GROUP, ...) values, shaped to meet those that have an axis of channels."""
        return values[:, None] if self._split.channels > 1 else values

    def _tinted(self, greys: Tensor) -> Tensor:
        """(GROUP, H, W) scenes of our own making, with a tone curve for each channel."""
        if self._split.channels == 1:
            return greys
        gammas = np.exp(self._rng.normal(0, 0.4, (GROUP, self._split.channels, 1, 1)))
        return greys[:, None].clamp(min=0) ** like(gammas, greys)

    def _lift(self) -> Lift:
        others = self._trainer.source.others
        assert isinstance(others, OtherPatterns)
        if self._rng.random() < _OWN_SHARE or not self._recipe.subsets:
            return self._trainer.network.front.lift  # type: ignore[return-value]
        return others.draw(self._steps, self._rng)

    def _present(self, lift: Lift) -> np.ndarray:
        """(GROUP, M): any prefix of the model's own patterns, and all of another set."""
        most = lift.acquisition.measurements
        counts = np.full(GROUP, most)
        if lift.acquisition is self._trainer.acquisition and self._recipe.subsets:
            fewest = min(FEWEST_IN_SUBSET, most)
            counts = most * (fewest / most) ** self._rng.uniform(-0.3, 1, GROUP)
        return np.arange(most) < counts.round()[:, None]

    def _scenes(self) -> tuple[Tensor, Tensor]:
        chosen = self._rng.integers(len(self._split), size=GROUP)
        scenes, targets = as_tensors(self._split, chosen, self._classes, self._device)
        maps = resampled(scenes, self._size), resampled(targets, self._size)
        scenes, targets = self._trainer.source.augment(*maps, self._rng)
        return scenes.squeeze(1), targets

    def _strange_scenes(self) -> Tensor:
        if self._strangers is None:
            count = min(_STRANGE_SCENES, GROUP + self._steps // 8)
            self._strangers = generated_split(64, count, self._rng)
        chosen = self._rng.integers(len(self._strangers), size=GROUP)
        scenes = as_tensors(self._strangers, chosen, 0, self._device)[0]
        # Many benches look at one thing in the middle of a plain ground.
        scales = np.exp(self._rng.uniform(-0.7, 0.5, (GROUP, 1, 1)))
        turns = scales * rotations(np.pi / 2 * self._rng.integers(4, size=GROUP))
        scenes = moved(scenes, turns, np.zeros((GROUP, 2)))[:, 0]
        window = empty_fields(GROUP, scenes, self._rng) ** like(self._each(-8, 12).clip(0), scenes)
        return self._tinted(torch.lerp(like(self._each(-1, 1).clip(0), scenes), scenes, window))

    def _each(self, low: float, high: float) -> np.ndarray:
        return self._rng.uniform(low, high, (GROUP, 1, 1))

    def _read(self, patterns: Acquisition, scenes: Tensor) -> Tensor:
        """On the benches of training, but never so dim that the noise is the trouble."""
        recipe = self._recipe.model_copy(update={"train_snr": None})
        seen = resampled(through_optics(recipe, scenes, self._rng), patterns.size)
        readings = draw_readings(recipe, patterns, seen, self._rng, whole=True)[0]
        contrast = _DIMMEST ** self._rng.uniform(1 - 1 / _PEDESTAL_SHARE, 1, (GROUP, 1)).clip(0)
        ground = seen.sum(dim=(-2, -1))[..., None] * like(self._shared(1 / contrast - 1), readings)
        return readings + ground * like(patterns.means, readings)

    def _lifted(self, lift: Lift, readings: Tensor, snr: tuple[float, float] = (8, 50)) -> Tensor:
        present, is_ac = self._present(lift), lift.acquisition.is_ac
        noisy = add_gaussian_noise(
            readings, self._rng.uniform(*snr, GROUP), present & is_ac, self._rng
        )
        is_lost = (self._rng.random((GROUP, 1)) < 0.1) & ~is_ac
        return lift(never_zero(noisy) * like(self._shared(1.0 * (present & ~is_lost)), noisy))

    def _seen_as(
        self, scenes: Tensor, targets: Tensor | None, verdict: str, harmless: float
    ) -> Case:
        lift = self._lift()
        return Case(
            self._lifted(lift, self._read(lift.acquisition, scenes)), targets, verdict, harmless
        )

    def sound(self) -> Case:
        scenes, targets = self._scenes()
        if self._rng.random() < 0.15:
            light = empty_fields(GROUP, scenes, self._rng) ** 0.4
            veil = like(self._shared(self._each(0, 0.8)), scenes)
            scenes = self._shared(light) * torch.lerp(scenes, torch.ones_like(scenes), veil)
        return self._seen_as(scenes, targets, SOUND, 0)

    def odd(self) -> Case:
        """Tiny objects and gratings, whose flat or peaked readings can pass for trouble."""
        split = generated_split(64, GROUP, self._rng, ODD_KINDS)
        scenes, targets = as_tensors(split, np.arange(GROUP), 2, self._device)
        scenes = self._tinted(scenes[:, 0])
        if self._is_general:
            return self._seen_as(scenes, targets, SOUND, 0)
        return self._seen_as(scenes, None, UNFAMILIAR, np.inf)

    def _half_blind(self) -> Case:
        """The network never trained under these, and so is far too sure of its masks."""
        index, prior = int(self._rng.integers(len(_HALF_BLIND))), self._trainer.prior
        assert prior is not None
        if index not in self._blind_lifts:
            shown, grid = Acquisition.named(*_HALF_BLIND[index]), self._lift().grid
            self._blind_lifts[index] = Lift(prior, shown, factorise(prior, shown, grid), grid)
        lift, (scenes, targets) = self._blind_lifts[index], self._scenes()
        return Case(self._lifted(lift, self._read(lift.acquisition, scenes)), targets, SOUND, 0)

    def _strange(self) -> Case:
        return self._seen_as(self._strange_scenes(), None, UNFAMILIAR, np.inf)

    def _inverted(self) -> Case:
        scenes, targets = self._scenes()
        return self._seen_as(1 - scenes, targets, UNFAMILIAR, 0.6)

    def _swapped(self) -> Case:
        """The detectors are wired, or the file's columns saved, in another order."""
        (scenes, targets), order = self._scenes(), np.arange(self._split.channels)
        while (np.diff(order) > 0).all():
            self._rng.shuffle(order)
        return self._seen_as(scenes[:, order.tolist()], targets, UNFAMILIAR, 0.75)

    def _displaced(self) -> Case:
        scenes, targets = self._scenes()
        angles = self._rng.normal(0, 0.6, GROUP)
        linear = np.exp(self._each(-0.6, 0.9)) * rotations(angles)
        shifts = self._rng.normal(0, 0.25, (GROUP, 2))
        planes = scenes.view(GROUP, -1, *scenes.shape[-2:])
        planes, targets = (moved(maps, linear, shifts) for maps in (planes, targets))
        return self._seen_as(planes.squeeze(1), targets, UNFAMILIAR, 0.5)

    def _rough(self) -> Case:
        (scenes, targets), lift, rng = self._scenes(), self._lift(), self._rng
        faults = ROUGH.scaled(rng.uniform(0, 2.5)).draw(GROUP, rng)
        photons = 10 ** rng.uniform(2, 7, GROUP) if rng.random() < 0.4 else None
        scenes = resampled(scenes, lift.acquisition.size)
        readings = Detector(faults=faults, photons=photons).read(lift.acquisition, scenes, rng)
        return Case(self._lifted(lift, readings, (-15, 25)), targets, TOO_NOISY, 0.25)

    def _bare_light(self, lift: Lift, scenes: Tensor, noise: tuple[float, float]) -> Tensor:
        """With noise whose length is 10 to a power in this range of the DC level."""
        patterns, present, scenes = lift.acquisition, self._present(lift), self._tinted(scenes)
        readings = patterns.measure(resampled(scenes, patterns.size))
        level = 10 ** self._rng.uniform(*noise, (GROUP, 1)) / present.sum(1, keepdims=True) ** 0.5
        draws = like(self._shared(level) * self._rng.standard_normal(readings.shape), readings)
        dc = scenes.mean(dim=(-2, -1))[..., None] * patterns.size[0] * patterns.size[1]
        return lift(never_zero(readings + dc * draws) * like(self._shared(1.0 * present), readings))

    def _noise_alone(self) -> Case:
        even = torch.ones(GROUP, 8, 8, device=self._device)
        return Case(self._bare_light(self._lift(), even, (-0.7, 2)), None, TOO_NOISY, np.inf)

    def _empty(self) -> Case:
        light = empty_fields(GROUP, torch.ones(64, 64, device=self._device), self._rng)
        lift, nothing = self._lift(), light.new_zeros(GROUP, 1, 8, 8)
        if self._rng.random() < 0.6:
            lifted = self._lifted(lift, self._read(lift.acquisition, self._tinted(light)), (-5, 50))
        else:
            depths = like(self._each(-0.5, 1).clip(0) ** 2, light)
            lifted = self._bare_light(lift, light**depths, (-6, -1.2))
        return Case(lifted, nothing, EMPTY, np.inf)

    def _scrambled(self) -> Case:
        lift, rng = self._lift(), self._rng
        scenes, targets = self._scenes()
        is_strange = rng.random() < 0.25
        if is_strange:
            scenes = self._strange_scenes()
        patterns, way = lift.acquisition, rng.integers(9)
        readings = self._read(patterns, scenes)
        ac, position = readings[..., patterns.is_ac], np.arange(patterns.is_ac.sum())
        signs = like(self._shared(rng.choice([-1.0, 1.0], (GROUP, len(position)))), ac)
        if way == 0:
            ac = ac * signs
        elif way == 1:  # Another order, or another training's patterns.
            order = np.argsort(
                np.log(position + 2) + rng.normal(0, rng.uniform(0.15, 1), len(position))
            )
            ac = ac[..., order] * (signs if rng.random() < 0.5 else 1)
        elif way == 2:
            ac = ac.roll(int(rng.choice([-2, -1, 1, 2])), dims=-1)
        elif way == 3:
            ac = like(rng.standard_normal(tuple(ac.shape)), ac) * ac.square().mean(dim=0).sqrt()
        else:
            others = self._trainer.source.others
            assert others is not None
            shown = others.draw(self._steps, rng).acquisition
            if way > 5:
                name = _OTHER_ORDERS[rng.integers(len(_OTHER_ORDERS))]
                shown = _named(name, int(rng.choice([32, 64, 128])))
            values = self._read(shown, scenes)
            if way == 4:  # The frames' own levels, taken for differences.
                values = shown.encoding.levels(values, values.abs().amax(dim=-1))
                values = values[..., 2:] if rng.random() < 0.5 else values[..., 2:].diff()[..., ::2]
            else:
                values = values[..., 1:]
            weak = noise_level(values[..., -8:], 0, np.ones(8, bool))
            ac = weak * like(rng.standard_normal(tuple(ac.shape)), ac)
            ac[..., : values.shape[-1]] = values[..., : ac.shape[-1]]
            ac = ac * (np.prod(patterns.size) / np.prod(shown.size))
        readings[..., patterns.is_ac] = ac
        return Case(
            self._lifted(lift, readings), None if is_strange else targets, OTHER_PATTERNS, 0.7
        )
