"""From what a user types as DATA to a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_low

from spilift.datasets.benchmarks import load_carvana, load_idx, load_wbc
from spilift.datasets.dataset import SPLITS, Dataset
from spilift.datasets.folder import load_folder, load_image_folder, scene_shapes
from spilift.datasets.framing import Fit, Framing
from spilift.datasets.images import COLOUR
from spilift.datasets.layout import LABEL_FOLDERS
from spilift.datasets.matching import match_classes
from spilift.datasets.shapes import load_shapes
from spilift.datasets.stacks import ARRAY_SUFFIXES, TIFF_SUFFIXES
from spilift.errors import SpiliftError
from spilift.optics.sizes import Size, SizeLike

SPLIT_SEED = 42
_IDX = ("mnist", "fashion-mnist")
_IN_COLOUR = ("wbc", "carvana")
_LONG_SIDE, _SIDE_STEP = 128, 8
_WBC_LEVELS = ("level 0", "level 128", "level 255")

NAMED = (*_IDX, "wbc", "carvana", "shapes")


def is_named(data: str) -> bool:
    """One's own folder of images and masks wins over the dataset that it was named after."""
    labels = (Path(data, split, name) for split in ("", "train") for name in LABEL_FOLDERS)
    return data in NAMED and not any(folder.is_dir() for folder in labels)


def _load_named(name: str, framing: Framing, grey: str | None) -> Dataset:
    if grey == COLOUR and name not in _IN_COLOUR:
        raise SpiliftError(
            f"{name} is grey, and has no colour for several detectors. Use "
            f"{', '.join(_IN_COLOUR)} or a folder of colour images."
        )
    if name in _IDX:
        return load_idx(name, framing)
    if name == "wbc":
        return load_wbc(framing, grey or "clahe")
    if name == "carvana":
        return load_carvana(framing, COLOUR if grey == COLOUR else "luma")
    height, width = framing.size
    return load_shapes(height if height == width else framing.size)


def _own(data: str) -> Path:
    path = Path(data)
    if path.is_dir() or (path.is_file() and path.suffix.lower() in ARRAY_SUFFIXES | TIFF_SUFFIXES):
        return path
    raise SpiliftError(
        f"'{data}' is neither a folder nor a known dataset. Give a folder with images/ and "
        f"masks/, a .npz or .mat file with both, or one of: {', '.join(NAMED)}."
    )


def natural_size(data: str) -> Size:
    """The (H, W) that suits DATA: the long side 128, and the other by the median aspect ratio.

    >>> natural_size("wbc")
    (128, 128)
    """
    shapes = [] if is_named(data) else scene_shapes(_own(data))
    if not shapes:
        return _LONG_SIDE, _LONG_SIDE
    aspect = median_low(height / width for height, width in shapes)
    short = _SIDE_STEP * max(1, round(_LONG_SIDE * min(aspect, 1 / aspect) / _SIDE_STEP))
    return (short, _LONG_SIDE) if aspect < 1 else (_LONG_SIDE, short)


def load_dataset(
    data: str,
    size: SizeLike = 128,
    split_seed: int = SPLIT_SEED,
    group: str | None = None,
    with_masks: bool = True,
    *,
    fit: Fit = "stretch",
    grey: str | None = None,
) -> Dataset:
    """Scenes with masks, by name or from a folder.

    `size` is one side, or rows and columns. `fit` and `grey` are as for `read_scene`; without
    `grey`, `wbc` has the paper's `clahe` and all else `luma`. File names that give the same match
    to the regular expression `group` stay in one split.

    >>> load_dataset("wbc", (96, 128), grey="luma").test.images.shape  # doctest: +SKIP
    (60, 96, 128)
    """
    if not with_masks:
        return load_images(data, size, split_seed, fit=fit, grey=grey)
    if is_named(data):
        return _load_named(data, Framing.of(size, fit), grey)
    return load_folder(_own(data), Framing.of(size, fit), split_seed, group, grey or "luma")


def load_images(
    data: str,
    size: SizeLike = 128,
    split_seed: int = SPLIT_SEED,
    *,
    fit: Fit = "stretch",
    grey: str | None = None,
) -> Dataset:
    """Scenes alone, for the reconstruction probes."""
    framing = Framing.of(size, fit)
    if is_named(data) and data in _IDX:
        return load_idx(data, framing, whole=True)
    if is_named(data):
        return replace(_load_named(data, framing, grey), classes=())
    return load_image_folder(_own(data), framing, split_seed, grey or "luma")


def load_for_model(
    data: str,
    size: SizeLike,
    classes: Sequence[str],
    grey: str,
    *,
    split: str = "test",
    split_seed: int = SPLIT_SEED,
    group: str | None = None,
    fit: Fit = "stretch",
) -> Dataset:
    """DATA prepared as a model's training scenes were, with its class ids; or else a refusal.

    `classes` and `grey` are the model's; a model without classes gets scenes alone. Only `split`,
    which may be "all", is sure to hold scenes, so a folder of new data can be as small as one.

    >>> load_for_model("new", 128, model.classes, model.card.grey, split="all")  # doctest: +SKIP
    """
    framing = Framing.of(size, fit)
    if not is_named(data):
        if classes:
            return load_folder(_own(data), framing, split_seed, group, grey, classes, split)
        return load_image_folder(_own(data), framing, split_seed, grey, split)
    dataset = load_dataset(data, size, with_masks=bool(classes), fit=fit, grey=grey)
    if not classes:
        return dataset
    notes: list[str] = []
    values = _WBC_LEVELS if data == "wbc" else ()
    table = match_classes(data, dataset.classes, values, classes, notes)
    for masks in (getattr(dataset, name).masks for name in SPLITS):
        for mask in masks:
            mask[:] = table[mask]
    return replace(dataset, classes=tuple(classes), notes=tuple(notes))
