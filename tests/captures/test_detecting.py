"""What is guessed, what is asked, and that what a user states is obeyed."""

import importlib.util
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from support import error_of, frame_levels, oversample, scene

from spilift import Acquisition, Profile, SpiliftError, inspect_capture, read_capture, simulate
from spilift.captures import open_captures, save_capture
from spilift.captures.detect.scans import cells, is_scan
from spilift.captures.formats.text import RECORD_PREFIX
from spilift.captures.writing import Recording, capture_record

MODEL = Acquisition.named("zigzag", 128, 2048)
ZIGZAG = MODEL.first(256)
SCENES = np.stack([scene(seed) for seed in range(20)])
MANY = ZIGZAG.measure(SCENES)


def levels(image=SCENES[1], **faults):
    return frame_levels(ZIGZAG, image, **{"noise": 2e-4} | faults)


def said(capture, kind):
    return " ".join(problem.message for problem in capture.problems if problem.kind == kind)


def test_the_sweep_misreads_nothing_stated_and_little_that_is_bare():
    path = Path(__file__).parents[2] / "benchmarks" / "reading.py"
    spec = importlib.util.spec_from_file_location("reading_sweep", path)
    sweep = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sweep)
    tally = sweep.sweep(200, seed=2)
    assert (
        sum(n for (way, _, how), n in tally.items() if (way, how) == ("all stated", "right")) == 200
    )
    assert tally["bare", "single captures", "wrong"] <= 1
    assert tally["bare", "single captures", "refused"] <= 12


def with_time(table):
    return np.column_stack([np.arange(len(table)) * 44e-6, table])


FILES = {
    "a trace": lambda: oversample(levels(), 12.37, lead=2.5)[0],
    "a trace and its synch": lambda: with_time(np.column_stack(oversample(levels(), 10, duty=0.5))),
    "captures in a row": lambda: np.concatenate([levels(image) for image in SCENES[:3]]),
    "captures as columns": lambda: with_time(MANY.T),
    "halves as columns": lambda: levels().reshape(-1, 2),
    "another order": lambda: Acquisition.named("natural", 32).measure(scene(1, 32)),
}


@pytest.mark.parametrize("kind", FILES)
def test_stating_the_guesses_gives_the_same_captures_and_no_guess(saved, kind):
    path = saved(FILES[kind]())
    bare = open_captures(path, expected=MODEL)
    assert said(bare.at(0), "guess") == f"Guessed: {bare.guessed.options()}."
    stated = open_captures(path, bare.guessed, MODEL)
    assert (len(stated), said(stated.at(0), "guess")) == (len(bare), "")
    assert stated.at(0).acquisition == bare.at(0).acquisition
    np.testing.assert_array_equal(stated.at(0).values, bare.at(0).values)


@pytest.mark.parametrize(
    ("order", "side", "count"),
    [("natural", 32, 1024), ("natural", 16, 256), ("row-by-row", 64, 4096), ("radial", 128, 512)],
)
def test_a_clear_order_is_guessed_alike_by_inspect_and_for_a_model(saved, order, side, count):
    shown = Acquisition.named(order, side, count)
    path = saved(simulate(shown, scene(3, side), snr=30))
    capture = open_captures(path, expected=MODEL).at(0)
    assert capture.acquisition == inspect_capture(path).acquisition == shown
    assert f"--patterns {order} --size {side}" in said(capture, "guess")
    assert read_capture(path).acquisition is None


@pytest.mark.parametrize("order", ["antidiagonal", "cosine", "haar"])
def test_other_patterns_are_asked_about_with_the_same_advice(saved, order):
    path = saved(simulate(Acquisition.named(order, 64, 1024), scene(3, 64), snr=30))
    question = said(open_captures(path, expected=MODEL).at(0), "order")
    assert f"--patterns {order} --size" in question
    assert question in [problem.message for problem in inspect_capture(path).problems]


def test_a_size_that_is_not_stated_follows_the_readings(saved):
    for side in (32, 64):
        path = saved(Acquisition.named("natural", side, 1024).measure(scene(1, side)))
        assert read_capture(path, Profile(patterns="natural")).acquisition.size == (side, side)


@pytest.mark.parametrize("droop", [None, 40])
def test_pairs_from_an_ac_coupled_detector_are_pairs(saved, droop):
    readings = levels()
    level = readings.mean() if droop is None else 0.5 - 0.5 * np.exp(-np.arange(512) / droop)
    capture = read_capture(saved(readings - level))
    assert (capture.layout, said(capture, "drift")) == ("interleaved", "")
    assert error_of(capture.values, MANY[1]) < 0.04


def test_a_scan_that_mirrors_itself_is_asked_about(saved):
    image = scene(1) - 0.02
    image[:64] = 0
    readings = Acquisition.named("sequency", 128, 512).measure(image)
    with pytest.raises(SpiliftError, match="--layout interleaved or --layout differences"):
        read_capture(saved(readings))


@pytest.mark.parametrize("order", ["natural", "sequency", "row-by-row"])
def test_the_cells_of_a_scan_hold_the_scene(order):
    image = scene(2, 32)
    light = cells(Acquisition.named(order, 32).measure(image))
    np.testing.assert_allclose(
        np.sort(light) / light.sum(), np.sort(image, None) / image.sum(), 1e-3
    )
    assert not is_scan(Acquisition.named("zigzag", 32).measure(image), noise=0)


def test_a_ground_tells_a_scan_that_mirrors_itself_from_its_twin_in_pairs(saved):
    image, shown = np.full((128, 128), 0.02), Acquisition.named("row-by-row", 128, 1024)
    image[40:60, 90:110] = 1
    for layout in ("positive", "differences", "interleaved"):
        readings = shown.measure(image)
        if layout != "differences":
            readings = frame_levels(shown, image, layout, noise=1e-3)
        assert read_capture(saved(readings)).layout == layout


def test_three_short_captures_of_tiny_objects_are_three(saved):
    images = np.zeros((3, 64, 64))
    for image, (y, x) in zip(images, [(9, 40), (50, 21), (30, 53)], strict=True):
        image[y : y + 4, x : x + 4] = 1
    truths = Acquisition.named("zigzag", 64, 64).measure(images)
    captures = open_captures(saved(truths.ravel()))
    np.testing.assert_allclose([capture.values for capture in captures], truths)


def test_a_trace_from_a_slow_detector_that_starts_in_the_dark_is_cut(saved):
    assert error_of(read_capture(saved(FILES["a trace"]())).values, MANY[1]) < 0.05


def test_a_scan_that_repeats_its_readings_is_no_trace_once_it_is_stated(saved):
    image = np.zeros((128, 128))
    image[30:35, 4:8] = 1
    readings = Acquisition.named("sequency", 128, 512).measure(image)
    stated = Profile(patterns="sequency", size=128, layout="differences")
    capture = read_capture(saved(readings), stated)
    assert capture.problems == ()
    np.testing.assert_array_equal(capture.values, readings)


@pytest.mark.parametrize("blank", [False, True])
def test_a_square_synch_over_a_symmetric_scene_marks_one_frame_a_period(saved, blank):
    y, x = np.mgrid[:128, :128] - 63.5
    image = 1.0 * (np.hypot(y, x) < 30)
    trace, synch = oversample(levels(image, noise=0), 10, lag=0.01, duty=0.5)
    if blank:
        synch[2002] = np.nan
    capture = read_capture(saved(np.column_stack([trace, synch])))
    assert error_of(capture.values, ZIGZAG.measure(image)) < 0.01


@pytest.mark.parametrize("gain", [0.6, 1, 1.6])
def test_two_captures_of_differences_in_a_row_are_two(saved, gain):
    captures = list(open_captures(saved(np.r_[MANY[0], gain * MANY[5]])))
    np.testing.assert_allclose([one.values for one in captures], [MANY[0], gain * MANY[5]])


def test_a_recording_that_stops_within_a_capture_keeps_the_whole_ones(saved):
    assert len(open_captures(saved(MANY[:4].ravel()[:-100]))) == 4


@pytest.mark.parametrize(
    "arrange",
    [
        lambda table: table.T,
        lambda table: with_time(table.T),
        lambda table: with_time(table.T).T,
        lambda table: np.column_stack([1.7e9 + np.arange(20) * 0.3, table]),
    ],
    ids=["columns", "columns beside a time", "rows under a time", "a time before each row"],
)
def test_twenty_captures_under_a_fading_lamp_are_twenty(saved, arrange):
    table = np.stack([levels(seed=n) * (1 - n / 100) for n in range(20)])
    file = open_captures(saved(arrange(table)))
    np.testing.assert_array_equal([capture.readings for capture in file], table)


def test_a_column_is_chosen_in_a_table_of_any_width(saved):
    spectra = np.outer(levels(), np.hanning(42)[1:-1])
    (capture,) = open_captures(saved(spectra), Profile(column=20))
    np.testing.assert_array_equal(capture.readings, spectra[:, 19])


def test_a_stated_layout_holds_for_very_few_readings(saved):
    capture = read_capture(saved([4.0, 0, 3, 1, 1.5, 2.5]), Profile(layout="interleaved"))
    assert capture.values.tolist() == [4, 2, -1]


@pytest.mark.parametrize(
    "option",
    ["along=rows", "column=2", "edges=both", "settle=0.2", "dark=0.1", "channels=2", "levels=3"],
)
def test_an_option_without_effect_is_refused(saved, option):
    name, value = option.split("=")
    value = value if value.isalpha() else (float if "." in value else int)(value)
    with pytest.raises(SpiliftError, match=f"--{name}"):
        read_capture(saved(MANY[0]), Profile(**{name: value}))


def test_our_own_files_refuse_options_that_contradict_them(tmp_path):
    save_capture(path := tmp_path / "c.npy", MANY[0], ZIGZAG)
    assert read_capture(path, Profile(layout="differences", size=128)).problems == ()
    for profile in (Profile(layout="interleaved"), Profile(size=64), Profile(frames=8)):
        with pytest.raises(SpiliftError, match=shlex.split(profile.options())[0]):
            read_capture(path, profile)


def test_a_default_value_overrides_what_a_recording_stores(tmp_path):
    stored = Profile(turn=90, correct_drift=False, flip="vertical")
    record = capture_record(ZIGZAG, Recording("interleaved", 512, stored))
    path = tmp_path / "c.csv"
    np.savetxt(path, levels(drift=0.3)[None], delimiter=",", header=record, comments=RECORD_PREFIX)
    assert open_captures(path).profile == stored
    file = open_captures(path, Profile(turn=0, correct_drift=True, flip="none"))
    assert file.profile.orientation == []
    assert error_of(file.at(0).values, MANY[1]) < 0.01


def test_a_lone_vector_is_not_taken_beside_what_could_not_be_read(tmp_path):
    savemat(path := tmp_path / "c.mat", {"dark": MANY[0], "field": MANY[1] * 1j})
    with pytest.raises(
        SpiliftError, match=re.escape("--variable NAME, among: dark. Not read: field")
    ):
        read_capture(path)
    assert len(read_capture(path, Profile(variable="dark")).values) == 256
