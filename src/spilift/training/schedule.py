"""How far a run has come, and the learning rate and loss weights there."""

import math
from dataclasses import dataclass
from decimal import Decimal

from spilift.training.recipe import Recipe

_FINAL_RATE = 1e-6
_VALIDATIONS, _VALIDATING_SHARE = 10, 0.1
_PATTERN_ROUND, _PATTERN_ROUNDS = 0.05, 10
_GRACE = 0.15
"""The share of a time limit by which a run may lag before the clock overrides its step count."""


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    steps: int | None
    seconds: float | None

    def progress(self, step: int, elapsed: float) -> float:
        """From 0 to 1, by steps or by the clock.

        With both, a machine that keeps up goes by steps alone, and so repeats exactly.
        """
        by_steps = step / self.steps if self.steps else 0.0
        grace = _GRACE if self.steps else 0.0
        by_clock = (elapsed / self.seconds - grace) / (1 - grace) if self.seconds else 0.0
        return min(1.0, max(by_steps, by_clock))

    def period(self, progress: float) -> int:
        """Whole epochs done, or tenths of a run without epochs."""
        return math.floor(progress * (self.recipe.epochs or _VALIDATIONS) + 1e-9)

    def validates(self, last_period: int, progress: float, share_so_far: float) -> bool:
        """After each period, but a run by the clock spends only a share of its time on that."""
        affordable = bool(self.steps) or progress == 1 or share_so_far < _VALIDATING_SHARE
        return self.period(progress) > last_period and affordable

    def pattern_round(self, progress: float) -> int | None:
        """Learned patterns are dithered after each round, and then stay for the rest of the run."""
        done = math.floor(progress / _PATTERN_ROUND + 1e-9)
        return done if done < _PATTERN_ROUNDS else None

    def rate_factor(self, progress: float) -> float:
        """The learning rate as a share of the recipe's."""
        recipe = self.recipe
        if recipe.schedule == "trapezoid":
            return min(0.02 + progress / 0.03, 1.0, (1 - progress) / 0.7)
        if recipe.epochs:
            progress = self.period(progress) / recipe.epochs
        angle = math.pi * progress / (2 if recipe.schedule == "half-cosine" else 1)
        floor = _FINAL_RATE / recipe.learning_rate
        return floor + (1 - floor) * (1 + math.cos(angle)) / 2

    def auxiliary_weight(self, progress: float) -> float:
        """α of Eq. 5, on the schedule of Eq. 6 for TPLS; β is 1 − α."""
        recipe = self.recipe
        if recipe.auxiliary != "tpls":
            return 0.5 if recipe.auxiliary == "fixed" else 0.0
        first, second = recipe.phases
        if recipe.epochs:
            # Each phase is floored alone, in decimal: floats would end WBC's second at epoch 161.
            first, second = (int(Decimal(str(share)) * recipe.epochs) for share in recipe.phases)
            progress = self.period(progress)
        return 0.9 if progress < first else 0.5 if progress < first + second else 0.1
