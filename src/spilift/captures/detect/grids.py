"""Whether a table holds coefficients, and of which transform."""

from typing import Any

import numpy as np

from spilift.captures.decode.grids import cells_of, roughness, smoothest_pyramid
from spilift.captures.detect.candidates import QUICK
from spilift.captures.detect.choice import PLAINLY_BETTER
from spilift.captures.detect.plausibility import evidence
from spilift.captures.profile import Profile
from spilift.captures.robust import filled
from spilift.errors import SpiliftError
from spilift.optics.patterns import Haar
from spilift.optics.sizes import LARGEST, SMALLEST, as_size, size_text

_CORNER_OVER_EDGES = 3.0
_SMOOTHER = 0.8
_SMALLEST_BLOCK = 4
"""The side of a pyramid's coarsest picture from which it cannot pass for Walsh coefficients."""
_LEAST_SHADE = -0.05
"""Of the brightest cell: how far noise may take a picture below zero."""
_OVER_DC, _NOISE_SIGMAS = 1.2, 4.0


def looks_like_grid(table: np.ndarray, profile: Profile) -> bool:
    """Energy gathers at one corner, where captures would have it along a whole edge."""
    if min(table.shape) < SMALLEST or max(table.shape) > LARGEST:
        return False
    fits = table.shape == profile.shape if profile.shape else table.shape[0] == table.shape[1]
    if not fits:
        return False
    if profile.patterns == "raster":
        return True
    size = np.abs(filled(table.ravel())).reshape(table.shape)
    edges = max(np.median(size[0]), np.median(size[:, 0]))
    corner = size[: max(2, len(size) // 4), : max(2, size.shape[1] // 4)]
    if profile.patterns == "haar" or _holds_a_picture(table):
        return bool(corner.max() > _CORNER_OVER_EDGES * edges)
    return bool(size[:2, :2].max() > _CORNER_OVER_EDGES * edges)


def detect_grid(table: np.ndarray, profile: Profile) -> dict[str, Any]:
    """The `patterns` and `levels` that the profile leaves open."""
    size, table = as_size(table.shape), filled(table.ravel()).reshape(table.shape)
    if profile.shape not in (None, size):
        raise SpiliftError(f"It is a grid of size {size_text(size)}. Drop or correct --size.")
    if profile.patterns == "haar" and profile.levels is None:
        return {"levels": _levels(table)}
    if profile.patterns is not None:
        return {}
    names = ["sequency", "cosine"]
    if all(side.bit_count() == 1 for side in size):
        names.append("natural")
    smoothest = min(roughness(table, cells_of(table, name)[1]) for name in names)
    if Haar.most_levels(size) and (
        _holds_a_picture(table)
        or smoothest_pyramid(table, _levels(table))[2] < _SMOOTHER * smoothest
    ):
        raise SpiliftError(
            "Its table looks like a wavelet pyramid. If it is Haar's, add --patterns haar; for "
            "Walsh coefficients, --patterns sequency."
        )
    strongest = np.argsort(-np.abs(table.ravel()))[:QUICK]
    strongest = np.sort(strongest[strongest > 0])
    scores = {}
    for name in names:
        values, acquisition = cells_of(table, name)
        scores[name] = evidence(values, strongest, acquisition)
    best, second = sorted(scores, key=lambda name: -scores[name])[:2]
    if scores[best] < scores["sequency"] + PLAINLY_BETTER / 2:
        return {"patterns": "sequency"}
    if best == "natural" and scores[best] > scores[second] + PLAINLY_BETTER:
        return {"patterns": best}
    raise SpiliftError(
        f"Its table looks like {best} coefficients. If so, add --patterns {best}; or else "
        f"--patterns {second}."
    )


def _holds_a_picture(table: np.ndarray) -> bool:
    """Whether the top left block has no negative cell, and is far brighter than the finest part."""
    block = table[:_SMALLEST_BLOCK, :_SMALLEST_BLOCK]
    if Haar.most_levels(as_size(table.shape)) < 1 or not np.isfinite(table).all():
        return False
    height, width = table.shape
    coarse, finest = table[: height // 4, : width // 4], table[height // 2 :, width // 2 :]
    is_lit = block.min() >= _LEAST_SHADE * np.abs(table).max() and finest.min() < 0
    # No Walsh or cosine coefficient reaches DC's, unless the object is tiny.
    return bool(
        is_lit and coarse.max() > _OVER_DC * abs(table[0, 0]) + _NOISE_SIGMAS * finest.std()
    )


def _levels(table: np.ndarray) -> int:
    """The depth of the pyramid that gives the smoothest picture. Any other is cut into blocks."""
    depths = range(1, max(1, Haar.most_levels(as_size(table.shape))) + 1)
    return min(depths, key=lambda levels: smoothest_pyramid(table, levels)[2])
