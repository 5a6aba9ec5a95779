"""The lamp's course over a run, from sums that hold no scene: the simplest curve that fits."""

from functools import lru_cache

import numpy as np
from numpy.polynomial.legendre import legvander

from spilift.captures.robust import quantile, running_median, spread, trend

_HIGHEST_DEGREE = 3
_TERM_SIGMAS = 4.0
"""A term of the curve must stand this far above the noise: one false term in 5,000 runs."""
_FEW_SUMS = 16
"""From so few sums the noise may be underestimated twofold."""
_WANDER = 0.7
"""Of the noise. A running median of noise alone scatters by 0.32 of it."""
_WANDER_REACH = 7
_BLOCK = 32
_BLOCK_ROUNDS = 4
_BLOCK_SAMPLE = 256
_DIMMEST_BLOCK = 0.6
_FEWEST_TRUSTED = 0.25
_LIT = 0.25
"""Of the brighter sums. Below it a pair lies in a dropout."""


def usual_sums(sums: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """The pair sums that the lamp alone would give, bridging dropouts however long."""
    is_lit = sums > _LIT * quantile(sums, 0.75)
    trusted = is_lit & ~suspect
    (lit,) = (
        trusted if np.count_nonzero(trusted) > _FEWEST_TRUSTED * len(sums) else is_lit
    ).nonzero()
    return np.interp(np.arange(len(sums)), lit, slow_part(sums[lit]))


def slow_part(sums: np.ndarray) -> np.ndarray:
    return trend(sums, block=min(_BLOCK, max(3, len(sums) // 4)))


def dimming_of_second_block(first: np.ndarray, second: np.ndarray) -> float:
    """The light on the second block over that on the first: half a run's fade."""
    step = max(1, len(first) // _BLOCK_SAMPLE)
    time = np.arange(len(first))[::step] / len(first)
    best, reach = 1.0, 1 / _DIMMEST_BLOCK
    for _ in range(_BLOCK_ROUNDS):
        # Under the right ratio, these sums hold nothing of the scene and nothing of the fade.
        ratios = best * np.geomspace(1 / reach, reach, 11)[:, None]
        sums = (first[::step] + second[::step] / ratios) / ratios**time
        levels = np.median(sums, axis=1, keepdims=True)
        if not levels.min() > 0:
            return 1.0
        best, reach = ratios[np.abs(sums / levels - 1).sum(axis=1).argmin(), 0], reach**0.2
    return float(best)


def light_on_frames(sums: np.ndarray, layout: str, noise: float) -> np.ndarray:
    """(2, M): half a pair's light, at the time of each of its two frames."""
    count = len(sums)
    doubt = noise * (1 + _FEW_SUMS / count)
    terms = sums @ polynomials(count)
    degree = max(np.flatnonzero(np.abs(terms) > _TERM_SIGMAS * doubt), default=0)
    design, solver = _curves(count, layout, degree)
    light = design @ (solver @ sums)
    # The halves of blocks lie half a run apart, so their sums cannot place a quick change.
    if layout == "interleaved" and count > 4 * _WANDER_REACH:
        wander = running_median(sums - light[0] - light[1], _WANDER_REACH)
        if max(spread(wander), np.abs(wander).max() / 4) > _WANDER * noise:
            light = light + wander / 2
    return light


def light_under_uneven_sums(sums: np.ndarray) -> np.ndarray:
    """(2, M) where some patterns lift their sums: a line through the low sums of each eighth."""
    lows = np.array([quantile(part, 0.25) for part in np.array_split(sums, 8)])
    earlier, later = np.triu_indices(len(lows), 1)
    slope = np.median((lows[later] - lows[earlier]) / (later - earlier))
    start = np.median(lows - slope * np.arange(len(lows)))
    return np.tile(start + slope * np.linspace(-0.5, 7.5, len(sums)), (2, 1)) / 2


@lru_cache(maxsize=8)
def polynomials(count: int) -> np.ndarray:
    return np.linalg.qr(legvander(np.linspace(-1, 1, count), min(_HIGHEST_DEGREE, count - 1)))[0]


@lru_cache(maxsize=16)
def _curves(count: int, layout: str, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Polynomials at the times of the positive and negative frames, and their fit to sums."""
    design = legvander(np.linspace(-1, 1, 2 * count), degree)
    first, second = np.split(design, 2) if layout == "blocks" else (design[::2], design[1::2])
    return np.stack([first, second]), np.linalg.pinv(first + second)
