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
from common import all_seconds, median_seconds, print_machine, python
from safetensors.torch import load_file
from unseen import islands

import spilift
from spilift.networks.network import decide
from spilift.runtime.evaluation import dataset_for
from spilift.training import Recipe
from spilift.training.presets import network_for


def bundled(scratch: Path) -> float:
    """Returns the time of one mask from `digits`."""
    one_mask = {}
    scenes = np.stack([islands(seed, 128)[0] for seed in range(64)]) / np.float32(255)
    for name in ("digits", "cells", "shapes"):
        models = spilift.load(name), spilift.load(name, threads=1)
        readings = np.tile(spilift.simulate(models[0].acquisition, scenes, snr=20), (32, 1))
        for model in models:
            times = all_seconds(partial(model.predict, readings[0]), 5000, warm_up=200)
            rate = len(readings) / median_seconds(partial(model.predict, readings), 3, warm_up=1)
            median, slow = 1e3 * np.percentile(times, [50, 99])
            one_mask.setdefault(name, median / 1e3)
            threads = "all cores" if model is models[0] else "one thread"
            print(
                f"{name}, {threads}: one mask {median:.3f} ms, 99th percentile {slow:.3f} ms;",
                end=" ",
            )
            print(f"batch {rate:.0f} masks/s")

    baseline = median_seconds(lambda: python("-c", "import torch"), 5, warm_up=1)
    readings = spilift.simulate(spilift.load("digits").acquisition, scenes[0], snr=20)
    np.savetxt(scratch / "capture.txt", readings)
    command = (
        "-m",
        "spilift",
        "predict",
        "digits",
        scratch / "capture.txt",
        "--out",
        scratch / "masks",
    )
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
    torch.set_num_threads(1)
    alone = median_seconds(partial(plain, readings[:1]), 30)
    print(f"On one thread, plain STSF takes {1e3 * alone:.1f} ms: {alone / compact_seconds:.0f}x")


print_machine()
with tempfile.TemporaryDirectory() as folder:
    seconds = bundled(Path(folder))
    stsf_run = Path(sys.argv[1] if len(sys.argv) > 1 else f"{folder}/stsf")
    if len(sys.argv) == 1:
        python("-m", "spilift", "train", "wbc", "--system", "stsf", "--steps", 2, "--out", stsf_run)
    stsf(stsf_run, seconds)
