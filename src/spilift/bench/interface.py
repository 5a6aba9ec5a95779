"""What every bench does: load patterns once, then give captures."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spilift.captures import Capture, Profile, layout_of
from spilift.captures.measurements import to_measurements
from spilift.captures.traces import cut_at_rising_edges
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.channels import MOST_CHANNELS

_AT_LIMIT = 0.999
_DIGITS = 7
"""So many lose nothing, and are written to a recording and read back exactly."""


class SpoiltCapture(SpiliftError):
    """One capture failed, and the next may be sound."""


@dataclass(frozen=True)
class Shot:
    """One capture as the detector gave it, before any correction."""

    readings: np.ndarray
    """The level of each frame: (frames,), or (C, frames) from several detectors."""
    acquisition: Acquisition
    layout: str = "interleaved"
    saturated: float | None = None
    """The share of samples at the end of the converter's range, where that is known."""
    scene: np.ndarray | None = None
    """What a simulated bench looked at."""

    @property
    def channels(self) -> int:
        return len(self.readings) if np.ndim(self.readings) == 2 else 1

    @classmethod
    def of_levels(
        cls, levels: np.ndarray, acquisition: Acquisition, saturated: float | None
    ) -> Self:
        """From the levels of all the frames that `Frames` gives for this acquisition."""
        if 0 < (peak := np.abs(levels).max()) < np.inf:
            levels = levels.round(_DIGITS - 1 - int(np.floor(np.log10(peak))))
        return cls(levels, acquisition, layout_of(acquisition), saturated)

    def corrected(self, profile: Profile) -> Capture:
        with np.errstate(all="ignore"):
            capture = to_measurements(self.readings, self.layout, profile, self.acquisition)
        return replace(capture, acquisition=self.acquisition)


def share_at_limit(signal: np.ndarray, full_scale: float | None) -> float | None:
    if full_scale is None:
        return None
    return np.count_nonzero(np.abs(signal) >= _AT_LIMIT * full_scale) / signal.size


class Bench(ABC):
    """A source of captures. As a context manager, it is closed on every way out."""

    profile = Profile()
    """How its readings are to be corrected and turned."""
    knows_patterns = True
    """False where the patterns are only a user's word, and so are checked."""
    seconds = 0.0
    """About how long one capture takes, where that is known."""
    most_channels = MOST_CHANNELS
    """How many detectors it can read at once, where that is known before a capture."""
    delay: float | None = None
    """Seconds from the start of the last capture to its first frame, where markers measure it."""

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
    """A bench that shows an acquisition's `Frames`, and samples a photodiode and a synch."""

    full_scale: float | None = None
    """The largest sample that the detector and converter can give."""

    @abstractmethod
    def upload(self, acquisition: Acquisition) -> None:
        """Send the frames to the modulator."""

    @abstractmethod
    def trace(self) -> tuple[np.ndarray, np.ndarray]:
        """Show the frames once. The photodiode's samples, and a synch that rises at each frame.

        Several photodiodes give (C, samples).
        """

    def load(self, acquisition: Acquisition) -> None:
        self.upload(acquisition)
        self.acquisition = acquisition

    def capture(self) -> Shot:
        (signal, synch), frames = self.trace(), self.acquisition.frame_count
        try:
            levels = cut_at_rising_edges(signal, synch, frames, self.profile.settle)
        except SpiliftError as error:
            raise SpoiltCapture(str(error)) from error
        return Shot.of_levels(levels, self.acquisition, share_at_limit(signal, self.full_scale))
