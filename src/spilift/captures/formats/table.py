"""Tables of numbers as people and instruments save them, from lines of text."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from spilift.captures.formats.contents import check_value_count
from spilift.captures.formats.dialect import Dialect, is_comment, sniff, tidy, uncommented
from spilift.captures.formats.gaps import Gaps
from spilift.captures.formats.headers import column_names
from spilift.captures.formats.rows import NoNumbersError, RowForm, is_failed_reading
from spilift.errors import SpiliftError

_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 20_000
_HEAD_CHARACTERS = 2**22
_LONG_LINE = 2**20
_TITLE_OR_LOSS = "has an empty cell: it may be a title, or a row that lost a reading"
_TITLE_OR_READING = "may be the first reading after a word, or a title that needs a # before it"
_LVM_HEADER_END = "***End_of_Header***"
_LVM_SEGMENT = re.compile(r"Channels[\t,]|Notes[\t,]|Test_Name[\t,]")
_WORD = re.compile(r"[^\W\d_]{2}")
_ENDS_IN_A_VALUE = re.compile(r"(?<!\d)[:=(] *[-+]?\.?\d[\d.eE+-]*$")
_ROW_LABEL = re.compile(r"\s*[^\W\d]\w*(?: [^\W\d]\w*){0,3} *[:=] *(?=[-+]?\.?\d)")


def read_table(
    blocks: Iterable[list[str]],
    decimal: str | None,
    dialect: Dialect | None = None,
    noun: str = "Line",
    is_ours: bool = False,
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The (rows, columns) numbers in blocks of lines, and the columns' names if they have any.

    Messages call a line `noun`. In our own files, the length tells whether a reading is lost.
    """
    blocks = iter(blocks)
    head: list[str] = []
    for block in blocks:
        head += block
        if len(head) > _SAMPLE_LINES or sum(map(len, head)) > _HEAD_CHARACTERS:
            break
    table = _Table(head, decimal, dialect, noun)
    for block in chain([head], blocks):
        table.add(block)
    return table.finish(is_ours)


def _sample(head: Sequence[str]) -> list[str]:
    """Lines that probably hold data, cut to a bounded length."""
    start = max((i + 1 for i, line in enumerate(head) if _LVM_HEADER_END in line), default=0)
    lines = []
    for line in head[start:]:
        if len(line) > _SAMPLE_CHARACTERS:
            line = line[:_SAMPLE_CHARACTERS].rstrip("+-.,eE")
        if not is_comment(line) and re.search(r"\d", line):
            lines.append(tidy(line))
            if len(lines) == _SAMPLE_LINES or sum(map(len, lines[-20:])) > 10 * _SAMPLE_CHARACTERS:
                break
    wordless = [line for line in lines if not _WORD.search(line)]
    return wordless if 2 * sum(map(len, wordless)) > sum(map(len, lines)) else lines


def _row_label(sample: Sequence[str]) -> str:
    """What starts most rows, as in `pd:475,12` or `d_B = [1, 2]`, and would hide a number."""
    weights: Counter[str] = Counter()
    for line in sample:
        found = _ROW_LABEL.match(line)
        weights[found[0].rstrip() if found else ""] += len(line)
    label, weight = weights.most_common(1)[0]
    if 2 * weight <= weights.total():
        return ""
    # Before a lone row, `gain=20` may as well be a note.
    rows = [line.removeprefix(label) for line in sample if line.startswith(label)]
    return label if len(rows) > 1 or rows[0].startswith(" ") else ""


class _Table:
    """Collects the data rows, block by block."""

    def __init__(
        self, head: Sequence[str], decimal: str | None, dialect: Dialect | None, noun: str
    ) -> None:
        sample = _sample(head)
        if not sample:
            raise NoNumbersError("It holds no numbers. Check that this is the capture.")
        self._label = _row_label(sample)
        sample = [line.removeprefix(self._label) for line in sample]
        titles = [line for line in head[:50] if _WORD.search(line[:200]) and not is_comment(line)]
        self._dialect = dialect = dialect or sniff(sample, decimal, titles[-1] if titles else "")
        self._is_lvm = head[0].startswith("LabVIEW Measurement")
        self._in_lvm_header = self._is_lvm
        self._form = RowForm(sample, dialect)
        self._noun = noun
        self._values = array("d")
        self._last_length = 0
        self._headers: list[list[str]] = []
        self._gaps = Gaps()
        self._interruption: str | None = None
        self._line = 0
        self._empty_cell: int | None = None
        self._doubtful_title: int | None = None

    @property
    def _rows(self) -> int:
        return len(self._values) // max(1, self._last_length)

    def add(self, lines: list[str]) -> None:
        # The header and any irregular block go line by line; the rest goes to NumPy whole.
        start = 0
        while start < len(lines) and not self._values:
            self._add_line(lines[start])
            start += 1
        if not self._add_block(lines[start:]):
            for line in lines[start:]:
                self._add_line(line)
        check_value_count(len(self._values))

    def _add_block(self, lines: list[str]) -> bool:
        if self._interruption or self._in_lvm_header or not any(map(str.strip, lines)):
            return False
        if max(map(len, lines)) > _LONG_LINE or self._dialect.delimiter == self._dialect.decimal:
            return False
        delimiter = self._dialect.delimiter
        text = self._dialect.with_points("\n".join(lines))
        if delimiter:
            text = text.replace(delimiter + "\n", "\n").removesuffix(delimiter)
        skipped = (delimiter or "") * self._form.first
        if skipped:
            text = ("\n" + text).replace("\n" + skipped, "\n")[1:]
        if not text.strip():
            return False
        try:
            rows = np.loadtxt(text.split("\n"), delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return False
        if rows.shape[1] != self._last_length:
            return False
        if len(rows) < len(lines):
            empty = [at for at, line in enumerate(text.split("\n")) if not line.strip()]
            for earlier, at in enumerate(empty):
                self._gaps.add(self._rows + at - earlier, self._line + at + 1)
        self._values.frombytes(rows.tobytes())
        self._line += len(lines)
        return True

    def _add_line(self, line: str) -> None:
        self._line += 1
        if self._is_lvm and (self._in_lvm_header or _LVM_SEGMENT.match(line)):
            self._in_lvm_header = _LVM_HEADER_END not in line
            self._gaps.excuse(self._rows)
        elif is_comment(line):
            self._gaps.excuse(self._rows)
            if not self._values and len(line) <= _LONG_LINE:
                self._headers.append(self._dialect.fields(uncommented(line)))
        elif len(line) > _LONG_LINE:
            self._add_long_line(line.removeprefix(self._label))
        elif fields := self._dialect.fields(tidy(line).removeprefix(self._label)):
            self._add_fields(fields, line)
        elif line.strip() == '""' and self._form.width == 1:
            # How pandas and `csv` write a lost value, and also an empty row under a title.
            if self._values:
                self._add_row([""])
            else:
                self._empty_cell = self._line
        elif tidy(line) == line:  # A bracket on its own is no empty line.
            self._gaps.add(self._rows, self._line)

    def _add_long_line(self, line: str) -> None:
        pieces = map(self._dialect.fields, self._pieces(line))
        start = next(pieces)
        if self._form.is_row(start, line):
            self._add_wide_row(start, chain.from_iterable(pieces))
        elif self._values:
            raise self._error("does not start with a number")
        else:
            self._headers.append(start)

    def _add_fields(self, fields: list[str], line: str) -> None:
        width = self._form.width
        # LabVIEW says where its header ends, so no title can pass for a row.
        is_row = self._form.is_row if self._values or self._is_lvm else self._form.is_first_row
        if self._values and fields in self._headers:
            self._gaps.excuse(self._rows)
        elif not is_row(fields, line):
            if not self._values:
                self._headers.append(fields)
                if self._form.may_be_a_reading(line[:_SAMPLE_CHARACTERS]):
                    self._doubtful_title = self._line
            elif not self._interruption:
                self._interruption = f"{self._noun} {self._line} holds '{line.strip()[:40]}'"
        elif not self._values and not any(fields[self._form.first :][:1]):
            raise self._error(_TITLE_OR_LOSS)
        elif self._empty_cell == self._line - 1:
            raise self._error(_TITLE_OR_LOSS, self._empty_cell)
        elif self._doubtful_title == self._line - 1:
            raise self._error(_TITLE_OR_READING, self._doubtful_title)
        elif self._form.is_wide:
            self._add_wide_row(fields)
        elif len(fields) > width and self._dialect.number(fields[width]) is not None:
            raise self._error(f"has {len(fields)} values, and most lines have {width}")
        else:
            self._add_row(fields[i] if i < len(fields) else "" for i in self._form.columns)

    def _add_wide_row(self, fields: list[str], rest: Iterable[str] = ()) -> None:
        first = self._form.first
        label = fields[first - 1] if first else ""
        if is_failed_reading(label) or _ENDS_IN_A_VALUE.search(label):
            raise self._error(f"holds '{label[:40]}', which may be a label or the first reading")
        self._add_row(chain(fields[first:], rest))

    def _pieces(self, line: str) -> Iterator[str]:
        """A very long row in parts, cut between fields."""
        boundary, start = re.compile(re.escape(self._dialect.delimiter or "") or r"\s"), 0
        while cut := boundary.search(line, start + _LONG_LINE):
            yield tidy(line[start : cut.start()])
            start = cut.end()
        yield tidy(line[start:])

    def _add_row(self, fields: Iterable[str]) -> None:
        if self._interruption:
            raise SpiliftError(
                f"{self._interruption} in the middle of the numbers. Remove it, or if a reading "
                "is lost there, measure again."
            )
        before = len(self._values)
        for text in fields:
            value = self._dialect.number(text) if text else np.nan
            if value is None:
                raise self._error(f"holds '{text[:40]}', which is not a number")
            self._values.append(value)
        length = len(self._values) - before
        if before and length != self._last_length:
            raise self._error(f"has {length} values, and the line before has {self._last_length}")
        self._last_length = length

    def _error(self, finding: str, line: int | None = None) -> SpiliftError:
        place = f"{self._noun} {line or self._line}"
        return SpiliftError(f"{place} {finding}. Correct it, or save the file again.")

    def finish(self, is_ours: bool) -> tuple[np.ndarray, tuple[str, ...]]:
        if not self._values:
            raise NoNumbersError("No line holds plain numbers. Check that this is the capture.")
        values = np.frombuffer(self._values).reshape(-1, self._last_length)
        if self._form.is_wide:
            first = self._form.first
            if len(values) == 1 and self._headers and self._headers[-1][:2] == ["", "0"]:
                return values[:, 1:], ()  # pandas' index, which one row cannot show to be one.
            return values, column_names(self._headers, range(first, first + self._last_length))
        # A program that writes a stamp on each row would have written one for a lost reading too.
        if not (is_ours or self._form.stamp) and (line := self._gaps.first_suspect(values)):
            raise SpiliftError(
                f"{self._noun} {line} is empty, in the middle of the readings. If a reading is "
                "lost there, measure again. If not, remove it."
            )
        return values, column_names(self._headers, self._form.columns)
