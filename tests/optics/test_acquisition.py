import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spilift import Acquisition, SpiliftError

RNG = np.random.default_rng(0)
RANDOM_PATTERNS = RNG.choice([-1, 1], (20, 32, 32))


@given(st.lists(st.integers(0, 1023), min_size=1, max_size=60, unique=True))
def test_fast_transforms_equal_the_definition(rows):
    acquisition = Acquisition.from_rows(rows, 32)
    dense = np.array([[(-1) ** (r & c).bit_count() for c in range(1024)] for r in rows])
    scenes, readings = RNG.random((2, 32, 32)), RNG.random((2, len(rows)))
    np.testing.assert_array_equal(acquisition.matrix(), dense)
    np.testing.assert_allclose(acquisition.measure(scenes), scenes.reshape(2, -1) @ dense.T)
    np.testing.assert_allclose(acquisition.adjoint(readings).reshape(2, -1), readings @ dense)


@pytest.mark.parametrize(
    "acquisition",
    [Acquisition.named("radial", 512, 100), Acquisition.from_patterns(RANDOM_PATTERNS)],
    ids=["hadamard", "dense"],
)
def test_numpy_and_torch_agree_and_the_adjoint_is_one(acquisition):
    image, readings = RNG.random(acquisition.size), RNG.random(acquisition.measurements)
    measured, projected = acquisition.measure(image), acquisition.adjoint(readings)
    assert measured @ readings == pytest.approx(np.sum(image * projected))
    np.testing.assert_allclose(acquisition.measure(torch.tensor(image)), measured, atol=1e-8)
    np.testing.assert_allclose(acquisition.adjoint(torch.tensor(readings)), projected, atol=1e-8)


def test_the_papers_patterns_cannot_see_height():
    acquisition, image = Acquisition.named("natural", 128, 512), RNG.random((128, 128))
    np.testing.assert_allclose(
        acquisition.measure(np.roll(image, 4, axis=0)), acquisition.measure(image), atol=1e-9
    )


def test_integer_scenes_do_not_overflow():
    readings = Acquisition.named("radial", 32, 4).measure(np.full((32, 32), 255, np.uint8))
    np.testing.assert_array_equal(readings, [255 * 1024, 0, 0, 0])


def test_hadamard_patterns_given_as_pixels_are_recognised():
    zigzag = Acquisition.named("zigzag", 32, 50)
    assert Acquisition.from_patterns((zigzag.matrix() > 0) * 255) == zigzag


@pytest.mark.parametrize(
    "acquisition", [Acquisition.named("zigzag", 64, 99), Acquisition.from_patterns(RANDOM_PATTERNS)]
)
def test_records_round_trip_and_the_value_is_immutable(acquisition):
    restored = Acquisition.from_record(json.loads(json.dumps(acquisition.to_record())))
    np.testing.assert_array_equal(restored.matrix(), acquisition.matrix())
    assert restored == acquisition != acquisition.take(slice(None, None, -1))
    with pytest.raises(AttributeError):
        acquisition.order = "other"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Acquisition.named("spiral"), "Unknown order"),
        (lambda: Acquisition.named("radial", 1000), "size of 1000"),
        (lambda: Acquisition.named("radial", 32, 1025), "from 1 to 1024"),
        (lambda: Acquisition.from_rows([0, 1, 1], 32), "twice"),
        (lambda: Acquisition.from_rows([0, 1024], 32), "Count from 0"),
        (lambda: Acquisition.from_rows([0.5], 32), "whole numbers"),
        (lambda: Acquisition.from_patterns(np.full((3, 32, 32), np.nan)), "NaN"),
        (lambda: Acquisition.from_patterns(np.ones((3, 200))), "shape"),
        (lambda: Acquisition.named("radial", 32).measure(np.ones((64, 64))), "Resize"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(SpiliftError, match=message):
        build()
