"""How well captures are recognised, and what large ones cost.

python benchmarks/captures.py orders | bar-target | large
"""

import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import print_machine, python
from skimage.filters import threshold_otsu

import spilift
from spilift import Acquisition, Profile
from spilift.captures.detect.candidates import THOROUGH, rank
from spilift.captures.measurements import to_measurements
from spilift.captures.ranking import check_order
from spilift.datasets import load_dataset
from spilift.datasets.shapes import generate_scene
from spilift.optics import FIXED_ORDERS


def orders() -> None:
    """60 test scenes of each dataset, in each built-in order, at 20 dB."""
    for data in ("mnist", "wbc", "carvana", "shapes"):
        test = load_dataset(data).test
        scenes = test.scenes(test.sample(60))
        for measurements in (256, 1024):
            tally: Counter[str] = Counter()
            candidates = [Acquisition.named(order, 128, measurements) for order in FIXED_ORDERS]
            for shown in candidates:
                for readings in spilift.simulate(shown, scenes, snr=20):
                    capture = to_measurements(readings, "differences", Profile())
                    sound = not any(problem.fatal for problem in capture.problems)
                    sound &= capture.present.all() and check_order(capture, shown) is None
                    tally["ranked first"] += (
                        rank([capture], list(FIXED_ORDERS), most=THOROUGH)[0].acquisition.order
                        == shown.order
                    )
                    tally["sound, refused"] += not sound
                    others = set(candidates) - {shown}
                    passed = [check_order(capture, other) is None for other in others]
                    tally["wrong, passed"] += np.mean(passed)
            tried = len(candidates) * len(scenes)
            shares = (f"{name} {count / tried:.1%}" for name, count in tally.items())
            print(f"{data}, {measurements}: {'; '.join(shares)}", flush=True)


def bar_target() -> None:
    """Against Otsu's threshold of the uncorrected full reconstruction."""
    path = Path(os.environ["SPILIFT_DATA"], "captures", "usaf1_271125.txt")
    readings, zigzag = spilift.read_capture(path).readings, Acquisition.named("zigzag", 64)

    def thresholded(count: int) -> np.ndarray:
        image = zigzag.first(count).adjoint((readings[::2] - readings[1::2])[:count])
        return (image > threshold_otsu(image)).repeat(2, 0).repeat(2, 1)

    reference, profile = thresholded(4096), Profile(patterns="zigzag", size=64)
    for count in (128, 512, 1024, 2048):
        ours = spilift.segment_file(spilift.load("shapes"), path, profile, count)[0].mask > 0
        scores = [np.sum(m & reference) / np.sum(m | reference) for m in (ours, thresholded(count))]
        print(f"{count}: shapes {scores[0]:.3f}; back-projection {scores[1]:.3f}")


def large() -> None:
    """`spilift predict` as a whole process, at a tenth of the size and at the full size."""
    rng = np.random.default_rng(0)
    scenes = np.stack([generate_scene(128, rng)[0] for _ in range(100)]) / np.float32(255)
    readings = spilift.simulate(spilift.load("digits").acquisition, scenes, snr=20)
    levels = (readings[0, 0] + np.outer(readings[0], [1, -1])).ravel() / 2

    def trace(samples: int) -> np.ndarray:
        steps = levels.repeat(samples // len(levels))
        return steps + rng.standard_normal(len(steps), np.float32)

    def with_synch(samples: int) -> np.ndarray:
        period = samples // len(levels)
        synch = np.tile(np.arange(period) < period // 4, len(levels))
        return np.stack([trace(samples), synch], axis=1)

    cases = {
        "trace.npy": (50_000_000, lambda path, n: np.save(path, trace(n))),
        "trace-with-synch.npy": (50_000_000, lambda path, n: np.save(path, with_synch(n))),
        "trace.txt": (50_000_000, lambda path, n: trace(n).astype(int).tofile(path, "\n")),
        "captures.npy": (100_000, lambda path, n: np.save(path, np.tile(readings, (n // 100, 1)))),
    }
    print_machine()
    for name, (size, write) in cases.items():
        for count in (size // 10, size):
            with tempfile.TemporaryDirectory() as folder:
                # Written by another process: a child's peak memory starts at its parent's.
                path = Path(folder, name)
                writer = multiprocessing.get_context("fork").Process(
                    target=write, args=(path, count)
                )
                writer.start()
                writer.join()
                run = python("-m", "spilift", "predict", "digits", path, "--out", folder)
                file = path.stat().st_size / 2**20
            print(f"{name}, {count:,}: {run.seconds:.1f} s, {run.megabytes:.0f} MB", end="")
            print(f" for a file of {file:.0f} MB", flush=True)


{"orders": orders, "bar-target": bar_target, "large": large}[sys.argv[1]]()
