"""Scenes that only their colour can segment: a red disc is the object, and a green one is not."""

import numpy as np
from PIL import Image

SIDE = 32
_GROUND, _RED, _GREEN = (20, 20, 20), (220, 60, 90), (60, 141, 90)
"""The two discs have the same luma."""


def discs(seed):
    """(3, SIDE, SIDE) uint8, and the mask of the red disc."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:SIDE, :SIDE] / SIDE
    image = np.full((SIDE, SIDE, 3), _GROUND, np.uint8)
    for colour, across in zip((_GREEN, _RED), rng.permutation([0.27, 0.73]), strict=True):
        inside = np.hypot(y - rng.uniform(0.3, 0.7), x - across) < rng.uniform(0.15, 0.22)
        image[inside] = colour
    return np.moveaxis(image, 2, 0), inside.astype(np.uint8)


def save_png(path, planes):
    Image.fromarray(np.moveaxis(planes, 0, 2)).save(path.with_suffix(".png"))


def write_discs(root, count, save=save_png):
    for kind in ("images", "masks"):
        (root / kind).mkdir(parents=True)
    for seed in range(count):
        planes, mask = discs(seed)
        save(root / "images" / f"s{seed:03}", planes)
        Image.fromarray(255 * mask).save(root / "masks" / f"s{seed:03}.png")
    return root
