"""Which class each value of a folder's masks stands for, and how a user states that."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import ImageColor

from spilift.datasets.dataset import BINARY
from spilift.datasets.images import listing, reading
from spilift.datasets.masks import BLACK, OPAQUE_BLACK, Colour, RawMask, value_name
from spilift.errors import SpiliftError

STATEMENT = "classes.toml"
MAX_CLASSES = 32
RIPPLE = 40
"""JPEG and soft edges leave patches up to this far from the value that was meant."""
LIKE_NEIGHBOURS = -1
"""In place of an id: each such pixel takes the class of the nearest other one."""
_REST = "rest"
_BACKGROUND_LABELS = ("background", "_background_", "__background__")


@dataclass(frozen=True)
class Legend:
    names: tuple[str, ...]
    anchors: Mapping[Colour, int]
    """A pixel takes the id of the nearest of these colours."""
    exact: Mapping[Colour, int] = field(default_factory=dict)
    """Ids for these very colours, which draw no others to them."""
    rest: int | None = None
    """The id of every colour that is no anchor."""
    labels: Mapping[str, int] = field(default_factory=dict)
    """Ids by the lower-case label of an outline."""
    values: tuple[str, ...] = ()
    """The name of each class's value, where the classes were inferred from values."""

    def ids(self, mask: RawMask) -> np.ndarray:
        """(rows, columns) uint8."""
        if mask.labels is not None:
            by_level = [0, *(self._id_of_label(label.name) for label in mask.labels)]
            table = [by_level[colour[0]] for colour in mask.colours]
        else:
            table = self._ids_of_colours(mask.colours)
        ids = np.array(table, np.int8)[mask.indices()]
        unknown = ids == LIKE_NEIGHBOURS
        if unknown.any():
            from scipy.ndimage import distance_transform_edt

            nearest = distance_transform_edt(unknown, return_distances=False, return_indices=True)
            ids = ids[tuple(nearest)].clip(0)
        return ids.astype(np.uint8)

    def _id_of_label(self, name: str) -> int:
        if name.casefold() in _BACKGROUND_LABELS:
            return self.labels.get(name.casefold(), 0)
        return self.labels.get(name.casefold(), self.rest or 0)

    def _ids_of_colours(self, colours: list[Colour]) -> list[int]:
        if self.rest is not None:
            return [self.anchors.get(colour, self.rest) for colour in colours]
        distances = ((np.array(colours)[:, None] - np.array(list(self.anchors))) ** 2).sum(axis=2)
        nearest = np.array(list(self.anchors.values()))[distances.argmin(axis=1)]
        return [self.exact.get(c, near) for c, near in zip(colours, nearest.tolist(), strict=True)]


def gap(one: Colour, other: Colour) -> int:
    return max(abs(a - b) for a, b in zip(one, other, strict=True))


def _object_labels(masks: Sequence[RawMask]) -> dict[str, str]:
    """Each label by its lower case, in the order of classes."""
    spelled: dict[str, str] = {}
    for label in sorted({label for mask in masks for label in mask.labels or []}):
        if label.name.casefold() not in _BACKGROUND_LABELS:
            spelled.setdefault(label.name.casefold(), label.name)
    return spelled


def legend_of_outlines(masks: Sequence[RawMask]) -> Legend:
    spelled = _object_labels(masks)
    if len(spelled) >= MAX_CLASSES:
        raise SpiliftError(
            f"The outlines have {len(spelled)} labels, such as {listing(list(spelled), most=3)}, "
            f"and the limit is {MAX_CLASSES} classes. Merge them in {STATEMENT}; "
            f'foreground = "{_REST}" makes them one class.'
        )
    ids = {label: index for index, label in enumerate(spelled, 1)}
    return Legend((BINARY[0], *spelled.values()), {}, labels=ids)


def stated_legend(path: Path, masks: Sequence[RawMask]) -> Legend:
    """From lines such as `nucleus = 255`, `road = "#ff0000"` or `cell = ["Cell", "cel"]`."""
    drawn = masks[0].labels is not None
    has_black_paint = any(OPAQUE_BLACK in mask.colours for mask in masks)
    ids: dict[Colour | str, int] = {}
    with reading(path):
        stated = tomllib.loads(path.read_text("utf-8-sig"))
        names = (BINARY[0], *(name for name in stated if name != BINARY[0]))
        if not 2 <= len(names) <= MAX_CLASSES:
            raise ValueError(f"it must name from 1 to {MAX_CLASSES - 1} classes but the background")
        for name, given in stated.items():
            for value in given if isinstance(given, list) else [given]:
                key = _stated_value(value, drawn, has_black_paint)
                if ids.setdefault(key, names.index(name)) != names.index(name):
                    raise ValueError(f"it gives {value} to two classes; keep one")
    rest = ids.pop(_REST, None)
    labels = {key: index for key, index in ids.items() if isinstance(key, str)}
    anchors = {key: index for key, index in ids.items() if not isinstance(key, str)}
    if BINARY[0] not in stated or has_black_paint:
        anchors.setdefault(BLACK, 0)
    if rest is None and (unlisted := _unlisted(masks, labels, anchors)):
        raise SpiliftError(
            f"{path} does not list {listing(unlisted)}. Give each to a class, or give one class "
            f'the value "{_REST}".'
        )
    return Legend(names, anchors, rest=rest, labels=labels)


def _stated_value(value: object, drawn: bool, has_black_paint: bool) -> Colour | str:
    if value == _REST:
        return _REST
    if drawn and isinstance(value, str):
        return value.strip().casefold()
    if drawn:
        raise ValueError(f"{value} is no label; give the labels of the outlines in quotes")
    if isinstance(value, int):
        return value, value, value
    if isinstance(value, str) and value.startswith("#"):
        red, green, blue = ImageColor.getrgb(value)[:3]
        return (
            OPAQUE_BLACK if has_black_paint and (red, green, blue) == BLACK else (red, green, blue)
        )
    raise ValueError(
        f'{value} is no value; give a level such as 255, or a colour such as "#ff0000"'
    )


def _unlisted(
    masks: Sequence[RawMask], labels: Mapping[str, int], anchors: Mapping[Colour, int]
) -> list[str]:
    """Soft edges, ripple and stray pixels need no line of their own."""
    unlisted = [name for key, name in _object_labels(masks).items() if key not in labels]
    spacing = min((gap(a, b) for a in anchors for b in anchors if a != b), default=0)
    seen: dict[Colour, str] = {}
    for mask in masks:
        if mask.labels is None:
            seen |= dict.fromkeys(mask.patches if spacing > RIPPLE else mask.colours, mask.name)
    tolerance = RIPPLE if spacing > RIPPLE else 0
    for colour, name in sorted(seen.items()):
        if all(gap(colour, anchor) > tolerance for anchor in anchors):
            unlisted.append(f"{value_name(colour)} (in {name})")
    return unlisted
