"""The versions of capture records, manifests and profiles. No other module knows an old one.

| Stored | Version | Change |
|---|---|---|
| Capture | 2 | Recordings, with the whole profile of their bench |
| Capture | 3 | Any patterns; `channels`. In a recording's profile, what was not stated is null |
| Manifest | 2, 3 | Learned patterns; any family. The first version has no number |
| Profile | 1 | Keys have only been added |
"""

from typing import Any

from spilift.captures.formats.contents import RECORDING_KEY
from spilift.errors import SpiliftError

CAPTURE_VERSION = 3
MANIFEST_VERSION = 3
PROFILE_VERSION = 1

_DEFAULTS_IN_VERSION_2 = {"correct_drift": True, "transpose": False, "turn": 0}


class NewerFormat(SpiliftError):
    def __init__(self) -> None:
        super().__init__("It was written by a newer spilift. Upgrade to read it.")


def current_capture(record: dict[str, Any]) -> dict[str, Any]:
    version = record["format_version"]
    if version > CAPTURE_VERSION:
        raise NewerFormat
    if version < 3 and (recording := record.get(RECORDING_KEY)):
        stated = {
            name: value
            for name, value in recording["profile"].items()
            if value != _DEFAULTS_IN_VERSION_2.get(name)
        }
        return record | {RECORDING_KEY: recording | {"profile": stated}}
    return record


def current_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest.get("format_version", 1) > MANIFEST_VERSION:
        raise NewerFormat
    return manifest


def current_profile(settings: dict[str, Any]) -> dict[str, Any]:
    """Its keys, without the version."""
    if settings.get("format_version", PROFILE_VERSION) != PROFILE_VERSION:
        raise NewerFormat
    return {name: value for name, value in settings.items() if name != "format_version"}
