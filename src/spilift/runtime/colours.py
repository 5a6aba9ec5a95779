"""The colours of a picture from detectors whose gains are unknown."""

import numpy as np

from spilift.lifting.lift import unpack
from spilift.optics import min_max

_DEEPEST = 0.99


def white_balanced(pictures: np.ndarray, lifted: np.ndarray, grid: int) -> np.ndarray:
    """(B, C, H, W) from 0 to 1, from channels at unit RMS. Each one's brightest spot is white.

    A channel's contrast over its all-on reading is the same at any gain, and tells how dark its
    darkest spot is. Without that reading, the spot is black.
    """
    evidence = unpack(lifted, grid)[2].reshape(len(lifted), 1 + pictures.shape[1], -1)
    # The last two figures are the squashed contrast and whether DC was read, times the weight.
    contrast, weight = evidence[:, 1:, -2], evidence[:, 1:, -1]
    contrast = contrast + (1 - weight) * evidence[:, :1, -2]
    depth = np.exp(5 * np.arctanh(contrast.clip(-_DEEPEST, _DEEPEST)))[..., None, None]
    light = 1 + depth * pictures
    balanced = min_max(light / light.max(axis=(2, 3), keepdims=True), axis=(1, 2, 3))
    has_dc = evidence[:, 0, -1, None, None, None] > 0.5
    return np.where(has_dc, balanced, min_max(pictures))
