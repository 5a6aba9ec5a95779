"""A ViALUX DMD through ALP4lib. Tested over a fake of its native library, not on hardware."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from itertools import islice
from typing import Any

import numpy as np

from spilift.bench.frames import Dmd, Frames
from spilift.bench.parts import Modulator
from spilift.errors import SpiliftError, import_extra

_FRAMES_AN_UPLOAD = 64
_PACKED_WIDTH = 1024
"""Other DMDs pad their packed rows in their own ways, so they get a byte for each mirror."""

_CABLE = "Check its power and cable, and close other programs that use it."
_RESTART = "Switch the DMD off and on again."
_DRIVER = "Update ViALUX's driver, and switch the DMD off and on again."
_SETTINGS = "Check picture_time, and that --set version names the ALP version of this DMD."
_REMEDIES = {
    **dict.fromkeys((1001, 1004, 1011, 1012), _CABLE),
    **dict.fromkeys((1005, 1021), _SETTINGS),
    **dict.fromkeys((1014, 1019), _DRIVER),
    1007: "Its memory cannot hold all these frames. Show fewer with --measurements.",
}
_UNLISTED = {1021: "It is not set up for this request."}
"""The meaning of codes in ViALUX's alp.h for which ALP4lib has no text. 1999 has none."""


class AlpModulator(Modulator):
    """`version` is ALP's, and `library` the folder that holds it."""

    has_synch = True

    def __init__(self, version: str = "4.3", library: str | None = None) -> None:
        self._alp = import_extra("ALP4", "alp", "The alp modulator")
        self._sequence = ExitStack()
        with self._explained():
            self._device = self._open(version, library)
        self._held = ExitStack()
        self._held.callback(self._device.Free)
        self._held.push(self._sequence)
        self._held.callback(self._device.Halt)
        self.dmd = Dmd(self._device.nSizeX, self._device.nSizeY)

    def _open(self, version: str, library: str | None) -> Any:
        with redirect_stdout(sys.stderr):  # ALP4lib prints as it goes.
            try:
                device = self._alp.ALP4(version, library)
            except (OSError, ValueError) as error:
                raise SpiliftError(
                    f"ViALUX's ALP-{version} library cannot be loaded ({error}). Install it, or "
                    "name yours with --set version=4.2 and --set library=FOLDER."
                ) from error
            device.Initialize()
        return device

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._alp.ALPError as error:
            # The exception keeps the code's text, but not the code.
            codes = {text: code for code, text in self._alp.ALP_ERRORS.items()}
            raise _refusal(codes[str(error)], str(error)) from error
        except KeyError as error:
            # ALP4lib fails while it looks up the text of a code that is newer than itself.
            if not isinstance(code := error.args[0], int):
                raise
            raise _refusal(code, _UNLISTED.get(code, "It gives no reason.")) from error

    def upload(self, frames: Frames) -> None:
        device, alp = self._device, self._alp
        is_packed = self.dmd.width == _PACKED_WIDTH
        with self._explained():
            device.Halt()
            self._sequence.close()
            self._sequence.callback(device.FreeSeq, device.SeqAlloc(len(frames), bitDepth=1))
            device.SeqControl(alp.ALP_BIN_MODE, alp.ALP_BIN_UNINTERRUPTED)
            if is_packed:
                device.SeqControl(alp.ALP_DATA_FORMAT, alp.ALP_DATA_BINARY_TOPDOWN)
            pictures = iter(frames)
            for first in range(0, len(frames), _FRAMES_AN_UPLOAD):
                on = np.stack(list(islice(pictures, _FRAMES_AN_UPLOAD)))
                data = np.packbits(on, axis=2) if is_packed else on * np.uint8(255)
                # Flat, since SeqPut hands over the memory as it lies.
                device.SeqPut(data.ravel(), PicOffset=first, PicLoad=len(on))
            self.shortest_frame = device.SeqInquire(alp.ALP_MIN_PICTURE_TIME) / 1e6

    def set_frame_time(self, seconds: float) -> float:
        microseconds = math.ceil(round(1e6 * seconds, 3))
        with self._explained():
            # By default the pulse would last the whole frame, and the synch would have no edges.
            self._device.SetTiming(pictureTime=microseconds, synchPulseWidth=microseconds // 2)
        return microseconds / 1e6

    def start(self) -> None:
        with self._explained():
            self._device.Run(loop=False)

    def wait(self) -> None:
        with self._explained():
            self._device.Wait()

    def close(self) -> None:
        with self._explained():
            self._held.close()


def _refusal(code: int, meaning: str) -> SpiliftError:
    remedy = _REMEDIES.get(code, _RESTART)
    return SpiliftError(f"The DMD reports error {code}: {meaning.rstrip('.')}. {remedy}")
