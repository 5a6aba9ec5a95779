"""Which of the lines above a table names its columns."""

import re
from collections.abc import Sequence

_UNIT = re.compile(
    r"|\(.*\)|[munpkµμ�]?(?:[svaw]|hz|sec)|(?:milli|micro|nano)?(?:second|volt|amp|ampere|watt)s?"
    r"|sequence|value|counts?|cps|dbm?|a\.? ?u\.?|%|-",
    re.IGNORECASE,
)
_LINES_SEARCHED = 4


def column_names(headers: Sequence[list[str]], columns: Sequence[int]) -> tuple[str, ...]:
    """The last line that has a word for each column, unless it only gives their units.

    Instruments put their settings, such as `Sample Interval,1e-5`, further up. Names are unique.

    >>> column_names([["Model", "DS1"], ["X", "CH1"], ["Second", "Volt"]], [0, 1])
    ('X', 'CH1')
    """
    rows = [[row[i] if i < len(row) else "" for i in columns] for row in headers[-_LINES_SEARCHED:]]
    full = [row for row in rows if all(map(_is_name, row[1:])) and _is_name(row[-1])]
    if not full:
        return ()
    names = full[-1]
    if len(full) > 1 and len(columns) > 1 and all(map(_UNIT.fullmatch, names)):
        names = full[-2]
    unique: dict[str, None] = {}
    for name in names:
        candidate, count = name, 1
        while candidate in unique:
            count += 1
            candidate = f"{name}_{count}"
        unique[candidate] = None
    return tuple(unique)


def _is_name(text: str) -> bool:
    return any(map(str.isalnum, text))
