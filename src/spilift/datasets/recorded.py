"""The masks and photographs that go with a folder of recorded captures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spilift.datasets.dataset import SPLITS
from spilift.datasets.entries import Entry, list_pictures
from spilift.datasets.folder import with_all_splits
from spilift.datasets.images import decode_all, listing, scene_of, stack_scenes
from spilift.datasets.labelling import Masks, read_masks
from spilift.datasets.layout import LABEL_FOLDERS, child, outlines_in, split_child
from spilift.datasets.pairing import Pair, pair_up
from spilift.errors import SpiliftError
from spilift.optics.sizes import Size

PROFILE_FILE = "bench.toml"
_CAPTURES = "captures"


@dataclass(frozen=True)
class Labels:
    """One entry for each capture."""

    masks: np.ndarray
    """(n, H, W) uint8 class ids."""
    splits: tuple[str, ...]
    classes: tuple[str, ...]
    notes: tuple[str, ...]


def capture_places(root: Path) -> dict[str | None, Path]:
    """The captures/ folder, or the one file called so, of each split or else under None."""
    places: dict[str | None, Path] = {}
    for split in SPLITS:
        if source := _captures_in(split_child(root, split)):
            places[split] = source
    if not places and (source := _captures_in(root)):
        places[None] = source
    return places


def is_recorded(data: str) -> bool:
    return bool(capture_places(Path(data)))


def _captures_in(home: Path | None) -> Path | None:
    children = sorted(home.iterdir()) if home and home.is_dir() else []
    found = [path for path in children if path.stem.lower() == _CAPTURES]
    folders = [path for path in found if path.is_dir()]
    if not folders and len(found) > 1:
        raise SpiliftError(f"{listing(found, ' and ')} have the same name. Keep one.")
    return next(iter(folders + found), None)


def read_labels(
    root: Path,
    names: Mapping[str | None, Sequence[str]],
    size: Size,
    classes: Sequence[str] | None,
    split_seed: int,
    group: str | None,
    scored: str | None,
) -> Labels:
    """For the captures with these `names` in each of `capture_places`.

    The ids are those of a model's `classes`, if given. `scored` is as for `load_folder`.
    """
    notes, masks, given = list[str](), [], dict[str | None, list[Pair]]()
    for split, source in capture_places(root).items():
        found = _masks_in(source.parent, names[split], size, classes)
        classes, given[split] = found.classes, []
        masks.append(found.ids)
        notes += found.notes
        for name in names[split]:
            path = source / f"{name}.capture"
            given[split].append(Pair(Entry(path, name, part=path.stem), None))
    splits = with_all_splits(root, given, split_seed, group, scored, notes)
    split_of = {pair.scene: split for split, pairs in splits.items() for pair in pairs}
    in_order = tuple(split_of[pair.scene] for pairs in given.values() for pair in pairs)
    return Labels(np.concatenate(masks), in_order, tuple(classes or ()), tuple(notes))


def _masks_in(home: Path, names: Sequence[str], size: Size, classes: Sequence[str] | None) -> Masks:
    sources = [child(home, name) for name in LABEL_FOLDERS]
    images = child(home, "images")
    if images and images.is_dir() and outlines_in(images, home):
        sources.append(images)  # Labelling programs save beside the pictures.
    source = next(filter(None, sources), None)
    if source is None:
        raise SpiliftError(
            f"{home} has captures, but no masks. Put one for each capture in masks/. If you have "
            f"no photographs to draw them on, `spilift pictures {home}` makes some."
        )
    return read_masks(source, size, names, classes=classes)


def read_photographs(
    root: Path, names: Mapping[str | None, Sequence[str]], size: Size, grey: str
) -> np.ndarray | None:
    """(n, H, W), from the images/ beside each split's captures; None unless all have one."""
    entries = []
    for split, source in capture_places(root).items():
        folder = child(source.parent, "images")
        pictures = list_pictures(folder, "images") if folder else []
        if not pictures:
            return None
        captures = [Entry(Path(name), name) for name in names[split]]
        pairs = pair_up(captures, pictures, set(), [], ("capture", "image"))
        entries += [picture for _, picture in pairs if picture]
    if len(entries) < sum(map(len, names.values())):
        return None
    scenes = decode_all(lambda e: scene_of(e.open(), e.path, size, grey, "stretch"), entries)
    return stack_scenes(scenes, len(entries), size)
