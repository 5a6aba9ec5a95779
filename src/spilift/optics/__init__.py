"""The physics: which patterns are shown, what the detector reads, and classical inverses."""

from spilift.optics.acquisition import Acquisition
from spilift.optics.faults import Faults
from spilift.optics.noise import add_gaussian_noise, add_shot_noise
from spilift.optics.orders import FIXED_ORDERS
from spilift.optics.reconstruction import RECONSTRUCTIONS, admm, back_project, min_max

__all__ = [
    "FIXED_ORDERS",
    "RECONSTRUCTIONS",
    "Acquisition",
    "Faults",
    "add_gaussian_noise",
    "add_shot_noise",
    "admm",
    "back_project",
    "min_max",
]
