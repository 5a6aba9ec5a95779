"""A chart's numbers, gathered from records, and drawn as a figure fit for a paper."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from spilift.studies.declaration import Chart
from spilift.studies.quantities import QUANTITIES, Quantity
from spilift.studies.records import FLOOR, Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_AXES = {
    "measurements": "Patterns",
    "snr_db": "SNR of each arm's own readings",
    "radial_snr_db": "Equal light, as the SNR of radial patterns",
    "photons": "Photons a pair",
    "step": "Training step",
}
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#8c6d31")
_DASHES = ("-", "--", ":", "-.")
_INCHES_WIDE = 5.2
"""Narrow enough to be read on a phone."""
_MOST_TICKS = 8

Position = float | None
Cells = dict[str, dict[Position, list[float]]]
"""Values over seeds and draws of the noise, by arm and position."""


@dataclass(frozen=True)
class Summary:
    """What one chart shows."""

    chart: Chart
    ours: Cells
    errors: Cells
    papers: Cells
    floor: float | None

    @classmethod
    def of(cls, chart: Chart, records: Sequence[Record], published: Sequence[Record]) -> Summary:
        ours = _cells(chart, records, "value")
        ours.pop(FLOOR, None)
        papers = {
            arm: {x: cell for x, cell in cells.items() if x in ours[arm]}
            for arm, cells in _cells(chart, published, "value").items()
            if arm in ours
        }
        factor = QUANTITIES[chart.metric].factor
        floors = (factor * r.value for r in records if r.arm == FLOOR and r.metric == chart.metric)
        errors = _cells(chart, records, "standard_error")
        return cls(chart, ours, errors, papers, next(floors, None))

    @property
    def quantity(self) -> Quantity:
        return QUANTITIES[self.chart.metric]

    @property
    def shows_papers_best_reconstruction(self) -> bool:
        is_clean_score = self.chart.metric == "foreground_miou" and not self.chart.at
        return is_clean_score and None in self.papers.get("TA-HSI", {})

    @property
    def axis(self) -> str:
        return _AXES.get(self.chart.x or "", "")

    @property
    def positions(self) -> list[Position]:
        """Rising, or from no noise to the most."""
        found = {x for cells in self.ours.values() for x in cells}
        is_noise = self.chart.x not in ("measurements", "step")
        return sorted(found, key=lambda x: np.inf if x is None else x, reverse=is_noise)

    def tick(self, x: Position, with_unit: bool = False) -> str:
        if x is None:
            return "no noise" if self.chart.x else ""
        if self.chart.x == "photons":
            return f"{x:.0e}".replace("e+0", "e") + (" photons" if with_unit else "")
        if self.chart.x in ("snr_db", "radial_snr_db"):
            return f"{x:g} dB"
        return f"step {x:,.0f}" if with_unit else f"{x:,.0f}"

    @property
    def inches(self) -> tuple[float, float]:
        if self.chart.x is None:
            return _INCHES_WIDE, 1.25 + 0.26 * len(self.ours)
        return _INCHES_WIDE, 3 + 0.095 * len(self.ours)

    def draw(self, figure: Figure) -> None:
        axes = figure.subplots()
        (self._lines if self.chart.x else self._dots)(axes)
        if any(self.papers.values()):
            axes.plot([], [], "D", color="0.3", mfc="none", ms=5, label="the paper's figure")
        if self.floor is not None:
            rule = axes.axhline if self.chart.x else axes.axvline
            rule(self.floor, color="0.5", linestyle=(0, (2, 2)), linewidth=1, label=FLOOR)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y" if self.chart.x else "x", alpha=0.25)
        figure.suptitle(self.chart.title, x=0.01, ha="left", fontsize=10)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(frameon=False, fontsize=8, loc="outside lower center", ncols=2)

    def _dots(self, axes: Axes) -> None:
        for row, (arm, cells) in enumerate(self.ours.items()):
            values = cells[None]
            axes.plot([min(values), max(values)], [row, row], "|-", color=_COLOURS[0], ms=7)
            axes.plot(np.mean(values), row, "o", color=_COLOURS[0], ms=5)
            for value in self.papers.get(arm, {}).get(None, ()):
                axes.plot(value, row, "D", color="0.3", mfc="none", ms=5)
        axes.set_yticks(range(len(self.ours)), list(self.ours))
        axes.set(xlabel=self.quantity.label, ylim=(len(self.ours) - 0.4, -0.6))

    def _lines(self, axes: Axes) -> None:
        by_value = self.chart.x == "step" and len(self.positions) > _MOST_TICKS
        place = {x: x if by_value else index for index, x in enumerate(self.positions)}
        for arm, (colour, dash) in _styles(self.ours).items():
            xs = [x for x in self.positions if x in self.ours[arm]]
            at, cells = np.array([place[x] for x in xs]), [self.ours[arm][x] for x in xs]
            means = [np.mean(cell) for cell in cells]
            axes.plot(at, means, dash, marker="o", ms=3, color=colour, label=arm, linewidth=1.3)
            axes.vlines(at, list(map(min, cells)), list(map(max, cells)), colour, linewidth=1)
            for x, values in self.papers.get(arm, {}).items():
                axes.plot(np.array([place[x]]), values[:1], "D", color=colour, mfc="none", ms=5)
        if not by_value:
            axes.set_xticks(range(len(place)), [self.tick(x) for x in place])
        axes.set(xlabel=self.axis, ylabel=self.quantity.label)


def _cells(chart: Chart, records: Iterable[Record], column: str) -> Cells:
    cells: Cells = defaultdict(dict)
    for record in filter(chart.shows, records):
        if (value := getattr(record, column)) is not None:
            position = getattr(record, chart.x) if chart.x else None
            shown = value * QUANTITIES[chart.metric].factor
            cells[record.arm].setdefault(position, []).append(shown)
    return dict(cells)


def _styles(arms: Iterable[str]) -> dict[str, tuple[str, str]]:
    """A colour for each system, and a dash for each variant of one: "system, variant"."""
    names = {arm: arm.partition(", ") for arm in arms}
    systems = list(dict.fromkeys(system for system, _, _ in names.values()))
    styles, seen = {}, dict.fromkeys(systems, 0)
    for arm, (system, _, _) in names.items():
        styles[arm] = _COLOURS[systems.index(system) % 8], _DASHES[seen[system] % 4]
        seen[system] += 1
    return styles
