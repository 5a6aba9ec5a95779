"""What 30 captures with masks win back on a misaligned bench.

    python benchmarks/adaptation.py [MODEL] [MINUTES]

The bench is the tests' own, which shares no code with spilift's simulator. The model, `digits` by
default, adapts on MNIST validation scenes and is scored on 300 test scenes.
"""

import sys
import tempfile
from pathlib import Path

from common import print_machine, spilift_json

import spilift
from spilift.datasets import load_dataset

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from misaligned import Misaligned, write_recordings

BENCH = Misaligned(right=12, down=-9, degrees=7, scale=1.1, defocus=4, beam=0.6, snr=30)


def main(model: str = "digits", minutes: str = "2") -> None:
    print_machine()
    digits, patterns = load_dataset("mnist"), spilift.load(model).acquisition.matrix()
    few, many = digits.val.thinned(30), digits.test.thinned(300)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        sets = {"few": (BENCH, few), "many": (BENCH, many), "perfect": (Misaligned(snr=200), many)}
        for seed, (name, (bench, split)) in enumerate(sets.items()):
            readings = bench.record(patterns, split.scenes(), seed)
            write_recordings(root / name, readings, 255 * split.masks)
        options = "--from", model, "--minutes", minutes, "--out", root / "run"
        print(spilift_json("train", root / "few", *options)["training"])
        for label, scored, data in (
            ("perfect bench", model, "perfect"),
            ("misaligned, before", model, "many"),
            ("misaligned, after", root / "run", "many"),
        ):
            scores = spilift_json("evaluate", scored, root / data, "--split", "all")
            low, high = scores["interval"]
            print(
                f"{label:20} {100 * scores['foreground_miou']:.1f} ({100 * low:.1f} to "
                f"{100 * high:.1f}); {scores['refused']} refused; "
                f"classical {100 * scores['classical']['foreground_miou']:.1f}; "
                f"expected {scores['expected_iou']['mean_expected']:.2f}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
