"""What a model gives for a scene, and how that is scored. `training.objectives` has its loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spilift.datasets import Split
from spilift.metrics import confusion_matrices, fidelity_scores, mask_scores, psnr, ssim

Respond = Callable[[np.ndarray], np.ndarray]
"""From (n, H, W) scenes to (n, H, W) outputs."""


@dataclass(frozen=True)
class Task:
    name: str
    """That of the model file's first output."""
    needs_masks: bool
    score: Callable[[Respond, Split, Sequence[str]], dict[str, Any]]
    """The scores on a split, given the names of the classes."""
    selectors: tuple[str, ...]
    """The scores by which a checkpoint can be chosen."""


def _score_masks(respond: Respond, split: Split, classes: Sequence[str]) -> dict[str, Any]:
    assert split.masks is not None
    confusions = [
        confusion_matrices(split.masks[chunk], respond(split.scenes(chunk)), len(classes))
        for chunk in split.chunks()
    ]
    return mask_scores(np.concatenate(confusions), classes)


def _score_images(respond: Respond, split: Split, _classes: Sequence[str]) -> dict[str, Any]:
    psnrs, ssims = [], []
    for chunk in split.chunks():
        scenes = split.scenes(chunk)
        images = respond(scenes)
        psnrs.append(psnr(scenes, images))
        ssims.append(ssim(scenes, images))
    return fidelity_scores(np.concatenate(psnrs), np.concatenate(ssims))


MASK = Task("mask", True, _score_masks, ("mixed_miou", "foreground_miou", "mdice"))
IMAGE = Task("image", False, _score_images, ("psnr",))
TASKS = {task.name: task for task in (MASK, IMAGE)}
