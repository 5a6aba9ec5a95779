"""Whether measurements can be a scan: Hadamard patterns in natural, sequency or row-by-row order.

In all three, at any size, pattern L + k is pattern L times pattern k wherever L is a power of two
above k. So the Walsh-Hadamard transform of the first L measurements is the light in L cells of the
field, in some order, and none of it can be negative.

It matters because the scan of an object in one half of a black field repeats or mirrors its own
readings, exactly as pairs, oversampling and captures in a row do.
"""

from functools import cache

import numpy as np

from spilift.captures.robust import quantile
from spilift.optics import FAMILIES, Acquisition
from spilift.optics.patterns.hadamard import hadamard_rows

SCANS = ("natural", "sequency", "row-by-row")
"""Orders that run along one axis first. At another size they are other patterns from the start."""
_DARK_SIGMAS, _NOISE_SIGMAS = 2.5, 5.0
_LEAK = 0.01
"""Of the cells' energy: what an uncorrected fade moves below zero."""
_DARK_SHARE, _ROUNDS = 0.2, 3
_EDGE_LIGHT = 0.04
"""Of the noise: how much an object's faint edges lift the cells that are taken to be dark."""


def may_be_scanned(known: Acquisition | None) -> bool:
    """Whether the patterns are not stated, or are a scan, or are Hadamard rows from a file."""
    if known is None or known.order in SCANS:
        return True
    return known.order not in FAMILIES and known.rows is not None


def cells(values: np.ndarray) -> np.ndarray:
    """The orthonormal transform of the longest start whose length is a power of two."""
    bits = len(values).bit_length() - 1
    down, along = _hadamard(1 << bits // 2), _hadamard(1 << (bits + 1) // 2)
    return (down @ values[: 1 << bits].reshape(len(down), -1) @ along).ravel()


@cache
def _hadamard(length: int) -> np.ndarray:
    return hadamard_rows(np.arange(length), length) / np.sqrt(length)


def is_scan(values: np.ndarray, noise: float, leak: float = _LEAK) -> bool:
    """Whether hardly any light is negative. `noise` is the standard deviation of one value."""
    light = _light(values)
    negative, count = light.clip(max=0), len(light)
    # Half of all dark cells are negative, which gives this mean and standard deviation.
    of_noise = noise**2 * (count / 2 + _NOISE_SIGMAS * np.sqrt(5 * count / 4))
    lowest = noise * (np.sqrt(2 * np.log(count)) + _DARK_SIGMAS) + np.sqrt(leak) * light.max()
    return bool(negative @ negative <= of_noise + leak * (light @ light) and light.min() > -lowest)


def ground(values: np.ndarray, noise: float) -> tuple[float, float]:
    """The part of the all-on value that an even ground gives, and by how much that may be off."""
    light = _light(values)
    level = quantile(light, _DARK_SHARE)
    for _ in range(_ROUNDS):
        dark = light[np.abs(light - level) <= _DARK_SIGMAS * noise]
        level = dark.mean() if len(dark) else level
    root = np.sqrt(len(light) + 1)
    return float(level * root), float(noise * (root / np.sqrt(len(dark) + 1) + _EDGE_LIGHT * root))


def _light(values: np.ndarray) -> np.ndarray:
    """Without the first cell, which also gathers any offset that all values share."""
    return cells(values)[1:] * np.sign(values[0])


def lit_share(values: np.ndarray) -> float:
    """The share of the cells that an even object would fill, by Parseval's theorem."""
    return float(values[0] ** 2 / (values @ values + 1e-300))
