"""A bench from any modulator and any detector. The timing that joins them is decided here."""

import logging
import math
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from spilift.bench.frames import Frames
from spilift.bench.interface import Bench, Shot, SpoiltCapture, share_at_limit
from spilift.bench.markers import window_means
from spilift.bench.parts import Detector, Modulator
from spilift.captures import Profile
from spilift.captures.traces import cut_at_rising_edges
from spilift.errors import SpiliftError
from spilift.optics import Acquisition

log = logging.getLogger(__name__)

_FEWEST_SAMPLES, _USUAL_SAMPLES = 4, 8
"""Of one frame."""
_CLOCK_TOLERANCE = 1.002
_ROUNDING = 0.02
_SPARE_FRAMES = 2
_DELAY_JITTER = 0.1
"""Seconds by which the delay may grow from one capture to the next."""
_WINDOW_END, _HALF_WAY_IN = 0.9, 0.15
"""As shares of a frame: where its level's window ends, and where markers put its edge.

A screen draws from top to bottom, so part of a frame has come before its light is half way in.
"""
_SYNCH_STEP_SAMPLES = 2


class JoinedBench(Bench):
    """Shows frames on `modulator`, and cuts `detector`'s samples into one level for each.

    `picture_time` is in microseconds a frame, and `margin` in seconds recorded beyond the frames.
    Closing the bench closes both parts.
    """

    most_channels = 1

    def __init__(
        self,
        modulator: Modulator,
        detector: Detector,
        picture_time: PositiveInt | None = None,
        margin: NonNegativeFloat | None = None,
        profile: Profile | None = None,
    ) -> None:
        self.modulator, self.detector = modulator, detector
        self._picture_time, self._margin = picture_time, margin
        self._has_synch = modulator.has_synch and detector.has_synch
        if detector.is_triggered and not modulator.has_synch:
            raise SpiliftError("This modulator has no synch to trigger on. Leave trigger out.")
        # The frames are turned in advance, which works for any patterns.
        given = profile or Profile()
        self._orientation = given.orientation
        self.profile = replace(given, transpose=None, flip=None, turn=None)
        self._held = ExitStack()
        self._held.callback(detector.close)
        self._held.callback(modulator.close)

    def load(self, acquisition: Acquisition) -> None:
        is_marked = self.detector.is_ac_coupled or not self._has_synch
        self._frames = Frames(acquisition, self.modulator.dmd, self._orientation, is_marked)
        self.modulator.upload(self._frames)
        self._frame_time = self._set_frame_time()
        self._prepare(None)

    def _set_frame_time(self) -> float:
        modulator, rate = self.modulator, self.detector.sample_rate
        least = max(modulator.shortest_frame, _FEWEST_SAMPLES / rate)
        wanted = max(least, modulator.usual_frame, _USUAL_SAMPLES / rate)
        if self._picture_time is not None:
            wanted = self._picture_time / 1e6
            if self._picture_time < (microseconds := math.ceil(round(1e6 * least, 3))):
                raise SpiliftError(
                    f"This modulator and {rate:.0f} samples a second need a picture_time of at "
                    f"least {microseconds} microseconds."
                )
        given = modulator.set_frame_time(wanted)
        if round(given * rate, 3) < _FEWEST_SAMPLES:
            raise SpiliftError(
                f"The modulator shows {1 / given:.0f} frames a second, which need at least "
                f"{_FEWEST_SAMPLES / given:.0f} samples a second, but the detector gives "
                f"{rate:.0f}. Sample faster, or show the frames more slowly."
            )
        if self._picture_time is not None and not math.isclose(given, wanted, rel_tol=_ROUNDING):
            log.warning("The modulator's nearest picture_time is %.0f microseconds.", 1e6 * given)
        return given

    def _prepare(self, delay: float | None) -> None:
        """Set the recording's length. Once the delay is measured, less margin will do."""
        margin = self.modulator.latency + self.detector.latency
        if self.detector.is_triggered:
            margin = 0
        elif self._margin is not None:
            margin = self._margin
        elif delay is not None:
            margin = min(margin, delay + _DELAY_JITTER)
        showing = (len(self._frames) + _SPARE_FRAMES) * self._frame_time
        self.seconds = showing * _CLOCK_TOLERANCE + margin
        self.detector.prepare(self.seconds, self._frame_time)

    def capture(self) -> Shot:
        self.delay = None
        try:
            signal, synch = self._record()
            saturated = share_at_limit(signal, self.detector.full_scale)
            if saturated and self.detector.is_ac_coupled:
                raise SpoiltCapture(
                    "The input clips, and AC coupling then spoils all later levels. Lower the "
                    "recording volume or the gain."
                )
            try:
                levels = self._levels(signal, synch if self._has_synch else None)
            except SpiliftError as error:
                raise SpoiltCapture(str(error)) from error
        except SpoiltCapture:
            self._prepare(None)
            raise
        if self.delay is not None:
            self._prepare(self.delay)
        return Shot.of_levels(levels, self._frames.acquisition, saturated)

    def _record(self) -> tuple[np.ndarray, np.ndarray | None]:
        self.detector.start()
        try:
            self.modulator.start()
            try:
                recording = self.detector.read()
            except SpoiltCapture:
                self.modulator.wait()  # The next capture must not start amid these frames.
                raise
            self.modulator.wait()
        finally:
            self.detector.stop()
        return recording

    def _levels(self, signal: np.ndarray, synch: np.ndarray | None) -> np.ndarray:
        markers, settle = self._frames.markers, self.profile.settle
        if markers is None:
            assert synch is not None
            return cut_at_rising_edges(signal, synch, len(self._frames), settle)

        def cut(guide: np.ndarray, traces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The frames' edges by the synch or by `guide`'s markers, and each trace's levels."""
            if synch is not None:
                pulses = _without_droop(synch)
                levels = [cut_at_rising_edges(t, pulses, markers.total, settle) for t in traces]
                return np.arange(markers.total + 1), np.stack(levels)
            edges = markers.find(guide, self._frame_time * self.detector.sample_rate)
            return edges, np.stack([_between(trace, edges, settle) for trace in traces])

        if self.detector.is_ac_coupled:
            once = _integral(signal - signal.mean())
            traces = np.stack([signal, once, _integral(once)])
            # Strong droop shifts the markers, so they are sought again once it is roughly undone.
            for _ in range(2):
                signal = markers.uncoupling(cut(signal, traces)[1]) @ traces
        edges, (levels,) = cut(signal, signal[None])
        light = markers.above_dark(levels)
        light *= markers.polarity(light)
        markers.check(edges, light)
        if synch is None:
            self.delay = float(edges[0] / self.detector.sample_rate)
        # A dark level that the user states is in the detector's own terms, and is taken off later.
        if self.profile.dark is not None and not self.detector.is_ac_coupled:
            return markers.removed(levels)
        return markers.removed(light)

    def close(self) -> None:
        self._held.close()


def _between(trace: np.ndarray, edges: np.ndarray, settle: float) -> np.ndarray:
    periods = np.diff(edges)
    starts = edges[:-1] - _HALF_WAY_IN * periods
    if starts[-1] + _WINDOW_END * periods[-1] > len(trace):
        raise SpiliftError("The recording ended before the frames did. Raise margin.")
    return window_means(trace, starts + settle * periods, starts + _WINDOW_END * periods)


def _integral(samples: np.ndarray) -> np.ndarray:
    return np.cumsum(samples) - samples / 2


def _without_droop(synch: np.ndarray) -> np.ndarray:
    """+1 at the start of each pulse and -1 at its end, from a synch that droops or is inverted."""
    steps = np.zeros(len(synch))
    steps[_SYNCH_STEP_SAMPLES:] = synch[_SYNCH_STEP_SAMPLES:] - synch[:-_SYNCH_STEP_SAMPLES]
    is_edge = abs(steps) > abs(steps).max() / 2
    signs = np.where(is_edge, np.sign(steps), 0)
    return signs * signs[np.argmax(signs != 0)]
