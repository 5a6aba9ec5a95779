"""The floor under every score: the best mask that ignores its input."""

import numpy as np

from spilift.metrics.overlap import overlap_and_union

_ROUNDS = 30


def best_constant_mask(masks: np.ndarray, classes: int) -> np.ndarray:
    """The (H, W) mask with the highest pooled foreground mIoU on (n, H, W) masks.

    Each round gives every pixel to the class whose IoU it raises most (Dinkelbach's method).
    That is exact for one foreground class, and a local optimum for several.
    """
    ids = np.arange(classes, dtype=np.uint8)[:, None]
    frequency = np.zeros((classes, masks[0].size))
    for mask in masks:
        frequency += mask.ravel() == ids
    frequency /= len(masks)

    iou, union = np.zeros(classes), frequency.sum(axis=1)
    best, best_score = np.zeros(masks[0].size, np.intp), -1.0
    for _ in range(_ROUNDS):
        gain = (frequency - iou[:, None] * (1 - frequency)) / np.maximum(union, 1e-9)[:, None]
        gain[0] = 0
        candidate = gain.argmax(axis=0)
        confusion = np.stack([np.bincount(candidate, share, classes) for share in frequency])
        overlap, union = overlap_and_union(confusion)
        iou = overlap / np.maximum(union, 1e-9)
        if iou[1:].mean() > best_score:
            best, best_score = candidate, iou[1:].mean()
    return best.reshape(masks.shape[1:]).astype(np.uint8)
