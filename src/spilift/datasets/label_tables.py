"""Reading a labels.csv: a column that names scenes, and one that says what each is."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

import webencodings

from spilift.datasets.entries import folded
from spilift.datasets.images import listing, reading
from spilift.errors import SpiliftError

TABLE = "labels.csv"
_LABEL_HEADS = ("label", "class", "category")


def read_table(path: Path, scenes: Sequence[str]) -> dict[str, str]:
    """The label of each of the `scenes` that the table names. These are paths below DATA."""
    rows, spellings = _rows(path), _spellings(scenes)
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    columns = [[_meant(row[at], spellings) for row in rows] for at in range(width)]
    named = [len({scene for found in column for scene in found}) for column in columns]
    if width < 2 or not any(named):
        return {}
    files = named.index(max(named))
    column = _label_column(path, rows, files)
    labels: dict[str, str] = {}
    for row, found in zip(rows, columns[files], strict=True):
        if len(found) > 1:
            raise SpiliftError(
                f"In {path}, '{row[files]}' could be {listing(found, ' or ', 3)}. Give its folder."
            )
        if found and row[column] and labels.setdefault(found[0], row[column]) != row[column]:
            raise SpiliftError(
                f"{path} calls {found[0]} both '{labels[found[0]]}' and '{row[column]}'. Keep one."
            )
    if any("\ufffd" in label for label in labels.values()):
        raise SpiliftError(f"The labels in {path} are not UTF-8. Save it as CSV UTF-8.")
    return labels


def _rows(path: Path) -> list[list[str]]:
    """Under the delimiter that parts the most rows. Spreadsheets differ by country."""
    with reading(path):
        text = webencodings.decode(path.read_bytes(), "utf-8")[0]
    tables = []
    try:
        for delimiter in "\t;,":
            lines = io.StringIO(text, newline="")
            rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            tables.append([[cell.strip() for cell in row] for row in rows if "".join(row).strip()])
    except csv.Error as error:
        raise SpiliftError(f"Cannot read {path}: {error}. Save it as CSV UTF-8.") from error
    return max(tables, key=lambda rows: sum(len(row) > 1 for row in rows))


def _spellings(scenes: Sequence[str]) -> Mapping[str, list[str]]:
    """From each ending of a scene's path, with or without the suffix, to all that have it."""
    found = defaultdict(list)
    for scene in scenes:
        path = PurePosixPath(folded(scene))
        _, colon, page = path.suffix.partition(":")
        for name in (path.name, path.stem + colon + page):
            for start in range(len(path.parts)):
                found["/".join([*path.parts[start:-1], name])].append(scene)
    return dict(found)


def _meant(cell: str, spellings: Mapping[str, list[str]]) -> list[str]:
    parts = PurePosixPath(folded(PureWindowsPath(cell).as_posix())).parts
    if found := spellings.get("/".join(parts)):
        return found
    # A path from further up, as on another computer, must end with all of the scene's.
    endings = ["/".join(parts[start:]) for start in range(1, len(parts))]
    return [scene for end in endings for scene in spellings.get(end, []) if folded(scene) == end]


def _label_column(path: Path, rows: list[list[str]], files: int) -> int:
    heads = [folded(cell) for cell in rows[0]]
    others = [at for at in range(len(heads)) if at != files and any(row[at] for row in rows)]
    headed = [at for head in _LABEL_HEADS for at in others if heads[at] == head]
    if headed or len(others) == 1:
        return (headed or others)[0]
    raise SpiliftError(f"It is unclear which column of {path} has the labels. Head it 'label'.")
