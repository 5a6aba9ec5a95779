"""IoU and Dice from confusion matrices, which add up across images. Class 0 is the background."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def confusion_matrices(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """(n, K, K) pixel counts for (n, H, W) masks: true class by predicted class."""
    counts = [
        np.bincount((true.astype(np.intp) * classes + guess).ravel(), minlength=classes**2)
        for true, guess in zip(truth, predicted, strict=True)
    ]
    return np.reshape(counts, (-1, classes, classes))


def overlap_and_union(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    overlap = np.diagonal(confusion, axis1=-2, axis2=-1)
    return overlap, confusion.sum(axis=-1) + confusion.sum(axis=-2) - overlap


def _iou_and_dice(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    overlap, union = overlap_and_union(confusion)
    return overlap / np.maximum(union, 1), 2 * overlap / np.maximum(union + overlap, 1)


def pooled_scores(confusion: np.ndarray) -> dict[str, float]:
    """The paper's scores, from one (K, K) matrix pooled over a split. An absent class scores 0."""
    iou, dice = _iou_and_dice(confusion)
    return {
        "foreground_miou": float(iou[1:].mean()),
        "foreground_mdice": float(dice[1:].mean()),
        "miou": float(iou.mean()),
        "mdice": float(dice.mean()),
    }


def per_image_iou(confusions: np.ndarray) -> np.ndarray:
    """(n,) mean IoU over the foreground classes in either mask; 1 where both are empty."""
    overlap, union = (counts[:, 1:] for counts in overlap_and_union(confusions))
    present = (union > 0).sum(axis=1)
    total = (overlap / np.maximum(union, 1)).sum(axis=1)
    return np.where(present > 0, total / np.maximum(present, 1), 1.0)


def mask_scores(confusions: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Pooled, per-class and per-image scores from (n, K, K) matrices."""
    pooled = confusions.sum(axis=0)
    iou, dice = _iou_and_dice(pooled)
    each = per_image_iou(confusions)
    return pooled_scores(pooled) | {
        "per_class": {
            name: {"iou": float(iou[index]), "dice": float(dice[index])}
            for index, name in enumerate(classes)
        },
        "mean_image_iou": float(each.mean()),
        "per_image": each.tolist(),
    }
