"""From a system's name and a few settings to a whole recipe."""

import json
import tomllib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spilift import plugins
from spilift.captures.formats.lines import read_text
from spilift.datasets import Dataset, load_dataset, load_for_model
from spilift.datasets.catalogue import is_named, natural_size
from spilift.datasets.framing import Framing
from spilift.datasets.images import COLOUR
from spilift.datasets.recorded import is_recorded
from spilift.datasets.scene_labels import LabelledData
from spilift.errors import SpiliftError, explain_invalid
from spilift.lifting import Prior
from spilift.networks import Blueprint, Network, build_network
from spilift.optics import FAMILIES, Acquisition
from spilift.optics.patterns import order_name
from spilift.optics.unknown import UNKNOWN
from spilift.runtime.recordings import bench_profile
from spilift.systems import DEFAULT_SYSTEM, find_system
from spilift.training.migrations import current_settings
from spilift.training.patterns import DEFAULT_MEASUREMENTS, given_patterns
from spilift.training.recipe import RECORDED, Recipe
from spilift.training.recorded_data import recorded_patterns
from spilift.training.starting import load_start

_BUDGET = ("steps", "epochs", "minutes")
_USUAL_BUDGET = {"steps": 10000, "minutes": 8.5}
_FINE_TUNING = {"steps": 3000, "minutes": 3, "learning_rate": 2e-3}
_LIFT_SYSTEM = "stsf"


def make_recipe(data: str, file: Path | None = None, /, **settings: Any) -> Recipe:
    """The system's defaults, under those of a recipe `file`, under `settings`.

    >>> make_recipe("wbc", system="stsf", width=0.25).epochs
    180
    """
    for key in ("system", "lift"):
        if callable(settings.get(key)):
            settings[key] = plugins.reference_to(settings[key])
    if file is not None:
        settings = _overlay(_stored_settings(file, settings), settings)
    settings = current_settings(settings)
    usual = _LIFT_SYSTEM if settings.get("lift") else DEFAULT_SYSTEM
    system = find_system(str(settings.setdefault("system", usual)))
    if system.any_patterns and is_recorded(data):
        settings = _for_captures(data, settings)
    if system.any_patterns and settings.get("start"):
        settings = _for_start(settings)
    settings = _overlay(_overlay(_USUAL_BUDGET, system.preset_for(data)), settings)
    if settings.get("patterns") in (RECORDED, UNKNOWN) and not is_recorded(data):
        raise SpiliftError(
            f"--patterns {settings['patterns']} needs DATA with captures/ and masks/, and {data} "
            "has no captures."
        )
    if system.any_patterns and settings.get("patterns") == "learned":
        settings.setdefault("noise_reference", "radial")
    if "size" not in settings:
        if patterns := given_patterns(str(settings.get("patterns", "radial"))):
            settings["size"] = patterns.size
        elif system.any_size:
            settings["size"] = natural_size(data)
        if system.any_size and not is_named(data):
            settings.setdefault("fit", "pad")
    try:
        return Recipe.model_validate(settings | {"data": data})
    except ValidationError as error:
        raise SpiliftError(f"The recipe is not valid: {explain_invalid(error)}") from error


def _for_captures(data: str, settings: dict[str, Any]) -> dict[str, Any]:
    patterns = order_name(str(settings.get("patterns", RECORDED)))
    if patterns in ("learned", "variance"):
        return settings
    if settings.get("fit") == "pad":
        raise SpiliftError("The masks of recorded captures keep their whole frame. Drop --fit.")
    usual: dict[str, Any] = {"patterns": patterns, "fit": "stretch"}
    if patterns == UNKNOWN and settings.get("start"):
        raise SpiliftError("A model of unknown patterns cannot start from another. Drop --from.")
    if patterns == RECORDED and "size" not in settings:
        usual["size"] = recorded_patterns(Path(data), settings.get("start")).size
    elif patterns == UNKNOWN or patterns in FAMILIES:
        usual["size"] = bench_profile(Path(data)).size or 128
    return usual | settings


def _for_start(settings: dict[str, Any]) -> dict[str, Any]:
    """What is not stated stays as the starting model has it."""
    start = str(settings["start"])
    card = load_start(start).card
    if settings.get("width", card.recipe["width"]) != card.recipe["width"]:
        raise SpiliftError(f"{start} has the width {card.recipe['width']}. Drop --width.")
    kept = {"width": card.recipe["width"], "fit": card.fit, "patterns": start}
    if card.grey == COLOUR:
        kept["colour"] = True
    elif not settings.get("colour"):
        kept["grey"] = card.grey
    return _overlay(_FINE_TUNING | kept, settings | {"start": start})


def _stored_settings(file: Path, given: dict[str, Any]) -> dict[str, Any]:
    stored = current_settings(_read_settings(file))
    for key in ("system", "lift"):
        if plugins.is_code(stored.get(key)) and key not in given:
            raise SpiliftError(
                f"The recipe {file} names code, which a file may not run by itself. If you trust "
                f"it, add --{key} {stored[key]}"
            )
    return stored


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


def dataset_for(recipe: Recipe, classes: list[str] | None = None) -> Dataset:
    """With a starting model's `classes` if the data has those, and else with its own."""
    if classes:
        with suppress(SpiliftError):
            options = {"split_seed": recipe.split_seed, "group": recipe.group, "fit": recipe.fit}
            grey = recipe.conversion or "luma"
            return load_for_model(recipe.data, recipe.size, classes, grey, split="val", **options)  # type: ignore[arg-type]
    where = recipe.data, recipe.size, recipe.split_seed, recipe.group
    return load_dataset(*where, recipe.task.needs_masks, fit=recipe.fit, grey=recipe.conversion)


def labelled_dataset_for(recipe: Recipe, classes: list[str] | None = None) -> Dataset:
    """As `dataset_for`, with the labels that this run is to learn."""
    load = partial(dataset_for, recipe, classes)
    if recipe.labels is False or not recipe.traits.any_patterns:
        return load()
    framing, grey = Framing.of(recipe.size, recipe.fit), recipe.conversion or "luma"
    data = LabelledData(recipe.data, load, framing, recipe.split_seed, recipe.group, grey)
    return data.for_training(stated=bool(recipe.labels))


def network_for(
    recipe: Recipe,
    acquisition: Acquisition,
    classes: int,
    prior: Prior | None = None,
    detectors: int = 1,
) -> Network:
    plan = Blueprint(
        acquisition, classes, recipe.width, recipe.lift, recipe.heads, prior, detectors
    )
    return build_network(recipe.system, plan)


def describe_system(system: str, classes: int = 2, **settings: Any) -> dict[str, Any]:
    """What `info` says of a system that has not been trained."""
    recipe = make_recipe("shapes", system=system, **settings)
    order, names = recipe.patterns, [f"class {index}" for index in range(classes)]
    acquisition = Acquisition.named(order, recipe.size, recipe.measurements or DEFAULT_MEASUREMENTS)
    return {
        "system": system,
        "parameters": network_for(recipe, acquisition, classes).parameter_count(),
        "acquisition": acquisition.summary(),
        "classes": names if recipe.task.needs_masks else [],
        "recipe": recipe.model_dump(mode="json", exclude={"data"}),
        "scores": {},
    }
