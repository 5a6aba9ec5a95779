import shutil
import sys
import unicodedata

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter
from support import disc, write_folder

from spilift import SpiliftError
from spilift.datasets import SPLITS, load_dataset, load_for_model, load_images, read_scene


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


@pytest.mark.parametrize("offset", [-1000, -150])
def test_scenes_below_zero_keep_their_contrast(tmp_path, offset):
    Image.fromarray(disc(0)[0].astype(np.float32) + offset).save(tmp_path / "phase.tif")
    scene = read_scene(tmp_path / "phase.tif", 32)
    assert np.corrcoef(scene.ravel(), disc(0)[0].ravel())[0, 1] > 0.9999


def test_noise_below_zero_is_still_black(tmp_path):
    Image.fromarray(disc(0)[0].astype(np.float32) - 40).save(tmp_path / "dark subtracted.tif")
    scene = read_scene(tmp_path / "dark subtracted.tif", 32)
    np.testing.assert_array_equal(scene == 0, disc(0)[0] <= 40)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"planarconfig": "separate"}])
def test_16_bit_colour_tiff_gives_opencvs_grey_without_opencv(tmp_path, monkeypatch, options):
    pixels = np.random.default_rng(0).integers(0, 4096, (32, 32, 3), np.uint16)
    tifffile.imwrite(tmp_path / "plain.tif", pixels)
    grey = cv2.imread(str(tmp_path / "plain.tif"), cv2.IMREAD_ANYDEPTH)
    Image.fromarray(grey).save(tmp_path / "grey.png")
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels
    tifffile.imwrite(tmp_path / "colour.tif", stored, photometric="rgb", **options)
    monkeypatch.setitem(sys.modules, "cv2", None)
    np.testing.assert_array_equal(
        read_scene(tmp_path / "colour.tif", 32), read_scene(tmp_path / "grey.png", 32)
    )


def test_linked_folders_are_followed_but_not_round_a_loop(tmp_path):
    data, more = write_folder(tmp_path / "data", 4), write_folder(tmp_path / "more", 3, first=4)
    for kind in ("images", "masks"):
        (data / kind / "more").symlink_to(more / kind)
        (more / kind / "back").symlink_to(data / kind)
    assert sorted(masks_by_seed(load(data))) == list(range(7))


def test_names_pair_however_their_accents_are_composed(tmp_path):
    write_folder(tmp_path, 4, name=lambda seed: f"\u00e9chantillon{seed}")
    for path in list((tmp_path / "masks").iterdir()):
        path.rename(path.with_name(unicodedata.normalize("NFD", path.name)))
    assert len(load(tmp_path).all) == 4


def write_photos(
    root, orientation, drawn_upright, shape=(64, 64), scene=lambda seed: disc(seed)[0]
):
    """JPEGs that a viewer shows as the discs, and masks drawn on that view or on the raw pixels."""
    stored = {3: lambda a: np.rot90(a, 2), 6: np.rot90, 2: np.fliplr}[orientation]
    exif = Image.Exif()
    exif[0x0112] = orientation
    write_folder(root, 0)
    for seed in range(6):
        image, mask = (
            np.asarray(Image.fromarray(pixels).resize(shape, Image.Resampling.NEAREST))
            for pixels in (scene(seed), disc(seed)[1])
        )
        Image.fromarray(stored(image)).save(root / f"images/s{seed:03}.jpg", exif=exif)
        Image.fromarray(mask if drawn_upright else stored(mask)).save(
            root / f"masks/s{seed:03}.png"
        )
    return root


@pytest.mark.parametrize("shape", [(64, 64), (96, 64)])
@pytest.mark.parametrize("drawn_upright", [True, False])
@pytest.mark.parametrize("orientation", [2, 3, 6])
def test_a_mask_is_turned_with_its_photo_where_it_needs_to_be(
    tmp_path, orientation, drawn_upright, shape
):
    dataset = load(write_photos(tmp_path, orientation, drawn_upright, shape))
    for seed, mask in masks_by_seed(dataset).items():
        np.testing.assert_array_equal(mask, disc(seed)[1])
    assert bool(dataset.notes) != drawn_upright


def test_a_turn_that_the_scenes_cannot_settle_is_asked_about(tmp_path):
    ramp = np.tile(np.arange(0, 256, 8, np.uint8), (32, 1))
    with pytest.raises(SpiliftError, match="EXIF rotation"):
        load(write_photos(tmp_path, 6, False, (32, 32), lambda _: ramp))


def test_scenes_marked_as_empty_need_no_mask(tmp_path):
    write_folder(tmp_path, 8)
    (tmp_path / "images/empty").mkdir()
    (tmp_path / "images/s000.png").rename(tmp_path / "images/empty/s000.png")
    (tmp_path / "empty.txt").write_text("\ufeffS001.png\r\n\r\nimages\\s002\r\n", "utf-8")
    for seed in range(3):
        (tmp_path / f"masks/s{seed:03}.png").unlink()
    for seed, mask in masks_by_seed(load(tmp_path)).items():
        np.testing.assert_array_equal(mask, disc(seed)[1] * (seed >= 3))


def test_twin_scenes_and_a_class_that_training_lacks_are_noted(tmp_path):
    write_folder(tmp_path / "train", 6)
    write_folder(tmp_path / "val", 1, first=6)
    write_folder(tmp_path / "test", 2, first=5, name="t{:03}".format)
    (tmp_path / "test/images/t006.png").unlink()
    (tmp_path / "test/masks/t006.png").unlink()
    Image.fromarray(disc(5)[1] * 100).save(tmp_path / "test/masks/t005.png")
    twins, lacking = load(tmp_path).notes
    assert "test/images/t005.png = train/images/s005.png" in twins
    assert "'level 100' is in no training mask" in lacking


def test_new_data_gets_the_models_grey_and_may_be_small(tmp_path):
    write_folder(tmp_path, 2)
    for path in (tmp_path / "images").iterdir():
        Image.open(path).convert("RGB").save(path)
    classes = "background", "foreground"
    every = load_for_model(str(tmp_path), 32, classes, "clahe", split="all", group="^p").all
    for name, image in zip(every.names, every.images, strict=True):
        np.testing.assert_array_equal(image, read_scene(tmp_path / name, 32, "clahe"))
        assert not np.array_equal(image, read_scene(tmp_path / name, 32))
    assert len(load_for_model(str(tmp_path), 32, (), "luma", split="all").all) == 2
    with pytest.raises(SpiliftError, match="--split all"):
        load_for_model(str(tmp_path), 32, classes, "luma")


def test_a_model_is_scored_on_the_split_that_its_training_held_out(tmp_path):
    trained = load(write_folder(tmp_path, 20), split_seed=3)
    for split in ("test", "all"):
        scored = load_for_model(
            str(tmp_path), 32, trained.classes, "luma", split=split, split_seed=3
        )
        assert scored.test.names == trained.test.names
        assert scored.checksum(True) == trained.checksum(True)
