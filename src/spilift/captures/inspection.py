"""What a capture file holds, and what is wrong with it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.detect.candidates import (
    THOROUGH,
    WITH_ALL_ON,
    Candidate,
    fitting_sizes,
    rank,
)
from spilift.captures.imaging import reconstruct
from spilift.captures.matching import upright
from spilift.captures.patterns import file_and_variable
from spilift.captures.profile import Profile
from spilift.captures.ranking import check_order
from spilift.captures.reading import CaptureFile, naming, open_captures
from spilift.captures.robust import spread
from spilift.files import Outputs, PathLike
from spilift.optics import Acquisition
from spilift.optics.sizes import Size, size_text
from spilift.pictures import figure, show

_SHOWN = 5
_LOW_SNR = 3.0
"""In dB. Below it the noise is a problem in its own right."""
_FEWEST_FOR_SNR = 16
_FROM_SUMS = "pair sums"
_ABOUT_THE_BENCH = ("detectors", "layout", "patterns", "size", "levels")


@dataclass(frozen=True)
class Inspection:
    file: CaptureFile
    capture: Capture
    candidates: list[Candidate]
    acquisition: Acquisition | None
    """The patterns, if they are known or clear."""
    problems: list[Problem]

    def summary(self) -> dict[str, Any]:
        capture, acquisition = self.capture, self.acquisition
        snr, source = estimate_snr(capture)
        return {
            "file": str(self.file.path),
            "captures": len(self.file),
            "detectors": capture.channels,
            "samples_per_frame": self.file.samples_per_frame,
            "layout": capture.layout,
            "paired": capture.paired,
            "measurements": len(capture.present),
            "usable": int(capture.present.sum()),
            "patterns": acquisition and acquisition.order,
            "size": acquisition and _size(acquisition.size),
            "tied_sizes": self.tied_sizes or None,
            "guessed": self.file.guessed.options() or None,
            "snr_db": snr,
            "snr_from": source,
            "drift": capture.drift,
            "dark": capture.dark,
            "candidates": [
                {
                    "patterns": c.acquisition.order,
                    "size": _size(c.acquisition.size),
                    "evidence": c.evidence,
                }
                for c in self.candidates
            ],
            "problems": [
                {"kind": p.kind, "message": p.message, "fatal": p.fatal} for p in self.problems
            ],
        }

    def profile(self) -> Profile:
        """The given profile with what was found filled in, for this bench's later files.

        A size that others tie with is left open, since a profile's size counts as stated.
        """
        guessed = self.file.guessed.stated()
        found = {name: guessed[name] for name in _ABOUT_THE_BENCH if name in guessed}
        if "patterns" in self.file.detected and self.file.layout != "grid":
            del found["patterns"]  # Later files have their own beside them.
        if self.tied_sizes:
            del found["size"]
        return replace(self.file.profile, **found)

    @cached_property
    def tied_sizes(self) -> list[str]:
        """The sizes that fit alike, where one of them was guessed; else nothing."""
        if self.file.guessed.size is None or self.acquisition is None:
            return []
        with naming(self.file.path):
            sizes = fitting_sizes(self.capture.clearest, self.acquisition)
        return [size_text(size) for size in sorted(sizes)] if len(sizes) > 1 else []

    def save_picture(self, path: PathLike, *, overwrite: bool = False) -> None:
        """The trace, and the back-projection under each candidate."""
        patterns = self.file.profile.patterns
        inputs = [self.file.path, patterns and file_and_variable(patterns)[0]]
        outputs = Outputs(overwrite, inputs)
        capture = self.capture
        shown = [candidate.acquisition for candidate in self.candidates]
        if capture.acquisition is not None and capture.acquisition not in shown:
            shown.insert(0, capture.acquisition)
        with figure(Path(path), 11, 5.2 if shown else 3, outputs, "inspection") as drawn:
            grid = drawn.add_gridspec(1 + bool(shown), max(1, len(shown)))
            axes = drawn.add_subplot(grid[0, :])
            axes.plot(capture.readings.T, linewidth=0.5)
            frames_each = 2 if capture.layout == "interleaved" else 1
            lost = np.flatnonzero(~capture.present) * frames_each
            if len(lost):
                axes.plot(
                    lost, capture.clearest.readings[lost], "x", color="crimson", label="left out"
                )
                axes.legend(loc="upper right")
            axes.set(xlabel="reading", ylabel="detector")
            axes.set_title(f"{self.file.path.name}: {capture.layout}", parse_math=False)
            for column, acquisition in enumerate(shown):
                axes = drawn.add_subplot(grid[1, column])
                tried = replace(capture, acquisition=acquisition)
                show(axes, reconstruct(upright(tried, self.file.profile)))
                title = f"{acquisition.order}, {size_text(acquisition.size)}"
                if acquisition == self.acquisition and self.file.known is None:
                    title += " (guessed)"
                axes.set_title(title, fontsize=10)


def _size(size: Size) -> int | str:
    return size[0] if size[0] == size[1] else size_text(size)


def inspect_capture(path: PathLike, profile: Profile | None = None, index: int = 0) -> Inspection:
    """What one capture of a file holds: `inspect_capture("run.csv").summary()["snr_db"]`."""
    file = replace(open_captures(path, profile), chooses_patterns=True)
    capture = file.at(index)
    problems = [problem for problem in capture.problems if problem.kind != "guess"]
    acquisition = capture.acquisition if file.choice.question is None else None
    with naming(path):
        candidates = file.choice.candidates
        if acquisition is not None:
            if not candidates and file.layout != "grid" and acquisition.rows is not None:
                candidates = rank([capture.clearest], WITH_ALL_ON, file.profile.shape, THOROUGH)
            if problem := check_order(capture, acquisition, file.knows_patterns):
                problems.append(problem)
        snr, source = estimate_snr(capture)
    if snr is not None and snr < _LOW_SNR and (source == _FROM_SUMS or not problems):
        bound = "is" if source == _FROM_SUMS else "may be"
        message = f"The SNR {bound} only {snr:.0f} dB. Use more light, or hold each frame longer."
        problems.append(Problem("snr", message))
    return Inspection(file, capture, candidates[:_SHOWN], acquisition, problems)


def estimate_snr(capture: Capture) -> tuple[float | None, str | None]:
    """The SNR in dB as the paper defines it, and what it rests on.

    Pair sums hold noise alone. Without them, the weakest readings only bound the noise.
    Of several detectors, it is the clearest one's.
    """
    capture = capture.clearest
    ac = capture.values[1:][capture.present[1:]]
    if len(ac) < _FEWEST_FOR_SNR or not ac.std() > 0:
        return None, None
    noise, source = capture.noise, _FROM_SUMS
    if not noise or noise < 1e-5 * ac.std():
        parts = np.array_split(ac, min(4, len(ac) // _FEWEST_FOR_SNR))
        noise, source = min(map(spread, parts)), "weakest readings (a lower bound)"
    if not noise > 1e-9 * ac.std():
        return None, None
    return float(10 * np.log10(max((ac.std() / noise) ** 2 - 1, 1e-3))), source
