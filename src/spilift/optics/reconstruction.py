"""The paper's classical inverses, batched, for NumPy and torch alike."""

from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace

from spilift.optics.acquisition import Acquisition
from spilift.optics.arrays import Array, like
from spilift.optics.patterns.separable import dct_matrix


def min_max(values: Array, axis: int | tuple[int, ...] = (-2, -1)) -> Array:
    """Scale each image, or each slice along `axis`, to [0, 1].

    The paper adds 1e-8 to the range. A floor is the same in float32 on its scenes, and keeps
    readings in amperes from vanishing under that constant.
    """
    xp = array_namespace(values)
    shifted = values - xp.min(values, axis=axis, keepdims=True)
    return shifted / (xp.max(shifted, axis=axis, keepdims=True) + 1e-36)


def back_project(acquisition: Acquisition, readings: Array) -> Array:
    """Hadamard single-pixel imaging (HSI): Φᵀs as (..., H, W) images in [0, 1].

    Each reading counts by its pattern's energy, so any whole orthogonal basis gives the scene.
    """
    # DC only adds a plane that min-max removes; leaving it out saves float32 its precision.
    weights = acquisition.is_ac / np.maximum(acquisition.energies, 1e-9)
    if acquisition.encoding.leaves_offset:
        readings = readings - readings @ like(weights / weights.sum(), readings)[:, None]
    return min_max(acquisition.adjoint(readings * like(weights / (weights.max() or 1), readings)))


def solve_lasso(
    acquisition: Acquisition,
    readings: Array,
    weight: float = 0.01,
    rho: float = 1.0,
    iterations: int = 100,
) -> Array:
    """Minimise ½‖ΦΨa − s‖² + weight·‖a‖₁ over 2-D DCT coefficients a by ADMM; return Ψa.

    Ψ is orthonormal, so the iterates are kept as images and only the shrinkage sees the DCT.
    """
    xp = array_namespace(readings)
    down, along = (like(dct_matrix(side), readings) for side in acquisition.size)
    down_back, along_back = (like(dct_matrix(side).T.copy(), readings) for side in acquisition.size)
    damp = _damping(acquisition, rho, readings)
    threshold = weight / rho
    image = acquisition.adjoint(damp(readings))
    dual = image * 0
    for _ in range(iterations - 1):
        # soft(c) = c - clip(c), so the new dual u + a - z is the clipped part itself.
        shifted = image + dual
        clipped = xp.clip(down @ shifted @ along_back, -threshold, threshold)
        dual = down_back @ clipped @ along
        guess = shifted - 2 * dual
        image = guess + acquisition.adjoint(damp(readings - acquisition.measure(guess)))
    return image


def _damping(acquisition: Acquisition, rho: float, readings: Array) -> Callable[[Array], Array]:
    """Multiplication by (ρI + ΦΦᵀ)⁻¹, which is diagonal for orthogonal patterns."""
    if acquisition.patterns.is_orthogonal():
        diagonal = like(rho + acquisition.energies, readings)
        return lambda residual: residual / diagonal
    matrix = acquisition.matrix()
    inverse = like(np.linalg.inv(matrix @ matrix.T + rho * np.eye(len(matrix))), readings)
    return lambda residual: residual @ inverse


def admm(acquisition: Acquisition, readings: Array) -> Array:
    """The paper's compressed-sensing (CS) baseline, as (..., H, W) images in [0, 1]."""
    return min_max(solve_lasso(acquisition, readings))


RECONSTRUCTIONS: dict[str, Callable[[Acquisition, Array], Array]] = {
    "backprojection": back_project,
    "admm": admm,
}
