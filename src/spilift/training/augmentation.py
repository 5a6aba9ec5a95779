"""Batched augmentation on the training device.

Scenes are (B, C, H, W) in [0, 1]; targets are (B, K, H, W) class shares, moved with them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spilift.datasets import Split
from spilift.networks.fronts import quantise
from spilift.optics.arrays import like
from spilift.optics.sizes import Size

_FAR_SHARE, _FAR = 0.1, 2.5
"""So many scenes are turned and shifted so much further, as on a bench that is badly aligned."""

Rng = np.random.Generator
Augmentation = Callable[[Tensor, Tensor, Rng], tuple[Tensor, Tensor]]


def unchanged(scenes: Tensor, targets: Tensor, _: Rng) -> tuple[Tensor, Tensor]:
    return scenes, targets


def augmentation_for(name: str, split: Split) -> Augmentation:
    if name == "affine":
        return AffineAugmentation.suited_to(split)
    return paper_augmentation if name == "paper" else unchanged


def _grid(transforms: np.ndarray, reference: Tensor, size: Size | None = None) -> Tensor:
    """Where each output pixel reads from, for (B, 2, 3) maps in [-1, 1] coordinates."""
    (height, width), maps = size or reference.shape[-2:], like(transforms, reference)
    xs, ys = (
        (torch.arange(side, device=reference.device)[:, None] + 0.5) * (2 / side) - 1
        for side in (width, height)
    )
    # Summing a row and a column is several times faster than affine_grid's matrix product.
    along = xs * maps[:, None, :, 0] + maps[:, None, :, 2]
    grid: Tensor = along.flatten(1)[:, None] + ys * maps[:, None, :, 1].repeat(1, 1, width)
    return grid.view(-1, height, width, 2)


def _warp(maps: Tensor, grid: Tensor, mode: str = "bilinear", padding: str = "border") -> Tensor:
    if padding == "border":
        # Clamping is the same as border padding, which Apple's GPUs lack.
        edge = 1 - 1 / min(maps.shape[-2:])
        grid = grid.clamp(-edge, edge)
    return functional.grid_sample(maps, grid, mode, align_corners=False)


def rotations(angles: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)


def _affine(linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return np.concatenate([linear, shift[:, :, None]], axis=2)


def moved(
    maps: Tensor,
    linear: np.ndarray,
    shift: np.ndarray,
    size: Size | None = None,
    start: tuple[float, float] = (0, 0),
) -> Tensor:
    """(B, K, H, W) maps under (B, 2, 2) maps of square pixels, and (B, 2) shifts in half sides.

    They are sampled on a grid of `size`, which is moved by `start` (x, y) in half sides.
    """
    aspect = np.array(maps.shape[:1:-1])
    linear = linear * aspect / aspect[:, None]
    return _warp(maps, _grid(_affine(linear, shift + linear @ start), maps, size))


def paper_augmentation(scenes: Tensor, targets: Tensor, rng: Rng) -> tuple[Tensor, Tensor]:
    """Crop, flip, turn, brightness, contrast, pixel noise and resize, in the paper's order.

    Crops differ in size, so each is worked on in the top left corner of a whole frame.
    """
    count, side = len(scenes), scenes.shape[-1]
    pixels = (rng.uniform(0.85, 1, count) * side).astype(int)
    corner = rng.integers(0, side - pixels[:, None] + 1, (count, 2))
    flips = np.stack([rng.choice([-1, 1], count), np.ones(count)], axis=1)
    linear = flips[:, :, None] * rotations(np.radians(rng.uniform(-15, 15, count)))
    half = pixels[:, None] / side
    home = np.repeat(half - 1, 2, axis=1)
    centre = home + 2 * corner / side
    turn = _grid(_affine(linear, centre - (linear @ home[:, :, None])[:, :, 0]), scenes)

    def each(values: np.ndarray) -> Tensor:
        return like(values, scenes).reshape(count, 1, 1, -1)

    within_crop = ((turn - each(centre)).abs().amax(dim=3) < each(half)[..., 0]).unsqueeze(1)
    axis = torch.arange(side, device=scenes.device)
    frame = torch.maximum(axis[:, None], axis) < each(pixels)
    scenes = _warp(scenes, turn) * within_crop * frame
    scenes = (scenes * each(rng.uniform(0.8, 1.2, count))).clamp(max=1)
    mean = scenes.sum(dim=(2, 3), keepdim=True) / each(pixels**2)
    scenes = (mean + (scenes - mean) * each(rng.uniform(0.8, 1.2, count))).clamp(0, 1)
    scenes = quantise((scenes + 0.01 * torch.randn_like(scenes)).clamp(0, 1))

    enlarge = _grid(_affine(half[:, :, None] * np.eye(2), home), scenes)
    enlarge = torch.minimum(enlarge, each(2 * half - 1 - 1 / side))
    targets = _warp(_warp(targets, turn, "nearest") * within_crop, enlarge, "nearest")
    return quantise(_warp(scenes, enlarge)), targets


@dataclass(frozen=True)
class AffineAugmentation:
    """Small shifts, turns and stretches, and those flips that the data itself shows."""

    share: float
    mirror: bool
    upside_down: bool
    any_angle: bool

    @classmethod
    def suited_to(cls, split: Split) -> Self:
        # With many scenes, leaving most untouched lets the network learn where things really are.
        share = float(np.clip(1500 / len(split), 0.3, 1))
        mirror, upside_down, diagonal = _symmetries(split)
        is_square = split.images.shape[1] == split.images.shape[2]
        return cls(share, mirror, upside_down, mirror and upside_down and diagonal and is_square)

    def __call__(self, scenes: Tensor, targets: Tensor, rng: Rng) -> tuple[Tensor, Tensor]:
        maps = moved(torch.cat([scenes, targets], dim=1), *self.draw(len(scenes), rng))
        return maps[:, : scenes.shape[1]], maps[:, scenes.shape[1] :]

    def draw(self, count: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        """The linear maps and the shifts for `moved`."""
        reach = np.where(rng.random((count, 1)) < _FAR_SHARE, _FAR, 1)
        angles = rng.uniform(-1, 1, count) * (np.pi if self.any_angle else 0.1 * reach[:, 0])
        stretch = np.exp(rng.uniform(-0.1, 0.1, (count, 1)) + rng.uniform(-0.05, 0.05, (count, 2)))
        linear = stretch[:, :, None] * rotations(angles)
        shift = reach * rng.uniform(-0.08, 0.08, (count, 2))
        is_still = rng.random(count) >= self.share
        linear[is_still], shift[is_still] = np.eye(2), 0
        flips = np.where([self.mirror, self.upside_down], rng.choice([-1, 1], (count, 2)), 1)
        return flips[:, :, None] * linear, shift


def _symmetries(split: Split) -> list[bool]:
    """Whether left-right, up-down and diagonal flips of the scenes look like other scenes.

    A flip passes when flipped scenes, masks included, lie as near to the rest as unflipped ones
    do. That keeps flips away from digits, and from classes such as "left" and "right".
    """
    chosen = split.sample(min(400, 2**23 // split.images[0].size))
    planes = [split.planes(chosen).mean(axis=1)]
    if split.masks is not None:
        masks = split.masks[chosen]
        planes += [masks == index for index in range(1, masks.max() + 1)]
    maps = torch.cat(
        [functional.adaptive_avg_pool2d(torch.tensor(p[:, None]).float(), 16) for p in planes], 1
    )

    def nearest(candidates: Tensor) -> float:
        distances = torch.cdist(candidates.flatten(1), maps.flatten(1)).fill_diagonal_(torch.inf)
        return float(distances.amin(dim=1).mean())

    limit = 1.08 * nearest(maps)
    return [len(maps) > 8 and nearest(m) <= limit for m in (maps.flip(3), maps.flip(2), maps.mT)]
