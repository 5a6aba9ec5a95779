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
from spilift.bench.replay import ReplayBench
from spilift.bench.simulated import SimulatedBench
from spilift.captures import Capture
from spilift.errors import Refusal, SpiliftError
from spilift.files import PathLike
from spilift.runtime import Model
from spilift.runtime.segmenting import Checked, Result, Segmentation, Segmenter

_BACKLOG = 8
_PREDICTORS = 2
"""With few patterns a mask costs more than all else, and one thread would set the pace."""
_WAKE_SECONDS = 0.2
"""Windows delivers Ctrl-C only between waits."""


@dataclass(frozen=True)
class Frame:
    """One capture on its way to a mask."""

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
    measurements: int = 0
    """How many patterns were asked for when it began."""
    duration: float = 0.0
    """Seconds that the bench took over it."""
    verdict: str | None = None
    """What the model's judge said of it, whether or not it got a mask."""


_Entry = tuple[Frame, Segmenter | None, Checked | None]


def _with_result(frame: Frame, result: Result, now: float) -> Frame:
    if isinstance(result, SpiliftError):
        verdict = result.verdict if isinstance(result, Refusal) else None
        return replace(frame, error=str(result), verdict=verdict)
    latency = now - frame.measured_at
    return replace(frame, result=result, latency=latency, verdict=result.prediction.verdict)


def _predicted(segmenter: Segmenter | None, entries: list[_Entry]) -> list[Frame]:
    frames = [frame for frame, _, _ in entries]
    if segmenter is None:
        return frames
    results = segmenter.predict([checked for _, _, checked in entries if checked])
    now = time.perf_counter()
    return [_with_result(frame, result, now) for frame, result in zip(frames, results, strict=True)]


class Feed:
    """Iterates over frames, in order. Use it in a `with`, which also closes the bench.

    A slow reader holds the bench back; with `drop_late` it gets only the newest frame instead.
    Either way every capture is recorded as soon as it is measured. While it runs, `measurements`
    may be set, and `record` called. An existing recording is replaced only with `overwrite`.
    With `retry`, a capture that the bench lost does not count towards `count`.

    >>> import spilift
    >>> bench = spilift.open_bench("simulated")
    >>> with Feed(spilift.load("digits"), bench, count=2) as feed:
    ...     [frame.result.mask.shape for frame in feed]
    [(128, 128), (128, 128)]
    """

    def __init__(
        self,
        model: Model,
        bench: Bench,
        measurements: int | None = None,
        *,
        count: int | None = None,
        record: PathLike | None = None,
        overwrite: bool = False,
        drop_late: bool = False,
        retry: bool = False,
    ) -> None:
        self.model, self.bench, self._count = model, bench, count
        self._waiting: deque[Frame] = deque(maxlen=1 if drop_late else None)
        self._pool, self._pending = ThreadPoolExecutor(_PREDICTORS), deque[Future[list[Frame]]]()
        self._segmenter: tuple[int, Segmenter] | None = None
        self._change, self._ended = threading.Condition(), False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._measure, daemon=True)
        self.recorder: Recorder | None = None
        self._must_record, self._retry = True, retry
        self.is_loading = True
        """Whether the bench is taking in patterns, rather than measuring."""
        try:
            if isinstance(bench, SimulatedBench | ReplayBench):
                bench.suit(model.card)
            if model.channels > bench.most_channels:
                raise SpiliftError(
                    f"The model reads {model.channels} detectors, and this bench "
                    f"{bench.most_channels}. Use a grey model, or record with the bench's own "
                    "software and give its files to `spilift predict`."
                )
            self.measurements = model.first_patterns(measurements).measurements
            self.record(record, overwrite=overwrite)
        except BaseException:
            bench.close()
            raise

    def record(
        self, path: PathLike | None, *, overwrite: bool = False, required: bool = True
    ) -> None:
        """End any recording, and start one at `path`.

        A failure to write ends the feed if the recording is `required`. Otherwise the frames go
        on, and the recorder's `failure` says what happened.
        """
        if path is not None and not self.bench.knows_patterns:
            raise SpiliftError("These captures are in a file already, and their order is a guess.")
        inputs = [self.bench.path] if isinstance(self.bench, ReplayBench) else []
        starting = None if path is None else Recorder(path, overwrite, inputs)
        ending, self._must_record, self.recorder = self.recorder, required, starting
        if ending is not None:
            ending.close()

    def _measure(self) -> None:
        loaded, counted = 0, 0
        try:
            if not self.bench.knows_patterns:
                self.bench.load(self.model.acquisition)  # To tell what its captures hold.
            for index in itertools.count():
                if self._count is not None and counted >= self._count:
                    break
                with self._change:
                    self._change.wait_for(lambda: len(self._waiting) < _BACKLOG or self._ended)
                if self._ended:
                    break
                if loaded != self.measurements:
                    loaded, self.is_loading = self.measurements, True
                    self.bench.load(self.model.first_patterns(loaded))
                    self.is_loading = False
                if (frame := self._next_frame(index, loaded)) is None:
                    break
                if frame.shot is not None or not self._retry:
                    counted += 1
                with self._change:
                    self._waiting.append(frame)
                    self._change.notify_all()
        except BaseException as error:  # Raised again where the frames are read.
            self._failure = error
        finally:
            self.stop()

    def _next_frame(self, index: int, measurements: int) -> Frame | None:
        start, shot, error = time.perf_counter(), None, None
        try:
            if (shot := self.bench.capture()) is None:
                return None
        except SpoiltCapture as spoilt:
            error = str(spoilt)
        end = time.perf_counter()
        recorded = None if shot is None else self._write(shot)
        return Frame(
            index, end, shot, recorded, error=error, measurements=measurements, duration=end - start
        )

    def _write(self, shot: Shot) -> tuple[Path, int] | None:
        if (recorder := self.recorder) is None:
            return None
        try:
            return recorder.write(shot, self.bench.profile)
        except SpiliftError:
            if self._must_record:
                raise
            return None

    def stop(self) -> None:
        """End the frames after the capture in flight. Any thread may call this."""
        with self._change:
            self._ended = True
            self._change.notify_all()

    def __iter__(self) -> Iterator[Frame]:
        if self._thread.ident is None:
            self._thread.start()
        # One group of frames is checked while the model, which needs no Python, has earlier ones.
        while (frames := self._take(wait=not self._pending)) or self._pending:
            for segmenter, group in itertools.groupby(map(self._checked, frames), itemgetter(1)):
                self._pending.append(self._pool.submit(_predicted, segmenter, list(group)))
            left_running = _PREDICTORS if frames else 0
            while len(self._pending) > left_running:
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
        try:
            # The rate may have changed since, but `predict` will read all that was recorded.
            segmenter = self._segmenter_for(frame.measurements)
            frame = replace(frame, capture=(capture := frame.shot.corrected(self.bench.profile)))
            return frame, segmenter, segmenter.check(capture)
        except SpiliftError as refusal:
            return replace(frame, error=str(refusal)), None, None

    def _segmenter_for(self, count: int) -> Segmenter:
        if self._segmenter is None or self._segmenter[0] != count:
            profile, certain = self.bench.profile, self.bench.knows_patterns
            # At the full rate nothing is cut off, since a replayed file may hold more.
            most = None if count == self.model.acquisition.measurements else count
            self._segmenter = count, Segmenter(self.model, profile, most, certain=certain)
        return self._segmenter[1]

    def close(self, timeout: float | None = None) -> None:
        """Give the capture in flight `timeout` seconds, then close the recording and the bench."""
        try:
            self.stop()
            if self._thread.is_alive():
                self._thread.join(timeout)
            self._pool.shutdown()
            if self.recorder is not None:
                self.recorder.close()
        finally:
            self.bench.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
