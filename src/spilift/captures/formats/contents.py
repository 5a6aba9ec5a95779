"""What every reader returns, and the limits that every reader keeps."""

from dataclasses import dataclass

import numpy as np

from spilift.errors import SpiliftError

MAX_FILE_BYTES = 4 * 2**30
MAX_VALUES = 250_000_000
RECORD_NAME = "spilift_capture"
"""The variable, or the comment, in which our own captures carry their acquisition."""
RECORDING_KEY = "recording"
"""In the record of a file that grew line by line."""


@dataclass(frozen=True)
class Contents:
    arrays: dict[str, np.ndarray]
    record: str | None = None
    column_names: tuple[str, ...] | None = None
    """None unless this is a text table; empty if it has no header."""


def check_value_count(count: float) -> None:
    """Called with a declared count before reading, so that a small file cannot fill the memory."""
    if count > MAX_VALUES:
        raise SpiliftError(f"It holds more than the limit of {MAX_VALUES:,} values. Split it.")
