"""A fixed, coarse sample of scenes, for all that is fitted in closed form."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from spilift.datasets import Dataset, Split
from spilift.lifting.prior import BAND, Prior
from spilift.optics.resampling import resampled
from spilift.optics.sizes import Size
from spilift.training.augmentation import augmentation_for
from spilift.training.recipe import Recipe
from spilift.training.starting import Start

_CHUNK_PIXELS = 2**21
_PRIOR_SCENES = (256, 5000)
"""For the shortest run, and for the longest."""
_FEWEST_IMAGINED = 1000
_STEPS_A_MINUTE = 2000


def as_tensors(
    split: Split, chosen: np.ndarray, classes: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """(B, C, H, W) scenes, and a (B, K, H, W) plane for each foreground class."""
    scenes = torch.from_numpy(split.planes(chosen)).to(device)
    if split.masks is None:
        return scenes, scenes[:, :0]
    masks = torch.from_numpy(split.masks[chosen]).to(device).unsqueeze(1)
    foreground = torch.arange(1, max(1, classes), device=device).byte()
    return scenes, (masks == foreground[:, None, None]).float()


@dataclass(frozen=True)
class Examples:
    scenes: Tensor
    """(n, 1, h, w). The channels take turns, since one prior and one set of patterns serve all."""
    targets: Tensor

    @classmethod
    def draw(cls, recipe: Recipe, dataset: Dataset, count: int, grid: Size, classes: int) -> Self:
        """Augmented training scenes, on the CPU so that every device starts from the same."""
        split, rng = dataset.train, np.random.default_rng([recipe.seed, 2])
        torch.manual_seed(recipe.seed)
        augment = augmentation_for(recipe.augmentation, split)
        chosen, parts = np.resize(rng.permutation(len(split)), count), []
        fine = min(recipe.shape[0], 2 * grid[0]), min(recipe.shape[1], 2 * grid[1])
        for chunk in np.array_split(chosen, 1 + count * split.images[0].size // _CHUNK_PIXELS):
            scenes, targets = as_tensors(split, chunk, classes, torch.device("cpu"))
            turns = torch.arange(len(chunk))
            scenes = scenes[turns, turns % split.channels, None]
            maps = augment(resampled(scenes, fine), resampled(targets, fine), rng)
            parts.append([resampled(part, grid) for part in maps])
        return cls(*map(torch.cat, zip(*parts, strict=True)))


def fit_prior(recipe: Recipe, dataset: Dataset, start: Start | None = None) -> Prior:
    return Prior.fit(prior_scenes(recipe, dataset, start))


def prior_scenes(recipe: Recipe, dataset: Dataset, start: Start | None = None) -> np.ndarray:
    """(n, 64, 64): as many as a run of this length can afford to fit a prior to.

    As many again are drawn from a starting model's prior, so that a few scenes cannot undo it.
    """
    per_epoch = len(dataset.train) // recipe.batch + 1
    steps = recipe.steps or (recipe.epochs or 0) * per_epoch
    steps = steps or round((recipe.minutes or 0) * _STEPS_A_MINUTE)
    count = int(np.clip(2 * steps, *_PRIOR_SCENES))
    if start is None:
        return Examples.draw(recipe, dataset, count, (BAND, BAND), 0).scenes[:, 0].numpy()
    count, rng = max(_FEWEST_IMAGINED, count // 2), np.random.default_rng([recipe.seed, 6])
    drawn = Examples.draw(recipe, dataset, count, (BAND, BAND), 0).scenes[:, 0].numpy()
    imagined = drawn.mean() + drawn.std(axis=(1, 2)).mean() * start.imagined_scenes(count, rng)
    return np.stack([drawn, imagined], axis=1).reshape(-1, BAND, BAND)
