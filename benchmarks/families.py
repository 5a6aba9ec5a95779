"""One default model on families that it never trained on, against a model for each alone.

python benchmarks/families.py DATA FOLDER [--steps 1500]

It also times preparing new patterns.
"""

import argparse
import json
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import spilift
from spilift import Acquisition
from spilift.lifting import cache
from spilift.runtime.evaluation import dataset_for


def speckle(count, side, seed=0):
    field = np.random.default_rng(seed).normal(size=(2, count, side, side))
    return np.square(gaussian_filter(field, (0, 0, side / 64, side / 64), mode="wrap")).sum(axis=0)


def preparation_seconds(model):
    shown = Acquisition.from_patterns(speckle(1024, 64, seed=1))
    readings = shown.measure(np.eye(64))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SPILIFT_CACHE"] = folder
        for state in ("new", "from the disk's cache", "from memory"):
            if state != "from memory":
                cache._kept_lift.cache_clear()
            start = time.perf_counter()
            model.with_patterns(shown).predict(readings)
            print(f"1,024 patterns at 64x64, {state}: {time.perf_counter() - start:.3f} s")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("folder", type=Path)
parser.add_argument("--steps", type=int, default=1500)
arguments = parser.parse_args()
arguments.folder.mkdir(parents=True, exist_ok=True)
np.save(arguments.folder / "speckle.npy", speckle(512, 64))
# An S-matrix of 32x32 cells on the same 64x64 pixels, so that all models meet the same masks.
cyclic = Acquisition.named("s-matrix", 32)
cyclic = replace(cyclic, patterns=replace(cyclic.patterns, size=(64, 64)))
(arguments.folder / "s-matrix.json").write_text(json.dumps({"acquisition": cyclic.to_record()}))


def trained(name, **settings):
    run = arguments.folder / name
    if (run / "model.onnx").exists():
        return spilift.load(run)
    return spilift.train(arguments.data, run, steps=arguments.steps, **settings)


general = trained("default", size=64)
dataset = dataset_for(general, arguments.data)
for name, settings in {
    "fourier": {"patterns": "fourier"},
    "speckle": {"patterns": str(arguments.folder / "speckle.npy")},
    "s-matrix": {"patterns": str(arguments.folder / "s-matrix.json")},
}.items():
    alone = trained(name, subsets=False, size=64, **settings)
    models = general.with_patterns(alone.acquisition), alone
    scores = [100 * spilift.evaluate(m, dataset, snr=30)["foreground_miou"] for m in models]
    print(f"{name}: never trained on {scores[0]:.1f}, alone {scores[1]:.1f}", flush=True)
preparation_seconds(general)
