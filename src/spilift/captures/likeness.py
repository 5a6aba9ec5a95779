"""How alike the signals of several detectors are. One that sees the scene resembles the others."""

import numpy as np

_LOOKED_AT, _MOST_STEPS = 2**18, 4096
_AMONG_THE_BEST = 0.7
_ALIKE, _BEYOND_CHANCE = 0.25, 4.0
"""A likeness, and a number of standard errors. Captures of different scenes seldom pass both."""


def _steps(signals: np.ndarray) -> np.ndarray:
    """(C, n) changes. A long trace is averaged down first, or most would be noise within frames."""
    start = np.nan_to_num(signals[:, :_LOOKED_AT].astype(np.float64), posinf=0, neginf=0)
    factor = max(1, start.shape[1] // _MOST_STEPS)
    whole = start[:, : start.shape[1] // factor * factor]
    return np.diff(whole.reshape(len(start), -1, factor).mean(axis=2), axis=1)


def _likeness(steps: np.ndarray) -> np.ndarray:
    """(C,): how well each rises and falls with its nearest other, from 0 to 1.

    Only signs count, since the few large readings of any two scenes are much alike.
    """
    signs = np.sign(steps)
    agreement = np.abs(signs @ signs.T) / max(1, steps.shape[1])
    np.fill_diagonal(agreement, 0)
    return agreement.max(axis=1)


def see_one_scene(signals: np.ndarray) -> bool:
    """Whether the (C, n) signals plainly rise and fall together, but for any that is constant."""
    steps = _steps(signals)
    least = max(_ALIKE, _BEYOND_CHANCE / np.sqrt(max(1, steps.shape[1])))
    live = steps[steps.any(axis=1)]
    return bool(len(live) and _likeness(live).min() >= least)


def by_clarity(signals: np.ndarray) -> np.ndarray:
    """The places of (C, n) signals, first the one from which to tell timing, layout and order."""
    steps = _steps(signals)
    likeness = _likeness(steps)
    is_alike = likeness >= _AMONG_THE_BEST * likeness.max()
    return np.lexsort((-np.abs(steps).sum(axis=1), ~is_alike))


def clearest(signal: np.ndarray) -> np.ndarray:
    """(n,): the signal of one detector as it is, or the first of (C, n) by clarity."""
    return signal if signal.ndim == 1 else signal[by_clarity(signal)[0]]
