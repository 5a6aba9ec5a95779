"""The model file, and prediction from it. Needs no torch."""

from spilift.runtime.card import ModelCard
from spilift.runtime.model import BUNDLED, Model, load

__all__ = ["BUNDLED", "Model", "ModelCard", "load"]
