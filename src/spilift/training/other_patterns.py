"""The patterns beside its own that a default model trains on, so that it comes to read any.

Fourier fringes, speckle and S-matrices are left out on purpose: they test that it does.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from spilift.lifting import Lift, Prior, factorise
from spilift.optics import Acquisition

Rng = np.random.Generator
Maker = Callable[[int, int, Rng], Acquisition]
"""From a side and a count."""


def _named(order: str, side: int, count: int, _: Rng) -> Acquisition:
    return Acquisition.named(order, side, count)


def _random(encoding: str, side: int, count: int, rng: Rng) -> Acquisition:
    return Acquisition.from_patterns(rng.integers(0, 2, (count, side, side))).shown_as(encoding)


def _scattered(side: int, count: int, rng: Rng) -> Acquisition:
    """Hadamard rows at random, the coarse ones more often."""
    odds = 1 / (np.arange(side**2) + count / 8) ** 1.3
    chosen = rng.choice(side**2, count, replace=False, p=odds / odds.sum())
    return Acquisition.named("radial", side).take(np.sort(chosen))


_MAKERS: dict[str, Maker] = {
    "random": partial(_random, "pairs"),
    "random levels": partial(_random, "single"),
    "scattered": _scattered,
}
# The quickest to prepare come first, since a short run meets only the first few.
_SETS = (
    *(("cosine", 64, 128), ("random", 32, 128), ("radial", 64, 256), ("zigzag", 64, 64)),
    *(("cosine", 64, 512), ("random levels", 32, 512), ("zigzag", 64, 512), ("cosine", 64, 32)),
    *(("natural", 16, 256), ("haar", 64, 256), ("random", 32, 48), ("cake-cutting", 64, 400)),
    *(("raster", 32, 1024), ("scattered", 64, 300), ("cosine", 64, 256), ("radial", 64, 24)),
    *(("random", 64, 512), ("natural", 32, 1024), ("cosine", 64, 1000), ("natural", 8, 64)),
    *(("random levels", 32, 256), ("radial", 64, 512), ("zigzag", 64, 1024), ("cosine", 64, 64)),
    *(("natural", 64, 4096), ("sequency", 32, 256), ("cosine", 64, 2048), ("random", 32, 900)),
)


class OtherPatterns:
    """Each set's lift is prepared when it is first wanted."""

    def __init__(self, prior: Prior, grid: int) -> None:
        self._prior, self._grid = prior, grid
        self._lifts: dict[int, Lift] = {}

    def draw(self, steps_done: int, rng: Rng) -> Lift:
        index = int(rng.integers(min(len(_SETS), 1 + steps_done // 25)))
        if index not in self._lifts:
            name, side, count = _SETS[index]
            make = _MAKERS.get(name, partial(_named, name))
            shown = make(side, count, np.random.default_rng(index))
            factors = factorise(self._prior, shown, self._grid)
            self._lifts[index] = Lift(self._prior, shown, factors, self._grid)
        return self._lifts[index]
