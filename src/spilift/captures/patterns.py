"""From what a user types as patterns to an acquisition."""

import json
import logging
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from spilift.captures.formats import matching_names, read_contents
from spilift.captures.formats.lines import read_text
from spilift.captures.migrations import NewerFormat, current_manifest
from spilift.errors import DAMAGED_RECORD, SpiliftError
from spilift.optics import FAMILIES, Acquisition
from spilift.optics.sizes import LARGEST, SMALLEST, Size, SizeLike, as_size

log = logging.getLogger(__name__)

USUAL_SIZE = (128, 128)

named_patterns = lru_cache(maxsize=128)(Acquisition.named)


def resolve_patterns(name: str, size: SizeLike | None = None) -> Acquisition:
    """All the patterns of a family, or those of "FILE" or "FILE:VARIABLE".

    A file holds (M,) Hadamard row indices, (F, 2) Fourier frequencies, real (M, H, W) or (M, H·W)
    patterns, or a manifest. Pictures and manifests know their own size, which then holds.

    >>> str(resolve_patterns("zigzag", "16x32"))
    '512 zigzag patterns at 16x32'
    """
    shape = None if size is None else as_size(size)
    if name in FAMILIES:
        return named_patterns(name, shape or USUAL_SIZE)
    path, variable = file_and_variable(name)
    if not path.is_file():
        raise SpiliftError(
            f"'{name}' is neither a fixed order nor a file. Use one of {', '.join(FAMILIES)}, "
            "a file of row indices or of patterns, or a manifest from `spilift patterns`. "
            "Training also takes auto, learned and variance."
        )
    try:
        return _from_file(path.resolve(), path.stat().st_mtime_ns, variable, shape)
    except SpiliftError as error:
        raise SpiliftError(f"The pattern file {path}: {error}") from error


def has_own_size(name: str) -> bool:
    """Whether these are pictures or a manifest. Other patterns take any size that is given."""
    unusual = (LARGEST, LARGEST - 1)
    return name not in FAMILIES and resolve_patterns(name, unusual).size != unusual


def file_and_variable(name: str) -> tuple[Path, str | None]:
    """The parts of "FILE:VARIABLE". A colon in the name of an existing file is not special."""
    file, _, variable = name.rpartition(":")
    if file and variable and not Path(name).is_file() and Path(file).is_file():
        return Path(file), variable
    return Path(name), None


def pattern_variable(arrays: Mapping[str, np.ndarray], wanted: str | None = None) -> str:
    """The name of the array with the patterns: the one asked for, or the only stack of pictures."""
    if wanted is not None:
        names = matching_names(arrays, wanted)
    else:
        names = [name for name, values in arrays.items() if values.size > 1]
        if len(names) > 1:
            names = [name for name in names if may_be_pictures(arrays[name])]
    if len(names) != 1:
        raise SpiliftError(
            f"It holds: {', '.join(arrays) or 'no array'}. Name the one with the patterns, as in "
            "--patterns FILE:VARIABLE."
        )
    return names[0]


def may_be_pictures(values: np.ndarray) -> bool:
    shape = np.squeeze(values).shape
    if len(shape) == 2:
        return min(shape) >= SMALLEST and any(map(_is_square_picture, shape))
    return len(shape) == 3 and min(shape) >= SMALLEST


def _is_square_picture(pixels: int) -> bool:
    side = round(pixels**0.5)
    return side**2 == pixels and SMALLEST <= side <= LARGEST


def _from_manifest(path: Path) -> Acquisition | None:
    """None for other JSON, which may hold an array."""
    try:
        manifest = json.loads(read_text(path))
        if isinstance(manifest, list):
            return None
        return Acquisition.from_record(current_manifest(manifest)["acquisition"])
    except NewerFormat:
        raise
    except DAMAGED_RECORD as error:
        raise SpiliftError("It is damaged, or no manifest from `spilift patterns`.") from error


@lru_cache(maxsize=2)
def _from_file(path: Path, _modified: int, variable: str | None, size: Size | None) -> Acquisition:
    is_json = path.suffix.lower() == ".json"
    if is_json and variable is None and (listed := _from_manifest(path)) is not None:
        return listed
    contents = read_contents(path)
    values = np.squeeze(contents.arrays[pattern_variable(contents.arrays, variable)])
    if values.ndim == 1:
        if values[0] == 1 and 0 not in values:
            log.warning(
                "%s starts at 1, but row indices count from 0 here, where 0 is all-on.", path
            )
        return Acquisition.from_rows(values, size or USUAL_SIZE)
    if values.ndim == 2 and 2 in values.shape:
        frequencies = values if values.shape[1] == 2 else values.T
        return Acquisition.from_frequencies(frequencies, size or USUAL_SIZE)
    return Acquisition.from_patterns(_patterns_first(values, size), size=_flat_size(values, size))


def _flat_size(values: np.ndarray, size: Size | None) -> Size | None:
    """The given size if flat patterns have that many pixels. Otherwise they must be square."""
    return size if size is not None and size[0] * size[1] in values.shape else None


def _patterns_first(values: np.ndarray, size: Size | None) -> np.ndarray:
    """MATLAB stacks pictures along the last axis, and often keeps flat ones in columns."""
    if values.ndim == 3 and values.shape[1:] != size:
        is_last = values.shape[:2] == size or values.shape[0] == values.shape[1] != values.shape[2]
        if is_last or values.shape[2] > LARGEST:
            return np.moveaxis(values, 2, 0)
    if values.ndim == 2:
        if (flat := _flat_size(values, size)) is not None:
            return values if values.shape[1] == flat[0] * flat[1] else values.T
        if _is_square_picture(values.shape[0]) and not _is_square_picture(values.shape[1]):
            return values.T
    return values
