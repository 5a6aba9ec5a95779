"""A real window under Xvfb, with nothing faked inside spilift."""

import os
import runpy
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from support import digit, iou

import spilift
from spilift import Acquisition, Feed, SpiliftError, open_bench
from spilift.bench import Frames, SpoiltCapture
from spilift.bench.screen import ScreenModulator, packed

pytestmark = [
    pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb and Mesa"),
    pytest.mark.xdist_group("screen"),
]
PHOTODIODE = Path(__file__).with_name("photodiode.py")
WIDTH, HEIGHT = 160, 132


@contextmanager
def running(*command):
    """The first line that a process prints. It is ended afterwards."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@pytest.fixture
def framebuffer(tmp_path, monkeypatch):
    options = f"-displayfd 1 -nolisten tcp -nocursor -noreset -screen 0 {WIDTH}x{HEIGHT}x24"
    with running("Xvfb", *options.split(), "-fbdir", tmp_path) as number:
        monkeypatch.setenv("DISPLAY", f":{number}")
        yield tmp_path / "Xvfb_screen0"


def test_a_window_and_a_serial_photodiode_give_the_mask_of_the_simulation(framebuffer, tmp_path):
    model, reflected = spilift.load("digits"), np.pad(digit(), [(2, 2), (16, 16)])
    np.save(tmp_path / "scene.npy", reflected)
    with (
        running(sys.executable, PHOTODIODE, framebuffer, tmp_path / "scene.npy") as port,
        open_bench("screen+serial", port=port) as bench,
    ):
        # A busy machine drops frames. That must be noticed, and slower frames then get through.
        for microseconds in (50_000, 100_000, 100_000, 200_000, 400_000, 400_000):
            joined = type(bench)(bench.modulator, bench.detector, microseconds)
            joined.close = lambda: None
            with Feed(model, joined, 16, count=1) as feed:
                (frame,) = feed
            print(microseconds, frame.error)
            if frame.shot is not None:
                break
    assert frame.error is None
    direct = model.acquisition.measure(digit())[:16]
    np.testing.assert_allclose(frame.capture.values, 900 * direct / digit().sum(), atol=5)
    assert iou(frame.result.mask, model.predict(direct)) > 0.97
    assert 0 < joined.delay < joined.seconds


def test_bit_planes_reach_the_screen_bit_for_bit(framebuffer):
    pixels = runpy.run_path(PHOTODIODE)["screen_in"](framebuffer)
    with closing(ScreenModulator()) as screen:
        frames = Frames(Acquisition.named("fourier", (20, 31), 12), screen.dmd)
        # Xvfb has no refresh to lock to, so the one picture is held for long instead.
        screen._planes, screen._hold = 24, 6000
        screen.upload(frames)
        screen.start()
        deadline = time.monotonic() + 30
        while not np.array_equal(pixels, expected := packed(frames)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert expected.shape == (HEIGHT, WIDTH, 3)
    assert len(np.unique(expected)) > 50


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_a_stall_spoils_the_capture_and_a_closed_window_ends_the_bench(framebuffer):
    import signal

    with closing(ScreenModulator()) as screen:
        screen.upload(Frames(Acquisition.named("zigzag", 16, 15), screen.dmd))
        assert screen.set_frame_time(0.05) == pytest.approx(3 / 60)
        pixels = runpy.run_path(PHOTODIODE)["screen_in"](framebuffer)
        screen.start()
        deadline = time.monotonic() + 30
        while not pixels.any() and time.monotonic() < deadline:
            time.sleep(0.005)
        screen._window.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
        screen._window.send_signal(signal.SIGCONT)
        with pytest.raises(SpoiltCapture, match="dropped"):
            screen.wait()
        screen._window.terminate()
        screen.start()
        with pytest.raises(SpiliftError, match="window was closed"):
            screen.wait()


def test_what_a_screen_cannot_do_is_refused(framebuffer, monkeypatch):
    with pytest.raises(SpiliftError, match=rf"no screen 2.*1 \({WIDTH}x{HEIGHT}\)"):
        ScreenModulator(screen=2)
    with pytest.raises(SpiliftError, match="vertical sync"):
        ScreenModulator(planes=24)
    monkeypatch.delenv("DISPLAY")
    with pytest.raises(SpiliftError, match="desktop session"):
        ScreenModulator()
