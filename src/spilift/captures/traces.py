"""Cutting an oversampled trace into one level for each frame, in memory of the trace's order."""

from collections.abc import Iterator

import numpy as np

from spilift.captures.capture import LARGEST_READING
from spilift.captures.profile import Profile
from spilift.errors import SpiliftError

_CHUNK = 2**21
_SHORTEST_PERIOD = 3
_FEWEST_FRAMES = 16
_AMPLE_PERIOD = 32
_HIGHEST_HARMONIC = 128
_LONG_TRACE = 2**15
_END_MARGIN = 0.1


def cut_trace(trace: np.ndarray, synch: np.ndarray | None, profile: Profile) -> list[np.ndarray]:
    """The levels of each run of frames. Readings that are already one a frame pass unchanged."""
    if synch is not None:
        return [
            _levels(trace, starts, period, profile.settle)
            for starts, period in _runs(_frame_edges(trace, synch))
        ]
    if profile.period == 1:
        return [trace]
    period = profile.period or _recover_any_period(trace)
    if period is None:
        return [trace]
    if len(trace) < 2 * period:
        raise SpiliftError(f"{len(trace)} samples hold no two frames of {period}. Check --period.")
    # Over a long frame, one step is lost among thousands of noisy samples until they are averaged.
    factor = max(1, int(period // _AMPLE_PERIOD))
    trace = _averaged(trace, factor)
    period, phase = _lock(trace, period / factor)
    # A first frame counts if the recording began within its settling time.
    first = phase - period * np.floor(phase / period + max(profile.settle, 0.2))
    count = int((len(trace) - first) / period + 2 * _END_MARGIN + 0.1)
    starts = first + period * np.arange(count)
    return [_without_idle(_levels(trace, starts, period, profile.settle))]


def _levels(trace: np.ndarray, starts: np.ndarray, period: float, settle: float) -> np.ndarray:
    begin = np.floor(starts + min(settle * period + 0.5, period - 1) + 1e-3).astype(np.intp)
    end = np.floor(starts + (1 - _END_MARGIN) * period + 0.5).astype(np.intp)
    begin = np.maximum(begin[begin < len(trace)], 0)
    end = np.clip(end[: len(begin)], begin + 1, len(trace))
    levels = np.empty(len(begin))
    step = max(1, int(_CHUNK / period))
    for first in range(0, len(begin), step):
        low, high = begin[first : first + step], end[first : first + step]
        # Each window is summed alone, so that one NaN spoils one frame.
        part = np.append(trace[low[0] : high.max()].astype(np.float64), 0)
        sums = np.add.reduceat(part, np.stack([low, high], axis=1).ravel() - low[0])[::2]
        levels[first : first + step] = sums / (high - low)
    return levels


def _chunks(values: np.ndarray, length: int = _CHUNK) -> Iterator[tuple[int, np.ndarray]]:
    """Float chunks that overlap by one sample, with their offsets. Unusable samples become 0."""
    for start in range(0, len(values) - 1, length):
        part = values[start : start + length + 1].astype(np.float64)
        yield start, np.where(np.abs(part) < LARGEST_READING, part, 0)


def _crossings(synch: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The samples at which the synch takes a new level, and which: +1 for high, -1 for low."""
    found, state = [], 0
    for start, part in _chunks(synch):
        # Between the two thresholds the state holds, so that ringing makes no edges.
        side = (part > low + 0.6 * (high - low)).view(np.int8) - (part < low + 0.4 * (high - low))
        decided = np.flatnonzero(side)
        changes = decided[np.diff(side[decided], prepend=state) != 0]
        found.append((start + changes, side[changes]))
        state = side[decided[-1]] if len(decided) else state
    positions, sides = map(np.concatenate, zip(*found, strict=True))
    return positions, sides


def cut_at_rising_edges(
    trace: np.ndarray, synch: np.ndarray, frames: int, settle: float
) -> np.ndarray:
    """The levels of exactly so many frames, for a bench whose timing we set ourselves."""
    positions, sides = _crossings(synch, synch.min(), synch.max())
    edges = positions[sides > 0]
    if len(edges) != frames:
        raise SpiliftError(
            f"The synch has {len(edges)} rising edges, and should have {frames}. Check its wiring, "
            "and that the recording outlasts the frames."
        )
    gaps, period = np.diff(edges), (edges[-1] - edges[0]) / (frames - 1)
    if np.abs(gaps - period).max() > 1 + 0.2 * period or edges[-1] + 0.9 * period > len(trace):
        raise SpiliftError("The synch's edges are uneven, or the last frame is cut short.")
    return _levels(trace, edges, period, settle)


def _frame_edges(trace: np.ndarray, synch: np.ndarray) -> np.ndarray:
    """The samples at which frames begin: the rising edges, the falling ones, or both."""
    thinned = synch[:: len(synch) // _CHUNK * 2 + 1].astype(np.float64)
    positions, sides = _crossings(synch, *np.nanquantile(thinned, (0.002, 0.998)))
    rising, falling = positions[sides > 0], positions[sides < 0]
    if min(len(rising), len(falling)) < 3:
        raise SpiliftError("The synch channel has almost no edges. Check --synch and the wiring.")

    period = np.median(np.diff(rising))
    reach = max(1, int(period / 5))

    def jump(edges: np.ndarray) -> float:
        inner = edges[(edges > 0) & (edges < len(trace) - reach)][:4096]
        return float(
            np.nanmedian(np.abs(trace[inner + reach - 1] - trace[inner - 1].astype(float)))
        )

    at_rise, at_fall = jump(rising), jump(falling)
    is_square = abs(np.median(np.diff(positions)[sides[:-1] > 0]) / period - 0.5) < 0.1
    edges = falling if at_fall > 3 * at_rise else rising
    if is_square and at_rise / 2.5 < at_fall <= 3 * at_rise:
        edges = positions[: len(positions) - (sides[-1] > 0 and len(positions) % 2)]
    # The level at the first sample is an edge only if a whole frame follows it.
    usual = np.median(np.diff(edges))
    return edges[1:] if edges[0] == 0 and not 0.6 * usual < edges[1] < 1.1 * usual + 1 else edges


def _runs(edges: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Long pauses part repeated captures. Any other uneven gap would shift all later frames."""
    gaps = np.diff(edges)
    period = float(np.median(gaps))
    runs = np.split(edges, np.flatnonzero(gaps > 1.6 * period) + 1)
    repeated = len({len(run) for run in runs[:-1]}) <= 1 and not np.any(
        abs(gaps / period - 2) < 0.4
    )
    uneven = np.flatnonzero((gaps < 0.55 * period) | ((gaps > 1.6 * period) & (not repeated)))
    if len(uneven):
        raise SpiliftError(
            f"Synch edges come every {period:g} samples, but {gaps[uneven[0]]} apart after sample "
            f"{edges[uneven[0]]}: a frame has slipped or an edge is false. Check the trigger, or "
            "cut by --period."
        )
    return [(run, period) for run in runs]


def _activity(part: np.ndarray) -> np.ndarray:
    """The size of each step, evened out so that the few large early ones do not rule."""
    return np.sqrt(np.abs(np.diff(part)))


def _averaged(trace: np.ndarray, factor: int) -> np.ndarray:
    if factor == 1:
        return trace
    return trace[: len(trace) // factor * factor].reshape(-1, factor).mean(axis=1, dtype=np.float64)


def _recover_any_period(trace: np.ndarray) -> float | None:
    """Looks at ever coarser scales, where a trace is long enough to have long frames."""
    found = None
    for factor in (1, 8, 64, 512, 4096, 32768) if len(trace) > _LONG_TRACE else (1,):
        window = factor * _CHUNK // 4
        if period := _recover_period(_averaged(trace[:window], factor)):
            found = period * factor
        # Few frames in view can pass for a harmonic, so look wider while they stay well resolved.
        if found and (window >= len(trace) or found < 8 * factor * _AMPLE_PERIOD):
            break
    return found


def _recover_period(trace: np.ndarray) -> float | None:
    """The period of the steps, if the trace is a staircase."""
    if len(trace) < _SHORTEST_PERIOD * _FEWEST_FRAMES * 2:
        return None
    _, start = next(_chunks(trace))
    steps = np.abs(np.diff(start))
    # In a staircase, neighbours lie much closer than samples a few frames apart.
    lags = [lag for lag in (7, 23, 101, 499, 2503) if lag < len(start) / _FEWEST_FRAMES]
    apart = max((np.mean((start[lag:] - start[:-lag]) ** 2) for lag in lags), default=0)
    if not np.mean(steps**2) < 0.6 * apart:
        return None
    activity = _activity(start)
    length = 1 << int(np.ceil(np.log2(len(activity))) + 1)
    spectrum = np.abs(np.fft.rfft(np.diff(activity, prepend=activity[0]), length))
    frequency = np.arange(len(spectrum)) / length
    spectrum /= 2 * np.sin(np.pi * frequency) + 4 * _FEWEST_FRAMES / len(start)
    usable = (frequency > _FEWEST_FRAMES / len(start)) & (frequency < 1.02 / _SHORTEST_PERIOD)
    spectrum[~usable] = 0
    # Sharp steps have harmonics as strong as the fundamental: take the lowest strong line.
    for lowest in np.flatnonzero(spectrum > 0.6 * spectrum.max())[:200]:
        peak = lowest + spectrum[lowest : lowest + 8].argmax()
        around = spectrum[int(0.7 * peak) : int(1.3 * peak) + 1]
        if spectrum[peak] > 6 * np.median(around[around > 0]):
            return _confirmed(start, *_lock(start, length / peak))
    return None


def _confirmed(trace: np.ndarray, period: float, phase: float) -> float | None:
    """The period, or the multiple of it that has the steps; None if frames do not hold still."""
    starts = np.arange(phase, len(trace) - period - 1, period)[1:]
    before, middle, late = (
        trace[(starts + period * at).astype(np.intp)] for at in (-0.2, 0.5, 0.85)
    )
    steps = (middle - before) ** 2
    if not steps.mean() > 4 * np.mean((late - middle) ** 2):
        return None
    # A harmonic of the true line has steps at only every so many of its frames. The largest are
    # capped, or the one step from the all-off frame would pass for such a rhythm.
    steps = steps.clip(
        max=np.sort(steps)[-min(len(steps), 4 + len(steps) // _HIGHEST_HARMONIC // 2)]
    )
    for multiple in range(min(_HIGHEST_HARMONIC, len(steps) // 4), 1, -1):
        *rest, busiest = sorted(steps[first::multiple].sum() for first in range(multiple))
        if busiest > 10 * rest[-1]:
            return period * multiple
    return period


def _lock(trace: np.ndarray, period: float) -> tuple[float, float]:
    """The period refined over the whole trace, since clocks differ, and the first frame's start."""
    block = int(np.ceil(4 * period))
    wave = np.exp(-2j * np.pi * np.arange(block) / period)
    parts = []
    for _, part in _chunks(trace, block * max(1, _CHUNK // block)):
        activity = _activity(part)
        blocks = np.pad(activity, (0, -len(activity) % block), "mean").reshape(-1, block)
        blocks -= blocks.mean(axis=1, keepdims=True)
        parts.append(blocks @ wave.real + 1j * (blocks @ wave.imag))
    lines = np.concatenate(parts)
    offsets = block * np.arange(len(lines))
    lines *= np.exp(-2j * np.pi * offsets / period)
    coarse = np.fft.fftfreq(4 * len(lines), block)
    strength = np.abs(np.fft.fft(lines, len(coarse))) * (np.abs(coarse) * period <= 0.02)
    nearby = coarse[strength.argmax()] + np.linspace(-1, 1, 33) * coarse[1]
    sums = np.array([lines @ np.exp(-2j * np.pi * shift * offsets) for shift in nearby])
    best = np.abs(sums).argmax()
    period = 1 / (1 / period + nearby[best])
    # Step k lies between samples k and k + 1.
    return float(period), float((1 - np.angle(sums[best]) * period / (2 * np.pi)) % period)


def _without_idle(levels: np.ndarray) -> np.ndarray:
    """Drop the dark stretches before the all-on frame and after the last lit one."""
    if not np.isfinite(levels).any():
        return levels
    light = levels * np.sign(np.nanmedian(levels) or 1)
    floor, peak = np.nanmin(light), np.nanmax(light)
    lit = np.flatnonzero(light > floor + 0.12 * (peak - floor))
    if len(lit) < 4 or floor < -0.1 * peak:
        return levels
    first, last = lit[0], lit[-1] + 1
    # One dark frame at either end may be half of a pair.
    first = (
        first
        if light[first] > floor + 0.75 * (peak - floor) and (first > 1 or light[2] < light[3])
        else 0
    )
    return levels[first : last + (last < len(levels) and (last - first) % 2)]
