"""What earlier versions stored about studies. No other module of studies knows an old version."""

from typing import Any

_NARROW = {"batch": 6, "learning_rate": 3e-3, "validation_scenes": 64}
_CPU_OF_FORMAT_1: dict[str, dict[str, Any]] = {
    "compact": {"steps": 2000},
    "stsf": _NARROW | {"width": 1 / 8, "steps": 600},
    "probe": _NARROW | {"width": 1 / 16, "steps": 1000, "learning_rate": 1e-3},
    "full frame": _NARROW | {"width": 1 / 16, "steps": 400},
}
_LATER_KEYS = {"heads": 8}
"""Recipe keys that came after the first studies, with the values that change nothing."""


def current_about(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of a study.json, as today's version would have written them."""
    if stored.get("format_version") == 1 and stored.get("scale") == "cpu":
        # Format 1 stored only its scale's name.
        return stored | {"settings": _CPU_OF_FORMAT_1}
    return stored


def current_row(row: dict[str, str]) -> dict[str, str]:
    """The filled cells of one row of records, as today's version would have written them."""
    if "radial_snr_db" in row and "radial_count" not in row and "measurements" in row:
        # Up to 0.3.0 the noise followed as many radial patterns as the arm read.
        return row | {"radial_count": row["measurements"]}
    return row


def as_first_named(settings: dict[str, Any]) -> dict[str, Any]:
    """A recipe's settings as the first studies spelled them, so that runs keep their names."""
    return {
        key: value
        for key, value in settings.items()
        if key not in _LATER_KEYS or value != _LATER_KEYS[key]
    }
