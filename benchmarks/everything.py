"""Every command and library entry, on a small input and on one ten times larger, at each size.

python benchmarks/everything.py [SIDE...]

Prints Markdown tables of seconds, as "small / large". Commands are whole processes.
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import print_machine, python
from unseen import islands, write_folder

import spilift

SIDES = [int(side) for side in sys.argv[1:]] or [64, 128, 256, 512]
FACTORS = (1, 10)
_LONG_ENOUGH_SECONDS = 0.2

Cases = Iterator[tuple[str, Callable[[], object]]]


def command(*arguments: object) -> Callable[[], object]:
    return lambda: python("-m", "spilift", *arguments, quiet=True)


def open_page(run: Path) -> None:
    arguments = [sys.executable, "-m", "spilift", "live", run, "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        urllib.request.urlopen(server.stdout.readline().split()[1]).read()
        server.terminate()


def write_trace(path: Path, model: spilift.Model, samples: int) -> Path:
    """A detector's own volts, so many samples to a frame."""
    readings = model.acquisition.measure(islands(0, model.size[0])[0])
    levels = (1 + np.outer(readings / readings[0], [1, -1])).repeat(samples)
    np.savetxt(path, levels + np.random.default_rng(0).normal(0, 1e-4, len(levels)), "%.6f")
    return path


def write_recorded(root: Path, data: Path, model: spilift.Model) -> Path:
    """The masks of `write_folder`, with a capture for each."""
    shutil.copytree(data / "masks", root / "masks")
    for mask in root.glob("masks/*"):
        scene = islands(int(mask.stem), model.size[0])[0] / np.float32(255)
        readings = spilift.simulate(model.acquisition, scene, snr=20)
        spilift.save_capture(root / "captures" / f"{mask.stem}.npy", readings, model.acquisition)
    return root


def commands(home: Path, side: int, times: int) -> Cases:
    data, run = write_folder(home / "data", 30 * times, side), home / "run"
    options = "--size", side, "--steps", 20 * times
    yield "`train`, 30 scenes and 20 steps", command("train", data, "--out", run, *options)
    yield "`evaluate`, 30 scenes", command("evaluate", run, data, "--split", "all")
    images, many = sorted(data.glob("images/*")), home / "many.csv"
    yield "`simulate`, 30 images", command("simulate", run, *images, "--out", many)
    recorded = "--count", 30 * times, "--set", "realtime=false", "--out", home / "recorded.csv"
    yield "`acquire`, 30 captures", command("acquire", run, *recorded)
    yield "`predict`, 30 captures", command("predict", run, many, "--out", home / "masks")
    for extra in ("--stack", "--picture", "--objects"):
        yield (
            f"The same with `{extra}`",
            command("predict", run, many, extra, "--out", home / extra),
        )
    measured = write_recorded(home / "measured", data, spilift.load(run))
    yield "`evaluate`, 30 recorded captures", command("evaluate", run, measured)
    if times == 1:
        adapted = "--from", run, "--steps", 20, "--out", home / "adapted"
        yield "`train --from`, the same and 20 steps", command("train", measured, *adapted)
        tinted = (
            write_folder(home / "tinted", 30, side, colour=True),
            "--out",
            home.parent / f"colour-{side}",
        )
        yield "`train --colour`, 20 steps", command("train", *tinted, "--colour", *options)
    first = "--measurements", 50 * times
    yield "`patterns`, 50 pairs", command("patterns", run, *first, "--out", home / "frames")
    trace = write_trace(home / "trace.txt", spilift.load(run), 100 * times)
    known = "--patterns", home / "manifest.json"
    spilift.export_frames(spilift.load(run).acquisition, home / "f.bin", f"{side}x{side}")
    (home / "f.bin.manifest.json").rename(known[1])
    yield "`predict`, a text trace of 100,000", command("predict", run, trace, "--out", home)
    yield "`inspect`, the same", command("inspect", trace, *known)
    yield "`reconstruct`, the same", command("reconstruct", trace, *known, "--out", home / "i.png")
    if times == 1:
        yield "`info`", command("info", run)
        yield "`live`, until the page is served", lambda: open_page(run)
    if side == 128:
        study = "amplification", "--data", data, "--out", home / "amplification"
        yield "`study amplification`, 30 scenes", command("study", *study)
    if (side, times) == (128, 1):
        yield "`demo`", command("demo", "--out", home / "demo")
        yield "`recommend`", command("recommend", Path(__file__).parents[1] / "results/mnist")


def library(home: Path, side: int, times: int) -> Cases:
    model, count, fresh = spilift.load(home / "run"), 30 * times, itertools.count()
    patterns, file = model.acquisition, home / "library.npy"
    scenes = np.stack([islands(seed, side)[0] for seed in range(count)]) / np.float32(255)
    readings = patterns.measure(scenes)

    def feed() -> None:
        bench = spilift.open_bench("simulated", realtime=False)
        with spilift.Feed(model, bench, count=count) as frames:
            list(frames)

    def streamed(capture: np.ndarray) -> np.ndarray:
        (stream := model.stream()).push(capture)
        return stream.prediction.mask

    def export() -> None:
        spilift.export_frames(patterns.first(50 * times), home / "frames.bin")

    def train() -> None:
        spilift.train(home / "data", home / f"run-{next(fresh)}", size=side, steps=20 * times)

    if times == 1:
        yield "`load`", lambda: spilift.load(home / "run")
        yield "`predict`, one mask", lambda: model.predict(readings[0])
    yield "`predict`, 30", lambda: model.predict(readings)
    yield "`assess`, 30", lambda: model.assess(readings).expected_iou
    yield "`picture`, 30", lambda: model.assess(readings).picture
    yield "`objects`, 30", lambda: model.assess(readings).objects
    digits = spilift.load("digits").with_patterns(patterns)
    yield "`label`, 30", lambda: digits.assess(readings).label
    colour = spilift.load(home.parent / f"colour-{side}")
    three = colour.acquisition.measure(np.stack([scenes, scenes / 2, 1 - scenes], axis=1))
    yield "`assess` in colour, 30", lambda: colour.assess(three).expected_iou
    other = model.with_patterns(spilift.Acquisition.named("fourier", side, 512))
    fringes = other.acquisition.measure(scenes)
    yield "`assess` under Fourier patterns, 30", lambda: other.assess(fringes).expected_iou
    yield "`stream`, 30", lambda: [streamed(one) for one in readings]
    yield "`measure`, 30", lambda: patterns.measure(scenes)
    yield "`adjoint`, 30", lambda: patterns.adjoint(readings)
    yield "`matrix`, 50 patterns", patterns.first(50 * times).matrix
    faults = spilift.Faults.parse("ordinary")
    yield "`simulate` with faults, 30", lambda: spilift.simulate(patterns, scenes, faults=faults)
    yield "`save_capture`, 30", lambda: spilift.save_capture(file, readings, patterns)
    yield "`segment_file`, 30", lambda: spilift.segment_file(model, file)
    yield "`read_capture`, the trace", lambda: spilift.read_capture(home / "trace.txt")
    yield "`inspect_capture`, the trace", lambda: spilift.inspect_capture(home / "trace.txt")
    yield "`export_frames`, 50 pairs", export
    yield "`evaluate`, 30", lambda: spilift.evaluate(model, home / "data", split="all")
    yield "`Feed` from a simulated bench, 30", feed
    if times == 1:
        yield "`train`, 20 steps", train


def seconds(action: Callable[[], object], repeat: bool) -> float:
    """One run, or the median of as many as take long enough to time."""
    spans: list[float] = []
    while not spans or (repeat and sum(spans) < _LONG_ENOUGH_SECONDS):
        start = time.perf_counter()
        action()
        spans.append(time.perf_counter() - start)
    return float(np.median(spans))


def table(cases: Callable[[Path, int, int], Cases], scratch: Path) -> None:
    rows: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    unit, factor = ("ms", 1e3) if cases is library else ("s", 1)
    for side, times in itertools.product(SIDES, FACTORS):
        for name, action in cases(scratch / f"{side}-{times}", side, times):
            span = factor * seconds(action, repeat=cases is library)
            rows[name][side].append(f"{span:,.0f}" if span >= 10 else f"{span:.2g}")
    print(f"\n| {cases.__name__.capitalize()} ({unit}) |", *(f"{side} px |" for side in SIDES))
    print("|---" * (1 + len(SIDES)) + "|")
    for name, cells in rows.items():
        print(f"| {name} |", *(" / ".join(cells[side]) + " |" for side in SIDES), flush=True)


print_machine()
with tempfile.TemporaryDirectory() as folder:
    table(commands, Path(folder))
    table(library, Path(folder))
