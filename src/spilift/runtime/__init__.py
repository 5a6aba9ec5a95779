"""The model file, and prediction from it. Needs no torch."""

from spilift.runtime.card import ModelCard
from spilift.runtime.model import BUNDLED, MODEL_FILE, Model, load

__all__ = ["BUNDLED", "MODEL_FILE", "Model", "ModelCard", "load"]
