"""A mask's values, kept small until the classes of its whole folder are known."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from PIL import Image

from spilift.datasets.annotations import Label
from spilift.datasets.images import is_deep, on_black
from spilift.errors import SpiliftError
from spilift.optics.sizes import Size

Colour = tuple[int, int, int]
"""A grey level, however deep, is that number three times."""
BLACK: Colour = (0, 0, 0)
OPAQUE_BLACK: Colour = (0, 0, -256)
"""Black paint on a transparent ground, put far from every real colour."""
_OPAQUE_BLACK_CODE = 2**24


def is_grey(colour: Colour) -> bool:
    return len(set(colour)) == 1


def value_name(colour: Colour) -> str:
    """Models store these names, and `evaluate` matches classes by them."""
    if colour == OPAQUE_BLACK:
        return "#000000"
    return f"level {colour[0]}" if is_grey(colour) else "#{:02x}{:02x}{:02x}".format(*colour)


@dataclass(frozen=True)
class RawMask:
    """A mask at no more than the size that its scene will have."""

    name: str
    shape: tuple[int, int]
    inner: Size
    """The rows and columns that its scene fills."""
    runs: np.ndarray
    """Positions in `colours` of each run of equal pixels, row by row."""
    lengths: np.ndarray
    colours: list[Colour]
    solid: Counter[Colour]
    """For each colour, the pixels that lie inside a patch of it."""
    patches: Counter[Colour]
    """The same at the file's own size."""
    flatness: float
    """At the file's own size, the share of all that is not black which lies inside a patch."""
    numbered: int | None
    """k, where the file holds just the levels 0, 1 ... k."""
    palette: dict[Colour, int]
    labels: list[Label] | None
    """For drawn outlines, what the levels 1, 2... stand for."""
    lossy: bool
    inverted: bool

    def indices(self) -> np.ndarray:
        """(rows, columns) of positions in `colours`."""
        return self.runs.repeat(self.lengths).reshape(self.shape)

    def areas(self) -> Counter[Colour]:
        return _counted(self.colours, np.bincount(self.runs, self.lengths))

    def border(self) -> Counter[Colour]:
        indices = self.indices()
        edges = np.concatenate([indices[0], indices[-1], indices[:, 0], indices[:, -1]])
        return _counted(self.colours, np.bincount(edges))

    def recoloured(self, change: Callable[[Colour], Colour]) -> Self:
        return replace(
            self,
            colours=list(map(change, self.colours)),
            solid=total(Counter({change(c): n}) for c, n in self.solid.items()),
            patches=total(Counter({change(c): n}) for c, n in self.patches.items()),
            palette={change(colour): index for colour, index in self.palette.items()},
        )


def total(counts: Iterable[Counter[Colour]]) -> Counter[Colour]:
    whole: Counter[Colour] = Counter()
    for count in counts:
        whole.update(count)
    return whole


def _counted(colours: list[Colour], counts: np.ndarray) -> Counter[Colour]:
    counted: Counter[Colour] = Counter()
    for index in np.flatnonzero(counts):
        counted[colours[index]] += int(counts[index])
    return counted


def raw_mask(image: Image.Image, name: str, inner: Size) -> RawMask:
    lossy = image.format in ("JPEG", "MPO")
    # Enlarging waits until the ids are known: it would turn soft edges into patches.
    small = image.resize(
        (min(image.width, inner[1]), min(image.height, inner[0])), Image.Resampling.NEAREST
    )
    colours, indices, runs, lengths = _encoded(small, name)
    solid = _inside_patches(colours, indices)
    palette = {}
    if image.mode == "P":
        first = np.unique(indices, return_index=True)[1]
        palette = dict(zip(colours, np.asarray(small).ravel()[first].tolist(), strict=True))

    own_colours, own_indices, patches = colours, indices, solid
    is_plain = len(solid) == len(colours) <= 2
    if small.size != image.size and not (is_plain or "labels" in image.info):
        own_colours, own_indices, _, _ = _encoded(image, name)
        patches = _inside_patches(own_colours, own_indices)
    painted = own_indices.size
    if BLACK in own_colours:
        painted = int(np.count_nonzero(own_indices != own_colours.index(BLACK)))
    counts_up = own_colours == [(level, level, level) for level in range(len(own_colours))]
    return RawMask(
        *(name, indices.shape, inner, runs, lengths, colours, solid, patches),
        flatness=(patches.total() - patches[BLACK]) / max(1, painted),
        numbered=len(own_colours) - 1 if counts_up else None,
        palette=palette,
        labels=image.info.get("labels"),
        lossy=lossy,
        inverted=image.info.get("inverted", False),
    )


def _codes(image: Image.Image, name: str) -> np.ndarray:
    """One number a pixel: the level of a deep mask, or else red, green and blue as three bytes."""
    if is_deep(image):
        levels = np.asarray(image)
        if not (np.isfinite(levels).all() and np.array_equal(levels, levels.round())):
            raise SpiliftError(
                f"The mask {name} holds fractions or NaN. Save class ids as whole numbers."
            )
        return levels
    codes = np.asarray(on_black(image).convert("RGBX")).view(">u4")[..., 0] >> 8
    if image.has_transparency_data:
        alpha = np.asarray(image.convert("RGBA"))[..., 3]
        if alpha.min() == 0:
            codes[(codes == 0) & (alpha > alpha.max() / 2)] = _OPAQUE_BLACK_CODE
    return codes


def _encoded(
    image: Image.Image, name: str
) -> tuple[list[Colour], np.ndarray, np.ndarray, np.ndarray]:
    """The colours, each pixel's position among them, and the same as runs and their lengths."""
    codes = _codes(image, name)
    # Masks are mostly flat, so their runs are far fewer than their pixels.
    flat = codes.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    found, runs = np.unique(flat[starts], return_inverse=True)
    if is_deep(image):
        colours = [(level, level, level) for level in map(int, found)]
    else:
        colours = list(map(_colour, map(int, found)))
    runs, lengths = _narrowed(runs), _narrowed(np.diff(starts, append=flat.size))
    return colours, runs.repeat(lengths).reshape(codes.shape), runs, lengths


def _colour(code: int) -> Colour:
    return OPAQUE_BLACK if code == _OPAQUE_BLACK_CODE else (code >> 16, code >> 8 & 255, code & 255)


def _narrowed(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.min_scalar_type(counts.max()))


def _inside_patches(colours: list[Colour], indices: np.ndarray) -> Counter[Colour]:
    centre = indices[1:-1, 1:-1]
    neighbours = indices[:-2, 1:-1], indices[2:, 1:-1], indices[1:-1, :-2], indices[1:-1, 2:]
    inside = np.logical_and.reduce([centre == neighbour for neighbour in neighbours])
    return _counted(colours, np.bincount(centre[inside]))
