"""Cutting an oversampled trace into one level for each frame, in memory of the trace's order."""

from collections.abc import Iterator

import numpy as np

from spilift.captures.capture import LARGEST_READING
from spilift.captures.likeness import clearest
from spilift.captures.profile import DEFAULT_SETTLE, Profile
from spilift.errors import SpiliftError

_CHUNK = 2**21
AMPLE_PERIOD = 32
"""Longer frames are averaged down to about so many samples."""
_END_MARGIN = 0.1
_CALMER = 2.0
"""In standard errors: how much stiller frames must hold under another timing than the given one."""
_LIT = 0.12
_USUAL_FRAME = 0.25
_ALL_ON = 0.75
"""Shares of the span from the darkest frame to the brightest."""
_BELOW_DARK, _FEWEST_LIT = -0.1, 4
_LAST_FRAME, _LATE_START = 0.3, 0.2
"""Shares of a frame that the recording may lack at its end, and at its start."""
_ROUNDING = 1e-3
SYNCH_LEVELS = (0.002, 0.998)
"""The quantiles that are taken as a synch's two levels."""
_LOW, _HIGH = 0.4, 0.6
"""Shares of the way between them, which a new level must pass."""
_FEWEST_EDGES = 3
_EDGE_JITTER, _EARLY, _LATE = 0.2, 0.6, 1.1
_FALSE_EDGE, _PAUSE, _MISSED_EDGE = 0.55, 1.6, 0.4
"""In periods: gaps between edges. One within the last of two periods lacks an edge."""
CLOCK_ERROR = 0.02
_FRAMES_A_BLOCK, _PADDING, _FINE_STEPS = 4, 4, 33


def cut_trace(trace: np.ndarray, synch: np.ndarray | None, profile: Profile) -> list[np.ndarray]:
    """The levels of each run of frames, by the synch's `edges` or else by the `period`.

    The (C, n) traces of several detectors are all cut where the clearest one is.
    """
    settle = profile.settle
    if synch is not None:
        edges = _frame_starts(synch_edges(synch)[profile.edges or "rising"], trace.shape[-1])
        return [_levels(trace, starts, period, settle) for starts, period in _runs(edges)]
    period = profile.period
    if period is None or period == 1:
        return [trace]
    if (samples := trace.shape[-1]) < 2 * period:
        raise SpiliftError(f"{samples} samples hold no two frames of {period}. Check --period.")
    # Over a long frame, one step is lost among thousands of noisy samples until they are averaged.
    factor = max(1, int(period // AMPLE_PERIOD))
    trace = averaged(trace, factor)
    lead = clearest(trace)
    period, first = _timing(lead, period / factor, settle)
    levels = _levels(trace, _starts(lead, period, first), period, settle)
    if levels.shape[-1] == profile.frames:
        return [levels]
    return [levels[..., _lit_frames(clearest(levels))]]


def _starts(trace: np.ndarray, period: float, first: float) -> np.ndarray:
    return first + period * np.arange(int((len(trace) - first) / period + _LAST_FRAME))


def _timing(trace: np.ndarray, period: float, settle: float) -> tuple[float, float]:
    """The period and the first frame's start: as given, unless the steps clearly lie elsewhere."""
    locked, phase = lock(trace, period)
    # A first frame counts if the recording began within its settling time.
    first = phase - locked * np.floor(phase / locked + max(settle, _LATE_START))
    fitted = len(trace) / max(1, round(len(trace) / period))
    best, least = (period, 0.0), np.inf
    for timing in ((period, 0.0), (fitted, 0.0), (locked, first)):
        change = unrest(trace, *timing)
        if change < least * (1 - _CALMER / np.sqrt(len(trace) / period)):
            best, least = timing, change
    return best


def unrest(trace: np.ndarray, period: float, first: float) -> float:
    """The mean square of the change within frames, once they have settled."""
    begin, end = _windows(_starts(trace, period, first), period, DEFAULT_SETTLE, len(trace))
    begin = np.minimum(begin, end - 2).clip(min=0)
    return float(np.nanmean((trace[end - 1].astype(np.float64) - trace[begin]) ** 2))


def _windows(
    starts: np.ndarray, period: float, settle: float, length: int
) -> tuple[np.ndarray, np.ndarray]:
    begin = np.floor(starts + min(settle * period + 0.5, period - 1) + _ROUNDING).astype(np.intp)
    end = np.floor(starts + (1 - _END_MARGIN) * period + 0.5).astype(np.intp)
    begin = np.maximum(begin[begin < length], 0)
    return begin, np.clip(end[: len(begin)], begin + 1, length)


def _levels(trace: np.ndarray, starts: np.ndarray, period: float, settle: float) -> np.ndarray:
    if trace.ndim == 2:
        return np.stack([_levels(channel, starts, period, settle) for channel in trace])
    begin, end = _windows(starts, period, settle, len(trace))
    levels = np.empty(len(begin))
    step = max(1, int(_CHUNK / period))
    for first in range(0, len(begin), step):
        low, high = begin[first : first + step], end[first : first + step]
        # Each window is summed alone, so that one NaN spoils one frame.
        part = np.append(trace[low[0] : high.max()].astype(np.float64), 0)
        sums = np.add.reduceat(part, np.stack([low, high], axis=1).ravel() - low[0])[::2]
        levels[first : first + step] = sums / (high - low)
    return levels


def chunks(values: np.ndarray, length: int = _CHUNK) -> Iterator[tuple[int, np.ndarray]]:
    """Float chunks that overlap by one sample, with their offsets. Unusable samples become 0."""
    for start in range(0, len(values) - 1, length):
        part = values[start : start + length + 1].astype(np.float64)
        yield start, np.where(np.abs(part) < LARGEST_READING, part, 0)


def _crossings(synch: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The samples at which the synch takes a new level, and which: +1 for high, -1 for low."""
    found, state = [], 0
    for start in range(0, len(synch), _CHUNK):
        part = synch[start : start + _CHUNK]
        # Between the thresholds, or at a blank sample, the state holds: ringing makes no edges.
        is_high, is_low = part > low + _HIGH * (high - low), part < low + _LOW * (high - low)
        side = is_high.view(np.int8) - is_low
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
    is_cut_short = edges[-1] + (1 - _END_MARGIN) * period > trace.shape[-1]
    if np.abs(gaps - period).max() > 1 + _EDGE_JITTER * period or is_cut_short:
        raise SpiliftError("The synch's edges are uneven, or the last frame is cut short.")
    return _levels(trace, edges, period, settle)


def synch_edges(synch: np.ndarray) -> dict[str, np.ndarray]:
    """The samples of the "rising" edges, the "falling" ones, and "both"."""
    thinned = synch[:: len(synch) // _CHUNK * 2 + 1].astype(np.float64)
    thinned = thinned[np.isfinite(thinned)]
    levels = np.quantile(thinned, SYNCH_LEVELS) if len(thinned) else (0, 0)
    positions, sides = _crossings(synch, *levels)
    if min(np.count_nonzero(sides > 0), np.count_nonzero(sides < 0)) < _FEWEST_EDGES:
        raise SpiliftError("The synch channel has almost no edges. Check --synch and the wiring.")
    return {"rising": positions[sides > 0], "falling": positions[sides < 0], "both": positions}


def _frame_starts(edges: np.ndarray, length: int) -> np.ndarray:
    """The level at the first sample is an edge only if a whole frame follows it."""
    usual = np.median(np.diff(edges))
    if edges[0] == 0 and not _EARLY * usual < edges[1] < _LATE * usual + 1:
        edges = edges[1:]
    return edges[edges + 0.5 * usual < length]


def _runs(edges: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Long pauses part repeated captures. Any other uneven gap would shift all later frames."""
    gaps = np.diff(edges)
    period = float(np.median(gaps))
    runs = np.split(edges, np.flatnonzero(gaps > _PAUSE * period) + 1)
    repeated = len({len(run) for run in runs[:-1]}) <= 1 and not np.any(
        abs(gaps / period - 2) < _MISSED_EDGE
    )
    uneven = np.flatnonzero(
        (gaps < _FALSE_EDGE * period) | ((gaps > _PAUSE * period) & (not repeated))
    )
    if len(uneven):
        raise SpiliftError(
            f"Synch edges come every {period:g} samples, but {gaps[uneven[0]]} apart after sample "
            f"{edges[uneven[0]]}: a frame has slipped or an edge is false. Check the trigger, or "
            "cut by --period."
        )
    return [(run, period) for run in runs]


def activity(part: np.ndarray) -> np.ndarray:
    """The size of each step, evened out so that the few large early ones do not rule."""
    return np.sqrt(np.abs(np.diff(part)))


def averaged(trace: np.ndarray, factor: int) -> np.ndarray:
    if factor == 1:
        return trace
    whole = trace[..., : trace.shape[-1] // factor * factor]
    return whole.reshape(*trace.shape[:-1], -1, factor).mean(axis=-1, dtype=np.float64)


def lock(trace: np.ndarray, period: float) -> tuple[float, float]:
    """The period refined over the whole trace, since clocks differ, and the first frame's start."""
    block = int(np.ceil(_FRAMES_A_BLOCK * period))
    wave = np.exp(-2j * np.pi * np.arange(block) / period)
    parts = []
    for _, part in chunks(trace, block * max(1, _CHUNK // block)):
        steps = activity(part)
        blocks = np.pad(steps, (0, -len(steps) % block), "mean").reshape(-1, block)
        blocks -= blocks.mean(axis=1, keepdims=True)
        parts.append(blocks @ wave.real + 1j * (blocks @ wave.imag))
    lines = np.concatenate(parts)
    offsets = block * np.arange(len(lines))
    lines *= np.exp(-2j * np.pi * offsets / period)
    coarse = np.fft.fftfreq(_PADDING * len(lines), block)
    strength = np.abs(np.fft.fft(lines, len(coarse))) * (np.abs(coarse) * period <= CLOCK_ERROR)
    nearby = coarse[strength.argmax()] + np.linspace(-1, 1, _FINE_STEPS) * coarse[1]
    sums = np.array([lines @ np.exp(-2j * np.pi * shift * offsets) for shift in nearby])
    best = np.abs(sums).argmax()
    period = 1 / (1 / period + nearby[best])
    # Step k lies between samples k and k + 1.
    return float(period), float((1 - np.angle(sums[best]) * period / (2 * np.pi)) % period)


def _lit_frames(levels: np.ndarray) -> slice:
    """All but the dark stretches before the all-on frame and after the last lit one."""
    if not np.isfinite(levels).any():
        return slice(None)
    light = levels * np.sign(np.nanmedian(levels) or 1)
    floor, peak = np.nanmin(light), np.nanmax(light)
    is_lit = light > floor + _LIT * (peak - floor)
    lit = np.flatnonzero(is_lit)
    if len(lit) < _FEWEST_LIT or floor < _BELOW_DARK * peak:
        return slice(None)
    if np.median(light[lit[0] : lit[-1] + 1]) < floor + _USUAL_FRAME * (peak - floor):
        return slice(None)  # The darkest frames are not dark, but the end of a fade.
    first, last = int(lit[0]), int(lit[-1]) + 1
    # One dark frame at the start may be half of a swapped pair.
    is_idle = light[first] > floor + _ALL_ON * (peak - floor) and (first > 1 or light[2] < light[3])
    if not is_idle:
        first = 0
    # Single frames of a tiny object are often dark, and in runs. Of a pair, only one half is.
    dark_runs = ~is_lit[first:last][:-2] & ~is_lit[first:last][1:-1] & ~is_lit[first:last][2:]
    in_pairs = is_lit[first:last:2][: (last - first) // 2] | is_lit[first + 1 : last : 2]
    if dark_runs.any() or not in_pairs.all() or (len(levels) - last < 2 and first == 0):
        return slice(first, None)
    if last < len(levels) and (last - first) % 2:
        last += 1
    return slice(first, last)
