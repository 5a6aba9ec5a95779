"""Writing files: never over a user's own, and never in part.

spilift may replace its own earlier output of the same kind. Anything else, and any recording,
needs `overwrite`. An input is never replaced. `Outputs` holds that rule.

An output is known by its seal: a short text with checksums of its kind, of the name that it was
made from, and of its own bytes. So a mask that someone has corrected by hand is theirs.
"""

import io
import os
import re
import shutil
import stat
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from spilift.errors import SpiliftError

PARTIAL_PREFIX = ".partial-"
BLANK_SEAL = "spilift-seal:" + "0" * 24
"""A text file that has this in its first 200 bytes, as in a comment, is sealed there."""

PathLike = str | os.PathLike[str]

_SEAL = re.compile(rb"spilift-seal:([0-9a-f]{8})([0-9a-f]{8})([0-9a-f]{8})")
_BLANK = BLANK_SEAL.encode()
_REACH = 256
"""A seal lies within this many bytes of a file's start or end."""
_PNG_START = b"\x89PNG"
_PNG_CRC_BYTES = 4
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_PNG_COMMENT = b"tEXtComment\0"
_MAT_TEXT_BYTES = 116
_BLOCK = 2**20


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the path's folder, and name the path in any failure to write it."""
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise SpiliftError(
            f"Cannot write {path}: {error.strerror or error}. Free space, or write elsewhere."
        ) from error


def cache_folder() -> Path:
    """Where downloads and prepared lifts are kept."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("SPILIFT_CACHE") or user_cache_path("spilift"))


def scratch_in(folder: Path, suffix: str = "") -> Path:
    """A hidden name that no other thread or process takes."""
    return folder / f"{PARTIAL_PREFIX}{os.urandom(6).hex()}{suffix}"


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path with the same suffix; the file or folder made there becomes `path`.

    A `durable` file also outlasts a power cut, which costs milliseconds. This replaces whatever
    is at `path`: for a path that a user chose, use `Outputs`.
    """
    scratch = scratch_in(path.parent, path.suffix)
    try:
        with writing(path):
            yield scratch
            if durable and scratch.is_file():
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):
            scratch.unlink()
        raise


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


class Outputs:
    """What one command or call may write, given its `overwrite` and the files that it reads.

    A `kind` is any fixed word, such as "mask". Call `check` before long work, so that a refusal
    costs nothing.

        with Outputs(overwrite, inputs=[capture]).replacing(out, "picture") as scratch:
            picture.save(scratch, "PNG")
    """

    def __init__(self, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()) -> None:
        """`inputs` that name no file, such as None or a bundled model, are passed over."""
        self.overwrite = overwrite
        self._inputs = {_identity(path) for path in inputs if path is not None} - {None}

    def is_input(self, path: Path) -> bool:
        return _identity(path) in self._inputs

    def permit(self, path: Path, is_own: bool = False) -> None:
        """The rule itself. Without `is_own` it is the rule for a recording: a new name."""
        if not os.path.lexists(path):
            return
        if self.is_input(path):
            raise SpiliftError(f"{path} is an input, and is never replaced. Write elsewhere.")
        if path.exists() and not path.is_file():
            raise SpiliftError(f"{path} is a folder or a device. Give the name of a file.")
        if not (is_own or self.overwrite):
            raise SpiliftError(
                f"{path} exists, and is not an unchanged earlier output of the same kind. Write "
                "elsewhere, or replace it with --overwrite (in Python, overwrite=True)."
            )

    def check(self, path: Path, kind: str) -> None:
        """Refuse unless an output of this `kind` may be written at `path`."""
        if os.path.lexists(path):
            self.permit(path, self.overwrite or is_output(path, kind))

    @contextmanager
    def replacing(
        self, path: Path, kind: str, source: str = "", durable: bool = True
    ) -> Iterator[Path]:
        """As `atomic` for one file, under the rule. The file is sealed on leaving."""
        self.check(path, kind)
        with atomic(path, durable) as scratch:
            yield scratch
            with scratch.open("rb+") as file:
                _seal(file, path, kind, source)
            # Someone may have saved a file there while this one was being made.
            self.check(path, kind)

    def write(
        self, path: Path, kind: str, content: bytes, source: str = "", durable: bool = True
    ) -> None:
        """As `replacing`, and faster, for content that is already in memory."""
        self.check(path, kind)
        with atomic(path, durable) as scratch:
            _seal(file := io.BytesIO(content), path, kind, source)
            scratch.write_bytes(file.getbuffer())

    def remove(self, path: Path) -> None:
        """Delete an outdated file, which the caller has checked."""
        with writing(path):
            path.unlink(missing_ok=True)
            _beside(path).unlink(missing_ok=True)


def is_output(path: Path, kind: str, source: str | None = None) -> bool:
    """Whether spilift wrote this file as a `kind`, from `source` if given, and it is unchanged."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            seal = _find_seal(file, path)
            if seal is None or seal.kind != _hash(kind):
                return False
            if source is not None and seal.source != _hash(source):
                return False
            return seal.content == _checksum(file, seal.place)
    except OSError:
        return False


def has_more(file: BinaryIO) -> bool:
    """Whether anything but a seal follows, for readers that refuse what they cannot account for."""
    rest = file.read(_REACH)
    file.seek(-len(rest), os.SEEK_CUR)
    return bool(rest) and not _SEAL.fullmatch(rest)


def without_seal(text: str) -> str:
    return re.sub(_SEAL.pattern.decode(), "", text)


def checksum(paths: Iterable[Path]) -> str:
    """Of files' bytes, for outputs that keep their seal in a manifest."""
    sums = []
    for path in paths:
        with path.open("rb") as file:
            sums.append(_checksum(file, None))
    return _hash(repr(sums)).decode()


def _identity(path: PathLike) -> tuple[int, int] | str | None:
    """The same for all names of one file: links, other cases, and ways round by `..`."""
    try:
        status = Path(path).stat()
    except OSError, ValueError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path).casefold()


class _Seal(NamedTuple):
    place: int | None
    """Where it starts in the file; None if it is kept beside the file."""
    kind: bytes
    source: bytes
    content: bytes


def _hash(text: str) -> bytes:
    return b"%08x" % zlib.crc32(text.encode(errors="backslashreplace"))


def _is_png(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(len(_PNG_START)) == _PNG_START


def _checksum(file: BinaryIO, place: int | None) -> bytes:
    """Of all but the seal at `place`."""
    size, total = file.seek(0, os.SEEK_END), 0
    spans = [(0, size)]
    if place is not None:
        resume = place + len(_BLANK)
        if _is_png(file):  # The seal's own CRC follows it.
            resume += _PNG_CRC_BYTES
        spans = [(0, place), (resume, size)]
    for start, stop in spans:
        file.seek(start)
        for at in range(start, stop, _BLOCK):
            total = zlib.crc32(file.read(min(_BLOCK, stop - at)), total)
    return b"%08x" % total


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.seal")


def _find_seal(file: BinaryIO, path: Path) -> _Seal | None:
    for start in (max(0, file.seek(0, os.SEEK_END) - _REACH), 0):
        file.seek(start)
        if found := _SEAL.search(file.read(_REACH)):
            return _Seal(start + found.start(), *found.groups())
    if _beside(path).is_file() and (found := _SEAL.fullmatch(_beside(path).read_bytes())):
        return _Seal(None, *found.groups())
    return None


def _make_room(file: BinaryIO) -> int | None:
    """The place for a seal that other programs pass over, or None if the format has none."""
    file.seek(0)
    head = file.read(_REACH)
    if head.startswith(_PNG_START):
        file.seek(-len(_PNG_END), os.SEEK_END)
        file.write(struct.pack(">I", len(_PNG_COMMENT + _BLANK) - 4) + _PNG_COMMENT)
        place = file.tell()
        file.write(_BLANK + bytes(_PNG_CRC_BYTES) + _PNG_END)
        return place
    if head.startswith(b"\x93NUMPY"):  # The header gives the array's length.
        return file.seek(0, os.SEEK_END)
    if head.startswith(b"PK\3\4"):  # An archive ends with the length of its comment.
        file.seek(-2, os.SEEK_END)
        file.write(struct.pack("<H", len(_BLANK)))
        return file.tell()
    if head.startswith(b"MATLAB 5.0"):  # It opens with free text.
        return _MAT_TEXT_BYTES - len(_BLANK)
    return head.index(_BLANK) if _BLANK in head else None


def _seal(file: BinaryIO, path: Path, kind: str, source: str) -> None:
    place = _make_room(file)
    seal = b"spilift-seal:" + _hash(kind) + _hash(source) + _checksum(file, place)
    if place is None:
        _beside(path).write_bytes(seal)
        return
    if _is_png(file):
        seal += struct.pack(">I", zlib.crc32(_PNG_COMMENT + seal))
    file.seek(place)
    file.write(seal)
