"""What each whole scene is called, by a labels.csv or by the folder that it lies in."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spilift.datasets.benchmarks import IDX_LABELS, with_idx_labels
from spilift.datasets.catalogue import is_named
from spilift.datasets.dataset import SPLITS, Dataset, Split
from spilift.datasets.entries import counting_order, folded
from spilift.datasets.folder import load_unmasked
from spilift.datasets.framing import Framing
from spilift.datasets.images import listing
from spilift.datasets.label_tables import TABLE, read_table
from spilift.datasets.layout import NoMasks, find_places
from spilift.errors import SpiliftError

_BRIGHT = ("background", "bright")
_OUTLYING = 0.002
"""So many of the darkest and of the brightest pixels may be a camera's faults."""
_LIKE_MASKS = re.compile(r"mask|truth|annot|^(gt|segs?|segmentations?|labels?|targets?)$")
_HOW = f"Put the scenes of each label in a folder of its name, or list them in {TABLE}."


@dataclass(frozen=True)
class LabelledData:
    """DATA, and how to prepare it. `with_masks` loads it as if it had no labels."""

    data: str
    with_masks: Callable[[], Dataset]
    framing: Framing
    split_seed: int
    group: str | None
    grey: str

    def for_training(self, stated: bool) -> Dataset:
        """With any labels that it plainly has, and with labels or an error if they are `stated`.

        Beside masks, folders count only if stated, since they may be days or patients.
        """
        try:
            dataset = self.with_masks()
        except NoMasks:
            dataset, names = self._unmasked(None)
            if not stated and any(_LIKE_MASKS.search(folded(name)) for name in names.values()):
                raise
            return _with_bright_masks(_labelled(dataset, names))
        if is_named(self.data):
            return self._named(dataset) if stated else dataset
        names = _from_tables(Path(self.data), dataset)
        if stated and not names:
            names = _from_folders(Path(self.data), dataset)
        if names or stated:
            return _labelled(dataset, names)
        if _tables(Path(self.data)):
            return _noted(dataset, f"{TABLE} names none of the scenes, and was passed over.")
        return dataset

    def for_scoring(self, known: Sequence[str], split: str) -> Dataset:
        """With the ids of a model's labels, where it has those. It may then have no masks."""
        try:
            dataset = self.with_masks()
        except NoMasks:
            return _labelled(*self._unmasked(split), known)
        try:
            if is_named(self.data):
                return self._named(dataset) if IDX_LABELS.get(self.data) == (*known,) else dataset
            root = Path(self.data)
            names = _from_tables(root, dataset) or _from_folders(root, dataset)
            return _labelled(dataset, names, known) if names else dataset
        except SpiliftError as error:
            return _noted(dataset, f"Only masks are scored, and no labels. {error}")

    def _named(self, dataset: Dataset) -> Dataset:
        if self.data not in IDX_LABELS:
            raise SpiliftError(f"{self.data} has no labels. Drop --labels.")
        return with_idx_labels(dataset, self.framing)

    def _unmasked(self, scored: str | None) -> tuple[Dataset, dict[str, str]]:
        """Its scenes and their labels. With neither masks nor labels, it is refused."""
        root = Path(self.data)
        if root.is_dir() and (_tables(root) or _has_folders(root)):
            dataset = load_unmasked(
                root, self.framing, self.split_seed, self.group, self.grey, scored
            )
            if _tables(root):
                return dataset, _from_tables(root, dataset)
            if names := _from_folders(root, dataset):
                return dataset, names
        return self.with_masks(), {}


def _scenes(dataset: Dataset) -> list[str]:
    return [name for split in SPLITS for name in getattr(dataset, split).names]


def _has_folders(root: Path) -> bool:
    folders = [place.scenes for place in find_places(root) if place.scenes.is_dir()]
    return any(child.is_dir() for folder in folders for child in folder.iterdir())


def _tables(root: Path) -> list[Path]:
    folders = {root, *(f for place in find_places(root) for f in (place.home, place.scenes))}
    files = [file for folder in folders if folder.is_dir() for file in folder.iterdir()]
    return sorted(file for file in files if file.name.lower() == TABLE)


def _from_tables(root: Path, dataset: Dataset) -> dict[str, str]:
    """A split's own table speaks only of that split."""
    names: dict[str, str] = {}
    for table in _tables(root):
        below = [name for name in _scenes(dataset) if (root / name).is_relative_to(table.parent)]
        names |= read_table(table, below)
    return names


def _from_folders(root: Path, dataset: Dataset) -> dict[str, str]:
    names = {}
    for place in find_places(root):
        for scene in _scenes(dataset):
            if (root / scene).parent.parent.is_relative_to(place.scenes):
                names[scene] = (root / scene).relative_to(place.scenes).parts[0]
    return names


def _labelled(dataset: Dataset, names: Mapping[str, str], known: Sequence[str] = ()) -> Dataset:
    """`names` has each scene's label. Spellings that differ only in case are one label."""
    if bare := [scene for scene in _scenes(dataset) if scene not in names]:
        raise SpiliftError(f"These scenes have no label: {listing(bare, most=8)}. {_HOW}")
    found = {folded(name): name for name in sorted(set(names.values()), reverse=True)}
    labels = tuple(known or sorted(found.values(), key=counting_order))
    ids = {folded(label): index for index, label in enumerate(labels)}
    if strange := [name for key, name in found.items() if key not in ids]:
        raise SpiliftError(
            f"The model knows the labels {listing(labels)}, but not {listing(sorted(strange))}. "
            "Rename those, or leave their scenes out."
        )
    if len(labels) < 2:
        raise SpiliftError(f"Every scene has the label '{labels[0]}', and two are needed. {_HOW}")

    def labelled(split: Split) -> Split:
        own = [ids[folded(names[scene])] for scene in split.names]
        return replace(split, labels=np.array(own, np.int64))

    train, val, test = map(labelled, (dataset.train, dataset.val, dataset.test))
    dataset = replace(dataset, train=train, val=val, test=test, labels=labels)
    taught = {folded(names[scene]) for scene in train.names}
    if not known and (lacking := [label for label in labels if folded(label) not in taught]):
        return _noted(dataset, f"These labels have no training scene: {listing(lacking)}.")
    return dataset


def _noted(dataset: Dataset, note: str) -> Dataset:
    return replace(dataset, notes=(*dataset.notes, note))


def _with_bright_masks(dataset: Dataset) -> Dataset:
    """The judge needs a network that makes masks, so one learns to mark what is bright."""

    def masked(split: Split) -> Split:
        masks = np.empty((len(split), *split.images.shape[-2:]), np.uint8)
        for mask, image in zip(masks, split.images, strict=True):
            grey = image.mean(axis=0) if image.ndim == 3 else image
            mask[:] = grey > np.quantile(grey, [_OUTLYING, 1 - _OUTLYING]).mean()
        return replace(split, masks=masks)

    train, val, test = map(masked, (dataset.train, dataset.val, dataset.test))
    dataset = replace(dataset, train=train, val=val, test=test, classes=_BRIGHT)
    return _noted(dataset, "The scenes have labels and no masks, so masks mark what is bright.")
