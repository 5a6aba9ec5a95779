"""What earlier versions stored about studies. No other module of studies knows an old version."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spilift.training import Recipe

_NARROW = {"batch": 6, "learning_rate": 3e-3, "validation_scenes": 64}
_CPU_OF_FORMAT_1: dict[str, dict[str, Any]] = {
    "compact": {"steps": 2000},
    "stsf": _NARROW | {"width": 1 / 8, "steps": 600},
    "probe": _NARROW | {"width": 1 / 16, "steps": 1000, "learning_rate": 1e-3},
    "full frame": _NARROW | {"width": 1 / 16, "steps": 400},
}
_EARLIER_COMPACT: dict[str, Any] = {
    "lift": "auto",
    "train_snr": (10, 40),
    "noisy_share": 0.5,
    "noise_reference": "ac",
    "subsets": True,
    "faults": 1.0,
    "loss_grid": 64,
    "learning_rate": 6e-3,
    "weight_decay": 0.02,
}
_FIRST_KEYS = [
    "split_seed",
    "group",
    "size",
    "patterns",
    "measurements",
    "system",
    "lift",
    "width",
    "trains_on",
    "augmentation",
    "train_snr",
    "noisy_share",
    "noise_reference",
    "subsets",
    "faults",
    "loss_grid",
    "dice_weight",
    "auxiliary",
    "phases",
    "optimizer",
    "learning_rate",
    "weight_decay",
    "schedule",
    "gradient_clip",
    "batch",
    "steps",
    "epochs",
    "minutes",
    "select_by",
    "validation_scenes",
    "seed",
]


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


def naming_settings(recipe: Recipe) -> dict[str, Any]:
    """What a run is named by. Keys that came after the first studies count only where they differ
    from their defaults, so that stored runs keep their names.
    """
    changed = recipe.model_dump(exclude_defaults=True, exclude={"data"})
    return recipe.model_dump(include=set(_FIRST_KEYS)) | changed


def earlier_compact(recipe: Recipe, stated: Mapping[str, Any]) -> Recipe | None:
    """The recipe that an arm of the default system had up to 0.3.0, when that was another network.

    It names a finished run, and cannot be trained. `stated` holds the arm's own settings.
    """
    if recipe.system != "compact":
        return None
    patterns = stated.get("patterns", "radial" if recipe.data == "shapes" else "auto")
    return recipe.model_copy(update=_EARLIER_COMPACT | {"patterns": patterns})
