"""objects.csv: one row for each object of each capture, safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from spilift.files import Outputs, is_output
from spilift.runtime.objects import SceneObject

TABLE_FILE = "objects.csv"
_KIND = "objects"
_COLUMNS = "capture,object,class,area,x,y,left,top,right,bottom,track,confidence,class_name,index"
_PHYSICAL_COLUMNS = "area_mm2,x_mm,y_mm,width_mm,height_mm"
_NUMBER = re.compile(r", capture \d+$")
_BYTE_ORDER_MARK = "\ufeff"


class ObjectTable:
    def __init__(self, file: TextIO, classes: Sequence[str]) -> None:
        self._writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        self._classes = [name if name[:1].isalnum() else f"'{name}" for name in classes]

    def add(
        self,
        path: Path,
        label: str,
        index: int,
        objects: Sequence[SceneObject],
        pixel_mm: float | None,
    ) -> None:
        """The objects of the capture `label`, which is number `index` of the file `path`."""
        prefix = "" if _stays_text(path) else "./"
        for number, found in enumerate(objects, 1):
            row: list[object] = [prefix + label, number, found.class_id, found.area]
            row += [round(found.x, 3), round(found.y, 3)]
            row += [found.left, found.top, found.right, found.bottom, found.track]
            row += [found.confidence and round(found.confidence, 4)]
            row += [self._classes[found.class_id], index]
            if pixel_mm is not None:
                width, height = found.right - found.left + 1, found.bottom - found.top + 1
                lengths = found.area * pixel_mm, found.x, found.y, width, height
                row += [float(f"{length * pixel_mm:.6g}") for length in lengths]
            self._writer.writerow(row)


def _stays_text(path: Path) -> bool:
    """A spreadsheet runs `=a.csv` as a formula, and reads `2024.10` as a number or a date."""
    if path.is_absolute():
        return True
    return str(path)[:1].isalnum() and path.suffix[1:3].isalpha()


@contextmanager
def object_table(
    folder: Path, paths: Sequence[Path], classes: Sequence[str], physical: bool, outputs: Outputs
) -> Iterator[ObjectTable]:
    """The folder's table for the capture files `paths`, saved on leaving."""
    with (
        outputs.replacing(folder / TABLE_FILE, _KIND) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        # Excel needs the mark to read UTF-8, and other programs do better without it.
        if not all(str(text).isascii() for text in (*paths, *classes)):
            file.write(_BYTE_ORDER_MARK)
        file.write(f"{_COLUMNS},{_PHYSICAL_COLUMNS}\r\n" if physical else f"{_COLUMNS}\r\n")
        yield ObjectTable(file, classes)


def forget_objects(folder: Path, paths: Sequence[Path], outputs: Outputs) -> None:
    """Take the rows of these capture files, whose masks are being replaced, from an old table."""
    table, stems = folder / TABLE_FILE, {path.stem for path in paths if path.is_file()}
    if outputs.is_input(table) or not is_output(table, _KIND):
        return
    with table.open(encoding="utf-8", newline="") as file:
        header, rows = file.readline(), list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))
    kept = [row for row in rows if Path(_NUMBER.sub("", row[0])).stem not in stems]
    if not kept:
        outputs.remove(table)
    elif len(kept) < len(rows):
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_whole(cell) for cell in row] for row in kept)
        outputs.write(table, _KIND, (header + text.getvalue()).encode())


def _whole(cell: object) -> object:
    """The reader gives every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
