"""A photodiode on a microcontroller that prints its samples. Tested over a pseudo-terminal."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from spilift.bench.interface import SpoiltCapture
from spilift.bench.parts import Detector
from spilift.errors import SpiliftError, import_extra

_NUMBER = rb"([-+]?\d{1,20}(?:\.\d{1,20})?(?:[eE][-+]?\d{1,2})?)"
_LINE = re.compile(rb"\s*(?:" + _NUMBER + rb"[,;\t ]+)?" + _NUMBER + rb"\s*")
_LONGEST_LINE = 256
_POLL_SECONDS = 0.05
_BOOT_SECONDS, _SILENT_SECONDS = 5, 2
"""Opening the port restarts many boards."""
_TIMING_SECONDS, _FEWEST_LINES = 1.0, 8
_COUNTER_RANGE = 2**32
"""Arduino's microseconds start again from 0 after 71 minutes."""
_SLOWEST_CLOCK = 10
"""Times that pass more slowly than ours by this factor are not microseconds."""
_LONGEST_GAP = 0.25
"""Of a frame. Across such a gap, no frame's light reaches the window of the next."""
_FORMAT = "Each line must be MICROSECONDS,LEVEL or LEVEL alone, and baud must be the sketch's."

_Sample = tuple[float | None, float]
"""The microseconds, if the line has them, and the level."""


class SerialDetector(Detector):
    """Reads lines of `microseconds,level`, or of evenly paced levels alone.

    Without `sample_rate`, the rate is measured when the port is opened.
    """

    latency = 0.1

    def __init__(
        self,
        port: str | None = None,
        baud: PositiveInt = 115_200,
        sample_rate: PositiveFloat | None = None,
        full_scale: PositiveFloat | None = None,
    ) -> None:
        serial = import_extra("serial", "serial", "The serial detector")
        if port is None:
            raise SpiliftError(f"Name the microcontroller's port with --set port=PORT. {_ports()}")
        try:
            self._port = serial.Serial(port, baud, timeout=_POLL_SECONDS, exclusive=True)
        except (OSError, ValueError) as error:
            raise SpiliftError(
                f"The port {port} cannot be opened ({error}). Close any serial monitor; on Linux, "
                f"join the group dialout. {_ports()}"
            ) from error
        self.full_scale = full_scale
        self._lines: SimpleQueue[tuple[float, bytes]] | None = SimpleQueue()
        self._closing = threading.Event()
        # The port is drained all the time, or old samples would pile up between captures.
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()
        try:
            measured = self._measure_rate()
        except BaseException:
            self.close()
            raise
        self.sample_rate = sample_rate or measured
        self.stop()

    def _listen(self) -> None:
        unfinished = b""
        # A port that is lost ends the thread, and whoever waits for a line reports that.
        with suppress(OSError):
            while not self._closing.is_set():
                data = unfinished + self._port.read(self._port.in_waiting or 1)
                *whole, unfinished = data.split(b"\n")
                if len(unfinished) > _LONGEST_LINE:
                    whole, unfinished = [*whole, unfinished], b""
                if (lines := self._lines) is not None:
                    for line in filter(bytes.strip, whole):
                        lines.put((time.perf_counter(), line))

    def _arrivals(self, patience: float) -> Iterator[tuple[float, bytes]]:
        """Each line with the time at which it came."""
        lines, waited = self._lines, 0.0
        assert lines is not None
        while waited < patience and self._thread.is_alive():
            try:
                yield lines.get(timeout=_POLL_SECONDS)
                waited = 0
            except Empty:
                waited += _POLL_SECONDS
        if not self._thread.is_alive():
            raise SpiliftError(f"The port {self._port.name} was lost. Check its cable.")
        raise SpiliftError(
            f"No line came from {self._port.name} in {patience} seconds. Check that the sketch "
            f"runs. {_FORMAT}"
        )

    def _measure_rate(self) -> float:
        """From the latest run of like lines. A greeting or half a line may come before it."""
        run: list[tuple[float, float | None]] = []
        deadline = time.perf_counter() + _BOOT_SECONDS + _TIMING_SECONDS
        for arrival, line in self._arrivals(_BOOT_SECONDS):
            sample = _parse(line)
            if sample is None or (run and not _follows(sample[0], run[-1][1])):
                run = []
                if arrival > deadline:
                    raise SpiliftError(f"{self._port.name} sends {line[:40]!r}. {_FORMAT}")
                continue
            run.append((arrival, sample[0]))
            if len(run) >= _FEWEST_LINES and run[-_FEWEST_LINES][0] - run[0][0] >= _TIMING_SECONDS:
                break
        self._is_stamped = run[0][1] is not None
        if self._is_stamped:
            intervals = np.diff(np.array([stamp for _, stamp in run])) % _COUNTER_RANGE / 1e6
            if intervals.sum() < (run[-1][0] - run[0][0]) / _SLOWEST_CLOCK:
                raise SpiliftError(f"The times from {self._port.name} run too slowly. {_FORMAT}")
            return float(1 / np.median(intervals))
        # Lines come in bursts, the first of which may hold old ones.
        arrivals = [arrival for arrival, _ in run if arrival - run[0][0] > _TIMING_SECONDS / 10]
        return float(np.polyfit(np.array(arrivals) - run[0][0], np.arange(len(arrivals)), 1)[0])

    def prepare(self, seconds: float, frame_time: float) -> None:
        self._seconds, self._frame_time = seconds, frame_time

    def start(self) -> None:
        self._lines = SimpleQueue()

    def read(self) -> tuple[np.ndarray, None]:
        times: list[float] = []
        levels: list[float] = []
        last: float | None = None
        # A board's clock may run fast, so its seconds alone could end the recording too early.
        end = time.perf_counter() + self._seconds
        for arrival, line in self._arrivals(_SILENT_SECONDS):
            sample = _parse(line)
            if sample is None or (sample[0] is not None) != self._is_stamped:
                if self._is_stamped and arrival < end + _SILENT_SECONDS:
                    continue  # The times on either side bridge it.
                raise SpoiltCapture(f"{self._port.name} sent the damaged line {line[:40]!r}.")
            stamp, level = sample
            times.append(times[-1] + self._interval(stamp, last) if times else 0)
            levels.append(level)
            last = stamp
            if times[-1] >= self._seconds and arrival >= end:
                break
        return np.interp(np.arange(0, times[-1], 1 / self.sample_rate), times, levels), None

    def _interval(self, stamp: float | None, last: float | None) -> float:
        if stamp is None or last is None:
            return 1 / self.sample_rate
        seconds = (stamp - last) % _COUNTER_RANGE / 1e6
        if not 0 < seconds <= max(_LONGEST_GAP * self._frame_time, 1.5 / self.sample_rate):
            raise SpoiltCapture(
                f"The times from {self._port.name} jump from {last:.0f} to {stamp:.0f} "
                "microseconds, so samples were lost. Raise baud or picture_time."
            )
        return seconds

    def stop(self) -> None:
        self._lines = None

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._port.close()


def _parse(line: bytes) -> _Sample | None:
    if (found := _LINE.fullmatch(line)) is None:
        return None
    stamp, level = found.groups()
    return None if stamp is None else float(stamp), float(level)


def _follows(stamp: float | None, last: float | None) -> bool:
    """Whether two lines are of one kind, and any times in them move forward."""
    if stamp is None or last is None:
        return stamp is last
    return 0 < (stamp - last) % _COUNTER_RANGE < 1e6 * _TIMING_SECONDS


def _ports() -> str:
    from serial.tools.list_ports import comports

    found = [f"{port.device} ({port.description})" for port in comports()]
    return f"Ports: {'; '.join(found) or 'none'}."
