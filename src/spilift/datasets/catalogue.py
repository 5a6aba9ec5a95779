"""From what a user types as DATA to a dataset."""

from dataclasses import replace
from pathlib import Path
from statistics import median_low

from spilift.datasets.benchmarks import load_carvana, load_idx, load_wbc
from spilift.datasets.dataset import Dataset
from spilift.datasets.folder import load_folder, load_image_folder, scene_shapes
from spilift.datasets.framing import Fit, Framing
from spilift.datasets.shapes import load_shapes
from spilift.errors import SpiliftError
from spilift.optics.sizes import Size, SizeLike

SPLIT_SEED = 42
_IDX = ("mnist", "fashion-mnist")

_LONG_SIDE, _SIDE_STEP = 128, 8

NAMED = (*_IDX, "wbc", "carvana", "shapes")


def _load_named(name: str, framing: Framing, grey: str | None) -> Dataset:
    if name in _IDX:
        return load_idx(name, framing)
    if name == "wbc":
        return load_wbc(framing, grey or "clahe")
    if name == "carvana":
        return load_carvana(framing)
    height, width = framing.size
    return load_shapes(height if height == width else framing.size)


def is_named(data: str) -> bool:
    """One's own folder of images and masks wins over the dataset that it was named after."""
    return data in NAMED and not any(Path(data, sub).is_dir() for sub in ("masks", "train/masks"))


def _folder(data: str) -> Path:
    if not Path(data).is_dir():
        raise SpiliftError(
            f"'{data}' is neither a folder nor a known dataset. Give a folder with images/ and "
            f"masks/, or one of: {', '.join(NAMED)}."
        )
    return Path(data)


def natural_size(data: str) -> Size:
    """The (H, W) that suits DATA: the long side 128, and the other by the median aspect ratio."""
    shapes = [] if is_named(data) else scene_shapes(_folder(data))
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
    """Scenes with masks, by name or from a folder."""
    framing = Framing.of(size, fit)
    if not with_masks:
        return load_images(data, size, split_seed, fit=fit, grey=grey)
    if is_named(data):
        return _load_named(data, framing, grey)
    return load_folder(_folder(data), framing, split_seed, group)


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
    return load_image_folder(_folder(data), framing, split_seed)
