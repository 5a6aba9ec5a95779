"""Bringing a picture of any shape to the size of the patterns."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
from PIL import Image

from spilift.errors import SpiliftError
from spilift.optics.sizes import Size, SizeLike, as_size

Fit = Literal["stretch", "pad"]

_GROUND_SPREAD = 4.5
"""Border pixels within so many median deviations (three sigma) of the median are the ground."""
_SMOOTHED_SHARE = 1 / 16
"""The padding averages this share of an edge on either side, so that noise makes no stripes."""


def resize_mask(mask: np.ndarray, size: int | Size) -> np.ndarray:
    """(H, W) ids from the nearest pixels, since a blend of two ids is no id."""
    height, width = (size, size) if isinstance(size, int) else size
    return np.asarray(Image.fromarray(mask).resize((width, height), Image.Resampling.NEAREST))


@dataclass(frozen=True)
class Framing:
    """A picture is stretched to `size`, or keeps its aspect ratio and is padded on two sides."""

    size: Size
    fit: Fit = "stretch"

    @classmethod
    def of(cls, size: SizeLike, fit: Fit = "stretch") -> Self:
        if fit not in get_args(Fit):
            raise SpiliftError(f"Unknown fit '{fit}'. Use one of: {', '.join(get_args(Fit))}.")
        return cls(as_size(size), fit)

    def inner(self, shape: tuple[int, ...]) -> Size:
        """The rows and columns that a picture of this shape fills."""
        if self.fit == "stretch":
            return self.size
        scale = min(self.size[0] / shape[0], self.size[1] / shape[1])
        return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))

    def scene(self, image: Image.Image) -> np.ndarray:
        """(H, W) grey levels, of the image's own type."""
        height, width = self.inner((image.height, image.width))
        pixels = np.asarray(image.resize((width, height), Image.Resampling.LANCZOS))
        rows, columns = self._margins((height, width))
        if any(rows):
            return _extend_ground(pixels, *rows)
        if any(columns):
            return np.ascontiguousarray(_extend_ground(pixels.T, *columns).T)
        return pixels

    def mask(self, ids: np.ndarray, inner: Size | None = None) -> np.ndarray:
        """(H, W) ids. `inner` is that of the mask's scene, whose shape may differ by a pixel."""
        inner = inner or self.inner(ids.shape)
        return np.pad(resize_mask(ids, inner), self._margins(inner))

    def _margins(self, inner: Size) -> list[tuple[int, int]]:
        spare = (whole - part for whole, part in zip(self.size, inner, strict=True))
        return [(count // 2, count - count // 2) for count in spare]


def _extend_ground(pixels: np.ndarray, above: int, below: int) -> np.ndarray:
    """Add rows that continue the ground, but no object that touches the edge.

    Black rows would draw two edges across a bright scene, and repeated or mirrored ones would
    draw objects that the mask calls background.
    """
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]).astype(float)
    level = np.median(border)
    tolerance = _GROUND_SPREAD * np.median(np.abs(border - level))
    columns = np.arange(pixels.shape[1])
    reach = round(_SMOOTHED_SHARE * len(columns))

    def beyond(edge: np.ndarray, count: int) -> np.ndarray:
        is_ground = np.abs(edge - level) <= tolerance
        ground = np.full(len(columns), level)
        if is_ground.any():
            ground = np.interp(columns, columns[is_ground], edge[is_ground])
        window = np.full(2 * reach + 1, 1 / (2 * reach + 1))
        ground = np.convolve(np.pad(ground, reach, "edge"), window, "valid")
        if pixels.dtype.kind != "f":
            ground = ground.round()
        return np.tile(ground.astype(pixels.dtype), (count, 1))

    return np.concatenate([beyond(pixels[0], above), pixels, beyond(pixels[-1], below)])
