import base64
import io
import json

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat
from support import iou

from spilift import SpiliftError
from spilift.datasets import SPLITS, load_dataset, natural_size, read_masks

# pycocotools 2.0 hands over its arrays in a way that NumPy 2 warns of.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

SIZE = HEIGHT, WIDTH = 48, 64
COUNT = 7
CLASSES = ("background", "cell", "nucleus")


def circles(seed):
    """Label, x, y and radius. The nucleus comes first, and the last scene is empty."""
    x, y = np.random.default_rng(seed).uniform(20, [44, 28])
    return [("nucleus", x + 2, y, 9), ("cell", x, y, 18)] if seed != COUNT - 1 else []


def corners(x, y, radius):
    turn = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    return np.stack([x + radius * np.cos(turn), y + radius * np.sin(turn)], axis=1)


def inside(x, y, radius):
    rows, columns = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    return np.hypot(columns - x, rows - y) < radius


def ids_of(seed):
    return sum((inside(*place) for _, *place in circles(seed)), np.zeros(SIZE, np.uint8))


IDS = np.stack([ids_of(seed) for seed in range(COUNT)])
SCENES = 40 + 80 * IDS + np.random.default_rng(0).integers(0, 20, IDS.shape, np.uint8)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")


def write_scenes(folder, seeds=range(COUNT)):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        Image.fromarray(SCENES[seed]).save(folder / f"s{seed}.png")


def labelme_shape(seed, label, x, y, radius):
    if seed % 3 == 0:
        return {"label": label, "shape_type": "circle", "points": [[x, y], [x, y - radius]]}
    if seed % 3 == 1:
        return {"label": label.upper().title(), "points": corners(x, y, radius).tolist()}
    rows, columns = np.nonzero(inside(x, y, radius))
    low, high = [int(columns.min()), int(rows.min())], [int(columns.max()), int(rows.max())]
    patch = inside(x, y, radius)[low[1] : high[1] + 1, low[0] : high[0] + 1]
    Image.fromarray(patch.astype(np.uint8)).save(content := io.BytesIO(), "png")
    mask = base64.b64encode(content.getvalue()).decode()
    return {"label": label, "shape_type": "mask", "points": [low, high], "mask": mask}


def write_labelme(folder, seeds=range(COUNT)):
    for seed in seeds:
        shapes = [labelme_shape(seed, *circle) for circle in circles(seed)]
        content = {"shapes": shapes, "imageHeight": HEIGHT, "imageWidth": WIDTH}
        write(folder / f"s{seed}.json", content)


def coco_segmentation(seed, *place):
    if seed % 3 == 0:
        return [corners(*place).ravel().tolist(), [1, 2, 30, 40]]
    by_columns = inside(*place).ravel("F")
    if seed % 3 == 1:
        ends = [0, *np.flatnonzero(np.diff(by_columns)) + 1, by_columns.size]
        return {"size": SIZE, "counts": np.diff(ends).tolist()}
    from pycocotools.mask import encode

    counts = encode(np.asfortranarray(inside(*place), np.uint8))["counts"]
    return {"size": SIZE, "counts": counts.decode()}


def coco(seeds=range(COUNT), prefix=""):
    return {
        "categories": [{"id": i, "name": n} for i, n in ((0, "all"), (9, "nucleus"), (4, "cell"))],
        "images": [
            {"id": seed, "file_name": f"{prefix}s{seed}.png", "height": HEIGHT, "width": WIDTH}
            for seed in seeds
        ],
        "annotations": [
            {
                "image_id": seed,
                "category_id": {"cell": 4, "nucleus": 9}[label],
                "segmentation": coco_segmentation(seed, *place),
            }
            for seed in seeds
            for label, *place in circles(seed)
        ],
    }


def write_yolo(folder, seeds=range(COUNT)):
    for seed in filter(circles, seeds):
        lines = [
            " ".join(map(str, [CLASSES.index(label) - 1, *(corners(*place) / SIZE[::-1]).ravel()]))
            for label, *place in circles(seed)
        ]
        write(folder / f"s{seed}.txt", "\ufeff" + "\r\n".join(lines) + "\n\n")


PARTS = {"train": range(3, COUNT), "valid": (0, 1), "test": (2,)}


def labelme_beside_its_images(root):
    write_scenes(root)
    write_labelme(root)


def labelme_in_its_own_folder(root):
    write_scenes(root / "images")
    write_labelme(root / "labels")


def coco_in_one_file(root):
    write_scenes(root / "images")
    write(root / "result.json", coco(prefix="..\\JPEGImages\\"))
    write(root / "notes.json", {"by": "me"})


def coco_in_each_split(root):
    for split, seeds in PARTS.items():
        write_scenes(root / split, seeds)
        write(root / split / "_annotations.coco.json", coco(seeds))


def coco_as_published(root):
    for split, seeds in PARTS.items():
        write_scenes(root / f"{split}2017", seeds)
        write(root / "annotations" / f"instances_{split}2017.json", coco(seeds))


def coco_for_all_splits(root):
    for split, seeds in PARTS.items():
        write_scenes(root / "images" / split, seeds)
    write(root / "annotations" / "instances.json", coco())


def yolo_with_splits(root):
    for split, seeds in PARTS.items():
        write_scenes(root / "images" / split, seeds)
        write_yolo(root / "labels" / split, seeds)
    write(root / "classes.txt", "cell\nnucleus\n")


def yolo_in_each_split(root):
    for split, seeds in PARTS.items():
        write_scenes(root / split / "images", seeds)
        write_yolo(root / split / "labels", seeds)
    write(root / "classes.txt", "cell\nnucleus\n")


def seeds_of(dataset):
    """Each scene's seed, told from its pixels, so that a mask on the wrong scene shows."""
    scenes = dataset.all.scenes().reshape(len(dataset.all), -1)
    likeness = np.corrcoef(scenes, SCENES.reshape(COUNT, -1))[: len(scenes), len(scenes) :]
    assert likeness.max(axis=1).min() > 0.999
    assert sorted(likeness.argmax(axis=1)) == list(range(COUNT))
    return likeness.argmax(axis=1)


@pytest.mark.parametrize(
    "make",
    [
        *(labelme_beside_its_images, labelme_in_its_own_folder),
        *(coco_in_one_file, coco_in_each_split, coco_as_published, coco_for_all_splits),
        *(yolo_with_splits, yolo_in_each_split),
    ],
)
def test_outlines_give_the_masks_that_they_were_drawn_around(tmp_path, make):
    make(tmp_path)
    assert natural_size(str(tmp_path)) == (96, 128)
    dataset = load_dataset(str(tmp_path), SIZE)
    assert tuple(map(str.lower, dataset.classes)) == CLASSES
    truth = IDS[seeds_of(dataset)]
    least = 0.9 if "labelme" in make.__name__ else 0.97
    for index in (1, 2):
        assert iou(dataset.all.masks == index, truth == index) > least


def write_arrays(root, suffix, save):
    for name, array in (("images", SCENES), ("masks", IDS)):
        save(root / f"{name}.{suffix}", array)
    return root


def save_lzw(path, array):
    first, *others = map(Image.fromarray, array)
    first.save(path, save_all=True, append_images=others, compression="tiff_lzw")


def save_mat_73(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["stack"] = np.moveaxis(array, 0, -1).T


def save_cells(path, array):
    cells = np.empty(len(array), object)
    cells[:] = list(array)
    savemat(path, {"cells": cells})


STACKS = {
    "tif": tifffile.imwrite,
    "imagej.tif": lambda path, a: tifffile.imwrite(path, a.astype(np.uint16), imagej=True),
    "float64.tif": lambda path, a: tifffile.imwrite(path, a.astype(float), compression="zlib"),
    "lzw.tif": save_lzw,
    "npy": lambda path, a: np.save(path, a.astype(np.int64)),
    "scenes last.npy": lambda path, a: np.save(path, np.moveaxis(a, 0, -1)),
    "one channel.npy": lambda path, a: np.save(path, a[:, None]),
    "colour.npy": lambda path, a: np.save(path, np.stack([a, a, a], axis=-1)),
    "npz": lambda path, a: np.savez(path, a, exposure=np.arange(COUNT)),
    "by name.npz": lambda path, a: np.savez(path, **{f"s{i}": p for i, p in enumerate(a)}),
    "mat": lambda path, a: savemat(path, {"a": np.moveaxis(a, 0, -1).astype(float), "rate": 3}),
    "scenes first.mat": lambda path, a: savemat(path, {"a": a}),
    "7.3.mat": save_mat_73,
    "cells.mat": save_cells,
}


@pytest.mark.parametrize("form", STACKS)
def test_every_form_of_stack_gives_the_same_pairs(tmp_path, form):
    write_arrays(tmp_path, form[-3:], STACKS[form])
    assert natural_size(str(tmp_path)) == (96, 128)
    dataset = load_dataset(str(tmp_path), SIZE)
    np.testing.assert_array_equal(dataset.all.masks, IDS[seeds_of(dataset)])
    assert len(set(dataset.all.names)) == COUNT


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_one_file_may_hold_scenes_and_masks(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    save = savemat if suffix == "mat" else lambda path, arrays: np.savez(path, **arrays)
    save(path, {"X": SCENES / 255, "Y": IDS})
    for data in (path, tmp_path):
        dataset = load_dataset(str(data), SIZE)
        np.testing.assert_array_equal(dataset.all.masks, IDS[seeds_of(dataset)])
    save(path, {"a": SCENES})
    with pytest.raises(SpiliftError, match="no masks"):
        load_dataset(str(path), SIZE)


def test_one_array_a_mask_and_one_stack_for_all_scenes(tmp_path):
    write_scenes(tmp_path / "images")
    (tmp_path / "masks").mkdir()
    np.save(tmp_path / "masks" / "all.npy", IDS)
    dataset = load_dataset(str(tmp_path), SIZE)
    np.testing.assert_array_equal(dataset.all.masks, IDS[seeds_of(dataset)])
    assert "counting order" in dataset.notes[0]
    (tmp_path / "masks" / "all.npy").unlink()
    for seed, mask in enumerate(IDS):
        savemat(tmp_path / "masks" / f"s{seed}.mat", {"s": {"mask": mask, "x": SCENES[seed]}})
    assert load_dataset(str(tmp_path), SIZE).checksum(True) == dataset.checksum(True)


def test_the_pages_of_a_stack_stay_in_one_split_where_there_are_enough_stacks(tmp_path):
    for kind, array in (("images", SCENES), ("masks", IDS)):
        (tmp_path / kind).mkdir()
        for film in range(3):
            tifffile.imwrite(tmp_path / kind / f"{film}.tif", array[2 * film :][:2])
    dataset = load_dataset(str(tmp_path), SIZE)
    for split in SPLITS:
        first, second = getattr(dataset, split).names
        assert (first[-2:], second) == (":1", first[:-1] + "2")


def spoil_coco(root, **changes):
    content = coco()
    content["annotations"][0] |= changes
    write(root / "result.json", content)


@pytest.mark.parametrize(
    ("make", "spoil", "message"),
    [
        (labelme_beside_its_images, lambda r: (r / "s1.json").unlink(), "s1.png has no mask"),
        (labelme_beside_its_images, lambda r: write(r / "s1.json", "{"), "s1.json"),
        (labelme_beside_its_images, lambda r: write(r / "s1.json", {"shapes": []}), "imageHeight"),
        (coco_in_one_file, lambda r: spoil_coco(r, segmentation=[]), "s0.png.*box but no outline"),
        (coco_in_one_file, lambda r: spoil_coco(r, segmentation=[[1e9] * 6]), "far outside"),
        (coco_in_one_file, lambda r: spoil_coco(r, image_id=77), "image ids"),
        (coco_in_one_file, lambda r: write(r / "result.json", coco([0, 1])), "s2.png has no mask"),
        (yolo_with_splits, lambda r: write(r / "labels/test/s2.txt", "0 .5 .5 .1 .1"), "as boxes"),
        (yolo_with_splits, lambda r: write(r / "labels/test/s2.txt", "0 9 9 20 9 9 20"), "outside"),
        (yolo_with_splits, lambda r: write_scenes(r / "images/test"), "s0.png has no mask"),
    ],
)
def test_bad_labels_are_named(tmp_path, make, spoil, message):
    make(tmp_path)
    spoil(tmp_path)
    with pytest.raises(SpiliftError, match=message):
        load_dataset(str(tmp_path), SIZE)


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (IDS[1:], "7 scenes .* but 6 masks"),
        (np.eye(3, dtype=np.uint8)[IDS], "one number for each class"),
        (IDS / 3, "fractions"),
        (np.array([{}], object), "masks.npy"),
    ],
    ids=["too few", "one-hot", "probabilities", "pickled"],
)
def test_bad_stacks_are_named(tmp_path, masks, message):
    np.save(tmp_path / "images.npy", SCENES)
    np.save(tmp_path / "masks.npy", masks)
    with pytest.raises(SpiliftError, match=message):
        load_dataset(str(tmp_path), SIZE)


def test_a_tiff_of_channels_and_times_is_refused_and_a_misnamed_png_is_read(tmp_path):
    write_arrays(
        tmp_path, "tif", lambda path, a: tifffile.imwrite(path, np.stack([a, a], 1), imagej=True)
    )
    with pytest.raises(SpiliftError, match="axes are ZCYX"):
        load_dataset(str(tmp_path), SIZE)
    Image.fromarray(IDS[0]).save(tmp_path / "mask.tif", "png")
    np.testing.assert_array_equal(read_masks(tmp_path / "mask.tif", SIZE).ids, IDS[:1])


def test_a_statement_merges_labels(tmp_path):
    coco_in_one_file(tmp_path)
    write(tmp_path / "classes.toml", 'leukocyte = ["Cell", "nucleus"]')
    dataset = load_dataset(str(tmp_path), SIZE)
    assert dataset.classes == ("background", "leukocyte")
    assert iou(dataset.all.masks, IDS[seeds_of(dataset)]) > 0.98


@pytest.mark.parametrize("source", ["labelme", "coco.json", "yolo", "stack.npy", "pictures"])
def test_masks_are_read_alone_by_name(tmp_path, source):
    write_labelme(tmp_path / "labelme")
    write(tmp_path / "coco.json", coco())
    write_yolo(tmp_path / "yolo")
    np.save(tmp_path / "stack.npy", IDS)
    (tmp_path / "pictures").mkdir()
    for seed, mask in enumerate(IDS):
        Image.fromarray(mask).save(tmp_path / "pictures" / f"s{seed}_mask.png")
    seeds = [3, 0, 6, 5, 1, 2, 4]
    masks = read_masks(tmp_path / source, SIZE, [f"S{seed}" for seed in seeds])
    assert len(masks.classes) == 3
    assert np.mean(masks.ids == IDS[seeds]) > 0.97
    unnamed = read_masks(tmp_path / source, SIZE)
    assert np.mean(unnamed.ids[:6] == IDS[:6]) > 0.97
    assert len(set(unnamed.names)) == len(unnamed.ids)


def test_masks_alone_take_a_models_ids(tmp_path):
    write(tmp_path / "coco.json", coco())
    masks = read_masks(tmp_path / "coco.json", SIZE, classes=("background", "nucleus", "x", "cell"))
    assert np.mean(masks.ids == np.uint8([0, 3, 1])[IDS]) > 0.99
