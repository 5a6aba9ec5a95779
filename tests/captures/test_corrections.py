"""A correction needs evidence, and leaves no capture worse than its plain differences."""

import numpy as np
import pytest
from support import error_of, frame_levels, scene

from spilift import Acquisition, Profile, inspect_capture, read_capture

ZIGZAG = Acquisition.named("zigzag", 64, 512)
IMAGE = scene(1, 64)
TRUTH = ZIGZAG.measure(IMAGE)


def kinds(capture):
    return [problem.kind for problem in capture.problems if problem.kind != "guess"]


def noise_for(snr):
    return (TRUTH[1:] / TRUTH[0]).std() * 10 ** (-snr / 20) / np.sqrt(2)


@pytest.mark.parametrize("order", ["natural", "zigzag"])
@pytest.mark.parametrize("lifted", ["coarse patterns", "every other pair"])
@pytest.mark.parametrize("columns", [False, True])
def test_sums_that_depend_on_the_pattern_leave_plain_differences(saved, order, lifted, columns):
    shown, rng = Acquisition.named(order, 32), np.random.default_rng(1)
    pairs = frame_levels(shown, scene(1, 32)).reshape(-1, 2)
    lift = 0.5 * (np.arange(1024) % 2) * (np.arange(1024) < 300)
    if lifted == "coarse patterns":
        lift = rng.uniform(0.3, 1, 1024) / (1 + np.prod(shown.patterns.keys + 1, axis=1) / 8)
    pairs = pairs + lift[:, None] / 2
    pairs[0] = 2, 0
    counts = rng.poisson(4000 * pairs)
    path = saved(counts if columns else counts.ravel())
    for profile in (Profile(), Profile(layout="interleaved", patterns=order, size=32)):
        capture = read_capture(path, profile)
        assert kinds(capture) == ["uneven"]
        np.testing.assert_allclose(capture.values, counts[:, 0] - counts[:, 1])


@pytest.mark.parametrize("layout", ["interleaved", "blocks"])
@pytest.mark.parametrize("frames_a_cycle", [3.3, 10, 14.4, 47.1])
def test_flicker_is_named_and_removed_and_leaves_the_snr_right(saved, layout, frames_a_cycle):
    clean = frame_levels(ZIGZAG, IMAGE, layout, noise=noise_for(20))
    phase = 2 * np.pi * np.arange(1024) / frames_a_cycle + 1
    path = saved(clean + 0.3 + 0.1 * np.sin(phase) + 0.02 * np.sin(2 * phase))
    report = inspect_capture(path, Profile(layout=layout, patterns="zigzag"))
    assert kinds(report) == ["flicker"]
    assert error_of(report.capture.values, TRUTH) < 0.15  # The noise alone gives 0.1.
    assert report.summary()["snr_db"] == pytest.approx(20, abs=2)
    if layout == "interleaved":
        assert read_capture(path).layout == layout


@pytest.mark.parametrize("snr", [1, -9])
@pytest.mark.parametrize("layout", ["interleaved", "differences"])
def test_inspect_names_a_low_snr(saved, snr, layout):
    readings = frame_levels(ZIGZAG, IMAGE, noise=noise_for(snr))
    readings += 0.3 + 0.2 * np.sin(np.arange(1024) / 9)
    if layout == "differences":
        readings = TRUTH / TRUTH[0] + np.random.default_rng(0).normal(
            0, noise_for(snr) * 2**0.5, 512
        )
    report = inspect_capture(saved(readings), Profile(layout=layout, patterns="zigzag"))
    assert {"snr", "noise"} & set(kinds(report))
    if (snr, layout) == (1, "interleaved"):
        assert report.summary()["snr_db"] == pytest.approx(1, abs=2)


def test_noise_alone_raises_no_false_alarm(saved):
    for seed in range(60):
        count, snr = (16, 32, 128, 512)[seed % 4], (10, 20, 40)[seed % 3]
        readings = frame_levels(ZIGZAG.first(count), IMAGE, noise=noise_for(snr), seed=seed)
        capture = read_capture(saved(readings), Profile(layout="interleaved"))
        assert kinds(capture) == []
        np.testing.assert_allclose(capture.values, readings[::2] - readings[1::2], atol=1e-12)


@pytest.mark.parametrize("count", [32, 256, 1024])
@pytest.mark.parametrize("corner", [np.s_[:6, :6], np.s_[2:9, -9:-1], np.s_[-5:, -7:]])
def test_an_object_in_a_corner_is_no_drift_and_no_dropout(saved, count, corner):
    image, shown = np.zeros((64, 64)), Acquisition.named("zigzag", 64, count)
    image[corner] = 1
    readings = frame_levels(shown, image, "positive", noise=1e-3)
    capture = read_capture(saved(readings), Profile(layout="positive", patterns="zigzag"))
    assert kinds(capture) == []
    assert error_of(capture.values, shown.measure(image)) < 0.05


def test_few_pairs_under_a_deep_fade_are_all_kept(saved):
    capture = read_capture(saved(frame_levels(ZIGZAG.first(32), IMAGE, drift=0.6, noise=1e-3)))
    assert (kinds(capture), capture.present.all()) == (["drift"], True)
    assert error_of(capture.values, TRUTH[:32]) < 0.02


@pytest.mark.parametrize(("lost", "fatal"), [(1, False), (100, True)])
def test_a_few_lost_readings_are_left_out_in_their_places(saved, lost, fatal):
    readings = TRUTH.copy()
    readings[100 : 100 + lost] = np.nan
    capture = read_capture(saved(readings))
    np.testing.assert_array_equal(capture.values, np.nan_to_num(readings))
    assert [problem.fatal for problem in capture.problems if problem.kind == "nan"] == [fatal]
