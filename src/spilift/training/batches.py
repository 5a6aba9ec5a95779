"""The batch of each step. It depends only on the seed and the step, so a run resumes exactly."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from spilift.datasets import Dataset
from spilift.errors import SpiliftError
from spilift.networks.layers import Resize
from spilift.optics import Acquisition
from spilift.training.augmentation import augmentation_for
from spilift.training.conditions import draw_readings
from spilift.training.examples import as_tensors, pooled
from spilift.training.learned import LearnedPatterns
from spilift.training.recipe import Recipe

_FROZEN_NOISE_SEED = 0
_WORKING_SIDE = 128


@lru_cache(maxsize=1)
def _shrunk(acquisition: Acquisition) -> Acquisition:
    return replace(acquisition, patterns=acquisition.patterns.smallest_size(_WORKING_SIDE))


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    """What the network's front gives."""
    scenes: Tensor
    targets: Tensor


class Batches:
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
        self.size = min(recipe.batch, len(self._split))
        self.per_epoch = len(self._split) // self.size
        self._classes = len(dataset.classes)
        self._augment = augmentation_for(recipe.augmentation, self._split)
        if recipe.trains_on == "reconstructions":
            self._split = replace(self._split, images=self._reconstruct_once())
        # Detail that neither the patterns nor the loss see need not be warped and blurred.
        is_coarse = (recipe.loss_grid or recipe.size) <= _WORKING_SIDE
        self._may_shrink = is_coarse and recipe.system == "compact" and recipe.auxiliary == "none"
        self._epoch, self._order = -1, np.empty(0, np.intp)

    def at(self, step: int, learning: LearnedPatterns | None = None) -> Batch:
        """The inputs carry a gradient to the patterns that are `learning`."""
        epoch, position = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            shuffler = np.random.default_rng([self._recipe.seed, 0, epoch])
            self._epoch, self._order = epoch, shuffler.permutation(len(self._split))
        chosen = self._order[position * self.size : (position + 1) * self.size]
        rng = np.random.default_rng([self._recipe.seed, 1, step])
        torch.manual_seed(int(rng.integers(2**63)))

        maps = as_tensors(self._split, chosen, self._classes, self._device)
        side, shown = self.acquisition.side, self.acquisition
        if self._may_shrink and side > _WORKING_SIDE:
            shown = _shrunk(shown)
        scenes, targets = self._augment(
            pooled(maps[0], shown.side), pooled(maps[1], shown.side), rng
        )
        if self._recipe.trains_on != "readings":
            return Batch(scenes, scenes, targets)
        readings, present = draw_readings(self._recipe, shown, scenes[:, 0], rng)
        readings = readings * (side // shown.side) ** 2
        if learning is not None:
            readings = readings + present * learning.pending(scenes[:, 0])
        return Batch(self._front(readings), scenes, Resize(side)(targets))

    def _reconstruct_once(self) -> np.ndarray:
        """The task-adapted baseline's 8-bit images, with one frozen draw of any noise."""
        rng = np.random.default_rng(_FROZEN_NOISE_SEED)
        images = np.empty_like(self._split.images, np.uint8)
        for chunk in self._split.chunks():
            scenes = torch.from_numpy(self._split.scenes(chunk)).to(self._device)
            readings = draw_readings(self._recipe, self.acquisition, scenes, rng)[0]
            images[chunk] = (255 * self._front(readings)[:, 0]).round().byte().cpu().numpy()
        return images
