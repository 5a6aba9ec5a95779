"""What in a loaded folder is legal, but probably not what its owner wants."""

import hashlib
from collections.abc import Iterator

import numpy as np

from spilift.datasets.dataset import Dataset, Split
from spilift.datasets.images import listing
from spilift.datasets.legend import STATEMENT

_SHOWN = 8
_RARE_SHARE = 0.001
"""Of the foreground."""
_LITTLE_BORDER = 0.1


def suspects(dataset: Dataset, for_training: bool) -> Iterator[str]:
    every = (dataset.train, dataset.val, dataset.test)
    blank = [
        name
        for split in every
        for name, image, mask in zip(split.names, split.images, _masks(split), strict=True)
        if mask.any() and image.min() == image.max()
    ]
    if blank:
        yield f"These scenes are blank, but their masks are not: {listing(blank, most=_SHOWN)}."
    images = dataset.train.images
    if for_training and dataset.channels > 1 and all((one == one[0]).all() for one in images):
        yield "The scenes are grey, so several detectors tell no more than one. Drop --colour."
    yield from leaks(dataset)

    trained = dataset.train.class_counts(len(dataset.classes))
    counts = sum((split.class_counts(len(dataset.classes)) for split in every[1:]), trained)
    for index, name in enumerate(dataset.classes):
        if not counts[index]:
            yield f"The class '{name}' is in no mask at this size."
        elif for_training and not trained[index]:
            yield f"The class '{name}' is in no training mask, so it cannot be learned."
        elif for_training and index and counts[index] < _RARE_SHARE * counts[1:].sum():
            yield (
                f"The class '{name}' has only {counts[index]} pixels. If it is a slip, give its "
                f"value to another class in {STATEMENT}."
            )

    masks = [_masks(split) for split in every]
    border = np.concatenate(
        [m[:, [0, -1]].ravel() for m in masks] + [m[:, :, [0, -1]].ravel() for m in masks]
    )
    if np.mean(border == 0) < _LITTLE_BORDER:
        yield (
            f"'{dataset.classes[np.bincount(border).argmax()]}' surrounds the scenes, and the "
            f"background does not. If the two are swapped, state the background in {STATEMENT}."
        )


def _masks(split: Split) -> np.ndarray:
    assert split.masks is not None
    return split.masks


def leaks(dataset: Dataset) -> Iterator[str]:
    def digests(split: Split) -> Iterator[tuple[bytes, str]]:
        for name, image in zip(split.names, split.images, strict=True):
            if image.min() < image.max():
                yield hashlib.sha256(image.data).digest(), name

    trained = dict(digests(dataset.train))
    for kind, split in (("test", dataset.test), ("validation", dataset.val)):
        if twins := [f"{name} = {trained[key]}" for key, name in digests(split) if key in trained]:
            yield (
                f"These {kind} scenes are identical to training scenes, so the scores will be too "
                f"high: {listing(twins, most=_SHOWN)}."
            )
