"""The physics row of Table I, on the official 10,000 test images.

python benchmarks/physics_row.py
"""

import numpy as np

from spilift import Acquisition
from spilift.datasets import load_images
from spilift.optics import back_project
from spilift.tasks import IMAGE

PAPER = {
    "mnist": {512: (9.02, 0.431), 1024: (9.17, 0.430), 2048: (9.92, 0.450)},
    "fashion-mnist": {512: (10.06, 0.378)},
}

for data, cells in PAPER.items():
    test = load_images(data).test
    for measurements, (psnr, ssim) in cells.items():
        patterns = Acquisition.named("natural", 128, measurements)

        def respond(scenes: np.ndarray, patterns: Acquisition = patterns) -> np.ndarray:
            return back_project(patterns, patterns.measure(scenes))

        ours = IMAGE.score(respond, test, ())
        print(f"{data}, {measurements}: {ours['psnr']:.2f} dB, SSIM {ours['ssim']:.3f}", end="")
        print(f" (paper: {psnr:.2f}, {ssim:.3f})", flush=True)
