"""Scenes and masks, decoded once into arrays."""

from spilift.datasets.catalogue import NAMED, load_dataset, load_images
from spilift.datasets.dataset import SPLITS, Dataset, Split
from spilift.datasets.images import read_scene

__all__ = ["NAMED", "SPLITS", "Dataset", "Split", "load_dataset", "load_images", "read_scene"]
