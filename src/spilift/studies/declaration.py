"""The parts that a study is declared from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from spilift.studies.records import Record

PERMUTED = "permuted"
"""As `patterns`: the natural rows in the order of the paper's order experiment."""


@dataclass(frozen=True)
class Arm:
    """One recipe, trained once for each seed. Arms may share a label, as along a rate sweep."""

    label: str
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Chart:
    """One metric of each arm, along the record field `x` if any. It is also shown as a table."""

    title: str
    metric: str = "foreground_miou"
    x: str | None = None
    at: Mapping[str, Any] = field(default_factory=dict)
    """The conditions that are held; otherwise no noise and 512 patterns."""

    def shows(self, record: Record) -> bool:
        held = {"snr_db": None, "radial_snr_db": None, "photons": None} | dict(self.at)
        if self.x != "measurements" and record.measurements not in (None, 512):
            return False
        return record.metric == self.metric and all(
            getattr(record, name) == value for name, value in held.items() if name != self.x
        )


@dataclass(frozen=True)
class Study:
    name: str
    summary: str
    arms: Sequence[Arm]
    charts: Sequence[Chart]
    data: str = "wbc"
    """Unless the user names other data."""
    measure: str = "scores"
    """A key of `executors.MEASURES`."""
    conditions: Sequence[Mapping[str, float]] = ({},)
    """Record fields that `scores` is taken under. The gallery shows the first two."""
    rates: Sequence[int] = ()
    """Prefixes at which a model that reads any rate is scored as well."""
