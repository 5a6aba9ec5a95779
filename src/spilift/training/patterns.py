"""From a recipe's `patterns` to those that a run starts with."""

from pathlib import Path

from spilift.captures import resolve_patterns
from spilift.datasets import Dataset
from spilift.errors import SpiliftError
from spilift.optics import FAMILIES, Acquisition
from spilift.optics.patterns import order_name
from spilift.optics.sizes import SizeLike, size_text
from spilift.runtime import BUNDLED, load
from spilift.training.examples import Examples
from spilift.training.learned import LearnedPatterns, cell_grid, design_shades
from spilift.training.recipe import Recipe

DEFAULT_MEASUREMENTS = 512
_VARIANCE_SCENES = 2000
_EXAMPLES_A_PATTERN = 6


def given_patterns(name: str, size: SizeLike = 128) -> Acquisition | None:
    """Those of a model or a file; None for a name that stands for no particular size."""
    if order_name(name) in (*FAMILIES, "variance", "learned"):
        return None
    if name in BUNDLED or name.endswith(".onnx") or Path(name).is_dir():
        return load(name).acquisition
    return resolve_patterns(name, size)


def starting_patterns(recipe: Recipe, dataset: Dataset) -> Acquisition | LearnedPatterns:
    if (given := given_patterns(recipe.patterns, recipe.size)) is not None:
        if given.size != recipe.shape:
            raise SpiliftError(
                f"{recipe.patterns} holds {given}. Use --size {size_text(given.size)}."
            )
        return given.first(recipe.measurements)
    count = recipe.measurements or min(DEFAULT_MEASUREMENTS, recipe.shape[0] * recipe.shape[1])
    if recipe.patterns == "learned":
        scenes, grid = _EXAMPLES_A_PATTERN * max(count, 64), cell_grid(recipe.shape)
        examples = Examples.draw(recipe, dataset, scenes, grid, len(dataset.classes))
        return LearnedPatterns(design_shades(examples, count), recipe.shape)
    if recipe.patterns == "variance":
        sample = dataset.train.images[dataset.train.sample(_VARIANCE_SCENES)]
        return Acquisition.by_variance(sample.reshape(-1, *recipe.shape), count)
    return Acquisition.named(recipe.patterns, recipe.size, count)
