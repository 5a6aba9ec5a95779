"""Recording captures as they come: one line of text each, after a line that says what they are."""

import itertools
import json
import os
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from spilift.bench.interface import Shot
from spilift.captures import Profile
from spilift.captures.formats.text import RECORD_PREFIX
from spilift.captures.writing import Recording, capture_record
from spilift.errors import DAMAGED_RECORD, SpiliftError
from spilift.files import Outputs, PathLike

_VALUES_A_FILE = 20_000_000
"""Well within what `predict` reads. A longer recording goes on in the next file."""
_SYNC_SECONDS = 1.0
_CONTINUES = "continues"
"""In the record of each later file: the name of the first."""


@dataclass(frozen=True)
class RecordedFile:
    path: Path
    measurements: int
    """Of each capture."""
    captures: int = 0
    size: int = 0
    """Bytes up to the end of the last whole capture."""


def _later_names(first: Path) -> Iterator[Path]:
    return (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))


def free_name(first: Path) -> Path:
    """`first`, or else the earliest of `<stem>-2`, `<stem>-3` and so on that is not taken."""
    names = itertools.chain([first], _later_names(first))
    return next(path for path in names if not os.path.lexists(path))


def _remove_recording(first: Path) -> None:
    """With its later files, which would pass as part of the next. A name alone proves nothing."""
    for path in itertools.takewhile(os.path.lexists, _later_names(first)):
        with suppress(OSError, *DAMAGED_RECORD):
            with path.open(encoding="utf-8") as file:
                record = json.loads(file.readline().removeprefix(RECORD_PREFIX))
            if record[_CONTINUES] == first.name:
                path.unlink()
    first.unlink(missing_ok=True)


class Recorder:
    """Writes `path`, then `<stem>-2.csv` and so on when it is full or the patterns change.

    Each line is with the system before `write` returns, so a crash loses no earlier capture.
    With `overwrite`, what is at `path` goes when the first capture arrives, and no sooner. One of
    the `inputs` is never replaced.
    """

    def __init__(
        self, path: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()
    ) -> None:
        self._first, self._overwrite = Path(path), overwrite
        if self._first.suffix.lower() not in (".csv", ".txt"):
            raise SpiliftError(f"A recording is text. End {path} in .csv.")
        Outputs(overwrite, inputs).permit(self._first)
        try:
            self._first.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._first.parent).close()
        except OSError as error:
            cause = "It is a file" if isinstance(error, FileExistsError) else error.strerror
            raise SpiliftError(
                f"Cannot record in {self._first.parent}: {cause}. Make it a writable folder, or "
                "start again with another --out."
            ) from error
        self.files: list[RecordedFile] = []
        self.failure: str | None = None
        """Why it could not go on."""
        self.closed = False
        self._file: BinaryIO | None = None
        self._holds: object = None
        self._synced, self._lock = 0.0, threading.Lock()

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self.files]

    @property
    def captures(self) -> int:
        return sum(file.captures for file in self.files)

    def write(self, shot: Shot, profile: Profile) -> tuple[Path, int] | None:
        """The file and the capture's number in it; None once closed, as it is by a failure."""
        holds = shot.acquisition, shot.layout, shot.readings.shape, profile
        line = ",".join(map(repr, shot.readings.ravel().tolist())) + "\n"
        with self._lock:
            if self.closed:
                return None
            try:
                if holds != self._holds or self._is_full(shot):
                    line = self._first_line(shot, profile) + line
                    self._next_file(shot.acquisition.measurements)
                    self._holds = holds
                self._append(line.encode())
            except OSError as error:
                self._abandon(error)
                raise SpiliftError(self.failure) from error
            return self.files[-1].path, self.files[-1].captures - 1

    def _first_line(self, shot: Shot, profile: Profile) -> str:
        recording = Recording(shot.layout, shot.readings.shape[-1], profile)
        record = json.loads(capture_record(shot.acquisition, recording, channels=shot.channels))
        if self.files:
            record[_CONTINUES] = self._first.name
        return f"{RECORD_PREFIX}{json.dumps(record)}\n"

    def _is_full(self, shot: Shot) -> bool:
        return self.files[-1].captures * shot.readings.size >= _VALUES_A_FILE

    def _next_file(self, measurements: int) -> None:
        self._finish_file()
        if self._overwrite and not self.files:
            _remove_recording(self._first)
        path = free_name(self._first)
        self._file = path.open("xb")
        self.files.append(RecordedFile(path, measurements))

    def _append(self, data: bytes) -> None:
        assert self._file is not None
        self._file.write(data)
        self._file.flush()
        last = self.files[-1]
        self.files[-1] = replace(last, captures=last.captures + 1, size=last.size + len(data))
        if time.monotonic() > self._synced + _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _abandon(self, error: OSError) -> None:
        """Leave only whole captures behind, so that the files hold just what was counted."""
        was_writing = self._file is not None
        self._finish_file()
        if was_writing:
            with suppress(OSError):
                if self.files[-1].captures:
                    os.truncate(self.files[-1].path, self.files[-1].size)
                else:
                    self.files.pop().path.unlink()
        self.failure = (
            f"Cannot record to {self._first}: {error.strerror}. The {self.captures} captures so "
            "far are safe. Free space, or record elsewhere."
        )
        self.closed = True

    def _finish_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            # After a full disk this fails again, and that has been reported.
            with suppress(OSError), file:
                os.fsync(file.fileno())

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._finish_file()
