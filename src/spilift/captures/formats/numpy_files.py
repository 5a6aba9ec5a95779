"""NumPy's `.npy` and `.npz`. Nothing is unpickled."""

import math
import zipfile
from typing import Any

import numpy as np

from spilift.captures.formats.contents import (
    JOINED,
    RECORD_NAME,
    Contents,
    Format,
    Source,
    check_value_count,
    starts_with,
)
from spilift.captures.formats.nested import Unread, gather
from spilift.errors import SpiliftError
from spilift.files import has_more


def _read_npy(source: Source) -> Contents:
    """Our captures put their record in a second array, which `np.load` on the path ignores."""
    # Mapped only for its size: a map that stayed would change with the file, and on Windows keep
    # the bench from writing its next capture there.
    check_value_count(np.load(source.path, mmap_mode="r", allow_pickle=False).size)
    with source.path.open("rb") as file:
        variables = {"readings": np.load(file, allow_pickle=False)}
        if has_more(file):
            variables[RECORD_NAME] = np.load(file, allow_pickle=False)
            if variables[RECORD_NAME].dtype.kind != "U":
                raise SpiliftError("It holds several arrays in a row. Stack them, or use .npz.")
        if has_more(file):
            raise SpiliftError(JOINED)
    return gather(variables)


def _read_npz(source: Source) -> Contents:
    variables: dict[str, Any] = {}
    total = 0
    with zipfile.ZipFile(source.path) as archive:
        # A zip file is read from its end, so an archive before the last would go unseen.
        if min((member.header_offset for member in archive.infolist()), default=0) > 0:
            raise SpiliftError(JOINED)
        for name in archive.namelist():
            if not name.endswith(".npy"):
                raise SpiliftError("It is a zip archive. Unpack it, and name the files in it.")
            with archive.open(name) as member:
                major = np.lib.format.read_magic(member)[0]
                shape, _, dtype = getattr(np.lib.format, f"read_array_header_{major}_0")(member)
                check_value_count(total := total + math.prod(shape) * max(1, dtype.itemsize // 8))
                if not dtype.hasobject:
                    member.seek(0)
                    variables[name[:-4]] = np.lib.format.read_array(member, allow_pickle=False)
                elif shape:  # A lone object is nearly always a dict of settings.
                    variables[name[:-4]] = Unread("pickled")
    return gather(variables)


NPY = Format("NumPy", starts_with(b"\x93NUMPY"), _read_npy)
NPZ = Format("NumPy .npz", starts_with(b"PK\x03\x04"), _read_npz)
