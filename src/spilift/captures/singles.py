"""Captures with one reading for each pattern: differences, or positive frames alone."""

import numpy as np
from numpy.polynomial.legendre import legvander

from spilift.captures.capture import Capture, Problem
from spilift.captures.findings import describe, fall
from spilift.captures.profile import Profile
from spilift.captures.robust import fit_curve, jitter, spread, trend

_SHORTEST_STUCK_RUN = 8


def from_positives(readings: np.ndarray, finite: np.ndarray, profile: Profile) -> Capture:
    """A positive frame reads (DC + s) / 2, so the level that s scatters about is half the light."""
    polarity = -1 if np.median(readings) < 0 else 1
    levels = polarity * (readings - (profile.dark or 0))
    present, problems = _unclipped(levels, finite)
    scatter, usual = jitter(levels[len(levels) // 2 :]), trend(levels)
    late = np.arange(len(levels)) >= 64
    dropped = late & (levels < 0.3 * usual) & (usual - levels > 12 * jitter(levels[:128]))
    dropped &= np.roll(dropped, 1) | np.roll(dropped, -1)
    if dropped.any():
        message = f"A dropout at {describe(np.flatnonzero(dropped))}. Those were left out."
        problems, present = (*problems, Problem("dropout", message)), present & ~dropped

    design = legvander(np.linspace(-1, 1, len(levels)), 3 if len(levels) >= 256 else 1)
    usable = present if present.sum() > 4 else finite
    curve = design @ fit_curve(design[usable], levels[usable])
    doubt = 1.5 * max(scatter, spread(levels - curve)) / np.sqrt(len(levels))
    middle, drift = np.full(len(levels), np.median(levels)), 0.0
    explains_more = spread(levels - curve) < 0.8 * spread(levels)
    if (
        explains_more
        and np.ptp(curve) > max(12 * doubt, 0.7 * levels[1:].std())
        and curve.min() > 0
    ):
        drift = fall(curve)
        middle = curve if profile.correct_drift else middle
    elif abs(levels[0] / 2 - middle[0]) < 4 * doubt + 0.1 * levels[1:].std():
        middle[:] = levels[0] / 2
    values = 2 * (levels - middle) * (middle[0] / middle if middle.min() > 0 else 1)
    return Capture(values, present, "positive", readings, drift=drift, problems=problems)


def from_differences(readings: np.ndarray, finite: np.ndarray, balanced: bool) -> Capture:
    present, problems = _unclipped(readings, finite)
    early, late = np.array_split(readings, 2)
    offset = np.median(late)
    # An object in the corner lifts all readings too, but the early ones far more.
    is_common = abs(np.median(early) - offset) < 0.5 * abs(offset)
    if balanced and len(late) >= 64 and is_common and abs(offset) > 0.7 * spread(late) > 0:
        readings = readings - offset
        message = f"All measurements share an offset of {offset:.3g}. It was removed."
        problems += (Problem("offset", message),)
    # Zeros in a row are unmeasured, unless the whole capture is sparse, as a clean simulation is.
    zero = readings == 0
    edges = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2)
    stuck = np.zeros(len(zero), bool)
    for start, end in edges[edges[:, 1] - edges[:, 0] >= _SHORTEST_STUCK_RUN]:
        stuck[start:end] = True
    if stuck.any() and np.sum(zero & ~stuck) < 0.02 * np.sum(~stuck) and len(edges) <= 8:
        message = f"A dropout: {describe(np.flatnonzero(stuck))} are zero. Those were left out."
        problems, present = (*problems, Problem("dropout", message)), present & ~stuck
    return Capture(readings, present, "differences", readings, problems=problems)


def _unclipped(values: np.ndarray, finite: np.ndarray) -> tuple[np.ndarray, tuple[Problem, ...]]:
    """Without a partner, a saturated reading can only be left out."""
    at_limit = (values == values.max()) | (values == values.min())
    at_limit &= max((values == values.max()).sum(), (values == values.min()).sum()) >= 4
    # A small object in a clean simulation also gives equal readings, but then at every level.
    inner = values[~at_limit]
    strong = np.sort(np.abs(inner - np.median(values)))[-16:]
    if not at_limit.any() or len(np.unique(strong)) < 14:
        return finite.copy(), ()
    where = describe(np.flatnonzero(at_limit))
    message = f"Saturation at {where}. Those were left out; lower the gain or the light."
    return finite & ~at_limit, (Problem("saturation", message),)
