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


def scene_confusions(respond: Respond, split: Split, classes: int) -> np.ndarray:
    """(n, K, K) pixel counts of each scene, true class by predicted class."""
    assert split.masks is not None
    parts = [
        confusion_matrices(split.masks[chunk], respond(split.scenes(chunk)), classes)
        for chunk in split.chunks()
    ]
    return np.concatenate(parts)


def scene_fidelities(respond: Respond, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The (n,) PSNR and the (n,) SSIM of each scene's image."""
    psnrs, ssims = [], []
    for chunk in split.chunks():
        scenes = split.scenes(chunk)
        images = respond(scenes)
        psnrs.append(psnr(scenes, images))
        ssims.append(ssim(scenes, images))
    return np.concatenate(psnrs), np.concatenate(ssims)


def _score_masks(respond: Respond, split: Split, classes: Sequence[str]) -> dict[str, Any]:
    return mask_scores(scene_confusions(respond, split, len(classes)), classes)


def _score_images(respond: Respond, split: Split, _classes: Sequence[str]) -> dict[str, Any]:
    return fidelity_scores(*scene_fidelities(respond, split))


MASK = Task("mask", True, _score_masks, ("mixed_miou", "foreground_miou", "mdice"))
IMAGE = Task("image", False, _score_images, ("psnr",))
TASKS = {task.name: task for task in (MASK, IMAGE)}
