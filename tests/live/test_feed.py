import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import DIGIT_FILES, digit, frame_levels, iou

import spilift
from spilift import Acquisition, Feed, Profile, SpiliftError, open_bench
from spilift.bench import recording
from spilift.captures.inspection import estimate_snr
from spilift.datasets import read_scene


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
    with pytest.raises(SpiliftError, match="never overwritten"):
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
    with pytest.raises(SpiliftError, match="does not start with a number"):
        spilift.segment_file(shapes, tmp_path / "cut.csv")


def test_a_killed_acquire_leaves_a_readable_recording(tmp_path, shapes):
    path, options = tmp_path / "c.csv", ["--count", "0", "--measurements", "64"]
    command = [sys.executable, "-m", "spilift", "acquire", "shapes", "--out", path, *options]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 30_000):
            time.sleep(0.01)
        process.kill()
    assert len(spilift.segment_file(shapes, path)) == path.read_bytes().count(b"\n") - 1 > 10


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


def test_a_replayed_lab_file_is_checked_as_predict_checks_it(tmp_path, shapes):
    np.save(tmp_path / "c.npy", frame_levels(Acquisition.named("natural", 32), digit()[::4, ::4]))
    (guessed,) = frames_of(shapes, open_bench("replay", file=tmp_path / "c.npy"))
    assert (guessed.result, "--patterns natural" in guessed.error) == (None, True)
    profile = Profile(patterns="natural", size=32)
    (told,) = frames_of(shapes, open_bench("replay", profile, file=tmp_path / "c.npy"))
    assert iou(told.result.mask, digit() > 0.4) > 0.7


def test_a_dark_scene_gives_an_error_and_no_mask(shapes):
    bench = still()
    bench.stage.pictures = [lambda side, grey: np.zeros((side, side), np.uint8)]
    assert [(f.result, bool(f.error)) for f in frames_of(shapes, bench, count=2)] == [
        (None, True)
    ] * 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("laser", {}, "Use: alp, replay, simulated"),
        ("simulated", {"noise": 3}, "no option 'noise'. It has: scenes, snr"),
        ("simulated", {"snr": "loud"}, "snr: Input should be a valid number"),
        ("simulated", {"scenes": "nowhere"}, "nowhere"),
        ("replay", {}, "file: Missing"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(SpiliftError, match=message):
        open_bench(name, **options)


def test_the_guides_own_bench_plugs_in(tmp_path, monkeypatch, shapes):
    guide = (Path(__file__).parents[2] / "docs" / "live.md").read_text("utf-8")
    (code,) = (
        block for block in re.findall(r"```python\n(.*?)```", guide, re.DOTALL) if "class " in block
    )
    (tmp_path / "my_bench.py").write_text(code)
    (info := tmp_path / "my_bench-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-bench\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[spilift.benches]\nmine = my_bench:MyBench\n")
    monkeypatch.syspath_prepend(tmp_path)
    (frame,) = frames_of(shapes, open_bench("mine", samples="6"), 64, count=1)
    assert iou(frame.result.mask, np.pad(np.ones((64, 64)), 32)) > 0.85


def test_colour_scenes_become_grey_as_the_models_own_did(tmp_path):
    colour = np.random.default_rng(0).integers(100, 140, (128, 128, 3), np.uint8)
    Image.fromarray(colour).save(path := tmp_path / "cell.png")
    bench = open_bench("simulated", scenes=path, realtime=False)
    (frame,) = frames_of(spilift.load("cells"), bench, count=1)
    np.testing.assert_allclose(frame.shot.scene, read_scene(path, 128, "clahe") / 255, atol=1e-3)
