import itertools
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import DIGIT_FILES, digit, frame_levels, iou, write_folder

import spilift
from spilift import Acquisition, Feed, Profile, SpiliftError, open_bench
from spilift.bench import SpoiltCapture, recording
from spilift.bench.smears import generate_smear
from spilift.captures.inspection import estimate_snr
from spilift.cli import main
from spilift.datasets import read_scene
from spilift.live.trails import Trails


def still(**options):
    return open_bench("simulated", scenes=DIGIT_FILES[0], realtime=False, **options)


def frames_of(model, bench, *arguments, **options):
    with Feed(model, bench, *arguments, **options) as feed:
        return list(feed)


def test_the_simulated_trace_holds_the_stated_noise_and_faults(shapes):
    (frame,) = frames_of(shapes, still(snr=20, faults="drift=0.2,offset=0.03"), count=1)
    (quiet,) = frames_of(shapes, still(snr=120), count=1)
    truth = shapes.acquisition.measure(digit())
    np.testing.assert_allclose(quiet.capture.values / 4, truth / truth[0], atol=2e-4)
    assert frame.capture.drift == pytest.approx(0.2, abs=0.02)
    assert estimate_snr(frame.capture)[0] == pytest.approx(20, abs=1.5)
    assert iou(frame.result.mask, shapes.predict(truth)) > 0.9
    (clipped,) = frames_of(shapes, still(faults="saturation=0.4"), count=1)
    assert clipped.shot.saturated > frame.shot.saturated == 0


@pytest.mark.parametrize(
    ("family", "encoding"),
    [("zigzag", "pairs"), ("zigzag", "single"), ("fourier", "three-step"), ("raster", "single")],
)
def test_any_encoding_and_shape_gets_the_detectors_levels_and_the_stated_noise(family, encoding):
    patterns = Acquisition.named(family, (16, 32), 400).shown_as(encoding)
    with still(snr=20) as bench:
        bench.load(patterns)
        shot = bench.capture()
    truth = patterns.measure(shot.scene)
    readings = patterns.encoding.readings(shot.readings[None])[0] * shot.scene.sum() / 4
    error = (readings - truth)[patterns.is_ac]
    assert error.std() / truth[patterns.is_ac].std() == pytest.approx(0.1, rel=0.15)


def test_a_scene_moves_during_a_capture(shapes):
    (frame,) = frames_of(shapes, still(snr=120, speed=1), count=1)
    first = shapes.acquisition.measure(frame.shot.scene)
    error = np.abs(frame.capture.values / 4 - first / first[0])
    assert error[:500].max() < 2e-4 < error[-500:].mean()


@pytest.mark.parametrize("name", ["digits", "shapes"])
def test_a_recording_gives_the_same_masks_when_predicted_or_replayed(tmp_path, name):
    model, path = spilift.load(name), tmp_path / "c.csv"
    bench = still(snr=15, faults="ordinary", profile=Profile(dark=0.1))
    live = frames_of(model, bench, 100, count=5, record=path)
    assert [frame.recorded for frame in live] == [(path, index) for index in range(5)]
    replayed = frames_of(model, open_bench("replay", file=path, rate=0))
    for again in (spilift.segment_file(model, path), [frame.result for frame in replayed]):
        assert np.array_equal([r.mask for r in again], [frame.result.mask for frame in live])
    assert spilift.read_capture(path).dark == 0.1
    with pytest.raises(SpiliftError, match="--overwrite"):
        Feed(model, still(), record=path)


def test_a_recording_cut_anywhere_keeps_its_whole_captures(tmp_path, shapes):
    frames_of(shapes, still(), 16, count=3, record=tmp_path / "c.csv")
    content = (tmp_path / "c.csv").read_bytes()
    for lost in (1, 2, 3, 50, len(content.splitlines()[-1])):
        (tmp_path / "cut.csv").write_bytes(content[:-lost])
        assert len(spilift.segment_file(shapes, tmp_path / "cut.csv")) == 2
    record, first, rest = content.split(b"\n", 2)
    (tmp_path / "cut.csv").write_bytes(
        b"\n".join([record, b"n/a" + first[first.index(b",") :], rest])
    )
    with pytest.raises(SpiliftError, match="Line 2 holds 'n/a'"):
        spilift.segment_file(shapes, tmp_path / "cut.csv")


def test_a_killed_acquire_leaves_a_readable_recording(tmp_path, shapes):
    path, options = tmp_path / "c.csv", ["--count", "0", "--measurements", "64"]
    command = [sys.executable, "-m", "spilift", "acquire", "shapes", "--out", path, *options]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 30_000):
            time.sleep(0.01)
        process.kill()
    assert len(spilift.segment_file(shapes, path)) == path.read_bytes().count(b"\n") - 1 > 10


def test_a_disk_that_fills_ends_the_feed_and_leaves_whole_captures(tmp_path, shapes):
    resource, path = pytest.importorskip("resource"), tmp_path / "c.csv"
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, usual[1]))
    try:
        with pytest.raises(SpiliftError, match="captures so far are safe") as refusal:
            frames_of(shapes, still(), 16, count=100, record=path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert path.read_bytes().endswith(b"\n")
    assert f"The {len(np.loadtxt(path, delimiter=','))} captures" in str(refusal.value)


def test_a_slow_reader_drops_frames_but_no_recorded_capture(tmp_path, shapes):
    with Feed(shapes, still(), 16, count=200, record=tmp_path / "c.csv", drop_late=True) as feed:
        frames = iter(feed)
        next(frames)
        while feed.recorder.captures < 200:
            time.sleep(0.01)
        assert [frame.index for frame in frames][-1:] == [199]
    assert len(np.loadtxt(tmp_path / "c.csv", delimiter=",")) == 200
    assert [frame.index for frame in frames_of(shapes, still(), 16, count=60)] == list(range(60))


def test_a_new_rate_or_a_full_file_starts_the_next_file(tmp_path, shapes, monkeypatch):
    monkeypatch.setattr(recording, "_VALUES_A_FILE", 32 * 10)
    with Feed(shapes, still(), 16, record=tmp_path / "c.csv") as feed:
        for frame in feed:
            feed.measurements = 16 if frame.index < 10 else 20
            if frame.result.used == 20:
                break
    lengths = [len(spilift.read_capture(path).values) for path in feed.recorder.paths]
    assert (lengths[:2], lengths[-1], feed.recorder.paths[1].name) == ([16, 16], 20, "c-2.csv")


def test_captures_that_wait_while_the_rate_falls_keep_the_masks_of_predict(tmp_path, shapes):
    with Feed(shapes, still(snr=20), 200, count=12, record=tmp_path / "c.csv") as feed:
        frames = iter(feed)
        shown = [next(frames)]
        while feed.recorder.captures < shown[0].index + 4:
            time.sleep(0.01)
        feed.measurements = 47
        shown += frames
    predicted = [r for path in feed.recorder.paths for r in spilift.segment_file(shapes, path)]
    assert [frame.result.used for frame in shown] == [result.used for result in predicted]
    assert np.array_equal([f.result.mask for f in shown], [result.mask for result in predicted])


def test_overwriting_takes_a_recordings_later_files_and_no_other(tmp_path, shapes, monkeypatch):
    monkeypatch.setattr(recording, "_VALUES_A_FILE", 32)
    path, neighbour = tmp_path / "c.csv", tmp_path / "c-2.csv"
    frames_of(shapes, still(), 16, count=1, record=neighbour)
    frames_of(shapes, still(), 16, count=3, record=path)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    assert sorted(before) == ["c-2.csv", "c-3.csv", "c-4.csv", "c.csv"]
    frames_of(shapes, still(), count=0, record=path, overwrite=True)
    with pytest.raises(SpiliftError, match="is an input"):
        Feed(shapes, open_bench("replay", file=path), record=path, overwrite=True)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before

    frames_of(shapes, still(), 20, count=1, record=path, overwrite=True)
    assert sorted(tmp_path.iterdir()) == [neighbour, path]
    assert neighbour.read_bytes() == before["c-2.csv"]
    assert len(spilift.read_capture(path).values) == 20


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out old.csv", "--overwrite"),
        ("--out old.csv --overwrite", None),
        ("--out old.csv/new.csv", "Cannot record in old.csv"),
        ("--out new.csv --modulator screen", "needs both parts"),
        ("--out new.csv --bench alp --modulator screen --detector serial", "either --bench"),
    ],
)
def test_acquire_refuses_before_it_measures(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    Path("old.csv").write_text("kept")
    with pytest.raises(SystemExit) as stop:
        main(["acquire", "digits", *words.split()])
    if message is None:
        assert (stop.value.code, len(spilift.read_capture("old.csv").values)) == (0, 512)
    else:
        assert (stop.value.code, Path("old.csv").read_text()) == (2, "kept")
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(("is_lost", "code"), [([True, True, False], 0), ([True], 2)])
def test_acquire_measures_again_after_a_lost_capture(tmp_path, monkeypatch, is_lost, code):
    bench, losses, path = still(), itertools.cycle(is_lost), tmp_path / "c.csv"

    def capture(measure=bench.capture):
        if next(losses):
            raise SpoiltCapture("A frame was dropped.")
        return measure()

    monkeypatch.setattr(bench, "capture", capture)
    monkeypatch.setattr(spilift, "open_bench", lambda *_: bench)
    with pytest.raises(SystemExit) as stop:
        main(["acquire", "digits", "--out", str(path), "--count", "3"])
    assert stop.value.code == code
    if code == 0:
        assert len(np.loadtxt(path, delimiter=",")) == 3


def test_the_two_parts_name_the_bench(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(spilift, "open_bench", lambda *a, **o: opened.append((a, o)) or still())
    parts = ["--modulator", "screen", "--detector", "serial", "--set", "port=COM3"]
    with pytest.raises(SystemExit):
        main(["acquire", "digits", "--out", str(tmp_path / "c.csv"), *parts])
    assert opened == [(("screen+serial", None), {"port": "COM3"})]


def test_the_cells_model_finds_the_cell_of_a_generated_smear():
    cells = spilift.load("cells")
    smears = [generate_smear((128, 128), np.random.default_rng(seed)) for seed in range(100, 116)]
    scenes, truth = map(np.array, zip(*smears, strict=True))
    masks = cells.predict(spilift.simulate(cells.acquisition, scenes / 255, snr=30))
    assert min(iou(masks == part, truth == part) for part in (1, 2)) > 0.75


def test_a_wide_scene_is_padded_for_a_model_whose_scenes_were(tmp_path):
    model = spilift.load("shapes")
    model.card = replace(model.card, fit="pad")
    Image.fromarray(np.tri(32, 64, dtype=np.uint8) * 255).save(path := tmp_path / "wide.png")
    (frame,) = frames_of(model, open_bench("simulated", scenes=path, realtime=False), count=1)
    padded = read_scene(path, 128, fit="pad") / 255
    np.testing.assert_allclose(frame.shot.scene, padded, atol=1e-3)


def test_ones_own_model_is_shown_its_own_scenes_while_they_are_there(tmp_path):
    model, data = spilift.load("shapes"), write_folder(tmp_path / "mine", 1)
    model.card = replace(model.card, recipe=model.card.recipe | {"data": str(data)})
    (frame,) = frames_of(model, open_bench("simulated", realtime=False), 16, count=1)
    own = read_scene(data / "images" / "s000.png", 128) / 255
    np.testing.assert_allclose(frame.shot.scene, own, atol=1e-3)
    shutil.rmtree(data)
    frames_of(model, bench := open_bench("simulated", realtime=False), 16, count=1)
    assert "not trained on" in bench.examples.origin


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_replayed_lab_file_gets_the_guesses_and_refusals_of_predict(
    tmp_path, shapes, is_shuffled
):
    patterns, path = Acquisition.named("natural", 32), tmp_path / "c.npy"
    if is_shuffled:
        patterns = patterns.take(np.r_[0, 1 + np.random.default_rng(0).permutation(1023)])
    np.save(path, frame_levels(patterns, digit()[::4, ::4]))
    (frame,) = frames_of(shapes, open_bench("replay", file=path))
    if is_shuffled:
        with pytest.raises(SpiliftError) as refusal:
            spilift.segment_file(shapes, path)
        assert frame.error in str(refusal.value)
    else:
        (predicted,) = spilift.segment_file(shapes, path)
        assert np.array_equal(frame.result.mask, predicted.mask)
        assert frame.result.notes == predicted.notes
        assert iou(predicted.mask, digit() > 0.4) > 0.7


def test_a_track_outlasts_the_frames_that_a_busy_page_drops(shapes):
    first, second = frames_of(shapes, still(), 256, count=2)
    trails = Trails()
    shown = [trails.follow(frame) for frame in (first, replace(second, index=500))]
    assert [objects[0]["track"] for objects in shown] == [1, 1]


def test_a_dark_scene_gives_an_error_and_no_mask(shapes):
    bench = still()
    bench.slideshow.pictures = [lambda size, *_: np.zeros(size, np.uint8)]
    assert [(f.result, bool(f.error)) for f in frames_of(shapes, bench, count=2)] == [
        (None, True)
    ] * 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("laser", {}, "alp, replay, simulated"),
        ("simulated", {"noise": 3}, "no option 'noise'. It has: scenes, snr"),
        ("simulated", {"snr": "loud"}, "snr: Input should be a valid number"),
        ("simulated", {"scenes": "nowhere"}, "nowhere"),
        ("replay", {}, "file: Missing"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(SpiliftError, match=message):
        open_bench(name, **options)


def test_colour_scenes_become_grey_as_the_models_own_did(tmp_path):
    colour = np.random.default_rng(0).integers(100, 140, (128, 128, 3), np.uint8)
    Image.fromarray(colour).save(path := tmp_path / "cell.png")
    bench = open_bench("simulated", scenes=path, realtime=False)
    model = spilift.load("cells")
    model.card = replace(model.card, grey="clahe")
    (frame,) = frames_of(model, bench, count=1)
    np.testing.assert_allclose(frame.shot.scene, read_scene(path, 128, "clahe") / 255, atol=1e-3)
