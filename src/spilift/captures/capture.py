"""One capture: a measurement for each pattern, and what was wrong on the way there."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spilift.errors import SpiliftError
from spilift.optics import Acquisition

LARGEST_READING = 1e60
"""Beyond this or its inverse a number is no reading, and ratios and squares would overflow."""


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    fatal: bool = False
    """Whether no mask may be made. Other problems are corrected, or their readings left out."""


@dataclass(frozen=True)
class Capture:
    """Of several detectors, `values` and `readings` have a row for each, and `noise` is (C,)."""

    values: np.ndarray
    """(M,) pair differences in display order, corrected for dark level and drift."""
    present: np.ndarray
    """(M,) booleans: False where a measurement is lost. Its value is then 0."""
    layout: str
    readings: np.ndarray = field(repr=False)
    """The detector's level for each frame, before any correction."""
    acquisition: Acquisition | None = None
    """The patterns, where they are carried, stated, or chosen for a model."""
    drift: float | None = None
    """The share by which the light fell over the run; negative if it rose."""
    dark: float | None = None
    noise: Any = None
    """The standard deviation of one measurement, where pair sums show it."""
    problems: tuple[Problem, ...] = ()
    lead: int = 0
    """The detector with the clearest signal, whose `drift` and `dark` these are."""

    @property
    def channels(self) -> int:
        return len(self.values) if self.values.ndim == 2 else 1

    @property
    def clearest(self) -> Capture:
        """As the `lead` detector alone gave it, for all that is the same in every channel."""
        if self.channels == 1:
            return self
        values, readings, noise = (
            part[self.lead] for part in (self.values, self.readings, self.noise)
        )
        noise = None if np.isnan(noise) else float(noise)
        return replace(self, values=values, readings=readings, noise=noise, lead=0)

    @property
    def patterns(self) -> Acquisition:
        """The acquisition, for the steps that cannot go on without it."""
        if self.acquisition is None:
            raise SpiliftError(
                "Its patterns are not known. Give --patterns and --size; `spilift inspect` "
                "suggests them."
            )
        return self.acquisition

    @property
    def paired(self) -> bool:
        return self.layout in ("interleaved", "blocks")
