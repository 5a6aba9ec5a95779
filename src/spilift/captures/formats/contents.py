"""What every reader is given and returns, and the limits that every reader keeps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spilift.errors import SpiliftError

MAX_FILE_BYTES = 4 * 2**30
MAX_VALUES = 250_000_000
RECORD_NAME = "spilift_capture"
"""The variable, or the comment, in which our own captures carry their acquisition."""
RECORDING_KEY = "recording"
"""In the record of a file that grew line by line."""
JOINED = "It is several files joined end to end. Give them as separate files."


@dataclass(frozen=True)
class Contents:
    """A file's real-valued arrays by name, such as `{"run.volts": array of shape (512,)}`."""

    arrays: dict[str, np.ndarray]
    record: str | None = None
    column_names: tuple[str, ...] | None = None
    """None unless this is a text table or a workbook; empty if it has no one header."""
    headers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The column names of each array, where a file has several tables."""
    unread: dict[str, str] = field(default_factory=dict)
    """What may be the readings but cannot be read, such as `{"T": "a MATLAB table"}`."""
    format: str = ""

    def names_of(self, variable: str) -> tuple[str, ...]:
        """The column names of one array; empty if it has none."""
        return self.headers.get(variable, self.column_names or ())

    def unread_note(self) -> str:
        """What to add to a message that lists the arrays; empty if all was read."""
        if not self.unread:
            return ""
        listed = ", ".join(f"{name} ({what})" for name, what in self.unread.items())
        return f"Not read: {listed}. If the readings are there, save them as a plain real array."


@dataclass(frozen=True)
class Source:
    """A file to read, and what the user has stated about it."""

    path: Path
    """Where its bytes are, once unpacked."""
    given: Path
    """What the user calls it."""
    head: bytes
    """Its first bytes."""
    decimal: str | None
    dtype: str | None
    channels: int


@dataclass(frozen=True)
class Format:
    """A kind of file. `read` may let its library's errors through."""

    name: str
    matches: Callable[[Source], bool]
    read: Callable[[Source], Contents]
    options: tuple[str, ...] = ()
    """Which of "decimal" and "dtype" it heeds. The others are refused."""


def starts_with(*signatures: bytes) -> Callable[[Source], bool]:
    return lambda source: source.head.startswith(signatures)


def matching_names(names: Iterable[str], wanted: str) -> list[str]:
    """The names that a user may mean: exactly, in any case, or by the end of a path.

    >>> matching_names(["run/Dev1/ai0", "run/Dev2/ai0"], "dev1/ai0")
    ['run/Dev1/ai0']
    """
    names, key = list(names), wanted.casefold()
    if wanted in names:
        return [wanted]
    whole = [name for name in names if name.casefold() == key]
    return whole or [name for name in names if name.casefold().endswith((f"/{key}", f".{key}"))]


def check_value_count(count: float) -> None:
    """Called with a declared count before reading, so that a small file cannot fill the memory."""
    if count > MAX_VALUES:
        raise SpiliftError(f"It holds more than the limit of {MAX_VALUES:,} values. Split it.")


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise SpiliftError(f"The limit is {MAX_FILE_BYTES // 2**30} GiB a file. Split it.")
