"""Any projector, monitor or DMD on a video output. Tested on a virtual screen, not on hardware.

The window has a process of its own (window.py). There it has a main thread, which macOS demands,
and no prediction can hold Python's lock while a refresh passes.
"""

import logging
import pickle
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt

from spilift.bench.frames import DMDS, Dmd, Frames
from spilift.bench.interface import SpoiltCapture
from spilift.bench.parts import Modulator
from spilift.errors import SpiliftError, import_extra

log = logging.getLogger(__name__)

PLANES = 24
_CHANNELS = (1, 0, 2)
"""TI numbers the planes G0 to G7, R0 to R7, B0 to B7."""
_SETTLING_REFRESHES = 3
"""One to draw a frame from top to bottom, one for liquid crystals to turn, and one to measure."""
_RATE_TOLERANCE = 0.98
"""So that 16,667 microseconds also name one refresh at 59.94 Hz."""


def packed(frames: Iterable[np.ndarray]) -> np.ndarray:
    """Up to 24 (H, W) boolean frames as the bit planes of one (H, W, 3) RGB picture."""
    given = np.stack(list(frames), axis=-1)
    planes = np.pad(given, [(0, 0), (0, 0), (0, PLANES - given.shape[-1])])
    return np.ascontiguousarray(np.packbits(planes, axis=-1, bitorder="little")[..., _CHANNELS])


def plane(picture: np.ndarray, index: int) -> np.ndarray:
    """One of a packed picture's planes, as a black and white (H, W, 4) RGBA picture."""
    on = picture[..., _CHANNELS[index // 8]] >> index % 8 & 1
    # Four bytes at once are several times faster than three, and a refresh is short.
    return (on[..., None] * np.uint32(0xFFFFFFFF)).view(np.uint8)


class ScreenModulator(Modulator):
    """Fills screen number `screen`, counted from 1; by default the last but the main one.

    With `planes=24`, each video frame carries 24 frames, for a LightCrafter in video pattern mode.
    `diamond` says whether the mirrors lie as a DLP4500's do; by default, on 912x1140 pixels.
    """

    latency = 0.5

    def __init__(
        self,
        screen: PositiveInt | None = None,
        planes: Annotated[int, Field(ge=1, le=PLANES)] = 1,
        diamond: bool | None = None,
    ) -> None:
        import_extra("pyglet", "screen", "The screen modulator")
        self._planes, self._hold = planes, 1
        command = [sys.executable, "-P", "-m", "spilift.bench.window"]
        self._window = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            self._send("open", screen)
            (width, height), self._refresh, is_locked = self._answer()
            self._check_lock(is_locked)
        except BaseException:
            self.close()
            raise
        self.dmd = Dmd(width, height, bool(diamond))
        if diamond is None and Dmd(width, height, diamond=True) == DMDS["dlp4500"]:
            self.dmd = DMDS["dlp4500"]
            log.warning("This screen has a DLP4500's size, so its mirrors are taken as diamonds.")
        self.shortest_frame = _RATE_TOLERANCE * self._refresh / planes
        self.usual_frame = _SETTLING_REFRESHES * self._refresh

    def _check_lock(self, is_locked: bool) -> None:
        if is_locked:
            return
        cause = "The graphics driver does not wait for this screen's refresh"
        if self._planes > 1:
            raise SpiliftError(f"{cause}, which bit planes need. Turn vertical sync on.")
        log.warning("%s, so frames are paced by the computer's clock.", cause)

    def _send(self, *request: object) -> None:
        assert self._window.stdin is not None
        # If the window has gone, the missing answer says so.
        with suppress(OSError, ValueError):
            pickle.dump(request, self._window.stdin)
            self._window.stdin.flush()

    def _answer(self) -> Any:
        assert self._window.stdout is not None
        try:
            answer = pickle.load(self._window.stdout)
        except EOFError, ValueError:
            raise SpiliftError("The patterns' window was closed. Start the bench again.") from None
        if isinstance(answer, str):
            raise SpiliftError(answer)
        return answer

    def upload(self, frames: Frames) -> None:
        cells = frames.cells()
        together = PLANES if self._planes == 1 else self._planes
        pictures = [packed(islice(cells, together)) for _ in range(0, len(frames), together)]
        count = len(frames) if self._planes == 1 else None
        self._send("load", pictures, count, frames.corner, frames.span)
        self._answer()

    def set_frame_time(self, seconds: float) -> float:
        if self._planes > 1:
            return self._refresh / self._planes
        self._hold = max(1, round(seconds / self._refresh))
        return self._hold * self._refresh

    def start(self) -> None:
        self._send("play", self._hold)

    def wait(self) -> None:
        if dropped := self._answer():
            raise SpoiltCapture(
                f"The screen dropped {dropped} of its frames. Close busy programs, or raise "
                "picture_time."
            )

    def close(self) -> None:
        self._window.kill()
        # With this, the pipes are closed and the process is awaited.
        with suppress(OSError), self._window:
            pass
