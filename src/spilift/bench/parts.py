"""The two halves of a bench. Their constructors' annotated parameters become `--set` options."""

from abc import ABC, abstractmethod

import numpy as np

from spilift.bench.frames import Dmd, Frames


class Modulator(ABC):
    """Shows frames at an even pace. docs/hardware.md has an example."""

    dmd: Dmd
    """Its mirrors or pixels."""
    has_synch = False
    """Whether it has an output that rises at the start of each frame."""
    shortest_frame = 0.0
    """In seconds. Like `usual_frame`, it is read after `upload`."""
    usual_frame = 0.0
    """The seconds that a frame needs in order to settle, if that is more than the shortest."""
    latency = 0.02
    """The most seconds from `start` to the first frame's light."""

    @abstractmethod
    def upload(self, frames: Frames) -> None:
        """Hold these frames, in place of any earlier ones."""

    @abstractmethod
    def set_frame_time(self, seconds: float) -> float:
        """Give each frame the nearest time that is possible, and return that."""

    @abstractmethod
    def start(self) -> None:
        """Begin to show the frames once, and return without waiting for them."""

    @abstractmethod
    def wait(self) -> None:
        """Return after the last frame. Raise SpoiltCapture if one is known to have been late."""

    def close(self) -> None:  # noqa: B027 (some hold nothing)
        """Give back the hardware."""


class Detector(ABC):
    """Samples a photodiode evenly. docs/hardware.md has an example."""

    sample_rate: float
    """The samples a second that it really gives, which may not be those asked for."""
    has_synch = False
    """Whether it also samples the modulator's synch."""
    is_ac_coupled = False
    is_triggered = False
    """Whether the first frame's synch starts the recording."""
    full_scale: float | None = None
    """The largest sample that it can give."""
    latency = 0.0
    """The most seconds from light to its sample."""

    @abstractmethod
    def prepare(self, seconds: float, frame_time: float) -> None:
        """Make ready for recordings of this length, of frames that last `frame_time` seconds."""

    @abstractmethod
    def start(self) -> None:
        """Begin a recording, and return without waiting for it."""

    @abstractmethod
    def read(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Wait for the recording: the (N,) samples of the light, and those of the synch or None.

        Raise SpoiltCapture if samples were lost.
        """

    def stop(self) -> None:  # noqa: B027 (some need nothing)
        """Called after every `start`, also when the capture failed."""

    def close(self) -> None:  # noqa: B027 (some hold nothing)
        """Give back the hardware."""
