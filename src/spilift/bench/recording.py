"""Recording captures as they come: one line of text each, after a line that says what they are."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from spilift.bench.interface import Shot
from spilift.captures import Profile
from spilift.captures.formats.text import RECORD_PREFIX
from spilift.captures.writing import Recording, capture_record
from spilift.errors import SpiliftError
from spilift.files import PathLike

_VALUES_A_FILE = 20_000_000
"""Well within what `predict` reads. A longer recording goes on in the next file."""
_SYNC_SECONDS = 1.0


class Recorder:
    """Writes `path`, then `<stem>-2.csv` and so on when it is full or the patterns change.

    Each line is with the system before `write` returns, so a crash loses no earlier capture.
    """

    def __init__(self, path: PathLike) -> None:
        self._first = Path(path)
        if self._first.suffix.lower() not in (".csv", ".txt"):
            raise SpiliftError(f"A recording is text. End {path} in .csv.")
        if self._first.exists():
            raise SpiliftError(f"{path} exists, and is never overwritten. Choose a new name.")
        self.paths: list[Path] = []
        self.captures = 0
        self._file: BinaryIO | None = None
        self._holds: object = None
        self._rows, self._synced = 0, 0.0
        self._closed, self._lock = False, threading.Lock()

    def write(self, shot: Shot, profile: Profile) -> tuple[Path, int] | None:
        """The file and the capture's number in it; None once the recorder is closed."""
        holds = shot.acquisition, shot.layout, len(shot.readings), profile
        line = ",".join(map(repr, shot.readings.tolist())) + "\n"
        with self._lock:
            if self._closed:
                return None
            try:
                if holds != self._holds or self._rows * len(shot.readings) >= _VALUES_A_FILE:
                    record = capture_record(
                        shot.acquisition, Recording(shot.layout, len(shot.readings), profile)
                    )
                    line = f"{RECORD_PREFIX}{record}\n{line}"
                    self._next_file()
                    self._holds = holds
                self._append(line.encode())
            except OSError as error:
                raise SpiliftError(
                    f"Cannot record to {self._first}: {error.strerror}. The {self.captures} "
                    "captures so far are safe. Free space, or record elsewhere."
                ) from error
            self._rows, self.captures = self._rows + 1, self.captures + 1
            return self.paths[-1], self._rows - 1

    def _next_file(self) -> None:
        self._finish_file()
        path, number = self._first, 1
        while path.exists():
            path = self._first.with_stem(f"{self._first.stem}-{(number := number + 1)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file, self._rows = path.open("xb"), 0
        self.paths.append(path)

    def _append(self, data: bytes) -> None:
        assert self._file is not None
        self._file.write(data)
        self._file.flush()
        if time.monotonic() > self._synced + _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _finish_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            # After a full disk this fails again, and that has been reported.
            with suppress(OSError), file:
                os.fsync(file.fileno())

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._finish_file()
