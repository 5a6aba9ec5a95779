"""From a recipe's `patterns` to those that a run starts with."""

import logging

import numpy as np
import torch

from spilift.captures import resolve_patterns
from spilift.datasets import Dataset
from spilift.errors import SpiliftError
from spilift.optics import FIXED_ORDERS, Acquisition
from spilift.training.augmentation import augmentation_for, unchanged
from spilift.training.examples import Examples
from spilift.training.learned import MOST_LEARNED, LearnedPatterns, clearly_wins, design_shades
from spilift.training.recipe import Recipe

log = logging.getLogger(__name__)

DEFAULT_MEASUREMENTS = 512
_VARIANCE_SCENES = 2000
_EXAMPLES_A_PATTERN = 6
_HELD_OUT = 200


def draw_examples(
    recipe: Recipe, dataset: Dataset, patterns: int, acquisition: Acquisition | None = None
) -> Examples:
    """Enough augmented training scenes to estimate the covariance of so many patterns."""
    augment = augmentation_for(recipe.augmentation, dataset.train)
    count = _EXAMPLES_A_PATTERN * max(patterns, 64)
    rng = np.random.default_rng([recipe.seed, 2])
    torch.manual_seed(recipe.seed)
    return Examples.draw(dataset.train, len(dataset.classes), count, augment, rng, acquisition)


def starting_patterns(recipe: Recipe, dataset: Dataset) -> Acquisition | LearnedPatterns:
    count = recipe.measurements or DEFAULT_MEASUREMENTS
    if recipe.patterns in ("auto", "learned"):
        return _learned_or_radial(recipe, dataset, count)
    if recipe.patterns == "variance":
        scenes = dataset.train.images[dataset.train.sample(_VARIANCE_SCENES)]
        return Acquisition.by_variance(scenes, count)
    patterns = resolve_patterns(recipe.patterns, recipe.size)
    if patterns.side != recipe.size:
        raise SpiliftError(f"{recipe.patterns} holds {patterns}. Use --size {patterns.side}.")
    if recipe.measurements is None and recipe.patterns not in FIXED_ORDERS:
        return patterns
    return patterns.first(count)


def _learned_or_radial(
    recipe: Recipe, dataset: Dataset, count: int
) -> Acquisition | LearnedPatterns:
    radial, may_choose = Acquisition.named("radial", recipe.size, count), recipe.patterns == "auto"
    if may_choose and (count > MOST_LEARNED or recipe.lift == "backprojection"):
        return radial
    examples = draw_examples(recipe, dataset, count)
    learned = LearnedPatterns(design_shades(examples, count), recipe.size, examples)
    if not may_choose:
        return learned
    rng, size = np.random.default_rng(0), min(_HELD_OUT, len(dataset.val))
    held = Examples.draw(dataset.val, len(dataset.classes), size, unchanged, rng)
    if clearly_wins(learned.acquisition, radial, examples, held):
        log.info("Learned patterns see these scenes clearly better than radial ones.")
        return learned
    return radial
