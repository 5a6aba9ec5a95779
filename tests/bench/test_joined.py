"""Benches from parts that behave as cheap hardware does."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import bilinear, lfilter
from support import scene

from spilift import Acquisition, Profile, SpiliftError, open_bench, read_capture
from spilift.bench import Detector, Dmd, Modulator, SpoiltCapture
from spilift.bench.joined import JoinedBench
from spilift.bench.recording import Recorder
from spilift.bench.sound import SoundDetector

SIDE, ROOM = 16, 0.3
PATTERNS = Acquisition.named("zigzag", SIDE, 128)


class Projector(Modulator):
    """Draws each frame from top to bottom within `scan` of its time, `delay` seconds late."""

    dmd, latency = Dmd(SIDE, SIDE), 0.5

    def __init__(self, seed=0, frame=0.05, delay=0.11, scan=0.0, shown=lambda rows: rows):
        self.scene = scene(seed, SIDE) / scene(seed, SIDE).sum()
        self.usual_frame, self.delay, self.scan, self.shown = frame, delay, scan, shown

    def upload(self, frames):
        self.rows = (np.stack(list(frames)) * self.scene).sum(axis=2)

    def set_frame_time(self, seconds):
        self.frame = seconds
        return seconds

    def start(self):
        pass

    def wait(self):
        pass

    def light(self, times):
        rows = np.pad(self.shown(self.rows), [(1, 1), (0, 0)])
        frames = (times[:, None] - self.delay) / self.frame - self.scan * np.arange(SIDE) / SIDE
        return rows[(frames + 1).clip(0, len(rows) - 1).astype(int), np.arange(SIDE)].sum(axis=1)

    def synch(self, times):
        frames = (times - self.delay) / self.frame
        return (frames >= 0) & (frames < len(self.rows)) & (frames % 1 < 0.5)

    def truth(self, patterns=PATTERNS):
        return np.array([(frame * self.scene).sum() for frame in patterns.frames()])


class Photodiode(Detector):
    def __init__(self, source, rate=400, clock=1.0, gain=1.0, lag=0.0, noise=0.0):
        self.source, self.sample_rate, self.clock = source, rate, clock
        self.gain, self.lag, self.noise, self.rng = gain, lag, noise, np.random.default_rng(0)

    def prepare(self, seconds, frame_time):
        self.times = np.arange(0, seconds, 1 / (self.sample_rate * self.clock))

    def start(self):
        pass

    def read(self):
        light = self.source.light(self.times)
        keep = np.exp(-1 / (self.lag * self.source.frame * self.sample_rate + 1e-9))
        light = lfilter([1 - keep], [1, -keep], light) + ROOM
        return self.gain * (light + self.rng.normal(0, self.noise, len(light))), None


def levels_of(modulator, detector, patterns=PATTERNS, **options):
    with JoinedBench(modulator, detector, **options) as bench:
        bench.load(patterns)
        return bench.capture().readings


@pytest.mark.parametrize("seed", range(40))
def test_markers_find_the_frames_whatever_the_delay_clock_and_polarity(seed):
    rng = np.random.default_rng(seed)
    family = rng.choice(["zigzag", "natural", "raster"])
    patterns = Acquisition.named(family, SIDE, int(rng.integers(2, 256)))
    projector = Projector(seed, delay=rng.uniform(0, 0.45), scan=rng.choice([0, 1 / 3]))
    if seed % 4 == 0:  # A single bright point makes the patterns' frames as strong as markers.
        projector.scene = np.eye(SIDE**2)[rng.integers(SIDE**2)].reshape(SIDE, SIDE)
    gain, rate = rng.choice([1000, -0.01]), np.exp(rng.uniform(np.log(160), np.log(4000)))
    photodiode = Photodiode(projector, rate, rng.uniform(0.98, 1.02), gain, rng.uniform(0, 0.05))
    levels = levels_of(projector, photodiode, patterns)
    np.testing.assert_allclose(levels / abs(gain), projector.truth(patterns), atol=0.01)


@pytest.mark.parametrize(
    ("family", "encoding"),
    [
        ("fourier", "three-step"),
        ("fourier", "four-step"),
        ("cosine", "pairs"),
        ("zigzag", "single"),
        ("raster", "single"),
    ],
)
def test_every_encoding_gives_its_readings_and_so_does_its_recording(family, encoding, tmp_path):
    patterns, projector = Acquisition.named(family, SIDE, 120).shown_as(encoding), Projector()
    projector.dmd = Dmd(8 * SIDE, 8 * SIDE)
    projector.upload = lambda frames: Projector.upload(
        projector, (frame.reshape(SIDE, 8, SIDE, 8).mean(axis=(1, 3)) for frame in frames)
    )
    with JoinedBench(projector, Photodiode(projector, gain=-1)) as bench:
        bench.load(patterns)
        shot = bench.capture()
    values = shot.corrected(bench.profile).values
    np.testing.assert_allclose(values, patterns.matrix() @ projector.scene.ravel(), atol=0.005)
    with closing(Recorder(tmp_path / "recording.csv")) as recorder:
        recorder.write(shot, bench.profile)
    np.testing.assert_allclose(read_capture(tmp_path / "recording.csv").values, values)


def test_the_delay_is_measured_and_shortens_later_recordings_until_one_fails():
    projector = Projector(delay=0.083)
    with JoinedBench(projector, Photodiode(projector, 2000, noise=0.05)) as bench:
        bench.load(PATTERNS)
        longest = bench.seconds
        bench.capture()
        assert bench.delay == pytest.approx(0.083, abs=0.002)
        assert bench.seconds < longest - 0.3
        projector.delay = 0.48
        with pytest.raises(SpoiltCapture):
            bench.capture()
        np.testing.assert_allclose(bench.capture().readings, projector.truth(), atol=0.03)


@pytest.mark.parametrize("pairs", [16, 128])
@pytest.mark.parametrize("fault", ["dropped", "repeated", "24 repeated"])
def test_a_slip_anywhere_spoils_the_capture_or_leaves_it_right(fault, pairs):
    patterns, refused = PATTERNS.first(pairs), 0
    for share in np.linspace(0, 0.99, 24):

        def slipped(rows, share=share):
            at, count = int(share * len(rows)), 24 if fault == "24 repeated" else 1
            if fault == "dropped":
                return np.delete(rows, at, axis=0)
            return np.concatenate([rows[: at + count], rows[at:]])

        projector = Projector(shown=slipped)
        try:
            levels = levels_of(projector, Photodiode(projector, 170, 1.01), patterns)
            np.testing.assert_allclose(levels, projector.truth(patterns), atol=1e-3)
        except SpoiltCapture:
            refused += 1
    assert refused >= 12  # A repeat that begins after the last marker does no harm.


@pytest.mark.parametrize("order", [(1, 0, 2), (0, 2, 1), (2, 1, 0), (1, 2, 0), (2, 0, 1)])
@pytest.mark.parametrize("pairs", [16, 32, 128])
def test_bit_planes_in_a_wrong_order_are_noticed(order, pairs):
    def reordered(rows):
        pictures = np.pad(rows, [(0, -len(rows) % 24), (0, 0)]).reshape(-1, 3, 8, SIDE)
        return pictures[:, order].reshape(-1, SIDE)

    projector = Projector(frame=1 / 1440, shown=reordered)
    with pytest.raises(SpoiltCapture, match="marker"):
        levels_of(projector, Photodiode(projector, 12_000), PATTERNS.first(pairs))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"noise": 0}, "did not see"), ({"noise": 1}, "did not see"), ({"lag": 0.5}, "too slow")],
)
def test_no_light_and_a_slow_amplifier_are_named(settings, cause):
    projector = Projector()
    if "noise" in settings:
        projector.scene *= 0
    with pytest.raises(SpoiltCapture, match=cause):
        levels_of(projector, Photodiode(projector, **settings))


@pytest.mark.parametrize("pulses", [3, 6, 12])
def test_a_projector_that_pulses_its_light_with_the_refresh_is_read(pulses):
    projector = Projector(delay=0.1)
    steady = projector.light
    projector.light = lambda times: steady(times) * (times / 0.05 * pulses % 1 < 0.6)
    levels = levels_of(projector, Photodiode(projector, 10_000, 1.003))
    np.testing.assert_allclose(levels / levels[0], projector.truth(), atol=0.02)


def test_a_stated_dark_level_is_the_one_that_is_used():
    projector = Projector()
    levels = levels_of(projector, Photodiode(projector), profile=Profile(dark=0.25))
    np.testing.assert_allclose(levels, projector.truth() + ROOM, atol=1e-5)


def test_a_fixed_frame_rate_is_reported_and_too_slow_a_detector_refused(caplog):
    projector = Projector()
    projector.set_frame_time = lambda _: Projector.set_frame_time(projector, 1 / 1440)
    levels_of(projector, Photodiode(projector, 10_000), picture_time=1000)
    assert "nearest picture_time is 694" in caplog.text
    with pytest.raises(SpiliftError, match="at least 5760 samples a second"):
        levels_of(projector, Photodiode(projector, 1000))


@pytest.fixture
def card(monkeypatch):
    """Stands in for PortAudio's stream. Its `play` hands the callback a recording in blocks."""
    try:
        import sounddevice
    except OSError:
        pytest.skip("PortAudio is not installed")
    card = SimpleNamespace(corners=(5,), gain=0.4, lost=False, rate=8000)

    def stream(samplerate, channels, callback, **_):
        card.channels, card.callback = channels, callback
        return SimpleNamespace(samplerate=card.rate, latency=0.02, start=int, close=int)

    def play(projector):
        times = np.arange(0, len(projector.rows) * projector.frame + 1, 1 / card.rate / 1.0002)
        samples = card.gain * np.stack([projector.light(times), projector.synch(times)])
        for corner in card.corners:
            samples = lfilter(*bilinear([1, 0], [1, 2 * np.pi * corner], card.rate), samples)
        samples += 0.003 + np.random.default_rng(0).normal(0, 1e-4, samples.shape)
        status, memory = sounddevice.CallbackFlags(), np.empty((500, card.channels), np.float32)
        status.input_overflow = card.lost
        for start in range(0, len(times) - 500, 500):
            memory[:] = samples[: card.channels, start : start + 500].T.clip(-1, 1)
            card.callback(memory, 500, None, status)

    def before(projector):
        projector.start = lambda: play(projector)
        return projector

    card.before = before
    monkeypatch.setattr(sounddevice, "InputStream", stream)
    return card


@pytest.mark.parametrize("corners", [(1,), (20,), (15, 3)])
@pytest.mark.parametrize(
    ("frame", "rate", "synch", "gain"),
    [
        (1 / 20, 8000, None, 0.4),
        (1 / 60, 8000, None, -0.4),
        (1 / 1440, 48_000, None, 0.4),
        (1 / 4000, 48_000, 2, 0.4),
        (1 / 500, 48_000, 2, -0.4),
    ],
)
def test_a_sound_cards_droop_is_undone(card, corners, frame, rate, synch, gain):
    card.corners, card.gain, card.rate = corners, gain, rate
    projector = card.before(Projector(frame=frame))
    projector.has_synch = True
    levels = levels_of(projector, SoundDetector(synch=synch))
    levels, truth = levels / levels[0], projector.truth()
    np.testing.assert_allclose(levels, truth, atol=0.03)
    np.testing.assert_allclose(np.diff(levels)[::2], np.diff(truth)[::2], atol=0.005)


@pytest.mark.parametrize(("fault", "value"), [("lost", True), ("gain", 3)])
def test_lost_or_clipped_sound_spoils_the_capture(card, fault, value):
    setattr(card, fault, value)
    with pytest.raises(SpoiltCapture, match={"lost": "lost samples", "gain": "clips"}[fault]):
        levels_of(card.before(Projector()), SoundDetector())


def test_an_unknown_sound_input_lists_those_there_are():
    with pytest.raises(SpiliftError, match=r"Inputs: |needs PortAudio"):
        SoundDetector("no such card")


def test_names_and_options_are_checked_before_anything_is_opened():
    for name, options, message in [
        ("beamer+serial", {}, "no modulator 'beamer'. Use: alp, screen"),
        ("screen+", {}, "no detector ''. Use: ni, serial, sound"),
        ("camera", {}, "no bench 'camera'. Use: alp, "),
        ("screen+serial", {"volts": 5}, "no option 'volts'.*planes.*port.*picture_time"),
        ("screen+serial", {"baud": "fast"}, "baud"),
    ]:
        with pytest.raises(SpiliftError, match=message):
            open_bench(name, **options)
