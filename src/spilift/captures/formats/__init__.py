"""File formats. Each reader gives the file's numeric arrays by name, and interprets none."""

from collections.abc import Callable
from pathlib import Path

from spilift.captures.formats import binary
from spilift.captures.formats.contents import MAX_FILE_BYTES, Contents, matching_names
from spilift.captures.formats.text import read_table
from spilift.errors import SpiliftError

_BY_SIGNATURE: dict[bytes, tuple[str, Callable[[Path], Contents]]] = {
    b"\x93NUMPY": ("NumPy", binary.read_npy),
    b"PK\x03\x04": ("NumPy .npz", binary.read_npz),
    b"MATLAB 7.3": ("MAT v7.3", binary.read_hdf5),
    b"MATLAB": ("MAT", binary.read_mat),
    b"\x89HDF": ("HDF5", binary.read_hdf5),
    b"TDSm": ("TDMS", binary.read_tdms),
}
_PICTURES = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")


def read_contents(
    path: Path, decimal: str | None = None, dtype: str | None = None, channels: int = 1
) -> Contents:
    """The format is told by the first bytes, since labs use suffixes loosely."""
    kind = "text"
    try:
        if path.is_dir():
            raise SpiliftError(f"It is a folder. Name its files, as in {path / '*.csv'}.")
        if not path.is_file():
            raise SpiliftError("There is no such file. Check the path.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SpiliftError(f"The limit is {MAX_FILE_BYTES // 2**30} GiB a file. Split it.")
        with path.open("rb") as file:
            head = file.read(16)
        if not head:
            raise SpiliftError("The file is empty. Save the capture again.")
        for signature, (name, reader) in _BY_SIGNATURE.items():
            if head.startswith(signature):
                kind = name
                return reader(path)
        if dtype is not None:
            kind = "raw binary"
            return binary.read_raw(path, dtype, channels)
        if head.startswith(_PICTURES):
            raise SpiliftError("It is a picture. `spilift simulate` makes a capture from one.")
        if path.suffix.lower() == ".mat":
            kind = "MAT"
            if b"\0" in head:  # Version 4 has no signature; `save -ascii` also writes .mat.
                return binary.read_mat(path)
        return read_table(path, decimal)
    except SpiliftError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        reason = getattr(error, "strerror", None) or error
        raise SpiliftError(f"It cannot be read as {kind}: {reason}. Save it again.") from error


__all__ = ["Contents", "matching_names", "read_contents"]
