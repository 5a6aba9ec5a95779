"""Fourier fringes in three or four steps of phase. Each frequency's frames share the same light."""

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.decode.findings import describe, fall, polarity_of, starts_with_dc
from spilift.captures.decode.lamp import light_on_frames, usual_sums
from spilift.captures.profile import Profile
from spilift.captures.robust import jitter, median
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.encodings import ENCODINGS

_FAULT_DEPTH = 0.15
"""One dark frame of four lowers their sum by a quarter."""
_FAULT_SIGMAS = 6.0
_ROUNDING = 1e-5


def from_phase_steps(
    readings: np.ndarray,
    finite: np.ndarray,
    layout: str,
    profile: Profile,
    patterns: Acquisition | None,
) -> Capture:
    """Two measurements for each frequency: the real and imaginary parts of its coefficient."""
    encoding, dc_first = ENCODINGS[layout], starts_with_dc(patterns)
    steps = len(encoding.mixing)
    if len(readings) % steps:
        raise SpiliftError(
            f"Its {len(readings)} readings do not make groups of {steps}: a frame has slipped. "
            "Check the trigger and --layout."
        )
    polarity = polarity_of(readings - (profile.dark or 0))
    groups = polarity * readings.reshape(-1, steps)
    dark = 0.0
    if profile.dark is not None:
        dark = polarity * profile.dark
    elif dc_first:
        # DC's frames swing by half the light, about half the light.
        dark = groups[0].mean() - abs(encoding.readings(groups[:1])[0, 0]) / 2
    groups = groups - dark
    sums, present = groups.sum(axis=1), np.asarray(finite.reshape(-1, steps).all(axis=1))
    noise, drift, problems = jitter(sums), None, tuple[Problem, ...]()
    if len(sums) > steps and median(sums) > _FAULT_SIGMAS * noise:
        usual, doubt = usual_sums(sums, ~present), noise + _ROUNDING * median(sums)
        broken = np.abs(sums - usual) > np.maximum(_FAULT_DEPTH * usual, _FAULT_SIGMAS * doubt)
        broken[0] &= not dc_first
        if (broken & present).any():
            where = describe(np.flatnonzero((broken & present).repeat(steps)))
            problems = (Problem("dropout", f"A dropout or spike at {where}. They were left out."),)
        present = present & ~broken
        light = light_on_frames(np.where(present, sums, usual), "interleaved", doubt).T.ravel()
        light = np.interp(_centres(len(readings)), _centres(len(light)), light)
        drift = fall(light)
        if profile.corrects_drift and light.min() > 0:
            groups = groups * (light[0] / light).reshape(-1, steps)
    return Capture(
        encoding.readings(groups).ravel(),
        present.repeat(2),
        layout,
        readings,
        drift=drift,
        dark=polarity * dark,
        noise=noise * np.sqrt(8) / steps,
        problems=problems,
    )


def _centres(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count
