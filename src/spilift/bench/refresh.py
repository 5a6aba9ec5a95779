"""Keeping time with a screen's refresh, and noticing when a picture has missed it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

_WARM_UP, _TIMED = 10, 40
"""Refreshes. The first few only fill the driver's queue."""
_FASTEST_SCREEN, _USUAL_SCREEN = 400, 60
"""In Hz. Swaps that return sooner than the first are not waiting for a refresh."""
_FOLLOWING = 0.05
"""The share of each swap's timing error that moves the count's origin. Clocks drift slowly."""
_LATE_REFRESHES, _LATE_PICTURES = 0.5, 0.25
"""A picture is dropped when it is later than both: one that is held for long can spare a little."""


@dataclass(frozen=True)
class Refresh:
    seconds: float
    is_locked: bool
    """Whether a swap waits for the refresh. If not, the computer's clock stands in for it."""
    now: Callable[[], float] = time.perf_counter
    sleep: Callable[[float], None] = time.sleep

    @classmethod
    def measure(
        cls, swap: Callable[[], None], now: Callable[[], float] = time.perf_counter
    ) -> Self:
        times = np.empty(_WARM_UP + _TIMED)
        for index in range(len(times)):
            swap()
            times[index] = now()
        intervals = np.diff(times[_WARM_UP:])
        if (usual := np.median(intervals)) < 1 / _FASTEST_SCREEN:
            return cls(1 / _USUAL_SCREEN, False, now)
        refreshes = np.round(intervals / usual).cumsum()
        return cls(float(np.polyfit(refreshes, times[_WARM_UP + 1 :], 1)[0]), True, now)

    def play(
        self, draw: Callable[[int | None], None], swap: Callable[[], None], count: int, hold: int
    ) -> int:
        """Show `count` pictures for `hold` refreshes each, and return how many were dropped.

        `draw` makes a picture ready by its index, or darkness for None. A missed refresh shortens
        one picture, so that the later ones are still on time.
        """
        # Swaps return at once until the driver's queue is full.
        for _ in range(3):
            draw(None)
            swap()
        origin, refresh, on_time, shown = self.now() + self.seconds, 0, 0, -1
        allowed = self.seconds * max(_LATE_REFRESHES, _LATE_PICTURES * hold)
        while (index := refresh // hold) < count:
            draw(index)
            self._wait_for(origin + refresh * self.seconds)
            swap()
            passed = (self.now() - origin) / self.seconds
            if index > shown and abs(passed - index * hold) * self.seconds <= allowed:
                on_time += 1
            shown = max(shown, index)
            if self.is_locked:
                origin += _FOLLOWING * (passed - round(passed)) * self.seconds
                refresh = max(0, round(passed) + 1)
            else:
                refresh = hold * max(index + 1, int(passed / hold))
        draw(None)
        self._wait_for(origin + refresh * self.seconds)
        swap()
        return count - on_time

    def _wait_for(self, moment: float) -> None:
        if not self.is_locked:
            self.sleep(max(0.0, moment - self.now()))
