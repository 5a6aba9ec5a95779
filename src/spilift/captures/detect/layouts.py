"""Telling how a run of readings is laid out: as pairs, phase steps, light levels or differences.

A long run of an ordinary scene shows its layout plainly, also through faults. Short runs and small
objects do not, so there the layouts are compared by their likelihood.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from spilift.captures.decode.findings import polarity_of
from spilift.captures.decode.flicker import find_flicker
from spilift.captures.decode.slips import find_slip
from spilift.captures.detect.fringes import phase_steps
from spilift.captures.detect.mirroring import (
    BRIGHTER_THAN_TWICE,
    MISFIT,
    PAIRS,
    SHORTEST,
    course,
    droops,
    halves,
    has_lone_dark_frame,
    is_light_level,
    levelled,
    mirrors,
    starts_on_and_off,
)
from spilift.captures.detect.odds import log_likelihoods
from spilift.captures.detect.scans import is_scan
from spilift.captures.detect.twins import Verdict, pairs_or_scan
from spilift.captures.robust import filled, median
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.patterns import Fourier

# benchmarks/reading.py measures the mistakes and questions that these give.
_CLEAR_ODDS, _ODDS_OVER_TWIN = 4.0, 12.0
"""In nats: by how much a layout must lead the next, and one that is its exact twin."""
_LONG_RUN = 128
"""From so many readings, pairs mirror by more than chance."""
_EXACT_MIRROR, _NOISY_MIRROR = 0.03, 0.3
"""Of the differences' size: the scatter of the sums of pairs at 30 dB, and at 10 dB."""
_IN_A_CORNER = 0.6
"""Of the all-on difference, which the next two then reach."""
_FULL_SWING, _FULL_SWINGS = 0.5, 12
"""So many frames of a small object swing by this share of the largest swing."""
_ALL_ON = 0.45
"""Of the largest reading. At 10 dB, noise doubles some of a tiny object's."""
_OPPOSITE = 0.5
"""Of the all-on reading: how far AC coupling takes the all-off one below zero."""
_LEAST_LEVEL = 0.3
"""Of the first reading. Frames get half its light, and this much after a deep fade."""
_NEARLY_ALL = 0.65
"""Of the first reading. Frames stay above it only for an object in the all-on corner."""
_SETTLED = 0.65
"""Of the early readings. Late frames keep this much, while a corner's differences die away."""


class UnclearLayout(SpiliftError):
    def __init__(self, likelier: str, other: str) -> None:
        options = f"--layout {likelier} or --layout {other}"
        super().__init__(f"Its layout is not clear. Say which it is with {options}.")


def detect_layout(runs: Sequence[np.ndarray], known: Acquisition | None = None) -> str:
    """The layout that a file's first runs show. `known` are the patterns, if stated."""
    votes, doubts = Counter[str](), list[UnclearLayout]()
    for run in runs:
        try:
            votes[_layout(filled(run), known)] += 1
        except UnclearLayout as doubt:
            doubts.append(doubt)
    ranked = votes.most_common(2)
    if not ranked:
        raise doubts[0]
    if len(ranked) == 2 and ranked[0][1] == ranked[1][1]:
        raise UnclearLayout(ranked[0][0], ranked[1][0])
    return ranked[0][0]


def _layout(readings: np.ndarray, known: Acquisition | None) -> str:
    if known is not None and known.patterns.is_non_negative():
        is_paired = len(readings) > known.measurements
        return "interleaved" if is_paired and mirrors(*halves(readings)) else "positive"
    if len(readings) < SHORTEST or not np.ptp(readings):
        return "differences"
    levels = polarity_of(readings) * readings
    is_fourier = known is not None and isinstance(known.patterns, Fourier)
    if (known is None or is_fourier) and (steps := phase_steps(levels, is_fourier)):
        return steps
    is_light = is_light_level(levels)
    mirrored = [layout for layout in PAIRS if _mirror(levels, layout)]
    if "interleaved" in mirrored and droops(*halves(levels)):
        return "interleaved"
    if is_light and not mirrored and (layout := _of_light_levels(levels, known)):
        return layout
    if not (is_light or mirrored) and abs(levels[0]) < _ALL_ON * np.abs(levels).max():
        return "differences"  # Without an all-on frame, nothing speaks for another layout.
    if len(levels) < _LONG_RUN:
        return _likeliest(levels, PAIRS, mirrored, known)
    pairs = mirrored or _start_as_pairs(levels)
    return _likeliest(levels, pairs, mirrored, known) if pairs or is_light else "differences"


def _start_as_pairs(levels: np.ndarray) -> list[str]:
    """Noise can hide that pairs mirror, but not that the all-on frame's partner is its opposite."""
    if not is_light_level(levels):
        return ["interleaved"] if levels[1] * levels[0] < -_OPPOSITE * levels[0] ** 2 else []
    return [layout for layout in PAIRS if halves(levels, layout)[1][0] < MISFIT * levels[0]]


def _mirror(levels: np.ndarray, layout: str) -> bool:
    first, second = levelled(levels, layout)
    return mirrors(first, second) and starts_on_and_off(first, second)


def _likeliest(
    levels: np.ndarray, pairs: Sequence[str], mirrored: list[str], known: Acquisition | None
) -> str:
    is_long = len(levels) >= _LONG_RUN
    verdicts = {layout: pairs_or_scan(levels, layout, known) for layout in mirrored}
    # Faults spoil the likelihood of pairs, so a long run that mirrors is never overruled.
    trusted = [
        layout
        for layout in mirrored
        if is_long
        and verdicts[layout] is not Verdict.SCAN
        and (layout == "interleaved" or is_light_level(levels))
    ]
    is_plain = len(trusted) == 1 and verdicts[trusted[0]] is Verdict.PLAIN
    if is_plain and not _may_mirror_by_chance(*levelled(levels, trusted[0])):
        return trusted[0]
    scores = log_likelihoods(levels, pairs)
    ranked = sorted(scores, key=lambda layout: -scores[layout])
    if ranked[0] in PAIRS and ranked[0] not in verdicts:
        verdicts[ranked[0]] = pairs_or_scan(levels, ranked[0], known)
    ranked = [layout for layout in ranked if verdicts.get(layout) is not Verdict.SCAN]
    best, *others = ranked
    if not others:
        return best
    is_unconfirmed = is_long and best in PAIRS and best not in mirrored
    if is_unconfirmed or verdicts.get(best) is Verdict.EITHER:
        twins = [layout for layout in others if layout not in PAIRS or layout in mirrored]
        raise UnclearLayout(best, twins[0])
    if trusted and best not in trusted:
        raise UnclearLayout(best, trusted[0])
    for other in others:
        clear = _ODDS_OVER_TWIN if verdicts.get(other) is Verdict.EITHER else _CLEAR_ODDS
        if scores[best] - scores[other] < clear:
            raise UnclearLayout(best, other)
    return best


def _may_mirror_by_chance(first: np.ndarray, second: np.ndarray) -> bool:
    """Along a diagonal, the readings of an object in a corner alternate, though never exactly."""
    strays, differences = first + second - course(first + second), first - second
    if find_flicker(strays):
        return False
    share = np.linalg.norm(strays) / np.linalg.norm(differences)
    if len(first) < _LONG_RUN and share > _NOISY_MIRROR:
        return True
    is_in_a_corner = np.abs(differences[1:3]).min() > _IN_A_CORNER * abs(differences[0])
    return bool(is_in_a_corner and share > _EXACT_MIRROR)


def _of_light_levels(levels: np.ndarray, known: Acquisition | None) -> str | None:
    """The layout of levels that do not mirror, where it is plain: they may still be pairs."""
    has_dc = known is None or not known.is_ac[0]
    paired = "interleaved" if _has_slipped(levels) else None
    if has_dc and paired is None:
        paired = _by_lone_dark_frame(levels)
    if paired is not None:
        # The single frames of a small object swing fully, and mirror over stretches by chance.
        swings = np.abs(levels - levels.mean())
        is_small = np.count_nonzero(swings > _FULL_SWING * swings.max()) >= _FULL_SWINGS
        has_all_off = levels[:3].min() < MISFIT * median(levels)
        if is_small or (paired == "interleaved" and not has_all_off and is_scan(levels, 0.0)):
            raise UnclearLayout("positive", paired)
        return paired
    if not has_dc:
        return "positive"
    if known is not None and not known.is_balanced:
        raise UnclearLayout("positive", "differences")
    early, late = (part.mean() for part in np.array_split(levels[1:], 2))
    is_steady = late > max(_LEAST_LEVEL * levels[0], _SETTLED * early)
    if len(levels) < _LONG_RUN and late > _NEARLY_ALL * levels[0] > levels.max() / 2:
        # In the corner where all patterns are on, an object gives frames and differences alike.
        raise UnclearLayout("positive", "differences")
    is_plain = is_steady and len(levels) >= _LONG_RUN and not _start_as_pairs(levels)
    return "positive" if is_plain else None


def _has_slipped(levels: np.ndarray) -> bool:
    """A slip near the start leaves nearly all pairs one frame late, and a later one leaves some."""
    if starts_on_and_off(*halves(levels)) or mirrors(*halves(levels[1:])):
        return find_slip(levels) is not None
    return False


def _by_lone_dark_frame(levels: np.ndarray) -> str | None:
    for layout in PAIRS:
        first, second = halves(levels, layout)
        if has_lone_dark_frame(first, second):
            if first[0] - second[0] > BRIGHTER_THAN_TWICE * (median(levels) - second[0]):
                return layout
            # One bright half of the field gives a positive frame that is just as dark.
            raise UnclearLayout(layout, "positive")
    return None
