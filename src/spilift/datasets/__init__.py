"""Scenes and masks, decoded once into arrays."""

from spilift.datasets.catalogue import (
    NAMED,
    load_dataset,
    load_for_model,
    load_images,
    natural_size,
)
from spilift.datasets.dataset import SPLITS, Dataset, Split
from spilift.datasets.framing import Fit
from spilift.datasets.images import read_scene
from spilift.datasets.labelling import Masks, read_masks

__all__ = [
    "NAMED",
    "SPLITS",
    "Dataset",
    "Fit",
    "Masks",
    "Split",
    "load_dataset",
    "load_for_model",
    "load_images",
    "natural_size",
    "read_masks",
    "read_scene",
]
