"""From masks as people save them to class ids.

The classes are decided over all the masks of a folder, since one file may lack some.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from spilift.datasets.dataset import BINARY
from spilift.datasets.framing import Framing
from spilift.datasets.images import is_deep, listing, on_black
from spilift.errors import SpiliftError
from spilift.optics.sizes import Size

MAX_CLASSES = 32
_MAX_THIN_CLASSES = 8
"""With more values than this that never fill a patch, they are soft edges and not classes."""
_JPEG_RIPPLE = 40

Colour = tuple[int, int, int]
_BLACK: Colour = (0, 0, 0)


@dataclass(frozen=True)
class RawMask:
    path: Path
    shape: tuple[int, int]
    inner: Size
    runs: np.ndarray
    """Positions in `colours` of each run of equal pixels, row by row."""
    lengths: np.ndarray
    colours: list[Colour]
    solid: Counter[Colour]
    """For each colour, the pixels that lie inside a patch of it."""
    palette: dict[Colour, int]
    lossy: bool


def raw_mask(image: Image.Image, path: Path, inner: Size) -> RawMask:
    lossy = image.format in ("JPEG", "MPO")
    # Enlarging waits until the ids are known: it would turn soft edges into patches.
    image = image.resize(
        (min(image.width, inner[1]), min(image.height, inner[0])), Image.Resampling.NEAREST
    )
    if is_deep(image):
        codes = np.asarray(image)
        if not np.array_equal(codes, codes.round()):
            raise SpiliftError(f"The mask {path} holds fractions. Save class ids as whole numbers.")
    else:
        codes = np.asarray(on_black(image).convert("RGBX")).view(">u4")[..., 0] >> 8
    # Masks are mostly flat, so their runs are far fewer than their pixels.
    flat = codes.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    found, first, runs = np.unique(flat[starts], return_index=True, return_inverse=True)
    colours: list[Colour] = [
        (code, code, code) if is_deep(image) else (code >> 16, code >> 8 & 255, code & 255)
        for code in map(int, found)
    ]
    runs, lengths = _narrowed(runs), _narrowed(np.diff(starts, append=flat.size))
    indices = runs.repeat(lengths).reshape(codes.shape)

    centre = indices[1:-1, 1:-1]
    neighbours = indices[:-2, 1:-1], indices[2:, 1:-1], indices[1:-1, :-2], indices[1:-1, 2:]
    inside = np.logical_and.reduce([centre == neighbour for neighbour in neighbours])
    solid = +Counter(dict(zip(colours, np.bincount(centre[inside]).tolist(), strict=False)))
    palette = {}
    if image.mode == "P":
        palette = dict(zip(colours, np.asarray(image).ravel()[starts[first]].tolist(), strict=True))
    return RawMask(path, codes.shape, inner, runs, lengths, colours, solid, palette, lossy)


def _narrowed(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.min_scalar_type(counts.max()))


def label_masks(masks: Sequence[RawMask], framing: Framing) -> tuple[np.ndarray, tuple[str, ...]]:
    """(n, H, W) class ids, and the name of each class."""
    aliases = _binary_aliases(masks)
    classes = _in_id_order([c for c in _class_colours(masks) if c not in aliases], masks)
    anchors = np.array(classes, np.int64)
    labelled = np.empty((len(masks), *framing.size), np.uint8)
    for ids, mask in zip(labelled, masks, strict=True):
        colours = np.array([aliases.get(colour, colour) for colour in mask.colours], np.int64)
        nearest = ((colours[:, None] - anchors) ** 2).sum(axis=2).argmin(axis=1)
        pixels = nearest.astype(np.uint8)[mask.runs].repeat(mask.lengths)
        ids[:] = framing.mask(pixels.reshape(mask.shape), mask.inner)
    names = BINARY if len(classes) == 2 else (BINARY[0], *map(_name, classes[1:]))
    return labelled, names


def _is_grey(colour: Colour) -> bool:
    return len(set(colour)) == 1


def _name(colour: Colour) -> str:
    return f"level {colour[0]}" if _is_grey(colour) else "#{:02x}{:02x}{:02x}".format(*colour)


def _binary_aliases(masks: Sequence[RawMask]) -> dict[Colour, Colour]:
    """Binary masks saved by different tools, as 0/1, 0/255 and 0/65535, mean one class."""
    shown = [set(mask.colours) - {_BLACK} for mask in masks if not mask.lossy]
    used = sorted(set().union(*shown))
    full_scale = {(level, level, level) for level in (1, 255, 65535)}
    if full_scale.issuperset(used) and all(len(colours) <= 1 for colours in shown):
        return dict.fromkeys(used[:-1], used[-1]) if used else {}
    return {}


def _class_colours(masks: Sequence[RawMask]) -> list[Colour]:
    solid: Counter[Colour] = Counter()
    for mask in masks:
        solid.update(mask.solid)
    exact = {colour for mask in masks if not mask.lossy for colour in mask.colours}
    colours = sorted(exact | set(solid))
    edge_levels = any(mask.lossy for mask in masks) or _has_soft_edges(exact, set(solid))
    if edge_levels:
        colours = _dominant(solid, masks)
    busiest = max(masks, key=lambda mask: len(mask.colours))
    if edge_levels and solid.total() < 0.2 * sum(math.prod(mask.shape) for mask in masks):
        raise SpiliftError(
            f"The masks look like photographs: {busiest.path} has {len(busiest.colours)} values "
            "and few flat areas. Use one value for each class."
        )
    if len(colours) > MAX_CLASSES:
        raise SpiliftError(
            f"The masks hold {len(colours)} values, and the limit is {MAX_CLASSES} classes; "
            f"{busiest.path} has {len(busiest.colours)}. Use one value for each class."
        )
    return colours


def _has_soft_edges(colours: set[Colour], solid: set[Colour]) -> bool:
    """Whether the colours that never fill a patch are blends of the others, or thin classes."""
    thin = colours - solid
    if max(map(max, colours)) < MAX_CLASSES:
        return False  # Small numbers are class ids.
    between_two_greys = len(solid) == 2 and all(
        _is_grey(colour) and min(solid) < colour < max(solid) for colour in thin
    )
    return len(thin) > (1 if between_two_greys else _MAX_THIN_CLASSES)


def _dominant(solid: Counter[Colour], masks: Sequence[RawMask]) -> list[Colour]:
    """The colours that soft edges and JPEG ripple lie around."""
    colours: list[Colour] = []
    for colour, _ in solid.most_common():
        if all(np.abs(np.subtract(colour, kept)).max() > _JPEG_RIPPLE for kept in colours):
            colours.append(colour)
    if len(colours) == 1:
        # Strokes too thin to fill a patch: their colour is the farthest from the ground.
        seen = {colour for mask in masks for colour in mask.colours}
        colours.append(max(seen, key=lambda c: np.abs(np.subtract(c, colours[0])).sum()))
    return colours


def _in_id_order(colours: list[Colour], masks: Sequence[RawMask]) -> list[Colour]:
    """Greys rise, a shared palette keeps its order, and other colours follow the background."""
    if len(colours) < 2:
        raise SpiliftError(
            f"Every mask holds only {listing([_name(colour) for colour in colours])}, so there is "
            f"nothing to learn. Check the masks, such as {masks[0].path}."
        )
    if all(map(_is_grey, colours)):
        return sorted(colours)
    area: Counter[Colour] = Counter()
    for mask in masks:
        area.update(mask.solid)
    background = _BLACK if _BLACK in colours else max(colours, key=area.__getitem__)
    entries = {entry for mask in masks for entry in mask.palette.items()}
    index = dict(entries)
    shared = len(entries) == len(set(index.values())) == len(index) and set(colours) <= set(index)
    return sorted(colours, key=lambda c: (c != background, index[c] if shared else 0, c))
