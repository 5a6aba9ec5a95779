"""A real window under Xvfb, with nothing faked inside spilift."""

import runpy
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import digit, iou

import spilift
from spilift import Acquisition, SpiliftError
from spilift.bench import Frames, SpoiltCapture
from spilift.bench.screen import ScreenModulator, packed
from spilift.cli import main

pytestmark = [
    pytest.mark.skipif(
        not (shutil.which("Xvfb") and find_library("GL")), reason="needs Xvfb and Mesa"
    ),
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


def run(*words):
    with pytest.raises(SystemExit) as stop:
        main([str(word) for word in words])
    return stop.value.code


def test_a_window_and_a_serial_photodiode_give_the_mask_of_the_simulation(framebuffer, tmp_path):
    model, recording = spilift.load("digits"), tmp_path / "first.csv"
    np.save(tmp_path / "scene.npy", np.pad(digit(), [(2, 2), (16, 16)]))
    with running(sys.executable, PHOTODIODE, framebuffer, tmp_path / "scene.npy") as port:
        # A busy machine drops frames. That must be noticed, and slower frames then get through.
        for microseconds in (66_667, 100_000, 200_000, 400_000, 800_000):
            bench = f"--modulator screen --detector serial --set picture_time={microseconds}"
            words = [*bench.split(), "--set", f"port={port}", "--measurements", 16]
            if run("acquire", "digits", *words, "--out", recording) == 0:
                break
    direct, levels = model.acquisition.measure(digit())[:16], np.loadtxt(recording, delimiter=",")
    np.testing.assert_allclose(levels[::2] - levels[1::2], 900 * direct / digit().sum(), atol=5)
    assert run("predict", "digits", recording, "--out", tmp_path / "masks") == 0
    mask = np.asarray(Image.open(tmp_path / "masks" / "first.png"))
    assert iou(mask, model.predict(direct)) > 0.97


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


def test_a_stall_spoils_the_capture_and_a_closed_window_ends_the_bench(framebuffer):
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
