"""What a simulated bench looks at: pictures, or generated objects, still or moving."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from spilift.datasets.dataset import to_unit
from spilift.datasets.images import SUFFIXES, read_scene
from spilift.datasets.shapes import generate_scene
from spilift.errors import SpiliftError

Picture = Callable[[int, str], np.ndarray]
"""From a side and a model's way to grey, to integer pixels."""

_SWAY = 0.08
"""How far a moving scene strays from its place, as a share of the side."""
_GENERATED = 1000


def _generated(seed: int, side: int, _grey: str) -> np.ndarray:
    return generate_scene(side, np.random.default_rng(seed))[0]


def pictures_at(source: Path | None) -> list[Picture]:
    """Of an image file or a folder of them; generated objects for None."""
    if source is None:
        return [partial(_generated, seed) for seed in range(3, _GENERATED)]
    folder = source / "images" if (source / "images").is_dir() else source
    files = sorted(folder.rglob("*")) if folder.is_dir() else [source]
    files = [f for f in files if f == source or (f.suffix.lower() in SUFFIXES and f.name[0] != ".")]
    if not files:
        raise SpiliftError(f"{source} holds no images. Give an image, or a folder of them.")
    read_scene(files[0], 32)
    return [partial(read_scene, file) for file in files]


@lru_cache(maxsize=8)
def _padded(picture: Picture, side: int, grey: str) -> np.ndarray:
    return np.pad(to_unit(picture(side, grey)), round(_SWAY * side), "edge")


class Stage:
    """Shows each picture for `hold` seconds. `speed` is in sides a second, on a circle."""

    def __init__(self, pictures: Sequence[Picture], hold: float, speed: float) -> None:
        self.pictures, self.hold, self.speed = pictures, hold, speed

    def scenes(self, times: np.ndarray, side: int, grey: str) -> np.ndarray:
        """(n, side, side) in [0, 1]. Motion goes on between the `times`; the picture stays."""
        pictures, reach, speed = self.pictures, round(_SWAY * side), self.speed
        padded = _padded(pictures[int(times[0] / self.hold) % len(pictures)], side, grey)
        places = reach * (1 + 1j + bool(speed) * np.exp(1j * times * speed / _SWAY))
        corners = zip(places.real.round().astype(int), places.imag.round().astype(int), strict=True)
        return np.stack([padded[top : top + side, left : left + side] for top, left in corners])
