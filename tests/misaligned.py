"""A misaligned bench, written with SciPy and dense patterns, apart from spilift's own simulator."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage


@dataclass(frozen=True)
class Misaligned:
    """Lengths are in pixels of the scene. The turn is counter-clockwise."""

    right: float = 0
    down: float = 0
    degrees: float = 0
    scale: float = 1
    mirrored: bool = False
    defocus: float = 0
    """The radius of a lens's disc of confusion."""
    beam: float = np.inf
    """The distance, in sides, at which an off-centre beam has fallen to a half."""
    snr: float = 30

    def seen(self, scene):
        scene = np.fliplr(scene) if self.mirrored else scene
        angle, middle = np.radians(self.degrees), (np.array(scene.shape) - 1) / 2
        back = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        back /= self.scale
        offset = middle - back @ (middle + np.array([self.down, self.right]))
        seen = ndimage.affine_transform(scene.astype(float), back, offset, mode="nearest")
        reach = int(self.defocus)
        disc = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) <= self.defocus
        seen = ndimage.convolve(seen, disc / disc.sum(), mode="nearest")
        y, x = np.indices(scene.shape) / max(scene.shape)
        return seen / (1 + (np.hypot(y - 0.35, x - 0.3) / self.beam) ** 2)

    def record(self, patterns, scenes, seed=0):
        """(n, M) volts for (M, H·W) patterns, each capture under a lamp of its own brightness."""
        rng = np.random.default_rng(seed)
        readings = np.stack([self.seen(scene).ravel() for scene in scenes]) @ patterns.T
        noise = readings[:, 1:].std(axis=1, keepdims=True) * 10 ** (-self.snr / 20)
        readings += noise * rng.standard_normal(readings.shape)
        return readings * rng.uniform(0.8, 1.2, (len(scenes), 1)) / np.abs(readings).max()


def write_recordings(root, readings, masks=None, images=None):
    """One text file for each capture, and a PNG of the same name for its mask and its image."""
    stacks = {"masks": masks, "images": images}
    (root / "captures").mkdir(parents=True)
    for number, capture in enumerate(readings):
        np.savetxt(root / "captures" / f"s{number}.txt", capture)
    for kind, stack in stacks.items():
        for number, picture in enumerate([] if stack is None else stack):
            (root / kind).mkdir(exist_ok=True)
            Image.fromarray(picture).save(root / kind / f"s{number}.png")
    return root
