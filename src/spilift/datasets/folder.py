"""A user's own folder, or one file of arrays, as a dataset."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spilift.datasets.alignment import Laid, aligned, lay_mask
from spilift.datasets.dataset import SPLITS, Dataset, Split
from spilift.datasets.entries import Entry, list_pictures
from spilift.datasets.framing import Framing
from spilift.datasets.images import (
    decode_all,
    decode_pairs,
    is_deep,
    is_signed,
    listing,
    scene_of,
    shape_in_header,
    stack_scenes,
)
from spilift.datasets.labelling import label_masks
from spilift.datasets.layout import any_labels, child, find_labels, find_places
from spilift.datasets.pairing import Pair, listed_as_empty, pages_as_bands, pair_up
from spilift.datasets.splits import hold_out
from spilift.datasets.suspects import leaks, suspects
from spilift.errors import SpiliftError
from spilift.optics.sizes import Size


def load_folder(
    root: Path,
    framing: Framing,
    seed: int,
    group: str | None,
    grey: str,
    classes: Sequence[str] | None = None,
    scored: str | None = None,
) -> Dataset:
    """`scored` is the split that will be evaluated, or "all"; the others may then be empty."""
    notes: list[str] = []
    splits = with_all_splits(root, _given_splits(root, notes), seed, group, scored, notes)
    signed = []

    def decode(pair: Pair) -> tuple[np.ndarray, Laid | None]:
        image = pair.scene.open()
        scene = scene_of(image, pair.scene.path, framing.size, grey, framing.fit)
        if is_deep(image) and is_signed(np.asarray(image)):
            signed.append(str(pair.scene))
        return scene, lay_mask(image, pair.scene, pair.mask, framing) if pair.mask else None

    pairs = [pair for name in SPLITS for pair in splits.get(name, [])]
    images, laid = decode_pairs(decode, pairs, framing.size)
    if signed:
        notes.append(
            "These scenes have negative pixels, so the lowest value of each was taken as black: "
            f"{listing(sorted(signed), most=3)}."
        )
    masks, names = label_masks(aligned(laid, notes), framing, [root, _base(root)], classes, notes)
    parts, start = [], 0
    for name in SPLITS:
        part = slice(start, start := start + len(splits.get(name, [])))
        scenes = tuple(_name(scene, root) for scene, _ in pairs[part])
        parts.append(Split(scenes, images[part], masks[part]))
    dataset = Dataset(str(root), parts[0], parts[1], parts[2], names, grey)
    return replace(dataset, notes=(*notes, *suspects(dataset, for_training=scored is None)))


def load_unmasked(
    root: Path, framing: Framing, seed: int, group: str | None, grey: str, scored: str | None
) -> Dataset:
    """Scenes alone, split as `load_folder` splits them."""
    given, notes = {}, list[str]()
    for place in find_places(root):
        if any_labels(place):
            raise SpiliftError(f"{place.home} has masks, but another split has none. Add them.")
        given[place.split] = [Pair(scene, None) for scene in list_pictures(place.scenes, "images")]
        if not given[place.split]:
            raise SpiliftError(f"{place.scenes} holds no images. Put the scenes there.")
    splits = with_all_splits(root, given, seed, group, scored, notes)
    train, val, test = (
        _scenes_alone([scene for scene, _ in splits.get(name, [])], root, framing, grey)
        for name in SPLITS
    )
    dataset = Dataset(str(root), train, val, test, grey=grey)
    return replace(dataset, notes=(*notes, *leaks(dataset)))


def _scenes_alone(entries: Sequence[Entry], root: Path, framing: Framing, grey: str) -> Split:
    scenes = decode_all(
        lambda e: scene_of(e.open(), e.path, framing.size, grey, framing.fit), entries
    )
    images = stack_scenes(scenes, len(entries), framing.size)
    return Split(tuple(_name(entry, root) for entry in entries), images)


def _base(root: Path) -> Path:
    return root if root.is_dir() else root.parent


def _name(scene: Entry, root: Path) -> str:
    return scene.path.relative_to(_base(root)).as_posix() + scene.place


def _given_splits(root: Path, notes: list[str]) -> dict[str | None, list[Pair]]:
    """Under None, if the folder has no splits."""
    splits, listed = {}, set()
    for place in find_places(root):
        labels, scenes = find_labels(place), list_pictures(place.scenes, "images")
        if not scenes:
            raise SpiliftError(f"{place.scenes} holds no images. Put the scenes there.")
        scenes = pages_as_bands(scenes, labels)
        empty = listed_as_empty(root, place.home, place.scenes, labels[0].path.parent)
        splits[place.split] = pair_up(scenes, labels, empty, notes)
        listed |= set(labels)
    if unused := listed - {mask for pairs in splits.values() for _, mask in pairs}:
        missing = listing(sorted(map(str, unused)), most=8)
        notes.append(f"These labels have no image, and were passed over: {missing}.")
    return splits


def with_all_splits(
    root: Path,
    given: Mapping[str | None, list[Pair]],
    seed: int,
    group: str | None,
    scored: str | None,
    notes: list[str],
) -> Mapping[str, list[Pair]]:
    splits = {name or "train": pairs for name, pairs in given.items()}
    if "train" not in splits:
        if scored == "all" or scored in splits:
            return splits
        raise SpiliftError(f"{root} has {listing(list(splits))} but no train folder. Add it.")
    missing = [name for name in ("test", "val") if name not in splits]
    try:
        return splits | dict(hold_out(splits["train"], missing, seed, group, notes))
    except SpiliftError:
        if scored in (None, "train", *missing):
            raise
        # New data need not be enough to train on, nor be named as the training's groups were.
        return splits


def load_image_folder(
    root: Path, framing: Framing, seed: int, grey: str, scored: str | None = None
) -> Dataset:
    """Images without masks, split as the paper splits CelebA: sorted, shuffled, a tenth to test."""
    entries = list_pictures(child(root, "images") or root, "images")
    fewest = 1 if scored == "all" else len(SPLITS)
    if len(entries) < fewest:
        raise SpiliftError(f"{root} holds {len(entries)} images. At least {fewest} are needed.")
    random.Random(seed).shuffle(entries)
    test_from = int(0.9 * len(entries))
    val_from = max(0, test_from - min(1000, max(1, test_from // 10)))
    whole = _scenes_alone(entries, root, framing, grey)
    parts = slice(val_from), slice(val_from, test_from), slice(test_from, None)
    train, val, test = (Split(whole.names[part], whole.images[part]) for part in parts)
    return Dataset(str(root), train, val, test, grey=grey)


def scene_shapes(root: Path) -> list[Size]:
    """Rows and columns of the folder's scenes, from their headers."""
    scenes = [e for place in find_places(root) for e in list_pictures(place.scenes, "images")]
    return list(filter(None, (scene.shape or shape_in_header(scene.path) for scene in scenes)))
