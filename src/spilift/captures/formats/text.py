"""Text files that hold one table, our own captures and recordings among them."""

import logging
import re
from collections.abc import Iterator
from itertools import chain

from spilift.captures.formats.contents import (
    JOINED,
    RECORD_NAME,
    RECORDING_KEY,
    Contents,
    Format,
    Source,
)
from spilift.captures.formats.lines import line_blocks
from spilift.captures.formats.table import read_table
from spilift.errors import SpiliftError
from spilift.files import without_seal

log = logging.getLogger(__name__)

RECORD_PREFIX = f"# {RECORD_NAME} "
_WRAPPED_VECTOR = re.compile(r"\[ *[-+]?\d[\d.eE+-]*,? +[-+]?\d[\d.eE+, -]*")
_NUMBER_FIRST = re.compile(r"\s*[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?\s*(?:$|[,;]|[-+]?\d)")


def _read(source: Source) -> Contents:
    if source.head.startswith(b"# Created by Octave"):
        _check_one_variable(source)
    blocks = line_blocks(source.path)
    first = next(blocks)
    record = _record(first)
    blocks = _under_one_record(chain([first], blocks), record)
    if record and f'"{RECORDING_KEY}"' in record[:100]:
        blocks = _whole_lines(source, blocks)
    if _WRAPPED_VECTOR.fullmatch(first[0]):
        blocks = _unwrapped(blocks)
    values, names = read_table(blocks, source.decimal, is_ours=record is not None)
    return Contents({"readings": values}, record, names)


def _check_one_variable(source: Source) -> None:
    """Octave's text format parts variables by comments alone, so they would read as one table."""
    lines = chain.from_iterable(line_blocks(source.path))
    if sum(line.startswith("# name:") for line in lines) > 1:
        raise SpiliftError(
            "It holds several variables as Octave's text. Save them with `save -v7`."
        )


def _record(lines: list[str]) -> str | None:
    """The record of the patterns, if it stands above all readings."""
    for line in lines:
        if line.startswith(RECORD_PREFIX):
            return line.removeprefix(RECORD_PREFIX).strip()
        if _NUMBER_FIRST.match(line):
            break
    return None


def _under_one_record(blocks: Iterator[list[str]], record: str | None) -> Iterator[list[str]]:
    """Joined files may repeat their record, but another one would go unheeded."""
    count = 0
    for block in blocks:
        for at in [at for at, line in enumerate(block) if RECORD_PREFIX in line]:
            before, _, found = block[at].partition(RECORD_PREFIX)
            is_same = record is not None and without_seal(found.strip()) == without_seal(record)
            if not is_same or before.strip("\ufeff"):
                raise SpiliftError(f"Line {count + at + 1} starts another capture file. {JOINED}")
            block[at] = "#"
        count += len(block)
        yield block


def _unwrapped(blocks: Iterator[list[str]]) -> Iterator[list[str]]:
    """NumPy prints a vector over many lines, which would pass for a table. Each becomes one row."""
    parts: list[str] = []
    for line in chain.from_iterable(blocks):
        parts.append(line)
        if "]" in line:
            # Comments keep the later lines' numbers true.
            yield [" ".join(parts), *["#"] * (len(parts) - 1)]
            parts = []
    yield [" ".join(parts)]


def _whole_lines(source: Source, blocks: Iterator[list[str]]) -> Iterator[list[str]]:
    """Without what follows the last line end: the capture that a crash cut short."""
    last = next(blocks)
    for block in blocks:
        yield last
        last = block
    if last[-1].strip():
        log.warning(
            "%s: its last line has no end and may be cut short. It was left out.", source.given
        )
    yield last[:-1]


TEXT = Format("text", lambda _: True, _read, options=("decimal",))
