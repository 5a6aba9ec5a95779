"""Tables of numbers as people and instruments save them.

The columns that are numeric in most rows are the data. That one rule finds the samples under a
title, a units row or a Rigol, Keysight or LabVIEW header, and beside Tektronix's metadata.
"""

import logging
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from spilift.captures.formats.contents import (
    RECORD_NAME,
    RECORDING_KEY,
    Contents,
    check_value_count,
)
from spilift.captures.formats.dialect import sniff, tidy
from spilift.captures.formats.lines import line_blocks
from spilift.errors import SpiliftError

log = logging.getLogger(__name__)

RECORD_PREFIX = f"# {RECORD_NAME} "
_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 20_000
_HEAD_CHARACTERS = 2**22
_LONG_LINE = 2**20
_COMMENT = re.compile(r"\s*(?:#(?![A-Z][A-Z/0]*[!?A])|%|//)")
"""Spreadsheet errors such as #N/A and #DIV/0! are lost values, and not comments."""
_LVM_HEADER_END = "***End_of_Header***"
_LVM_SEGMENT = re.compile(r"Channels[\t,]|Notes[\t,]|Test_Name[\t,]")
_WORD = re.compile(r"[^\W\d_]{2}")


def read_table(path: Path, decimal: str | None) -> Contents:
    blocks = line_blocks(path)
    head: list[str] = []
    for block in blocks:
        head += block
        if len(head) > _SAMPLE_LINES or sum(map(len, head)) > _HEAD_CHARACTERS:
            break
    record = next((line for line in head[:3] if line.startswith(RECORD_PREFIX)), None)
    rest: Iterator[list[str]] = chain([head], blocks)
    if record and f'"{RECORDING_KEY}"' in record[:100]:
        rest = _whole_lines(path, rest)
        head = next(rest)
        rest = chain([head], rest)
    table = _Table(head, decimal)
    for block in rest:
        table.add(block)
    values, names = table.finish()
    if record and table.skipped_numbers():
        raise SpiliftError("Its first line of readings does not start with a number. Correct that.")
    return Contents({"readings": values}, record and record.removeprefix(RECORD_PREFIX), names)


def _whole_lines(path: Path, blocks: Iterator[list[str]]) -> Iterator[list[str]]:
    """Without what follows the last line end: the capture that a crash cut short."""
    last = next(blocks)
    for block in blocks:
        yield last
        last = block
    if last[-1].strip():
        log.warning("%s: its last line has no end and may be cut short. It was left out.", path)
    yield last[:-1]


def _sample(head: Sequence[str]) -> list[str]:
    """Lines that probably hold data, cut to a bounded length."""
    start = max((i + 1 for i, line in enumerate(head) if _LVM_HEADER_END in line), default=0)
    lines = []
    for line in head[start:]:
        if len(line) > _SAMPLE_CHARACTERS:
            line = line[:_SAMPLE_CHARACTERS].rstrip("+-.,eE")
        if not _COMMENT.match(line) and re.search(r"\d", line):
            lines.append(tidy(line))
            if len(lines) == _SAMPLE_LINES or sum(map(len, lines[-20:])) > 10 * _SAMPLE_CHARACTERS:
                break
    wordless = [line for line in lines if not _WORD.search(line)]
    return wordless if 2 * sum(map(len, wordless)) > sum(map(len, lines)) else lines


class _Table:
    """Collects the data rows, block by block."""

    def __init__(self, head: Sequence[str], decimal: str | None) -> None:
        sample = _sample(head)
        if not sample:
            raise SpiliftError("It holds no numbers. Check that this is the capture.")
        titles = [
            line for line in head[:50] if _WORD.search(line[:200]) and not _COMMENT.match(line)
        ]
        self._dialect = dialect = sniff(sample, decimal, titles[-1] if titles else "")
        self._is_lvm = head[0].startswith("LabVIEW Measurement")
        self._in_lvm_header = self._is_lvm
        votes: Counter[tuple[tuple[int, ...], int]] = Counter()
        for fields in map(dialect.fields, sample):
            numeric = tuple(i for i, text in enumerate(fields) if dialect.number(text) is not None)
            votes[numeric, len(fields)] += len(numeric)
        (self._columns, self._width), weight = votes.most_common(1)[0]
        if not weight:
            raise SpiliftError(f"No column holds plain numbers, as in '{sample[-1][:60]}'.")
        self._is_wide = len(self._columns) > 16
        self._values = array("d")
        self._last_length = 0
        self._headers: list[list[str]] = []
        self._interruption: str | None = None
        self._line = 0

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
        skipped = (delimiter or "") * self._columns[0]
        if skipped:
            text = ("\n" + text).replace("\n" + skipped, "\n")
        try:
            rows = np.loadtxt(text.split("\n"), delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return False
        if rows.shape[1] != self._last_length:
            return False
        self._values.frombytes(rows.tobytes())
        self._line += len(lines)
        return True

    def _add_line(self, line: str) -> None:
        self._line += 1
        if self._is_lvm and (self._in_lvm_header or _LVM_SEGMENT.match(line)):
            self._in_lvm_header = _LVM_HEADER_END not in line
            return
        if line.startswith(RECORD_PREFIX):
            return
        if len(line) > _LONG_LINE:
            pieces = map(self._dialect.fields, self._pieces(line))
            if self._starts_data(start := next(pieces), whole=False):
                self._add_row(chain(start[self._columns[0] :], chain.from_iterable(pieces)))
            elif self._values:
                raise self._error("does not start with a number")
            return
        if comment := _COMMENT.match(line):
            if not self._values:
                self._headers.append(self._dialect.fields(line[comment.end() :]))
            return
        fields = self._dialect.fields(tidy(line))
        if not fields or (fields in self._headers and self._values):
            return
        if not self._starts_data(fields):
            if not self._values:
                self._headers.append(fields)
            elif not self._interruption:
                self._interruption = f"Line {self._line} holds '{line.strip()[:40]}'"
        elif self._is_wide:
            self._add_row(iter(fields[self._columns[0] :]))
        elif len(fields) > self._width and self._dialect.number(fields[self._width]) is not None:
            raise self._error(f"has {len(fields)} values, and most lines have {self._width}")
        else:
            self._add_row(fields[i] if i < len(fields) else "" for i in self._columns)

    def _starts_data(self, fields: list[str], whole: bool = True) -> bool:
        first = self._columns[0]
        if first >= len(fields) or self._dialect.number(fields[first]) is None:
            return False
        if self._values or not whole:
            return True
        # Above the data, "512 readings" is a title, and "Samples,512" is a note beside a row.
        words = any(self._dialect.number(text) is None for text in fields[self._width :] if text)
        return not words and not (self._is_wide and 4 * len(fields) < self._width)

    def _pieces(self, line: str) -> Iterator[str]:
        """A very long row in parts, cut between fields."""
        boundary, start = re.compile(re.escape(self._dialect.delimiter or "") or r"\s"), 0
        while cut := boundary.search(line, start + _LONG_LINE):
            yield tidy(line[start : cut.start()])
            start = cut.end()
        yield tidy(line[start:])

    def _add_row(self, fields: Iterator[str]) -> None:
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

    def skipped_numbers(self) -> bool:
        """Whether a line that was taken for a header is a wide row with one bad cell."""
        counts = (sum(self._dialect.number(text) is not None for text in h) for h in self._headers)
        return self._is_wide and self._width - 1 in counts

    def _error(self, finding: str) -> SpiliftError:
        return SpiliftError(f"Line {self._line} {finding}. Correct that line, or save it again.")

    def finish(self) -> tuple[np.ndarray, tuple[str, ...]]:
        if not self._values:
            raise SpiliftError("No line holds plain numbers. Check that this is the capture.")
        values = np.frombuffer(self._values).reshape(-1, self._last_length)
        for header in self._headers[-3:]:
            names = tuple(header[i] if i < len(header) else "" for i in self._columns)
            if all(names[1:]) and names[-1] and not self._is_wide:
                return values, names
        return values, ()
