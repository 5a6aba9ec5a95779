"""What a study measures: one number to a row, with everything that it was measured under."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from spilift.captures.formats.lines import read_text
from spilift.errors import SpiliftError, explain_invalid
from spilift.files import write_text
from spilift.studies.migrations import current_row

RECORDS_FILE = "records.csv"
FLOOR = "constant mask"
"""The arm that ignores its input."""
USUAL_COUNT = 512
"""The paper's number of patterns, and a study's unless it says otherwise."""


@dataclass(frozen=True, kw_only=True)
class Record:
    study: str = ""
    scale: str = ""
    data: str = ""
    arm: str = ""
    system: str | None = None
    patterns: str | None = None
    seed: int | None = None
    """Of the training."""
    measurements: int | None = None
    snr_db: float | None = None
    """Relative to the arm's own readings."""
    radial_snr_db: float | None = None
    """Equal light: every arm gets the noise that gives radial patterns this SNR."""
    radial_count: int | None = None
    """How many radial patterns that SNR is of."""
    photons: float | None = None
    repeat: int | None = None
    """The noise's seed, or the capture's number."""
    step: int | None = None
    metric: str
    value: float
    standard_error: float | None = None
    """Of `value`, over the choice of test scenes."""
    resamples: tuple[float, ...] = field(default=(), repr=False)
    """`value` on each of the bootstrap's draws of the test scenes."""


_OPTIONAL_COLUMNS = {"radial_count", "standard_error", "resamples"}
"""They are written only where some record fills them."""


def as_csv(records: Iterable[Record]) -> str:
    rows = [_row(record) for record in records]
    columns = [
        column.name
        for column in fields(Record)
        if column.name not in _OPTIONAL_COLUMNS or any(row[column.name] for row in rows)
    ]
    text = io.StringIO()
    table = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()


def _row(record: Record) -> dict[str, Any]:
    row = vars(record) | {
        "value": f"{record.value:.5g}",
        "resamples": " ".join(f"{value:.4g}" for value in record.resamples),
    }
    if record.standard_error is not None:
        row["standard_error"] = f"{record.standard_error:.3g}"
    for column in ("data", "arm"):
        if row[column].startswith(("=", "+", "-", "@", "\t", "\r")):
            # A spreadsheet would run a user's name that starts like a formula.
            row[column] = f"'{row[column]}"
    return row


def write_records(path: Path, records: Iterable[Record]) -> None:
    write_text(path, as_csv(records))


def _fields(row: dict[str, str]) -> dict[str, Any]:
    filled = current_row({name: cell for name, cell in row.items() if cell})
    return {**filled, "resamples": filled.get("resamples", "").split()}


def read_records(path: Path) -> list[Record]:
    rows = csv.DictReader(io.StringIO(read_text(path)))
    try:
        return TypeAdapter(list[Record]).validate_python([_fields(row) for row in rows])
    except (ValidationError, csv.Error) as error:
        reason = explain_invalid(error)[:100] if isinstance(error, ValidationError) else error
        raise SpiliftError(
            f"{path} is not as a study wrote it (row {reason}). Repeat the study's command, which "
            "writes it again without training."
        ) from error
