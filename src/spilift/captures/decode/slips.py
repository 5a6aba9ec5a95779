"""Finding where a lost or doubled frame made interleaved readings pair up one frame later."""

import numpy as np

from spilift.captures.robust import running_median

_FEWEST_PAIRS = 12
_SLIP_SIGMAS = 5.5
_VOTE_SPREAD = 0.55
"""The standard deviation of one pair's vote where there is only noise."""
_STRANGERS = 0.4
"""Strangers differ as much as their sum strays. Halves that rise together differ far less."""


def find_slip(readings: np.ndarray) -> int | None:
    """The first pair that is no longer whole, if any."""
    sums = readings[:-1] + readings[1:]
    strays = np.abs(sums - running_median(sums, reach=10))
    count = len(strays) // 2
    aligned, shifted = strays[0 : 2 * count : 2], strays[1 : 2 * count : 2]
    floor = 1e-6 * np.abs(readings).max() + 1e-300
    # From -1 where the pairs are as they should be to +1 where they have slipped.
    votes = (aligned - shifted) / (aligned + shifted + floor)
    if np.count_nonzero(votes > 0) < _SLIP_SIGMAS * _VOTE_SPREAD * _FEWEST_PAIRS**0.5:
        return None
    running = np.concatenate([[0], np.cumsum(votes)])
    end = int((running - np.minimum.accumulate(running)).argmax())
    start = int(running[: end + 1].argmin())
    length = end - start
    if length < _FEWEST_PAIRS or votes[start:end].sum() < _SLIP_SIGMAS * _VOTE_SPREAD * length**0.5:
        return None
    differences = abs(readings[2 * start : 2 * end : 2] - readings[2 * start + 1 : 2 * end : 2])
    if differences.sum() < _STRANGERS * aligned[start:end].sum():
        return None
    # One pair earlier: the last that looks whole may already be two strangers.
    return max(0, start - 1)
