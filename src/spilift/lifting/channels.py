"""Joining the lifted readings of several detectors, each of which has its own unknown gain."""

from array_api_compat import array_namespace

from spilift.optics.arrays import Array

DEPARTURE_GAIN = 4.0
"""Channels look much alike, so their departures from the mean are raised to about its size."""
_LEAST_SIGNAL = 1e-3


def parts_of(channels: int) -> int:
    """How many lifted vectors stand side by side for one capture."""
    return 1 if channels == 1 else channels + 1


def joined(pictures: Array, figures: Array, signal: Array) -> Array:
    """(B, (1 + C) · length) from (B, C, n) pictures and figures, and the (B, C, 1) `signal`.

    First comes the channels' mean, which is what one detector would give. Then comes how each
    departs from it. A channel counts by its signal, so a dim one adds little and a dead one
    nothing, though the lift has scaled their noise up to a picture like any other.
    """
    xp = array_namespace(pictures)
    weights = xp.abs(signal) + _LEAST_SIGNAL
    weights = weights / xp.max(weights, axis=1, keepdims=True)
    shares = weights / xp.sum(weights, axis=1, keepdims=True)
    picture, figure = (xp.sum(shares * part, axis=1, keepdims=True) for part in (pictures, figures))
    mean = xp.concat([picture, figure], axis=2)
    own = weights * xp.concat([DEPARTURE_GAIN * (pictures - picture), figures], axis=2)
    both = xp.concat([mean, own], axis=1)
    return both.reshape(-1, int(both.shape[1]) * int(both.shape[2]))
