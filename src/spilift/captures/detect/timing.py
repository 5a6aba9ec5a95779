"""Whether readings are an oversampled trace, and where its frames begin."""

import numpy as np

from spilift.captures.decode.findings import is_small
from spilift.captures.detect.candidates import CLEAR_SCAN, may_be_scan, scan_lead
from spilift.captures.detect.mirroring import halves, mirrors
from spilift.captures.profile import Profile
from spilift.captures.robust import filled, jitter, median
from spilift.captures.traces import (
    AMPLE_PERIOD,
    activity,
    averaged,
    chunks,
    cut_trace,
    lock,
    synch_edges,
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
_RHYTHM = 10.0
_SURE_ORDER = 10.0
_NOISE_SIGMAS = 5.0
_EDGES_SEEN = 4096
_BOTH_EDGES = 0.12
"""The weaker kind of edge must hold this share of the other's steps. A slow detector gives 0.04."""
_SQUARE = 0.1
_REPEATING_SCANS = ("sequency", "row-by-row")
"""In these orders an object in one quarter of the field gives each reading four times."""


def detect_edges(trace: np.ndarray, synch: np.ndarray) -> str:
    """The edges of the synch at which the signal steps: "rising", "falling" or "both"."""
    edges = synch_edges(synch)
    period, gaps = np.median(np.diff(edges["rising"])), np.diff(edges["both"])
    reach = max(1, int(period / 5))

    def steps(at: np.ndarray, ahead: int) -> np.ndarray:
        at = at[(at > 0) & (at < len(trace) - reach)][:_EDGES_SEEN]
        return np.nan_to_num(trace[at + ahead - 1] - trace[at - 1].astype(np.float64)) ** 2

    rising, falling = steps(edges["rising"], reach), steps(edges["falling"], reach)
    # Most frames of a symmetric scene are equal, so means tell where medians do not. The few
    # largest steps are capped, or that from the all-on frame would decide alone.
    cap = np.sort(np.concatenate([rising, falling]))[-4:].min(initial=np.inf)
    noise = 2 * jitter(filled(trace[:_WINDOW])) ** 2
    at_rise, at_fall = (np.minimum(one, cap).mean() - noise for one in (rising, falling))
    doubt = 6 * noise / np.sqrt(len(rising) + 1)
    is_square = abs(np.median(gaps[::2]) / period - 0.5) < _SQUARE
    if is_square and min(at_rise, at_fall) > max(_BOTH_EDGES * max(at_rise, at_fall), doubt):
        return "both"
    return "falling" if falling.sum() > 3 * rising.sum() else "rising"


def detect_period(trace: np.ndarray, profile: Profile, known: Acquisition | None) -> float | None:
    """The samples in each frame; None if the readings are one a frame already."""
    start = filled(trace[:_WINDOW])
    heights = np.abs(start - median(start))
    if len(trace) < _SHORTEST_PERIOD * _FEWEST_FRAMES:
        return None
    # An all-on frame of one sample shows that each frame has one.
    if heights[0] > 0.8 * heights.max() and abs(start[1] - start[0]) > 0.5 * heights[0]:
        return None
    fits_uncut = known is not None and len(trace) <= 2 * known.measurements
    if known is not None and known.patterns.is_non_negative() and len(trace) <= known.measurements:
        return None
    period = _recover_any_period(trace)
    if period is None:
        if not (all_on := _all_on_samples(start)) or (fits_uncut and may_be_scan(start, known)):
            return None
        if (period := _period_by_count(trace, all_on)) is None:
            raise SpiliftError(
                "It looks oversampled, but its steps do not show the period. Give the samples a "
                "frame with --period, which is 1 if there is one reading for each frame."
            )
    levels = (
        filled(cut_trace(trace[:_WINDOW], None, Profile(period=period))[0])
        if len(trace) <= _WINDOW
        else None
    )
    if levels is None or len(levels) < _FEWEST_FRAMES or mirrors(*halves(levels)):
        return period
    rises = np.abs(levels - median(levels))
    if (known is None or not known.is_ac[0]) and rises[0] < 0.5 * rises.max():
        return None  # A capture starts with its all-on frame; these steps are a raster's lines.
    repeats = round(period)
    is_twin = repeats.bit_count() == 1 and abs(period - repeats) < 0.02 * repeats
    # A small object says little about its order, and is just what a scan would repeat.
    least_lead = -_SURE_ORDER if is_small(levels**2) else CLEAR_SCAN
    if not is_twin or scan_lead(levels - median(levels), known, _REPEATING_SCANS) < least_lead:
        return period
    if known is not None:
        return None if fits_uncut else period
    raise SpiliftError(
        f"Its readings come {repeats} at a time, as in a trace, or a scan of a small object. Say "
        f"which with --period {repeats} or --period 1."
    )


def _all_on_samples(start: np.ndarray) -> int:
    """How long the first level lasts, if it is the all-on one and the rest is a staircase; or 0."""
    heights, steps = np.abs(start - median(start)), np.diff(start)
    tallest, noise = heights.max(), jitter(start)
    end = int(np.argmax(np.abs(start - start[1]) > 0.02 * tallest + _NOISE_SIGMAS * noise))
    if tallest < 2 * _NOISE_SIGMAS * noise:
        return 0
    if end < _SHORTEST_PERIOD or heights[1] < 0.6 * tallest or abs(steps[end - 1]) < 0.35 * tallest:
        return 0
    if np.ptp(start[end : 2 * end - 1]) > 0.02 * tallest + _NOISE_SIGMAS * noise:
        return 0
    # Each frame lasts a few samples, so no step comes right after another.
    leaps = np.flatnonzero(np.abs(steps) > 0.02 * tallest + 2 * _NOISE_SIGMAS * noise)
    return end if np.all(np.diff(leaps) >= _SHORTEST_PERIOD) else 0


def _period_by_count(trace: np.ndarray, all_on: int) -> float | None:
    """A scene with few steps shows no rhythm, but its all-on frame gives the period to a sample.

    That settles it if a power of two of such frames fills the trace.
    """
    period = len(trace) / 2 ** round(np.log2(len(trace) / all_on))
    return period if abs(period - all_on) < 1 and len(trace) >= _FEWEST_FRAMES * period else None


def _recover_any_period(trace: np.ndarray) -> float | None:
    """Looks at ever coarser scales, where a trace is long enough to have long frames."""
    found = None
    for factor in (1, 8, 64, 512, 4096, 32768) if len(trace) > _LONG_TRACE else (1,):
        window = factor * _WINDOW
        if period := _recover_period(averaged(trace[:window], factor)):
            found = period * factor
        # Few frames in view can pass for a harmonic, so look wider while they stay well resolved.
        if found and (window >= len(trace) or found < 8 * factor * AMPLE_PERIOD):
            break
    return found


def _recover_period(trace: np.ndarray) -> float | None:
    """The period of the steps, if the trace is a staircase."""
    if len(trace) < _SHORTEST_PERIOD * _FEWEST_FRAMES * 2:
        return None
    _, start = next(chunks(trace))
    steps = np.abs(np.diff(start))
    # In a staircase, neighbours lie much closer than samples a few frames apart.
    lags = [lag for lag in (7, 23, 101, 499, 2503) if lag < len(start) / _FEWEST_FRAMES]
    apart = max((np.mean((start[lag:] - start[:-lag]) ** 2) for lag in lags), default=0)
    if not np.mean(steps**2) < _STAIRCASE * apart:
        return None
    sizes = activity(start)
    length = 1 << int(np.ceil(np.log2(len(sizes))) + 1)
    spectrum = np.abs(np.fft.rfft(np.diff(sizes, prepend=sizes[0]), length))
    frequency = np.arange(len(spectrum)) / length
    spectrum /= 2 * np.sin(np.pi * frequency) + 4 * _FEWEST_FRAMES / len(start)
    usable = (frequency > _FEWEST_FRAMES / len(start)) & (frequency < 1.02 / _SHORTEST_PERIOD)
    spectrum[~usable] = 0
    # Sharp steps have harmonics as strong as the fundamental: take the lowest strong line.
    for lowest in np.flatnonzero(spectrum > _STRONG_LINE * spectrum.max())[:200]:
        peak = lowest + spectrum[lowest : lowest + 8].argmax()
        around = spectrum[int(0.7 * peak) : int(1.3 * peak) + 1]
        if spectrum[peak] > _LINE_OVER_FLOOR * np.median(around[around > 0]):
            return _confirmed(start, *lock(start, length / peak))
    return None


def _confirmed(trace: np.ndarray, period: float, phase: float) -> float | None:
    """The period, or the multiple of it that has the steps; None if frames do not hold still."""
    starts = np.arange(phase, len(trace) - period - 1, period)[1:]
    before, early, middle, late = (
        trace[(starts + period * at).astype(np.intp)] for at in (-0.2, 0.4, 0.5, 0.9)
    )
    steps, noise = (middle - before) ** 2, 2 * jitter(trace) ** 2
    unrest = np.mean((late - early) ** 2)
    if not steps.mean() > max(_STEP_OVER_NOISE * unrest, _STEP_OVER_UNREST * (unrest - noise)):
        return None
    # A harmonic of the true line has steps at only every so many of its frames. The largest are
    # capped, or the one step from the all-off frame would pass for such a rhythm.
    steps = steps.clip(
        max=np.sort(steps)[-min(len(steps), 4 + len(steps) // _HIGHEST_HARMONIC // 2)]
    )
    for multiple in range(min(_HIGHEST_HARMONIC, len(steps) // 4), 1, -1):
        *rest, busiest = sorted(steps[first::multiple].sum() for first in range(multiple))
        if busiest > _RHYTHM * rest[-1]:
            return period * multiple
    return period
