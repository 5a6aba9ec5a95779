"""Recipes and the one training loop. Needs the `train` extra."""

from spilift.training.presets import describe_system, make_recipe
from spilift.training.recipe import Recipe
from spilift.training.run import train, train_recipe
from spilift.training.team import is_leader

__all__ = ["Recipe", "describe_system", "is_leader", "make_recipe", "train", "train_recipe"]
