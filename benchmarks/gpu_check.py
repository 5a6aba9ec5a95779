"""Train, export and compare every system on this machine's GPU, and time two of them.

python benchmarks/gpu_check.py [--device cpu] [--workers 8]

A system passes if it trains to finite weights in each precision, and its model file, on the CPU,
gives the validation score that the network had on the device. In float32, its first gradient must
also be the CPU's. The outputs that a study takes on the device must be the file's.
"""

import argparse
import itertools
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch
from unseen import write_folder

import spilift
from spilift.studies.on_device import DeviceModel, trained_network
from spilift.systems import SYSTEMS
from spilift.training import Recipe, make_recipe
from spilift.training.folder import RunFolder
from spilift.training.hardware import make_fabric
from spilift.training.patterns import starting_patterns
from spilift.training.presets import dataset_for
from spilift.training.trainer import Trainer

SMALL = {"size": 32, "measurements": 64, "width": 1 / 8, "batch": 8, "patterns": "radial"}
VARIANTS = [*({"system": name} for name in SYSTEMS), {"patterns": "learned", "steps": 220}]
SCORE_TOLERANCE = {"foreground_miou": 0.03, "psnr": 0.3}
TIMED_STEPS = 30


def trainer_on(device, precision, data, **settings):
    recipe = make_recipe(data, **settings)
    dataset = dataset_for(recipe)
    fabric = make_fabric(device, precision)[0]
    return Trainer(recipe, dataset, starting_patterns(recipe, dataset), fabric)


def gradient(device, data, settings):
    """Without dropout or pixel noise, whose draws differ between devices."""
    plain = {"augmentation": "none", "faults": 0}
    trainer = trainer_on(device, "float32", data, **settings | plain)
    for layer in trainer.network.modules():
        for rate in ("p", "dropout", "DROP_PATH"):
            if isinstance(getattr(layer, rate, None), float):
                setattr(layer, rate, 0.0)
    trainer.fabric.backward(trainer.losses(0, with_auxiliary=False)[0])
    reached = [p.grad for p in trainer.network.parameters() if p.grad is not None]
    return torch.stack([part.norm().cpu() for part in reached])


def check(device, precision, data, run, settings):
    model = spilift.train(data, run, device=device, precision=precision, **{"steps": 20} | settings)
    name = "foreground_miou" if model.classes else "psnr"
    exported = spilift.evaluate(model, data, split="val")[name]
    # These two are validated on true scenes, and read reconstructions.
    if model.card.recipe["trains_on"] != "scenes":
        gap = abs(exported - model.card.scores[name])
        assert gap < SCORE_TOLERANCE[name], f"the file's {name} differs by {gap:.3f}"
    if not model.reads_any_patterns and model.card.parameters:
        recipe = Recipe.model_validate(model.card.recipe)
        network = trained_network(recipe, model, RunFolder(Path(run)))
        readings = model.acquisition.measure(dataset_for(recipe).val.scenes())
        here = DeviceModel(model, network, device).run(readings).astype(float)
        gap = abs(here - model.run(readings)).mean()
        assert gap < 0.01, f"a study's outputs differ from the file's by {gap:.3f}"
    if precision == "float32" and model.card.parameters:
        here, there = (gradient(where, data, settings) for where in (device, "cpu"))
        gap = (here - there).norm() / there.norm()
        assert gap < 0.05, f"the gradient differs from the CPU's by {gap:.0%}"


def samples_a_second(device, data, system):
    trainer = trainer_on(device, "auto", data, system=system, size=128)
    for step in range(-5, TIMED_STEPS):
        if step == 0:
            start = time.perf_counter()
        float(trainer.step(step + 5, 1, 0.5 if system == "stsf" else 0))
    return TIMED_STEPS * trainer.source.size / (time.perf_counter() - start)


def outcome(device, data, variant, precision):
    try:
        with tempfile.TemporaryDirectory() as run:
            check(device, precision, data, run, SMALL | variant)
    except Exception:  # One system's fault must not hide the others'.
        return f"{variant}, {precision}: FAILED\n{traceback.format_exc()}"
    return f"{variant}, {precision}: passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=1, help="checks to run at once")
    asked = parser.parse_args()
    hardware = make_fabric(asked.device)[1]
    device, failed = hardware["device"], False
    if device == "cpu" and asked.device != "cpu":
        sys.exit("Torch finds no GPU here. To try the check itself, add --device cpu.")
    precisions = {"float32", hardware["precision"]} | ({"float16"} if device == "cuda" else set())
    cases = zip(*itertools.product(VARIANTS, sorted(precisions)), strict=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = str(write_folder(Path(scratch, "scenes"), 60, 128))
        with ProcessPoolExecutor(asked.workers, get_context("spawn")) as pool:
            for line in pool.map(partial(outcome, device, data), *cases):
                print(line, flush=True)
                failed = failed or not line.endswith("passed")
        for system in ("compact", "stsf"):
            print(f"{system} on {device}: {samples_a_second(device, data, system):.0f} samples/s")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
