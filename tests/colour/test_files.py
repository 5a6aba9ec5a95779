import json
import shlex

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat, wavfile
from support import error_of, frame_levels, iou, oversample
from tinted import SIDE, discs, save_png

import spilift
from spilift import Acquisition, Profile, SpiliftError
from spilift.bench.simulated import SimulatedBench
from spilift.cli import main
from spilift.live.views import frame_view
from spilift.optics import simulate

PATTERNS = Acquisition.named("radial", SIDE, 128)
SCENES, MASKS = map(np.stack, zip(*map(discs, range(200, 204)), strict=True))
READINGS = simulate(PATTERNS, SCENES, snr=35, colour=True)
GAINS = np.array([[2.0], [0.3], [1.0]])
LEVELS = GAINS * [
    frame_levels(PATTERNS, plane + 0.0, drift=0.1, dark=0.01, noise=1e-4, seed=seed)
    for seed, plane in enumerate(SCENES[0])
]
STATED = {"patterns": "radial", "size": SIDE}


def table(path, columns, header=""):
    np.savetxt(path, np.transpose(columns), delimiter=",", header=header, comments="")


def traces():
    return [oversample(levels, 12, lead=3) for levels in LEVELS]


def sound(path):
    samples = np.transpose([trace for trace, _ in traces()] + [traces()[0][1] / 2])
    wavfile.write(path, 48000, (12000 * samples).astype(np.int16))


LAB_FILES = {
    "columns.csv": lambda path: table(path, LEVELS),
    "rows.csv": lambda path: table(path, LEVELS.T),
    "timed.csv": lambda path: table(path, [np.arange(256), *LEVELS], "t,pd1,pd2,pd3"),
    "named.csv": lambda path: table(path, LEVELS[::-1], "Blue,Green,Red"),
    "variables.mat": lambda path: savemat(path, dict(zip("xyz", LEVELS, strict=True))),
    "synch.wav": sound,
    "oversampled.npy": lambda path: np.save(path, [trace for trace, _ in traces()]),
    "differences.npy": lambda path: np.save(path, READINGS[0]),
}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return json.loads(out) if "--json" in line else err

    return command


def masks_of(model, path, **stated):
    return np.stack([one.mask for one in spilift.segment_file(model, path, Profile(**stated))])


@pytest.mark.parametrize("name", LAB_FILES)
def test_a_labs_file_is_read_stated_or_not(tmp_path, colour, name):
    LAB_FILES[name](path := tmp_path / name)
    capture = spilift.read_capture(path, Profile(detectors=3, **STATED))
    for values, plane in zip(capture.values, SCENES[0], strict=True):
        assert error_of(values, PATTERNS.matrix() @ plane.ravel()) < 0.06
    (result,) = spilift.segment_file(colour, path)
    assert iou(result.mask, MASKS[0]) > 0.7
    assert "--detectors" in result.notes[-1]


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (0, 2, 1), (2, 1, 0), (2, 0, 1)])
@pytest.mark.parametrize("count", [3, 4])
def test_any_axis_may_hold_the_detectors(tmp_path, colour, axes, count):
    np.save(path := tmp_path / "run.npy", READINGS[:count].transpose(axes))
    np.testing.assert_array_equal(masks_of(colour, path), colour.predict(READINGS[:count]))


def test_stated_columns_are_taken_in_their_order(tmp_path, colour):
    table(path := tmp_path / "run.csv", [*READINGS[0, ::-1], READINGS[1, 0]], "a,b,c,spare")
    for names in ("c, b, a", "3,2,1"):
        assert iou(masks_of(colour, path, detectors=names), MASKS[0]) > 0.7
    np.savetxt(path, READINGS.reshape(12, -1))
    assert iou(masks_of(colour, path, detectors=3), MASKS) > 0.7
    with pytest.raises(SpiliftError, match="5 detectors cannot be told apart"):
        masks_of(colour, path, detectors=5)


def test_a_missing_detector_is_named(tmp_path, colour):
    table(path := tmp_path / "run.csv", LEVELS[:2], "R,G")
    with pytest.raises(SpiliftError, match="reads 3 detectors, and not exactly so many"):
        masks_of(colour, path)


def test_three_scenes_are_not_taken_for_three_detectors(tmp_path, colour):
    np.save(tmp_path / "lab.npy", READINGS[:3, 0])
    spilift.save_capture(tmp_path / "own.npy", READINGS[:3, 0], PATTERNS)
    for name in ("lab.npy", "own.npy"):
        with pytest.raises(SpiliftError, match="do not plainly show one scene"):
            masks_of(colour, tmp_path / name)


@pytest.mark.parametrize("dead", [0.0, np.nan, np.random.default_rng(0).normal(0, 5, 256)])
def test_a_dead_detector_costs_no_mask(tmp_path, colour, dead):
    table(path := tmp_path / "run.csv", [*LEVELS[:2], np.zeros(256) + dead])
    (result,) = spilift.segment_file(colour, path, Profile(detectors=3))
    assert iou(result.mask, MASKS[0]) > 0.7
    assert np.ndim(dead) or any("Detector 3 was left out" in note for note in result.notes)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".csv", ".txt"])
def test_our_own_files_carry_their_channels(tmp_path, colour, shapes, suffix):
    spilift.save_capture(path := tmp_path / f"run{suffix}", READINGS, PATTERNS)
    np.testing.assert_allclose(spilift.read_capture(path, index=2).values, READINGS[2], rtol=1e-6)
    with pytest.raises(SpiliftError, match="3 detectors, and the model reads one"):
        masks_of(shapes, path)
    spilift.save_capture(path, READINGS[0], PATTERNS, channels=3)
    assert spilift.read_capture(path).values.shape == (3, 128)
    spilift.save_capture(path, READINGS[0], PATTERNS)
    assert iou(masks_of(colour, path), MASKS[0]) > 0.7
    spilift.save_capture(path, READINGS[0, 0], PATTERNS)
    with pytest.raises(SpiliftError, match="one detector, and the model reads 3"):
        masks_of(colour, path)


def test_the_commands_carry_colour(run, tmp_path, colour_run):
    save_png(tmp_path / "scene", SCENES[0])
    run(f"simulate {colour_run} scene.png --out a.csv --snr 30 --faults ordinary")
    run(f"predict {colour_run} a.csv --picture --objects")
    assert iou(np.asarray(Image.open("masks/a.png")), MASKS[0]) > 0.7
    assert (tmp_path / "masks/objects.csv").read_text().count("a.csv") >= 1
    assert run("inspect a.csv --picture seen.png --json")["detectors"] == 3
    assert run(f"info {colour_run} --json")["channels"] == 3
    run(f"reconstruct a.csv --model {colour_run} --out own.png")
    run("reconstruct a.csv --out general.tif")
    run("reconstruct a.csv --method admm --out classical.png")
    for name in ("masks/a.picture.png", "own.png", "general.tif", "classical.png"):
        picture = tifffile.imread(name) if name.endswith("tif") else np.asarray(Image.open(name))
        red, green, _ = picture[MASKS[0] > 0].mean(axis=0)
        assert red > 1.3 * green
    run("reconstruct a.csv --out general.tif")  # Its own file needs no --overwrite.
    assert ".tif" in run("reconstruct a.csv --out deep.png --bits 16", status=2)


def test_recorded_captures_are_scored_but_not_trained_on(tmp_path, colour):
    for kind in ("captures", "masks"):
        (tmp_path / kind).mkdir()
    for index, (readings, mask) in enumerate(zip(READINGS, MASKS, strict=True)):
        spilift.save_capture(tmp_path / f"captures/{index}.csv", readings[None], PATTERNS)
        Image.fromarray(255 * mask).save(tmp_path / f"masks/{index}.png")
    assert spilift.evaluate(colour, tmp_path)["foreground_miou"] > 0.7
    for settings in ({}, {"colour": True}, {"patterns": "unknown"}):
        with pytest.raises(SpiliftError, match="detectors"):
            spilift.train(tmp_path, tmp_path / "run", steps=1, **settings)


def test_a_stream_takes_a_row_for_each_detector(colour):
    stream = colour.stream(agreement=1.1)
    stream.push(READINGS[0, :, 0])
    stream.push(READINGS[0, :, 1:])
    np.testing.assert_array_equal(stream.prediction.mask, colour.predict(READINGS[0]))
    with pytest.raises(SpiliftError, match="a row a detector"):
        colour.stream().push(READINGS[0, 0])


def test_the_simulated_bench_records_what_replay_reads(tmp_path, colour, shapes):
    save_png(tmp_path / "scene", SCENES[0])
    bench = SimulatedBench(tmp_path / "scene.png", faults="drift=0.2,gain=2", realtime=False)
    with spilift.Feed(colour, bench, count=2, record=tmp_path / "run.csv") as feed:
        frames = list(feed)
    assert iou(frames[1].result.mask, MASKS[0]) > 0.7
    assert json.dumps(frame_view(frames[1], bench, with_backprojection=True))
    table(tmp_path / "lab.csv", frames[1].shot.readings)
    for name in ("run.csv", "lab.csv"):
        with spilift.Feed(colour, spilift.open_bench("replay", file=tmp_path / name)) as feed:
            np.testing.assert_array_equal(list(feed)[-1].result.mask, frames[1].result.mask)
    with pytest.raises(SpiliftError, match="3 detectors, and the model reads one"):
        spilift.Feed(shapes, spilift.open_bench("replay", file=tmp_path / "run.csv"))
