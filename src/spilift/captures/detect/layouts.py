"""Telling how a run of readings is laid out: as pairs, phase steps, light levels or differences."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from spilift.captures.decode.findings import is_small, polarity_of
from spilift.captures.decode.pairs import is_ac_coupled
from spilift.captures.decode.slips import find_slip
from spilift.captures.detect.candidates import SCANS, may_be_scan
from spilift.captures.detect.fringes import phase_steps
from spilift.captures.detect.mirroring import (
    BRIGHTER_THAN_TWICE,
    MISFIT,
    SHORTEST,
    SLIGHT,
    TOWERS,
    course,
    droops,
    halves,
    has_lone_dark_frame,
    is_light_level,
    levelled,
    mirrors,
    starts_on_and_off,
)
from spilift.captures.robust import filled, jitter, median
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.patterns import Fourier

# benchmarks/reading.py measures the mistakes and questions that these give.
_NOISY_SUMS = 0.75
"""Of the differences' size. Sums below it may be those of pairs at 0 dB."""
_STEADY = 0.34
"""Of the all-on difference: how far the sums of two blocks may fall under a deep fade."""
_STEADIER = 1.6
"""How much further the sums of the wrong layout must stray, where two layouts mirror."""
_ALL = 0.93
"""Of the all-on difference. Only on a black ground does another pair reach it."""
_LEAST_LEVEL = 0.2
"""Of the first reading. Frames get half its light, and 0.2 after a deep fade."""
_FULL_SWINGS = 0.005
_ROUNDING = 1e-6
_TWINS = {"interleaved": ("sequency", "row-by-row"), "blocks": ("natural",)}
"""The orders in which an object in one half of the field mirrors its readings as pairs do."""


def detect_layout(runs: Sequence[np.ndarray], known: Acquisition | None = None) -> str:
    """The layout that most of a file's first runs show. `known` are the patterns, if stated."""
    votes, doubt = Counter[str](), None
    for run in runs:
        try:
            votes[_layout(filled(run), known)] += 1
        except SpiliftError as error:
            doubt = error
    ranked = votes.most_common(2)
    if not ranked and doubt is not None:
        raise doubt
    if len(ranked) == 2 and ranked[0][1] == ranked[1][1]:
        raise _unclear(ranked[0][0], ranked[1][0])
    return ranked[0][0]


def _unclear(likelier: str, other: str) -> SpiliftError:
    return SpiliftError(
        f"Its layout is not clear. Say which it is with --layout {likelier} or --layout {other}."
    )


def _layout(readings: np.ndarray, known: Acquisition | None) -> str:
    if known is not None and known.patterns.is_non_negative():
        is_paired = len(readings) > known.measurements
        return "interleaved" if is_paired and mirrors(*halves(readings)) else "positive"
    if len(readings) < SHORTEST:
        return "differences"
    levels = polarity_of(readings) * readings
    has_dc = known is None or not known.is_ac[0]
    is_fourier = known is not None and isinstance(known.patterns, Fourier)
    if (known is None or is_fourier) and (steps := phase_steps(levels, is_fourier)):
        return steps
    fitting = [
        layout
        for layout in ("interleaved", "blocks")
        if mirrors(*levelled(levels, layout))
        and starts_on_and_off(*levelled(levels, layout))
        and (layout == "interleaved" or _keep_their_light(*halves(levels, layout)))
    ]
    if len(fitting) == 2:
        fitting = [_steadier(levels)]
    if fitting:
        return _unless_twin(levels, fitting[0], known)
    if not is_light_level(levels):
        return "differences"
    if _has_slipped(levels):
        # The single frames of a small object swing fully, and mirror over stretches by chance.
        swings = np.abs(levels - levels.mean())
        if np.sum(swings > swings.max() / 2) > _FULL_SWINGS * len(levels) + SHORTEST:
            raise _unclear("positive", "interleaved")
        return "interleaved"
    if has_dc and (layout := _by_lone_dark_frame(levels)):
        return layout
    if not has_dc:
        return "positive"
    if known is not None and not known.is_balanced:
        raise _unclear("positive", "differences")
    if _may_be_noisy_pairs(*halves(levels)):
        raise _unclear("interleaved", "positive")
    return _unpaired(levels)


def _steadier(levels: np.ndarray) -> str:
    """A small object can mirror both ways. Its background shows in the wrong layout's sums."""
    strays = {}
    for layout in ("interleaved", "blocks"):
        sums = np.add(*levelled(levels, layout))
        strays[layout] = np.abs(sums - course(sums)).max() + _ROUNDING * np.abs(levels).max()
    best, other = sorted(strays, key=lambda layout: strays[layout])
    if strays[other] < _STEADIER * strays[best] + SLIGHT / 2 * np.ptp(levels):
        raise _unclear("interleaved", "blocks")
    return best


def _keep_their_light(first: np.ndarray, second: np.ndarray) -> bool:
    """Two blocks sum to a steady level. So do a corner's differences, but to one that dies away."""
    sums = (first + second)[1:]
    early, late = median(sums[:SHORTEST]), median(sums[len(sums) // 2 :])
    return abs(early - late) < _STEADY * abs(first[0] - second[0])


def _unless_twin(levels: np.ndarray, layout: str, known: Acquisition | None) -> str:
    """Pairs, unless single readings of an object in one half of the field would look the same."""
    if layout == "interleaved" and droops(*halves(levels)):
        return layout
    first, second = levelled(levels, layout)
    sums, differences = first + second, first - second
    noise = jitter(sums) + _ROUNDING * np.abs(levels).max()
    # A background, which is in both halves of the field, shows only in the first sum.
    slope = abs(median(sums[1:5]) - median(sums[-4:])) / len(sums)
    excess = sums[0] - median(sums[1:6])
    has_background = excess > TOWERS * noise + 5 * slope + SLIGHT / 2 * abs(differences[0])
    is_light = not is_ac_coupled(*halves(levels, layout)) and is_light_level(levels)
    if is_light and second[0] < excess / 2:
        has_background = False  # It would light the second frame too: the first is just bright.
    # On a black ground nothing shows, and other pairs differ as much as the all-on one.
    is_black = is_small(differences) and _ALL < np.abs(differences[1:]).max() / differences[0] < 2
    if is_light and not has_background and not is_black:
        return layout
    was_centred = (
        abs(levels.mean()) < _ROUNDING * np.abs(levels).mean()
        and noise > 2 * _ROUNDING * np.abs(levels).max()
    )
    if was_centred:
        return layout
    is_rare = layout == "blocks" and not is_light and known is None
    twins = SCANS if is_small(differences) else _TWINS[layout]
    if not is_rare and not may_be_scan(differences, known, twins):
        return layout
    if not is_light and has_background:
        return "differences"
    raise _unclear(layout, "positive" if is_light else "differences")


def _has_slipped(levels: np.ndarray) -> bool:
    """A slip near the start leaves nearly all pairs one frame late, and a later one leaves some."""
    first, second = halves(levels)
    if mirrors(*halves(levels[1:])) or starts_on_and_off(first, second):
        return find_slip(levels) is not None
    return False


def _by_lone_dark_frame(levels: np.ndarray) -> str | None:
    for layout in ("interleaved", "blocks"):
        first, second = halves(levels, layout)
        if has_lone_dark_frame(first, second):
            if first[0] - second[0] > BRIGHTER_THAN_TWICE * (median(levels) - second[0]):
                return layout
            # One bright half of the field gives a positive frame that is just as dark.
            raise _unclear(layout, "positive")
    return None


def _may_be_noisy_pairs(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether all-on is followed by the darkest frame, and the sums are quieter than chance."""
    sums = first + second
    share = np.linalg.norm(sums - course(sums)) / np.linalg.norm(first - second)
    is_darkest = second[0] < min(first.min(), second[1:].min()) + jitter(sums)
    return bool(is_darkest and second[0] < MISFIT * first[0] and share < _NOISY_SUMS)


def _unpaired(levels: np.ndarray) -> str:
    """Frames keep half the all-on light. A corner's differences share a sign, but die away."""
    early, late = np.array_split(levels[1:], 2)
    if late.mean() < _LEAST_LEVEL * levels[0] * 0.75:
        return "differences"
    if late.mean() > max(_LEAST_LEVEL * levels[0], 0.55 * early.mean()):
        return "positive"
    raise _unclear("differences", "positive")
