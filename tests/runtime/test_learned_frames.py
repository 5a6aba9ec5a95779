import numpy as np
import pytest
from support import STORED, digit, disc, frame_levels, iou

import spilift
from spilift import Acquisition, Faults, SpiliftError


@pytest.fixture
def segment(tmp_path):
    def run(readings):
        np.save(tmp_path / "capture.npy", readings)
        return spilift.segment_file(spilift.load("digits"), tmp_path / "capture.npy")[0]

    return run


@pytest.fixture(scope="module")
def patterns():
    return spilift.load("digits").acquisition


@pytest.mark.parametrize("count", [16, 100, 512])
@pytest.mark.parametrize("layout", ["interleaved", "blocks", "differences"])
def test_own_captures_pass_at_any_rate(segment, patterns, layout, count):
    shown = patterns.first(count)
    if layout == "differences":
        readings = spilift.simulate(shown, digit(), snr=15, faults=Faults.parse("ordinary"))
    else:
        readings = frame_levels(shown, digit(), layout, drift=0.1, dark=0.02, noise=1e-3)
    result = segment(readings)
    assert result.used == count
    assert iou(result.mask, spilift.load("digits").predict(shown.measure(digit()))) > 0.85


def test_a_dropout_leaves_a_mask_and_a_count(segment, patterns):
    levels = frame_levels(patterns, digit(), dark=0.02, noise=1e-4)
    whole = segment(levels)
    levels[300:308] = 0.02
    assert segment(levels).used == 508
    assert iou(segment(levels).mask, whole.mask) > 0.95


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda own: spilift.load("cells").acquisition.measure(digit()), "[Pp]atterns"),
        (lambda own: np.roll(own, -1), "slipped"),
        (lambda own: np.random.default_rng(0).normal(size=512), "only noise"),
    ],
)
def test_readings_of_other_patterns_get_no_mask(segment, patterns, make, message):
    with pytest.raises(SpiliftError, match=message):
        segment(make(patterns.measure(digit())))


def test_a_model_of_format_2_still_knows_its_own_frames_by_their_signature(tmp_path):
    model = spilift.load(STORED / "0.3.0" / "run")
    own = model.acquisition.measure(disc(100)[0])
    np.save(tmp_path / "own.npy", own)
    np.save(tmp_path / "other.npy", own * np.r_[1, np.random.default_rng(1).choice([-1, 1], 63)])
    assert spilift.segment_file(model, tmp_path / "own.npy")[0].used == 64
    with pytest.raises(SpiliftError, match="not those of this model's learned patterns"):
        spilift.segment_file(model, tmp_path / "other.npy")


def test_a_bare_capture_of_hadamard_rows_is_told_from_the_models_own(segment):
    result = segment(Acquisition.named("radial", 128, 512).measure(digit()))
    assert "--patterns radial" in result.notes[-1]
    assert iou(result.mask, digit() > 0.02) > 0.8
