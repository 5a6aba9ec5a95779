"""Telling how a run of readings is laid out, from the fact that a pair's halves mirror."""

import numpy as np

from spilift.captures.robust import jitter, running_median, trend

PAIRED = 0.75
_SLIP_SIGMAS = 5.0


def pairing_strength(first: np.ndarray, second: np.ndarray) -> float:
    """From 0 to 1: the share of strong rises in either half that an equal fall in the other meets.

    Only rises are looked at, since a dropout takes both halves down.
    """
    sums, differences = first + second, first - second
    if jitter(sums) < 0.4 * jitter(differences):
        return 1.0
    misfit = sums - running_median(sums, reach=4)
    differences = np.abs(differences - trend(differences, block=256))
    noise = jitter(sums) + 1e-6 * np.abs(sums).max()
    rises = (misfit + differences) / 2
    brighter = np.maximum(first, second)
    if np.count_nonzero(brighter == brighter.max()) > 1:
        # Saturated, and so no mirror of anything. Their partners still fall alone.
        misfit = np.where(brighter == brighter.max(), 0, misfit)
    strongest = np.argsort(rises)[-32:]
    strongest = strongest[rises[strongest] > 5 * noise]
    fits = np.abs(misfit[strongest]) < np.maximum(0.25 * differences[strongest], 3.5 * noise)
    return float(fits.mean()) if len(fits) else 0.0


def is_light_level(readings: np.ndarray) -> bool:
    """Raw levels share one sign; differences scatter about zero."""
    return bool(
        np.mean(readings * np.sign(np.median(readings)) >= 0) > 0.93 and np.median(readings)
    )


def detect_layout(readings: np.ndarray) -> str:
    if len(readings) < 8 or not is_light_level(readings):
        return "differences"
    levels, half = readings * np.sign(np.median(readings)), len(readings) // 2
    middle = np.median(levels[:32])
    rise = levels[0] - middle
    starts_all_on = rise > 0.9 * (levels.max() - middle) and rise > 0.3 * middle

    def all_off(position: int) -> bool:
        """Where the run starts with the all-on frame, its partner must be the all-off one."""
        return not starts_all_on or bool(middle - levels[position] > 0.75 * rise)

    interleaved = all_off(1) * pairing_strength(levels[0 : 2 * half : 2], levels[1::2])
    blocks = all_off(-half) * pairing_strength(levels[:half], levels[-half:])
    if max(interleaved, blocks) > PAIRED:
        return "interleaved" if interleaved >= blocks else "blocks"
    # A slip near the start leaves nearly all pairs one frame late, and a later one leaves some.
    first, second = levels[1:-1:2], levels[2::2]
    shifted = jitter(first + second) < 0.15 * jitter(first - second)
    if (shifted or all_off(1)) and find_slip(levels) is not None:
        return "interleaved"
    # Frames get about half the all-on light. The differences of an object in a corner share one
    # sign too, but they die away.
    lasts = np.median(levels[half:]) > max(0.2 * levels[0], 0.55 * np.median(levels[:half]))
    return "positive" if lasts else "differences"


def find_slip(readings: np.ndarray) -> int | None:
    """The first pair from which interleaved readings pair up one frame later, if any."""
    sums = readings[:-1] + readings[1:]
    sums = np.abs(sums - running_median(sums, reach=10))
    count = len(sums) // 2
    aligned, shifted = sums[0 : 2 * count : 2], sums[1 : 2 * count : 2]
    floor = 1e-6 * np.abs(readings).max() + 1e-300
    # From -1 where the pairs are as they should be to +1 where they have slipped.
    evidence = (aligned - shifted) / (aligned + shifted + floor)
    running = np.concatenate([[0], np.cumsum(evidence)])
    end = int((running - np.minimum.accumulate(running)).argmax())
    start = int(running[: end + 1].argmin())
    stretch = evidence[start:end]
    if len(stretch) < 12 or stretch.sum() < _SLIP_SIGMAS * 0.55 * np.sqrt(len(stretch)):
        return None
    # One pair earlier: the last that looks whole may already be two strangers.
    return max(0, start - 1)
