"""Scenes and masks, decoded once into arrays."""

from spilift.datasets.catalogue import NAMED, load_dataset, load_images, natural_size
from spilift.datasets.dataset import SPLITS, Dataset, Split
from spilift.datasets.images import read_scene

__all__ = [
    "NAMED",
    "SPLITS",
    "Dataset",
    "Split",
    "load_dataset",
    "load_images",
    "natural_size",
    "read_scene",
]
