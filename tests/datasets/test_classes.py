import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter
from support import disc, write_folder

from spilift import SpiliftError
from spilift.datasets import load_dataset, load_for_model

COUNT = 12
BINARY = ("background", "foreground")


def with_masks(root, make, suffix="png", count=COUNT):
    """A folder of discs whose masks are `make(seed)`."""
    write_folder(root, count)
    for seed, path in enumerate(sorted((root / "masks").iterdir())):
        path.unlink()
        mask = make(seed)
        mask = mask if isinstance(mask, Image.Image) else Image.fromarray(mask)
        mask.save(path.with_suffix(f".{suffix}"))
    return str(root)


def in_order(dataset):
    return dataset.all.masks[np.argsort(dataset.all.names)]


def truth(make, count=COUNT):
    return np.stack([make(seed) for seed in range(count)])


def nested(seed):
    mask = disc(seed)[1]
    return mask + (mask & np.roll(mask, 4, 0) & np.roll(mask, -4, 0))


def squares(seed, most):
    """From one to `most` separate squares, numbered from 1."""
    mask = np.zeros((64, 64), np.uint16)
    cells = np.random.default_rng(seed).permutation(64)[: most - seed % min(most, 5)]
    for number, cell in enumerate(cells, 1):
        mask[cell // 8 * 8 + 1 :, cell % 8 * 8 + 1 :][:6, :6] = number
    return mask


@pytest.mark.parametrize(
    ("full", "strays"), [(255, [128]), (255, [3]), (255, [254, 90]), (1, [2]), (1, [255])]
)
def test_stray_pixels_are_no_class_and_their_file_is_named(tmp_path, full, strays):
    def make(seed):
        mask = disc(seed)[1] * full
        for column, stray in enumerate(strays if seed == 3 else []):
            mask[1, 1 + 2 * column] = stray
        return mask

    dataset = load_dataset(with_masks(tmp_path, make), 32)
    assert dataset.classes == BINARY
    assert np.sum(in_order(dataset) != truth(lambda seed: disc(seed)[1])) <= (254 in strays)
    (note,) = dataset.notes
    assert "s003.png" in note
    assert "s004.png" not in note


@pytest.mark.parametrize("size", [32, 128, 512])
def test_the_second_wbc_source_has_three_classes(real_data, tmp_path, size):
    for kind, suffix in (("images", "bmp"), ("masks", "png")):
        (tmp_path / kind).mkdir()
        for path in (real_data / "wbc" / "Dataset 2").glob(f"0[345]?.{suffix}"):
            (tmp_path / kind / path.name).symlink_to(path.resolve())
    assert load_dataset(str(tmp_path), size).classes == ("background", "level 128", "level 255")


@pytest.mark.parametrize("levels", [(0, 1, 2), (0, 128, 255), (0, 150, 29)])
def test_a_rare_patch_and_a_thin_line_stay_classes(tmp_path, levels):
    def patch(seed):
        mask = disc(seed)[1]
        mask[:4, :4] = 2 * (seed == 0)
        return np.uint8(levels)[mask]

    def line(seed):
        mask = disc(seed)[1]
        mask[0, :12] = 2
        return np.uint8(levels)[mask]

    for make in (patch, line):
        assert len(load_dataset(with_masks(tmp_path, make), 32).classes) == 3


@pytest.mark.parametrize("colours", [[(0, 0, 0)], [(0, 0, 0), (255, 0, 0)]])
def test_black_paint_on_a_transparent_ground_is_a_class(tmp_path, colours):
    def ids(seed):
        return nested(seed).clip(0, len(colours))

    table = np.uint8([(0, 0, 0, 0), *((*colour, 255) for colour in colours)])
    dataset = load_dataset(with_masks(tmp_path, lambda seed: table[ids(seed)]), 32)
    np.testing.assert_array_equal(in_order(dataset), truth(ids))


def test_a_black_ground_with_a_transparent_margin_is_background(tmp_path):
    def make(seed):
        mask = np.uint8([(0, 0, 0, 255), (255, 0, 0, 255)])[disc(seed)[1]]
        mask[0, :3] = 0
        return mask

    assert load_dataset(with_masks(tmp_path, make), 32).classes == BINARY


@pytest.mark.parametrize("most", [3, 12, 60])
@pytest.mark.parametrize("size", [24, 64])
def test_numbered_objects_are_one_class(tmp_path, most, size):
    dataset = load_dataset(with_masks(tmp_path / "a", lambda seed: squares(seed, most)), size)
    plain = load_dataset(with_masks(tmp_path / "b", lambda seed: squares(seed, most) > 0), size)
    np.testing.assert_array_equal(dataset.all.masks, plain.all.masks)
    assert "one foreground class" in dataset.notes[0]


def test_objects_in_random_colours_are_one_class(tmp_path):
    def make(seed):
        colours = np.random.default_rng(seed).integers(1, 256, (7, 3), np.uint8)
        colours[0] = 0
        return colours[squares(seed, 6)]

    dataset = load_dataset(with_masks(tmp_path, make), 64)
    np.testing.assert_array_equal(in_order(dataset), truth(lambda seed: squares(seed, 6) > 0))


def test_classes_that_nest_or_come_and_go_are_no_numbered_objects(tmp_path):
    def onion(seed):
        y, x = np.mgrid[-16:16, -16:16]
        return (4 - np.hypot(y, x) // 4).clip(0, 1 + seed % 4).astype(np.uint8)

    def one_each(seed):
        return disc(seed)[1] * np.uint8(1 + seed % 6)

    assert len(load_dataset(with_masks(tmp_path, onion), 32).classes) == 5
    assert len(load_dataset(with_masks(tmp_path, one_each), 32).classes) == 7


@pytest.mark.parametrize("blur", [1, 3, 6])
def test_widely_blurred_masks_are_cut_at_their_middle(tmp_path, blur):
    def make(seed):
        return Image.fromarray(disc(seed, 128)[1] * 255).filter(ImageFilter.GaussianBlur(blur))

    dataset = load_dataset(with_masks(tmp_path, make), 128)
    assert np.mean(in_order(dataset) != truth(lambda seed: disc(seed, 128)[1])) < 0.01


def test_a_small_class_among_soft_edges_outlasts_shrinking(tmp_path):
    def make(seed):
        mask = np.zeros((256, 256), np.uint8)
        mask[20 + seed :, 30:][:24, :24], mask[150:, 100 + seed :][:16, :16] = 255, 128
        return Image.fromarray(mask).filter(ImageFilter.GaussianBlur(1.5))

    classes = load_dataset(with_masks(tmp_path, make), 32).classes
    assert classes == ("background", "level 128", "level 255")


def test_enlarged_soft_edges_are_no_classes(tmp_path):
    def make(seed):
        soft = Image.fromarray(disc(seed, 128)[1] * 255).resize((32, 32), Image.Resampling.LANCZOS)
        return soft.resize((256, 256), Image.Resampling.NEAREST)

    assert load_dataset(with_masks(tmp_path, make), 32).classes == BINARY


@pytest.mark.parametrize(
    "stored",
    [lambda mask: mask * 255, lambda mask: mask, lambda mask: mask > 0, lambda mask: mask == 0],
    ids=["object 255", "object 1", "one bit", "inverted as well"],
)
def test_an_inverted_table_does_not_swap_object_and_background(tmp_path, stored):
    write_folder(tmp_path, COUNT)
    for seed, path in enumerate(sorted((tmp_path / "masks").iterdir())):
        path.unlink()
        tifffile.imwrite(path.with_suffix(".tif"), stored(disc(seed)[1]), photometric="miniswhite")
    masks = in_order(load_dataset(str(tmp_path), 32))
    np.testing.assert_array_equal(masks, truth(lambda seed: disc(seed)[1]))


def test_a_statement_names_and_merges_classes(tmp_path):
    data = with_masks(tmp_path, lambda seed: np.uint8([255, 100 + seed % 2, 0])[nested(seed)])
    assert "state the background" in load_dataset(data, 32).notes[-1]
    statement = tmp_path / "classes.toml"
    statement.write_text("cytoplasm = [100, 101]\nnucleus = 0\nbackground = 255")
    dataset = load_dataset(data, 32)
    assert (dataset.classes, dataset.notes) == (("background", "cytoplasm", "nucleus"), ())
    np.testing.assert_array_equal(in_order(dataset), truth(nested))
    statement.write_text('background = 255\ncell = "rest"')
    np.testing.assert_array_equal(in_order(load_dataset(data, 32)), truth(nested) > 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1", r"does not list level 2 \(in .*png"),
        ("a = 1\nb = [1, 2]", "gives 1 to two classes"),
        ('a = "red"', "red is no value"),
        ("a: 1", "classes.toml.*line 1"),
    ],
)
def test_a_wrong_statement_is_refused(tmp_path, text, message):
    data = with_masks(tmp_path, nested)
    (tmp_path / "classes.toml").write_text(text)
    with pytest.raises(SpiliftError, match=message):
        load_dataset(data, 32)


def test_a_negative_value_beside_zero_is_asked_about(tmp_path):
    data = with_masks(tmp_path, lambda seed: np.int32([0, -1, 1])[nested(seed)], "tif")
    with pytest.raises(SpiliftError, match=r"background = \[-1, 0\]"):
        load_dataset(data, 32)


@pytest.mark.parametrize(
    ("levels", "classes", "ids"),
    [
        ((0, 2, 5), ("level 2", "level 5"), (0, 1, 2)),
        ((0, 5, 5), ("level 2", "level 5"), (0, 2, 2)),
        ((0, 0, 0), ("level 2", "level 5"), (0, 0, 0)),
        ((2, 2, 5), ("level 2", "level 5"), (1, 1, 2)),
        ((0, 5, 9), ("level 2", "level 5"), None),
        ((0, 1, 2), ("level 2", "level 5"), None),
        ((0, 1, 2), ("level 128", "level 255"), (0, 1, 2)),
        ((0, 128, 255), ("cytoplasm", "nucleus"), (0, 1, 2)),
        ((0, 255, 255), ("cytoplasm", "nucleus"), None),
        ((0, 7, 7), ("foreground",), (0, 1, 1)),
        ((0, 7, 7), ("cell",), (0, 1, 1)),
        ((0, 1, 2), ("foreground",), None),
    ],
)
def test_a_models_classes_are_matched_by_value_or_refused(tmp_path, levels, classes, ids):
    data = with_masks(tmp_path, lambda seed: np.uint8(levels)[nested(seed)], count=2)
    classes = ("background", *classes)
    if ids is None:
        with pytest.raises(SpiliftError, match="The model has the classes"):
            load_for_model(data, 32, classes, "luma", split="all")
    else:
        dataset = load_for_model(data, 32, classes, "luma", split="all")
        assert dataset.classes == classes
        np.testing.assert_array_equal(in_order(dataset), np.uint8(ids)[truth(nested, 2)])


def test_a_class_of_the_model_is_no_stray_in_a_small_folder(tmp_path):
    def make(seed):
        mask = disc(seed)[1] * 255
        mask[0, 0] = 128 * seed
        return mask

    data, classes = with_masks(tmp_path, make, count=2), ("background", "level 128", "level 255")
    assert in_order(load_for_model(data, 32, classes, "luma", split="all"))[1, 0, 0] == 1


def test_the_description_gives_each_class_its_share(tmp_path):
    mask = np.zeros((32, 32), np.uint8)
    mask[8:24, 8:24], mask[8:16, 8:16] = 3, 7
    assert load_dataset(with_masks(tmp_path, lambda _: mask), 32).describe() == [
        "Scenes: 8 train, 2 val, 2 test",
        "Class 0, background: 75% of the pixels",
        "Class 1, level 3: 18.8% of the pixels",
        "Class 2, level 7: 6.25% of the pixels",
    ]
