"""Generated blood smears: one white cell among red ones, as the `cells` model expects."""

import numpy as np

BACKGROUND, CYTOPLASM, NUCLEUS = range(3)
_RED_CELL_RADIUS = 0.11
"""Like every length here, a share of the side."""
_RED_CELL_TRIES = 14
_ABSORBANCES = np.array([[0.65, 1.15, 1.1], [0.85, 1.2, 0.75], [0.9, 1.3, 0.5]])
"""Of each class in red, green and blue, over that in grey. The background's is the red cells'."""


def _blob(
    points: np.ndarray, centre: complex, radius: float, rng: np.random.Generator
) -> np.ndarray:
    """Booleans: which of the complex `points` lie in a disc with a wavy outline."""
    offsets = points - centre
    angles, reach = np.angle(offsets), np.ones(points.shape)
    for waves in (2, 3, 4):
        reach += rng.normal(0, 0.08 / waves) * np.cos(waves * angles + rng.uniform(0, 2 * np.pi))
    return np.abs(offsets) < radius * reach


def _nucleus(
    points: np.ndarray, centre: complex, radius: float, rng: np.random.Generator
) -> np.ndarray:
    """Round as a lymphocyte's, or a chain of lobes as a neutrophil's."""
    heading = np.exp(2j * np.pi * rng.random())
    if rng.random() < 0.4:
        return _blob(points, centre + 0.14 * radius * heading, 0.72 * radius, rng)
    lobes = centre + 0.42 * radius * heading * np.exp(1.2j * np.arange(rng.integers(3, 5)))
    return np.any([_blob(points, lobe, 0.34 * radius, rng) for lobe in lobes], axis=0)


def generate_smear(
    size: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One (H, W) uint8 scene, and its mask of BACKGROUND, CYTOPLASM and NUCLEUS."""
    from scipy.ndimage import gaussian_filter

    y, x = (np.linspace(-0.5, 0.5, pixels) for pixels in size)
    points = x + 1j * y[:, None]
    centre, radius = complex(*rng.normal(0, 0.015, 2)), rng.uniform(0.24, 0.3)
    mask = np.full(size, BACKGROUND, np.uint8)
    cell = _blob(points, centre, radius, rng)
    mask[cell] = CYTOPLASM
    mask[cell & _nucleus(points, centre, radius, rng)] = NUCLEUS

    scene = np.full(size, rng.uniform(0.86, 0.94))
    red_level, red_cells = rng.uniform(0.62, 0.8), list[complex]()
    for _ in range(_RED_CELL_TRIES):
        distance = radius + _RED_CELL_RADIUS + rng.uniform(0.04, 0.25)
        place = centre + distance * np.exp(2j * np.pi * rng.random())
        if all(abs(place - other) > 2 * _RED_CELL_RADIUS for other in red_cells):
            red_cells.append(place)
            # A red cell is thinnest, and so palest, in its middle.
            level = red_level + 0.1 * np.exp(-((np.abs(points - place) / 0.05) ** 2))
            scene = np.where(_blob(points, place, _RED_CELL_RADIUS, rng), level, scene)

    scene[mask == CYTOPLASM] = rng.uniform(0.55, 0.66)
    scene[mask == NUCLEUS] = rng.uniform(0.15, 0.28)
    scene[cell] += rng.normal(0, 0.12, np.count_nonzero(cell))  # Granules
    blurred = gaussian_filter(scene, min(size) / 128)
    return (255 * blurred.clip(0, 1)).round().astype(np.uint8), mask


def stained(scene: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A generated smear as (3, H, W) uint8 red, green and blue."""
    absorbances = np.moveaxis(_ABSORBANCES[mask], 2, 0)
    return (255 * (scene / 255) ** absorbances).round().astype(np.uint8)
