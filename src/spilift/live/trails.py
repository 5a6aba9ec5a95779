"""The objects of the newest mask, each with the way that it has come."""

from collections import deque
from typing import Any

from spilift.bench.simulated import SimulatedShot
from spilift.bench.slideshow import Picture
from spilift.live.feed import Frame
from spilift.runtime.objects import find_objects
from spilift.runtime.tracks import Tracker

_STEP_SECONDS, _STEPS = 0.05, 40
"""A trail gets a point this often, and so reaches back two seconds on a fast bench."""
_LONGEST_SKIP = 3
"""Captures that the page dropped count as at most this many, or a busy moment would end tracks."""


class Trails:
    def __init__(self) -> None:
        self._tracker, self._stepped_at = Tracker(), 0.0
        self._last_index, self._clock = -1, 0
        self._picture: Picture | None = None
        self._points: dict[int | None, deque[tuple[float, float]]] = {}

    def follow(self, frame: Frame) -> list[dict[str, Any]]:
        """Its objects as JSON, largest first. Frames must come in order, and may be skipped."""
        self._clock += min(frame.index - self._last_index, _LONGEST_SKIP)
        self._last_index = frame.index
        if frame.result is None:
            return []
        if isinstance(frame.shot, SimulatedShot) and frame.shot.picture is not self._picture:
            # Nothing has moved from one picture into the next.
            self._picture, self._tracker, self._points = frame.shot.picture, Tracker(), {}
        objects = self._tracker.update(find_objects(frame.result.mask, None), capture=self._clock)
        self._points = {o.track: self._points.get(o.track, deque(maxlen=_STEPS)) for o in objects}
        if frame.measured_at >= self._stepped_at + _STEP_SECONDS:
            self._stepped_at = frame.measured_at
            for found in objects:
                self._points[found.track].append((round(found.x, 1), round(found.y, 1)))
        return [vars(found) | {"trail": list(self._points[found.track])} for found in objects]
