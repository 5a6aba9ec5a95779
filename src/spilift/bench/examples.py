"""Scenes that suit a model, for a simulated bench that was given none."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from spilift.bench.slideshow import Picture, Size, pictures_at
from spilift.bench.smears import generate_smear, stained
from spilift.datasets.images import COLOUR
from spilift.datasets.shapes import generate_scene
from spilift.errors import SpiliftError
from spilift.runtime.loading import BUNDLED_FOLDER

_SEEDS = range(3, 1000)
_DRIFTING = 0.1
"""Sides a second, for objects that may lie anywhere. Digits and cells must stay centred."""

Generate = Callable[[Size, np.random.Generator], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Examples:
    pictures: Sequence[Picture]
    origin: str
    """A sentence that says what they are."""
    speed: float = 0.0


def _generated(generate: Generate, seed: int, size: Size, *_: str) -> np.ndarray:
    return generate(size, np.random.default_rng(seed))[0]


def _smear(seed: int, size: Size, grey: str, _fit: str) -> np.ndarray:
    scene, mask = generate_smear(size, np.random.default_rng(seed))
    return stained(scene, mask) if grey == COLOUR else scene


def _shapes(size: Size, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    scene, mask = generate_scene(max(size), rng)
    return scene[: size[0], : size[1]], mask[: size[0], : size[1]]


def _series(generate: Generate) -> list[Picture]:
    return [partial(_generated, generate, seed) for seed in _SEEDS]


def examples_for(data: str) -> Examples:
    """For a model that was trained on `data`: a dataset's name, or a folder."""
    if data == "shapes":
        return Examples(_series(_shapes), "Generated objects.", _DRIFTING)
    if data == "mnist":
        return Examples(pictures_at(BUNDLED_FOLDER), "Test digits from MNIST.")
    if data == "wbc":
        return Examples([partial(_smear, seed) for seed in _SEEDS], "Generated blood smears.")
    with suppress(SpiliftError, OSError):  # The folder may have moved, or be another machine's.
        origin = "Scenes from the model's training folder, which flatter it."
        return Examples(pictures_at(Path(data, "images")), origin)
    origin = "Generated objects, which this model was not trained on."
    return Examples(_series(_shapes), origin, _DRIFTING)
