"""The recordings made from the page, for it to list and offer."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from spilift.bench.recording import RecordedFile, Recorder, free_name
from spilift.errors import SpiliftError
from spilift.live.feed import Feed

_CHUNK_BYTES = 2**20


class Recordings:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._recorders: list[Recorder] = []

    @property
    def is_on(self) -> bool:
        return bool(self._recorders) and not self._recorders[-1].closed

    def start(self, feed: Feed) -> None:
        """Each gets a name of its own, so none is ever replaced."""
        path = free_name(self._folder / f"{datetime.now():%Y-%m-%d-%H%M%S}.csv")
        feed.record(path, required=False)
        assert feed.recorder is not None
        self._recorders.append(feed.recorder)

    def _files(self) -> list[RecordedFile]:
        return [file for recorder in self._recorders for file in recorder.files if file.captures]

    def view(self) -> dict[str, Any]:
        return {
            "on": self.is_on,
            "failure": self._recorders[-1].failure if self._recorders else None,
            "folder": str(self._folder.absolute()),
            "files": [
                {"name": file.path.name, "captures": file.captures, "patterns": file.measurements}
                for file in self._files()
            ],
        }

    def content(self, name: str) -> Iterator[bytes]:
        """The whole captures that a listed file holds now, though it may still be growing."""
        for file in self._files():
            if file.path.name == name and file.path.is_file():
                return _chunks(file)
        raise SpiliftError(f"{name} was not recorded from this page, or has been moved.")


def _chunks(file: RecordedFile) -> Iterator[bytes]:
    with file.path.open("rb") as opened:
        while chunk := opened.read(min(_CHUNK_BYTES, file.size - opened.tell())):
            yield chunk
