"""From what a user types as patterns to an acquisition."""

import json
import logging
from functools import lru_cache
from pathlib import Path

import numpy as np

from spilift.captures.formats import read_contents
from spilift.captures.formats.lines import read_text
from spilift.errors import DAMAGED_RECORD, SpiliftError
from spilift.optics import FIXED_ORDERS, Acquisition

log = logging.getLogger(__name__)

MANIFEST_VERSION = 2

_named = lru_cache(maxsize=32)(Acquisition.named)


def resolve_patterns(name: str, size: int) -> Acquisition:
    """All the patterns of a fixed order, or those of a file: row indices, pixels or a manifest.

    Pixels and manifests know their own size, which then holds.
    """
    if name in FIXED_ORDERS:
        return _named(name, size)
    path = Path(name)
    if not path.is_file():
        raise SpiliftError(
            f"'{name}' is neither a fixed order nor a file. Use one of {', '.join(FIXED_ORDERS)}, "
            "a file of row indices or of patterns, or a manifest from `spilift patterns`. "
            "Training also takes auto, learned and variance."
        )
    try:
        return _from_file(path.resolve(), path.stat().st_mtime_ns, size)
    except SpiliftError as error:
        raise SpiliftError(f"The pattern file {path}: {error}") from error


def _from_manifest(path: Path) -> Acquisition:
    try:
        manifest = json.loads(read_text(path))
        if manifest.get("format_version", 1) <= MANIFEST_VERSION:
            return Acquisition.from_record(manifest["acquisition"])
    except DAMAGED_RECORD as error:
        raise SpiliftError("It is damaged, or no manifest from `spilift patterns`.") from error
    raise SpiliftError("It was written by a newer spilift. Upgrade to read it.")


@lru_cache(maxsize=2)
def _from_file(path: Path, _modified: int, size: int) -> Acquisition:
    if path.suffix.lower() == ".json":
        return _from_manifest(path)
    arrays = {name: a for name, a in read_contents(path).arrays.items() if a.size > 1}
    if len(arrays) != 1:
        raise SpiliftError(f"It must hold one array, and holds: {', '.join(arrays) or 'none'}.")
    values = np.squeeze(*arrays.values())
    if values.ndim == 1:
        if values[0] == 1 and 0 not in values:
            log.warning(
                "%s starts at 1, but row indices count from 0 here, where 0 is all-on.", path
            )
        return Acquisition.from_rows(values, size)
    if values.ndim == 3 and values.shape[0] == values.shape[1] != values.shape[2]:
        values = np.moveaxis(values, 2, 0)  # MATLAB stacks pictures along the last axis.
    return Acquisition.from_patterns(values)
