"""Which patterns a file holds, where it does not say: one answer for `inspect` and `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.detect.candidates import (
    FEWEST,
    QUICK,
    THOROUGH,
    WITH_ALL_ON,
    WITHOUT_ALL_ON,
    Candidate,
    at_each_size,
    identity,
    is_whole,
    rank,
    standing,
    usable_positions,
    weigh,
)
from spilift.captures.detect.plausibility import evidence
from spilift.captures.detect.scans import SCANS
from spilift.captures.patterns import USUAL_SIZE, named_patterns
from spilift.errors import SpiliftError
from spilift.optics import FAMILIES, FIXED_ORDERS, Acquisition
from spilift.optics.sizes import Size, as_size

# In nats of evidence. benchmarks/reading.py measures the mistakes and questions that they give.
PLAINLY_BETTER = 25.0
"""By how much a rival must beat the patterns that were stated."""
_DOUBTS_OWN = 8.0
"""By how much a rival must beat the model's own patterns for a question."""
_CLEAR_LEAD = 12.0
_LEAD_SHARE = 0.02
"""The best must lead the next by so much, and by this share of its own evidence."""
_SIGNS_AGREE = 8.0
_SIGNS_DISAGREE = -25.0
_ABOVE_NOISE = 8.0
_LISTED = 3
_ALL_ON_SHARE = 0.5
"""Of the largest measurement. Noise and saturation can leave the all-on one below others."""

SLIPPED = Problem(
    "slip",
    "The readings fit only if shifted by one: a frame slipped at the start. Check the trigger.",
    fatal=True,
)


@dataclass(frozen=True)
class Choice:
    acquisition: Acquisition | None
    """Where there is a `question`, this is only what `--force` would use."""
    candidates: list[Candidate] = field(default_factory=list)
    question: Problem | None = None
    is_own: bool = False
    """Whether these are the model's own patterns."""


def choose_patterns(
    captures: Sequence[Capture], expected: Acquisition | None, size: Size | None
) -> Choice:
    """The model's own patterns while no others fit better; else a clearly best Hadamard order.

    Other families differ from lab to lab in ways that readings cannot show, so they are only
    suggested. `captures` are the first few of one file, and `expected` is the model's patterns.
    """
    count, layout = len(captures[0].values), captures[0].layout
    own = _own(expected, count, size)
    names: Sequence[str] = WITH_ALL_ON
    if layout.endswith("-step"):
        names = ["fourier"]
    elif layout == "positive" and not any(map(_starts_all_on, captures)):
        names = WITHOUT_ALL_ON
        captures = [_as_levels(capture) for capture in captures]
    if names is not WITH_ALL_ON:
        candidates = rank(captures, names, size, THOROUGH)
        if own is not None and _is_shown_so(own, layout):
            return Choice(own, candidates, is_own=True)
        return Choice(own, candidates, _question(candidates))
    choice = _decide(captures, names, size, own)
    return replace(choice, is_own=own is not None and choice.acquisition is own)


def choose_size(captures: Sequence[Capture], name: str, expected: Acquisition | None) -> Choice:
    """The size of a family that was stated without one."""
    count = len(captures[0].values)
    if name == "fourier":
        count += count % 2
    sized = at_each_size(name, count)
    if not sized:
        raise SpiliftError(
            f"The size of its {count} {name} patterns is not known. Give --size, such as 96x128."
        )
    usual = sized[0]
    if name in SCANS or not is_whole(usual, count):
        # 1,024 readings of a scan are as often a prefix at a larger size as the whole basis.
        sizes = [expected.size] if expected else []
        same = [
            one for size in (*sizes, as_size(USUAL_SIZE)) for one in at_each_size(name, count, size)
        ]
        if (
            same
            and name not in WITHOUT_ALL_ON
            and (count <= THOROUGH or not is_whole(usual, count))
        ):
            usual = same[0]
    if name not in SCANS:
        return Choice(usual)
    return _decide(captures, [name], None, usual, stated=True)


def _own(expected: Acquisition | None, count: int, size: Size | None) -> Acquisition | None:
    """The model's first patterns. A named order goes on beyond those that the model reads."""
    if expected is None:
        return None
    if expected.order in FAMILIES:
        expected = named_patterns(expected.order, size or expected.size)
    if count > expected.measurements or size not in (None, expected.size):
        return None
    return expected.first(count)


def _is_shown_so(own: Acquisition, layout: str) -> bool:
    if layout == "positive":
        return bool(own.is_ac[0])
    return own.encoding.name.endswith("-step")


def _starts_all_on(capture: Capture) -> bool:
    """Whether the first frame is among the brightest, and well above the others' level."""
    heights = np.abs(capture.readings - np.nanmedian(capture.readings))
    return bool(not heights[0] < _ALL_ON_SHARE * np.nanmax(heights))


def _has_dc(capture: Capture) -> bool:
    values = capture.values
    return bool(not capture.present[0] or values[0] > _ALL_ON_SHARE * np.abs(values).max())


def _as_levels(capture: Capture) -> Capture:
    levels = np.nan_to_num(capture.readings - np.nanmean(capture.readings))
    return replace(capture, values=levels, present=np.isfinite(capture.readings))


def _decide(
    captures: Sequence[Capture],
    names: Sequence[str],
    size: Size | None,
    own: Acquisition | None,
    stated: bool = False,
) -> Choice:
    values = [capture.values for capture in captures]
    for most in (QUICK, THOROUGH):
        usable = usable_positions(captures, most)
        if len(usable) < FEWEST:
            return Choice(own, [], None if own else _question([]))
        candidates = rank(captures, names, size, most)
        is_last = most == THOROUGH or len(values[0]) <= most + 1
        rivals = [one for one in candidates if own is None or _is_rival(one.acquisition, own)]
        lead = np.inf
        if own is not None:
            ranked = [one for one in candidates if one not in rivals]
            mine = ranked[0] if ranked else weigh(values, usable, own)
            lead = max(map(standing, rivals), default=-np.inf) - standing(mine)
            is_doubted = lead > _DOUBTS_OWN or mine.signs < _SIGNS_DISAGREE
            if not own.is_ac[0] and not any(map(_has_dc, captures)):
                is_doubted |= mine.evidence < PLAINLY_BETTER
            if own.rows is None:
                # Learned patterns are judged only roughly here, and closely by their model.
                is_doubted = lead > PLAINLY_BETTER and rivals[0].signs > _SIGNS_AGREE
            if not is_doubted and (is_last or mine.evidence > PLAINLY_BETTER):
                return Choice(_resized(own, mine.acquisition), candidates)
            if is_doubted and own.rows is not None and _has_slipped(values, usable, mine, rivals):
                return Choice(own, candidates, SLIPPED)
        if lead > PLAINLY_BETTER and _is_clear(candidates, stated):
            return Choice(candidates[0].acquisition, candidates)
        if is_last:
            break
    return Choice(own, candidates, _question(candidates))


def _is_rival(other: Acquisition, own: Acquisition) -> bool:
    return identity(other) != identity(own) and (other.order != own.order or own.order in SCANS)


def _resized(own: Acquisition, likeliest: Acquisition) -> Acquisition:
    """Sizes of one order share their first patterns, and part later."""
    return own if identity(likeliest) == identity(own) else likeliest


def _has_slipped(
    values: list[np.ndarray], usable: np.ndarray, mine: Candidate, rivals: list[Candidate]
) -> bool:
    shifted = max(
        sum(evidence(one, usable, mine.acquisition, shift) for one in values) for shift in (-1, 1)
    )
    return shifted > max([mine.evidence + PLAINLY_BETTER, *(rival.evidence for rival in rivals)])


def _is_clear(candidates: list[Candidate], stated: bool) -> bool:
    if not candidates or candidates[0].acquisition.order not in FIXED_ORDERS:
        return False
    best = candidates[0]
    lead = standing(best) - max(map(standing, candidates[1:]), default=0)
    leads = lead > max(_CLEAR_LEAD, _LEAD_SHARE * best.evidence)
    return leads and (stated or best.signs > _SIGNS_AGREE)


def _question(candidates: list[Candidate]) -> Problem:
    fitting = [one for one in candidates if one.evidence > _ABOVE_NOISE]
    if not fitting:
        message = (
            "Its patterns are not known: the readings are only noise, or too few to tell, or under "
            "patterns that are not built in. Give --patterns, as a name or a file, and --size."
        )
        return Problem("order", message, fatal=True)
    best = fitting[0]
    margin = max(PLAINLY_BETTER, _LEAD_SHARE * best.evidence)
    close = [one.options for one in fitting[1:_LISTED] if standing(best) - standing(one) < margin]
    others = f" Nearly as likely: {'; '.join(close)}." if close else ""
    if best.acquisition.order == "s-matrix":
        # Any cyclic sequence, from any start, gives equally smooth readings.
        message = (
            "Its readings look like those of a cyclic S-matrix, of which there are many. Give your "
            f"patterns with --patterns FILE. If they are spilift's own, add {best.options}."
        )
        return Problem("order", message, fatal=True)
    message = (
        f"Its patterns are not certain; the readings look like {best.acquisition.order}. If so, "
        f"add {best.options}.{others} --patterns also takes a file, and `spilift inspect "
        "--picture` shows the candidates."
    )
    return Problem("order", message, fatal=True)
