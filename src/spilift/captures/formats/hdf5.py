"""HDF5, and MAT version 7.3, which is HDF5 with reversed axes and with references for cells."""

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

_SIGNATURE = b"\x89HDF"
_MAT_HEADER = 512


class _Datasets:
    """Reads one file's datasets, within the limit on all their values together."""

    def __init__(self) -> None:
        self._count = 0

    def read(self, dataset: Any) -> np.ndarray | Unread:
        if dataset.external or dataset.is_virtual:
            return Unread("stored in another file")
        self._count += dataset.size * max(1, dataset.dtype.itemsize // 8)
        check_value_count(self._count)
        return np.asarray(dataset[()])


def _read_hdf5(source: Source) -> Contents:
    import h5py

    datasets, variables = _Datasets(), {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape:
            ragged = h5py.check_vlen_dtype(node.dtype) and not h5py.check_string_dtype(node.dtype)
            if node.dtype.kind in "fiubc" or node.dtype.names or ragged:
                variables[name] = datasets.read(node)

    with h5py.File(source.path, "r") as file:
        file.visititems(visit)
    return gather(variables)


def _read_mat(source: Source) -> Contents:
    import h5py

    with h5py.File(source.path, "r") as file:
        return gather(_matlab_value(file, _Datasets()))


def _matlab_value(node: Any, datasets: _Datasets) -> Any:
    """A struct as a dict and a cell as a list. A struct array holds a cell for each field."""
    import h5py

    kind = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
    if "MATLAB_object_decode" in node.attrs:
        return matlab_object(kind)
    if "MATLAB_sparse" in node.attrs:
        return Unread("sparse")
    if node.attrs.get("MATLAB_empty"):  # Its numbers are its size.
        return None
    if isinstance(node, h5py.Group):
        # Links could lead to other files. Groups such as #refs# hold what references point to.
        return {
            name: _matlab_value(node[name], datasets)
            for name in node
            if isinstance(node.get(name, getlink=True), h5py.HardLink) and not name.startswith("#")
        }
    stored = datasets.read(node)
    if isinstance(stored, Unread):
        return stored
    values = np.squeeze(stored.T)
    if kind == "char":
        return values.astype("<u2").tobytes().decode("utf-16-le", "replace")
    if values.dtype.names == ("real", "imag"):
        return values["real"] + 1j * values["imag"]
    if not h5py.check_ref_dtype(node.dtype):
        return values
    file = node.file

    def follow(references: Any) -> Any:
        if isinstance(references, list):
            return list(map(follow, references))
        return _matlab_value(file[references], datasets) if references else None

    return follow(values.tolist())


def _is_mat(source: Source) -> bool:
    """The version in MATLAB's own text is not always 7.3."""
    return source.head.startswith(b"MATLAB") and source.head.startswith(_SIGNATURE, _MAT_HEADER)


HDF5 = Format("HDF5", starts_with(_SIGNATURE), _read_hdf5)
MAT_73 = Format("MAT v7.3", _is_mat, _read_mat)
