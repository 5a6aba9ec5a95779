"""Train the default system through the command line, then score it on the test split.

python benchmarks/accuracy.py runs/default mnist wbc carvana
python benchmarks/accuracy.py runs/quick mnist wbc carvana --minutes 1
"""

import argparse
from pathlib import Path

from common import print_machine, python, spilift_json

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("data", nargs="+")
arguments, training_options = parser.parse_known_args()

print_machine()
for data in arguments.data:
    run = arguments.out / data
    training = python("-m", "spilift", "train", data, "--out", run, *training_options)
    steps = spilift_json("info", run)["training"]["steps"]
    print(f"{data}: {steps} steps, {training.seconds:.0f} s, {training.megabytes:.0f} MB")
    for noise in ([], ["--snr", 20], ["--snr", 10]):
        scores = spilift_json("evaluate", run, data, *noise)
        print(f"  SNR {scores['snr_db']}: foreground mIoU {100 * scores['foreground_miou']:.2f}")
    print(f"  constant mask: {100 * scores['constant_mask']['foreground_miou']:.2f}", flush=True)
