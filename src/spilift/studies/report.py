"""A study's report: one page that needs no other file, and its figures as SVG and PDF."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from spilift import __version__
from spilift.bench.frames import TOP_FRAME_RATE
from spilift.files import write_text
from spilift.studies import verdicts
from spilift.studies.advice import NOISE_BY_RATE, follows_the_rate
from spilift.studies.charts import Summary
from spilift.studies.declaration import Study
from spilift.studies.figures import Gallery, data_address, save_figure
from spilift.studies.glossary import terms_in
from spilift.studies.published import published
from spilift.studies.records import USUAL_COUNT, Record, as_csv
from spilift.studies.tables import Table, advice_table, chart_table

REPORT_FILE = "report.html"
_SMOKE_WARNING = "A smoke test: these figures mean nothing."
_CAPTIONS = {
    "Auxiliary images": "The picture that each network draws for its auxiliary loss.",
    "Mean occupancy": "How often each pixel is marked over the test scenes, from never (black) to "
    "always (white). A sharp shape shows that a system draws one template.",
    "Repeated captures of one scene": "Each column is another capture of the same scene.",
    "What a segmenter of images reads": "Each column is one test scene, and beneath it its "
    "back-projections without and with noise.",
}
_USUAL_CAPTION = "Each column is one test scene, with what each arm makes of its readings."


@dataclass(frozen=True)
class Report:
    """All that a page shows. Records alone are enough for one without galleries or settings."""

    study: Study
    scale: str
    data: str
    """Its name, without the path to it."""
    records: Sequence[Record]
    command: str
    is_benchmark: bool = True
    """False for a user's folder, even where that has a benchmark's name."""
    is_simulated: bool = True
    scenes: str | None = None
    galleries: Sequence[Gallery] = ()
    runs: Table | None = None
    failed: Mapping[str, str] = field(default_factory=dict)

    @property
    def stamp(self) -> str:
        source = "simulated" if self.is_simulated else "real captures"
        stamp = f"spilift study {self.study.name}: {self.data}, {self.scale} scale, {source}."
        return f"{stamp}\n{_SMOKE_WARNING}" if self.scale == "smoke" else stamp


def write_report(folder: Path, report: Report) -> None:
    study, records = report.study, report.records
    papers = list(published(report.data)) if report.is_benchmark else []
    save = partial(save_figure, folder, stamp=report.stamp)
    charts = []
    for number, chart in enumerate(study.charts, 1):
        if (summary := Summary.of(chart, records, papers)).ours:
            figure = save(f"{number} {chart.title}", inches=summary.inches, draw=summary.draw)
            charts.append((summary, figure, chart_table(summary)))
    galleries = [
        (one, save(one.title, inches=one.inches, draw=one.draw), _caption(one))
        for one in report.galleries
    ]
    contents: dict[str, Any] = {
        "report": report,
        "verdicts": [verdicts.judge(claim, records, papers) for claim in study.claims],
        "rule": verdicts,
        "advice": advice_table(records) if study.advises and records else None,
        "conditions": _conditions(report, [summary for summary, _, _ in charts]),
        "charts": charts,
        "galleries": galleries,
        "csv": data_address(as_csv(records).encode(), "text/csv"),
        "version": __version__,
    }
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    render = partial(pages.get_template(REPORT_FILE).render, contents)
    # The page is made twice, since it defines the terms that the rest of it uses.
    words = Markup(render(terms={}).partition("</style>")[2]).striptags()
    write_text(folder / REPORT_FILE, render(terms=terms_in(words)))


def _caption(gallery: Gallery) -> str:
    return _CAPTIONS.get(gallery.title, _USUAL_CAPTION)


def _conditions(report: Report, summaries: Sequence[Summary]) -> dict[str, str]:
    """What the figures on this page were measured under, and nothing that is not on it."""
    records, conditions = report.records, {}
    conditions["Data"] = f"{report.data}: {report.scenes}." if report.scenes else f"{report.data}."
    if report.is_simulated:
        conditions["Readings"] = "They are simulated from pictures. No bench took part."
    else:
        conditions["Readings"] = "They are real captures. The networks trained on simulated ones."
    if any(record.measurements for record in records):
        conditions["Readings"] += f" Unless stated, there are {USUAL_COUNT} patterns."
    seeds = sorted({record.seed for record in records if record.seed is not None})
    if seeds and report.study.measure != "amplification":
        listed = ", ".join(map(str, seeds))
        conditions["Training"] = f"Each arm trained once for each seed: {listed}."
    if draws := max((record.repeat or 0 for record in records), default=0):
        conditions["Noise"] = f"Each figure under noise is the mean of {draws} draws of it."
        if draws == 1:
            conditions["Noise"] = "Each figure under noise is from one draw of it."
        if follows_the_rate(records):
            conditions["Noise"] += f" {NOISE_BY_RATE}"
    if any(summary.chart.x == "measurements" for summary in summaries):
        conditions["Speed"] = (
            f"Masks a second are those that a DMD allows at {TOP_FRAME_RATE:,.0f} frames a second, "
            "with one pair for each pattern."
        )
    if any(summary.shows_papers_best_reconstruction for summary in summaries):
        conditions["The paper"] = "Without noise, it prints only the better of TA-HSI and TA-CS."
    return conditions
