"""Ranking the built-in orders for a capture, and judging the order that it is said to have."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.patterns import resolve_patterns
from spilift.captures.plausibility import SKIPPED, evidence
from spilift.optics import FIXED_ORDERS, Acquisition

_RANKED = 1024
_CHECKED = 256
"""`predict` looks at fewer readings than `inspect`, since it checks every capture."""
_FEWEST = 24
_PLAINLY_BETTER = 25.0
_ABOVE_NOISE = 8.0
_USUAL_SIDES = (128, 64, 32, 256, 512)


@dataclass(frozen=True)
class Candidate:
    acquisition: Acquisition
    evidence: float
    """The log-likelihood over that of white noise."""


def _usable(capture: Capture, most: int) -> np.ndarray:
    positions = np.flatnonzero(capture.present[: min(most, len(capture.present) - 1)])
    return positions[positions >= SKIPPED]


def rank_orders(
    capture: Capture, most: int = _RANKED, sides: Sequence[int] | None = None
) -> list[Candidate]:
    """Each built-in order at its likeliest size, best first; none for a very short capture."""
    count, usable = len(capture.values), _usable(capture, most)
    if len(usable) < _FEWEST:
        return []
    # Sizes often share their first patterns. A whole basis, then the usual size, breaks the tie.
    sides = sorted(
        (s for s in sides or _USUAL_SIDES if s * s >= count), key=lambda s: s * s != count
    )
    ranked = []
    for order in FIXED_ORDERS:
        best: Candidate | None = None
        for side in sides:
            acquisition = resolve_patterns(order, side)
            score = evidence(capture.values, usable, acquisition)
            if best is None or score > best.evidence + 3:
                best = Candidate(acquisition, score)
        if best is not None:
            ranked.append(Candidate(best.acquisition.first(count), best.evidence))
    return sorted(ranked, key=lambda candidate: -candidate.evidence)


def check_order(
    capture: Capture, acquisition: Acquisition, certain: bool = False, rivals: bool = True
) -> Problem | None:
    """What plainly speaks against the capture holding these patterns of some scene.

    With `certain` patterns, only noise is looked for. Without `rivals`, no other order is tried.
    """
    usable = _usable(capture, _CHECKED)
    if acquisition.rows is None or len(usable) < _FEWEST:
        return None
    own = evidence(capture.values, usable, acquisition)
    if own < _PLAINLY_BETTER and len(capture.values) > _CHECKED:
        # A scene of fine detail shows little in its coarse patterns, so look further.
        usable = _usable(capture, _RANKED)
        own = evidence(capture.values, usable, acquisition)
    if not certain:
        sides = (acquisition.side, *(side for side in _USUAL_SIDES[:2] if side != acquisition.side))
        others = rank_orders(capture, usable[-1] + 1, sides) if rivals else []
        slipped = max(evidence(capture.values, usable, acquisition, shift) for shift in (-1, 1))
        if others and others[0].evidence > max(own + _PLAINLY_BETTER, slipped):
            likely = others[0].acquisition
            return Problem(
                "order",
                f"The readings are not in the {acquisition.order} order at size "
                f"{acquisition.side}; they look like {likely.order}. If so, add --patterns "
                f"{likely.order} --size {likely.side}. `spilift inspect` shows the candidates.",
                fatal=True,
            )
        if slipped > own + _PLAINLY_BETTER:
            message = "The readings fit only if shifted by one: a frame slipped at the start."
            return Problem("slip", f"{message} Check the trigger.", fatal=True)
    if own < min(_ABOVE_NOISE, len(usable) / 16 - 2):
        message = "The readings are only noise, or in an unknown order."
        return Problem("noise", f"{message} Check the light, trigger and --patterns.", fatal=True)
    return None
