"""From a system's name and a few settings to a whole recipe."""

import json
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spilift.captures import resolve_patterns
from spilift.captures.formats.lines import read_text
from spilift.errors import SpiliftError, explain_invalid
from spilift.networks import Blueprint, Network, build_network
from spilift.optics import Acquisition
from spilift.system_names import PROBES
from spilift.training.patterns import DEFAULT_MEASUREMENTS
from spilift.training.recipe import Recipe, completed

_BUDGET = ("steps", "epochs", "minutes")
_COMPACT: dict[str, Any] = {
    "patterns": "auto",
    "lift": "auto",
    "subsets": True,
    "faults": 1,
    "loss_grid": 64,
    "select_by": "mixed_miou",
    "steps": 10000,
    "minutes": 9,
}
_PAPER: dict[str, Any] = {
    "patterns": "natural",
    "augmentation": "paper",
    "train_snr": None,
    "noisy_share": 1,
    "optimizer": "adamw",
    "learning_rate": 5e-4,
    "weight_decay": 1e-4,
    "schedule": "cosine",
    "gradient_clip": 1,
    "select_by": "mdice",
    "validation_scenes": None,
}
_PAPER_BY_DATA: dict[str, dict[str, Any]] = {
    "carvana": {"epochs": 100, "batch": 16},
    "mnist": {"epochs": 60, "batch": 32},
    "fashion-mnist": {"epochs": 60, "batch": 32},
    "wbc": {"epochs": 180, "batch": 6, "phases": (0.6, 0.3)},
}
_PAPER_BY_SYSTEM: dict[str, dict[str, Any]] = {
    "stsf": {"auxiliary": "tpls"},
    "ta-hsi": {"trains_on": "reconstructions"},
    "ta-cs": {"trains_on": "reconstructions"},
    "hsi": {"trains_on": "scenes"},
    "cs": {"trains_on": "scenes"},
}
_PROBE = _PAPER | {
    "augmentation": "none",
    "learning_rate": 1e-4,
    "weight_decay": 0.01,
    "schedule": "half-cosine",
    "gradient_clip": None,
    "select_by": "psnr",
    "epochs": 25,
    "batch": 32,
}


def _preset(system: str, data: str) -> dict[str, Any]:
    if system == "compact":
        # Hadamard rows let `shapes` read the captures that labs already have.
        return _COMPACT | ({"patterns": "radial"} if data == "shapes" else {})
    if system in PROBES:
        return _PROBE
    schedule = _PAPER_BY_DATA.get(data, _PAPER_BY_DATA["carvana"])
    return _PAPER | schedule | _PAPER_BY_SYSTEM.get(system, {})


def make_recipe(data: str, file: Path | None = None, /, **settings: Any) -> Recipe:
    """The system's defaults, under those of a recipe `file`, under `settings`."""
    if file is not None:
        settings = _overlay(completed(_read_settings(file)), settings)
    settings = _overlay(_preset(str(settings.get("system", "compact")), data), settings)
    if "size" not in settings and Path(patterns := str(settings.get("patterns"))).is_file():
        settings["size"] = resolve_patterns(patterns, Recipe.model_fields["size"].default).side
    try:
        return Recipe.model_validate(settings | {"data": data})
    except ValidationError as error:
        raise SpiliftError(f"The recipe is not valid: {explain_invalid(error)}") from error


def _overlay(defaults: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """A budget is replaced whole: steps that are asked for must not meet a default time limit."""
    if any(name in settings for name in _BUDGET):
        defaults = {name: value for name, value in defaults.items() if name not in _BUDGET}
    return defaults | settings


def _read_settings(path: Path) -> dict[str, Any]:
    """Settings from a .toml file, or from a .json file such as a run's own recipe."""
    text = read_text(path)
    try:
        return dict(tomllib.loads(text) if path.suffix == ".toml" else json.loads(text))
    except (ValueError, TypeError) as error:
        raise SpiliftError(f"Cannot read the recipe {path}: {error}. Give JSON or TOML.") from error


def network_for(recipe: Recipe, acquisition: Acquisition, classes: int) -> Network:
    has_branch = recipe.auxiliary != "none"
    plan = Blueprint(acquisition, classes, recipe.width, recipe.lift, has_branch, recipe.heads)
    return build_network(recipe.system, plan)


def describe_system(system: str, classes: int = 2, **settings: Any) -> dict[str, Any]:
    """What `info` says of a system that has not been trained."""
    recipe = make_recipe("DATA", system=system, **settings)
    order = "radial" if recipe.patterns == "auto" else recipe.patterns
    acquisition = Acquisition.named(order, recipe.size, recipe.measurements or DEFAULT_MEASUREMENTS)
    return {
        "system": system,
        "parameters": network_for(recipe, acquisition, classes).parameter_count(),
        "acquisition": acquisition.summary(),
        "classes": [] if recipe.reconstructs else [f"class {index}" for index in range(classes)],
        "recipe": recipe.model_dump(mode="json", exclude={"data"}),
        "scores": {},
    }
