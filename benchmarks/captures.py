"""What large captures cost: python benchmarks/captures.py"""

import multiprocessing
import tempfile
from pathlib import Path

import numpy as np
from common import print_machine, python

import spilift
from spilift.datasets.shapes import generate_scene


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


if __name__ == "__main__":
    large()
