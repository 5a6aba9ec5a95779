"""How much a figure depends on which scenes were tested: a bootstrap over them."""

from collections.abc import Callable
from typing import Any

import numpy as np

RESAMPLES = 100
"""Enough to know a standard error to within about 7%."""

Statistic = Callable[[np.ndarray], float]
"""From the indices of some scenes, which may repeat, to a figure."""


def bootstrap(statistic: Statistic, scenes: int) -> dict[str, Any]:
    """A record's `value`, `standard_error` and `resamples`.

    Every arm is resampled with the same draws, so the difference of two arms' resamples is that
    of the same scenes, and a scene that is hard for both does not widen their margin's spread.
    """
    draws = np.random.default_rng(0).integers(scenes, size=(RESAMPLES, scenes))
    found: dict[str, Any] = {"value": float(statistic(np.arange(scenes)))}
    if scenes > 1:
        resamples = tuple(float(statistic(draw)) for draw in draws)
        found |= {"standard_error": float(np.std(resamples, ddof=1)), "resamples": resamples}
    return found


def bootstrap_mean(values: np.ndarray) -> dict[str, Any]:
    """The same for the mean of (n,) figures, one for each scene."""
    return bootstrap(lambda chosen: values[chosen].mean(), len(values))
