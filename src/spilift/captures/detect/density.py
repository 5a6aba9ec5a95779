"""The probability density of a run of measurements, whichever patterns they were made with.

Unlike `plausibility`, which ranks patterns for given measurements, this compares different ways to
make measurements from the same readings. It is the best of three accounts: sizes that change from
octave to octave, a scan of a scene without negative light, or one small object in another order.
Values are in units of the largest reading, and densities in nats.
"""

from functools import cache, lru_cache

import numpy as np

from spilift.captures.detect.candidates import at_each_size, distinct, sequencies
from spilift.captures.detect.scans import SCANS, cells
from spilift.captures.robust import quantile
from spilift.optics import FIXED_ORDERS
from spilift.optics.patterns.hadamard import Hadamard, basis_length

FLOOR = 1e-3
"""No account is trusted to be more exact than this."""
_SCALES = np.geomspace(FLOOR, 1, 21)
_OCTAVES, _BINS_AN_OCTAVE = 14, 8
_SIZES = FLOOR / 4 * 2 ** (np.arange(_OCTAVES * _BINS_AN_OCTAVE) / _BINS_AN_OCTAVE)
_STRONG_SHARES = np.array([0.03, 0.15, 0.5, 1.0])
_FIRST_OCTAVE = 16
_CONTRASTS = np.array([0.01, 0.04, 0.12, 0.35, 1.0])
"""How unevenly a cell's light is parted between its halves."""
_WILD_SHARE, _WILD_SIZE = 0.05, 3.0
_COPY_PRICE = 3.0
_GROUND_SHARE = 0.25
_LEAST_DENSITY = 1e-12
"""One wild value costs no more than this."""
_RADII = (0.02, 0.04, 0.07, 0.11, 0.16)
_PLACES, _PLACES_A_RADIUS, _PIXELS = 48, 3, 128
_LONGEST_FIT = 8192
_LARGE = 0.5
"""An object is fitted only if the all-on measurement has less than this share of the energy."""


def log_density(values: np.ndarray) -> float:
    """Of (M,) measurements after the first, which is the all-on one and positive."""
    accounts = [_by_octaves(values), _as_a_scan(values)]
    if len(values) <= _LONGEST_FIT and values[0] ** 2 < _LARGE * (values @ values):
        accounts.append(_as_an_object(values))
    return max(accounts)


def _normal(squares: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return np.exp(-squares / (2 * variances)) / np.sqrt(2 * np.pi * variances)


def _log_mean(logs: np.ndarray, axis: int = -1) -> np.ndarray:
    top = logs.max(axis=axis, keepdims=True)
    return np.log(np.exp(logs - top).mean(axis=axis)) + top.squeeze(axis)


@cache
def _mixtures() -> np.ndarray:
    """(sizes, noises, mixtures): the log-density of noise, with a share of stronger values."""
    squares, noise = _SIZES[:, None, None, None] ** 2, _SCALES[::2, None, None] ** 2
    strong = _normal(squares, noise + _SCALES[::2, None] ** 2)
    mixed = _STRONG_SHARES * strong + (1 - _STRONG_SHARES) * _normal(squares, noise)
    return np.log(mixed + 1e-300).reshape(len(_SIZES), len(noise), -1)


def _by_octaves(values: np.ndarray, start: int = 1) -> float:
    if start >= len(values):
        return 0.0
    octave = np.frexp(np.arange(start, len(values)) // _FIRST_OCTAVE)[1]
    octave -= octave[0]
    size = np.log2(np.abs(values[start:]).clip(_SIZES[0], _SIZES[-1]) / _SIZES[0])
    bins = octave * len(_SIZES) + np.rint(size * _BINS_AN_OCTAVE).astype(int)
    counts = np.bincount(bins, minlength=(octave[-1] + 1) * len(_SIZES)).reshape(-1, len(_SIZES))
    return float(_log_mean(_log_mean(np.tensordot(counts, _mixtures(), 1)).sum(axis=0)))


def _as_a_scan(values: np.ndarray) -> float:
    """Each octave parts the cells of the last in two, and so is bounded by their light."""
    starts = 1 << np.arange(min(len(values), _LONGEST_FIT).bit_length() - 1)
    wholes = [cells(values[:start]) for start in starts]
    light = np.concatenate(wholes)
    above_ground = np.concatenate(
        [whole - max(0, quantile(whole, _GROUND_SHARE)) for whole in wholes]
    )
    parts = np.concatenate([cells(values[start : 2 * start]) for start in starts])
    noise = _SCALES[::2, None, None]
    lit, bright = ((one - 2 * noise).clip(min=0) for one in (light, above_ground))
    sizes = np.concatenate([_CONTRASTS[:, None] * lit, _CONTRASTS[-2:, None] * bright], axis=1)
    variances = noise**2 + sizes**2
    variances, squares = variances.astype(np.float32), (parts**2).astype(np.float32)
    each = (1 - _WILD_SHARE) * _normal(squares, variances)
    each += _WILD_SHARE * _normal(squares, _WILD_SIZE**2 * variances)
    octaves = np.add.reduceat(np.log(each + _LEAST_DENSITY), starts - 1, axis=-1).astype(np.float64)
    # An object that lies within one stripe of a pattern repeats or mirrors all readings so far.
    for sign in (1, -1):
        misfits = (parts - sign * above_ground) ** 2
        variances = 2 * noise**2 + (_CONTRASTS[:2, None] * bright) ** 2
        copies = np.add.reduceat(
            np.log(_normal(misfits, variances) + _LEAST_DENSITY), starts - 1, axis=-1
        )
        octaves = np.concatenate([octaves, copies - _COPY_PRICE], axis=1)
    return float(_log_mean(_log_mean(octaves, 1).sum(axis=1))) + _by_octaves(
        values, 2 * int(starts[-1])
    )


@cache
def _bumps() -> np.ndarray:
    """(bumps, sequencies): the Walsh coefficients of an object's outline along one axis."""
    pixels, places = ((np.arange(n) + 0.5) / n for n in (_PIXELS, _PLACES))
    outlines = [
        1 - ((pixels - place) / radius) ** 4
        for radius in _RADII
        for place in places[:: 1 + int(radius * _PLACES / _PLACES_A_RADIUS)]
    ]
    walsh = Hadamard.functions(np.arange(_PIXELS), _PIXELS)
    return (np.clip(outlines, 0, None) @ walsh.T).astype(np.float32)


@lru_cache(maxsize=32)
def _filters(count: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each order that is no scan: its sequencies, the bumps, and each object's length."""
    names = [name for name in FIXED_ORDERS if name not in SCANS]
    filters = []
    for shown in distinct([one for name in names for one in at_each_size(name, count)]):
        keys = sequencies(shown)[1:]
        if keys.max() < _PIXELS:
            bumps = _bumps()[:, : basis_length(int(keys.max()) + 1)]
            energy = _spread_over(bumps**2, keys, np.ones(len(keys)))
            filters.append((keys, bumps, np.sqrt(energy) + FLOOR))
    return filters


def _spread_over(bumps: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    table = np.zeros((bumps.shape[1],) * 2, np.float32)
    table[keys[:, 0], keys[:, 1]] = values
    return bumps @ table @ bumps.T


def _as_an_object(values: np.ndarray) -> float:
    """What the best matched filter leaves, less the price of choosing it."""
    best, fitted, choices = 0.0, np.zeros(len(values)), 1
    for keys, bumps, lengths in _filters(len(values)):
        matches = _spread_over(bumps, keys, values[1:]) / lengths
        down, along = np.unravel_index(matches.argmax(), matches.shape)
        choices += min(matches.size, len(values) ** 2)
        if matches[down, along] > best:
            best = matches[down, along]
            shape = bumps[down, keys[:, 0]] * bumps[along, keys[:, 1]]
            fitted[1:] = best * shape / lengths[down, along]
    return _by_octaves(values - fitted) - float(np.log(choices))
