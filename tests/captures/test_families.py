"""Captures under patterns other than Hadamard pairs, built here from each family's definition."""

import numpy as np
import pytest
from scipy.fft import dctn
from scipy.io import savemat
from scipy.linalg import hadamard
from support import scene

from spilift import Acquisition, Profile, SpiliftError, inspect_capture, read_capture
from spilift.captures import layout_of, open_captures, reconstruct_file, resolve_patterns
from spilift.captures.measurements import to_measurements
from spilift.optics import FAMILIES

IMAGE = scene(1, 32)
MODEL = Acquisition.named("zigzag", 128, 2048)


def likeness(path, image=IMAGE, **options):
    picture = reconstruct_file(path, Profile(**options))[0]
    return np.corrcoef(picture.ravel(), image.ravel())[0, 1]


def question(path):
    (asked,) = [p.message for p in open_captures(path, expected=MODEL).at(0).problems if p.fatal]
    return asked


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("size", ["16x32", 8])
def test_each_familys_own_frames_read_back(saved, name, size):
    shown = Acquisition.named(name, size)
    image = scene(2, 32)[:: 32 // shown.size[0], :: 32 // shown.size[1]]
    levels = 0.3 * np.array([(frame * image).sum() for frame in shown.frames()])
    assert to_measurements(levels, layout_of(shown), Profile(), shown).present.all()
    assert likeness(saved(levels), image, patterns=name, size=size, layout=layout_of(shown)) > 0.99


@pytest.mark.parametrize("steps", [3, 4])
def test_phase_steps_give_the_fourier_coefficients(saved, tmp_path, steps):
    frequencies = Acquisition.named("fourier", 32, 400).patterns.keys[::2, :2]
    y, x = np.mgrid[:32, :32] / 32
    levels = np.array(
        [
            (IMAGE * (1 + np.cos(2 * np.pi * (ky * y + kx * x + step / steps))) / 2).sum()
            for ky, kx in frequencies
            for step in range(steps)
        ]
    )
    path = saved(levels * np.linspace(1, 0.75, len(levels)) + 5)
    assert "--patterns fourier --size" in question(path)
    np.savetxt(tmp_path / "k.txt", frequencies, "%d")
    expected = np.fft.fft2(IMAGE)[frequencies[:, 0], frequencies[:, 1]]
    for patterns in ("fourier", str(tmp_path / "k.txt")):
        capture = read_capture(path, Profile(patterns=patterns, size=32))
        assert capture.acquisition.encoding.name == capture.layout
        assert capture.drift == pytest.approx(0.25, abs=0.02)
        np.testing.assert_allclose(capture.values.view(complex), expected, atol=0.5)


def haar_pyramid(image, levels, sign=1, exchanged=False):
    if not levels:
        return image
    a, b, c, d = image[::2, ::2], image[::2, 1::2], image[1::2, ::2], image[1::2, 1::2]
    right, below = sign * (a - b + c - d) / 2, sign * (a + b - c - d) / 2
    if exchanged:
        right, below = below, right
    coarse = haar_pyramid((a + b + c + d) / 2, levels - 1, sign, exchanged)
    return np.block([[coarse, right], [below, (a - b - c + d) / 2]])


@pytest.mark.parametrize("levels", [1, 2, 3, 5])
@pytest.mark.parametrize(("sign", "exchanged"), [(1, False), (-1, False), (1, True)])
def test_a_haar_pyramid_of_any_depth_and_convention_is_read(saved, levels, sign, exchanged):
    path = saved(haar_pyramid(IMAGE, levels, sign, exchanged))
    assert likeness(path, patterns="haar") > 0.9999
    assert open_captures(path, Profile(patterns="haar")).guessed.levels == levels
    with pytest.raises(SpiliftError, match="--patterns haar"):
        read_capture(path)


def test_tables_of_sylvester_and_cosine_coefficients(saved):
    sylvester = hadamard(32) @ IMAGE @ hadamard(32)
    changes = (np.diff(hadamard(32)) != 0).sum(axis=1)
    path = saved(sylvester * (np.add.outer(changes, changes) < 24))
    assert likeness(path) == likeness(path, layout="grid", patterns="natural") > 0.9
    path = saved(dctn(IMAGE, norm="ortho"))
    assert likeness(path, patterns="cosine") > 0.9999
    with pytest.raises(SpiliftError, match="--patterns cosine"):
        read_capture(path)


@pytest.mark.parametrize("as_picture", [False, True])
def test_a_raster_scan_is_not_cut_into_frames(saved, as_picture):
    levels = 70 + 600 * IMAGE + np.random.default_rng(0).normal(0, 5, IMAGE.shape)
    path = saved(levels if as_picture else levels.ravel())
    assert likeness(path, patterns="raster") > 0.999
    if not as_picture:
        assert "--patterns raster --size 32" in question(path)


@pytest.mark.parametrize("kind", ["grey", "binary", "binary pairs", "inverted grey"])
def test_light_levels_need_no_all_on_frame(saved, tmp_path, kind):
    patterns = np.random.default_rng(0).integers(0, 256, (3000, 16, 16))
    if "binary" in kind:
        patterns = patterns // 128
    np.save(tmp_path / "p.npy", patterns.astype(np.uint8))
    image = scene(1, 16)
    levels = 40 + np.tensordot(patterns, image)
    if kind == "binary pairs":
        levels = np.column_stack([levels, 40 + np.tensordot(1 - patterns, image)]).ravel()
    path = saved(-levels if "inverted" in kind else levels)
    capture = read_capture(path, Profile(patterns=str(tmp_path / "p.npy")))
    assert capture.acquisition.encoding.name == ("pairs" if "pairs" in kind else "single")
    assert likeness(path, image, patterns=str(tmp_path / "p.npy")) > 0.9
    assert "--patterns" in question(path)


def test_patterns_beside_the_readings_are_found_or_named(tmp_path):
    basis = hadamard(1024)[np.r_[0, np.random.default_rng(0).permutation(1023) + 1]]
    savemat(path := tmp_path / "c.mat", {"signal": basis @ IMAGE.ravel(), "basis": basis})
    for patterns in (None, str(path), f"{path}:basis"):
        assert likeness(path, patterns=patterns) > 0.9999
    assert inspect_capture(path).profile().patterns is None
    Profile(patterns=f"{path}:basis").save(tmp_path / "b.toml")
    assert Profile.load(tmp_path / "b.toml").patterns == f"{path}:basis"
    with pytest.raises(SpiliftError, match="signal, basis"):
        read_capture(path, Profile(patterns=f"{path}:vecs"))


@pytest.mark.parametrize("stored", ["first", "last", "rows", "columns"])
def test_patterns_that_are_not_square_are_read_however_they_are_stacked(tmp_path, stored):
    patterns = np.random.default_rng(0).random((40, 12, 20))
    flat = patterns.reshape(40, -1)
    arrays = {
        "first": patterns,
        "last": np.moveaxis(patterns, 0, 2),
        "rows": flat,
        "columns": flat.T,
    }
    np.save(tmp_path / "p.npy", arrays[stored])
    read = resolve_patterns(str(tmp_path / "p.npy"), "12x20")
    np.testing.assert_allclose(read.matrix(), flat / flat.max(), atol=1e-6)


def test_a_real_capture_is_read_under_the_patterns_beside_it(real_data):
    (path,) = (real_data / "slm-car").glob("*.mat")
    capture = open_captures(path, expected=MODEL).at(0)
    assert capture.acquisition == Acquisition.named("natural", 32)
    assert [problem.kind for problem in capture.problems] == ["guess"]
    np.testing.assert_array_equal(capture.values, capture.readings)
