"""Captures with one reading for each pattern: differences, or positive frames alone.

Nothing here is free of the scene, as a pair's sum is. A small object in the corner, where all
Hadamard patterns are on, looks much like an offset or a fade, so each correction needs a sign that
such an object would not give.
"""

import numpy as np
from numpy.polynomial.legendre import legvander

from spilift.captures.capture import Capture, Problem
from spilift.captures.decode.findings import (
    MOST_SATURATED,
    SATURATED,
    describe,
    fall,
    is_small,
    polarity_of,
    starts_with_dc,
)
from spilift.captures.profile import Profile
from spilift.captures.robust import fit_curve, jitter, median, quantile, spread, trend
from spilift.optics import Acquisition

_SHORTEST_STUCK_RUN = 8
_MOST_STUCK_RUNS = 8
_STRAY_ZEROS = 0.02
_FEWEST_AT_LIMIT = 4
_STRONGEST = 16
_DISTINCT = 14
"""Of the strongest readings, this many differ in size on a bench; a small object's repeat."""
_COARSE = 64
"""The first patterns may truly leave a scene dark, so no dropout is looked for among them."""
_DROPOUT_LEVEL = 0.3
_DROPOUT_SIGMAS = 12.0
_DRIFT_SIGMAS = 6.0
_OFFSET_SIGMAS = 4.0
_CUBIC_FROM = 128
_SMOOTH = 0.12
"""Of a fade's depth: how far readings may scatter about a fade that ends above half the light."""
_STEADY_FADE = 0.25
"""The least share of a fade that falls in the run's second half. An object's readings settle."""
_DEEPEST_FADE = 0.8
_FEWEST_FOR_OFFSET = 128
_SLIGHT_OFFSET = 0.25
"""Of half the light. A few dozen patterns cannot tell a larger one from an object in a corner."""


def from_light_levels(
    readings: np.ndarray,
    finite: np.ndarray,
    layout: str,
    profile: Profile,
    patterns: Acquisition | None,
) -> Capture:
    """Without an all-on frame they stay as they are: the model finds their offset and drift."""
    levels = readings - (profile.dark or 0)
    levels = polarity_of(levels) * levels
    if not starts_with_dc(patterns) or (patterns and patterns.patterns.is_non_negative()):
        return Capture(levels, finite, layout, readings)
    if len(levels) < _SHORTEST_STUCK_RUN or (patterns and not patterns.is_balanced):
        return Capture(2 * levels - levels[0], finite, layout, readings)
    return _from_positives(levels, finite, profile)


def _from_positives(levels: np.ndarray, finite: np.ndarray, profile: Profile) -> Capture:
    """A positive frame reads (DC + s) / 2, so the level that s scatters about is half the light."""
    present, problems = _unclipped(levels, finite, has_floor=False)
    dropped = _dropped(levels)
    if dropped.any():
        message = f"A dropout at {describe(np.flatnonzero(dropped))}. Those were left out."
        problems, present = (*problems, Problem("dropout", message)), present & ~dropped

    usable = np.flatnonzero(present if present.sum() > 4 else finite)[1:]
    curve = _fade(levels, usable)
    if curve is not None and profile.corrects_drift:
        values = 2 * (levels - curve) * curve[0] / curve
    else:
        values = 2 * (levels - _middle(levels, usable))
    drift = 0.0 if curve is None else fall(curve)
    return Capture(values, present, "positive", levels, drift=drift, problems=problems)


def _scatter(values: np.ndarray) -> float:
    """A standard deviation that holds where readings take two levels, as a tiny object's do."""
    return quantile(np.abs(values), 0.8) / 1.28


def _is_small(levels: np.ndarray) -> bool:
    """Whether many positive frames hold all of the light, as only a small object's can."""
    return is_small((2 * levels - levels[0]).clip(min=0) ** 2)


def _dropped(levels: np.ndarray) -> np.ndarray:
    """Runs of dark frames among patterns that are too fine to darken the scene."""
    if len(levels) < 2 * _COARSE or _is_small(levels):
        return np.zeros(len(levels), bool)
    usual, dropped = trend(levels), np.zeros(len(levels), bool)
    is_dark = (levels < _DROPOUT_LEVEL * usual) & (
        usual - levels > _DROPOUT_SIGMAS * jitter(levels[: 2 * _COARSE])
    )
    # A scene that darkens some fine patterns lights others as much. A dropout only darkens.
    if not (levels > (2 - 2 * _DROPOUT_LEVEL) * usual)[_COARSE:].any():
        dropped[_COARSE:] = is_dark[_COARSE:]
    return dropped & (np.roll(dropped, 1) | np.roll(dropped, -1))


def _fade(levels: np.ndarray, usable: np.ndarray) -> np.ndarray | None:
    """Half the lamp's light at each frame, if it clearly changes."""
    count, half_on = len(levels), levels[0] / 2
    degree = 3 if count >= _CUBIC_FROM else 1
    if len(usable) < 4 * (degree + 1):
        return None
    design = legvander(np.linspace(-1, 1, count), degree)
    curve = design @ fit_curve(design[usable], levels[usable])
    scatter, depth = _scatter((levels - curve)[usable]), curve[0] - curve[-1]
    doubt = 3 * scatter * np.sqrt((degree + 1) / count) + 1e-6 * abs(half_on)
    if abs(depth) < _DRIFT_SIGMAS * doubt or curve.min() < (1 - _DEEPEST_FADE) * curve.max():
        return None
    if (curve[count // 2] - curve[-1]) / depth < _STEADY_FADE:
        return None
    # A lamp starts at half the all-on level and leaves it. An object's readings end there.
    leaves = abs(curve[0] - half_on) < abs(curve[-1] - half_on)
    if count < _COARSE and abs(curve[0] - half_on) > _SLIGHT_OFFSET * abs(half_on):
        return None
    return curve if leaves or scatter < _SMOOTH * abs(depth) else None


def _middle(levels: np.ndarray, usable: np.ndarray) -> float:
    """Half the all-on frame, unless the readings clearly lie about another level.

    They do with a dark level that is not stated, or an all-on frame that is too bright.
    """
    half_on, offset = levels[0] / 2, _common_offset(levels[usable] - levels[0] / 2)
    if len(levels) < _COARSE and abs(offset) > _SLIGHT_OFFSET * abs(half_on):
        return half_on
    if (
        abs(offset) > _SLIGHT_OFFSET / 4 * abs(half_on)
        and offset < half_on / 2
        and _is_small(levels)
    ):
        return half_on
    rest = levels[usable] - half_on - offset
    # Whatever the level, no frame is brighter than the all-on one, nor darker than its mirror.
    if levels[0] - half_on - offset < 0.8 * np.abs(rest).max(initial=0) - min(
        3 * jitter(rest), 0.2 * abs(half_on)
    ):
        return half_on
    return half_on + offset


def _common_offset(values: np.ndarray) -> float:
    """The level that early and late values share, if it is clearly not zero."""
    if len(values) < _SHORTEST_STUCK_RUN:
        return 0.0
    half = (len(values) + 1) // 2
    early, late = values[:half], values[half:]
    offset = median(late)
    if not abs(offset) > _OFFSET_SIGMAS * 1.25 * _scatter(late - offset) / np.sqrt(len(late)):
        return 0.0
    # An object in the corner lifts all readings too, but the early ones far more.
    early_doubt: float = 1.25 * _scatter(early - median(early)) / np.sqrt(len(early))
    if len(values) < _COARSE:
        early_doubt = 0.0
    is_common = abs(median(early) - offset) < max(0.3 * abs(offset), 2 * early_doubt)
    return offset if is_common else 0.0


def from_differences(
    readings: np.ndarray,
    finite: np.ndarray,
    layout: str,
    profile: Profile,
    patterns: Acquisition | None,
) -> Capture:
    # Only balanced patterns, as Hadamard rows are, give differences that scatter about zero.
    balanced = patterns is None or patterns.is_balanced
    if patterns is not None and patterns.patterns.is_non_negative():
        return Capture(readings, finite, layout, readings)
    present, problems = _unclipped(readings, finite)
    stuck = _stuck_at_zero(readings)
    if stuck.any():
        message = f"A dropout: {describe(np.flatnonzero(stuck))} are zero. Those were left out."
        problems, present = (*problems, Problem("dropout", message)), present & ~stuck
    may_be_offset = balanced and len(readings) >= _FEWEST_FOR_OFFSET and not is_small(readings)
    if may_be_offset and (offset := _imbalance(readings[1:])):
        readings = readings - offset
        message = f"All measurements share an offset of {offset:.3g}. It was removed."
        problems += (Problem("offset", message),)
    return Capture(readings, present, "differences", readings, problems=problems)


def _imbalance(ac: np.ndarray) -> float:
    """An offset that rules the fine patterns, under a scene that swings to both sides of it."""
    if not (offset := _common_offset(ac)):
        return 0.0
    late = spread(ac[len(ac) // 2 :])
    swing = min(ac.max() - offset, offset - ac.min())
    return offset if abs(offset) > 0.7 * late > 0 and swing > 2 * abs(offset) + 4 * late else 0.0


def _stuck_at_zero(readings: np.ndarray) -> np.ndarray:
    """Zeros in a row are unmeasured, unless the capture is sparse, as a clean simulation is."""
    zero, stuck = readings == 0, np.zeros(len(readings), bool)
    if not zero.any():
        return stuck
    edges = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2)
    if len(edges) > _MOST_STUCK_RUNS:
        return stuck
    for start, end in edges[edges[:, 1] - edges[:, 0] >= _SHORTEST_STUCK_RUN]:
        stuck[start:end] = True
    if not stuck.any() or np.sum(zero & ~stuck) >= _STRAY_ZEROS * np.sum(~stuck):
        return np.zeros_like(stuck)
    return stuck & _are_varied(readings[~zero])


def _are_varied(deviations: np.ndarray) -> bool:
    """A small or regular object in a clean simulation gives few sizes of reading, at any level."""
    strongest = np.sort(np.abs(deviations))[-_STRONGEST:]
    distinct = 1 + np.count_nonzero(np.diff(strongest) > 1e-5 * strongest.max(initial=0))
    return bool(distinct >= _DISTINCT)


def _unclipped(
    values: np.ndarray, finite: np.ndarray, has_floor: bool = True
) -> tuple[np.ndarray, tuple[Problem, ...]]:
    """Without a partner, a saturated reading can only be left out."""
    at_top, at_bottom = values == values.max(), values == values.min()
    if max(np.count_nonzero(at_top), np.count_nonzero(at_bottom)) < _FEWEST_AT_LIMIT:
        return finite.copy(), ()
    at_limit = (at_top | at_bottom) & (values != 0)
    if not has_floor or at_bottom.sum() == 1:
        at_limit &= ~at_bottom
    if max((at_limit & at_top).sum(), (at_limit & at_bottom).sum()) < _FEWEST_AT_LIMIT:
        return finite.copy(), ()
    inner = values[~(at_top | at_bottom)]
    centres = (0, values[0] / 2, (values.max() + values.min()) / 2)
    if not all(_are_varied(inner - centre) for centre in centres):
        return finite.copy(), ()
    where = describe(np.flatnonzero(at_limit))
    message = f"Saturation at {where}. Those were left out; lower the gain or the light."
    problems: tuple[Problem, ...] = (Problem("saturation", message),)
    if max((at_limit & at_top).mean(), (at_limit & at_bottom).mean()) > MOST_SATURATED:
        problems += (SATURATED,)
    return finite & ~at_limit, problems
