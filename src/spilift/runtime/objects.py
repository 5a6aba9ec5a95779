"""The objects in a mask: their class, size and place."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from spilift.errors import SpiliftError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_TOUCHING = np.ones((3, 3), bool)
"""Pixels that share only a corner belong together, so that a thin slanted line stays whole."""


@dataclass(frozen=True)
class SceneObject:
    """One connected region of one class, in mask pixels. (0, 0) is the top left pixel's centre."""

    class_id: int
    area: int
    """How many pixels it has."""
    x: float
    y: float
    """The centroid: x runs to the right, and y down."""
    left: int
    top: int
    right: int
    bottom: int
    """Its first and last column and row."""
    confidence: float | None = None
    """The mean probability of its class over its pixels, from a model that gives one."""
    track: int | None = None
    """Its id over successive captures, once a `Tracker` has seen it."""


def find_objects(mask: ArrayLike, probabilities: np.ndarray | None = None) -> list[SceneObject]:
    """The objects of an (H, W) mask of class ids, largest first. Class 0 is the background.

    `probabilities`, (K, H, W), give each object its confidence.

    >>> (found,) = find_objects([[0, 1, 1], [0, 1, 1]])
    >>> found.area, found.x, found.y
    (4, 1.5, 0.5)
    """
    # Imported late: a plain `spilift predict` does without SciPy.
    from scipy import ndimage

    mask = _checked(np.asarray(mask), probabilities)
    objects = []
    for class_id in range(1, int(mask.max(initial=0)) + 1):
        regions, _ = ndimage.label(mask == class_id, _TOUCHING)
        for number, (rows, columns) in enumerate(ndimage.find_objects(regions), 1):
            inside = regions[rows, columns] == number
            y, x = np.nonzero(inside)
            confidence = None
            if probabilities is not None:
                confidence = float(probabilities[class_id, rows, columns][inside].mean())
            objects.append(
                SceneObject(
                    class_id,
                    area=len(x),
                    x=columns.start + float(x.mean()),
                    y=rows.start + float(y.mean()),
                    left=columns.start,
                    top=rows.start,
                    right=columns.stop - 1,
                    bottom=rows.stop - 1,
                    confidence=confidence,
                )
            )
    return sorted(objects, key=lambda found: -found.area)


def _checked(mask: np.ndarray, probabilities: np.ndarray | None) -> np.ndarray:
    if mask.ndim != 2 or mask.dtype.kind not in "biu" or not mask.size:
        raise SpiliftError(
            f"Objects need one (H, W) mask of class ids, not {mask.dtype} of shape {mask.shape}. "
            "Give a batch one mask at a time."
        )
    if probabilities is not None and (
        probabilities.shape[1:] != mask.shape or len(probabilities) <= mask.max()
    ):
        raise SpiliftError(
            f"Probabilities of shape {probabilities.shape} do not fit this mask. Give (K, H, W), "
            "with one plane for each class and the background first."
        )
    return mask
