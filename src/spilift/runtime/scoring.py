"""Scoring any function from scenes to outputs on a split: for validation and for tests alike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spilift.datasets import Split
from spilift.metrics import confusion_matrices, fidelity_scores, mask_scores, psnr, ssim


def score_split(
    respond: Callable[[np.ndarray], np.ndarray], split: Split, classes: Sequence[str]
) -> dict[str, Any]:
    """Mask scores, or without `classes` image scores, of `respond` on (n, H, W) scenes."""
    confusions, psnrs, ssims = [], [], []
    for chunk in split.chunks():
        scenes = split.scenes(chunk)
        outputs = respond(scenes)
        if classes and split.masks is not None:
            confusions.append(confusion_matrices(split.masks[chunk], outputs, len(classes)))
        else:
            psnrs.append(psnr(scenes, outputs))
            ssims.append(ssim(scenes, outputs))
    if confusions:
        return mask_scores(np.concatenate(confusions), classes)
    return fidelity_scores(np.concatenate(psnrs), np.concatenate(ssims))
