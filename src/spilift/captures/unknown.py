"""Captures under patterns that nobody knows, as behind a diffuser: readings, and nothing more."""

from dataclasses import replace

from spilift.captures.profile import Profile
from spilift.captures.reading import CaptureFile, open_captures
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.optics import Acquisition
from spilift.optics.sizes import Size

UNKNOWN = "unknown"


def unknown_patterns(count: int, size: Size) -> Acquisition:
    """What a model of unknown patterns has in their place. Only its count and its size hold."""
    if count > size[0] * size[1]:
        raise SpiliftError(f"{count} readings are more than a mask has pixels. Raise --size.")
    return replace(Acquisition.named("raster", size, count), order=UNKNOWN)


def are_unknown(acquisition: Acquisition) -> bool:
    return acquisition.order == UNKNOWN


def open_raw(path: PathLike, profile: Profile) -> CaptureFile:
    """A file's captures as one level for each frame, since every correction assumes patterns."""
    profile = replace(profile, patterns=None, size=None, transpose=None, flip=None, turn=None)
    try:
        file = open_captures(path, replace(profile, layout=profile.layout or "differences"))
    except SpiliftError:
        # Recordings, and pairs in two columns, say themselves how they are laid out.
        file = open_captures(path, profile)
    return CaptureFile(file.path, profile, file.runs, "exact", carried=None, expected=None)
