"""Patterns that nobody knows, as behind a diffuser or a fibre."""

from dataclasses import replace

from spilift.errors import SpiliftError
from spilift.optics.acquisition import Acquisition
from spilift.optics.sizes import Size

UNKNOWN = "unknown"


def unknown_patterns(count: int, size: Size) -> Acquisition:
    """What a model of unknown patterns has in their place. Only its count and its size hold."""
    if count > size[0] * size[1]:
        raise SpiliftError(f"{count} readings are more than a mask has pixels. Raise --size.")
    return replace(Acquisition.named("raster", size, count), order=UNKNOWN)


def are_unknown(acquisition: Acquisition) -> bool:
    return acquisition.order == UNKNOWN
