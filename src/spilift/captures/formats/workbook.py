"""Excel and OpenDocument workbooks, through python-calamine. Each sheet is read as a text table."""

import zipfile
from typing import Any

from spilift.captures.formats.contents import (
    Contents,
    Format,
    Source,
    check_file_size,
    check_value_count,
)
from spilift.captures.formats.dialect import Dialect
from spilift.captures.formats.rows import NoNumbersError
from spilift.captures.formats.table import read_table
from spilift.errors import SpiliftError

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
            lines = ["\t".join(map(_cell_text, row)) for row in rows]
            # Text that was pasted into a sheet still has its own marks for fields and decimals.
            is_numeric = sum(any(map(_is_number, row)) for row in rows) > 1
            try:
                arrays[name], headers[name] = read_table(
                    [lines], source.decimal, Dialect("\t") if is_numeric else None, noun="Row"
                )
            except NoNumbersError:
                continue
            except SpiliftError as error:
                faults[name] = str(error)
    if not arrays:
        found = (f"Sheet '{name}': {fault}" for name, fault in faults.items())
        raise SpiliftError(next(found, "No sheet holds numbers. Check that this is the capture."))
    names = next(iter(headers.values())) if len(headers) == 1 else ()
    return Contents(arrays, column_names=names, headers=headers, unread=faults)


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(int(cell))
    if _is_number(cell):
        # With an exponent, 1.234 cannot be taken for a thousand.
        return str(int(cell)) if float(cell).is_integer() else f"{cell:.16e}"
    # An error, such as #DIV/0!, has its text as `value`.
    return " ".join(str(getattr(cell, "value", cell)).split())


WORKBOOK = Format("workbook", _matches, _read, options=("decimal",))
