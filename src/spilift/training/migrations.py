"""Recipes and runs of earlier versions. Nothing else in training knows one."""

from typing import Any

from spilift.errors import SpiliftError
from spilift.training.recipe import Recipe

RUN_FORMAT_VERSION = 2
_OF_EVERY_RUN = {"data", "split_seed", "noise_reference", "validation_scenes"}
_BEFORE_THEIR_KEYS = {"subsets": False, "faults": 0.0, "loss_grid": None}
"""What a run of format 1 did where its recipe has no such key."""


def _is_run_of_format_1(settings: dict[str, Any]) -> bool:
    return settings.keys() >= _OF_EVERY_RUN and "fit" not in settings


def is_outdated(stored: dict[str, Any]) -> bool:
    """Whether a run's checkpoint is of a network that no longer exists."""
    return _is_run_of_format_1(stored) and stored.get("system") == "compact"


def current_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's stored recipe, or a user's settings, as this version spells them."""
    current = dict(settings)
    version = current.pop("format_version", RUN_FORMAT_VERSION)
    if not isinstance(version, int) or version > RUN_FORMAT_VERSION:
        raise SpiliftError("The recipe is from a newer spilift. Upgrade to read it.")
    if _is_run_of_format_1(settings):
        defaults = {name: field.default for name, field in Recipe.model_fields.items()}
        current = defaults | _BEFORE_THEIR_KEYS | current
    if settings.keys() >= _OF_EVERY_RUN:
        current.setdefault("labels", None)
    if is_outdated(settings) or current.get("lift") == "auto":
        current["lift"] = None
    if current.get("lift") in ("backprojection", "regression", "dense"):
        raise SpiliftError(
            f"The lift '{current['lift']}' is gone, since the default system now has one lift for "
            "all patterns. Leave out --lift."
        )
    if current.get("patterns") == "auto":
        current["patterns"] = "radial"
    return current
