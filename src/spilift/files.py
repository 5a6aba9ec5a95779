"""Writing files so that a crash leaves the old version or the new one, never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spilift.errors import SpiliftError

PARTIAL_PREFIX = ".partial-"

PathLike = str | os.PathLike[str]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the path's folder, and name the path in any failure to write it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise SpiliftError(
            f"Cannot write {path}: {error.strerror or error}. Free space, or write elsewhere."
        ) from error


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path with the same suffix; the file or folder made there becomes `path`.

    A `durable` file also outlasts a power cut, which costs milliseconds.
    """
    scratch = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        with writing(path):
            yield scratch
            if durable and scratch.is_file():
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
