"""The whole `spilift train` process, on a budget that passes the paper's best test score.

python benchmarks/sprint.py
"""

import tempfile

from common import print_machine, python, spilift_json

PAPERS_BEST = {"carvana": 87.7, "mnist": 57.8, "wbc": 54.3}
MINUTES = 0.2

print_machine()
for data, best in PAPERS_BEST.items():
    seconds, scores = [], []
    for seed in (42, 43, 44):
        with tempfile.TemporaryDirectory() as run:
            options = "--minutes", MINUTES, "--seed", seed, "--out", run
            seconds.append(python("-m", "spilift", "train", data, *options, quiet=True).seconds)
            scores.append(100 * spilift_json("evaluate", run, data)["foreground_miou"])
    print(f"{data}: {min(seconds):.1f} to {max(seconds):.1f} s;", end=" ")
    print(f"{min(scores):.1f} to {max(scores):.1f} against the paper's {best}", flush=True)
