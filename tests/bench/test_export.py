import json

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat
from support import digit, iou

import spilift
from spilift import Acquisition, Profile, SpiliftError


def pictures(path, suffix):
    return np.stack([np.asarray(Image.open(file)) for file in sorted(path.glob(f"*.{suffix}"))])


READERS = {
    "png": lambda path: pictures(path, "png"),
    "bmp": lambda path: pictures(path, "bmp"),
    "bin": lambda path: np.unpackbits(np.fromfile(path, np.uint8).reshape(-1, 131, 19), axis=2)[
        ..., :150
    ],
    "npy": lambda path: np.load(path) >> 7,
    "mat": lambda path: np.moveaxis(loadmat(path)["frames"], 2, 0) >> 7,
}


@pytest.mark.parametrize("kind", READERS)
def test_exported_frames_give_the_simulations_mask(radial_digits, tmp_path, kind):
    is_folder = kind in ("png", "bmp")
    out = tmp_path / ("frames" if is_folder else f"frames.{kind}")
    spilift.export_frames(radial_digits.acquisition, out, "150x131", kind if is_folder else None)
    manifest = out / "manifest.json" if is_folder else tmp_path / f"{out.name}.manifest.json"
    assert json.loads(manifest.read_text())["frames"] == 1024

    # Stray light falls on the border, which must stay off.
    lit = np.pad(digit(), ((1, 2), (11, 11)), constant_values=0.7)
    volts = np.einsum("fyx,yx->f", READERS[kind](out), lit) * 1e-3 + 0.04
    (tmp_path / "lab.txt").write_text("\t".join(f"{v:.6f}" for v in volts).replace(".", ","))
    (result,) = spilift.segment_file(
        radial_digits, tmp_path / "lab.txt", Profile(patterns=str(manifest))
    )
    assert (
        iou(result.mask, radial_digits.predict(radial_digits.acquisition.measure(digit()))) > 0.999
    )


def test_the_dlp7000_shows_six_mirrors_a_pixel_in_its_centre(tmp_path):
    acquisition = Acquisition.named("radial", 128, 4)
    spilift.export_frames(acquisition, tmp_path / "f.bin")
    frames = np.unpackbits(np.fromfile(tmp_path / "f.bin", np.uint8)).reshape(8, 768, 1024)
    shown = np.kron(acquisition.matrix().reshape(4, 128, 128), np.ones((6, 6)))
    np.testing.assert_array_equal(frames[0::2, :, 128:896], shown > 0)
    np.testing.assert_array_equal(frames[1::2, :, 128:896], shown < 0)
    assert frames.sum() == 4 * 768 * 768


@pytest.mark.parametrize(
    ("out", "dmd", "message"),
    [("f", "dlp9", "Unknown DMD"), ("f", "100x100", "cannot show"), (".", "dlp7000", "in use")],
)
def test_bad_requests_write_nothing(radial_digits, tmp_path, out, dmd, message):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(SpiliftError, match=message):
        spilift.export_frames(radial_digits.acquisition, tmp_path / out, dmd)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_new_frames_replace_all_of_the_old_and_nothing_else(tmp_path):
    def export(count, kind, **options):
        patterns = Acquisition.named("radial", 32, count)
        spilift.export_frames(patterns, tmp_path, "32x32", kind, **options)
        return sorted(path.name for path in tmp_path.iterdir())

    export(8, "bmp")
    (tmp_path / "notes.txt").touch()
    expected = ["0000.png", "0001.png", "0002.png", "0003.png", "manifest.json", "notes.txt"]
    assert export(2, "png") == expected

    Image.new("1", (32, 32)).save(tmp_path / "0001.png")
    with pytest.raises(SpiliftError, match="overwrite"):
        export(2, "png")
    assert export(2, "png", overwrite=True) == expected

    (tmp_path / "2026.png").touch()
    with pytest.raises(SpiliftError, match=r"2026\.png would be taken for one of the frames"):
        export(2, "png", overwrite=True)


@pytest.mark.parametrize("kind", ["png", "npy"])
def test_grey_frames_are_the_fringes_themselves(tmp_path, kind):
    fringes = Acquisition.from_frequencies([(1, 2)], (8, 16)).shown_as("three-step")
    out = tmp_path / f"frames.{kind}"
    assert spilift.export_frames(fringes, out, "16x8", grey=True)["frames"] == 3
    frames = np.load(out) if kind == "npy" else pictures(out, "png")
    step, y, x = np.ogrid[:3, :8, :16]
    expected = 127.5 * (1 + np.cos(2 * np.pi * (y / 8 + 2 * x / 16 + step / 3)))
    np.testing.assert_allclose(frames, expected, atol=0.51)
