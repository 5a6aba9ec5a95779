"""Generated scenes of bright objects on a dark ground, for a model that needs no data."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from spilift.datasets.dataset import BINARY, Dataset, Split

_COUNTS = (6000, 300, 500)
_CLUTTERED_SHARE = 0.3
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


def _smooth_field(side: int, cells: int, rng: Rng) -> np.ndarray:
    coarse = Image.fromarray(rng.uniform(-1, 1, (cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize((side, side), Image.Resampling.BILINEAR))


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


def generate_scene(side: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """One (side, side) uint8 scene and its 0/1 mask.

    The mask is what looks bright through the optics: all above the level half-way between the
    mean of the bright part and of the rest. What blur has dimmed below that is not guessed at.
    """
    canvas = _draw_objects(side, rng)
    blurred = np.asarray(canvas.filter(ImageFilter.GaussianBlur(rng.uniform(0, side / 60)))) / 255
    texture = 1 + 0.5 * rng.random() ** 2 * _smooth_field(side, int(rng.integers(6, 32)), rng)
    ground = rng.uniform(0, 0.15) * (1 + 0.5 * _smooth_field(side, 5, rng))
    light = 1 + rng.uniform(0, 0.35) * _smooth_field(side, 3, rng)
    scene = (blurred * texture + ground) * light
    if rng.random() < _CLUTTERED_SHARE:
        # Real scenes have shading at every scale, and a backlit one is bright around its objects.
        clutter = sum(_smooth_field(side, cells, rng) * cells**-0.3 for cells in (4, 8, 16, 32, 64))
        scene = rng.choice([-1, 1]) * scene + rng.uniform(0.05, 0.5) * clutter
        scene -= scene.min()
    mask = scene > (scene.min() + scene.max()) / 2
    for _ in range(8):
        mask = scene > (scene[mask].mean() + scene[~mask].mean()) / 2
    return (scene * (255 / scene.max())).round().astype(np.uint8), mask.astype(np.uint8)


def load_shapes(side: int) -> Dataset:
    def split(stream: int) -> Split:
        rng, count = np.random.default_rng(stream), _COUNTS[stream]
        images, masks = np.empty((2, count, side, side), np.uint8)
        for index in range(count):
            images[index], masks[index] = generate_scene(side, rng)
        return Split(tuple(map(str, range(count))), images, masks)

    return Dataset("shapes", split(0), split(1), split(2), BINARY)
