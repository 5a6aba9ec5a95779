"""What the page can see and change. One console serves every open browser."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from spilift.bench import Bench
from spilift.bench.simulated import SimulatedBench
from spilift.datasets.images import open_image, scene_of
from spilift.errors import SpiliftError
from spilift.live.feed import Feed
from spilift.live.lane import Lane
from spilift.optics.faults import ORDINARY
from spilift.runtime import Model

_UPLOAD = Path("The upload")
_SIMULATED_ONLY = {"snr", "faults", "speed", "compare"}


class Change(BaseModel):
    """Only the fields that are given take effect."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    measurements: int | None = None
    recording: bool | None = None
    snr: Annotated[float, Field(ge=-10, le=60)] | None = None
    faults: Annotated[float, Field(ge=0, le=3)] | None = None
    """In multiples of the ordinary ones."""
    speed: Annotated[float, Field(ge=0, le=5)] | None = None
    compare: str | None = None
    """One of the other models by name, or "" for none."""


class Console:
    """The first of `models` runs on the bench. A simulated bench can show another beside it."""

    def __init__(
        self, models: Mapping[str, Model], bench: Bench, folder: Path, measurements: int | None
    ) -> None:
        self._models, self._folder, self._lock = models, folder, threading.Lock()
        self._simulated = bench if isinstance(bench, SimulatedBench) else None
        self._pictures = self._simulated.stage.pictures if self._simulated else []
        self._lanes = [self._start(next(iter(models)), bench, measurements)]

    def _start(self, name: str, bench: Bench, measurements: int | None) -> Lane:
        return Lane(name, Feed(self._models[name], bench, measurements, drop_late=True))

    def view(self, with_reconstruction: bool) -> dict[str, Any]:
        lanes, simulated = list(self._lanes), self._simulated
        feed, recorder = lanes[0].feed, lanes[0].feed.recorder
        settings: dict[str, Any] = {
            "measurements": feed.measurements,
            "fewest": feed.model.card.fewest_measurements,
            "most": feed.model.acquisition.measurements,
            "recording": recorder and {"captures": recorder.captures, "folder": str(self._folder)},
            "simulated": simulated is not None,
        }
        if simulated is not None:
            settings |= {"snr": simulated.snr, "speed": simulated.stage.speed}
            settings |= {"faults": simulated.faults.blur / ORDINARY.blur}
            settings |= {
                "others": list(self._models)[1:],
                "compare": lanes[1].name if lanes[1:] else "",
            }
        return {"settings": settings, "lanes": [lane.view(with_reconstruction) for lane in lanes]}

    def apply(self, change: Change) -> None:
        if change.model_fields_set & _SIMULATED_ONLY:
            self._simulation()
        with self._lock:
            main = self._lanes[0].feed
            if change.compare is not None:
                self._compare_with(change.compare)
            if change.measurements is not None:
                main.measurements = main.model.first_patterns(change.measurements).measurements
            if change.recording is not None and change.recording != (main.recorder is not None):
                main.record(self._new_recording() if change.recording else None)
            for feed in (lane.feed for lane in self._lanes):
                feed.measurements = self._nearest_rate(feed.model)
                if isinstance(bench := feed.bench, SimulatedBench):
                    bench.snr = bench.snr if change.snr is None else change.snr
                    bench.stage.speed = bench.stage.speed if change.speed is None else change.speed
                    if change.faults is not None:
                        bench.faults = ORDINARY.scaled(change.faults)

    def _nearest_rate(self, model: Model) -> int:
        wanted = self._lanes[0].feed.measurements
        return min(max(wanted, model.card.fewest_measurements), model.acquisition.measurements)

    def _new_recording(self) -> Path:
        return self._folder / f"{datetime.now():%Y-%m-%d-%H%M%S-%f}.csv"

    def _simulation(self) -> SimulatedBench:
        if self._simulated is None:
            raise SpiliftError("Only the simulated bench can do that.")
        return self._simulated

    def _compare_with(self, name: str) -> None:
        if name and name not in list(self._models)[1:]:
            raise SpiliftError("That model is not loaded. Name it with --compare.")
        while self._lanes[1:]:
            self._lanes.pop().close()
        if name:
            rate = self._nearest_rate(self._models[name])
            self._lanes.append(self._start(name, self._simulation().twin(), rate))

    def show(self, content: bytes | None) -> None:
        """Put an image file on the stage; None brings back the scenes that it started with."""
        stage = self._simulation().stage
        if content is None:
            stage.pictures = self._pictures
            return
        image = open_image(_UPLOAD, content)
        image.info["deep_colour"] = False  # Its top eight bits will do for a preview.
        picture = partial(scene_of, image, _UPLOAD)
        picture(32, "luma")
        stage.pictures = [picture]

    def close(self) -> None:
        with ExitStack() as stack:
            for lane in self._lanes:
                stack.callback(lane.close)
