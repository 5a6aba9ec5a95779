import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter
from support import disc, write_folder

from spilift import SpiliftError
from spilift.datasets import SPLITS, load_dataset, load_images, read_scene


def load(root, **options):
    return load_dataset(str(root), 32, **options)


def masks_by_seed(dataset):
    splits = [getattr(dataset, split) for split in SPLITS]
    return {
        int(name.rpartition("/s")[2][:3]): mask
        for split in splits
        for name, mask in zip(split.names, split.masks, strict=True)
    }


def three_classes(seed):
    mask = disc(seed)[1]
    mask[:6, :8] = 2 * (seed % 2)
    return mask


def palette(ids, colours):
    picture = Image.fromarray(ids.astype(np.uint8))
    picture.putpalette([part for colour in colours for part in colour])
    return picture


def coloured(ids, *colours):
    return Image.fromarray(np.array(colours, np.uint8)[ids])


SAVED_AS = {
    "ids.png": lambda ids, seed: Image.fromarray(ids),
    "levels.bmp": lambda ids, seed: coloured(ids, 0, 128, 255),
    "from one.png": lambda ids, seed: Image.fromarray(ids + 1),
    "16-bit.tif": lambda ids, seed: Image.fromarray(ids.astype(np.uint16) * 30000),
    "palette.png": lambda ids, seed: palette(ids, [(0, 0, 0), (128, 0, 0), (0, 128, 0)]),
    "shuffled palette.gif": lambda ids, seed: palette(
        (ids + seed) % 3, np.roll([(0, 0, 0), (0, 0, 200), (200, 0, 0)], seed, axis=0).tolist()
    ),
    "colours.png": lambda ids, seed: coloured(ids, (0, 0, 0), (0, 255, 0), (255, 0, 0)),
    "on white.png": lambda ids, seed: coloured(ids, (255, 255, 255), (0, 0, 255), (255, 0, 0)),
    "transparent.png": lambda ids, seed: coloured(
        ids, (255, 9, 9, 0), (0, 255, 0, 255), (255, 0, 0, 255)
    ),
}


def replace_masks(root, suffix, make, **options):
    for seed, old in enumerate(sorted((root / "masks").iterdir())):
        old.unlink()
        make(seed).save(old.with_name(f"s{seed:03}_mask.{suffix}"), **options)


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_of_mask_gives_the_same_ids(tmp_path, form):
    write_folder(tmp_path, 8)
    replace_masks(tmp_path, form[-3:], lambda seed: SAVED_AS[form](three_classes(seed), seed))
    dataset = load(tmp_path)
    assert len(dataset.classes) == 3
    for seed, mask in masks_by_seed(dataset).items():
        np.testing.assert_array_equal(mask, three_classes(seed))


@pytest.mark.parametrize(
    ("suffix", "make"),
    [
        ("png", lambda seed: Image.fromarray(disc(seed)[1] * (1, 255)[seed % 2])),
        ("png", lambda seed: Image.fromarray(disc(seed)[1] > 0)),
        ("jpg", lambda seed: Image.fromarray(disc(seed)[1] * 255)),
        (
            "png",
            lambda seed: Image.fromarray(disc(seed)[1] * 255).filter(ImageFilter.GaussianBlur(0.6)),
        ),
        ("png", lambda seed: Image.fromarray(disc(seed)[1].repeat(3, 0).repeat(3, 1))),
    ],
    ids=["0/1 beside 0/255", "1-bit", "JPEG", "soft edges", "larger"],
)
def test_binary_masks_stay_binary(tmp_path, suffix, make):
    replace_masks(write_folder(tmp_path, 8), suffix, make)
    dataset = load(tmp_path)
    assert len(dataset.classes) == 2
    for seed, mask in masks_by_seed(dataset).items():
        assert np.mean(mask != disc(seed)[1]) < 0.005


def test_a_few_edge_levels_are_no_classes_but_thin_ids_are(tmp_path):
    write_folder(tmp_path, 6)
    replace_masks(tmp_path, "png", lambda seed: Image.fromarray(disc(seed, 64)[1] * 255).reduce(2))
    assert len(load(tmp_path).classes) == 2
    lines = np.zeros((32, 32), np.uint8)
    lines[2:26:2] = np.arange(1, 13)[:, None]
    replace_masks(tmp_path, "png", lambda seed: Image.fromarray(lines))
    np.testing.assert_array_equal(load(tmp_path).test.masks[0], lines)


def test_deep_and_colour_images_keep_their_scene(tmp_path):
    image = disc(0)[0]
    faint = image.astype(np.uint16) + 3000
    Image.fromarray(image).convert("RGB").save(tmp_path / "colour.bmp")
    Image.fromarray(faint).save(tmp_path / "deep.png")
    Image.fromarray(faint.astype(np.float32)).save(tmp_path / "float.tif")
    cv2.imwrite(str(tmp_path / "deep colour.png"), np.dstack([faint] * 3))
    cv2.imwrite(str(tmp_path / "deep colour.tif"), np.dstack([faint] * 3))
    for path in tmp_path.iterdir():
        assert np.corrcoef(read_scene(path, 32).ravel(), image.ravel())[0, 1] > 0.9999, path


def test_a_photo_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(disc(0)[0])).save(tmp_path / "photo.png", exif=exif)
    np.testing.assert_array_equal(read_scene(tmp_path / "photo.png", 32), disc(0)[0])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: (root / "masks/s002.png").unlink(), "s002.png has no mask"),
        (lambda root: (root / "images/s003.png").unlink(), "s003.png has no image"),
        (lambda root: (root / "images/s001.png").write_text("?"), "s001.png is not a readable"),
        (lambda root: (root / "images/s9.heic").touch(), "s9.heic"),
        (lambda root: (root / "images/s001.jpg").touch(), "same name"),
        (lambda root: Image.new("L", (32, 20)).save(root / "masks/s004.png"), "same view"),
        (lambda root: shutil.rmtree(root / "masks"), "no masks folder"),
        (lambda root: replace_masks(root, "png", lambda _: Image.new("L", (9, 9))), "nothing to"),
        (
            lambda root: shutil.copytree(root / "images", root / "masks", dirs_exist_ok=True),
            "look like photographs",
        ),
    ],
)
def test_a_bad_file_is_named(tmp_path, spoil, message):
    spoil(write_folder(tmp_path, 6))
    with pytest.raises(SpiliftError, match=message):
        load(tmp_path)


def test_system_files_are_passed_over(tmp_path):
    write_folder(tmp_path, 6)
    for name in (".DS_Store", "Thumbs.db", "._s001.png"):
        (tmp_path / "images" / name).touch()
    assert len(masks_by_seed(load(tmp_path))) == 6


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}"])
def test_given_splits_are_kept(tmp_path, layout):
    for first, split in enumerate(SPLITS):
        made = write_folder(tmp_path / "made", 3, first=3 * first)
        for kind in ("images", "masks"):
            shutil.move(made / kind, tmp_path / "data" / layout.format(split=split, kind=kind))
    assert [name[-7:-4] for name in load(tmp_path / "data").val.names] == ["003", "004", "005"]


def test_the_split_is_seeded_and_new_files_bring_no_training_scene_into_the_test(tmp_path):
    before = load(write_folder(tmp_path, 40))
    assert [len(getattr(before, split)) for split in SPLITS] == [28, 6, 6]
    assert load(tmp_path, split_seed=1).test.names != before.test.names
    after = load(write_folder(tmp_path, 10, first=40))
    assert not set(after.test.names) & set(before.train.names)


def test_groups_stay_together(tmp_path):
    write_folder(tmp_path, 30, name=lambda seed: f"p{seed // 5}_{seed}")
    dataset = load(tmp_path, group=r"^(p\d+)_")
    groups = [{name.split("_")[0] for name in getattr(dataset, split).names} for split in SPLITS]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 6


def test_a_folder_of_images_alone_serves_the_probes(folder):
    dataset = load_images(str(folder / "images"), 32)
    assert (len(dataset.train) + len(dataset.val), len(dataset.test)) == (21, 3)
    assert dataset.train.masks is None
