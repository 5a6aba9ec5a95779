"""From frame levels and traces to measurements, and the faults found on the way."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import median_filter
from support import digit, error_of, frame_levels, oversample, scene

from spilift import Acquisition, Profile, SpiliftError, inspect_capture, read_capture, simulate
from spilift.captures import open_captures, robust
from spilift.datasets.shapes import generate_scene
from spilift.optics import FIXED_ORDERS

ACQUISITION = Acquisition.named("zigzag", 128, 512)
RADIAL = Acquisition.named("radial", 128, 64)
IMAGE = scene(1)
TRUTH = ACQUISITION.measure(IMAGE)


def levels(**faults):
    return frame_levels(ACQUISITION, IMAGE, **{"dark": 0.03, "noise": 2e-4} | faults)


def kinds(capture):
    return [problem.kind for problem in capture.problems if problem.kind != "guess"]


@pytest.mark.parametrize("layout", ["interleaved", "blocks", "positive"])
@pytest.mark.parametrize("order", FIXED_ORDERS)
@pytest.mark.parametrize("image", [digit(), scene(2), 0.6 + 0.3 * scene(4)], ids=["a", "b", "c"])
def test_clean_layouts_are_recognised_and_exact(saved, layout, order, image):
    acquisition = Acquisition.named(order, 128, 256)
    path = saved(frame_levels(acquisition, image, layout))
    if (layout, order, image.min()) == ("blocks", "natural", 0):
        # These are also the single frames of a scene whose lower half is black.
        with pytest.raises(SpiliftError, match="--layout blocks or --layout positive"):
            read_capture(path)
        return
    capture = read_capture(path)
    assert (capture.layout, kinds(capture)) == (layout, [])
    assert error_of(capture.values, acquisition.measure(image)) < 1e-4


@pytest.mark.parametrize(
    ("layout", "limit"), [("interleaved", 0.01), ("blocks", 0.02), ("positive", 0.08)]
)
def test_drift_and_dark_level_are_removed(saved, layout, limit):
    path = saved(levels(layout=layout, drift=0.3))
    capture = read_capture(path)
    assert (capture.layout, kinds(capture)) == (layout, ["drift"])
    assert capture.drift == pytest.approx(0.3, abs=0.03)
    assert error_of(capture.values, TRUTH) < limit
    assert error_of(read_capture(path, Profile(correct_drift=False)).values, TRUTH) > 2 * limit


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: -x,
        lambda x: x.reshape(-1, 2),
        lambda x: x.reshape(-1, 2).T,
        lambda x: x * 30000 // 1,
    ],
    ids=["inverting amplifier", "two columns", "two rows", "ADC counts"],
)
def test_other_arrangements_of_pairs(saved, arrange):
    assert error_of(read_capture(saved(arrange(levels()))).values, TRUTH) < 0.01


def test_swapped_pairs_are_reported_and_corrected(saved):
    capture = read_capture(saved(levels().reshape(-1, 2)[:, ::-1].ravel()))
    assert kinds(capture) == ["swapped"]
    assert error_of(capture.values, TRUTH) < 0.01


def test_saturated_halves_are_restored_from_their_partners(saved):
    capture = read_capture(saved(np.minimum(levels(), 0.58)))
    assert kinds(capture) == ["saturation"]
    assert error_of(capture.values, TRUTH) < 0.02
    beyond_repair = read_capture(saved(np.minimum(levels(), 0.52)))
    assert any(p.kind == "saturation" and p.fatal for p in beyond_repair.problems)


def test_clipped_differences_are_left_out(saved):
    noisy = simulate(ACQUISITION, IMAGE, snr=40)
    limit = np.sort(np.abs(noisy))[-16]
    capture = read_capture(saved(np.clip(noisy, -limit, limit)))
    assert kinds(capture) == ["saturation"]
    np.testing.assert_array_equal(~capture.present, np.abs(noisy) >= limit)


@pytest.mark.parametrize(("first", "last"), [(400, 408), (41, 42), (600, 900)])
def test_a_dropout_loses_just_its_pairs(saved, first, last):
    readings = levels(drift=0.2)
    readings[first:last] = 0.03
    capture = read_capture(saved(readings))
    assert kinds(capture) == ["dropout", "drift"]
    assert np.flatnonzero(~capture.present).tolist() == list(range(first // 2, (last + 1) // 2))


@pytest.mark.parametrize("position", [0, 1, 101, 700])
@pytest.mark.parametrize(
    "spoil", [np.delete, lambda x, at: np.insert(x, at, x[at])], ids=["lost", "twice"]
)
def test_nothing_after_a_slipped_frame_is_used(saved, spoil, position):
    capture = read_capture(saved(spoil(levels(), position)))
    assert "slip" in kinds(capture)
    assert position // 2 - 8 <= capture.present.sum() <= position // 2 + 1


def test_a_common_offset_is_removed(saved):
    capture = read_capture(saved(TRUTH + 0.3 * TRUTH[1:].std()))
    assert error_of(capture.values, TRUTH) < 0.05


@pytest.mark.parametrize("snr", [5, 20, 35])
def test_the_snr_is_estimated_from_pair_sums(saved, snr):
    noise = (TRUTH[1:] / TRUTH[0]).std() * 10 ** (-snr / 20) / np.sqrt(2)
    summary = inspect_capture(saved(levels(noise=noise)), Profile(patterns="zigzag")).summary()
    assert summary["snr_db"] == pytest.approx(snr, abs=1.5)
    assert (summary["paired"], summary["problems"]) == (True, [])


@pytest.mark.parametrize("period", [4, 12.37, 50])
@pytest.mark.parametrize("lead", [0, 0.6, 7.3])
@pytest.mark.parametrize("cut_by", ["synch", "period", "nothing"])
def test_traces_are_cut_into_frames(saved, period, lead, cut_by):
    trace, synch = oversample(levels(), period, lead, idle=0.03)
    table = np.stack([np.arange(len(trace)) * 1e-6, synch, trace], axis=1)
    # A stated period is a little off, as between two real clocks.
    profile = Profile(period=period * 1.0005 if cut_by == "period" else None)
    capture = read_capture(saved(table if cut_by == "synch" else trace), profile)
    assert (len(capture.values), kinds(capture)) == (512, [])
    assert error_of(capture.values, TRUTH) < 0.02


@pytest.mark.parametrize("period", [150.5, 700, 3000.3])
@pytest.mark.parametrize("stated", [False, True])
def test_long_noisy_frames_are_found(saved, period, stated):
    trace, _ = oversample(levels(), period, lead=1.4, lag=0.02, noise=1e-3, idle=0.03)
    capture = read_capture(saved(trace), Profile(period=period if stated else None))
    assert len(capture.values) == 512
    assert error_of(capture.values, TRUTH) < 0.02


def test_many_captures_in_a_row_are_not_taken_for_frames(saved):
    path = saved(np.concatenate([levels(seed=seed) for seed in range(70)]))
    assert len(open_captures(path, expected=ACQUISITION)) == 70


@pytest.mark.parametrize("kind", ["active low", "square", "toggling"])
def test_any_kind_of_synch_marks_the_frames(saved, kind):
    trace, pulses = oversample(levels(), 20, lead=2, duty=0.5 if kind == "square" else 0.2)
    toggling = np.cumsum(np.diff(pulses > 1.6, prepend=False) & (pulses > 1.6)) % 2
    synch = {"active low": 3.3 - pulses, "square": pulses, "toggling": toggling}[kind]
    capture = read_capture(saved(np.stack([trace, synch])))
    assert error_of(capture.values, TRUTH) < 0.02


def test_a_lost_synch_edge_is_an_error_and_a_pause_parts_captures(saved):
    trace, synch = oversample(levels(), 20, lead=5)
    assert len(open_captures(saved(np.tile([trace, synch], 3)))) == 3
    synch[4000:4020] = 0
    with pytest.raises(SpiliftError, match="40 apart after sample 3980"):
        read_capture(saved(np.stack([trace, synch])))


@pytest.mark.parametrize("order", FIXED_ORDERS)
def test_the_right_order_ranks_first_and_sound_captures_pass(saved, order):
    acquisition = Acquisition.named(order, 128, 256)
    path = saved(simulate(acquisition, np.stack([scene(s) for s in range(100, 120)]), snr=20))
    summary = inspect_capture(path).summary()
    # Two orders that are each other's transpose fit equally well, and are both offered.
    transposed = {"antidiagonal-down": "antidiagonal"}.get(order, order)
    assert summary["candidates"][0]["patterns"] in (order, transposed)
    stated = Profile(patterns=order, size=128)
    assert not any(inspect_capture(path, stated, i).problems for i in range(0, 20, 4))


@pytest.mark.parametrize(
    ("name", "fall", "found"),
    [
        ("ala1_181125", 0.20, ["drift"]),
        ("coliseo1_201125", 0.36, ["drift"]),
        ("usaf1_271125", 0.31, ["dropout", "drift"]),
    ],
)
def test_real_captures(real_data, name, fall, found):
    summary = inspect_capture(real_data / "captures" / f"{name}.txt").summary()
    assert (summary["paired"], summary["measurements"]) == (True, 4096)
    assert (summary["patterns"], summary["size"]) == ("zigzag", 64)
    assert summary["drift"] == pytest.approx(fall, abs=0.05)
    assert [problem["kind"] for problem in summary["problems"]] == found
    assert ("8172-8179" in str(summary["problems"])) == ("dropout" in found)


@settings(max_examples=300)
@given(
    arrays(
        float,
        st.integers(1, 200) | st.tuples(st.integers(1, 70), st.integers(1, 40)),
        elements=st.floats() | st.floats(0, 1) | st.sampled_from([0.0, 1.0]),
    ),
    st.sampled_from([None, "interleaved", "blocks", "positive", "grid"]),
    st.sampled_from([None, None, 1.5, 8]),
)
def test_any_numbers_give_a_report_or_a_named_error(saved, readings, layout, period):
    try:
        report = inspect_capture(saved(readings), Profile(layout=layout, period=period)).summary()
    except SpiliftError as error:
        report = {"file": str(error)}
    assert "c.npy" in json.loads(json.dumps(report, allow_nan=False))["file"]


def test_the_differences_of_an_object_in_a_corner_are_not_taken_for_frames(saved):
    y, x = np.mgrid[:128, :128]
    truth = ACQUISITION.measure(np.exp(-(y + x) / 14))
    capture = read_capture(saved(truth))
    assert (truth > 0).all()
    np.testing.assert_array_equal(capture.values, truth)


def test_a_strong_negative_first_reading_is_no_swap_unless_it_is_dc(saved, tmp_path):
    np.savetxt(tmp_path / "rows.txt", ACQUISITION.rows[1:], "%d")
    readings = np.r_[-2 * np.abs(TRUTH[1:]).max(), TRUTH[2:]]
    capture = read_capture(saved(readings), Profile(patterns=str(tmp_path / "rows.txt")))
    np.testing.assert_array_equal(capture.values, readings)


def test_unbalanced_patterns_need_their_layout_stated(saved, tmp_path):
    patterns = np.random.default_rng(0).random((200, 32, 32)) < 0.7
    patterns[0] = True
    np.save(tmp_path / "p.npy", patterns)
    acquisition, image, stated = (
        Acquisition.from_patterns(patterns),
        scene(1, 32),
        str(tmp_path / "p.npy"),
    )
    truth = acquisition.measure(image)
    with pytest.raises(SpiliftError, match="--layout"):
        read_capture(saved(truth), Profile(patterns=stated))
    for layout, readings in (("differences", truth), ("positive", (truth + truth[0]) / 2)):
        capture = read_capture(saved(readings), Profile(patterns=stated, layout=layout))
        np.testing.assert_allclose(capture.values, truth)


@pytest.mark.parametrize("count", [1, 2, 7, 64])
def test_the_quick_statistics_are_numpys_and_scipys(count):
    values = np.random.default_rng(count).normal(size=count)
    for share in (0, 0.5, 0.75, 0.99):
        assert robust.quantile(values, share) == pytest.approx(np.quantile(values, share))
    np.testing.assert_array_equal(
        robust.running_median(values, 3), median_filter(values, 7, mode="mirror")
    )
    line = np.arange(8.0 * count)
    np.testing.assert_allclose(robust.trend(line, block=4), line, atol=1e-9)


def test_frames_too_long_for_the_first_look_are_not_taken_for_their_harmonic(saved):
    rng = np.random.default_rng(0)
    pixels = generate_scene(128, rng)[0] / np.float32(255)
    readings = RADIAL.measure(pixels)
    levels = (readings[0] + np.outer(readings, [1, -1])).ravel() / 2
    trace = levels.repeat(48828) + rng.standard_normal(128 * 48828, np.float32)
    cut = read_capture(saved(trace)).readings
    np.testing.assert_allclose(cut, levels, atol=0.1)


@pytest.mark.parametrize("seed", range(20))
def test_one_tall_step_does_not_set_the_period(saved, seed):
    rng = np.random.default_rng(seed)
    patterns, image = RADIAL, generate_scene(128, rng)[0]
    levels = 3000 * frame_levels(patterns, image / 255)
    trace = levels.repeat(rng.integers(8, 300))
    cut = read_capture(saved(trace + rng.normal(0, 1, len(trace)))).readings
    np.testing.assert_allclose(cut, levels, atol=3)
