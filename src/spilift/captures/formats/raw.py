"""Bare numbers without a header, of a type that the user states."""

import numpy as np

from spilift.captures.formats.contents import Contents, Format, Source, check_value_count
from spilift.errors import SpiliftError


def _read(source: Source) -> Contents:
    dtype, channels = source.dtype, source.channels
    try:
        kind = np.dtype(dtype)
    except TypeError, SyntaxError:
        kind = np.dtype(object)
    if kind.kind not in "fiu":
        raise SpiliftError(f"'{dtype}' is no number type. Give one like float64, int16 or '>f4'.")
    samples, left_over = divmod(source.path.stat().st_size, kind.itemsize * channels)
    if left_over:
        raise SpiliftError(
            f"Its size is no multiple of {channels} x {dtype}. Check --dtype and --channels."
        )
    check_value_count(samples * channels)
    return Contents({"readings": np.fromfile(source.path, kind).reshape(-1, channels)})


RAW = Format("raw binary", lambda source: source.dtype is not None, _read, options=("dtype",))
