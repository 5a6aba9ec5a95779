"""What a study measures: one number to a row, with everything that it was measured under."""

import csv
import io
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from spilift.captures.formats.lines import read_text
from spilift.errors import SpiliftError, explain_invalid
from spilift.files import write_text

RECORDS_FILE = "records.csv"
FLOOR = "constant mask"
"""The arm that ignores its input."""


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
    """Equal absolute noise for all arms: relative to the readings of as many radial patterns."""
    photons: float | None = None
    repeat: int | None = None
    """The noise's seed, or the capture's number."""
    step: int | None = None
    metric: str
    value: float


def write_records(path: Path, records: Iterable[Record]) -> None:
    text = io.StringIO()
    table = csv.DictWriter(text, [field.name for field in fields(Record)], lineterminator="\n")
    table.writeheader()
    for record in records:
        # A spreadsheet would run a folder's name that starts like a formula.
        guard = "'" * record.data.startswith(("=", "+", "-", "@", "\t", "\r"))
        table.writerow(
            asdict(record) | {"data": guard + record.data, "value": f"{record.value:.5g}"}
        )
    write_text(path, text.getvalue())


def read_records(path: Path) -> list[Record]:
    rows = csv.DictReader(io.StringIO(read_text(path)))
    try:
        filled = [{name: cell for name, cell in row.items() if cell} for row in rows]
        return TypeAdapter(list[Record]).validate_python(filled)
    except (ValidationError, csv.Error) as error:
        reason = explain_invalid(error)[:100] if isinstance(error, ValidationError) else error
        raise SpiliftError(
            f"{path} is not as a study wrote it (row {reason}). Repeat the study's command, which "
            "writes it again without training."
        ) from error
