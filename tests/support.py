"""Scenes, and the things that benches do to their readings."""

from pathlib import Path

import numpy as np
from PIL import Image

from spilift.datasets import read_scene
from spilift.runtime.loading import BUNDLED_FOLDER

STORED = Path(__file__).parent / "stored"
RELEASED = STORED / "0.1.0"
DIGIT_FILES = sorted(BUNDLED_FOLDER.glob("digit-*.png"))


def digit(index=0):
    return read_scene(DIGIT_FILES[index], 128) / 255


def scene(seed=0, side=128):
    """A few soft-edged ellipses of unequal brightness on a dark ground."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] / side
    image = np.full((side, side), 0.02)
    for cy, cx, ry, rx, ink in rng.uniform(
        [0.2, 0.2, 0.04, 0.04, 0.6], [0.8, 0.8, 0.2, 0.2, 1], (4, 5)
    ):
        inside = np.clip(8 * (1 - np.hypot((y - cy) / ry, (x - cx) / rx)), 0, 1)
        image = np.maximum(image, ink * inside)
    return image


def disc(seed, side=32):
    """A bright disc on a dark ground, and its mask."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] / side
    (cy, cx), radius = rng.uniform(0.3, 0.7, 2), rng.uniform(0.15, 0.3)
    mask = (np.hypot(y - cy, x - cx) < radius).astype(np.uint8)
    return (30 + 180 * mask + rng.integers(0, 20, mask.shape)).astype(np.uint8), mask


def write_folder(root, count, first=0, name="s{:03}".format):
    for kind in ("images", "masks"):
        (root / kind).mkdir(parents=True, exist_ok=True)
    for seed in range(first, first + count):
        image, mask = disc(seed)
        Image.fromarray(image).save(root / "images" / f"{name(seed)}.png")
        Image.fromarray(mask * 255).save(root / "masks" / f"{name(seed)}.png")
    return root


def iou(one, other):
    return np.sum((one > 0) & (other > 0)) / np.sum((one > 0) | (other > 0))


def error_of(values, truth):
    """The RMS error of the AC measurements after the best gain, relative to their size."""
    values, truth = values[1:], truth[1:]
    return np.linalg.norm(values * (values @ truth) / (values @ values) - truth) / np.linalg.norm(
        truth
    ) + 10 * (values @ truth <= 0)


def frame_levels(acquisition, image, layout="interleaved", drift=0.0, dark=0.0, noise=0.0, seed=0):
    """What a photodiode reads on each frame, from the dense patterns. All-on reads 1."""
    on = (acquisition.matrix() > 0) @ image.ravel() / image.sum()
    levels = {
        "interleaved": np.stack([on, 1 - on], axis=1).ravel(),
        "blocks": np.concatenate([on, 1 - on]),
        "positive": on,
    }[layout]
    lamp = (1 - drift) ** np.linspace(0, 1, len(levels))
    return levels * lamp + dark + np.random.default_rng(seed).normal(0, noise, len(levels))


def oversample(levels, period, lead=0.0, lag=0.08, noise=1e-4, duty=0.3, idle=0.0):
    """The trace of a detector that settles with time constant `lag` frames, and its synch."""
    from scipy.signal import lfilter

    time = np.arange(int((len(levels) + 2 * lead) * period)) / period - lead
    running = (time >= 0) & (time < len(levels))
    steps = np.where(running, levels[np.clip(time.astype(int), 0, len(levels) - 1)], idle)
    keep = np.exp(-1 / (lag * period))
    trace = lfilter([1 - keep], [1, -keep], steps)
    rng = np.random.default_rng(0)
    synch = 3.3 * (running & (time % 1 < duty)) + rng.normal(0, 0.03, len(time))
    return trace + rng.normal(0, noise, len(time)), synch
