"""How a text file spells its numbers: what parts the fields, and what marks the decimals."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from spilift.errors import SpiliftError

_WRAPPED = re.compile(r"(?:np|numpy)\.\w+\(([^()]*)\)")
_PLAIN = str.maketrans("\u2212－＋．，", "--+.,", "[]{}\u00a0\u202f\u200b\ufeff")
_BRACKET = re.compile(r"[][{}]")
_STATEMENT_END = re.compile(r"(?<=[]}]);\s*$")
_COMMENT = re.compile(r"\s*(?:#(?![A-Z][A-Z/0]*[!?A])|%|//)")
"""Spreadsheet errors such as #N/A and #DIV/0! are lost values, and not comments."""
_NUMERIC_TOKEN = re.compile(r"[-+]?[.,]*\d[\d.,]*(?:[eE][-+]?\d+)?")
_MARKS = {"point": ".", "comma": ",", None: None}
_QUOTED = re.compile(r'"[^"]*"')


def tidy(line: str) -> str:
    """Undo what printing a Python list or pasting from a document does to numbers."""
    if "(" in line:
        line = _WRAPPED.sub(r"\1", line)
    if line.isascii() and not _BRACKET.search(line):
        return line
    # The space shows that a number follows the name, and is no part of it.
    line = line.replace("=[", "= [").replace(":[", ": [")
    return _STATEMENT_END.sub("", line).translate(_PLAIN)


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def uncommented(line: str) -> str:
    return _COMMENT.sub("", line, count=1)


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None
    """None for any run of white space."""
    decimal: str = "."
    grouped: bool = False
    """Whether the other of comma and point groups thousands."""

    def fields(self, line: str) -> list[str]:
        if '"' in line:
            parts = next(csv.reader([line], delimiter=self.delimiter or " ", skipinitialspace=True))
        else:
            parts = line.split(self.delimiter)
        stripped = [part.strip().strip("'") for part in parts]
        while stripped and not stripped[-1]:
            stripped.pop()
        return stripped

    def with_points(self, text: str) -> str:
        if self.grouped:
            text = text.replace("." if self.decimal == "," else ",", "")
        return text.replace(",", ".") if self.decimal == "," else text

    def number(self, field: str) -> float | None:
        try:
            return None if "_" in field else float(self.with_points(field))
        except ValueError:
            return None


def sniff(lines: Sequence[str], decimal: str | None, header: str = "") -> Dialect:
    """The dialect of a sample of lines that hold data. `decimal` is "point", "comma" or None."""
    stated = _MARKS[decimal]
    bare = [_QUOTED.sub("field", line).strip(" ") for line in lines]

    def common(mark: str) -> bool:
        return 2 * sum(mark in line.strip() for line in bare) > len(bare)

    delimiter = next((mark for mark in ";\t|" if common(mark)), None)
    if delimiter is None and 2 * sum(line.endswith(";") for line in bare) > len(bare):
        delimiter = ";"
    if delimiter is None and any("," in line for line in bare):
        delimiter = "," if _commas_part_fields(bare, stated, header) else None
    fields = [field for line in lines for field in Dialect(delimiter).fields(line)]
    return dialect_of_fields(fields, decimal, delimiter)


def dialect_of_fields(fields: Sequence[str], decimal: str | None, delimiter: str | None) -> Dialect:
    """The dialect of fields that are already parted."""
    tokens = list(filter(_NUMERIC_TOKEN.fullmatch, fields))
    return Dialect(delimiter, *_decimal_mark(tokens, _MARKS[decimal]))


def _commas_part_fields(lines: Sequence[str], stated: str | None, header: str) -> bool:
    text = "\n".join(lines)
    if re.search(r",[^\d\n]|,$|(?<!\d),", text, re.MULTILINE):
        return True
    if _all_grouped(text.split(), ",", decimals=True) and not all("," in line for line in lines):
        return False
    if "." in text and _all_grouped(text.split(), ".", decimals=True):
        return False
    if "." in text or any(token.count(",") > 1 for token in text.split()):
        return True
    # What is left is "12,345": one number with a decimal comma, or two whole numbers.
    if stated is not None:
        return stated == "."
    if re.search(r"(?<!\d)-0,|,0\d|,\d+[eE]|\d,\d+ +[-+]?\d+,", text):
        return False
    if not all("," in line for line in lines):
        return False
    firsts = [line.partition(",")[0] for line in lines]
    counts = all(first.isdigit() for first in firsts) and all(
        int(later) - int(earlier) == 1 for earlier, later in pairwise(firsts)
    )
    if counts or header.count(",") == 1:
        return True
    raise SpiliftError(
        f"'{lines[-1][:40]}' may be one number with a decimal comma, or two whole numbers. "
        "Say which with --decimal comma or --decimal point."
    )


def _all_grouped(tokens: Sequence[str], mark: str, decimals: bool) -> bool:
    """Whether `mark` occurs, and only ever as a thousands separator would."""
    group, point = re.escape(mark), r"\." if mark == "," else ","
    tail = rf"(?:{point}\d+)?" if decimals else ""
    pattern = re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+{tail}")
    marked = [token for token in tokens if mark in token]
    return bool(marked) and all(map(pattern.fullmatch, marked))


def _decimal_mark(tokens: Sequence[str], stated: str | None) -> tuple[str, bool]:
    for decimal, group in (".,", ",."):
        if _all_grouped(tokens, group, decimals=True) and stated in (None, decimal):
            sure = stated or any(decimal in token or token.count(group) > 1 for token in tokens)
            if sure:
                return decimal, True
            # "1,234" beside "987". Where every value has the mark, only the unit is in doubt.
            small = [
                token for token in tokens if group not in token and len(token.lstrip("-+")) == 3
            ]
            if small and not all(int(b) - int(a) == 1 for a, b in pairwise(small)):
                example = next(token for token in tokens if group in token)
                raise SpiliftError(
                    f"In '{example}', the '{group}' may mark decimals or thousands. Say which "
                    "mark is the decimal one with --decimal comma or --decimal point."
                )
    return stated or ("," if any("," in token for token in tokens) else "."), False
