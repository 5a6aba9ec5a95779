"""From the masks of a folder to class ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spilift.datasets.classes import as_stored, inferred_legend
from spilift.datasets.entries import Entry, counting_order
from spilift.datasets.framing import Fit, Framing
from spilift.datasets.images import decode_all, listing
from spilift.datasets.layout import labels_in
from spilift.datasets.legend import STATEMENT, Legend, legend_of_outlines, stated_legend
from spilift.datasets.masks import RawMask, raw_mask
from spilift.datasets.matching import match_classes
from spilift.datasets.pairing import listed_as_empty, pair_up
from spilift.errors import SpiliftError
from spilift.optics.sizes import SizeLike


@dataclass(frozen=True)
class Masks:
    names: tuple[str, ...]
    ids: np.ndarray
    """(n, H, W) uint8."""
    classes: tuple[str, ...]
    """Names by class id, background first."""
    notes: tuple[str, ...]
    """What was guessed, or is suspect."""


def read_masks(
    source: Path,
    size: SizeLike,
    names: Sequence[str] | None = None,
    *,
    fit: Fit = "stretch",
    classes: Sequence[str] | None = None,
) -> Masks:
    """Masks without their scenes, from a folder or one file, in any form that a dataset's may have.

    With `names`, such as the stems of captures, there is one mask for each, in that order; a
    single stack is taken in their counting order. With a model's `classes`, the ids are its ids.

    >>> read_masks(Path("bench/masks"), 64, ["s1", "s2"]).ids.shape  # doctest: +SKIP
    (2, 64, 64)
    """
    framing, notes = Framing.of(size, fit), list[str]()
    if not source.exists():
        raise SpiliftError(f"{source} does not exist. Give a folder of masks, or one file of them.")
    labels = labels_in(source, source.parent)
    if not labels:
        raise SpiliftError(f"{source} holds no masks, and no LabelMe, COCO or YOLO labels.")
    chosen: Sequence[Entry | None]
    if names is None:
        chosen = labels = sorted(labels, key=lambda label: counting_order(label.name))
        names = [
            f"{e.name or e.path.stem}:{e.page}" if e.page else e.name or e.path.stem for e in labels
        ]
    else:
        scenes = [Entry(Path(name), name) for name in names]
        empty = listed_as_empty(source, source.parent)
        chosen = [mask for _, mask in pair_up(scenes, labels, empty, notes, ("capture", "mask"))]

    def decode(entry: Entry | None) -> RawMask | None:
        if entry is None:
            return None
        mask = entry.open()
        shape = framing.size if "any_shape" in mask.info else (mask.height, mask.width)
        return raw_mask(mask, str(entry), framing.inner(shape))

    raw = list(decode_all(decode, chosen))
    ids, found = label_masks(raw, framing, [source, source.parent], classes, notes)
    return Masks(tuple(names), ids, found, tuple(notes))


def label_masks(
    masks: Sequence[RawMask | None],
    framing: Framing,
    folders: Sequence[Path],
    model_classes: Sequence[str] | None,
    notes: list[str],
) -> tuple[np.ndarray, tuple[str, ...]]:
    """(n, H, W) class ids, and the name of each class. None is a scene without an object.

    A statement of the classes is looked for in `folders`, of which the first names the data.
    """
    present = as_stored([mask for mask in masks if mask], notes)
    legend = _legend(present, folders, model_classes or (), notes)
    if model_classes is not None:
        table = match_classes(str(folders[0]), legend.names, legend.values, model_classes, notes)
    elif len(legend.names) > 1:
        table = np.arange(len(legend.names), dtype=np.uint8)
    else:
        raise SpiliftError(
            f"Every mask holds only {listing(legend.values or legend.names)}, so there is "
            f"nothing to learn. Check the masks, such as {present[0].name}."
        )
    labelled = np.zeros((len(masks), *framing.size), np.uint8)
    positions = (index for index, mask in enumerate(masks) if mask)
    for index, mask in zip(positions, present, strict=True):
        labelled[index] = framing.mask(table[legend.ids(mask)], mask.inner)
    return labelled, tuple(model_classes or legend.names)


def _legend(
    masks: Sequence[RawMask], folders: Sequence[Path], known: Sequence[str], notes: list[str]
) -> Legend:
    if not masks:
        raise SpiliftError(f"Every scene of {folders[0]} is marked as empty. Label some objects.")
    drawn = [mask for mask in masks if mask.labels is not None]
    if 0 < len(drawn) < len(masks):
        painted = next(mask for mask in masks if mask.labels is None)
        raise SpiliftError(
            f"{drawn[0].name} holds outlines with labels, but {painted.name} is a picture. "
            "Give every split its masks in one form."
        )
    for folder in folders:
        if (folder / STATEMENT).is_file():
            return stated_legend(folder / STATEMENT, masks)
    if drawn:
        return legend_of_outlines(masks)
    return inferred_legend(masks, known, notes)
