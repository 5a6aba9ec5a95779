"""From what a user types as DATA to a dataset."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from spilift.datasets.benchmarks import load_carvana, load_idx, load_wbc
from spilift.datasets.dataset import Dataset
from spilift.datasets.folder import load_folder, load_image_folder
from spilift.datasets.shapes import load_shapes
from spilift.errors import SpiliftError
from spilift.optics.acquisition import check_side

SPLIT_SEED = 42
_IDX = ("mnist", "fashion-mnist")

NAMED: dict[str, Callable[[int], Dataset]] = {
    **{name: partial(load_idx, name) for name in _IDX},
    "wbc": load_wbc,
    "carvana": load_carvana,
    "shapes": load_shapes,
}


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


def load_dataset(
    data: str,
    size: int = 128,
    split_seed: int = SPLIT_SEED,
    group: str | None = None,
    with_masks: bool = True,
) -> Dataset:
    """Scenes with masks, by name or from a folder."""
    check_side(size)
    if not with_masks:
        return load_images(data, size, split_seed)
    if is_named(data):
        return NAMED[data](size)
    return load_folder(_folder(data), size, split_seed, group)


def load_images(data: str, size: int = 128, split_seed: int = SPLIT_SEED) -> Dataset:
    """Scenes alone, for the reconstruction probes."""
    check_side(size)
    if is_named(data) and data in _IDX:
        return load_idx(data, size, whole=True)
    if is_named(data):
        return replace(NAMED[data](size), classes=())
    return load_image_folder(_folder(data), size, split_seed)
