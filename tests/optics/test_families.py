import json

import numpy as np
import pytest
import pywt
import torch
from scipy.fft import dctn

from spilift import Acquisition, SpiliftError
from spilift.optics import FAMILIES, back_project, min_max
from spilift.optics.patterns import Haar
from spilift.optics.patterns.base import oriented

SIZE = (16, 32)
RNG = np.random.default_rng(0)
IMAGE = RNG.random(SIZE)
SETS = {name: Acquisition.named(name, SIZE, 90) for name in FAMILIES} | {
    "grey": Acquisition.from_patterns(RNG.integers(0, 200, (90, *SIZE))),
    "signed": Acquisition.from_patterns(RNG.normal(size=(90, *SIZE))),
    "three-step": Acquisition.named("fourier", SIZE, 90).shown_as("three-step"),
}
every_set = pytest.mark.parametrize("patterns", SETS.values(), ids=SETS)


@every_set
def test_transforms_and_projections_agree_with_the_matrix(patterns):
    matrix, readings = patterns.matrix(), RNG.random(90)
    np.testing.assert_allclose(patterns.measure(IMAGE), matrix @ IMAGE.ravel(), atol=1e-4)
    np.testing.assert_allclose(patterns.adjoint(readings).ravel(), readings @ matrix, atol=1e-4)
    np.testing.assert_allclose(patterns.measure(torch.tensor(IMAGE)), patterns.measure(IMAGE))
    np.testing.assert_allclose(patterns.energies, (matrix**2).sum(axis=1), atol=1e-3)
    down, along = RNG.random((3, SIZE[0])), RNG.random((5, SIZE[1]))
    projected = down @ matrix.reshape(-1, *SIZE) @ along.T
    np.testing.assert_allclose(patterns.patterns.project(down, along), projected, atol=1e-3)
    if patterns.patterns.is_orthogonal():
        np.testing.assert_allclose(matrix @ matrix.T, np.diag(patterns.energies), atol=1e-3)


@every_set
def test_records_round_trip(patterns):
    restored = Acquisition.from_record(json.loads(json.dumps(patterns.to_record())))
    np.testing.assert_array_equal(restored.matrix(), patterns.matrix())
    assert restored.encoding is patterns.encoding


@every_set
def test_the_light_under_the_frames_gives_the_readings_back(patterns):
    frames = np.stack(list(patterns.frames()))
    assert len(frames) == patterns.frame_count
    error = patterns.encoding.readings((frames * IMAGE).sum((1, 2))[None]) - patterns.measure(IMAGE)
    assert (np.ptp(error) if patterns.encoding.leaves_offset else np.abs(error).max()) < 1e-3


@every_set
def test_oriented_patterns_are_the_oriented_pictures(patterns):
    steps = ["horizontal", "transpose", "horizontal"]
    turned = patterns.patterns.oriented(steps).take(slice(50))
    expected = oriented(patterns.patterns.pictures(), steps)[:50]
    np.testing.assert_allclose(turned.pictures(), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["radial", "fourier", "cosine", "haar", "raster"])
def test_a_whole_basis_gives_the_scene_back(name):
    patterns = Acquisition.named(name, SIZE)
    image = back_project(patterns, patterns.measure(IMAGE))
    np.testing.assert_allclose(image, min_max(IMAGE), atol=1e-6)


@pytest.mark.parametrize("size", [(9, 12), (12, 9)])
def test_fourier_readings_are_the_fft_of_half_the_plane(size):
    patterns, image = Acquisition.named("fourier", size), RNG.random(size)
    ky, kx, _ = patterns.patterns.keys[::2].T
    spectrum = np.fft.fft2(image)[ky, kx]
    np.testing.assert_allclose(patterns.measure(image), spectrum.view(float), atol=1e-6)
    assert np.linalg.matrix_rank(patterns.matrix(), 1e-3) == 108 == patterns.is_ac.sum() + 1


def test_cosine_and_haar_readings_are_those_of_scipy_and_pywavelets():
    cosines = Acquisition.named("cosine", SIZE)
    np.testing.assert_allclose(4 * cosines.measure(IMAGE), dctn(IMAGE)[*cosines.patterns.keys.T])
    pyramid = Acquisition(Haar.pyramid(SIZE, 3), "haar")
    table = pywt.coeffs_to_array(pywt.wavedec2(IMAGE, "haar", level=3))[0]
    np.testing.assert_allclose(pyramid.measure(IMAGE) / pyramid.energies**0.5, table.ravel())


@pytest.mark.parametrize("size", [(8, 8), (15, 17), (11, 13)])
def test_an_s_matrix_is_cyclic_and_has_its_defining_overlaps(size):
    on = (Acquisition.named("s-matrix", size).matrix() > 0).astype(int)
    count = len(on)
    np.testing.assert_array_equal(on[1, :count], np.roll(on[0, :count], 1))
    np.testing.assert_array_equal(on @ on.T, (count + 1) // 4 * (1 + np.eye(count)))


def test_hadamard_rows_on_any_size_are_the_same_pictures_stretched():
    wide, square = (Acquisition.named("radial", size, 200) for size in ("96x128", 32))
    stretched = square.patterns.pictures().repeat(3, axis=1).repeat(4, axis=2)
    np.testing.assert_array_equal(wide.patterns.pictures(), stretched)
    assert wide.patterns.is_orthogonal()
    assert not Acquisition.named("radial", 100, 200).patterns.is_orthogonal()


def test_the_limit_on_patterns_without_a_fast_transform_is_met_before_any_is_made():
    with pytest.raises(SpiliftError, match="limit is 512 patterns"):
        Acquisition.named("s-matrix", 512)
