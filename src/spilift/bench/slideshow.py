"""What a simulated bench looks at: one picture after another, still or moving."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from spilift.datasets.dataset import to_unit
from spilift.datasets.framing import Fit
from spilift.datasets.images import SUFFIXES, read_scene
from spilift.errors import SpiliftError

Size = tuple[int, int]
Picture = Callable[[Size, str, Fit], np.ndarray]
"""From rows and columns, and a model's ways to make an image grey and fit, to integer pixels."""

TRIAL_SIZE = (32, 32)
"""A picture is read once at this size, so that a bad one is refused before it is shown."""
_SWAY = 0.08
"""How far a moving scene strays from its place, as a share of the shorter side."""


def pictures_at(source: Path) -> list[Picture]:
    """Of an image file, a folder of them, or a training folder with images/."""
    files = [source]
    if source.is_dir():
        folder = source / "images" if (source / "images").is_dir() else source
        files = [file for file in sorted(folder.rglob("*")) if _is_image(file)]
    if not files:
        raise SpiliftError(f"{source} holds no images. Give an image, or a folder of them.")
    read_scene(files[0], TRIAL_SIZE)
    return [partial(read_scene, file) for file in files]


def _is_image(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and not file.name.startswith(".")


@lru_cache(maxsize=8)
def _padded(picture: Picture, size: Size, grey: str, fit: Fit, margin: int) -> np.ndarray:
    scene = to_unit(picture(size, grey, fit))
    return np.pad(scene, [(0, 0)] * (scene.ndim - 2) + [(margin, margin)] * 2, "edge")


class Slideshow:
    """Shows each picture for `hold` seconds. `speed` is in sides a second, on a circle."""

    def __init__(self, pictures: Sequence[Picture], hold: float, speed: float) -> None:
        self.pictures, self.hold, self.speed = pictures, hold, speed

    def picture_at(self, time: float) -> Picture:
        pictures = self.pictures
        return pictures[int(time / self.hold) % len(pictures)]

    def scenes(
        self, picture: Picture, times: np.ndarray, size: Size, grey: str, fit: Fit
    ) -> np.ndarray:
        """(n, ..., H, W) in [0, 1]: the picture where it has moved to at each of the `times`."""
        speed, reach = self.speed, round(_SWAY * min(size))
        padded = _padded(picture, size, grey, fit, reach)
        corners = np.full((len(times), 2), reach)
        if speed:
            angles = times * speed / _SWAY
            corners += np.rint(reach * np.stack([np.cos(angles), np.sin(angles)], 1)).astype(int)
        rows, columns = size
        return np.stack(
            [padded[..., top : top + rows, left : left + columns] for top, left in corners]
        )
