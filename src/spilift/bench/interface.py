"""What every bench does: load patterns once, then give captures."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from typing import Any, Self

import numpy as np

from spilift.captures import Capture, Profile
from spilift.captures.measurements import to_measurements
from spilift.captures.traces import cut_at_rising_edges
from spilift.errors import SpiliftError, explain_invalid
from spilift.optics import Acquisition

ENTRY_POINTS = "spilift.benches"


class SpoiltCapture(SpiliftError):
    """One capture failed, and the next may be sound."""


@dataclass(frozen=True)
class Shot:
    """One capture as the detector gave it, before any correction."""

    readings: np.ndarray
    """The level of each frame."""
    acquisition: Acquisition
    layout: str = "interleaved"
    saturated: float | None = None
    """The share of samples at the end of the converter's range, where that is known."""
    scene: np.ndarray | None = None
    """What a simulated bench looked at."""

    def corrected(self, profile: Profile) -> Capture:
        with np.errstate(all="ignore"):
            capture = to_measurements(self.readings, self.layout, profile, self.acquisition)
        return replace(capture, acquisition=self.acquisition)


class Bench(ABC):
    """A source of captures. As a context manager, it is closed on every way out."""

    profile = Profile()
    """How its readings are to be corrected and turned."""
    knows_patterns = True
    """False where the patterns are only a user's word, and so are checked."""

    @abstractmethod
    def load(self, acquisition: Acquisition) -> None:
        """Make ready to show these patterns, in place of any earlier ones."""

    @abstractmethod
    def capture(self) -> Shot | None:
        """Wait for the next capture. None when there are no more."""

    def close(self) -> None:  # noqa: B027 (most benches hold nothing)
        """Give back any hardware. It may be called twice."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class TraceBench(Bench):
    """A bench that shows each pattern and its complement, and samples a photodiode and a synch."""

    full_scale: float | None = None
    """The largest sample that the detector and converter can give."""

    @abstractmethod
    def upload(self, acquisition: Acquisition) -> None:
        """Send the frames to the modulator."""

    @abstractmethod
    def trace(self) -> tuple[np.ndarray, np.ndarray]:
        """Show the frames once. The photodiode's samples, and a synch that rises at each frame."""

    def load(self, acquisition: Acquisition) -> None:
        self.upload(acquisition)
        self.acquisition = acquisition

    def capture(self) -> Shot:
        (signal, synch), frames = self.trace(), 2 * self.acquisition.measurements
        try:
            levels = cut_at_rising_edges(signal, synch, frames, self.profile.settle)
        except SpiliftError as error:
            raise SpoiltCapture(str(error)) from error
        # Seven digits lose nothing, and are written to a recording and read back exactly.
        peak = np.abs(levels).max()
        levels = levels.round(6 - int(np.floor(np.log10(peak)))) if 0 < peak < np.inf else levels
        saturated = None
        if self.full_scale is not None:
            saturated = np.count_nonzero(np.abs(signal) >= 0.999 * self.full_scale) / len(signal)
        return Shot(levels, self.acquisition, saturated=saturated)


def open_bench(name: str, profile: Profile | None = None, **options: Any) -> Bench:
    """A bench by its entry point's name. `options`, which may be text, go to its constructor."""
    from pydantic import ValidationError, validate_call

    known = entry_points(group=ENTRY_POINTS)
    if name not in known.names:
        raise SpiliftError(f"There is no bench '{name}'. Use: {', '.join(sorted(known.names))}.")
    kind = known[name].load()
    accepted = [key for key in inspect.signature(kind).parameters if key != "profile"]
    if unknown := [key for key in options if key not in accepted]:
        raise SpiliftError(
            f"The {name} bench has no option '{unknown[0]}'. It has: {', '.join(accepted)}."
        )
    if profile is not None and "profile" in inspect.signature(kind).parameters:
        options["profile"], profile = profile, None
    bench: Bench = kind.__new__(kind)
    try:
        validate_call(config={"arbitrary_types_allowed": True})(kind.__init__)(bench, **options)
    except ValidationError as error:
        raise SpiliftError(f"An option of the {name} bench: {explain_invalid(error)}") from error
    if profile is not None:
        bench.profile = profile
    return bench
