"""Whether readings are an oversampled trace, and where its frames begin."""

import numpy as np

from spilift.captures.detect.candidates import may_be_scan
from spilift.captures.detect.density import FLOOR
from spilift.captures.detect.mirroring import halves, mirrors
from spilift.captures.detect.twins import Verdict, trace_or_scan
from spilift.captures.profile import Profile
from spilift.captures.robust import filled, jitter, median
from spilift.captures.traces import (
    AMPLE_PERIOD,
    CLOCK_ERROR,
    activity,
    averaged,
    chunks,
    cut_trace,
    lock,
    synch_edges,
    unrest,
)
from spilift.errors import SpiliftError
from spilift.optics import Acquisition

# benchmarks/reading.py measures the mistakes and questions that these give.
_SHORTEST_PERIOD = 3
_FEWEST_FRAMES = 12
_HIGHEST_HARMONIC = 128
_LONG_TRACE = 2**15
_WINDOW = 2**19
_STAIRCASE = 0.6
"""Neighbouring samples differ by at most this share of what distant ones do, in mean square."""
_STRONG_LINE = 0.6
_LINE_OVER_FLOOR = 6.0
_STEP_OVER_NOISE, _STEP_OVER_UNREST = 4.0, 10.0
"""In mean square: the steps between frames, over the change within them, and over
the part of that which is not noise."""
_LEVEL = 0.02
"""Of the tallest sample: how far the samples of one frame may differ, besides noise."""
_ALL_ON, _FEWEST_STEPS = 0.6, 6
_PROBES = (-0.2, 0.4, 0.5, 0.8)
"""In frames from a step: before it, then early, midway and late. A slow detector delays steps."""
_RHYTHM = 10.0
_NEAR_PERIOD = 0.15
_NOISE_SIGMAS = 5.0
_EDGES_SEEN = 4096
_BOTH_EDGES = 0.12
"""The weaker kind of edge must hold this share of the other's steps. A slow detector gives 0.04."""
_SQUARE = 0.1
_STEP_REACH, _CAPPED, _EDGE_SIGMAS, _FALLING = 0.2, 4, 6.0, 3.0
"""For edges: the share of a frame in which a step is taken, how many of the largest are capped,
the noise that they must clear, and by what factor the falling ones must prevail."""
_TALLEST, _HALF = 0.8, 0.5
_SCALES, _WELL_RESOLVED = (1, 8, 64, 512, 4096, 32768), 8 * AMPLE_PERIOD
_LAGS = (7, 23, 101, 499, 2503)
_LINES_TRIED, _LINE_WIDTH, _AROUND = 200, 8, 0.3
_FEWEST_BEATS = 4


def detect_edges(trace: np.ndarray, synch: np.ndarray) -> str:
    """The edges of the synch at which the signal steps: "rising", "falling" or "both"."""
    edges = synch_edges(synch)
    period, gaps = np.median(np.diff(edges["rising"])), np.diff(edges["both"])
    reach = max(1, int(_STEP_REACH * period))

    def steps(at: np.ndarray, ahead: int) -> np.ndarray:
        at = at[(at > 0) & (at < len(trace) - reach)][:_EDGES_SEEN]
        return np.nan_to_num(trace[at + ahead - 1] - trace[at - 1].astype(np.float64)) ** 2

    rising, falling = steps(edges["rising"], reach), steps(edges["falling"], reach)
    # Most frames of a symmetric scene are equal, so means tell where medians do not. The few
    # largest steps are capped, or that from the all-on frame would decide alone.
    cap = np.sort(np.concatenate([rising, falling]))[-_CAPPED:].min(initial=np.inf)
    noise = 2 * jitter(filled(trace[:_WINDOW])) ** 2
    at_rise, at_fall = (np.minimum(one, cap).mean() - noise for one in (rising, falling))
    doubt = _EDGE_SIGMAS * noise / np.sqrt(len(rising) + 1)
    is_square = abs(np.median(gaps[::2]) / period - 0.5) < _SQUARE
    if is_square and min(at_rise, at_fall) > max(_BOTH_EDGES * max(at_rise, at_fall), doubt):
        return "both"
    return "falling" if falling.sum() > _FALLING * rising.sum() else "rising"


def detect_period(trace: np.ndarray, profile: Profile, known: Acquisition | None) -> float | None:
    """The samples in each frame; None if the readings are one a frame already."""
    start = filled(trace[:_WINDOW])
    heights = np.abs(start - median(start))
    if len(trace) < _SHORTEST_PERIOD * _FEWEST_FRAMES:
        return None
    # An all-on frame of one sample shows that each frame has one.
    if heights[0] > _TALLEST * heights.max() and abs(start[1] - start[0]) > _HALF * heights[0]:
        return None
    fits_uncut = known is not None and len(trace) <= 2 * known.measurements
    if known is not None and known.patterns.is_non_negative() and len(trace) <= known.measurements:
        return None
    period = _recover_any_period(trace)
    if period is None:
        first_frame = _first_frame(start)
        if not first_frame or (fits_uncut and may_be_scan(start, known)):
            return None
        if (period := _period_by_count(trace, first_frame)) is None:
            raise SpiliftError(
                "It looks oversampled, but its steps do not show the period. Give the samples a "
                "frame with --period, which is 1 if there is one reading for each frame."
            )
    if len(trace) > _WINDOW:
        return period
    repeats = 2 ** round(np.log2(period))
    is_near = CLOCK_ERROR < abs(period / repeats - 1) < _NEAR_PERIOD
    if is_near and unrest(start, repeats, 0) < unrest(start, *lock(start, period)):
        period = float(repeats)  # The line was one of a scan's own, beside that of its repeats.
    period = _finest(start, period)
    levels = filled(cut_trace(trace, None, Profile(period=period))[0])
    if len(levels) < _FEWEST_FRAMES:
        return None  # These steps part captures in a row.
    rises = np.abs(levels - median(levels))
    lacks_all_on = (known is None or not known.is_ac[0]) and rises[0] < _HALF * rises.max()
    if lacks_all_on and not mirrors(*halves(levels)):
        return None  # A capture starts with its all-on frame; these steps are a raster's lines.
    repeats = round(period)
    if repeats.bit_count() != 1 or abs(period - repeats) > CLOCK_ERROR * repeats:
        return period
    verdict = trace_or_scan(start, repeats, known)
    if verdict is Verdict.EITHER and known is None:
        raise SpiliftError(
            f"Its readings come {repeats} at a time, as in a trace, or a scan of a small object. "
            f"Say which with --period {repeats} or --period 1."
        )
    if verdict is Verdict.SCAN or (verdict is Verdict.EITHER and fits_uncut):
        return None
    return period


def _finest(trace: np.ndarray, period: float) -> float:
    """Frames that come in equal twos still step a little between them, by their own noise."""
    first = lock(trace, period)[1]
    while period >= 2 * _SHORTEST_PERIOD:
        middles = np.rint(np.arange(first + period / 2, len(trace) - 2, period)).astype(np.intp)
        # A detector that is still settling would change more just before the middle.
        before, across = np.mean(np.diff(trace[middles[:, None] + [-3, -1, 1]]) ** 2, axis=0)
        if not across > _RHYTHM * before + (FLOOR * np.ptp(trace)) ** 2 / len(middles):
            break
        period /= 2
    return period


def _first_frame(start: np.ndarray) -> int:
    """The samples before the first step, or between the closest two, of a staircase; or else 0."""
    heights, noise = np.abs(start - median(start)), jitter(start)
    level = _LEVEL * heights.max() + _NOISE_SIGMAS * noise
    # Each frame lasts a few samples, so no step comes right after another.
    leaps = np.flatnonzero(np.abs(np.diff(start)) > level + _NOISE_SIGMAS * noise) + 1
    gaps = np.diff(leaps, prepend=0)
    if not len(leaps) or gaps.min() < _SHORTEST_PERIOD or np.ptp(start[1 : leaps[0]]) > 2 * level:
        return 0
    starts_all_on = heights[1] > _ALL_ON * heights.max()
    return int(gaps.min()) if starts_all_on or len(leaps) >= _FEWEST_STEPS else 0


def _period_by_count(trace: np.ndarray, all_on: int) -> float | None:
    """A scene with few steps shows no rhythm, but its all-on frame gives the period to a sample.

    That settles it if a power of two of such frames fills the trace.
    """
    period = len(trace) / 2 ** round(np.log2(len(trace) / all_on))
    return period if abs(period - all_on) < 1 and len(trace) >= _FEWEST_FRAMES * period else None


def _recover_any_period(trace: np.ndarray) -> float | None:
    """Looks at ever coarser scales, where a trace is long enough to have long frames."""
    found = None
    for factor in _SCALES if len(trace) > _LONG_TRACE else (1,):
        window = factor * _WINDOW
        if period := _recover_period(averaged(trace[:window], factor)):
            found = period * factor
        # Few frames in view can pass for a harmonic, so look wider while they stay well resolved.
        if found and (window >= len(trace) or found < factor * _WELL_RESOLVED):
            break
    return found


def _recover_period(trace: np.ndarray) -> float | None:
    """The period of the steps, if the trace is a staircase."""
    if len(trace) < _SHORTEST_PERIOD * _FEWEST_FRAMES * 2:
        return None
    _, start = next(chunks(trace))
    steps = np.abs(np.diff(start))
    # In a staircase, neighbours lie much closer than samples a few frames apart.
    lags = [lag for lag in _LAGS if lag < len(start) / _FEWEST_FRAMES]
    apart = max((np.mean((start[lag:] - start[:-lag]) ** 2) for lag in lags), default=0)
    if not np.mean(steps**2) < _STAIRCASE * apart:
        return None
    sizes = activity(start)
    length = 1 << int(np.ceil(np.log2(len(sizes))) + 1)
    spectrum = np.abs(np.fft.rfft(np.diff(sizes, prepend=sizes[0]), length))
    frequency = np.arange(len(spectrum)) / length
    spectrum /= 2 * np.sin(np.pi * frequency) + 4 * _FEWEST_FRAMES / len(start)
    usable = (frequency > _FEWEST_FRAMES / len(start)) & (
        frequency < (1 + CLOCK_ERROR) / _SHORTEST_PERIOD
    )
    spectrum[~usable] = 0
    # Sharp steps have harmonics as strong as the fundamental: take the lowest strong line.
    for lowest in np.flatnonzero(spectrum > _STRONG_LINE * spectrum.max())[:_LINES_TRIED]:
        peak = lowest + spectrum[lowest : lowest + _LINE_WIDTH].argmax()
        around = spectrum[int((1 - _AROUND) * peak) : int((1 + _AROUND) * peak) + 1]
        if spectrum[peak] > _LINE_OVER_FLOOR * np.median(around[around > 0]):
            return _confirmed(start, *lock(start, length / peak))
    return None


def _confirmed(trace: np.ndarray, period: float, phase: float) -> float | None:
    """The period, or the multiple of it that has the steps; None if frames do not hold still."""
    starts = np.arange(phase, len(trace) - period - 1, period)[1:]
    before, early, middle, late = (trace[(starts + period * at).astype(np.intp)] for at in _PROBES)
    steps, noise = (middle - before) ** 2, 2 * jitter(trace) ** 2
    within = np.mean((late - early) ** 2)
    if not steps.mean() > max(_STEP_OVER_NOISE * within, _STEP_OVER_UNREST * (within - noise)):
        return None
    # A harmonic of the true line has steps at only every so many of its frames. The largest are
    # capped, or the one step from the all-off frame would pass for such a rhythm.
    steps = steps.clip(
        max=np.sort(steps)[-min(len(steps), _CAPPED + len(steps) // _HIGHEST_HARMONIC // 2)]
    )
    for multiple in range(min(_HIGHEST_HARMONIC, len(steps) // _FEWEST_BEATS), 1, -1):
        *rest, busiest = sorted(steps[first::multiple].sum() for first in range(multiple))
        if busiest > _RHYTHM * rest[-1]:
            return period * multiple
    return period
