"""Prediction speed: the bundled models, the command, and STSF against plain float32 PyTorch.

python benchmarks/predict.py [STSF_RUN]

Without a run, a full-size STSF is trained for two steps: enough for timing, not for agreement.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import median_seconds, print_machine, python
from safetensors.torch import load_file

import spilift
from spilift.datasets.shapes import generate_scene
from spilift.networks.network import decide
from spilift.runtime.evaluation import dataset_for
from spilift.training import Recipe
from spilift.training.presets import network_for


def bundled(scratch: Path) -> float:
    """Returns the time of one mask from `digits`."""
    rng, one_mask = np.random.default_rng(7), {}
    scenes = np.stack([generate_scene(128, rng)[0] for _ in range(64)]) / np.float32(255)
    for name in ("digits", "cells", "shapes"):
        model = spilift.load(name)
        readings = np.tile(spilift.simulate(model.acquisition, scenes, snr=20), (32, 1))
        one_mask[name] = median_seconds(partial(model.predict, readings[0]), 2000, warm_up=200)
        rate = len(readings) / median_seconds(partial(model.predict, readings), 3, warm_up=1)
        print(f"{name}: one mask {1e3 * one_mask[name]:.3f} ms; batch {rate:.0f} masks/s")

    baseline = median_seconds(lambda: python("-c", "import torch"), 5, warm_up=1)
    readings = spilift.simulate(spilift.load("digits").acquisition, scenes[0], snr=20)
    np.savetxt(scratch / "capture.txt", readings)
    command = "-m", "spilift", "predict", "digits", scratch / "capture.txt", "--out", scratch
    whole = median_seconds(lambda: python(*command), 5, warm_up=1)
    print(f"spilift predict {whole:.2f} s; import torch {baseline:.2f} s: {whole / baseline:.2f}")
    return one_mask["digits"]


@torch.inference_mode()
def stsf(run: Path, compact_seconds: float) -> None:
    model = spilift.load(run)
    recipe = Recipe.model_validate(model.card.recipe)
    network = network_for(recipe, model.acquisition, len(model.classes)).eval()
    network.load_state_dict(load_file(run / "weights.safetensors"))
    readings = model.acquisition.measure(dataset_for(model, recipe.data).val.scenes(slice(58)))

    def plain(batch: np.ndarray) -> np.ndarray:
        return decide(network.infer(torch.from_numpy(batch))).numpy()

    baseline = median_seconds(partial(plain, readings[:1]), 30)
    tuned = median_seconds(partial(model.predict, readings[0]), 30, warm_up=5)
    same = np.mean(model.predict(readings) == plain(readings))
    print(f"STSF: plain {1e3 * baseline:.1f} ms; model file {1e3 * tuned:.1f} ms: ", end="")
    print(f"{baseline / tuned:.2f}x, with {same:.4%} of pixels the same")
    print(f"digits against plain STSF: {baseline / compact_seconds:.0f}x")


print_machine()
with tempfile.TemporaryDirectory() as folder:
    seconds = bundled(Path(folder))
    stsf_run = Path(sys.argv[1] if len(sys.argv) > 1 else f"{folder}/stsf")
    if len(sys.argv) == 1:
        python("-m", "spilift", "train", "wbc", "--system", "stsf", "--steps", 2, "--out", stsf_run)
    stsf(stsf_run, seconds)
