"""The one rule by which records decide a claim, in reports and in docs/claims.md alike.

A claim of the paper is decided only by networks that score within `NEAR_POINTS` of the paper's,
and only by a margin beyond its spread over seeds and over test scenes. All else is undecided.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from spilift.studies.declaration import Check, Claim, Pick
from spilift.studies.quantities import QUANTITIES
from spilift.studies.records import USUAL_COUNT, Record

NEAR_POINTS = 3
STANDARD_ERRORS = 2
"""The spread over test scenes, which holds 95% of their resamples."""
_OTHER_DATA = "The paper reports nothing on these data, so they cannot decide its claim."

Outcome = Literal["holds", "fails", "undecided"]


@dataclass(frozen=True)
class Reading:
    """One figure that a claim rests on, in the unit that is shown."""

    pick: Pick
    arm: str
    repeats: list[float]
    """For each seed. Where nothing is trained, for each draw of the noise."""
    resamples: np.ndarray | None
    paper: float | None

    @property
    def value(self) -> float:
        return float(np.mean(self.repeats))

    @property
    def label(self) -> str:
        return self.pick.label.format(arm=self.arm)

    @property
    def in_the_paper(self) -> str:
        return self.pick.stated if self.paper is None else self.text(self.paper)

    def text(self, figure: float) -> str:
        return QUANTITIES[self.pick.metric].text(figure)


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    outcome: Outcome
    reason: str
    readings: list[Reading] = field(default_factory=list)
    """Empty where the records lack what the claim is about."""

    @property
    def quantity(self) -> str:
        """What the readings are of. Where they differ in that, their own labels say it."""
        labels = {QUANTITIES[reading.pick.metric].label for reading in self.readings}
        return labels.pop() if len(labels) == 1 else ""


@dataclass(frozen=True)
class _Margin:
    check: Check
    readings: list[Reading]
    statistic: float
    spread: float | None
    over: str

    @property
    def value(self) -> float:
        """Positive where the figures bear the claim out."""
        return self.check.margin(self.statistic)

    @property
    def outcome(self) -> Outcome:
        if self.spread is None or abs(self.value) <= self.spread:
            return "undecided"
        return "holds" if self.value > 0 else "fails"

    @property
    def finding(self) -> str:
        text = self.readings[0].text
        finding = self.check.finding(text(self.statistic), self.value >= 0, text(abs(self.value)))
        if self.spread is None:
            return f"{finding}, but these records of one seed give no spread to judge it by."
        relation = "within" if self.outcome == "undecided" else "beyond"
        return f"{finding}, {relation} the spread of {text(self.spread)} over {self.over}."


def judge(claim: Claim, records: Sequence[Record], papers: Sequence[Record]) -> Verdict:
    """The verdict of one study's `records`. `papers` are the paper's figures on the same data."""
    picks = dict.fromkeys(pick for check in claim.checks for pick in check.picks)
    readings = {pick: found for pick in picks if (found := _read(pick, records, papers))}
    if len(readings) < len(picks):
        return Verdict(claim, "undecided", "The figures that it needs were not measured.")
    margins = [_margin(check, [readings[pick] for pick in check.picks]) for check in claim.checks]
    # A claim is as good as its weakest part.
    weakest = min(
        margins, key=lambda m: (("fails", "undecided", "holds").index(m.outcome), m.value)
    )
    shown = list(readings.values())
    if obstacle := _obstacle(claim, shown, records, papers):
        if obstacle == _OTHER_DATA:
            obstacle += f" {weakest.finding}"
        return Verdict(claim, "undecided", obstacle, shown)
    return Verdict(claim, weakest.outcome, weakest.finding, shown)


def _read(pick: Pick, records: Sequence[Record], papers: Sequence[Record]) -> Reading | None:
    by_arm: dict[str, list[Record]] = defaultdict(list)
    for record in filter(pick.takes, records):
        by_arm[record.arm].append(record)
    if not by_arm:
        return None
    arm = max(by_arm, key=lambda arm: float(np.mean([record.value for record in by_arm[arm]])))
    found, factor = by_arm[arm], QUANTITIES[pick.metric].factor
    repeats: dict[int | None, list[float]] = defaultdict(list)
    for record in found:
        repeats[record.repeat if pick.untrained else record.seed].append(factor * record.value)
    resamples = None
    if all(record.resamples for record in found):
        resamples = factor * np.mean([record.resamples for record in found], axis=0)
    paper = next((factor * r.value for r in papers if r.arm == arm and pick.takes(r)), None)
    return Reading(pick, arm, [float(np.mean(one)) for one in repeats.values()], resamples, paper)


def _margin(check: Check, readings: list[Reading]) -> _Margin:
    """With the larger of the spreads that the records can give."""
    spreads = {}
    if all(len(reading.repeats) > 1 for reading in readings):
        pairings = itertools.product(*(reading.repeats for reading in readings))
        over = "draws of the noise" if readings[0].pick.untrained else "seeds"
        spreads[over] = float(np.ptp([check.statistic(*values) for values in pairings]))
    resamples = [reading.resamples for reading in readings if reading.resamples is not None]
    if len(resamples) == len(readings):
        drawn = [check.statistic(*values) for values in zip(*resamples, strict=True)]
        spreads["test scenes"] = STANDARD_ERRORS * float(np.std(drawn, ddof=1))
    over = max(spreads, key=spreads.__getitem__, default="")
    statistic = check.statistic(*(reading.value for reading in readings))
    return _Margin(check, readings, statistic, spreads.get(over), over)


def _obstacle(
    claim: Claim, readings: Sequence[Reading], records: Sequence[Record], papers: Sequence[Record]
) -> str | None:
    """Why no margin could decide the claim, if that is so."""
    scale = records[0].scale
    if scale == "smoke":
        return "A smoke test decides nothing."
    if claim.needs == "nothing":
        return None
    if not papers:
        return _OTHER_DATA
    if claim.needs == "the paper's data":
        return None
    if claim.needs == "the paper's scale":
        if scale == "paper":
            return None
        return "These short runs have no score to set beside the paper's, so it needs paper scale."
    networks = [(r.arm, dict(r.pick.at).get("measurements", USUAL_COUNT)) for r in readings]
    networks += [(arm, USUAL_COUNT) for arm in claim.variants_of]
    return _far_from_the_paper(dict.fromkeys(networks), claim.scored_by, records, papers)


def _far_from_the_paper(
    networks: dict[tuple[str, float], None],
    metric: str,
    records: Sequence[Record],
    papers: Sequence[Record],
) -> str | None:
    scores = [
        score
        for arm, count in networks
        if (score := _read(Pick((arm,), metric, (("measurements", count),)), records, papers))
    ]
    if not scores:
        return "These records lack the networks' scores, which must be near the paper's."
    gaps = [(abs(s.value - s.paper), s) for s in scores if s.paper is not None]
    if not gaps:
        return "The paper gives no score for these networks on these data."
    gap, farthest = max(gaps, key=lambda pair: pair[0])
    if gap <= NEAR_POINTS:
        return None
    return (
        f"Without noise, the {QUANTITIES[metric].name.removeprefix('Foreground ')} of "
        f"{farthest.arm} is {farthest.text(farthest.value)}, over {NEAR_POINTS} points from the "
        f"paper's {farthest.in_the_paper}."
    )
