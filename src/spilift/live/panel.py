"""One model's running feed: its newest frame, and whether that is still live."""

import logging
import math
import statistics
import threading
import time
from collections import deque
from typing import Any

from spilift.errors import SpiliftError
from spilift.live.feed import Feed, Frame
from spilift.live.trails import Trails
from spilift.live.views import frame_view, model_view

log = logging.getLogger(__name__)

_LATE_SECONDS = 1.2
"""A capture that is this much overdue marks the bench as stalled."""
_CLOSING_SECONDS = 2.0
"""What the capture in flight gets to end, and then the bench to close. Either may hang."""
_REMEMBERED = 32


class Panel:
    """Keeps only the newest frame, so that no browser can hold the bench back."""

    def __init__(self, name: str, feed: Feed) -> None:
        self.name, self.feed = name, feed
        self._frame: Frame | None = None
        self._trails, self._objects = Trails(), list[dict[str, Any]]()
        self._recent: deque[tuple[int, float, float]] = deque(maxlen=_REMEMBERED)
        """The index, end and duration of the last captures at the present rate."""
        self._stopped: tuple[str, str] | None = None
        self._started, self._lock = time.perf_counter(), threading.Lock()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            for frame in self.feed:
                self._keep(frame)
            self._stopped = self._stopped or ("ended", "The captures have ended.")
        except Exception as error:  # Shown on the page, which would otherwise just freeze.
            self._stopped = "failed", f"The bench has stopped. {_explained(error)}"
            log.error("%s", self._stopped[1], exc_info=not isinstance(error, SpiliftError))
        try:
            self.feed.close(_CLOSING_SECONDS)
        except Exception as error:  # An unplugged device cannot be halted either.
            log.error("The bench did not close. %s", _explained(error))

    def _keep(self, frame: Frame) -> None:
        objects = self._trails.follow(frame) if self.feed.model.card.output == "mask" else []
        with self._lock:
            if self._frame is not None and self._frame.measurements != frame.measurements:
                self._recent.clear()
            self._frame, self._objects = frame, objects
            self._recent.append((frame.index, frame.measured_at, frame.duration))

    @property
    def is_running(self) -> bool:
        return self._stopped is None

    @property
    def patterns_held(self) -> int | None:
        """By the newest capture."""
        frame = self._frame
        return None if frame is None or frame.shot is None else frame.shot.acquisition.measurements

    def close(self) -> None:
        self._stopped = "restarting", "The bench is being opened again."
        self.feed.stop()
        self._thread.join(2 * _CLOSING_SECONDS)

    def fail(self, error: Exception) -> None:
        """Say why a closed panel got no successor."""
        self._stopped = "failed", f"The bench did not open again. {_explained(error)}"

    def view(self, with_backprojection: bool) -> dict[str, Any]:
        with self._lock:
            frame, objects, recent = self._frame, self._objects, list(self._recent)
        age = time.perf_counter() - (self._started if frame is None else frame.measured_at)
        state, cause = self._stopped or self._health(frame, age, [last[2] for last in recent])
        view = {"name": self.name, "state": state, "cause": cause, "age": age, "objects": objects}
        view |= model_view(self.feed.model)
        if frame is None:
            return view
        (first, start, _), (last, end, _) = recent[0], recent[-1]
        if state == "live" and end > start:
            view["frame_rate"] = (last - first) / (end - start)
        return view | frame_view(frame, self.feed.bench, with_backprojection)

    def _health(self, frame: Frame | None, age: float, durations: list[float]) -> tuple[str, str]:
        """A projector takes many seconds over a capture, so lateness is by the bench's own pace."""
        expected = self.feed.bench.seconds
        if frame is None:
            if age >= expected + _LATE_SECONDS:
                return "waiting", f"No capture has come yet, after {age:.0f} s."
            return "starting", f"The first capture takes about {math.ceil(expected) or 1} s."
        growth = max(1, self.feed.measurements / frame.measurements)
        if age < max(expected, growth * statistics.median_low(durations)) + _LATE_SECONDS:
            return "live", ""
        if self.feed.is_loading:
            return "stalled", f"The bench is still loading patterns, after {age:.0f} s."
        return "stalled", f"The bench has given no capture for {age:.0f} s."


def _explained(error: Exception) -> str:
    """A driver's own error may have no words but its name."""
    return str(error) if isinstance(error, SpiliftError) else f"{type(error).__name__}: {error}"
