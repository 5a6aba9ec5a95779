"""MAT files up to version 7, through SciPy. Version 7.3 is HDF5."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from spilift.captures.formats.contents import (
    Contents,
    Format,
    Source,
    check_value_count,
    starts_with,
)
from spilift.captures.formats.nested import Unread, gather, matlab_object
from spilift.errors import SpiliftError


def _read(source: Source) -> Contents:
    from scipy.io import loadmat, whosmat

    # SciPy cannot list a file with an object, but it reads one.
    with suppress(TypeError):
        listed = whosmat(str(source.path))
        check_value_count(sum(math.prod(shape) for _, shape, kind in listed if kind != "sparse"))
        if len({name for name, _, _ in listed}) < len(listed):
            raise SpiliftError("It holds several variables of one name. Save each under its own.")
    variables = loadmat(str(source.path), spmatrix=False)
    return gather({name: _plain(v) for name, v in variables.items() if not name.startswith("__")})


def _plain(value: Any) -> Any:
    """Structs as dicts and cells as lists, without the axes of length 1 that MATLAB adds."""
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    if value is None or isinstance(value, MatlabFunction):
        return None
    if isinstance(value, MatlabOpaque):
        return matlab_object(value["_Class"].item())
    if not isinstance(value, np.ndarray):
        return Unread("sparse")
    array = np.squeeze(np.asarray(value))
    if array.dtype.names:
        return {name: _plain(array[name]) for name in array.dtype.names}
    if not array.dtype.hasobject:
        return array
    if array.ndim == 0:
        return _plain(array.item())
    return list(map(_plain, array))


def _is_version_4(source: Source) -> bool:
    """It has no signature, and `save -ascii` also writes `.mat`."""
    return source.path.suffix.lower() == ".mat" and b"\0" in source.head[:16]


MAT = Format("MAT", starts_with(b"MATLAB 5", b"MATLAB 7"), _read)
MAT_4 = Format("MAT", _is_version_4, _read)
