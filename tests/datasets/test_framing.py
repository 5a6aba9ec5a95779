import numpy as np
import pytest
from PIL import Image
from support import disc, write_folder

from spilift import SpiliftError
from spilift.datasets import load_dataset, natural_size, read_scene


def write_scenes(root, shapes, **options):
    for kind in ("images", "masks"):
        (root / kind).mkdir()
        for seed, (height, width) in enumerate(shapes):
            pixels = disc(seed)[0] if kind == "images" else disc(seed)[1]
            picture = Image.fromarray(pixels).resize((width, height), Image.Resampling.NEAREST)
            picture.save(root / kind / f"{seed}.png", **options)
    return str(root)


def test_a_size_is_rows_then_columns(tmp_path):
    every = load_dataset(str(write_folder(tmp_path, 4)), (24, 64)).all
    assert every.images.shape == every.masks.shape == (4, 24, 64)
    assert np.mean((every.images > 125) != every.masks) < 0.02


@pytest.mark.parametrize("shape", [(32, 64), (64, 32), (45, 200)])
def test_padding_keeps_the_aspect_ratio_and_adds_only_background(tmp_path, shape):
    every = load_dataset(write_scenes(tmp_path, [shape] * 4), 64, fit="pad").all
    for image, mask in zip(every.images, every.masks, strict=True):
        assert np.mean((image > 125) != mask) < 0.01
        rows, columns = mask.any(axis=1).sum(), mask.any(axis=0).sum()
        assert rows / columns == pytest.approx(shape[0] / shape[1], rel=0.25)


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_padding_continues_an_uneven_ground_but_no_object(tmp_path, depth):
    ground = np.tile(np.linspace(200, 255, 64), (32, 1)).round()
    scene = ground.copy()
    scene[:10, 20:40] = 10
    Image.fromarray(scene.astype(depth)).save(tmp_path / "scene.png")
    padded = read_scene(tmp_path / "scene.png", 64, fit="pad").astype(float)
    padded *= 255 / padded.max()
    np.testing.assert_allclose(padded[16:48], scene, atol=0.1)
    np.testing.assert_allclose(np.concatenate([padded[:16], padded[48:]]), ground, atol=2)


@pytest.mark.parametrize(
    ("shapes", "size"),
    [
        ([(30, 40), (30, 40), (90, 10)], (96, 128)),
        ([(192, 108)], (128, 72)),
        ([(50, 51)], (128, 128)),
        ([(2, 300)], (8, 128)),
    ],
)
def test_the_natural_size_follows_the_median_scene(tmp_path, shapes, size):
    assert natural_size(write_scenes(tmp_path, shapes)) == size


def test_the_natural_size_is_of_the_upright_photo(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert natural_size(write_scenes(tmp_path, [(30, 40)], exif=exif)) == (128, 96)
    assert natural_size("carvana") == (128, 128)


def test_an_unknown_size_or_fit_is_refused():
    with pytest.raises(SpiliftError, match="from 8 to 512"):
        load_dataset("shapes", (4, 64))
    with pytest.raises(SpiliftError, match="stretch, pad"):
        load_dataset("shapes", 32, fit="crop")
