"""A photodiode on a sound card. Tested over a fake of PortAudio's stream, not on hardware."""

import math
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from spilift.bench.interface import SpoiltCapture
from spilift.bench.parts import Detector
from spilift.errors import SpiliftError, import_extra

_SILENT_SECONDS = 2
_SPARE_LATENCY = 0.05


class SoundDetector(Detector):
    """`device` is a number or part of a name. Channels count from 1, the left one."""

    is_ac_coupled = True
    full_scale = 1.0

    def __init__(
        self,
        device: str | int | None = None,
        photodiode: PositiveInt = 1,
        synch: PositiveInt | None = None,
        sample_rate: PositiveFloat | None = None,
    ) -> None:
        try:
            audio = import_extra("sounddevice", "sound", "The sound detector")
        except OSError as error:
            raise SpiliftError(
                f"The sound detector needs PortAudio ({error}). On Debian and Ubuntu, run: "
                "sudo apt install libportaudio2"
            ) from error
        if synch == photodiode:
            raise SpiliftError(f"photodiode and synch are both channel {synch}. Give one another.")
        self._photodiode, self._synch, self.has_synch = photodiode, synch, synch is not None
        self._blocks: SimpleQueue[tuple[np.ndarray, bool]] | None = None
        try:
            # It runs on between captures, so that the card's filters have settled.
            self._stream = audio.InputStream(
                samplerate=sample_rate,
                device=int(device) if isinstance(device, str) and device.isdecimal() else device,
                channels=max(photodiode, synch or 1),
                dtype="float32",
                latency="high",
                callback=self._receive,
            )
            self._stream.start()
        except (audio.PortAudioError, ValueError) as error:
            inputs = [
                f"{found['index']} ({found['name']}, {found['max_input_channels']} channels)"
                for found in audio.query_devices()
                if found["max_input_channels"]
            ]
            raise SpiliftError(
                f"The sound input cannot be opened: {error}. Check its channels and sample_rate, "
                f"or choose one with --set device=NUMBER. Inputs: {'; '.join(inputs) or 'none'}."
            ) from error
        self.sample_rate = self._stream.samplerate
        self.latency = 2 * self._stream.latency + _SPARE_LATENCY

    def _receive(self, block: np.ndarray, _count: int, _time: Any, status: Any) -> None:
        if (blocks := self._blocks) is not None:
            # PortAudio uses the block's memory again.
            blocks.put((block.copy(), status.input_overflow or status.input_underflow))

    def prepare(self, seconds: float, frame_time: float) -> None:
        self._samples = math.ceil(seconds * self.sample_rate)

    def start(self) -> None:
        self._blocks = SimpleQueue()

    def read(self) -> tuple[np.ndarray, np.ndarray | None]:
        assert self._blocks is not None
        parts, count = [], 0
        while count < self._samples:
            try:
                block, has_gap = self._blocks.get(timeout=_SILENT_SECONDS)
            except Empty:
                raise SpiliftError("The sound input has stopped. Check its cable.") from None
            if has_gap:
                raise SpoiltCapture("The sound card lost samples. Close busy programs.")
            parts.append(block)
            count += len(block)
        channels = np.concatenate(parts, dtype=np.float64).T
        synch = None if self._synch is None else channels[self._synch - 1]
        return channels[self._photodiode - 1], synch

    def stop(self) -> None:
        self._blocks = None

    def close(self) -> None:
        self._stream.close()
