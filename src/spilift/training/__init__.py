"""Recipes and the one training loop. Needs the `train` extra."""

from spilift.training.distributed import is_leader
from spilift.training.presets import describe_system, make_recipe
from spilift.training.recipe import Recipe
from spilift.training.run import train, train_recipe

__all__ = ["Recipe", "describe_system", "is_leader", "make_recipe", "train", "train_recipe"]
