import ctypes
import os
import signal
import threading

import ALP4
import nidaqmx
import numpy as np
import pytest
from support import digit, iou

import spilift
from spilift import Acquisition, Feed, Profile, SpiliftError, open_bench
from spilift.bench import SpoiltCapture
from spilift.cli import main

PATTERNS = Acquisition.named("zigzag", 128, 40)
GIVEN_BACK = ["AlpDevHalt", "AlpSeqFree", "AlpDevFree", "clear_task"]


def open_alp(**options):
    return open_bench("alp", library="vialux", **options)


def test_calls_come_in_order_and_the_frames_are_loaded_once(lab, capsys):
    with open_alp() as bench:
        bench.load(PATTERNS)
        bench.capture()
        bench.capture()
    capture = ["start_task", "AlpProjStart", "read", "AlpProjWait", "stop_task"]
    assert [call for call in lab.calls if "Inquire" not in call] == [
        *("AlpDevAlloc", "AlpDevHalt", "AlpSeqAlloc", "AlpSeqControl", "AlpSeqControl"),
        *("AlpSeqPut", "AlpSeqPut", "AlpSeqTiming", *capture, *capture, *GIVEN_BACK),
    ]
    assert not capsys.readouterr().out


@pytest.mark.parametrize(("size", "scale"), [((1024, 768), 6), ((320, 200), 1)])
def test_every_mirror_is_as_the_patterns_say(lab, size, scale):
    lab.dmd.size = size
    with open_alp() as bench:
        bench.load(PATTERNS)
    on = np.kron(PATTERNS.matrix().reshape(-1, 128, 128) > 0, np.ones((scale, scale), bool))
    border = [(0, 0), *([(length - 128 * scale) // 2] * 2 for length in size[::-1])]
    assert np.array_equal(lab.dmd.mirrors[::2], np.pad(on, border))
    assert np.array_equal(lab.dmd.mirrors[1::2], np.pad(~on, border))


@pytest.mark.parametrize(
    ("options", "picture"),
    [
        ({}, 44),
        ({"sample_rate": "1e5"}, 80),
        ({"picture_time": 500, "trigger": "/Dev1/PFI0"}, 500),
        ({"synch": ""}, 44),
    ],
)
def test_timing_suits_both_devices_and_gives_the_true_readings(lab, options, picture):
    with open_alp(**options) as bench:
        bench.load(PATTERNS)
        capture = bench.capture().corrected(bench.profile)
    assert (lab.dmd.timing["picture"], lab.dmd.timing["synch_width"]) == (picture, picture // 2)
    assert lab.daq.create_ai_voltage_chan.call_args_list[0].args[4:6] == (-10, 10)
    expected = 8 * PATTERNS.measure(digit()) / digit().sum()
    np.testing.assert_allclose(capture.values, expected, atol=1e-5)


def test_a_rate_that_the_card_rounds_up_does_not_cut_a_triggered_capture_short(lab):
    patterns = Acquisition.named("zigzag", 128, 256)
    lab.dmd.size = 128, 128
    with open_alp(sample_rate=300_000, trigger="/Dev1/PFI0") as bench:
        bench.load(patterns)
        capture = bench.capture().corrected(bench.profile)
    assert bench.detector.sample_rate == pytest.approx(303_030.3)
    expected = 8 * patterns.measure(digit()) / digit().sum()
    np.testing.assert_allclose(capture.values, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("offered", "stated", "expected"),
    [(0b111, None, "RSE"), (0b100, None, "DEFAULT"), (0b111, "DIFF", "DIFF")],
)
def test_inputs_are_measured_against_ground_where_the_card_can(lab, offered, stated, expected):
    lab.daq.get_physical_chan_attribute_int32.return_value = offered
    open_alp(terminal=stated).close()
    modes = [call.args[3] for call in lab.daq.create_ai_voltage_chan.call_args_list]
    assert modes == [nidaqmx.constants.TerminalConfiguration[expected].value] * 2


@pytest.mark.parametrize(
    ("call", "code", "remedy"),
    [
        ("AlpSeqAlloc", 1007, "--measurements"),
        ("AlpSeqControl", 1021, "version"),
        ("AlpSeqTiming", 1999, "off and on"),
        ("AlpDevAlloc", 1999, "off and on"),
        ("AlpSeqPut", 1012, "cable"),
    ],
)
def test_each_error_code_has_its_own_remedy(lab, call, code, remedy):
    lab.dmd.failing[call] = code
    with pytest.raises(SpiliftError, match=f"{code}.*{remedy}") as refusal, open_alp() as bench:
        bench.load(PATTERNS)
    assert ("cable" in str(refusal.value)) == (remedy == "cable")
    assert lab.calls[-1] == "clear_task"


def test_a_mirrored_bench_gives_upright_masks_with_learned_patterns(lab):
    model, lab.scene = spilift.load("digits"), np.fliplr(digit())
    with Feed(model, open_alp(profile=Profile(flip="horizontal")), 32, count=1) as feed:
        (frame,) = feed
    assert iou(frame.result.mask, model.predict(model.acquisition.measure(digit())[:32])) > 0.999


def test_a_missing_edge_spoils_the_capture_and_too_fast_a_frame_is_refused(lab):
    lab.lost_edges = 1
    with open_alp() as bench:
        bench.load(PATTERNS)
        with pytest.raises(SpoiltCapture, match="79 rising edges, and should have 80"):
            bench.capture()
    with open_alp(picture_time=30) as bench, pytest.raises(SpiliftError, match="at least 44"):
        bench.load(PATTERNS)


@pytest.mark.parametrize("call", ["AlpSeqPut", "AlpSeqTiming", "AlpProjStart", "AlpProjWait"])
def test_the_dmd_is_halted_and_freed_after_an_error(lab, shapes, call):
    lab.dmd.failing[call] = ALP4.ALP_NOT_ONLINE
    with pytest.raises(SpiliftError, match="DMD reports"), Feed(shapes, open_alp(), 16) as feed:
        next(iter(feed))
    assert lab.calls[-4:] == GIVEN_BACK


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_stopping_acquire_frees_the_dmd_and_keeps_the_captures(lab, tmp_path, name):
    read, main_thread = lab.daq.read_analog_f64.side_effect, threading.main_thread().ident

    def read_then_stop(*arguments):
        if lab.calls.count("read") == 3:
            signal.pthread_kill(main_thread, getattr(signal, name))
        return read(*arguments)

    lab.daq.read_analog_f64.side_effect = read_then_stop
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    options = ["--set", "library=vialux", "--count", "0", "--measurements", "16"]
    with pytest.raises(SystemExit) as stop:
        main(["acquire", "shapes", "--bench", "alp", "--out", str(tmp_path / "c.csv"), *options])
    signal.signal(signal.SIGINT, usual)
    assert (stop.value.code, lab.calls[-4:]) == (0, GIVEN_BACK)
    assert len(np.loadtxt(tmp_path / "c.csv", delimiter=",")) == lab.calls.count("read") >= 4


def test_a_missing_driver_is_named_with_its_remedy(lab, monkeypatch, tmp_path):
    monkeypatch.setattr(ALP4, "ct", ctypes)
    with pytest.raises(SpiliftError, match="--set library=FOLDER"):
        open_bench("alp", library=str(tmp_path))
    assert lab.calls == ["clear_task"]
    lab.daq.create_task.side_effect = nidaqmx.errors.DaqNotFoundError("No driver.")
    with pytest.raises(SpiliftError, match="installdriver"):
        open_alp()
