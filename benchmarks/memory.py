"""Time and peak memory of `spilift train` as the number and the size of the scenes grow.

python benchmarks/memory.py
"""

import tempfile
from pathlib import Path

from common import print_machine, python
from unseen import write_folder

STEPS = 300

print_machine()
print("| Scenes | Size | Their pixels (MB) | Peak memory (MB) | Seconds |")
for count, side in ((500, 128), (5_000, 128), (50_000, 128), (300, 512), (3_000, 512)):
    with tempfile.TemporaryDirectory() as folder:
        data = write_folder(Path(folder, "scenes"), count, side)
        options = "--size", side, "--steps", STEPS, "--out", Path(folder, "run")
        run = python("-m", "spilift", "train", data, *options, quiet=True)
    pixels = 2 * count * side**2 / 2**20
    print(
        f"| {count:,} | {side} | {pixels:,.0f} | {run.megabytes:,.0f} | {run.seconds:.0f} |",
        flush=True,
    )
