"""Write the table of docs/claims.md from the records in results/: `python docs/claims_table.py`."""

import re
from collections import defaultdict
from pathlib import Path

from spilift.studies.catalogue import STUDIES
from spilift.studies.declaration import Claim
from spilift.studies.published import published
from spilift.studies.quantities import QUANTITIES
from spilift.studies.records import RECORDS_FILE, Record, read_records
from spilift.studies.scales import SCALES
from spilift.studies.verdicts import Verdict, judge

PAGE = Path(__file__).with_name("claims.md")
RESULTS = PAGE.parents[1] / "results"
_TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)
_DATASETS = {"carvana": "Carvana", "mnist": "MNIST", "wbc": "WBC"}
_HEADER = "| Claim | Data and records | Ours (the paper's) | Verdict |\n|---|---|---|---|\n"


def _weight(records: list[Record]) -> tuple[int, int, int]:
    """Which of several studies speaks for a claim. What they found plays no part in that."""
    seeds, arms = {record.seed for record in records}, {record.arm for record in records}
    return list(SCALES).index(records[0].scale), len(seeds - {None}), len(arms)


def _row(title: str, verdict: Verdict, file: Path, records: list[Record]) -> str:
    data, scale = records[0].data, records[0].scale
    link = f"../results/{file.relative_to(RESULTS).as_posix()}"
    source = f"{_DATASETS.get(data, data)}: [`{file.parent.name}`]({link}) at `{scale}` scale"
    figures = []
    if verdict.quantity not in ("", QUANTITIES["foreground_miou"].label):
        figures.append(f"*{verdict.quantity}*")
    for reading in verdict.readings:
        paper = f" ({reading.in_the_paper})" if reading.in_the_paper else ""
        figures.append(f"{reading.label}: {reading.text(reading.value)}{paper}")
    outcome = f"**{verdict.outcome.capitalize()}.** {verdict.reason}"
    return f"| {title} | {source} | {'<br>'.join(figures)} | {outcome} |\n"


def table() -> str:
    """One row for each claim on each dataset that has records of it."""
    sources: dict[Claim, dict[str, list[tuple[Path, list[Record]]]]] = {
        claim: defaultdict(list) for study in STUDIES.values() for claim in study.claims
    }
    for file in sorted(RESULTS.glob(f"*/*/{RECORDS_FILE}")):
        records = read_records(file)
        for claim in STUDIES[records[0].study].claims:
            sources[claim][records[0].data].append((file, records))
    rows = []
    for claim, by_data in sources.items():
        title = claim.text if claim.paper else f"Our own: {claim.text}"
        if not by_data:
            rows.append(f"| {title} | None yet | | **Undecided.** |\n")
        for data, studies in by_data.items():
            file, records = max(studies, key=lambda study: _weight(study[1]))
            rows.append(_row(title, judge(claim, records, list(published(data))), file, records))
            title = ""
    return _HEADER + "".join(rows)


def page() -> str:
    """The page as it should be."""
    return _TABLE.sub(lambda _: table(), PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
