"""Gzipped files, of any format."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spilift.captures.formats.contents import check_file_size
from spilift.errors import SpiliftError

_SIGNATURE = b"\x1f\x8b\x08"
_CHUNK_BYTES = 2**20


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself, or a temporary plain copy, since most formats' libraries need to seek."""
    with path.open("rb") as file:
        is_packed = file.read(len(_SIGNATURE)) == _SIGNATURE
    if not is_packed:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="spilift-") as folder:
        copy = Path(folder) / ("capture" + Path(path.name.removesuffix(".gz")).suffix)
        try:
            with gzip.open(path) as packed, copy.open("wb") as plain:
                while chunk := packed.read(_CHUNK_BYTES):
                    check_file_size(packed.tell())
                    plain.write(chunk)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise SpiliftError("The gzip file is damaged or cut short. Copy it again.") from error
        yield copy
