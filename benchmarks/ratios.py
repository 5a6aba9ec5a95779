"""Three ratios of speed, each taken within one run.

python benchmarks/ratios.py file [CAPTURES]   `predict` on one file, against the bare batch
python benchmarks/ratios.py stream CHECKOUT   a stream, against that of another release
python benchmarks/ratios.py growth            ten times the input at 512 px
"""

import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import median_seconds, print_machine, python
from PIL import Image
from unseen import islands, write_folder

import spilift

_STREAMS = 100


def digit_readings(model: spilift.Model, count: int) -> np.ndarray:
    """The bundled digits, each time with other noise."""
    paths = sorted((Path(spilift.__file__).parent / "bundled").glob("digit-*.png"))
    scenes = [np.asarray(Image.open(path).convert("L").resize((128, 128))) for path in paths]
    hundred = np.resize(scenes, (100, 128, 128)) / np.float32(255)
    return np.resize(spilift.simulate(model.acquisition, hundred, snr=20), (count, 512))


def file(scratch: Path, captures: str = "100000") -> None:
    model, path = spilift.load("digits"), scratch / "captures.npy"
    np.save(path, readings := digit_readings(model, int(captures)))
    batch = readings[:3000]
    bare = len(batch) / median_seconds(partial(model.predict, batch), 3, warm_up=1)
    print(f"The bare batch: {bare:,.0f} masks/s")
    for name, options in (("PNGs", []), ("one stack", ["--stack"])):
        run = python("-m", "spilift", "predict", "digits", path, "--out", scratch / name, *options)
        rate = len(readings) / run.seconds
        print(f"The whole process, to {name}: {rate:,.0f} masks/s, 1/{bare / rate:.1f} of that")


def time_streams(_: Path) -> None:
    """Prints CPU milliseconds a stream, under whichever spilift is imported."""
    model, times = spilift.load("digits"), {}
    captures = digit_readings(model, _STREAMS)
    # No two masks agree by more than 1, so that rule lets every reading through.
    for name, agreement, is_watched in (
        ("all 512 readings, the mask read at the end", 1.0, False),
        ("all 512 readings, the mask read at each look", 1.0, True),
        ("the default rule, which stops early", None, False),
    ):
        model.stream(agreement).push(captures[0])
        start, masks = time.process_time(), []
        for readings in captures:
            stream, held = model.stream(agreement), 0
            while count := stream.wanted:
                stream.push(readings[held : held + count])
                held += count
                if is_watched or not stream.wanted:
                    masks.append(stream.prediction.mask)
        times[name] = 1e3 * (time.process_time() - start) / _STREAMS
    print(json.dumps(times))


def stream(_: Path, checkout: str) -> None:
    ours = json.loads(python(__file__, "time_streams").output)
    os.environ["PYTHONPATH"] = str(Path(checkout, "src"))
    for name, theirs in json.loads(python(__file__, "time_streams").output).items():
        print(f"{name}: {ours[name]:.1f} ms against {theirs:.1f} ms: {ours[name] / theirs:.2f}")


def growth(scratch: Path) -> None:
    data, run = write_folder(scratch / "data", 30, 512), scratch / "run"
    python("-m", "spilift", "train", data, "--out", run, "--size", 512, "--steps", 2, quiet=True)
    model, faults = spilift.load(run), spilift.Faults.parse("ordinary")
    patterns = model.acquisition
    scenes = np.stack([islands(seed, 512)[0] for seed in range(300)]) / np.float32(255)
    readings = patterns.measure(scenes)
    cases = {
        "assess, 30": lambda times: model.assess(readings[: 30 * times]).expected_iou,
        "matrix, 50": lambda times: patterns.first(50 * times).matrix(),
        "simulate with faults, 30": lambda times: spilift.simulate(
            patterns, scenes[: 30 * times], faults=faults
        ),
    }
    for name, action in cases.items():
        small, large = (median_seconds(partial(action, times), 3, warm_up=1) for times in (1, 10))
        print(f"{name}: {1e3 * small:,.1f} ms, and {large / small:.1f} times that for ten times")


if __name__ == "__main__":
    commands = {one.__name__: one for one in (file, stream, growth, time_streams)}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        raise SystemExit(__doc__)
    if sys.argv[1] != "time_streams":
        print_machine()
    with tempfile.TemporaryDirectory() as folder:
        commands[sys.argv[1]](Path(folder), *sys.argv[2:])
