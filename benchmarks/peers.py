"""Simulation and back-projection against deepinv and spyrit: the same values, and the speed.

Both need torchvision, so they get an environment of their own:

python -m venv peers && peers/bin/pip install deepinv spyrit .
peers/bin/python benchmarks/peers.py
"""

from functools import partial
from importlib.metadata import version

import numpy as np
import torch
from common import median_seconds, print_machine
from deepinv.physics import SinglePixelCamera
from spyrit.core.meas import HadamSplit2d
from unseen import islands

from spilift import Acquisition


def scenes(count: int, side: int) -> np.ndarray:
    return np.stack([islands(seed, side)[0] for seed in range(count)]) / np.float32(255)


def spyrit_for(patterns: Acquisition) -> HadamSplit2d:
    rank = np.zeros(patterns.size, np.float32)
    rank[*patterns.patterns.keys.T] = np.arange(patterns.measurements, 0, -1)
    return HadamSplit2d(patterns.size[0], patterns.measurements, torch.from_numpy(rank))


def deepinv_for(patterns: Acquisition) -> SinglePixelCamera:
    ordering = patterns.order.replace("-", "_").replace("zigzag", "zig_zag")
    return SinglePixelCamera(patterns.measurements, (1, *patterns.size), ordering=ordering)


def assert_close(ours: np.ndarray, theirs: torch.Tensor) -> None:
    error = np.abs(ours - theirs.numpy().reshape(ours.shape)).max() / np.abs(ours).max()
    assert error < 1e-5, error


def check(side: int = 128) -> None:
    """Each count ends a whole rank of its order, since ties are broken in different ways."""
    images = scenes(4, side)
    whole_blocks = sum(min(side, 100 // rows) for rows in range(1, side + 1))
    for order, count in (("sequency", 512), ("zigzag", 528), ("cake-cutting", whole_blocks)):
        patterns = Acquisition.named(order, side, count)
        readings, spyrit = patterns.measure(images), spyrit_for(patterns)
        assert_close(readings, spyrit.measure_H(torch.from_numpy(images)))
        assert_close(patterns.adjoint(readings), spyrit.adjoint_H(torch.from_numpy(readings)))
        # deepinv flattens column by column, and scales its transform to be orthonormal.
        camera, turned = deepinv_for(patterns), torch.from_numpy(images).mT[:, None]
        assert sorted(patterns.rows) == np.flatnonzero(camera.mask[0, 0].T).tolist()
        assert_close(readings / side, camera.A(turned).mT.flatten(1)[:, patterns.rows.tolist()])
        assert_close(patterns.adjoint(readings) / side**2, camera.A_adjoint(camera.A(turned)).mT)
        print(f"{count} {order} patterns: the same rows, readings and images")


def race(side: int, count: int) -> None:
    patterns, images = Acquisition.named("zigzag", side, 512), scenes(count, side)
    camera, spyrit = deepinv_for(patterns), spyrit_for(patterns)
    tensor = torch.from_numpy(images)[:, None]
    entrants = {
        "deepinv": (camera.A, camera.A_adjoint, tensor),
        "spyrit": (spyrit.measure_H, spyrit.adjoint_H, tensor),
        "torch": (patterns.measure, patterns.adjoint, tensor),
        "NumPy": (patterns.measure, patterns.adjoint, images),
    }
    repeats = 200 if count == 1 else 5
    times = np.array(
        [
            [median_seconds(partial(*call), repeats) for call in ((there, x), (back, there(x)))]
            for there, back, x in entrants.values()
        ]
    )
    for job, spans in zip(("Simulation", "Back-projection"), times.T, strict=True):
        cells = [f"{1e3 * span:.3g}" for span in spans]
        ratios = [f"{spans[:2].min() / span:.1f}×" for span in spans[2:]]
        print(f"| {job}, {count} at {side} px |", " | ".join(cells + ratios), "|", flush=True)


print_machine()
print(*(f"{name} {version(name)}" for name in ("deepinv", "spyrit", "torch")), sep=", ")
with torch.inference_mode():
    check()
    print("| ms | deepinv | spyrit | Ours, torch | Ours, NumPy | Ratio, torch | Ratio, NumPy |")
    for side in (64, 128, 256):
        for count in (1, 256):
            race(side, count)
