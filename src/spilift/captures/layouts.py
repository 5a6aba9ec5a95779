"""Telling how a run of readings is laid out, from the fact that a pair's halves mirror."""

import numpy as np

from spilift.captures.robust import running_median, trend

_PAIRED = 0.6
_SLIP_SIGMAS = 5.0


def pairing_strength(first: np.ndarray, second: np.ndarray) -> float:
    """Near 1 if the strongest rises in either half come with equal falls in the other; else 0.

    Only rises are looked at, since a dropout takes both halves down.
    """
    level = running_median((first + second) / 2, reach=4)
    offset = trend(first - second, block=256) / 2
    one, other = first - level - offset, second - level + offset
    rises, partners = np.concatenate([one, other]), np.concatenate([other, one])
    strongest = np.argsort(rises)[-max(5, min(len(rises) // 16, 48)) :]
    strongest = strongest[rises[strongest] > 0]
    if not len(strongest):
        return 0.0
    return float(np.median(np.minimum(-partners[strongest] / rises[strongest], 1)))


def is_light_level(readings: np.ndarray) -> bool:
    """Raw levels share one sign; differences scatter about zero."""
    return bool(
        np.mean(readings * np.sign(np.median(readings)) >= 0) > 0.93 and np.median(readings)
    )


def detect_layout(readings: np.ndarray) -> str:
    if len(readings) < 8 or not is_light_level(readings):
        return "differences"
    half = len(readings) // 2
    levels = readings * np.sign(np.median(readings))
    slipped = (len(levels) - 1) // 2
    strengths = {
        "blocks": pairing_strength(levels[:half], levels[-half:]),
        "interleaved": max(
            pairing_strength(levels[0 : 2 * half : 2], levels[1::2]),
            pairing_strength(levels[1 : 2 * slipped : 2], levels[2::2]),
        ),
    }
    best = max(strengths, key=strengths.__getitem__)
    if strengths[best] > _PAIRED or find_slip(levels) is not None:
        return best if strengths[best] > _PAIRED else "interleaved"
    return "positive"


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
