"""What the page can see and change. One console serves every open browser."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from spilift.bench import Bench
from spilift.bench.replay import ReplayBench
from spilift.bench.simulated import SimulatedBench
from spilift.errors import SpiliftError
from spilift.live.feed import Feed
from spilift.live.panel import Panel
from spilift.live.recordings import Recordings
from spilift.live.simulation import MOST_FAULTS, Simulation
from spilift.runtime import Model

_SIMULATED_ONLY = {"snr", "faults", "speed", "compare"}
_BUSY_SECONDS = 5.0


class Change(BaseModel):
    """Only the fields that are given take effect."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    measurements: int | None = None
    recording: bool | None = None
    snr: Annotated[float, Field(ge=-10, le=60)] | None = None
    faults: Annotated[float, Field(ge=0, le=MOST_FAULTS)] | None = None
    """In multiples of the ordinary ones, or of the custom ones that the bench began with."""
    speed: Annotated[float, Field(ge=0, le=5)] | None = None
    compare: str | None = None
    """One of the other models by name, or "" for none."""


class Console:
    """The first of `models` runs on the bench. A simulated bench can show another beside it.

    `open_bench` is called at once, and again for each restart. Recordings go into `folder`.
    """

    def __init__(
        self,
        models: Mapping[str, Model],
        open_bench: Callable[[], Bench],
        folder: Path,
        measurements: int | None = None,
    ) -> None:
        self._models, self._open_bench, self._lock = models, open_bench, threading.Lock()
        self.recordings = Recordings(folder)
        self._main = self._start(next(iter(models)), bench := open_bench(), measurements)
        self._compared: Panel | None = None
        self._simulation = Simulation(bench) if isinstance(bench, SimulatedBench) else None
        self._is_replay = isinstance(bench, ReplayBench)

    def _start(self, name: str, bench: Bench, measurements: int | None) -> Panel:
        return Panel(name, Feed(self._models[name], bench, measurements, drop_late=True))

    def _panels(self) -> list[Panel]:
        return [panel for panel in (self._main, self._compared) if panel is not None]

    def view(self, with_backprojection: bool) -> dict[str, Any]:
        panels, feed = self._panels(), self._main.feed
        fewest, most = feed.model.card.fewest_measurements, feed.model.acquisition.measurements
        if self._is_replay and (held := self._main.patterns_held):
            most = min(most, max(fewest, held))  # A file gives no more than it holds.
        settings: dict[str, Any] = {
            "measurements": min(feed.measurements, most),
            "fewest": fewest,
            "most": most,
            "running": self._main.is_running,
            "replay": self._is_replay,
            "simulated": self._simulation is not None,
        }
        if self._simulation is not None:
            compare = panels[1].name if len(panels) > 1 else ""
            settings |= self._simulation.view()
            settings |= {"others": list(self._models)[1:], "compare": compare}
        return {
            "settings": settings,
            "recordings": self.recordings.view(),
            "panels": [panel.view(with_backprojection) for panel in panels],
        }

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One change at a time. A driver that hangs while it opens must not hang the rest."""
        if not self._lock.acquire(timeout=_BUSY_SECONDS):
            raise SpiliftError("The bench is still opening. Wait, or start spilift live again.")
        try:
            yield
        finally:
            self._lock.release()

    def _simulated(self) -> Simulation:
        if self._simulation is None:
            raise SpiliftError("Only the simulated bench can do that.")
        return self._simulation

    def change_scene(self, action: Callable[[Simulation], None]) -> None:
        with self._turn():
            action(self._simulated())

    def apply(self, change: Change) -> None:
        with self._turn():
            feed = self._main.feed
            if change.model_fields_set & _SIMULATED_ONLY:
                self._simulated().adjust(change.snr, change.faults, change.speed)
            if change.measurements is not None:
                feed.measurements = feed.model.first_patterns(change.measurements).measurements
            if change.compare is not None:
                self._compare_with(change.compare)
            self._share_settings()
            if change.recording is not None:
                self._record(change.recording)

    def _share_settings(self) -> None:
        for feed in (panel.feed for panel in self._panels()):
            if isinstance(feed.bench, SimulatedBench):
                feed.measurements = self._nearest_rate(feed.model)
                self._simulated().share_with(feed.bench)

    def _nearest_rate(self, model: Model) -> int:
        wanted = self._main.feed.measurements
        return min(max(wanted, model.card.fewest_measurements), model.acquisition.measurements)

    def _record(self, wanted: bool) -> None:
        if not wanted:
            self._main.feed.record(None)
        elif self._is_replay:
            raise SpiliftError("These captures are in a file already.")
        elif not self._main.is_running:
            raise SpiliftError("The bench has stopped. Restart it, and then record.")
        elif not self.recordings.is_on:
            self.recordings.start(self._main.feed)

    def _compare_with(self, name: str) -> None:
        if name and name not in list(self._models)[1:]:
            raise SpiliftError("That model is not loaded. Name it with --compare.")
        ending, self._compared = self._compared, None
        if ending is not None:
            ending.close()
        if name:
            rate = self._nearest_rate(self._models[name])
            self._compared = self._start(name, self._simulated().twin(), rate)

    def restart(self) -> None:
        """Close the bench and open it again, with the settings that it had. A recording ends."""
        with self._turn():
            ending = self._main
            ending.close()
            try:
                bench = self._open_bench() if self._simulation is None else self._simulation.twin()
                self._main = self._start(ending.name, bench, ending.feed.measurements)
            except Exception as error:  # The device may still be unplugged; the page says so.
                ending.fail(error)
            if self._compared is not None:
                self._compare_with(self._compared.name)

    def close(self) -> None:
        with ExitStack() as stack:
            for panel in self._panels():
                stack.callback(panel.close)
