"""The model file, and prediction from it. Needs no torch."""

from spilift.runtime.card import ModelCard
from spilift.runtime.loading import BUNDLED, load
from spilift.runtime.model import Model

__all__ = ["BUNDLED", "Model", "ModelCard", "load"]
