"""Fakes of ViALUX's and NI's native layers, under the real ALP4lib and nidaqmx classes."""

import ctypes
from functools import partial
from types import SimpleNamespace
from unittest.mock import create_autospec

import ALP4
import nidaqmx
import numpy as np
import pytest
from nidaqmx._base_interpreter import BaseInterpreter
from support import digit


def plain(argument):
    return getattr(argument, "value", argument)


class FakeAlp:
    """Keeps what is uploaded, as the ALP API describes it."""

    def __init__(self, calls):
        self.calls, self.size, self.failing = calls, (1024, 768), {}
        self.controls, self.mirrors, self.timing = {}, None, None

    def __getattr__(self, name):
        return partial(self._call, name)

    def _call(self, name, *arguments):
        self.calls.append(name)
        if name in self.failing:
            return self.failing[name]
        getattr(type(self), f"_{name}", lambda *_: None)(self, *arguments[1:])
        return ALP4.ALP_OK

    def _AlpDevInquire(self, what, answer):
        sizes = {
            ALP4.ALP_DEV_DISPLAY_WIDTH: self.size[0],
            ALP4.ALP_DEV_DISPLAY_HEIGHT: self.size[1],
        }
        answer._obj.value = sizes.get(what, 0)

    def _AlpSeqAlloc(self, depth, count, number):
        assert depth.value == 1
        self.mirrors, self.controls = np.zeros((count.value, *self.size[::-1]), bool), {}
        number._obj.value = 7

    def _AlpSeqControl(self, _, what, value):
        self.controls[what] = value.value

    def _AlpSeqInquire(self, _, what, answer):
        assert what == ALP4.ALP_MIN_PICTURE_TIME
        uninterrupted = self.controls.get(ALP4.ALP_BIN_MODE) == ALP4.ALP_BIN_UNINTERRUPTED
        answer._obj.value = 44 if uninterrupted else 88

    def _AlpSeqPut(self, _, first, count, data):
        part = self.mirrors[first.value : first.value + count.value]
        is_packed = self.controls.get(ALP4.ALP_DATA_FORMAT) == ALP4.ALP_DATA_BINARY_TOPDOWN
        content = np.frombuffer(
            ctypes.string_at(data, part.size // (8 if is_packed else 1)), np.uint8
        )
        bits = content[:, None] >> np.arange(7, -1, -1, np.uint8) & 1 if is_packed else content >> 7
        part[:] = bits.reshape(part.shape)

    def _AlpSeqTiming(self, _, *times):
        names = ("illumination", "picture", "synch_delay", "synch_width", "trigger_delay")
        self.timing = dict(zip(names, map(plain, times), strict=True))


@pytest.fixture
def lab(monkeypatch):
    """A DMD in front of a digit, and a DAQ whose clock runs a little fast."""
    calls = []
    lab = SimpleNamespace(calls=calls, dmd=FakeAlp(calls), scene=digit(), lost_edges=0)
    lab.daq = daq = create_autospec(BaseInterpreter, instance=True)

    def true_rate(*_):
        """The card divides 20 MHz by a whole number, and rounds the rate up."""
        return 20e6 / int(20e6 / daq.cfg_samp_clk_timing.call_args.args[1])

    def read(_task, count, _timeout, _fill, data):
        calls.append("read")
        (width, height), timing = lab.dmd.size, lab.dmd.timing
        scale = min(width, height) // 128
        top, left = (height - 128 * scale) // 2, (width - 128 * scale) // 2
        shown = lab.dmd.mirrors[
            :, top : top + 128 * scale : scale, left : left + 128 * scale : scale
        ]
        levels = 8 * (shown * lab.scene).sum(axis=(1, 2)) / lab.scene.sum()
        rate = true_rate() * 1.0001
        delay = 0 if daq.cfg_dig_edge_start_trig.called else 3210
        frame, within = np.divmod(1e6 * np.arange(count) / rate - delay, timing["picture"])
        running = (frame >= 0) & (frame < len(levels))
        data[0] = 0.1 + running * levels[frame.astype(int).clip(0, len(levels) - 1)]
        data[1:] = 3.3 * (running & (frame >= lab.lost_edges) & (within < timing["synch_width"]))
        return data, count

    daq.create_task.return_value = object(), True
    daq.internal_get_last_created_chan.return_value = "channel"
    daq.get_read_attribute_uint32.side_effect = lambda *_: daq.create_ai_voltage_chan.call_count
    daq.get_timing_attribute_double.side_effect = true_rate
    daq.get_physical_chan_attribute_int32.return_value = 0b111  # RSE, NRSE and DIFF
    daq.read_analog_f64.side_effect = read
    for name in ("start_task", "stop_task", "clear_task"):
        getattr(daq, name).side_effect = lambda _, name=name: calls.append(name)
    monkeypatch.setattr(nidaqmx.utils, "_select_interpreter", lambda *_: daq)
    monkeypatch.setattr(ALP4, "ct", SimpleNamespace(**vars(ctypes) | {"CDLL": lambda _: lab.dmd}))
    return lab
