"""A short training under this checkout and under that of a release: its time and its score.

python benchmarks/against_release.py CHECKOUT [STEPS]
"""

import os
import sys
import tempfile
from pathlib import Path

from common import print_machine, python, spilift_json

if len(sys.argv) < 2 or not Path(sys.argv[1], "src", "spilift").is_dir():
    raise SystemExit(__doc__)
steps = sys.argv[2] if len(sys.argv) > 2 else 1000
seconds = []
print_machine()
for name, checkout in (("The release", sys.argv[1]), ("This checkout", Path(__file__).parents[1])):
    os.environ["PYTHONPATH"] = str(Path(checkout, "src"))
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        trained = python(
            "-m", "spilift", "train", "wbc", "--steps", steps, "--out", run, quiet=True
        )
        score = spilift_json("evaluate", run, "wbc")["foreground_miou"]
    seconds.append(trained.seconds)
    print(f"{name}: {trained.seconds:.1f} s, foreground mIoU {score:.1%} on the test split")
print(f"This checkout is {seconds[0] / seconds[1]:.2f} times as fast.")
