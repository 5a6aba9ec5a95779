"""Scenes that no setting was tuned on: islands of a random field, under uneven light."""

from pathlib import Path

import numpy as np
from PIL import Image


def _field(rng: np.random.Generator, knots: int, side: int) -> np.ndarray:
    coarse = Image.fromarray(rng.standard_normal((knots, knots), np.float32))
    return np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC))


def islands(seed: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 scene and its mask."""
    rng = np.random.default_rng(seed)
    height = _field(rng, 5, side)
    mask = height > height.mean() + 0.5 * height.std()
    scene = (50 + 120 * mask) * (1 + 0.1 * _field(rng, 3, side)) + 6 * _field(rng, 24, side)
    return scene.clip(0, 255).astype(np.uint8), mask


def write_folder(root: Path, count: int, side: int, colour: bool = False) -> Path:
    for kind in ("images", "masks"):
        (root / kind).mkdir(parents=True)
    for seed in range(count):
        scene, mask = islands(seed, side)
        if colour:
            scene = np.dstack([scene, scene // 2, 255 - scene])
        for kind, pixels in (("images", scene), ("masks", 255 * mask.astype(np.uint8))):
            Image.fromarray(pixels).save(root / kind / f"{seed:05}.png", compress_level=1)
    return root
