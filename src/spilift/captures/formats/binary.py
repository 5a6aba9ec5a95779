"""Binary formats, each through its own library. Libraries load only when their format is met."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from spilift.captures.formats.contents import RECORD_NAME, Contents, check_value_count
from spilift.errors import SpiliftError, import_extra


def _contents(variables: Mapping[str, Any]) -> Contents:
    record = variables.get(RECORD_NAME)
    arrays = {name: np.asarray(value) for name, value in variables.items()}
    numeric = {name: array for name, array in arrays.items() if array.dtype.kind in "fiub"}
    return Contents(numeric, record=None if record is None else str(record))


def read_npy(path: Path) -> Contents:
    """Our captures put their record in a second array, which `np.load` on the path ignores."""
    # Mapped only for its size: a map that stayed would change with the file, and on Windows keep
    # the bench from writing its next capture there.
    check_value_count(np.load(path, mmap_mode="r", allow_pickle=False).size)
    with path.open("rb") as file:
        variables = {"readings": np.load(file, allow_pickle=False)}
        if file.peek(1):
            variables[RECORD_NAME] = np.load(file, allow_pickle=False)
            if variables[RECORD_NAME].dtype.kind != "U":
                raise SpiliftError("It holds several arrays in a row. Stack them, or use .npz.")
    return _contents(variables)


def read_npz(path: Path) -> Contents:
    variables, total = {}, 0
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if not name.endswith(".npy"):
                raise SpiliftError("It is an archive or a workbook. Unpack it, or save it as CSV.")
            with archive.open(name) as member:
                major = np.lib.format.read_magic(member)[0]
                shape, _, dtype = getattr(np.lib.format, f"read_array_header_{major}_0")(member)
                check_value_count(total := total + math.prod(shape) * max(1, dtype.itemsize // 8))
                if not dtype.hasobject:
                    member.seek(0)
                    variables[name[:-4]] = np.lib.format.read_array(member, allow_pickle=False)
    return _contents(variables)


def _fields(prefix: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            if not name.startswith("__"):
                yield from _fields(f"{prefix}.{name}".lstrip("."), inner)
    elif isinstance(value, np.ndarray | str):
        yield prefix, value


def read_mat(path: Path) -> Contents:
    from scipy.io import loadmat, whosmat

    # SciPy cannot list a file with an opaque object, such as a DAQ session, but it reads one.
    with suppress(TypeError):
        check_value_count(sum(math.prod(shape) for _, shape, _ in whosmat(str(path))))
    return _contents(dict(_fields("", loadmat(str(path), simplify_cells=True))))


def read_hdf5(path: Path) -> Contents:
    import h5py

    datasets: dict[str, Any] = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape and node.dtype.kind in "fiub":
            # External and virtual datasets would read other files than the one given.
            foreign = node.external or node.is_virtual
            if not (foreign or name.startswith("#") or node.attrs.get("MATLAB_class") == b"char"):
                datasets[name] = node

    with h5py.File(path, "r") as file:
        file.visititems(visit)
        check_value_count(sum(node.size for node in datasets.values()))
        return _contents(
            {
                name: node[()].T if "MATLAB_class" in node.attrs else node[()]
                for name, node in datasets.items()
            }
        )


def read_tdms(path: Path) -> Contents:
    nptdms = import_extra("nptdms", "tdms", "Reading TDMS")
    with nptdms.TdmsFile.open(path) as file:
        if file.file_status.incomplete_final_segment:
            raise SpiliftError("The TDMS file is cut short. Copy it again once it is closed.")
        channels = {f"{g.name}/{c.name}": c for g in file.groups() for c in g.channels()}
        check_value_count(sum(map(len, channels.values())))
        return _contents({name: channel[:] for name, channel in channels.items()})


def read_raw(path: Path, dtype: str, channels: int) -> Contents:
    try:
        kind = np.dtype(dtype)
    except (TypeError, SyntaxError):
        kind = np.dtype(object)
    if kind.kind not in "fiu":
        raise SpiliftError(f"'{dtype}' is no number type. Give one like float64, int16 or '>f4'.")
    samples, left_over = divmod(path.stat().st_size, kind.itemsize * channels)
    if left_over:
        raise SpiliftError(
            f"Its size is no multiple of {channels} x {dtype}. Check --dtype and --channels."
        )
    check_value_count(samples * channels)
    return _contents({"readings": np.fromfile(path, kind).reshape(-1, channels)})
