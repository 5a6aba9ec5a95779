"""Pictures of photographs at 64x64, from an eighth of the patterns at 20 dB.

python benchmarks/pictures.py [MODEL] [--split val]

The photographs come with scikit-image. The classical methods are tuned on the validation ones.
With deepinv installed, its total variation is a peer too.
"""

import argparse
import importlib.util
from functools import partial

import numpy as np
from common import median_seconds
from skimage import color, data, restoration, transform

import spilift
from spilift import Acquisition

PHOTOGRAPHS = {
    "val": ("coins", "clock", "rocket", "text"),
    "test": ("camera", "astronaut", "coffee", "chelsea", "moon", "immunohistochemistry"),
}
SHOWN = Acquisition.named("zigzag", 64, 512)
ITERATIONS = 100


def scenes(split):
    """Each photograph's central square, and its four quarters."""
    crops = []
    for name in PHOTOGRAPHS[split]:
        photo = getattr(data, name)()
        photo = color.rgb2gray(photo) if photo.ndim == 3 else photo / 255
        side = min(photo.shape)
        top, left, half = (photo.shape[0] - side) // 2, (photo.shape[1] - side) // 2, side // 2
        square = photo[top : top + side, left : left + side]
        crops += [
            square,
            *(square[y : y + half, x : x + half] for y in (0, half) for x in (0, half)),
        ]
    return np.stack([transform.resize(crop, (64, 64), anti_aliasing=True) for crop in crops])


def psnr(pictures, truths):
    """The mean over scenes, after each picture's best gain and offset."""
    shares = [
        np.corrcoef(p.ravel(), t.ravel())[0, 1] ** 2 for p, t in zip(pictures, truths, strict=True)
    ]
    return np.mean(-10 * np.log10(truths.var(axis=(1, 2)) * (1 - np.array(shares))))


def total_variation(readings, weight):
    """By FISTA, with scikit-image's proximal step."""
    image = ahead = SHOWN.adjoint(readings) / 4096
    for step in range(ITERATIONS):
        guess = ahead + SHOWN.adjoint(readings - SHOWN.measure(ahead)) / 4096
        image, before = restoration.denoise_tv_chambolle(guess, weight, max_num_iter=20), image
        ahead = image + step / (step + 3) * (image - before)
    return image


def deepinv_total_variation(readings, weight):
    import deepinv
    import torch

    physics = deepinv.physics.LinearPhysics(
        A=lambda x, **_: SHOWN.measure(x) / 64, A_adjoint=lambda y, **_: SHOWN.adjoint(y) / 64
    )
    solver = deepinv.optim.optim_builder(
        "FISTA",
        prior=deepinv.optim.TVPrior(n_it_max=20),
        data_fidelity=deepinv.optim.L2(),
        params_algo={"stepsize": 1.0, "lambda": weight, "a": 3},
        max_iter=ITERATIONS,
    )
    with torch.no_grad():
        return solver(torch.tensor(readings / 64).float()[None, None], physics)[0, 0].numpy()


def tuned(method):
    truths = scenes("val")[::2]
    readings = spilift.simulate(SHOWN, truths, snr=20)
    scores = {w: psnr([method(r, w) for r in readings], truths) for w in (0.003, 0.01, 0.02, 0.04)}
    return partial(method, weight=max(scores, key=scores.get))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="shapes")
parser.add_argument("--split", default="test")
arguments = parser.parse_args()

model = spilift.load(arguments.model).with_patterns(SHOWN, SHOWN.size)
methods = {"spilift": lambda one: model.assess(one, force=True).picture}
methods["back-projection"] = SHOWN.adjoint
if arguments.split == "test":
    methods["total variation"] = tuned(total_variation)
    if importlib.util.find_spec("deepinv"):
        methods["deepinv's total variation"] = tuned(deepinv_total_variation)
truths = scenes(arguments.split)
readings = spilift.simulate(SHOWN, truths, snr=20)
for name, method in methods.items():
    seconds = median_seconds(partial(method, readings[0]), 9)
    print(f"{name:26} {psnr(list(map(method, readings)), truths):.2f} dB {1e3 * seconds:8.2f} ms")
