"""How patterns with negative values become frames of light, and light levels readings again."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from array_api_compat import array_namespace

from spilift.optics.arrays import Array, like


@dataclass(frozen=True, eq=False)
class Encoding:
    """Patterns go in groups. A group's frames are `bias` + `mixing` @ its patterns, from 0 to 1."""

    name: str
    mixing: np.ndarray
    """(frames, patterns) of one group."""
    description: str
    bias: float = 0.5

    @property
    def leaves_offset(self) -> bool:
        """Whether the readings keep the dark level, and the light that all frames share."""
        return len(self.mixing) == 1

    def frame_count(self, measurements: int) -> int:
        frames, patterns = self.mixing.shape
        return -(-measurements // patterns) * frames

    def pattern_of_frame(self, measurements: int) -> np.ndarray:
        """(frames,): the first pattern of each frame's group."""
        frames, patterns = self.mixing.shape
        return np.arange(self.frame_count(measurements)) // frames * patterns

    def levels(self, readings: Array, totals: Array) -> Array:
        """(B, frames) light levels, from (B, M) readings Φx and the (B,) sums of the scenes.

        Here and in `readings`, B may be two axes: of captures and of channels.
        """
        patterns, leading = self.mixing.shape[1], readings.shape[:-1]
        if missing := -readings.shape[-1] % patterns:
            readings = array_namespace(readings).concat([readings, 0 * readings[..., :missing]], -1)
        groups = readings.reshape(*leading, -1, 1, patterns) * like(self.mixing, readings)
        return groups.sum(-1).reshape(*leading, -1) + self.bias * totals[..., None]

    def readings(self, levels: Array) -> Array:
        """(B, M) from (B, frames) light levels, with nothing corrected."""
        groups = levels.reshape(*levels.shape[:-1], -1, len(self.mixing))
        return (groups @ like(self._unmixing, levels)).reshape(*levels.shape[:-1], -1)

    @cached_property
    def _unmixing(self) -> np.ndarray:
        return np.linalg.pinv(self.mixing).T.round(12)


def _phase_steps(name: str, steps: int) -> Encoding:
    phases = 2 * np.pi * np.arange(steps) / steps
    mixing = np.column_stack([np.cos(phases), np.sin(phases)]).round(12) / 2
    return Encoding(name, mixing, f"each frequency at {steps} equal steps of phase, from 0")


PAIRS = Encoding("pairs", np.array([[0.5], [-0.5]]), "each pattern, then its complement")
ENCODINGS = {
    encoding.name: encoding
    for encoding in (
        PAIRS,
        Encoding("single", np.array([[0.5]]), "each pattern once"),
        _phase_steps("three-step", 3),
        _phase_steps("four-step", 4),
    )
}
AS_THEY_ARE = Encoding("single", np.ones((1, 1)), "each pattern once", bias=0)
"""`single` for patterns that have no negative values."""
