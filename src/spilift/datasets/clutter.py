"""Generated scenes with the grey structure of real ones: overlaps, shading, texture, fine lines."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

Rng = np.random.Generator
_OVERSAMPLING = 2


def smooth_field(side: int, cells: int, rng: Rng) -> np.ndarray:
    """(side, side) values from -1 to 1 that vary over so many cells."""
    coarse = Image.fromarray(rng.uniform(-1, 1, (cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize((side, side), Image.Resampling.BILINEAR))


def texture(side: int, rng: Rng) -> np.ndarray:
    """Shading at every scale."""
    slope = rng.uniform(0.2, 0.9)
    fields = [smooth_field(side, cells, rng) * (4 / cells) ** slope for cells in (4, 8, 16, 32, 64)]
    return np.sum(fields, axis=0)


def vignetting(size: tuple[int, int], rng: Rng) -> np.ndarray:
    """The light of an empty field, up to 1: it falls away from some point, and it slopes."""
    y, x = np.meshgrid(*(np.linspace(-0.5, 0.5, side) for side in size), indexing="ij", sparse=True)
    (cy, cx), (ry, rx) = rng.normal(0, 0.12, 2), rng.uniform(0.85, 1.15, 2)
    radius = np.hypot((y - cy) * ry, (x - cx) * rx) / 0.7
    light = np.exp(-(rng.uniform(0, 1.2) ** 2) * radius ** rng.choice([1.5, 2, 2, 2, 3, 4]))
    slopes = rng.normal(0, 0.2 * rng.random() ** 2, 2)
    light = light * (1 + slopes[0] * y + slopes[1] * x)
    return (light / light.max()).astype(np.float32)


def dead_leaves(side: int, rng: Rng) -> np.ndarray:
    """Discs, polygons and lines of all sizes that cover one another, from 0 to about 1."""
    span = _OVERSAMPLING * side
    canvas = Image.new("L", (span, span), int(rng.integers(256)))
    draw, count = ImageDraw.Draw(canvas), int(np.exp(rng.uniform(2, 5.3)))
    radii = span * np.sort(0.015 * rng.uniform(0.0005, 1, count) ** -rng.uniform(0.5, 1.1))[::-1]
    radii[:3] = span * rng.uniform(0.2, 0.6, 3)
    places = span * rng.normal(0.5, rng.uniform(0.15, 0.4), (count, 2))
    kinds = rng.choice(4, count, p=rng.dirichlet(np.ones(4)))
    # Made things line up with each other, and often with the bench.
    axis, spread = rng.choice([0, rng.uniform(0, np.pi)]), rng.choice([0.03, 0.3, 3])
    for radius, (x, y), kind in zip(radii.clip(max=span), places, kinds, strict=True):
        ink, aspect = int(rng.integers(256)), rng.uniform(0.25, 1)
        if kind == 0:
            turn = np.linspace(0, 2 * np.pi, 24)
            outline = np.cos(turn) + 1j * aspect * np.sin(turn)
        elif kind == 1:
            outline = rng.uniform(0.6, 1.2, 5) * np.exp(1j * np.sort(rng.uniform(0, 7, 5)))
        elif kind == 2:
            outline = np.array([1, 1, -1, -1]) + 1j * aspect * np.array([1, -1, -1, 1])
        else:
            outline = 3 * np.cumsum(np.exp(1j * np.cumsum(rng.normal(0, 0.2, 8)))) / 4 - 3
        angle = axis + np.pi / 2 * rng.integers(4) + rng.normal(0, spread)
        points = x + 1j * y + radius * outline * np.exp(1j * angle)
        corners = np.column_stack([points.real, points.imag]).ravel().tolist()
        if kind == 3:
            draw.line(corners, ink, max(1, round(span * rng.uniform(0.004, 0.03))))
        else:
            draw.polygon(corners, ink)
    blur = ImageFilter.GaussianBlur(rng.random() ** 2 * side / 70)
    scene = np.asarray(canvas.reduce(_OVERSAMPLING).filter(blur), np.float32) / 255
    return (scene * (1 + 0.4 * rng.random() * texture(side, rng))).clip(0) ** rng.uniform(0.7, 1.8)
