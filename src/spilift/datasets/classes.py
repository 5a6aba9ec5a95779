"""Inferring the classes from the values of masks as people save them.

The classes are decided over all the masks of a folder, since one file may lack some.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from spilift.datasets.dataset import BINARY
from spilift.datasets.images import listing
from spilift.datasets.instances import number_objects
from spilift.datasets.legend import LIKE_NEIGHBOURS, MAX_CLASSES, RIPPLE, STATEMENT, Legend, gap
from spilift.datasets.masks import BLACK, OPAQUE_BLACK, Colour, RawMask, is_grey, total, value_name
from spilift.errors import SpiliftError

_MAX_THIN_CLASSES = 8
"""With more values than this that never fill a patch, they are soft edges and not classes."""
_FLAT_SHARE = 0.2
"""Masks have at least this share of their pixels inside patches, and photographs do not."""
_FULL_SCALE = frozenset((level, level, level) for level in (1, 254, 255, 65535))
_CLEAR_BORDER = 0.9
_STRAY_SHARE = 0.02
"""A stray value covers at most this share of all the foreground."""
_STRAY_PATCH_SHARE = 0.002
"""The same for one that fills a patch, and so could be a rare class."""
_STRAY_PIXELS = 4
_FEW_FILES = 0.1
_SMALL_CLASS_SHARE, _SMALL_CLASS_PIXELS = 0.03, 2
"""Among soft edges, a class fills this share of the painted patches, and so many pixels a mask."""


def as_stored(masks: Sequence[RawMask], notes: list[str]) -> list[RawMask]:
    """Undo an inverted table: ImageJ stores an object as 255, and shows it black on white.

    Other programs invert the numbers too, which shows as a border of nothing but 255.
    """
    inverted = [mask for mask in masks if mask.inverted]
    border = total(mask.border() for mask in inverted)
    if not inverted or border[BLACK] >= _CLEAR_BORDER * border.total():
        return list(masks)
    notes.append(
        "These masks have an inverted table. Their stored numbers were used, so what a viewer "
        f"shows as white is the background: {_names(inverted)}."
    )
    return [mask.recoloured(_negative) if mask.inverted else mask for mask in masks]


def _negative(colour: Colour) -> Colour:
    return 255 - colour[0], 255 - colour[1], 255 - colour[2]


def inferred_legend(masks: Sequence[RawMask], known: Sequence[str], notes: list[str]) -> Legend:
    """`known` are a model's classes, which stay classes however rare they are here.

    Whatever was not plain from the values is added to `notes`.
    """
    masks = _without_black_ground(masks, notes)
    painted = {colour for mask in masks for colour in mask.colours} - {BLACK}
    if not all(value_name(colour) in known for colour in painted) and number_objects(masks):
        notes.append(
            "The masks give each object a value of its own, so all of them became one foreground "
            f"class. If the values are classes, list them in {STATEMENT}."
        )
        return Legend(BINARY, {BLACK: 0}, rest=1)
    solid = total(mask.solid for mask in masks)
    exact = {colour for mask in masks if not mask.lossy for colour in mask.colours}
    if any(mask.lossy for mask in masks) or _has_soft_edges(exact, set(solid)):
        strays = []
        _refuse_photographs(solid, masks)
        colours = _dominant(solid, masks)
        colours += _of_small_objects(colours, masks)
        notes.extend(_on_blends(colours, masks))
    else:
        strays = [stray for stray in _strays(masks) if value_name(stray) not in known]
        colours = sorted(exact.difference(strays))
        if lost := sorted(total(mask.patches for mask in masks).keys() - exact):
            notes.append(
                "These values mark objects too small to show at this size, and are no classes: "
                f"{listing([value_name(colour) for colour in lost], most=8)}."
            )
    _refuse_unclear(colours, masks)

    aliases = _binary_aliases(masks, strays)
    classes = _in_id_order([colour for colour in colours if colour not in aliases], masks)
    anchors = {colour: index for index, colour in enumerate(classes)}
    special = {alias: len(classes) - 1 for alias in aliases}
    for stray in strays:
        if all(gap(stray, colour) > RIPPLE for colour in classes) or _are_ids(classes):
            special[stray] = LIKE_NEIGHBOURS
    if strays:
        holders = [mask for mask in masks if not set(strays).isdisjoint(mask.colours)]
        notes.append(
            f"Stray values ({listing([value_name(stray) for stray in strays], most=8)}) are too "
            f"rare to be classes, and were merged into others. They are in: {_names(holders)}."
        )
    values = tuple(map(value_name, classes))
    names = BINARY if len(classes) == 2 else (BINARY[0], *values[1:])
    return Legend(names, anchors, special, values=values)


def _on_blends(colours: Sequence[Colour], masks: Sequence[RawMask]) -> Iterator[str]:
    meant = _FULL_SCALE.union(colours)
    if soft := [mask for mask in masks if not (mask.lossy or meant.issuperset(mask.colours))]:
        yield (
            "These masks have soft edges or stray values, and each such pixel took the nearest "
            f"class: {_names(soft)}."
        )
    if lossy := [mask for mask in masks if mask.lossy]:
        yield (
            "These masks are JPEG, which can hide a class of small objects. If one is missing, "
            f"list the classes in {STATEMENT}: {_names(lossy)}."
        )


def _names(masks: Sequence[RawMask]) -> str:
    return listing(sorted(mask.name for mask in masks), most=8)


def _are_ids(colours: Sequence[Colour] | set[Colour]) -> bool:
    """Small numbers are class ids, and one does not lie between two others as a blend would."""
    return max(map(max, colours)) < MAX_CLASSES


def _without_black_ground(masks: Sequence[RawMask], notes: list[str]) -> Sequence[RawMask]:
    """Black paint is a class, unless it is the ground on which other colours were painted."""
    painted = [mask for mask in masks if OPAQUE_BLACK in mask.colours]
    if not painted:
        return masks
    area = total(mask.areas() for mask in masks)
    is_all_the_paint = area.keys() <= {BLACK, OPAQUE_BLACK}
    if is_all_the_paint:
        return masks
    within = total(mask.areas() for mask in painted)
    fills_patches = any(mask.patches[OPAQUE_BLACK] for mask in painted)
    if fills_patches and within[OPAQUE_BLACK] < within.total() / 2:
        notes.append(
            "Opaque black on a transparent ground is a class of its own, #000000. If it is "
            f"background too, say so in {STATEMENT}."
        )
        return masks
    return [mask.recoloured(lambda c: BLACK if c == OPAQUE_BLACK else c) for mask in masks]


def _strays(masks: Sequence[RawMask]) -> list[Colour]:
    """Values that a slip of the brush or one resaved file left, and that no one meant."""
    area = total(mask.areas() for mask in masks)
    files = total(Counter(set(mask.colours)) for mask in masks)
    patches = total(mask.patches for mask in masks)
    foreground = area.total() - max(area.values())
    rare = {colour for colour in area if area[colour] <= _STRAY_SHARE * foreground}
    common = area.keys() - rare
    spaced = all(gap(one, other) > RIPPLE for one in common for other in common - {one})

    def is_stray(colour: Colour) -> bool:
        in_few_files = files[colour] <= max(1, _FEW_FILES * len(masks))
        if patches[colour]:
            is_near = spaced and any(gap(colour, other) <= RIPPLE for other in common)
            return is_near and in_few_files and area[colour] <= _STRAY_PATCH_SHARE * foreground
        is_specks = area[colour] <= _STRAY_PIXELS * files[colour]
        if _are_ids([colour]) and not spaced:
            return is_specks and files[colour] < len(masks) / 2
        return is_specks or in_few_files

    # Files of 0/1 beside files of 0/255 hold no stray, however few they are.
    mixed = _binary_aliases(masks, rare - _FULL_SCALE)
    return sorted(colour for colour in rare - mixed if is_stray(colour)) if len(common) > 1 else []


def _binary_aliases(
    masks: Sequence[RawMask], strays: Sequence[Colour] | set[Colour]
) -> set[Colour]:
    """Binary masks saved by different tools, as 0/1, 0/255 and 0/65535, mean one class."""
    shown = [set(mask.colours).difference([BLACK], strays) for mask in masks if not mask.lossy]
    used = sorted(set().union(*shown))
    if _FULL_SCALE.issuperset(used) and all(len(colours) <= 1 for colours in shown):
        return set(used[:-1])
    return set()


def _refuse_photographs(solid: Counter[Colour], masks: Sequence[RawMask]) -> None:
    if solid.total() < _FLAT_SHARE * sum(math.prod(mask.shape) for mask in masks):
        busiest = max(masks, key=lambda mask: len(mask.colours))
        raise SpiliftError(
            f"The masks look like photographs: {busiest.name} has {len(busiest.colours)} values "
            "and few flat areas. Use one value for each class."
        )


def _refuse_unclear(colours: list[Colour], masks: Sequence[RawMask]) -> None:
    if len(colours) > MAX_CLASSES:
        busiest = max(masks, key=lambda mask: len(mask.colours))
        raise SpiliftError(
            f"The masks hold {len(colours)} values, and the limit is {MAX_CLASSES} classes; "
            f"{busiest.name} has {len(busiest.colours)}. Use one value for each class, or merge "
            f'them in {STATEMENT}; foreground = "rest" makes them one class.'
        )
    if BLACK in colours and all(map(is_grey, colours)) and min(colours) < BLACK < max(colours):
        raise SpiliftError(
            f"The masks hold {value_name(min(colours))} as well as 0, so it is unclear which is "
            f"the background. Say so in {STATEMENT}, such as background = [{min(colours)[0]}, 0] "
            f"and foreground = {max(colours)[0]}."
        )


def _has_soft_edges(colours: set[Colour], solid: set[Colour]) -> bool:
    """Whether the colours that never fill a patch are blends of the others, or thin classes."""
    if _are_ids(colours):
        return False
    thin = colours - solid
    between_two_greys = len(solid) == 2 and all(
        is_grey(colour) and min(solid) < colour < max(solid) for colour in thin
    )
    return len(thin) > (1 if between_two_greys else _MAX_THIN_CLASSES)


def _dominant(solid: Counter[Colour], masks: Sequence[RawMask]) -> list[Colour]:
    """The colours that soft edges and JPEG ripple lie around."""
    colours: list[Colour] = []
    for colour, _ in solid.most_common():
        if all(gap(colour, kept) > RIPPLE for kept in colours):
            colours.append(colour)
    if len(colours) == 1:
        # Strokes too thin to fill a patch: their colour is the farthest from the ground.
        seen = {colour for mask in masks for colour in mask.colours}
        farthest = max(seen, key=lambda c: abs(np.array(c) - colours[0]).sum())
        if farthest != colours[0]:
            colours.append(farthest)
    return colours


def _of_small_objects(known: list[Colour], masks: Sequence[RawMask]) -> list[Colour]:
    """Classes that fill patches only at the files' own size, and would pass for soft edges."""
    patches = total(mask.patches for mask in masks)
    if len({colour for mask in masks for colour in mask.colours}) <= MAX_CLASSES:
        return []  # So few blends, once enlarged, fill patches as well as a class does.
    painted = sum(n for colour, n in patches.items() if gap(colour, known[0]) > RIPPLE)
    found: list[Colour] = []
    for colour, count in patches.most_common():
        if count < max(_SMALL_CLASS_SHARE * painted, _SMALL_CLASS_PIXELS * len(masks)):
            break
        if all(gap(colour, kept) > RIPPLE for kept in known + found):
            found.append(colour)
    return found


def _in_id_order(colours: list[Colour], masks: Sequence[RawMask]) -> list[Colour]:
    """Greys rise, a shared palette keeps its order, and other colours follow the background."""
    if all(map(is_grey, colours)):
        return sorted(colours)
    area = total(mask.solid for mask in masks)
    background = BLACK if BLACK in colours else max(colours, key=area.__getitem__)
    entries = {entry for mask in masks for entry in mask.palette.items()}
    index = dict(entries)
    shared = len(entries) == len(set(index.values())) == len(index) and set(colours) <= set(index)
    return sorted(colours, key=lambda c: (c != background, index[c] if shared else 0, c))
