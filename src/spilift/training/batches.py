"""The batch of each step. It depends only on the seed and the step, so a run resumes exactly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from spilift.datasets import Dataset
from spilift.datasets.dataset import to_unit
from spilift.errors import SpiliftError
from spilift.optics import Acquisition, add_gaussian_noise
from spilift.training.augmentation import AffineAugmentation, Rng, paper_augmentation
from spilift.training.recipe import Recipe

FEWEST_IN_SUBSET = 16
_FROZEN_NOISE_SEED = 0

Augmentation = Callable[[Tensor, Tensor, Rng], tuple[Tensor, Tensor]]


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
        self._recipe, self._acquisition, self._front = recipe, acquisition, front
        self._device, split = device, dataset.train
        if len(split) < 2:
            raise SpiliftError("Training needs at least 2 training scenes. Add more.")
        self.size = min(recipe.batch, len(split))
        self.per_epoch = len(split) // self.size
        self._foreground = torch.arange(1, max(1, len(dataset.classes)), device=device).byte()
        self._split, self._images = split, split.images
        if recipe.trains_on == "reconstructions":
            self._images = self._reconstruct_once()
        self._augment: Augmentation = lambda scenes, targets, _: (scenes, targets)
        if recipe.augmentation == "paper":
            self._augment = paper_augmentation
        elif recipe.augmentation == "affine":
            self._augment = AffineAugmentation.suited_to(split)
        self._epoch, self._order = -1, np.empty(0, np.intp)

    def __getitem__(self, step: int) -> Batch:
        epoch, position = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            shuffler = np.random.default_rng([self._recipe.seed, 0, epoch])
            self._epoch, self._order = epoch, shuffler.permutation(len(self._images))
        chosen = self._order[position * self.size : (position + 1) * self.size]
        rng = np.random.default_rng([self._recipe.seed, 1, step])
        torch.manual_seed(int(rng.integers(2**63)))

        scenes = self._on_device(to_unit(self._images[chosen])).unsqueeze(1)
        targets = scenes[:, :0]
        if self._split.masks is not None:
            masks = self._on_device(self._split.masks[chosen]).unsqueeze(1)
            targets = (masks == self._foreground[:, None, None]).float()
        scenes, targets = self._augment(scenes, targets, rng)
        if targets.shape[1] > 1:
            targets = torch.cat([1 - targets.sum(dim=1, keepdim=True), targets], dim=1)
        if self._recipe.trains_on != "readings":
            return Batch(scenes, scenes, targets)
        return Batch(self._front(self._readings(scenes[:, 0], rng)), scenes, targets)

    def _on_device(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device)

    def _readings(self, scenes: Tensor, rng: Rng) -> Tensor:
        recipe, count = self._recipe, len(scenes)
        readings: Tensor = self._acquisition.measure(scenes)
        present = np.ones(self._acquisition.measurements, bool)
        if recipe.subsets:
            present = random_subsets(count, len(present), rng)
        if recipe.train_snr is not None:
            noisy = rng.random(count) < recipe.noisy_share
            snr = np.where(noisy, rng.uniform(*recipe.train_snr, count), np.inf)
            reference = present & (self._acquisition.is_ac | (recipe.noise_reference == "all"))
            readings = add_gaussian_noise(readings, snr, reference, rng)
        return readings * self._on_device(present) if recipe.subsets else readings

    def _reconstruct_once(self) -> np.ndarray:
        """The task-adapted baseline's 8-bit images, with one frozen draw of any noise."""
        rng, images = (
            np.random.default_rng(_FROZEN_NOISE_SEED),
            np.empty_like(self._images, np.uint8),
        )
        for chunk in self._split.chunks():
            readings = self._readings(self._on_device(self._split.scenes(chunk)), rng)
            images[chunk] = (255 * self._front(readings)[:, 0]).round().byte().cpu().numpy()
        return images


def random_subsets(count: int, measurements: int, rng: Rng) -> np.ndarray:
    """(count, M) booleans: whole sets, prefixes, and either with scattered or adjacent gaps."""
    position, fewest = np.arange(measurements), min(FEWEST_IN_SUBSET, measurements)

    def sometimes(share: float, values: np.ndarray, otherwise: float) -> np.ndarray:
        return np.where(rng.random(count) < share, values, otherwise)[:, None]

    # Lengths lean towards the long end, where there is more to learn.
    length = measurements * (fewest / measurements) ** (rng.random(count) ** 2)
    length = sometimes(0.75, length, measurements)
    scattered = rng.random((count, measurements)) < sometimes(0.25, 0.7 * rng.random(count) ** 2, 0)
    gap_start = length * rng.random((count, 1))
    gap_end = gap_start + length * sometimes(0.15, 0.3 * rng.random(count), 0)
    return (position < length) & ~scattered & ~((position >= gap_start) & (position < gap_end))
