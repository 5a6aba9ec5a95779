import numpy as np

from spilift.optics.patterns import hadamard
from spilift.optics.patterns.hadamard import hadamard_rows as hadamard_rows
from spilift.optics.patterns.hadamard import walsh_order as walsh_order


def rows_of(vertical: np.ndarray, horizontal: np.ndarray, side: int) -> np.ndarray:
    return walsh_order(side)[vertical] * side + walsh_order(side)[horizontal]


def sequencies_of(rows: np.ndarray, side: int) -> np.ndarray:
    return hadamard.sequencies_of(rows, (side, side)).T
