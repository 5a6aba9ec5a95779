"""A bench's captures as masks. The bench measures on in a thread while the model predicts."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Self

from spilift.bench import Bench, Shot, SpoiltCapture
from spilift.bench.recording import Recorder
from spilift.bench.simulated import SimulatedBench
from spilift.captures import Capture
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.runtime import Model
from spilift.runtime.segmenting import Checked, Segmentation, Segmenter

_BACKLOG = 8
_WAKE_SECONDS = 0.2
"""Windows delivers Ctrl-C only between waits."""


@dataclass(frozen=True)
class Frame:
    index: int
    """Counts every capture, also those that were dropped."""
    measured_at: float
    """The `time.perf_counter()` at which the capture ended."""
    shot: Shot | None = None
    recorded: tuple[Path, int] | None = None
    """The file that holds it, and its number there."""
    capture: Capture | None = None
    result: Segmentation | None = None
    """The mask, its expected IoU and notes. Without one, `error` says why."""
    error: str | None = None
    latency: float = 0.0
    """Seconds from the end of the capture to its mask."""


_Entry = tuple[Frame, Segmenter | None, Checked | None]


def _predicted(segmenter: Segmenter | None, entries: list[_Entry]) -> list[Frame]:
    frames = [frame for frame, _, _ in entries]
    if segmenter is None:
        return frames
    results = segmenter.predict([checked for _, _, checked in entries if checked])
    now = time.perf_counter()
    return [
        replace(frame, error=str(result))
        if isinstance(result, SpiliftError)
        else replace(frame, result=result, latency=now - frame.measured_at)
        for frame, result in zip(frames, results, strict=True)
    ]


class Feed:
    """Iterates over frames, in order. Use it in a `with`, which also closes the bench.

    A slow reader holds the bench back; with `drop_late` it gets only the newest frame instead.
    Either way every capture is recorded as soon as it is measured. `measurements` and `recorder`
    may be set while it runs.
    """

    def __init__(
        self,
        model: Model,
        bench: Bench,
        measurements: int | None = None,
        *,
        count: int | None = None,
        record: PathLike | None = None,
        drop_late: bool = False,
    ) -> None:
        self.model, self.bench, self._count = model, bench, count
        self._waiting: deque[Frame] = deque(maxlen=1 if drop_late else None)
        self._pool, self._pending = ThreadPoolExecutor(1), deque[Future[list[Frame]]]()
        self._segmenters: dict[int, Segmenter] = {}
        self._change, self._ended = threading.Condition(), False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._measure, daemon=True)
        self.recorder: Recorder | None = None
        if isinstance(bench, SimulatedBench):
            bench.grey = model.card.grey
        try:
            self.measurements = model.first_patterns(measurements).measurements
            self.record(record)
        except BaseException:
            bench.close()
            raise

    def record(self, path: PathLike | None) -> None:
        """End any recording, and start one at `path`."""
        if path is not None and not self.bench.knows_patterns:
            raise SpiliftError("These captures are in a file already, and their order is a guess.")
        ending, self.recorder = self.recorder, None if path is None else Recorder(path)
        if ending is not None:
            ending.close()

    def _measure(self) -> None:
        loaded = None
        try:
            if not self.bench.knows_patterns:
                self.bench.load(self.model.acquisition)  # To tell what its captures hold.
            for index in itertools.count() if self._count is None else range(self._count):
                with self._change:
                    self._change.wait_for(lambda: len(self._waiting) < _BACKLOG or self._ended)
                if self._ended:
                    break
                if loaded != self.measurements:
                    self.bench.load(self.model.first_patterns(loaded := self.measurements))
                if (frame := self._next_frame(index)) is None:
                    break
                with self._change:
                    self._waiting.append(frame)
                    self._change.notify_all()
        except BaseException as error:  # Raised again where the frames are read.
            self._failure = error
        finally:
            self.stop()

    def _next_frame(self, index: int) -> Frame | None:
        try:
            shot = self.bench.capture()
        except SpoiltCapture as error:
            return Frame(index, time.perf_counter(), error=str(error))
        if shot is None:
            return None
        now, recorder = time.perf_counter(), self.recorder
        recorded = None if recorder is None else recorder.write(shot, self.bench.profile)
        return Frame(index, now, shot, recorded)

    def stop(self) -> None:
        """End the frames after the capture in flight. Any thread may call this."""
        with self._change:
            self._ended = True
            self._change.notify_all()

    def __iter__(self) -> Iterator[Frame]:
        if self._thread.ident is None:
            self._thread.start()
        # One group of frames is checked while the model, which needs no Python, has the last.
        while (frames := self._take(wait=not self._pending)) or self._pending:
            for segmenter, group in itertools.groupby(map(self._checked, frames), itemgetter(1)):
                self._pending.append(self._pool.submit(_predicted, segmenter, list(group)))
            while len(self._pending) > bool(frames):
                ready = self._pending[0].result()
                while ready:
                    yield ready.pop(0)
                self._pending.popleft()
        if self._failure is not None:
            raise self._failure

    def _take(self, wait: bool) -> list[Frame]:
        """All the frames that wait, so that a feed which lags catches up by batches."""
        with self._change:
            while wait and not self._waiting and not self._ended:
                self._change.wait(_WAKE_SECONDS)
            frames = list(self._waiting)
            self._waiting.clear()
            self._change.notify_all()
        return frames

    def _checked(self, frame: Frame) -> _Entry:
        if frame.shot is None:
            return frame, None, None
        # A live capture holds what was asked for at its time, and a file whatever it holds.
        count, profile, certain = self.measurements, self.bench.profile, self.bench.knows_patterns
        count = min(count, frame.shot.acquisition.measurements) if certain else count
        try:
            if count not in self._segmenters:
                self._segmenters[count] = Segmenter(self.model, profile, count, certain=certain)
            frame = replace(frame, capture=(capture := frame.shot.corrected(profile)))
            return frame, self._segmenters[count], self._segmenters[count].check(capture)
        except SpiliftError as refusal:
            return replace(frame, error=str(refusal)), None, None

    def close(self) -> None:
        """Let the capture in flight end, then close the recording and the bench."""
        try:
            self.stop()
            if self._thread.is_alive():
                self._thread.join()
            self._pool.shutdown()
            if self.recorder is not None:
                self.recorder.close()
        finally:
            self.bench.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
