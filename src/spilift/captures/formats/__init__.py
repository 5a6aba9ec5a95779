"""File formats. Each reader gives the file's numeric arrays by name, and interprets none.

A format is one module with a `Format`, and its line in `_FORMATS`.
"""

from dataclasses import replace
from pathlib import Path

from spilift.captures.formats import (
    hdf5,
    json_text,
    labelled,
    matlab,
    numpy_files,
    raw,
    tdms,
    text,
    wav,
    workbook,
)
from spilift.captures.formats.contents import Contents, Source, check_file_size, matching_names
from spilift.captures.formats.packed import unpacked
from spilift.errors import SpiliftError

_FORMATS = (
    numpy_files.NPY,
    workbook.WORKBOOK,
    numpy_files.NPZ,
    hdf5.MAT_73,
    matlab.MAT,
    hdf5.HDF5,
    tdms.TDMS,
    wav.WAV,
    # Those below have no signature, so a stated --dtype comes first.
    raw.RAW,
    matlab.MAT_4,
    json_text.JSON,
    labelled.LABELLED,
    text.TEXT,
)
"""The first that matches reads the file."""
_PICTURES = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_HEAD_BYTES = 2**15


def read_contents(
    path: Path, decimal: str | None = None, dtype: str | None = None, channels: int = 1
) -> Contents:
    """A file's arrays. The format is told by the content, since labs use suffixes loosely.

    `decimal` is "point" or "comma". `dtype` and `channels` describe raw binary. A text table comes
    as one (rows, columns) array: `read_contents(Path("scope.csv")).arrays["readings"]`.
    """
    kind = "a file"
    try:
        if path.is_dir():
            raise SpiliftError(f"It is a folder. Name its files, as in {path / '*.csv'}.")
        if not path.is_file():
            raise SpiliftError("There is no such file. Check the path.")
        check_file_size(path.stat().st_size)
        with unpacked(path) as plain:
            with plain.open("rb") as file:
                source = Source(plain, path, file.read(_HEAD_BYTES), decimal, dtype, channels)
            if not source.head:
                raise SpiliftError("The file is empty. Save the capture again.")
            if dtype is None and source.head.startswith(_PICTURES):
                raise SpiliftError("It is a picture. `spilift simulate` makes a capture from one.")
            found = next(candidate for candidate in _FORMATS if candidate.matches(source))
            kind = found.name
            for option, value in (("decimal", decimal), ("dtype", dtype)):
                if value is not None and option not in found.options:
                    raise SpiliftError(f"It is {kind}, where --{option} has no effect. Drop it.")
            contents = found.read(source)
    except SpiliftError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise SpiliftError(f"It cannot be read as {kind}: {reason}. Save it again.") from error
    if contents.unread and not contents.arrays:
        raise SpiliftError(f"It holds no array of real numbers. {contents.unread_note()}")
    return replace(contents, format=kind)


__all__ = ["Contents", "matching_names", "read_contents"]
