"""A fixed, coarse sample of scenes, for all that is fitted in closed form."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spilift.datasets import Split
from spilift.optics import Acquisition
from spilift.training.augmentation import Augmentation

GRID = 64
_CHUNK_PIXELS = 2**21


def pooled(maps: Tensor, side: int) -> Tensor:
    """(B, K, H, W) maps as means over cells, `side` along each edge."""
    if maps.shape[-1] <= side or not maps.shape[1]:
        return maps[..., :side, :side]
    return functional.avg_pool2d(maps, maps.shape[-1] // side)


def as_tensors(
    split: Split, chosen: np.ndarray, classes: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """(B, 1, H, W) scenes, and a (B, K, H, W) plane for each foreground class."""
    scenes = torch.from_numpy(split.scenes(chosen)).to(device).unsqueeze(1)
    if split.masks is None:
        return scenes, scenes[:, :0]
    masks = torch.from_numpy(split.masks[chosen]).to(device).unsqueeze(1)
    foreground = torch.arange(1, max(1, classes), device=device).byte()
    return scenes, (masks == foreground[:, None, None]).float()


@dataclass(frozen=True)
class Examples:
    scenes: Tensor
    """(n, 1, g, g), with g at most GRID."""
    targets: Tensor
    readings: Tensor | None
    """Of the whole scenes, where patterns were given."""

    @classmethod
    def draw(
        cls,
        split: Split,
        classes: int,
        count: int,
        augment: Augmentation,
        rng: np.random.Generator,
        acquisition: Acquisition | None = None,
    ) -> Self:
        """On the CPU, so that every device starts from the same patterns."""
        chosen = np.resize(rng.permutation(len(split)), count)
        parts, readings = [], []
        for chunk in np.array_split(chosen, 1 + count * split.images[0].size // _CHUNK_PIXELS):
            maps = as_tensors(split, chunk, classes, torch.device("cpu"))
            if acquisition is None:
                maps = pooled(maps[0], 2 * GRID), pooled(maps[1], 2 * GRID)
            maps = augment(*maps, rng)
            parts.append([pooled(part, GRID) for part in maps])
            if acquisition is not None:
                readings.append(acquisition.measure(maps[0][:, 0]))
        scenes, targets = map(torch.cat, zip(*parts, strict=True))
        return cls(scenes, targets, torch.cat(readings) if readings else None)

    def measured_by(self, acquisition: Acquisition) -> Tensor:
        """Without readings of their own, exact only for patterns no finer than the examples."""
        if self.readings is not None:
            return self.readings
        matrix = torch.from_numpy(acquisition.coarse(self.scenes.shape[-1]))
        return self.scenes.flatten(1) @ matrix.flatten(1).T
