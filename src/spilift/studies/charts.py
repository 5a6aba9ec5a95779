"""A chart's numbers, gathered from records, and drawn as a figure fit for a paper."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from spilift.studies.declaration import Chart
from spilift.studies.records import FLOOR, Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The label, and whether the value is shown in per cent.
_METRICS = {
    "foreground_miou": ("Foreground mIoU", True),
    "foreground_mdice": ("Foreground mDice", True),
    "validation_mdice": ("Validation foreground mDice", True),
    "psnr": ("PSNR (dB)", False),
    "auxiliary_psnr": ("PSNR (dB)", False),
    "ssim": ("SSIM", False),
    "amplification": ("Ratio of relative perturbations", False),
    "predicted_amplification": ("Ratio of relative perturbations", False),
    "scaled_amplification": ("Ratio of RMS shifts", False),
    "readings_shift": ("RMS shift", True),
    "image_shift": ("RMS shift", True),
    "self_similarity": ("IoU between masks of different scenes", True),
    "failure_rate": ("Masks below 0.25 IoU", True),
    "starved_share": ("Failed masks under 0.7 of the true area", True),
    "area_ratio": ("Median area over the true area", False),
    "cosine": ("Cosine between the gradients", False),
    "negative_share": ("Steps with opposed gradients", True),
    "norm_ratio": ("Auxiliary over task gradient norm", False),
    "pull": ("Effective auxiliary pull", False),
    "norm_similarity": ("Similarity of the gradient norms", False),
    "simulated_iou": ("IoU", True),
    "iou": ("IoU", True),
    "coverage": ("Coverage", True),
    "run_to_run_iou": ("Run-to-run IoU", True),
}
_AXES = {
    "measurements": "Patterns",
    "snr_db": "SNR (dB)",
    "radial_snr_db": "SNR of radial patterns under this noise (dB)",
    "photons": "Photons a pair",
    "step": "Training step",
}
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#8c6d31")
_DASHES = ("-", "--", ":", "-.")

Position = float | None


@dataclass(frozen=True)
class Summary:
    """What one chart shows. Each cell holds its values over seeds."""

    chart: Chart
    ours: dict[str, dict[Position, list[float]]]
    papers: dict[str, dict[Position, list[float]]]
    floor: float | None

    @classmethod
    def of(cls, chart: Chart, records: Sequence[Record], published: Sequence[Record]) -> "Summary":
        ours, papers = _cells(chart, records), _cells(chart, published)
        floors = (r.value for r in records if r.arm == FLOOR and r.metric == chart.metric)
        ours.pop(FLOOR, None)
        if "TA-HSI" in ours and "best TA" in papers:
            papers["TA-HSI"] = papers["best TA"] | papers.get("TA-HSI", {})
        papers = {
            arm: {x: cell for x, cell in cells.items() if x in ours[arm]}
            for arm, cells in papers.items()
            if arm in ours
        }
        floor = next(floors, None)
        return cls(chart, ours, papers, floor and floor * _factor(chart))

    @property
    def quantity(self) -> str:
        label, in_per_cent = _METRICS[self.chart.metric]
        return label + " (%)" * in_per_cent

    @property
    def axis(self) -> str:
        return _AXES.get(self.chart.x or "", "")

    @property
    def positions(self) -> list[Position]:
        """Rising, or from no noise to the most."""
        found = {x for cells in self.ours.values() for x in cells}
        is_noise = self.chart.x not in ("measurements", "step")
        return sorted(found, key=lambda x: np.inf if x is None else x, reverse=is_noise)

    def tick(self, x: Position) -> str:
        if x is None:
            return "no noise" if self.chart.x else ""
        return f"{x:.0e}".replace("e+0", "e") if self.chart.x == "photons" else f"{x:,.0f}"

    @property
    def inches(self) -> tuple[float, float]:
        if self.chart.x is None:
            return 5.2, 1.25 + 0.26 * len(self.ours)
        return 6.6, max(2.9, 0.9 + 0.19 * len(self.ours))

    def draw(self, figure: "Figure") -> None:
        axes = figure.subplots()
        (self._lines if self.chart.x else self._dots)(axes)
        if any(self.papers.values()):
            axes.plot([], [], "D", color="0.3", mfc="none", ms=5, label="the paper's figure")
        if self.floor is not None:
            rule = axes.axhline if self.chart.x else axes.axvline
            rule(self.floor, color="0.5", linestyle=(0, (2, 2)), linewidth=1, label=FLOOR)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y" if self.chart.x else "x", alpha=0.25)
        axes.set_title(self.chart.title, loc="left", fontsize=10)
        if axes.get_legend_handles_labels()[0]:
            place: dict[str, Any] = {"loc": "outside right center"}
            place = place if self.chart.x else {"loc": "outside lower right", "ncols": 2}
            figure.legend(frameon=False, fontsize=8, **place)

    def _dots(self, axes: "Axes") -> None:
        for row, (arm, cells) in enumerate(self.ours.items()):
            values = cells[None]
            axes.plot([min(values), max(values)], [row, row], "|-", color=_COLOURS[0], ms=7)
            axes.plot(np.mean(values), row, "o", color=_COLOURS[0], ms=5)
            for value in self.papers.get(arm, {}).get(None, ()):
                axes.plot(value, row, "D", color="0.3", mfc="none", ms=5)
        axes.set_yticks(range(len(self.ours)), list(self.ours))
        axes.set(xlabel=self.quantity, ylim=(len(self.ours) - 0.4, -0.6))

    def _lines(self, axes: "Axes") -> None:
        by_value = self.chart.x == "step" and len(self.positions) > 8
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
        axes.set(xlabel=self.axis, ylabel=self.quantity)


def _factor(chart: Chart) -> int:
    return 100 if _METRICS[chart.metric][1] else 1


def _cells(chart: Chart, records: Iterable[Record]) -> dict[str, dict[Position, list[float]]]:
    cells: dict[str, dict[Position, list[float]]] = defaultdict(dict)
    for record in filter(chart.shows, records):
        position = getattr(record, chart.x) if chart.x else None
        cells[record.arm].setdefault(position, []).append(record.value * _factor(chart))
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
