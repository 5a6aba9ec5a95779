import io
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import loadmat

import spilift
from spilift import Acquisition, SpiliftError
from spilift.files import BLANK_SEAL, Outputs, is_output
from spilift.pictures import as_picture, png_bytes

PATTERNS = Acquisition.named("radial", 32, 16)
READINGS = np.arange(16.0)[::-1]
LOADERS = {
    "npy": np.load,
    "npz": lambda path: np.load(path)["readings"],
    "mat": lambda path: loadmat(path)["readings"][0],
    "csv": np.loadtxt,
    "txt": lambda path: np.loadtxt(path, skiprows=1),
}


@pytest.mark.parametrize("suffix", LOADERS)
def test_a_saved_capture_is_one_plain_file_that_only_its_like_replaces(tmp_path, suffix):
    path = tmp_path / f"c.{suffix}"
    spilift.save_capture(path, 2 * READINGS, PATTERNS)
    spilift.save_capture(path, list(READINGS), PATTERNS)
    assert np.array_equal(LOADERS[suffix](path), READINGS)
    assert list(tmp_path.iterdir()) == [path]

    path.write_bytes(edited := path.read_bytes() + b"1\n")
    with pytest.raises(SpiliftError, match="overwrite=True"):
        spilift.save_capture(path, READINGS, PATTERNS)
    assert path.read_bytes() == edited
    spilift.save_capture(path, READINGS, PATTERNS, overwrite=True)
    assert np.array_equal(spilift.read_capture(path).values, READINGS)


def test_sealed_files_pass_their_formats_own_checks(tmp_path):
    Outputs().write(tmp_path / "m.png", "mask", png_bytes(np.eye(8, dtype=np.uint8)))
    with Image.open(tmp_path / "m.png") as picture:
        picture.verify()
    spilift.save_capture(tmp_path / "c.npz", READINGS, PATTERNS)
    with zipfile.ZipFile(tmp_path / "c.npz") as archive:
        assert archive.testzip() is None
        assert archive.comment.startswith(b"spilift-seal:")


@pytest.mark.parametrize(
    "readings", [[[1.0] * 16, [1.0]], ["a"] * 16, [1j] * 16, [1.0] * 15, np.ones((0, 16)), None]
)
def test_readings_that_do_not_fit_are_refused(tmp_path, readings):
    with pytest.raises(SpiliftError, match=r"shape \(16,\)"):
        spilift.save_capture(tmp_path / "c.npy", readings, PATTERNS)
    assert not list(tmp_path.iterdir())


@given(st.binary(min_size=1, max_size=600), st.sampled_from(["npy", "text", "other"]), st.data())
def test_any_change_to_the_content_makes_a_file_the_users(tmp_path, payload, form, data):
    np.save(array := io.BytesIO(), np.frombuffer(payload, np.uint8))
    head = {"npy": array.getvalue()[:128], "text": f"# {BLANK_SEAL} end\n".encode(), "other": b"a"}
    Outputs(overwrite=True).write(path := tmp_path / form, "table", head[form] + payload)
    assert is_output(path, "table")
    assert not is_output(path, "mask")
    content = bytearray(path.read_bytes())
    content[len(head[form]) + data.draw(st.integers(0, len(payload) - 1))] ^= 1
    path.write_bytes(content)
    assert not is_output(path, "table")


@pytest.mark.skipif(os.name != "posix", reason="makes links")
def test_inputs_under_any_name_and_folders_are_never_replaced(tmp_path):
    (capture := tmp_path / "c.txt").write_text("1 2")
    (tmp_path / "soft").symlink_to(capture)
    (tmp_path / "hard").hardlink_to(capture)
    (tmp_path / "folder").mkdir()
    for name in ("c.txt", "soft", "hard", "folder/../c.txt", "folder"):
        with pytest.raises(SpiliftError, match=r"is an input|is a folder"):
            Outputs(True, [capture]).write(tmp_path / name, "picture", b"new")
    assert capture.read_text() == "1 2"


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    def write(path):
        with Outputs().replacing(path, "figure") as scratch:
            scratch.write_text(BLANK_SEAL)
            path.write_text("mine")

    with pytest.raises(SpiliftError, match="--overwrite"):
        write(tmp_path / "f")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_threads_that_save_to_one_path_leave_one_whole_file(tmp_path):
    def save(gain):
        spilift.save_capture(tmp_path / "c.csv", gain * READINGS, PATTERNS)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, range(1, 65)))
    (path,) = tmp_path.iterdir()
    saved = np.loadtxt(path)
    assert np.array_equal(saved, saved[-2] * READINGS)


@pytest.mark.parametrize("shape", [(1, 1), (37, 5), (300, 512)])
def test_pillow_reads_a_mask_back_with_its_palette(shape):
    mask = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    Image.open(io.BytesIO(png_bytes(mask))).verify()
    read = Image.open(io.BytesIO(png_bytes(mask)))
    np.testing.assert_array_equal(read, mask)
    np.testing.assert_array_equal(read.convert("RGB"), as_picture(mask).convert("RGB"))
