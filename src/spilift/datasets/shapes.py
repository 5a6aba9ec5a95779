"""Generated scenes whose mask is what looks bright, for a model that needs no data."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from spilift.datasets.clutter import dead_leaves, smooth_field, texture, vignetting
from spilift.datasets.dataset import BINARY, Dataset, Split
from spilift.optics.sizes import SizeLike, as_size

_COUNTS = (12000, 300, 500)
_SYMBOLS = "ABCDEFGHJKLMNPRSTUVWXYZ0123456789"

Rng = np.random.Generator
Painter = Callable[[ImageDraw.ImageDraw, np.ndarray, float, int, Rng], None]
"""Draws one object about a centre, within a radius, in a colour."""


def _outline(local: np.ndarray, centre: np.ndarray, angle: float) -> list[float]:
    turned = local * np.exp(1j * angle)
    return list((np.stack([turned.real, turned.imag], axis=1) + centre).ravel())


def _angle(rng: Rng) -> float:
    """Made things tend to stand square to the bench."""
    if rng.random() < 0.5:
        return float(rng.integers(4) * np.pi / 2 + rng.normal(0, 0.03))
    return rng.uniform(0, 2 * np.pi)


def _blob(draw: ImageDraw.ImageDraw, centre: np.ndarray, radius: float, ink: int, rng: Rng) -> None:
    turn = np.linspace(0, 2 * np.pi, 48)
    ripples = np.cos(np.arange(2, 6)[:, None] * turn + rng.uniform(0, 7, (4, 1)))
    reach = radius * (1 + rng.normal(0, 0.12 * rng.integers(2), 4) @ ripples)
    local = reach * (np.cos(turn) + 1j * rng.uniform(0.4, 1) * np.sin(turn))
    draw.polygon(_outline(local, centre, _angle(rng)), ink)


def _polygon(
    draw: ImageDraw.ImageDraw, centre: np.ndarray, radius: float, ink: int, rng: Rng
) -> None:
    corners = rng.integers(3, 9)
    turn = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
    local = radius * rng.uniform(0.5, 1.2, corners) * np.exp(1j * turn)
    draw.polygon(_outline(local, centre, _angle(rng)), ink)


def _bars(draw: ImageDraw.ImageDraw, centre: np.ndarray, radius: float, ink: int, rng: Rng) -> None:
    """One rectangle, or a grating of several."""
    count, angle = int(rng.choice([1, 1, 2, 3, 4])), _angle(rng)
    half_width = radius / (2 * count - 1) * rng.uniform(0.5, 1)
    corners = np.array([1, 1, -1, -1]) * half_width + 1j * np.array([1, -1, -1, 1]) * radius
    for offset in (np.arange(count) - (count - 1) / 2) * 4 * half_width:
        draw.polygon(_outline(corners + offset, centre, angle), ink)


def _stroke(
    draw: ImageDraw.ImageDraw, centre: np.ndarray, radius: float, ink: int, rng: Rng
) -> None:
    heading = np.cumsum(rng.normal(rng.normal(0, 0.25), 0.25, 16))
    path = np.cumsum(np.exp(1j * heading)) * radius / 4
    width = max(2, round(radius * rng.uniform(0.12, 0.4)))
    draw.line(_outline(path - path.mean(), centre, _angle(rng)), ink, width, "curve")


def _symbol(
    draw: ImageDraw.ImageDraw, centre: np.ndarray, radius: float, ink: int, rng: Rng
) -> None:
    font = ImageFont.load_default(max(8, round(2.4 * radius)))
    symbol, weight = _SYMBOLS[rng.integers(len(_SYMBOLS))], round(radius * rng.uniform(0, 0.1))
    draw.text(tuple(centre), symbol, ink, font, "mm", stroke_width=weight)


_PAINTERS: tuple[Painter, ...] = (_blob, _polygon, _bars, _bars, _stroke, _symbol)


def _draw_objects(side: int, rng: Rng) -> Image.Image:
    canvas = Image.new("L", (side, side))
    draw = ImageDraw.Draw(canvas)
    objects, dimmest = int(rng.choice([1, 1, 2, 3, 5, 8, 12, 20])), rng.choice([200, 200, 110])
    while canvas.getbbox() is None:
        for _ in range(objects):
            radius = side * rng.uniform(0.1, 0.42) / objects**0.35
            centre = rng.uniform(0.6 * radius, side - 0.6 * radius, 2)
            paint = _PAINTERS[rng.integers(len(_PAINTERS))]
            paint(draw, centre, radius, int(rng.integers(dimmest, 256)), rng)
            if rng.random() < 0.15:
                _blob(draw, centre, 0.45 * radius, 0, rng)
    return canvas


def _objects(side: int, rng: Rng) -> np.ndarray:
    canvas = _draw_objects(side, rng)
    blurred = np.asarray(canvas.filter(ImageFilter.GaussianBlur(rng.uniform(0, side / 60)))) / 255
    grain = 1 + 0.5 * rng.random() ** 2 * smooth_field(side, int(rng.integers(6, 32)), rng)
    ground = rng.uniform(0, 0.15) * (1 + 0.5 * smooth_field(side, 5, rng))
    light = 1 + rng.uniform(0, 0.35) * smooth_field(side, 3, rng)
    return (blurred * grain + ground) * light


def _cluttered(side: int, rng: Rng) -> np.ndarray:
    """Objects amid shading, and as often dark ones against the light."""
    scene = rng.choice([-1, 1]) * _objects(side, rng) + rng.uniform(0.03, 0.35) * texture(side, rng)
    return (scene - scene.min()) * vignetting((side, side), rng)


def _natural(side: int, rng: Rng) -> np.ndarray:
    return (dead_leaves(side, rng) + 0.02) * vignetting((side, side), rng)


def _tiny(side: int, rng: Rng) -> np.ndarray:
    canvas = Image.new("L", (side, side))
    while canvas.getbbox() is None:
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            paint, centre = _PAINTERS[rng.integers(3)], rng.uniform(0.02, 0.98, 2) * side
            paint(ImageDraw.Draw(canvas), centre, 1 + side * rng.uniform(0.008, 0.07), 255, rng)
    return np.asarray(canvas) / 255 + rng.uniform(0, 0.03) * vignetting((side, side), rng)


def _grating(side: int, rng: Rng) -> np.ndarray:
    y, x = np.mgrid[:side, :side] / side
    angle, periods = _angle(rng), np.exp(rng.uniform(0.5, 2.8))
    wave = np.sin(2 * np.pi * periods * (y * np.cos(angle) + x * np.sin(angle)) + rng.uniform(0, 7))
    if rng.random() < 0.25:
        wave = wave * np.sin(2 * np.pi * periods * (y * np.sin(angle) - x * np.cos(angle)))
    return (1.05 + np.tanh(wave * rng.uniform(1, 8))) * vignetting((side, side), rng) ** 0.3


def _labelled(scene: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As uint8, and all above the level half-way between the bright part's mean and the rest's.

    What blur has dimmed below that is not guessed at.
    """
    mask = scene > (scene.min() + scene.max()) / 2
    for _ in range(8):
        if mask.any():
            mask = scene > (scene[mask].mean() + scene[~mask].mean()) / 2
    return (scene * (255 / (scene.max() or 1))).round().astype(np.uint8), mask.astype(np.uint8)


def generate_scene(side: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """One (side, side) uint8 scene of bright objects on a dark ground, and its 0/1 mask."""
    return _labelled(_objects(side, rng))


Kinds = dict[Callable[[int, Rng], np.ndarray], float]
ODD_KINDS: Kinds = {_tiny: 0.5, _grating: 0.5}
_KINDS: Kinds = {_objects: 0.33, _cluttered: 0.17, _natural: 0.4, _tiny: 0.07, _grating: 0.03}


def generated_split(size: SizeLike, count: int, rng: Rng, shares: Kinds = _KINDS) -> Split:
    """So many scenes, of these kinds."""
    (height, width), kinds = as_size(size), list(shares)
    images, masks = np.empty((2, count, height, width), np.uint8)
    for index, kind in enumerate(rng.choice(len(kinds), count, p=list(shares.values()))):
        scene = kinds[kind](max(height, width), rng)
        images[index], masks[index] = _labelled(scene[:height, :width])
    return Split(tuple(map(str, range(count))), images, masks)


def load_shapes(size: SizeLike) -> Dataset:
    train, val, test = (
        generated_split(size, count, np.random.default_rng(seed))
        for seed, count in enumerate(_COUNTS)
    )
    return Dataset("shapes", train, val, test, BINARY)
