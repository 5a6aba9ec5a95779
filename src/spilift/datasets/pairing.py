"""Giving each scene its mask."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from spilift.datasets.annotations import EMPTY_LIST, read_lines
from spilift.datasets.entries import Entry, by_name, counting_order, folded
from spilift.datasets.images import listing, open_scene
from spilift.datasets.stacks import TIFF_SUFFIXES
from spilift.errors import SpiliftError

_MASK_ENDINGS = ("", "_mask", "_masks", "_label", "_labels", "_seg", "_gt")
_EMPTY_FOLDER = "empty"
_MOST_UNLABELLED = 0.5
"""YOLO marks an empty scene by having no file. Beyond this share, the labelling is unfinished."""


class Pair(NamedTuple):
    scene: Entry
    mask: Entry | None
    """None for a scene that is marked as having no object."""


def listed_as_empty(*folders: Path) -> set[str]:
    """The names in each folder's empty.txt."""
    lists = [folder / EMPTY_LIST for folder in folders if (folder / EMPTY_LIST).is_file()]
    lines = [PureWindowsPath(line).as_posix() for path in lists for line in read_lines(path)]
    return {folded(line).removeprefix("images/") for line in lines}


def _is_marked_empty(scene: Entry, listed: set[str]) -> bool:
    name = PurePosixPath(folded(scene.name))
    spellings = {str(name), name.name}
    spellings |= {spelling + scene.path.suffix.lower() for spelling in spellings}
    return _EMPTY_FOLDER in name.parts[:-1] or not listed.isdisjoint(spellings)


def pages_as_bands(scenes: list[Entry], labels: Sequence[Entry]) -> list[Entry]:
    """Where every file is a TIFF of several pages and no mask is, the pages are bands."""
    are_stacks = all(scene.page and scene.path.suffix.lower() in TIFF_SUFFIXES for scene in scenes)
    firsts = [scene for scene in scenes if scene.page == 1]
    if not are_stacks or _has_stack(labels) or len(labels) > len(firsts):
        return scenes
    return [Entry(e.path, e.name, partial(open_scene, e.path), shape=e.shape) for e in firsts]


def pair_up(
    scenes: Sequence[Entry],
    labels: Sequence[Entry],
    empty: set[str],
    notes: list[str],
    words: tuple[str, str] = ("image", "mask"),
) -> list[Pair]:
    """In the order of `scenes`. Whatever was not plain from the names is added to `notes`.

    `words` are what messages call the two.
    """
    by_name(scenes)
    if _is_one_stack(labels) and (_is_one_stack(scenes) or not _has_stack(scenes)):
        return _pair_in_order(scenes, labels, notes, words[1])
    if (_is_one_stack(scenes) and not _has_stack(labels)) or _is_numbered_apart(scenes, labels):
        return _pair_in_order(scenes, labels, notes, words[1])
    unused = by_name(labels)
    moved = _by_ending_of_path(scenes, labels)
    pairs = []
    for scene in scenes:
        names = [folded(scene.name) + ending for ending in _MASK_ENDINGS]
        keys = [(name, scene.page) for name in names + moved[folded(scene.name)]]
        pairs.append(Pair(scene, next((unused.pop(key) for key in keys if key in unused), None)))

    bare = [scene for scene, mask in pairs if not mask and not _is_marked_empty(scene, empty)]
    is_yolo = all(label.path.suffix.lower() == ".txt" for label in labels)
    if bare and is_yolo and len(bare) <= _MOST_UNLABELLED * len(scenes):
        notes.append(f"These scenes have no YOLO file, which means no object: {listing(bare)}.")
        bare = []
    # One COCO file may serve several splits.
    orphans = [mask for mask in unused.values() if not mask.part]
    problems = [f"{scene} has no {words[1]}" for scene in bare]
    problems += [f"{mask} has no {words[0]}" for mask in orphans]
    if problems:
        raise SpiliftError(
            f"{listing(problems, '; ')}. Each {words[0]} NAME needs one {words[1]}, NAME or "
            f"NAME_mask, unless {EMPTY_LIST} lists it as having no object."
        )
    return pairs


def _by_ending_of_path(scenes: Sequence[Entry], labels: Sequence[Entry]) -> dict[str, list[str]]:
    """For a scene's name, its one other spelling: COCO's paths start wherever its tool ran."""
    files = Counter(PurePosixPath(folded(scene.name)).name for scene in scenes)
    spellings = defaultdict(list)
    for name in (folded(label.name) for label in labels if label.part):
        parts = name.split("/")
        for start in range(len(parts)):
            spellings["/".join(parts[start:])].append(name)
    moved = {}
    for name in (folded(scene.name) for scene in scenes):
        file = PurePosixPath(name).name
        found = spellings[name] or (spellings[file] if files[file] == 1 else [])
        moved[name] = found if len(found) == 1 else []
    return moved


def _has_stack(entries: Sequence[Entry]) -> bool:
    return any(entry.page for entry in entries)


def _is_one_stack(entries: Sequence[Entry]) -> bool:
    return _has_stack(entries) and len({entry.path for entry in entries}) == 1


def _is_numbered_apart(scenes: Sequence[Entry], labels: Sequence[Entry]) -> bool:
    """Whether the scenes are the captures of one file, whose names the labels do not use."""
    stems = {folded(scene.name).rpartition("_")[0] for scene in scenes}
    if len(stems) > 1 or not all(scene.path == Path(scene.name) for scene in scenes):
        return False
    (stem,) = stems
    numbers = [counting_order(scene.name)[-2:] for scene in scenes]
    is_whole = numbers == [[number, ""] for number in range(len(scenes))]
    return (
        bool(stem)
        and is_whole
        and not any(folded(label.name).startswith(f"{stem}_") for label in labels)
    )


def _pair_in_order(
    scenes: Sequence[Entry], labels: Sequence[Entry], notes: list[str], word: str
) -> list[Pair]:
    if len(scenes) != len(labels):
        raise SpiliftError(
            f"There are {len(scenes)} scenes ({scenes[0]}...) but {len(labels)} {word}s "
            f"({labels[0]}...). A stack needs one {word} for each scene, in order."
        )
    ranked, masks = (sorted(e, key=lambda e: counting_order(e.name)) for e in (scenes, labels))
    if not (_has_stack(scenes) and _has_stack(labels)):
        notes.append(
            f"A stack has no names, so it is paired in counting order: {ranked[0]} with "
            f"{masks[0]}, up to {ranked[-1]} with {masks[-1]}."
        )
    mask_of = dict(zip(ranked, masks, strict=True))
    return [Pair(scene, mask_of[scene]) for scene in scenes]
