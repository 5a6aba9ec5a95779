"""Named arrays from nested values: MATLAB's cells and structs, JSON, and tables of records.

A field is named `outer.inner`. The items of a list are stacked, one in each row, where they have
one shape, so 20 structs `runs` give `runs.signal` of shape (20, M). Otherwise they are named
`runs.1`, `runs.2` and so on.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spilift.captures.formats.contents import RECORD_NAME, Contents, check_value_count

_FEWEST_READINGS = 8
"""Less than this is a setting, and not worth a word if it cannot be read."""
_MATLAB_CONTAINERS = ("table", "timetable", "timeseries", "containers.Map", "Map", "dictionary")


@dataclass(frozen=True)
class Unread:
    """Stands for a value that may hold readings, in a form that is not read."""

    what: str


_Leaves = dict[tuple[str, ...], np.ndarray | Unread]


def matlab_object(class_name: str) -> Unread | None:
    """MATLAB does not document how it stores objects. Most, such as dates, hold no readings."""
    return Unread(f"a MATLAB {class_name}") if class_name in _MATLAB_CONTAINERS else None


def gather(variables: Mapping[str, Any]) -> Contents:
    """The real arrays among dicts, lists, arrays, numbers, text, None and `Unread`.

    >>> gather({"runs": [{"volts": [1, 2]}, {"volts": [3, 4]}], "who": "lab"}).arrays
    {'runs.volts': array([[1, 2], [3, 4]])}
    """
    arrays, unread = {}, {}
    for path, leaf in _leaves(dict(variables)).items():
        name = ".".join(path)
        if isinstance(leaf, Unread):
            unread[name] = leaf.what
        elif _is_real(leaf):
            arrays[name] = leaf
    record = variables.get(RECORD_NAME)
    return Contents(arrays, None if record is None else str(record), unread=unread)


def _is_real(leaf: np.ndarray) -> bool:
    return leaf.dtype.kind in "fiub" and leaf.size > 0


def _leaves(value: Any) -> _Leaves:
    if isinstance(value, Unread):
        return {(): value}
    if isinstance(value, dict):
        return {
            (name, *path): leaf
            for name, inner in value.items()
            for path, leaf in _leaves(inner).items()
        }
    if isinstance(value, list):
        return _from_list(value)
    array: np.ndarray = np.empty(0) if value is None else np.asarray(value)
    if array.dtype.names:
        return _leaves({name: array[name] for name in array.dtype.names})
    if isinstance(value, np.ndarray) and array.dtype.hasobject:
        return _leaves(array.tolist())
    if array.dtype.kind == "c" and array.size >= _FEWEST_READINGS:
        return {(): Unread("complex")}
    return {(): array}


def _from_list(items: list[Any]) -> _Leaves:
    if set(map(type, items)) <= {int, float}:
        numbers = np.array(items)
        return {(): numbers.astype(np.float64) if numbers.dtype.hasobject else numbers}
    children = list(map(_leaves, items))
    by_path: dict[tuple[str, ...], dict[int, np.ndarray | Unread]] = {}
    for position, child in enumerate(children):
        for path, leaf in child.items():
            by_path.setdefault(path, {})[position] = leaf
    leaves: _Leaves = {}
    for path, found in by_path.items():
        # A record that has no field in common with these is of another kind, such as a header.
        fields = children[min(found)].keys()
        akin = [
            at for at, child in enumerate(children) if not fields.isdisjoint(child) or () in child
        ]
        stacked = _stacked(found)
        if path and len(found) < len(akin):
            stacked = None
            if len(found) >= max(_FEWEST_READINGS, len(akin) / 2):
                stacked = Unread(f"item {min(set(akin) - set(found)) + 1} lacks it")
        if stacked is not None:
            leaves[path] = stacked
        else:
            leaves |= {(str(position + 1), *path): leaf for position, leaf in found.items()}
    return leaves


def _stacked(found: Mapping[int, np.ndarray | Unread]) -> np.ndarray | Unread | None:
    """Leaves, by their position in a list, as one array; None if their shapes differ."""
    arrays = {at: leaf for at, leaf in found.items() if not isinstance(leaf, Unread)}
    real = {at: leaf for at, leaf in arrays.items() if _is_real(leaf)}
    if len(arrays) < len(found):
        return None if real else next(leaf for at, leaf in found.items() if at not in arrays)
    is_long = len(found) >= _FEWEST_READINGS
    if not real:
        if is_long and any(leaf.dtype.kind == "c" for leaf in arrays.values()):
            return Unread("complex")
        return max(arrays.values(), key=np.size)
    shape, *other_shapes = {leaf.shape for leaf in real.values()}
    if other_shapes:
        return None
    texts = [at for at, leaf in arrays.items() if leaf.size and at not in real]
    if shape:
        # Before or after the arrays, text is a label or a row of names.
        first, last = min(real), max(real)
        labels = {at for at in texts if not first < at < last}
        texts = [at for at in texts if at not in labels]
        arrays = {at: leaf for at, leaf in arrays.items() if at not in labels}
    if texts and is_long:  # It may be a label or a lost reading, and a wrong guess shifts the rest.
        return Unread(f"item {texts[0] + 1} is not a number")
    check_value_count(len(arrays) * np.prod(shape, dtype=float))
    lost = np.broadcast_to(np.nan, shape)
    return np.stack([real.get(at, lost) for at in arrays])
