"""A ViALUX DMD through ALP4lib, and a photodiode on an NI DAQ through nidaqmx.

Tested over fakes of both native libraries. It has not run on hardware.
"""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from itertools import islice
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from spilift.bench.frames import Dmd, Frames
from spilift.bench.interface import TraceBench
from spilift.captures import Profile
from spilift.errors import SpiliftError, import_extra
from spilift.optics import Acquisition

_FEWEST_SAMPLES, _USUAL_SAMPLES = 4, 8
_FRAMES_AN_UPLOAD = 64
_PACKED_WIDTH = 1024
"""Other DMDs pad their packed rows in their own ways, so they get a byte for each mirror."""
_CLOCK_TOLERANCE = 1.002


class AlpBench(TraceBench):
    """docs/live.md has the wiring and each option."""

    def __init__(
        self,
        photodiode: str = "Dev1/ai0",
        synch: str = "Dev1/ai1",
        trigger: str | None = None,
        terminal: Literal["DEFAULT", "RSE", "NRSE", "DIFF", "PSEUDO_DIFF"] = "DEFAULT",
        volts: PositiveFloat = 10,
        sample_rate: PositiveFloat = 200_000,
        picture_time: PositiveInt | None = None,
        margin: NonNegativeFloat = 0.02,
        version: str = "4.3",
        library: str | None = None,
        profile: Profile | None = None,
    ) -> None:
        self._alp = import_extra("ALP4", "alp", "The alp bench")
        self._ni = import_extra("nidaqmx", "alp", "The alp bench")
        self._sample_rate, self._picture_time, self.full_scale = sample_rate, picture_time, volts
        self._margin = 0 if trigger else margin
        # The frames are turned in advance, which works for any patterns.
        given = profile or Profile()
        self._orientation = given.orientation
        self.profile = replace(given, transpose=False, flip=None, turn=0)
        self._sequence = ExitStack()
        with ExitStack() as held, self._explained():
            self._task = held.enter_context(self._ni.Task())
            wiring = self._ni.constants.TerminalConfiguration[terminal]
            for channel, reach in ((photodiode, volts), (synch, 5)):
                self._task.ai_channels.add_ai_voltage_chan(channel, "", wiring, -reach, reach)
            if trigger:
                self._task.triggers.start_trigger.cfg_dig_edge_start_trig(trigger)
            self._dmd = self._open_dmd(version, library)
            held.callback(self._dmd.Free)
            held.push(self._sequence)
            held.callback(self._dmd.Halt)
            self._held = held.pop_all()

    def _open_dmd(self, version: str, library: str | None) -> Any:
        with redirect_stdout(sys.stderr):  # ALP4lib prints as it goes.
            try:
                dmd = self._alp.ALP4(version, library)
            except (OSError, ValueError) as error:
                raise SpiliftError(
                    f"ViALUX's ALP-{version} library cannot be loaded ({error}). Install it, or "
                    "name yours with --set version=4.2 and --set library=FOLDER."
                ) from error
            dmd.Initialize()
        return dmd

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._ni.errors.DaqNotFoundError as error:
            raise SpiliftError(
                "The NI-DAQmx driver is not installed. Run: python -m nidaqmx installdriver"
            ) from error
        except self._ni.errors.Error as error:
            raise SpiliftError(
                f"The DAQ reports: {error}\nCheck the channels, trigger and sample_rate."
            ) from error
        except self._alp.ALPError as error:
            raise SpiliftError(
                f"The DMD reports: {error} Check its power and cable, and close other programs "
                "that use it."
            ) from error

    def upload(self, acquisition: Acquisition) -> None:
        dmd, alp = self._dmd, self._alp
        frames = Frames(acquisition, Dmd(dmd.nSizeX, dmd.nSizeY), self._orientation)
        is_packed = dmd.nSizeX == _PACKED_WIDTH
        with self._explained():
            dmd.Halt()
            self._sequence.close()
            self._sequence.callback(dmd.FreeSeq, dmd.SeqAlloc(len(frames), bitDepth=1))
            dmd.SeqControl(alp.ALP_BIN_MODE, alp.ALP_BIN_UNINTERRUPTED)
            if is_packed:
                dmd.SeqControl(alp.ALP_DATA_FORMAT, alp.ALP_DATA_BINARY_TOPDOWN)
            pictures = iter(frames)
            for first in range(0, len(frames), _FRAMES_AN_UPLOAD):
                on = np.stack(list(islice(pictures, _FRAMES_AN_UPLOAD)))
                data = np.packbits(on, axis=2) if is_packed else on * np.uint8(255)
                # Flat, since SeqPut hands over the memory as it lies.
                dmd.SeqPut(data.ravel(), PicOffset=first, PicLoad=len(on))
            self._set_timing(len(frames))

    def _set_timing(self, frames: int) -> None:
        shortest = self._dmd.SeqInquire(self._alp.ALP_MIN_PICTURE_TIME)
        usual = max(shortest, math.ceil(1e6 * _USUAL_SAMPLES / self._sample_rate))
        least = max(shortest, math.ceil(1e6 * _FEWEST_SAMPLES / self._sample_rate))
        if (microseconds := self._picture_time or usual) < least:
            raise SpiliftError(
                f"This DMD and sample_rate need a picture_time of at least {least} microseconds."
            )
        # By default the pulse would last the whole frame, and the synch would have no edges.
        self._dmd.SetTiming(pictureTime=microseconds, synchPulseWidth=microseconds // 2)
        self._seconds = (frames + 2) * microseconds * 1e-6 * _CLOCK_TOLERANCE + self._margin
        self._samples = math.ceil(self._seconds * self._sample_rate)
        self._task.timing.cfg_samp_clk_timing(self._sample_rate, samps_per_chan=self._samples)
        # Committed once, the task starts and stops quickly.
        self._task.control(self._ni.constants.TaskMode.TASK_COMMIT)

    def trace(self) -> tuple[np.ndarray, np.ndarray]:
        from nidaqmx.stream_readers import AnalogMultiChannelReader

        samples = np.empty((2, self._samples))
        with self._explained():
            reader = AnalogMultiChannelReader(self._task.in_stream)
            self._task.start()
            try:
                self._dmd.Run(loop=False)
                reader.read_many_sample(samples, self._samples, timeout=self._seconds + 2)
                self._dmd.Wait()
            finally:
                self._task.stop()
        return samples[0], samples[1]

    def close(self) -> None:
        with self._explained():
            self._held.close()
