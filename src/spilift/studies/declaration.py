"""The parts that a study is declared from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from spilift.studies.records import USUAL_COUNT, Record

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
        return record.metric == self.metric and _is_under(record, self.at, self.x)


def _is_under(record: Record, at: Mapping[str, Any], free: str | None = None) -> bool:
    """Whether a record was taken under `at`, and otherwise without noise at the usual count."""
    held = {"snr_db": None, "radial_snr_db": None, "photons": None, "measurements": USUAL_COUNT}
    found = vars(record) | {"measurements": record.measurements or USUAL_COUNT}
    return all(found[name] == value for name, value in {**held, **at}.items() if name != free)


@dataclass(frozen=True)
class Pick:
    """One figure of the records: that of the best of `arms`, under the conditions `at`."""

    arms: tuple[str, ...]
    metric: str = "foreground_miou"
    at: tuple[tuple[str, float], ...] = ()
    label: str = "{arm}"
    untrained: bool = False
    stated: str = ""
    """The paper's figure, where that is no single number."""

    def takes(self, record: Record) -> bool:
        is_its_own = record.arm in self.arms and record.metric == self.metric
        return is_its_own and _is_under(record, dict(self.at))


class Check(ABC):
    """One comparison: a statistic of some figures, and the range that the claim puts it in."""

    def __init__(self, picks: Sequence[Pick], low: float, high: float) -> None:
        self.picks, self.low, self.high = picks, low, high

    def statistic(self, *values: float) -> float:
        return values[0] - values[1]

    def margin(self, statistic: float) -> float:
        """How far inside the range it lies; negative outside."""
        return min(statistic - self.low, self.high - statistic)

    @abstractmethod
    def finding(self, statistic: str, is_inside: bool, margin: str) -> str:
        """The start of a sentence on what was found."""


class Above(Check):
    def __init__(self, higher: Pick, lower: Pick) -> None:
        super().__init__((higher, lower), 0, math.inf)

    def finding(self, statistic: str, is_inside: bool, margin: str) -> str:
        return f"The margin is {margin} {'in its favour' if is_inside else 'against it'}"


class Close(Check):
    unit = ""

    def __init__(self, one: Pick, other: Pick, tolerance: float) -> None:
        super().__init__((one, other), -tolerance, tolerance)

    def finding(self, statistic: str, is_inside: bool, margin: str) -> str:
        side = "inside" if is_inside else "outside"
        return f"The difference of {statistic}{self.unit} lies {margin} {side} that limit"


class Ratio(Close):
    """The tolerance is in per cent of the other figure."""

    unit = "%"

    def statistic(self, *values: float) -> float:
        return 100 * (values[0] / values[1] - 1)


class Between(Check):
    def __init__(self, pick: Pick, low: float, high: float) -> None:
        super().__init__((pick,), low, high)

    def statistic(self, *values: float) -> float:
        return values[0]

    def finding(self, statistic: str, is_inside: bool, margin: str) -> str:
        side = "inside" if is_inside else "outside"
        return f"The figure of {statistic} lies {margin} {side} the claimed range"


@dataclass(frozen=True, eq=False)
class Claim:
    """A statement that holds if all of its checks do. `verdicts.judge` decides it."""

    text: str
    paper: str | None
    """What the paper finds; None for a claim of our own."""
    checks: Sequence[Check]
    needs: Literal["the paper's scores", "the paper's scale", "the paper's data", "nothing"] = (
        "the paper's scores"
    )
    """What a study must share with the paper before its margin counts."""
    scored_by: str = "foreground_miou"
    """The percentage by which a network is set beside the paper's."""
    variants_of: Sequence[str] = ()
    """Arms whose scores stand in for their variants, of which the paper prints none."""


@dataclass(frozen=True)
class Study:
    name: str
    summary: str
    question: str
    claims: Sequence[Claim]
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
    advises: bool = False
    """Whether its report opens with what `recommend` makes of it."""
