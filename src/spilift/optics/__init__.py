"""The physics: which patterns are shown, what the detector reads, and how to invert that."""

from spilift.optics.acquisition import Acquisition
from spilift.optics.detector import Detector, simulate
from spilift.optics.faults import Faults
from spilift.optics.noise import add_gaussian_noise
from spilift.optics.patterns import FAMILIES, FIXED_ORDERS
from spilift.optics.reconstruction import RECONSTRUCTIONS, admm, back_project, min_max

__all__ = [
    "FAMILIES",
    "FIXED_ORDERS",
    "RECONSTRUCTIONS",
    "Acquisition",
    "Detector",
    "Faults",
    "add_gaussian_noise",
    "admm",
    "back_project",
    "min_max",
    "simulate",
]
