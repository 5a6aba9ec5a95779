"""Telling whether readings came from the learned patterns of a model of format 2.

Learned sets resemble each other, so the frames of an earlier training give readings of the right
sizes, and a wrong mask. Only the right set gives them the correlations seen in training.
"""

import base64
import math
from functools import lru_cache

import numpy as np

from spilift.captures import Problem

_READINGS = 384
_FEWEST = 64
_NOISE_SHARES = 10.0 ** np.arange(-2, 2.1, 0.5)[:, None]
_PLAINLY_WORSE = -6.0
_ABOVE_NOISE = 4.0


@lru_cache(maxsize=8)
def _statistics(signature: str, present: bytes) -> tuple[np.ndarray, ...]:
    triangle = np.frombuffer(base64.b64decode(signature), "<f2")
    count = math.isqrt(2 * len(triangle))
    moments = np.zeros((count, count))
    moments[np.tril_indices(count)] = triangle
    used = np.flatnonzero(np.frombuffer(present, bool)[1 : count + 1])
    moments = moments[np.ix_(used, used)] / (moments[used, used].mean() + 1e-12)
    variances, directions = np.linalg.eigh(moments)
    totals = np.stack([np.maximum(variances, 0), moments.diagonal()])[:, None] + _NOISE_SHARES
    return used + 1, directions.astype(np.float32), 1 / totals, np.log(totals).sum(axis=-1)


def check_signature(
    signature: str, values: np.ndarray, present: np.ndarray, certain: bool
) -> Problem | None:
    """With `certain` patterns, only noise is looked for."""
    if present[: _READINGS + 1].sum() < _FEWEST:
        return None
    used, directions, precisions, log_determinants = _statistics(signature, present.tobytes())
    unit = (values[used] / (np.linalg.norm(values[used]) + 1e-300)).astype(np.float32)
    energies = np.stack([unit @ directions, unit])[:, :, None] ** 2 + 1e-30
    # Log-likelihoods over that of white noise, with the correlations and with the sizes alone.
    own, sizes_alone = (
        -0.5 * (len(used) * np.log(precisions @ energies)[..., 0] + log_determinants)
    ).max(axis=1)
    if not certain and own - sizes_alone < _PLAINLY_WORSE:
        return Problem(
            "order",
            "The readings are not those of this model's learned patterns. Each training learns "
            "its own: display the frames from `spilift patterns` of this model, and check the "
            "trigger. For Hadamard rows, train with --patterns radial.",
            fatal=True,
        )
    if own < _ABOVE_NOISE * len(used) / _READINGS - 1:
        return Problem("noise", "The readings are only noise. Check the light and trigger.", True)
    return None
