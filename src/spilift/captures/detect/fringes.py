"""Whether readings are Fourier fringes in three or four steps of phase."""

import numpy as np

from spilift.captures.decode.lamp import slow_part
from spilift.captures.detect.candidates import scan_lead
from spilift.captures.detect.mirroring import (
    MISFIT,
    NOISE_SIGMAS,
    PAIRED,
    SHORTEST,
    halves,
    is_light_level,
    mirrors,
)
from spilift.captures.detect.scans import SCANS
from spilift.captures.robust import jitter, median

_SURE_SCAN = 25.0
"""In nats. A scan of a symmetric object can pass for fringes, and is taken to be a scan."""
_DC_MISFIT = 0.1
_STANDS_OUT, _SECOND_PHASE = 4.0, 0.2
"""The strongest frequency over the median one, and the share of it that the sines reach."""


def phase_steps(levels: np.ndarray, is_fourier: bool) -> str | None:
    """The frames of one frequency add up to the same light, and those of DC have known shares."""
    if not is_light_level(levels):
        return None
    for name, steps in (("four-step", 4), ("three-step", 3)):
        groups = levels[: len(levels) // steps * steps].reshape(-1, steps)
        if len(groups) < SHORTEST or len(levels) % steps:
            continue
        swings = groups - groups.mean(axis=1, keepdims=True)
        dc = swings[0, 0] * np.cos(2 * np.pi * np.arange(steps) / steps)
        starts_with_dc = np.abs(swings[0] - dc).max() < _DC_MISFIT * abs(swings[0, 0])
        if steps == 4:
            steady = mirrors(groups[:, :2].ravel(), groups[:, 2:].ravel())
            steady &= not mirrors(*halves(levels))
        else:
            sums = groups.sum(axis=1)
            strongest = np.argsort(np.abs(swings).max(axis=1))[-SHORTEST:]
            misfit = np.abs(sums - slow_part(sums))[strongest]
            allowed = MISFIT * np.abs(swings[strongest]).max(axis=1) + NOISE_SIGMAS * jitter(sums)
            steady = bool((misfit < allowed).mean() > PAIRED)
        if steady and (is_fourier or (starts_with_dc and _fill_the_phases(swings))):
            is_scan = not is_fourier and scan_lead(levels - levels.mean(), None, SCANS) > _SURE_SCAN
            return None if is_scan else name
    return None


def _fill_the_phases(swings: np.ndarray) -> bool:
    """Whether some frequencies stand out, and in both phases: a symmetric scan has only one."""
    sizes = np.abs(swings[1:]).max(axis=1)
    imaginary = abs(swings[1:, 1] - swings[1:, -1])
    return bool(
        sizes.max() > _STANDS_OUT * median(sizes) and imaginary.max() > _SECOND_PHASE * sizes.max()
    )
