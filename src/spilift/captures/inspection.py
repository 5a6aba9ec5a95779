"""What a capture file holds, and what is wrong with it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.imaging import reconstruct
from spilift.captures.matching import upright
from spilift.captures.profile import Profile
from spilift.captures.ranking import Candidate, check_order, rank_orders
from spilift.captures.reading import CaptureFile, naming, open_captures
from spilift.captures.robust import spread
from spilift.files import PathLike
from spilift.optics import FIXED_ORDERS, Acquisition
from spilift.pictures import figure, show


@dataclass(frozen=True)
class Inspection:
    file: CaptureFile
    capture: Capture
    candidates: list[Candidate]
    acquisition: Acquisition | None
    """The known patterns, or the likeliest; None where the readings fit no order."""
    problems: list[Problem]

    def summary(self) -> dict[str, Any]:
        capture, acquisition = self.capture, self.acquisition
        snr, source = estimate_snr(capture)
        return {
            "file": str(self.file.path),
            "captures": len(self.file),
            "samples_per_frame": self.file.samples_per_frame,
            "layout": capture.layout,
            "paired": capture.paired,
            "measurements": len(capture.values),
            "usable": int(capture.present.sum()),
            "patterns": acquisition and acquisition.order,
            "size": acquisition and acquisition.side,
            "snr_db": snr,
            "snr_from": source,
            "drift": capture.drift,
            "dark": capture.dark,
            "candidates": [
                {
                    "patterns": c.acquisition.order,
                    "size": c.acquisition.side,
                    "evidence": c.evidence,
                }
                for c in self.candidates
            ],
            "problems": [
                {"kind": p.kind, "message": p.message, "fatal": p.fatal} for p in self.problems
            ],
        }

    def profile(self) -> Profile:
        """The given profile with what was found filled in, for this bench's later files."""
        found: dict[str, Any] = {"layout": self.capture.layout}
        if self.acquisition is not None and self.acquisition.order in FIXED_ORDERS:
            found |= {"patterns": self.acquisition.order, "size": self.acquisition.side}
        return replace(self.file.profile, **found)

    def save_picture(self, path: PathLike) -> None:
        """The trace, and the back-projection under each candidate order."""
        capture = self.capture
        shown = [candidate.acquisition for candidate in self.candidates]
        if capture.acquisition is not None and capture.acquisition not in shown:
            shown.insert(0, capture.acquisition)
        with figure(Path(path), 11, 5.2 if shown else 3) as drawn:
            grid = drawn.add_gridspec(1 + bool(shown), max(1, len(shown)))
            axes = drawn.add_subplot(grid[0, :])
            axes.plot(capture.readings, linewidth=0.5)
            frames_each = 2 if capture.layout == "interleaved" else 1
            lost = np.flatnonzero(~capture.present) * frames_each
            if len(lost):
                axes.plot(lost, capture.readings[lost], "x", color="crimson", label="left out")
                axes.legend(loc="upper right")
            axes.set(xlabel="reading", ylabel="detector")
            axes.set_title(f"{self.file.path.name}: {capture.layout}", parse_math=False)
            for column, acquisition in enumerate(shown):
                axes = drawn.add_subplot(grid[1, column])
                show(
                    axes,
                    reconstruct(
                        upright(replace(capture, acquisition=acquisition), self.file.profile)
                    ),
                )
                likeliest = " (likeliest)" * (
                    acquisition == self.acquisition and not capture.acquisition
                )
                axes.set_title(f"{acquisition.order}, {acquisition.side}{likeliest}", fontsize=10)


def inspect_capture(path: PathLike, profile: Profile | None = None, index: int = 0) -> Inspection:
    file = open_captures(path, profile)
    capture = file.at(index)
    with naming(path):
        size = file.profile.size
        candidates = (
            [] if capture.layout == "grid" else rank_orders(capture, sides=[size] if size else None)
        )
        acquisition = capture.acquisition or (candidates[0].acquisition if candidates else None)
        problems = list(capture.problems)
        if acquisition and (problem := check_order(capture, acquisition, file.knows_patterns)):
            problems.append(problem)
            acquisition = capture.acquisition if problem.kind == "noise" else acquisition
    return Inspection(file, capture, candidates, acquisition, problems)


def estimate_snr(capture: Capture) -> tuple[float | None, str | None]:
    """The SNR in dB as the paper defines it, and what it rests on.

    Pair sums hold noise alone. Without them, the weakest readings only bound the noise.
    """
    ac = capture.values[1:][capture.present[1:]]
    if len(ac) < 16 or not ac.std() > 0:
        return None, None
    noise, source = capture.noise, "pair sums"
    if not noise or noise < 1e-5 * ac.std():
        noise, source = spread(ac[-max(16, len(ac) // 4) :]), "last readings (a lower bound)"
    if not noise > 1e-9 * ac.std():
        return None, None
    return float(10 * np.log10(max((ac.std() / noise) ** 2 - 1, 1e-3))), source
