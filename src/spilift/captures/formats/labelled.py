"""Lines from a serial port, in which each number follows its label: `pd:475, ref:12`.

The labels are the column names. They may share a line, or take turns.
"""

import re
from array import array
from collections import Counter
from itertools import chain

import numpy as np

from spilift.captures.formats.contents import Contents, Format, Source, check_value_count
from spilift.captures.formats.dialect import is_comment, sniff
from spilift.captures.formats.lines import first_lines, line_blocks
from spilift.errors import SpiliftError

_FEWEST_REPEATS = 4
_CLOCK = re.compile(r"\s*\[?(?:[\d./-]{8,10}[ T])?\d+:\d\d[\d:.]*\]?\s*(?:->)?")
"""As the Arduino monitor and terminal programs put before each line."""
_LABEL = re.compile(r"(?<![\w.∞])([^\W\d]\w*(?: [^\W\d]\w*){0,3}(?: ?\([^()]*\))?) *[:=]")
_QUANTITY = re.compile(r"([-+]?\.?\d[\d.,]*(?:[eE][-+]?\d+)?) ?((?:[^\W\d]|[%°])*)")
_AROUND = " \t,;|>"


def _pairs(line: str) -> list[tuple[str, str]]:
    """(label, what follows it); none if the line starts with anything else."""
    if clock := _CLOCK.match(line):
        line = line[clock.end() :]
    before, *parts = _LABEL.split(line)
    if before.strip(_AROUND):
        return []
    return list(zip(parts[::2], (text.strip(_AROUND) for text in parts[1::2]), strict=True))


def _sample(source: Source) -> list[tuple[str, str]]:
    """The first pairs of the labels that recur; none unless most lines hold such."""
    lines = [_pairs(line) for line in first_lines(source) if line.strip() and not is_comment(line)]
    numbers = [(label, _QUANTITY.fullmatch(text)) for label, text in chain.from_iterable(lines)]
    counts = Counter(label for label, number in numbers if number)
    labels = {label for label, count in counts.items() if count >= _FEWEST_REPEATS}
    if 2 * sum(any(label in labels for label, _ in pairs) for pairs in lines) <= len(lines):
        return []
    return [(label, number[1]) for label, number in numbers if number and label in labels]


def _matches(source: Source) -> bool:
    """`pd:475,12,3` is a table with a label before each row."""
    if b":" not in source.head and b"=" not in source.head:
        return False
    sample = _sample(source)
    return bool(sample) and sniff([text for _, text in sample], source.decimal).delimiter is None


class _Columns:
    def __init__(self, sample: list[tuple[str, str]], decimal: str | None) -> None:
        self._labels = {label: at for at, label in enumerate(dict(sample))}
        self._dialect = sniff([text for _, text in sample], decimal)
        self._units: dict[str, str] = {}
        self._values = array("d")
        self._last_column = len(self._labels)

    def add(self, line: str) -> str | None:
        """Take a line's readings, or say what keeps it from being a line of readings."""
        pairs = _pairs(line)
        if not pairs or any(label not in self._labels for label, _ in pairs):
            return f"holds '{line.strip()[:40]}'"
        for label, text in pairs:
            column, width = self._labels[label], len(self._labels)
            # The labels come in one order, so one that is skipped leaves NaN in its place.
            if column <= self._last_column:
                self._values.extend([np.nan] * width)
            self._values[column - width], self._last_column = self._number(label, text), column
        return None

    def _number(self, label: str, text: str) -> float:
        if text.casefold() in ("", "nan", "inf", "-inf"):
            return np.nan
        quantity = _QUANTITY.fullmatch(text)
        if not quantity or (value := self._dialect.number(quantity[1])) is None:
            raise SpiliftError(f"holds '{text[:40]}', which is not a number")
        if quantity[2] != (unit := self._units.setdefault(label, quantity[2])):
            raise SpiliftError(f"holds '{text[:40]}', and earlier lines have the unit '{unit}'")
        return value

    def contents(self) -> Contents:
        table = np.frombuffer(self._values).reshape(-1, len(self._labels))
        return Contents({"readings": table}, column_names=tuple(self._labels))


def _read(source: Source) -> Contents:
    columns = _Columns(_sample(source), source.decimal)
    started, interruption = False, None
    for number, line in enumerate(chain.from_iterable(line_blocks(source.path)), start=1):
        if not line.strip() or is_comment(line):
            continue
        check_value_count(number)
        try:
            finding = columns.add(line)
        except SpiliftError as error:
            raise SpiliftError(f"Line {number} {error}. Correct it, or measure again.") from error
        if finding is None and interruption:
            raise SpiliftError(
                f"{interruption} in the middle of the readings. Remove it, or if a reading is "
                "lost there, measure again."
            )
        if finding is None:
            started = True
        elif started:
            interruption = interruption or f"Line {number} {finding}"
    return columns.contents()


LABELLED = Format("labelled text", _matches, _read, options=("decimal",))
