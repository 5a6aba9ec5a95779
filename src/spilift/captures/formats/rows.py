"""What a table's rows look like, which tells them from titles, headers and footers.

The columns that are numeric in most rows are the data. That one rule finds the samples under a
title, a units row or a Rigol, Keysight or LabVIEW header, and beside Tektronix's metadata.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from spilift.captures.formats.dialect import Dialect
from spilift.captures.formats.gaps import is_axis
from spilift.errors import SpiliftError

_MOST_CHANNELS = 16
"""A wider table has its captures, and not its samples, in rows."""
_FEWEST_ON_AN_AXIS = 4
_NUMBER = re.compile(r"(?<!\w)[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_SPOILT = re.compile(r"[^\w\s]*\d+[.,]\d+(?:[eE][-+]?\d+)?(?:[^\w\s%]*|[mµu]?[VAW])")
"""A fraction with stray marks around it, or with a detector's unit."""
_WORDS_AND_A_NUMBER = re.compile(r"[^\d:=]+?[ \t]([-+]?\d[\d.,]*(?:[eE][-+]?\d+)?)")
"""A setting, such as `gain: 1.5`, has a colon or an equals sign."""
_ALL_ON_OVER_OTHERS = 1000
_FAILED = re.compile(
    r"#[A-Z/0]+[!?]?|[-+]?(?:err(?:or)?|over ?(?:flow|load|range)?|ovld|ovf|n/?a|null|none|∞"
    r"|timeout|\d\.#\w+)",
    re.IGNORECASE,
)


class NoNumbersError(SpiliftError):
    """The lines hold no table at all."""


def is_failed_reading(text: str) -> bool:
    """What instruments, spreadsheets and programs write in place of a number."""
    return bool(_FAILED.fullmatch(text))


class RowForm:
    """The form of most lines in a sample."""

    def __init__(self, sample: Sequence[str], dialect: Dialect) -> None:
        self._dialect = dialect
        rows = list(map(dialect.fields, sample))
        kinds = [(self._numeric(fields), len(fields)) for fields in rows]
        votes: Counter[tuple[tuple[int, ...], int]] = Counter()
        for kind in kinds:
            votes[kind] += len(kind[0])
        winner, weight = votes.most_common(1)[0]
        if not weight:
            raise NoNumbersError(f"No column holds plain numbers, as in '{sample[-1][:60]}'.")
        self.columns, self.width = winner
        self.first = self.columns[0]
        self.is_wide = len(self.columns) > _MOST_CHANNELS
        usual = [fields for fields, kind in zip(rows, kinds, strict=True) if kind == winner]
        self._firsts = self._numbers([fields[self.first] for fields in usual])
        self._starts_with_axis = is_axis(self._firsts)
        self.stamp: str | None = None
        """The form of the date, clock time or other numbered text before the numbers, if any."""
        starts = {" ".join(fields[: self.first]) for fields in usual}
        if len(starts) > 1 or ":" in starts.pop().rstrip(":"):  # A constant `CH1` is no stamp.
            self.stamp = self._stamp_of(usual[0])

    def is_row(self, fields: list[str], line: str) -> bool:
        """Whether a line is a row, sound or not."""
        if self.first < len(fields) and self._dialect.number(fields[self.first]) is not None:
            return True
        return self._has_lost_its_first(fields, line)

    def is_first_row(self, fields: list[str], line: str) -> bool:
        """Above the data, "512 readings" is a title, and "Samples,512" is a note beside a row."""
        if self._starts_with_axis and self._lacks_only_its_first(fields) and not fields[self.first]:
            return not self._heads_columns(fields[self.first + 1 :])
        if not self.is_row(fields, line) or (self.is_wide and 4 * len(fields) < self.width):
            return False
        if all(self._dialect.number(text) is not None for text in fields[self.width :] if text):
            return True
        if is_failed_reading(" ".join(fields[self.columns[-1] :])):
            return True
        # A whole row may have a remark beside it, if its time comes before the next row's.
        if not self._starts_with_axis or len(self.columns) < 2:
            return False
        start = self._dialect.number(fields[self.first])
        is_earlier = start is not None and start < self._firsts[0]
        return bool(is_earlier) and self._numeric(fields[: self.width]) == self.columns

    def may_be_a_reading(self, line: str) -> bool:
        """Above a single column, `about 113.157` ends in a number like those below it."""
        found = _WORDS_AND_A_NUMBER.fullmatch(line.strip())
        value = self._dialect.number(found[1]) if found and self.width == 1 else None
        sizes = np.abs(self._firsts[np.isfinite(self._firsts)])
        if value is None or not len(sizes) or (value % 1 == 0) != np.all(sizes % 1 == 0):
            return False
        return bool(np.median(sizes) / 2 <= abs(value) <= _ALL_ON_OVER_OTHERS * sizes.max())

    def _has_lost_its_first(self, fields: list[str], line: str) -> bool:
        rest = fields[self.first :]
        if self.stamp is not None and self._stamp_of(fields) == self.stamp:
            if self._dialect.delimiter:
                return line.count(self._dialect.delimiter) >= self.first
            # Terminal programs also stamp a greeting.
            return not rest or is_failed_reading(" ".join(rest))
        if not rest:
            return False
        others_are_sound = self._lacks_only_its_first(fields)
        if self.is_wide and not self._starts_with_axis:
            return len(self._numeric(rest)) >= len(self.columns) - 1 and not self._heads_columns(
                rest[1:]
            )
        if is_failed_reading(" ".join(rest)):
            return True
        if is_failed_reading(rest[0]):
            return others_are_sound or all(map(is_failed_reading, rest))
        if self._starts_with_axis and others_are_sound:
            # A spoilt time is known by its number, which is one step before the next row's.
            step = self._firsts[1] - self._firsts[0]
            found = self._numbers(_NUMBER.findall(rest[0])[:1])
            return bool(np.any(np.abs(found + step - self._firsts[0]) < step / 2))
        is_spoilt = not rest[0] or bool(_SPOILT.fullmatch(rest[0]))
        return is_spoilt and (others_are_sound or (len(self.columns) == len(rest) == 1))

    def _lacks_only_its_first(self, fields: list[str]) -> bool:
        return len(self.columns) > 1 and self._numeric(fields) == self.columns[1:]

    def _heads_columns(self, texts: list[str]) -> bool:
        """Columns are numbered from 0 or 1, as by pandas, or by something like a wavelength."""
        numbers = self._numbers(texts)
        if len(numbers) >= _FEWEST_ON_AN_AXIS:
            return is_axis(numbers) or is_axis(-numbers)
        return any(np.array_equal(numbers, start + np.arange(len(numbers))) for start in (0, 1))

    def _numeric(self, fields: list[str]) -> tuple[int, ...]:
        return tuple(i for i, text in enumerate(fields) if self._dialect.number(text) is not None)

    def _numbers(self, texts: list[str]) -> np.ndarray:
        return np.array(list(map(self._dialect.number, texts)), np.float64)

    def _stamp_of(self, fields: list[str]) -> str | None:
        before = " ".join(fields[: self.first])
        if not re.search(r"\d", before):
            return None
        return re.sub(r"\d+(?:[.,]\d+)?", "0", before)
