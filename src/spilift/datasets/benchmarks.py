"""The paper's datasets, split and prepared exactly as it does."""

import gzip
import random
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from spilift.datasets.dataset import BINARY, Dataset, Split
from spilift.datasets.downloads import IDX_FILES, IDX_LABEL_FILES, SOURCES, WBC_IMAGES, locate
from spilift.datasets.framing import Framing
from spilift.datasets.images import (
    SUFFIXES,
    decode_pairs,
    open_image,
    read_scene,
)
from spilift.errors import SpiliftError

_SHUFFLE_SEED = 42
_IDX_COUNTS = (60000, 10000)
_IDX_VAL_FROM = 54000
_CLASSIFIED_SIDE = 64
IDX_LABELS = {
    "mnist": tuple("0123456789"),
    "fashion-mnist": (
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
}


def _read_idx(path: Path, count: int, each: tuple[int, ...] = (28, 28)) -> np.ndarray:
    header = 8 + 4 * len(each)
    try:
        content = gzip.decompress(path.read_bytes())
        return np.frombuffer(content, np.uint8, offset=header).reshape(count, *each)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise SpiliftError(
            f"Cannot read {path}: {error}. Replace it, or remove its folder to download it again."
        ) from error


def load_idx(name: str, framing: Framing, whole: bool = False) -> Dataset:
    """MNIST or Fashion-MNIST: 5000/1000/2000 scenes with masks, or `whole` without, for Table I.

    The paper selects Table I's epochs on the test images. We hold out 1,000 training images.
    """
    folder = locate(name)
    training, testing = (
        _read_idx(folder / IDX_FILES[0], 60000),
        _read_idx(folder / IDX_FILES[1], 10000),
    )

    def split(images: np.ndarray, first: int, last: int, count: int) -> Split:
        indices = np.linspace(first, last, count).round().astype(int)
        scenes, names = _framed(images[indices], framing), tuple(map(str, indices))
        if whole:
            return Split(names, scenes)
        lit = (images[indices] > 0).astype(np.uint8)
        return Split(names, scenes, np.stack([framing.mask(mask) for mask in lit]))

    if whole:
        train, val = split(training, 0, 58999, 59000), split(training, 59000, 59999, 1000)
        return Dataset(name, train, val, split(testing, 0, 9999, 10000))
    train = split(training, 0, _IDX_VAL_FROM - 1, 5000)
    val = split(training, _IDX_VAL_FROM, 59999, 1000)
    return Dataset(name, train, val, split(testing, 0, 9999, 2000), BINARY)


def _framed(images: np.ndarray, framing: Framing) -> np.ndarray:
    scenes = np.empty((len(images), *framing.size), np.uint8)
    for scene, image in zip(scenes, images, strict=True):
        scene[:] = framing.scene(Image.fromarray(image))
    return scenes


def with_idx_labels(dataset: Dataset, framing: Framing) -> Dataset:
    """What `load_idx` gave, with the label of each scene."""
    name, folder = dataset.name, locate(dataset.name)
    if not all((folder / file).is_file() for file in IDX_LABEL_FILES):
        if f"{name}-labels" not in SOURCES:
            raise SpiliftError(f"Put {' and '.join(IDX_LABEL_FILES)} of {name} in {folder}.")
        folder = locate(f"{name}-labels")
    training, testing = (
        _read_idx(folder / file, count, ()).astype(np.int64)
        for file, count in zip(IDX_LABEL_FILES, _IDX_COUNTS, strict=True)
    )

    def labelled(split: Split, labels: np.ndarray) -> Split:
        return replace(split, labels=labels[list(map(int, split.names))])

    return replace(
        dataset,
        train=labelled(dataset.train, training),
        val=labelled(dataset.val, training),
        test=labelled(dataset.test, testing),
        labels=IDX_LABELS[name],
        more_labelled=partial(_all_idx_training, name, framing, training[:_IDX_VAL_FROM]),
    )


def _all_idx_training(name: str, framing: Framing, labels: np.ndarray) -> Split:
    """Every image before those of validation, at a size that keeps them within memory."""
    images = _read_idx(locate(name) / IDX_FILES[0], _IDX_COUNTS[0])[: len(labels)]
    scale = min(1, _CLASSIFIED_SIDE / max(framing.size))
    height, width = (max(1, round(side * scale)) for side in framing.size)
    scenes = _framed(images, replace(framing, size=(height, width)))
    return Split(tuple(map(str, range(len(labels)))), scenes, labels=labels)


def _read_split(
    folder: Path,
    pairs: Sequence[tuple[Path, Path]],
    framing: Framing,
    label: Callable[[np.ndarray], np.ndarray],
    grey: str = "luma",
) -> Split:
    def decode(pair: tuple[Path, Path]) -> tuple[np.ndarray, np.ndarray]:
        levels = framing.mask(np.asarray(open_image(pair[1]).convert("L")))
        return read_scene(pair[0], framing.size, grey, framing.fit), label(levels).astype(np.uint8)

    images, masks = decode_pairs(decode, pairs, framing.size)
    names = tuple(image.relative_to(folder).as_posix() for image, _ in pairs)
    return Split(names, images, np.stack(masks))


def load_wbc(framing: Framing, grey: str) -> Dataset:
    folder = locate("wbc")
    numbers = sorted(range(len(WBC_IMAGES)), key=str)
    random.Random(_SHUFFLE_SEED).shuffle(numbers)

    def split(drawn: list[int]) -> Split:
        # The paper copies both sources into one folder, where a later file replaces its namesake.
        survivors = {Path(WBC_IMAGES[number]).name: folder / WBC_IMAGES[number] for number in drawn}
        pairs = [(image, image.with_suffix(".png")) for _, image in sorted(survivors.items())]
        return _read_split(folder, pairs, framing, lambda mask: np.digitize(mask, (65, 192)), grey)

    train, val, test = split(numbers[120:]), split(numbers[60:120]), split(numbers[:60])
    return Dataset("wbc", train, val, test, ("background", "cytoplasm", "nucleus"), grey)


def load_carvana(framing: Framing, grey: str = "luma") -> Dataset:
    folder = locate("carvana")
    masks = {path.stem: path for path in folder.glob("train_masks/*")}
    vehicles: dict[str, list[tuple[Path, Path]]] = {}
    for image in sorted(path for path in folder.glob("train/*") if path.suffix in SUFFIXES):
        if (mask := masks.get(f"{image.stem}_mask")) is None:
            raise SpiliftError(f"{image} has no mask in {folder / 'train_masks'}. Add it.")
        vehicles.setdefault(image.stem.split("_")[0], []).append((image, mask))
    if len(vehicles) < 3:
        raise SpiliftError(f"{folder} needs Kaggle's train/ and train_masks/ with all vehicles.")

    queue = sorted(vehicles)
    random.Random(_SHUFFLE_SEED).shuffle(queue)
    tenth = max(1, sum(map(len, vehicles.values())) // 10)
    held_out: list[list[tuple[Path, Path]]] = [[], []]
    for pairs in held_out:
        while len(pairs) < tenth:
            pairs += vehicles[queue.pop(0)]
    test, val, train = (
        _read_split(folder, sorted(pairs), framing, lambda mask: mask > 127, grey)
        for pairs in (*held_out, [pair for vehicle in queue for pair in vehicles[vehicle]])
    )
    return Dataset("carvana", train, val, test, BINARY, grey)
