"""A study's report: one page that needs no other file, and its figures as SVG and PDF."""

import base64
import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from spilift import __version__
from spilift.datasets.catalogue import is_named
from spilift.files import atomic, write_text
from spilift.pictures import draw_gallery, gallery_inches
from spilift.studies.charts import Position, Summary
from spilift.studies.jobs import Job
from spilift.studies.planning import UNTRAINED
from spilift.studies.published import REMARKS, published
from spilift.studies.records import Record

REPORT_FILE = "report.html"
# TrueType in PDFs, since publishers refuse Type 3 fonts.
_STYLE: dict[Any, Any] = {"font.size": 9, "pdf.fonttype": 42, "svg.hashsalt": "spilift"}
_MEDIA = {"svg": "image/svg+xml", "pdf": "application/pdf"}


def write_report(
    folder: Path, jobs: Sequence[Job], records: Sequence[Record], failed: Mapping[str, str]
) -> None:
    study, scale, data = jobs[0].study, jobs[0].scale, jobs[0].recipe.data
    papers = list(published(data)) if is_named(data) else []
    save = partial(_save_figure, folder / "figures")
    charts = []
    for number, chart in enumerate(study.charts, 1):
        if (summary := Summary.of(chart, records, papers)).ours:
            figure = save(f"{number} {chart.title}", summary.inches, summary.draw)
            charts.append(figure | {"summary": summary, "rows": _table(summary)})
    galleries = [
        save(title, gallery_inches(rows), partial(draw_gallery, rows=rows)) | {"title": title}
        for title, rows in _galleries(jobs).items()
    ]
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = pages.get_template(REPORT_FILE).render(
        study=study,
        scale=scale,
        data=Path(data).name,
        seeds=sorted({job.recipe.seed for job in jobs}),
        test_scenes=len(jobs[0].test),
        remark=REMARKS.get(study.name),
        failed=failed,
        charts=charts,
        galleries=galleries,
        jobs=[job for job in jobs if job.recipe.seed == jobs[0].recipe.seed],
        trains=study.measure not in UNTRAINED,
        version=__version__,
    )
    write_text(folder / REPORT_FILE, page)


def _save_figure(
    folder: Path, title: str, inches: tuple[float, float], draw: Callable[[Figure], None]
) -> dict[str, Any]:
    """The figure's name, and each of its files as an address that holds the file."""
    saved = {"name": re.sub(r"\W+", "-", title.lower()), "width": round(110 * inches[0])}
    with matplotlib.rc_context(_STYLE):
        draw(figure := Figure(inches, layout="constrained"))
        for kind, media in _MEDIA.items():
            with atomic(path := folder / f"{saved['name']}.{kind}", durable=False) as scratch:
                figure.savefig(scratch, format=kind)
            saved[kind] = f"data:{media};base64,{base64.b64encode(path.read_bytes()).decode()}"
    return saved


def _table(summary: Summary) -> dict[str, list[dict[str, str]]]:
    values = [v for cells in summary.ours.values() for cell in cells.values() for v in cell]
    digits = 1 if max(values) >= 20 else 2 if max(values) >= 1 else 3

    def cell(arm: str, x: Position) -> dict[str, str]:
        ours, paper = summary.ours[arm].get(x, []), summary.papers.get(arm, {}).get(x)
        low, high = (f"{end(ours, default=0):.{digits}f}" for end in (min, max))
        return {
            "mean": f"{np.mean(ours):.{digits}f}" if ours else "",
            "range": f"{low} to {high}" if low != high else "",
            "paper": f"{paper[0]:.4g}" if paper else "",
        }

    return {arm: [cell(arm, x) for x in summary.positions] for arm in summary.ours}


def _galleries(jobs: Sequence[Job]) -> dict[str, dict[str, np.ndarray]]:
    """Each row from the first seed that has it."""
    galleries: dict[str, dict[str, np.ndarray]] = {}
    for job in filter(lambda job: job.records.exists(), jobs):
        with np.load(job.pictures) as stored:
            for key, stack in stored.items():
                title, row = json.loads(key)
                galleries.setdefault(title, {}).setdefault(row, stack)
    return galleries
