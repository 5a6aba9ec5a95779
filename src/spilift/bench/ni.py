"""A photodiode on an NI DAQ through nidaqmx. Tested over a fake of the driver, not on hardware."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat

from spilift.bench.parts import Detector
from spilift.errors import SpiliftError, import_extra

_SYNCH_VOLTS = 5
_SPARE_SECONDS = 2


class NiDetector(Detector):
    """Records in finite tasks. An empty `synch` leaves that channel out."""

    def __init__(
        self,
        photodiode: str = "Dev1/ai0",
        synch: str = "Dev1/ai1",
        trigger: str | None = None,
        terminal: Literal["DEFAULT", "RSE", "NRSE", "DIFF", "PSEUDO_DIFF"] | None = None,
        volts: PositiveFloat = 10,
        sample_rate: PositiveFloat = 200_000,
    ) -> None:
        self._ni = import_extra("nidaqmx", "alp", "The ni detector")
        self.has_synch, self.is_triggered, self.full_scale = bool(synch), bool(trigger), volts
        self._asked_rate, self._samples = sample_rate, 0
        channels = [(photodiode, volts), (synch, _SYNCH_VOLTS)] if synch else [(photodiode, volts)]
        with ExitStack() as held, self._explained():
            self._task = held.enter_context(self._ni.Task())
            for channel, reach in channels:
                wiring = self._wiring(channel, terminal)
                self._task.ai_channels.add_ai_voltage_chan(channel, "", wiring, -reach, reach)
            if trigger:
                self._task.triggers.start_trigger.cfg_dig_edge_start_trig(trigger)
            self._task.timing.cfg_samp_clk_timing(sample_rate)
            # A card gives only its timebase divided by a whole number.
            self.sample_rate = self._task.timing.samp_clk_rate
            self._held = held.pop_all()

    def _wiring(self, channel: str, terminal: str | None) -> Any:
        """Against ground where the card can. Most cards' own default is differential."""
        from nidaqmx.system import PhysicalChannel

        modes = self._ni.constants.TerminalConfiguration
        if terminal is not None:
            return modes[terminal]
        return modes.RSE if modes.RSE in PhysicalChannel(channel).ai_term_cfgs else modes.DEFAULT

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

    def prepare(self, seconds: float, frame_time: float) -> None:
        if (samples := math.ceil(seconds * self.sample_rate)) == self._samples:
            return
        with self._explained():
            # The true rate, if asked for in its turn, could be rounded on to the next divisor.
            self._task.timing.cfg_samp_clk_timing(self._asked_rate, samps_per_chan=samples)
            # Committed once, the task starts and stops quickly.
            self._task.control(self._ni.constants.TaskMode.TASK_COMMIT)
        self._samples = samples

    def start(self) -> None:
        with self._explained():
            self._task.start()

    def read(self) -> tuple[np.ndarray, np.ndarray | None]:
        from nidaqmx.stream_readers import AnalogMultiChannelReader

        samples = np.empty((2 if self.has_synch else 1, self._samples))
        patience = self._samples / self.sample_rate + _SPARE_SECONDS
        with self._explained():
            reader = AnalogMultiChannelReader(self._task.in_stream)
            reader.read_many_sample(samples, self._samples, timeout=patience)
        return samples[0], samples[1] if self.has_synch else None

    def stop(self) -> None:
        with self._explained():
            self._task.stop()

    def close(self) -> None:
        with self._explained():
            self._held.close()
