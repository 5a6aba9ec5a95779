"""A user's own folder: finding the pairs, and splitting them."""

import hashlib
import random
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from spilift.datasets.dataset import SPLITS, Dataset, Split
from spilift.datasets.framing import Framing
from spilift.datasets.images import (
    SUFFIXES,
    decode_all,
    decode_pairs,
    listing,
    open_image,
    read_scene,
    scene_of,
    shape_in_header,
    stack_scenes,
)
from spilift.datasets.masks import RawMask, label_masks, raw_mask
from spilift.errors import SpiliftError
from spilift.optics.sizes import Size

HELD_OUT_SHARE = 0.15
_SPLIT_FOLDERS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_NOT_PICTURES = frozenset({".txt", ".md", ".csv", ".json", ".xml", ".ini", ".db"})

Pair = tuple[Path, Path]


def load_folder(root: Path, framing: Framing, seed: int, group: str | None) -> Dataset:
    given = _given_splits(root)
    if given:
        splits = {name: _pairs(*folders) for name, folders in given.items()}
        if "train" not in splits:
            raise SpiliftError(f"{root} has {listing(list(splits))} but no train folder. Add it.")
    else:
        splits = {"train": _pairs(*_image_and_mask_folders(root))}
    missing = [name for name in ("test", "val") if name not in splits]
    splits |= _hold_out(splits["train"], missing, seed, group)

    def decode(pair: Pair) -> tuple[np.ndarray, RawMask]:
        image, mask = map(open_image, pair)
        if abs(image.width * mask.height / (image.height * mask.width) - 1) > 0.02:
            raise SpiliftError(
                f"{pair[0]} is {image.width}x{image.height} but its mask is "
                f"{mask.width}x{mask.height}. They must show the same view."
            )
        scene = scene_of(image, pair[0], framing.size, fit=framing.fit)
        return scene, raw_mask(mask, pair[1], framing.inner((image.height, image.width)))

    pairs = [pair for name in SPLITS for pair in splits[name]]
    images, raw_masks = decode_pairs(decode, pairs, framing.size)
    masks, classes = label_masks(raw_masks, framing)
    parts, start = [], 0
    for name in SPLITS:
        part = slice(start, start := start + len(splits[name]))
        names = tuple(image.relative_to(root).as_posix() for image, _ in pairs[part])
        parts.append(Split(names, images[part], masks[part]))
    return Dataset(str(root), parts[0], parts[1], parts[2], classes)


def load_image_folder(root: Path, framing: Framing, seed: int) -> Dataset:
    """Images without masks, split as the paper splits CelebA: sorted, shuffled, a tenth to test."""
    files = _pictures(_child(root, "images") or root)
    if len(files) < 3:
        raise SpiliftError(f"{root} holds {len(files)} images. At least 3 are needed.")
    random.Random(seed).shuffle(files)
    test_from = int(0.9 * len(files))
    val_from = test_from - min(1000, max(1, test_from // 10))
    names = tuple(path.relative_to(root).as_posix() for path in files)
    scenes = decode_all(lambda path: read_scene(path, framing.size, fit=framing.fit), files)
    images = stack_scenes(scenes, len(files), framing.size)
    parts = slice(val_from), slice(val_from, test_from), slice(test_from, None)
    train, val, test = (Split(names[part], images[part]) for part in parts)
    return Dataset(str(root), train, val, test)


def scene_shapes(root: Path) -> list[Size]:
    """Rows and columns of the folder's scenes, from their headers."""
    folders = [images for images, _ in _given_splits(root).values()]
    files = [
        path for folder in folders or [_child(root, "images") or root] for path in _pictures(folder)
    ]
    return list(filter(None, map(shape_in_header, files)))


def _child(folder: Path | None, *names: str) -> Path | None:
    children = sorted(folder.iterdir()) if folder else []
    return next((c for c in children if c.name.lower() in names and c.is_dir()), None)


def _image_and_mask_folders(folder: Path) -> Pair:
    images, masks = _child(folder, "images"), _child(folder, "masks")
    if images is None or masks is None:
        raise SpiliftError(
            f"{folder} has no {'images' if images is None else 'masks'} folder. It needs images/ "
            "and masks/, or train/, val/ and test/ that each hold those two."
        )
    return images, masks


def _given_splits(root: Path) -> dict[str, Pair]:
    """Both layouts in use: train/images/ and images/train/."""
    given = {}
    for split, names in _SPLIT_FOLDERS.items():
        if folder := _child(root, *names):
            given[split] = _image_and_mask_folders(folder)
        elif images := _child(_child(root, "images"), *names):
            masks = _image_and_mask_folders(root)[1]
            given[split] = images, _child(masks, *names) or masks / images.name
    if given and (top := _child(root, "images")):
        claimed = [images for images, _ in given.values()]
        if strays := [p for p in _pictures(top) if not any(map(p.is_relative_to, claimed))]:
            raise SpiliftError(f"These images are in no split: {listing(strays)}. Move them.")
    return given


def _pictures(folder: Path) -> list[Path]:
    """Every image under a folder. Hidden files and notes aside, anything else is an error."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if not path.is_dir()
        and path.suffix.lower() not in _NOT_PICTURES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if unknown := [path for path in files if path.suffix.lower() not in SUFFIXES]:
        raise SpiliftError(
            f"Not PNG, JPEG, TIFF, BMP or GIF: {listing(unknown)}. Convert or move them."
        )
    return files


def _by_name(folder: Path) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in _pictures(folder):
        name = path.relative_to(folder).with_suffix("").as_posix().casefold()
        if named.setdefault(name, path) != path:
            raise SpiliftError(f"{named[name]} and {path} have the same name. Keep one.")
    return named


def _pairs(image_folder: Path, mask_folder: Path) -> list[Pair]:
    images, masks = _by_name(image_folder), _by_name(mask_folder)
    if not images:
        raise SpiliftError(f"{image_folder} holds no images. Put the scenes there.")
    pairs, problems = [], []
    for name, image in images.items():
        if mask := masks.pop(name, None) or masks.pop(f"{name}_mask", None):
            pairs.append((image, mask))
        else:
            problems.append(f"{image} has no mask")
    problems += [f"{mask} has no image" for mask in masks.values()]
    if problems:
        raise SpiliftError(
            f"{listing(problems, '; ')}. Each image NAME needs one mask, NAME or NAME_mask."
        )
    return pairs


def _group_of(image: Path, pattern: str | None) -> str:
    if pattern is None:
        return image.stem
    try:
        match = re.search(pattern, image.stem) or re.search(pattern, image.parent.name + "/")
    except re.error as error:
        raise SpiliftError(f"The group '{pattern}' is no regular expression: {error}.") from error
    if match is None:
        raise SpiliftError(f"The group pattern '{pattern}' does not match {image}. Widen it.")
    return match.group(1 if match.groups() else 0)


def _hold_out(
    pairs: Sequence[Pair], wanted: Sequence[str], seed: int, group: str | None
) -> Mapping[str, list[Pair]]:
    """Move whole groups from training into the wanted splits.

    Groups are ranked by a hash, not shuffled, so adding files leaves the rest where they were,
    but for a few at the boundaries. A shuffle would put old training scenes into the test split.
    """
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(_group_of(pair[0], group), []).append(pair)
    if len(groups) <= len(wanted):
        raise SpiliftError(
            f"There are only {len(groups)} {'groups' if group else 'scenes'}, too few to make "
            f"train, {' and '.join(wanted)}. Add more."
        )
    queue = sorted(groups, key=lambda name: hashlib.sha256(f"{seed}:{name}".encode()).digest())
    splits: dict[str, list[Pair]] = {}
    for done, split in enumerate(wanted):
        splits[split] = groups[queue.pop(0)]
        while len(splits[split]) < round(HELD_OUT_SHARE * len(pairs)) and (
            len(queue) > len(wanted) - done
        ):
            splits[split] += groups[queue.pop(0)]
    splits["train"] = [pair for name in queue for pair in groups[name]]
    return {split: sorted(members) for split, members in splits.items()}
