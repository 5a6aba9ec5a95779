"""Where in a user's folder the scenes and the labels of each split are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from spilift.datasets.annotations import json_entries, yolo_entries
from spilift.datasets.entries import Entry, files_below, is_picture, list_pictures
from spilift.datasets.images import listing
from spilift.datasets.stacks import ARRAY_SUFFIXES, TIFF_SUFFIXES, names_its_masks
from spilift.errors import SpiliftError

LABEL_FOLDERS = ("masks", "labels", "annotations")
_SPLIT_NAMES = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}
_YEAR = r"(20\d\d)?"
"""COCO's folders are called train2017 and so on."""


class NoMasks(SpiliftError):
    """A folder has none in any form. Its scenes may still have labels."""


@dataclass(frozen=True)
class Place:
    """The scenes of one split, or of a folder that has none."""

    root: Path
    home: Path
    """The folder that holds images/ and masks/: the root, or a split's own."""
    scenes: Path
    split: str | None = None


def child(folder: Path | None, pattern: str) -> Path | None:
    """The subfolder of that name, in any case, or else the stack."""
    children = sorted(folder.iterdir()) if folder and folder.is_dir() else []
    folders = [c for c in children if re.fullmatch(pattern, c.name.lower()) and c.is_dir()]
    stacks = [
        c
        for c in children
        if re.fullmatch(pattern, c.stem.lower())
        and c.suffix.lower() in ARRAY_SUFFIXES | TIFF_SUFFIXES
    ]
    if not folders and len(stacks) > 1:
        raise SpiliftError(f"{listing(stacks, ' and ')} have the same name. Keep one.")
    return next(iter(folders + stacks), None)


def split_child(folder: Path | None, split: str) -> Path | None:
    return child(folder, _SPLIT_NAMES[split]) or child(folder, f"({_SPLIT_NAMES[split]}){_YEAR}")


def find_places(root: Path) -> list[Place]:
    """Both layouts in use: train/images/ and images/train/."""
    top, places = child(root, "images"), []
    for split in _SPLIT_NAMES:
        home = split_child(root, split)
        if home and (home.is_dir() or not top):
            places.append(Place(root, home, child(home, "images") or home, split))
        elif (scenes := split_child(top, split)) and scenes.is_dir():
            places.append(Place(root, root, scenes, split))
    if not places:
        return [Place(root, root, top or root)]
    if top and top.is_dir():
        claimed = [place.scenes for place in places]
        pictures = filter(is_picture, files_below(top))
        if strays := [path for path in pictures if not any(map(path.is_relative_to, claimed))]:
            raise SpiliftError(f"These images are in no split: {listing(strays)}. Move them.")
    return places


def find_labels(place: Place) -> list[Entry]:
    """From the first source that has any, so that masks/ wins over the outlines it came from."""
    if place.scenes == place.home:
        for source in filter(None, (child(place.home, name) for name in LABEL_FOLDERS)):
            if source.is_file() or any(map(is_picture, files_below(source))):
                raise SpiliftError(f"{place.home} has no images folder. Put the scenes in images/.")
    if labels := any_labels(place):
        return labels
    raise NoMasks(
        f"{place.home} has no masks folder, and no LabelMe, COCO or YOLO labels. It needs images/ "
        "and masks/, or train/, val/ and test/ that each hold those two."
    )


def any_labels(place: Place) -> list[Entry]:
    return next(filter(None, _candidates(place)), [])


def _candidates(place: Place) -> Iterator[list[Entry]]:
    if place.home.is_file():
        yield _masks_beside_scenes(place.home)
        return
    for name in LABEL_FOLDERS:
        source = child(place.home, name)
        if source and place.split and place.home == place.root:
            source = split_child(source, place.split)
        if source:
            yield labels_in(source, place.root)
    if place.scenes.is_dir():
        yield outlines_in(place.scenes, place.root)
    for folder in (place.home, child(place.root, "annotations"), place.root):
        if folder and folder.is_dir():
            yield json_entries(_json_of_split(folder, place.split), folder)
    yield _masks_beside_scenes(place.scenes)


def _masks_beside_scenes(source: Path) -> list[Entry]:
    """Without a variable that is called so, the scenes would be taken for their own masks."""
    files = list(filter(is_picture, files_below(source))) if source.is_dir() else [source]
    if all(path.suffix.lower() in (".npz", ".mat") and names_its_masks(path) for path in files):
        return list_pictures(source, "masks")
    return []


def _json_of_split(folder: Path, split: str | None) -> list[Path]:
    """instances_val.json alone where there is one, since two splits may use one file name."""
    files = [p for p in sorted(folder.glob("*.[jJ][sS][oO][nN]")) if not p.name.startswith(".")]
    if split is None:
        return files
    word = re.compile(f"(?<![a-z])({_SPLIT_NAMES[split]})(?![a-z])")
    return [path for path in files if word.search(path.stem.lower())] or files


def labels_in(source: Path, root: Path) -> list[Entry]:
    """The masks of a folder or a file, in whichever form they are."""
    if source.is_dir() and source.name.lower() == "images":
        return outlines_in(source, root)
    if source.is_dir():
        return list_pictures(source, "masks") or outlines_in(source, root)
    if source.suffix.lower() == ".json":
        return json_entries([source], source.parent)
    return list_pictures(source, "masks")


def outlines_in(folder: Path, root: Path) -> list[Entry]:
    files = [path for path in files_below(folder) if path.suffix.lower() == ".json"]
    return json_entries(files, folder) or yolo_entries(folder, root)
