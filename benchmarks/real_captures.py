"""The first patterns of three real captures, against each one's own whole reconstruction.

SPILIFT_DATA=... python benchmarks/real_captures.py [MODEL]
"""

import os
import sys
from pathlib import Path

import numpy as np
from skimage.filters import threshold_otsu

import spilift
from spilift import Profile

PROFILE = Profile(patterns="zigzag", size=64)


def thresholded(image):
    return (image > threshold_otsu(image)).repeat(2, 0).repeat(2, 1)


def decibels(picture, reference):
    """The reference's variance over the error's, after the best gain and offset."""
    return -10 * np.log10(1 - np.corrcoef(picture.ravel(), reference.ravel())[0, 1] ** 2)


model = spilift.load(sys.argv[1] if len(sys.argv) > 1 else "shapes")
for count in (128, 512, 1024):
    gains = []
    for path in sorted(Path(os.environ["SPILIFT_DATA"], "captures").glob("*_*.txt")):
        capture = spilift.read_capture(path, PROFILE)
        whole = capture.patterns.adjoint(capture.values)
        classical = capture.patterns.first(count).adjoint(capture.values[:count])
        (ours,), truth = spilift.segment_file(model, path, PROFILE, count), thresholded(whole)
        ious = [
            np.sum(m & truth) / np.sum(m | truth) for m in (ours.mask > 0, thresholded(classical))
        ]
        reader = model.with_patterns(capture.patterns.first(count), (64, 64))
        picture = reader.assess(capture.values[:count], noise=capture.noise).picture
        gains.append((ious[0] - ious[1], decibels(picture, whole) - decibels(classical, whole)))
        print(
            f"{count} {path.stem}: IoU {ious[0]:.3f} (expected {ours.expected_iou:.2f}), "
            f"back-projection {ious[1]:.3f}; picture {gains[-1][1]:+.2f} dB"
        )
    print("{}, mean gain: IoU {:+.3f}, picture {:+.2f} dB".format(count, *np.mean(gains, axis=0)))
