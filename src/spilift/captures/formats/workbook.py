"""Excel and OpenDocument workbooks, through python-calamine. Each sheet is read as a text table."""

import zipfile
from typing import Any

import numpy as np

from spilift.captures.formats.contents import (
    Contents,
    Format,
    Source,
    check_file_size,
    check_value_count,
)
from spilift.captures.formats.dialect import Dialect, dialect_of_fields, tidy
from spilift.captures.formats.rows import NoNumbersError
from spilift.captures.formats.table import read_table
from spilift.errors import SpiliftError

_SAMPLE_CELLS = 2000
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_MAIN_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def _matches(source: Source) -> bool:
    if not source.head.startswith(b"PK\x03\x04"):
        return source.head.startswith(_OLD_EXCEL)
    with zipfile.ZipFile(source.path) as archive:
        check_file_size(sum(member.file_size for member in archive.infolist()))
        return not _MAIN_PARTS.isdisjoint(archive.namelist())


def _read(source: Source) -> Contents:
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    arrays, headers, faults = {}, {}, {}
    with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        for name in (m.name for m in book.sheets_metadata if m.typ == SheetTypeEnum.WorkSheet):
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            check_value_count(sheet.total_height * sheet.total_width)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            try:
                arrays[name], headers[name] = _table(rows, sheet.width, source.decimal)
            except NoNumbersError:
                continue
            except SpiliftError as error:
                faults[name] = str(error)
    if not arrays:
        found = (f"Sheet '{name}': {fault}" for name, fault in faults.items())
        raise SpiliftError(next(found, "No sheet holds numbers. Check that this is the capture."))
    names = next(iter(headers.values())) if len(headers) == 1 else ()
    return Contents(arrays, column_names=names, headers=headers, unread=faults)


def _table(
    rows: list[list[Any]], width: int, decimal: str | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    texts = [tidy(cell).strip() for row in rows for cell in row if isinstance(cell, str) and cell]
    if width == 1 and 2 * len(texts) > len(rows):  # A text file, pasted into one column.
        return read_table(
            [[str(getattr(row[-1], "value", row[-1])) for row in rows]], decimal, noun="Row"
        )
    # A spreadsheet leaves as text the numbers that another country's marks spell.
    spelling = dialect_of_fields(texts[:_SAMPLE_CELLS], decimal, "\t")
    lines = ["\t".join(_cell_text(cell, spelling) for cell in row) for row in rows]
    return read_table([lines], None, Dialect("\t"), noun="Row")


def _cell_text(cell: Any, spelling: Dialect) -> str:
    if isinstance(cell, str) and (number := spelling.number(tidy(cell))) is not None:
        cell = number
    if isinstance(cell, int | float):
        return repr(float(cell)).removesuffix(".0")
    # An error, such as #DIV/0!, has its text as `value`.
    return " ".join(str(getattr(cell, "value", cell)).split())


WORKBOOK = Format("workbook", _matches, _read, options=("decimal",))
