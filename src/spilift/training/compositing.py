"""Pasting objects on other scenes' backgrounds, so that a small folder is not learned by heart.

Scenes are (B, C, H, W) in [0, 1], and `objects` the (B, 1, H, W) shares of all foreground classes.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spilift.datasets import Split
from spilift.optics.arrays import like
from spilift.optics.resampling import resampled
from spilift.training.augmentation import Rng
from spilift.training.examples import as_tensors

_SHARE = 0.7
_GAMMA, _GAIN = 0.4, 0.25
"""The largest logarithms, drawn for an object and for its background apart."""
_FILLS = ((16, 1), (6, 0.03), (1, 1e-3))
"""A hole takes the finest of these grids that has light near it, by these weights."""
_FEWEST_SCENES, _MOST_SCENES = 8, 1500
_COMPARED_SCENES, _COMPARED_SIDE = 300, 16
_TOLD_BY_TONE = 0.6
"""Where scenes and masks correlate so well, there is little to learn by heart."""
_ALIKE = 1.03
"""Photographs in varied places give about 1, blood cells 1.07, and cars in one studio 1.4."""


def backgrounds(scenes: Tensor, objects: Tensor) -> Tensor:
    """The scenes with their objects painted over by the light around them."""
    known = 1 - functional.max_pool2d((objects > 0.05).float(), 3, 1, 1)
    size, light = (scenes.shape[2], scenes.shape[3]), torch.cat([scenes * known, known], dim=1)
    spread = torch.zeros_like(light)
    for side, weight in _FILLS:
        coarse = resampled(light, (side, side))
        spread += weight * functional.interpolate(coarse, size, mode="bilinear")
    return torch.lerp(spread[:, :-1] / (spread[:, -1:] + 1e-9), scenes, known).clamp(0, 1)


def _toned(scenes: Tensor, rng: Rng) -> Tensor:
    gamma, gain = (
        like(np.exp(rng.uniform(-most, most, (len(scenes), 1, 1, 1))), scenes)
        for most in (_GAMMA, _GAIN)
    )
    return (gain * scenes.clamp(min=1e-4) ** gamma).clamp(max=1)


def pasted(scenes: Tensor, objects: Tensor, rng: Rng) -> Tensor:
    """Each scene's objects, where they were, on the background of the scene before it."""
    grounds = backgrounds(scenes, objects).roll(1, dims=0)
    return torch.lerp(_toned(grounds, rng), _toned(scenes, rng), objects)


def composite(scenes: Tensor, targets: Tensor, rng: Rng) -> Tensor:
    """Most scenes of a batch are pasted. The (B, K, h, w) targets stay true."""
    chosen = rng.permutation(len(scenes))[: round(_SHARE * len(scenes))].tolist()
    objects = targets[chosen].sum(dim=1, keepdim=True)
    objects = resampled(objects, (scenes.shape[2], scenes.shape[3]))
    scenes = scenes.clone()
    scenes[chosen] = pasted(scenes[chosen], objects, rng)
    return scenes


def suits(split: Split, classes: int) -> bool:
    """Whether the scenes are few, and pasted ones lie as near to the rest as real ones do.

    They do not where an object's surroundings say something about it, and pasting then does harm.
    """
    if split.masks is None or not _FEWEST_SCENES <= len(split) <= _MOST_SCENES:
        return False
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    # Shuffled, since neighbours in a folder often share their background.
    chosen = rng.permutation(len(split))[:_COMPARED_SCENES]
    parts = [
        [resampled(maps, (64, 64)) for maps in as_tensors(split, chunk, classes, cpu)]
        for chunk in np.array_split(chosen, -(-len(chosen) // 16))
    ]
    scenes, targets = map(torch.cat, zip(*parts, strict=True))
    objects = targets.sum(dim=1, keepdim=True)
    real, own = _directions(scenes), torch.arange(len(scenes))
    tones = _directions(scenes.mean(dim=1, keepdim=True)) * _directions(objects)
    if tones.sum(dim=1).mean().abs() > _TOLD_BY_TONE:
        return False

    def nearest(candidates: Tensor) -> float:
        distances = torch.cdist(_directions(candidates), real)
        distances[own, own] = distances[own, own.roll(1)] = torch.inf
        return float(distances.amin(dim=1).mean())

    return nearest(pasted(scenes, objects, rng)) < _ALIKE * nearest(scenes)


def _directions(scenes: Tensor) -> Tensor:
    """Coarse, and without the level and the gain, which the lift does not see either."""
    coarse = resampled(scenes, (_COMPARED_SIDE, _COMPARED_SIDE))
    return functional.normalize((coarse - coarse.mean(dim=(2, 3), keepdim=True)).flatten(1))
