"""The values that every loader returns."""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

SPLITS = ("train", "val", "test")
BINARY = ("background", "foreground")

_CHUNK_PIXELS = 2**22


@dataclass(frozen=True)
class Split:
    names: tuple[str, ...]
    images: np.ndarray
    """(n, H, W) uint8, or uint16 where the files are deeper. (n, C, H, W) for several detectors."""
    masks: np.ndarray | None = None
    """(n, H, W) uint8 class ids; None where only images are needed."""
    labels: np.ndarray | None = None
    """(n,) places in the dataset's `labels`."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def channels(self) -> int:
        return self.images.shape[1] if self.images.ndim == 4 else 1

    def scenes(self, which: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Some of the images as float32 in [0, 1]."""
        return to_unit(self.images[which])

    def planes(self, which: slice | np.ndarray) -> np.ndarray:
        """As `scenes`, but (n, C, H, W) even for one channel."""
        return self.scenes(which).reshape(-1, self.channels, *self.images.shape[-2:])

    def chunks(self) -> Iterator[slice]:
        """Slices that each take about 16 MB as float32."""
        step = max(1, _CHUNK_PIXELS // math.prod(self.images.shape[1:]))
        return (slice(start, start + step) for start in range(0, len(self), step))

    def class_counts(self, classes: int) -> np.ndarray:
        """The number of pixels of each class."""
        counts = np.zeros(classes, np.int64)
        if self.masks is not None:
            for chunk in self.chunks():
                counts += [np.count_nonzero(self.masks[chunk] == each) for each in range(classes)]
        return counts

    def sample(self, count: int) -> np.ndarray:
        """At most `count` evenly spread indices."""
        return np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(np.intp)

    def thinned(self, most: int | None) -> Split:
        """At most so many evenly spread scenes."""
        if most is None or len(self) <= most:
            return self
        return self.take(self.sample(most))

    def take(self, chosen: np.ndarray) -> Split:
        """The scenes at these indices."""
        masks = None if self.masks is None else self.masks[chosen]
        labels = None if self.labels is None else self.labels[chosen]
        names = tuple(self.names[index] for index in chosen)
        return Split(names, self.images[chosen], masks, labels)


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Split
    val: Split
    test: Split
    classes: tuple[str, ...] = ()
    """Names by class id, background first; empty where there are no masks."""
    grey: str = "luma"
    """How colour images became grey: see `read_scene`."""
    notes: tuple[str, ...] = ()
    """Sentences on what was guessed about the files, or is suspect."""
    labels: tuple[str, ...] = ()
    """What a whole scene can be called; empty where scenes have no labels."""
    more_labelled: Callable[[], Split] | None = None
    """Loads a larger training split, without masks, for the classifier."""

    @property
    def channels(self) -> int:
        return max(split.channels for split in (self.train, self.val, self.test))

    def describe(self) -> list[str]:
        """The lines to show before training: the splits, each class's share, and the notes."""
        parts = self.train, self.val, self.test
        lines = ["Scenes: {:,} train, {:,} val, {:,} test".format(*map(len, parts))]
        if self.channels > 1:
            lines.append(f"Channels: {self.channels}, each with a detector of its own")
        if self.classes:
            counts = np.sum([part.class_counts(len(self.classes)) for part in parts], axis=0)
            lines += [
                f"Class {index}, {name}: {100 * counts[index] / counts.sum():.3g}% of the pixels"
                for index, name in enumerate(self.classes)
            ]
        if self.labels:
            counts = np.bincount(self._all_labels(), minlength=len(self.labels))
            lines += [f"Label {n}: {c:,} scenes" for n, c in zip(self.labels, counts, strict=True)]
        return lines + [f"Note: {note}" for note in self.notes]

    @property
    def all(self) -> Split:
        """Every scene, for scoring a model on data that it was not trained on."""
        parts = self.train, self.val, self.test
        masks = [part.masks for part in parts if part.masks is not None]
        return Split(
            sum((part.names for part in parts), ()),
            np.concatenate([part.images for part in parts if len(part)]),
            np.concatenate(masks) if masks else None,
            self._all_labels() if self.labels else None,
        )

    def _all_labels(self) -> np.ndarray:
        parts = self.train, self.val, self.test
        return np.concatenate([part.labels for part in parts if part.labels is not None])

    def checksum(self, with_test: bool = False) -> int:
        """Tells whether the data under an interrupted run has changed."""
        value = 0
        splits = (self.train, self.val, self.test) if with_test else (self.train, self.val)
        for split in splits:
            for array in (split.images, split.masks):
                if array is not None:
                    value = zlib.crc32(np.ascontiguousarray(array).data, value)
        return value


def to_unit(images: np.ndarray) -> np.ndarray:
    return images.astype(np.float32) / np.float32(np.iinfo(images.dtype).max)
