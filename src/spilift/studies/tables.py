"""A report's tables, as text for its page."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spilift.studies.advice import advise, masks_a_second
from spilift.studies.charts import Position, Summary
from spilift.studies.records import FLOOR, Record

_MOST_COLUMNS = 8
"""More do not fit across an A4 page."""
_ADVISED_SNRS = (None, 20, 10)
_ADVISED_FRAME_RATES = (None, 80, 300)


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""
    paper: str = ""


@dataclass(frozen=True)
class Table:
    corner: str
    columns: list[Cell]
    rows: list[tuple[str, list[Cell]]]
    legend: list[str] = field(default_factory=list)
    """A sentence for each kind of entry that the table holds."""


def chart_table(summary: Summary) -> Table:
    positions, legend = summary.positions, []
    if len(positions) > _MOST_COLUMNS:
        chosen = np.linspace(0, len(positions) - 1, _MOST_COLUMNS).round().astype(int)
        legend.append(f"The table shows {_MOST_COLUMNS} of the chart's {len(positions)} columns.")
        positions = [positions[index] for index in chosen]
    rows = [(arm, [_cell(summary, arm, x) for x in positions]) for arm in summary.ours]
    cells = [cell for _, row in rows for cell in row]
    if any(" to " in cell.note for cell in cells):
        legend.append("A range runs from the lowest to the highest seed or draw of the noise.")
    if any("±" in cell.text for cell in cells):
        legend.append("± is one standard error over the test scenes.")
    if any(cell.paper for cell in cells):
        legend.append("Figures marked “paper” are the paper's own, from its full-size networks.")
    if summary.floor is not None:
        rows.append((FLOOR, [Cell(summary.quantity.text(summary.floor))] * len(positions)))
    if summary.chart.x is None:
        return Table("", [Cell(summary.quantity.label)], rows, legend)
    corner = "" if summary.chart.x in ("measurements", "step") else summary.axis
    return Table(corner, [_heading(summary, x) for x in positions], rows, legend)


def _heading(summary: Summary, x: Position) -> Cell:
    if summary.chart.x == "measurements" and x:
        return Cell(f"{summary.tick(x)} patterns", f"{masks_a_second(x):,.0f} masks/s")
    return Cell(summary.tick(x, with_unit=True))


def _cell(summary: Summary, arm: str, x: Position) -> Cell:
    values, text = summary.ours[arm].get(x), summary.quantity.text
    if not values:
        return Cell("")
    mean, low, high = text(float(np.mean(values))), text(min(values)), text(max(values))
    if errors := summary.errors.get(arm, {}).get(x):
        mean += f" ± {text(float(np.mean(errors)))}"
    paper = summary.papers.get(arm, {}).get(x)
    return Cell(mean, f"{low} to {high}" if low != high else "", text(paper[0]) if paper else "")


def advice_table(records: Sequence[Record]) -> Table:
    """What `spilift recommend` answers for a few speeds and levels of light."""
    rows = []
    for snr in _ADVISED_SNRS:
        cells = []
        for frame_rate in _ADVISED_FRAME_RATES:
            advice = advise(records, snr=snr, frame_rate=frame_rate)
            if advice.best is None or not advice.meets_needs:
                cells.append(Cell("not measured"))
                continue
            best = advice.best
            score = f"{100 * best.foreground_miou:.1f}% mIoU, {best.frame_rate:.0f} masks/s"
            cells.append(Cell(f"{best.measurements} {best.patterns}", score))
        rows.append(("No noise" if snr is None else f"{snr} dB", cells))
    columns = [
        Cell("Any speed" if rate is None else f"At least {rate} masks/s")
        for rate in _ADVISED_FRAME_RATES
    ]
    legend = ["Each entry is the best mean score, however small its lead over the next."]
    return Table("Equal light", columns, rows, legend)
