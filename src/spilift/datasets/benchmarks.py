"""The paper's datasets, split and prepared exactly as it does."""

import gzip
import random
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from spilift.datasets.dataset import BINARY, Dataset, Split
from spilift.datasets.downloads import IDX_FILES, WBC_IMAGES, locate
from spilift.datasets.framing import Framing
from spilift.datasets.images import (
    SUFFIXES,
    decode_pairs,
    open_image,
    read_scene,
)
from spilift.errors import SpiliftError

_SHUFFLE_SEED = 42
_IDX_HEADER = 16


def _read_idx(path: Path, count: int) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes())
        return np.frombuffer(content, np.uint8, offset=_IDX_HEADER).reshape(count, 28, 28)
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
        scenes = np.empty((count, *framing.size), np.uint8)
        for scene, image in zip(scenes, images[indices], strict=True):
            scene[:] = framing.scene(Image.fromarray(image))
        names = tuple(map(str, indices))
        if whole:
            return Split(names, scenes)
        lit = (images[indices] > 0).astype(np.uint8)
        return Split(names, scenes, np.stack([framing.mask(mask) for mask in lit]))

    if whole:
        train, val = split(training, 0, 58999, 59000), split(training, 59000, 59999, 1000)
        return Dataset(name, train, val, split(testing, 0, 9999, 10000))
    train, val = split(training, 0, 53999, 5000), split(training, 54000, 59999, 1000)
    return Dataset(name, train, val, split(testing, 0, 9999, 2000), BINARY)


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


def load_carvana(framing: Framing) -> Dataset:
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
        _read_split(folder, sorted(pairs), framing, lambda mask: mask > 127)
        for pairs in (*held_out, [pair for vehicle in queue for pair in vehicles[vehicle]])
    )
    return Dataset("carvana", train, val, test, BINARY)
