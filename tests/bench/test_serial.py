"""The serial detector, on a pseudo-terminal that a thread writes to as a board would."""

import itertools
import os
import threading
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import numpy as np
import pytest

from spilift import SpiliftError
from spilift.bench import SpoiltCapture, serial
from spilift.bench.serial import SerialDetector

tty = pytest.importorskip("tty", reason="needs pseudo-terminals")
RATE = 500


@pytest.fixture
def board(monkeypatch):
    """Sends `board.line(k)` for k = 0, 1, ... at RATE, in bursts that end amid lines."""
    monkeypatch.setattr(serial, "_TIMING_SECONDS", 0.4)
    near, far = os.openpty()
    tty.setraw(far)
    os.set_blocking(near, False)
    board = SimpleNamespace(port=os.ttyname(far), line=lambda k: b"", is_plugged=True)

    def send():
        start, sent, unsent = time.perf_counter(), 0, b""
        while board.is_plugged:
            due = int((time.perf_counter() - start) * RATE)
            unsent += b"".join(map(board.line, range(sent, sent := due)))
            with suppress(BlockingIOError):
                unsent = unsent[os.write(near, unsent[:-2]) :]
            time.sleep(0.01)
        os.close(near)

    (thread := threading.Thread(target=send)).start()
    yield board
    board.is_plugged = False
    thread.join()
    os.close(far)


def record(detector, seconds=0.2):
    detector.prepare(seconds, 0.04)
    detector.start()
    try:
        return detector.read()[0]
    finally:
        detector.stop()


def test_plain_levels_come_fresh_and_whole_at_a_measured_rate(board):
    board.line = lambda k: b"%d\r\n" % k
    with closing(SerialDetector(board.port)) as detector:
        assert detector.sample_rate == pytest.approx(RATE, rel=0.3)
        first = record(detector)
        time.sleep(0.5)
        second = record(detector)
    np.testing.assert_allclose(np.diff(first), 1, atol=1e-6)
    assert second[0] > first[-1] + 0.1 * RATE


def test_times_bridge_a_greeting_damaged_lines_and_the_counters_overflow(board):
    counter = itertools.count()

    def line(_):
        k = next(counter)
        if k < 100:
            return b"Ready \xff\xfe\n"
        if k > 400 and k % 40 == 0:
            return b"12\x00#\n"
        # The counter overflows at k = 600, and the light grows evenly with time.
        return b"%d\t%.1f\n" % ((2**32 - 1_200_000 + 2000 * k) % 2**32, k / 2)

    board.line = line
    with closing(SerialDetector(board.port)) as detector:
        assert detector.sample_rate == pytest.approx(RATE)
        levels = record(detector, 1.0)
    np.testing.assert_allclose(np.diff(levels), 0.5, atol=1e-6)
    assert levels[0] < 300 < levels[-1]


@pytest.mark.parametrize(
    ("usual", "then", "cause"),
    [
        (lambda k: b"%d,7\n" % (2000 * k), lambda k: b"%d,7\n" % (50_000 * k), "were lost"),
        (lambda k: b"7\n", lambda k: b"7?\n", "damaged line"),
    ],
)
def test_lost_samples_spoil_one_capture(board, usual, then, cause):
    board.line = usual
    with closing(SerialDetector(board.port)) as detector:
        board.line = then
        with pytest.raises(SpoiltCapture, match=cause):
            record(detector, 2)
        board.line = usual
        time.sleep(0.3)
        assert set(record(detector)) == {7}


@pytest.mark.parametrize("ending", ["unplugged", "closed"])
def test_a_waiting_capture_ends_with_the_port(board, ending):
    board.line = lambda k: b"7\n"
    with closing(SerialDetector(board.port)) as detector:
        endings = {"unplugged": lambda: setattr(board, "is_plugged", False)}
        threading.Timer(0.1, endings.get(ending, detector.close)).start()
        with pytest.raises(SpiliftError, match="cable"):
            record(detector, 60)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [(b"", "No line"), (b"\xf8\x80" * 9, "baud"), (b"512,0\n", "MICROSECONDS"), (b"v=3\n", "v=3")],
)
def test_a_board_that_sends_something_else_is_named(board, monkeypatch, sent, cause):
    monkeypatch.setattr(serial, "_BOOT_SECONDS", 0.2)
    board.line = lambda k: sent
    with pytest.raises(SpiliftError, match=cause):
        SerialDetector(board.port)


def test_milliseconds_are_not_taken_for_microseconds(board):
    board.line = lambda k: b"%d,7\n" % (2 * k)
    with pytest.raises(SpiliftError, match="too slowly"):
        SerialDetector(board.port)


def test_a_missing_port_lists_those_there_are(tmp_path):
    for port in (None, str(tmp_path / "ttyACM0")):
        with pytest.raises(SpiliftError, match="Ports: "):
            SerialDetector(port)
