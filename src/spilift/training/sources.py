"""Where training batches come from. A batch depends only on the seed and the step, so a run
resumes exactly."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from spilift.datasets import Dataset
from spilift.errors import SpiliftError
from spilift.networks.fronts import Posterior
from spilift.optics import Acquisition
from spilift.optics.resampling import resampled
from spilift.training.augmentation import AffineAugmentation, Rng, augmentation_for, moved
from spilift.training.compositing import composite, suits
from spilift.training.conditions import draw_readings, through_optics, with_empty_fields
from spilift.training.examples import as_tensors
from spilift.training.learned import LearnedPatterns
from spilift.training.other_patterns import OtherPatterns
from spilift.training.recipe import Recipe

_FROZEN_NOISE_SEED = 0
_WORKING_SIDE = 64
_SCENES_A_SET = 6
"""At most so many scenes of a batch share one set of other patterns."""


@lru_cache(maxsize=1)
def shrunk(acquisition: Acquisition) -> Acquisition:
    return replace(acquisition, patterns=acquisition.patterns.smallest_size(_WORKING_SIDE))


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    """What the network's front gives."""
    scenes: Tensor
    targets: Tensor
    """Class shares at the `pixels` that this step's loss takes."""
    pixels: tuple[slice, slice]

    def part(self, share: slice) -> Batch:
        return Batch(self.inputs[share], self.scenes[share], self.targets[share], self.pixels)


class SimulatedSource:
    """Augmented scenes, read by simulated benches."""

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        acquisition: Acquisition,
        front: nn.Module,
        device: torch.device,
    ) -> None:
        self._recipe, self._front, self._device = recipe, front, device
        self.acquisition, self._split = acquisition, dataset.train
        if len(self._split) < 2:
            raise SpiliftError("Training needs at least 2 training scenes. Add more.")
        self._simulated = min(recipe.batch, len(self._split))
        self.per_epoch = len(self._split) // self._simulated
        self._classes = len(dataset.classes)
        self.augment = self._motion = augmentation_for(recipe.augmentation, self._split)
        self.composites = recipe.compositing
        if self.composites is None:
            can = recipe.traits.any_patterns and recipe.augmentation == "affine"
            self.composites = (
                can and not recipe.reads_captures and suits(self._split, self._classes)
            )
        if recipe.trains_on == "reconstructions":
            self._split = replace(self._split, images=self._reconstruct_once())
        # Neighbouring pixels teach much the same, so the steps take turns over them.
        wanted = max(1, max(recipe.shape) // (recipe.loss_grid or max(recipe.shape)))
        self._stride = math.gcd(wanted, *recipe.shape)
        self.others = None
        if isinstance(front, Posterior) and front.prior is not None:
            self.others = OtherPatterns(front.prior, front.grid)
        self._epoch, self._order = -1, np.empty(0, np.intp)

    @property
    def size(self) -> int:
        """Of a batch."""
        return self._simulated

    def seen(self, scenes: Tensor) -> Tensor:
        """(B, H, W) scenes as they fall on the modulator before any fault."""
        return scenes

    def at(self, step: int, learning: LearnedPatterns | None = None) -> Batch:
        """The inputs carry a gradient to the patterns that are `learning`."""
        (epoch, position), size = divmod(step, self.per_epoch), self._simulated
        if epoch != self._epoch:
            shuffler = np.random.default_rng([self._recipe.seed, 0, epoch])
            self._epoch, self._order = epoch, shuffler.permutation(len(self._split))
        chosen = self._order[position * size : (position + 1) * size]
        rng = np.random.default_rng([self._recipe.seed, 1, step])
        # Seeding every kind of device takes a thirtieth of a small step.
        seed = (
            torch.default_generator.manual_seed if self._device.type == "cpu" else torch.manual_seed
        )
        seed(int(rng.integers(2**63)))

        top, left = divmod(step % self._stride**2, self._stride)
        pixels = slice(top, None, self._stride), slice(left, None, self._stride)
        shown, scenes, targets = self._augmented(chosen, pixels, rng)
        if self._recipe.trains_on != "readings":
            return Batch(scenes, scenes, targets, pixels)
        if self.others is not None:
            with_empty_fields(scenes, targets, rng)
        seen = through_optics(self._recipe, scenes.squeeze(1), rng)
        own = size
        if self.others is not None and self._recipe.subsets:
            own = max(1, round(size * (1 - self._recipe.other_patterns)))
        readings, present = draw_readings(self._recipe, shown, seen[:own], rng)
        readings = readings * (self.acquisition.size[0] / shown.size[0]) ** 2
        if learning is not None:
            readings = readings + present * learning.pending(seen[:own])
        inputs = [self._front(readings)]
        if own < size:
            groups = seen[own:].chunk(-(-(size - own) // _SCENES_A_SET))
            inputs += [self._under_other_patterns(group, step, rng) for group in groups]
        return Batch(torch.cat(inputs), seen.view(scenes.shape), targets, pixels)

    def _augmented(
        self, chosen: np.ndarray, pixels: tuple[slice, slice], rng: Rng
    ) -> tuple[Acquisition, Tensor, Tensor]:
        """The patterns at the size of the (B, C, h, w) scenes, those, and the targets."""
        scenes, targets = as_tensors(self._split, chosen, self._classes, self._device)
        if not (isinstance(self._motion, AffineAugmentation) and self._recipe.traits.any_patterns):
            scenes, targets = self._motion(scenes, targets, rng)
            return self.acquisition, scenes, targets[..., pixels[0], pixels[1]]
        # Detail that neither the patterns nor the loss see need not be warped and blurred.
        shown, motion = shrunk(self.acquisition), self._motion.draw(len(chosen), rng)
        (height, width), stride = self.acquisition.size, self._stride
        if height > 2 * shown.size[0]:
            scenes = resampled(scenes, (2 * shown.size[0], 2 * shown.size[1]))
        down, along = (2 * part.start + 1 - stride for part in pixels)
        coarse, start = (height // stride, width // stride), (along / width, down / height)
        scenes, targets = moved(scenes, *motion, shown.size), moved(targets, *motion, coarse, start)
        return shown, composite(scenes, targets, rng) if self.composites else scenes, targets

    def _under_other_patterns(self, seen: Tensor, step: int, rng: Rng) -> Tensor:
        assert self.others is not None
        lift = self.others.draw(step, rng)
        seen = resampled(seen, lift.acquisition.size)
        return lift(draw_readings(self._recipe, lift.acquisition, seen, rng, whole=True)[0])

    def _reconstruct_once(self) -> np.ndarray:
        """The task-adapted baseline's 8-bit images, with one frozen draw of any noise."""
        rng = np.random.default_rng(_FROZEN_NOISE_SEED)
        images = np.empty_like(self._split.images, np.uint8)
        for chunk in self._split.chunks():
            scenes = torch.from_numpy(self._split.scenes(chunk)).to(self._device)
            seen = through_optics(self._recipe, scenes, rng)
            readings = draw_readings(self._recipe, self.acquisition, seen, rng)[0]
            images[chunk] = (255 * self._front(readings)[:, 0]).round().byte().cpu().numpy()
        return images
