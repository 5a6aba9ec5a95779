"""Judging whether a capture holds some scene under the Hadamard order that it is said to have."""

from spilift.captures.capture import Capture, Problem
from spilift.captures.detect.candidates import (
    QUICK,
    THOROUGH,
    fitting_sizes,
    rank,
    usable_positions,
)
from spilift.captures.detect.choice import PLAINLY_BETTER, SLIPPED
from spilift.captures.detect.plausibility import evidence
from spilift.optics import FIXED_ORDERS, Acquisition
from spilift.optics.sizes import size_text

_FEWEST = 24
_ABOVE_NOISE = 8.0


def check_order(
    capture: Capture, acquisition: Acquisition, certain: bool = False, rivals: bool = True
) -> Problem | None:
    """What plainly speaks against the capture holding these patterns of some scene.

    With `certain` patterns, only noise is looked for. Without `rivals`, no other order is tried.
    """
    capture = capture.clearest
    usable, most = usable_positions([capture], QUICK), QUICK
    if acquisition.rows is None or len(usable) < _FEWEST:
        return None
    own = evidence(capture.values, usable, acquisition)
    if own < PLAINLY_BETTER and len(capture.values) > QUICK:
        # A scene of fine detail shows little in its coarse patterns, so look further.
        usable, most = usable_positions([capture], THOROUGH), THOROUGH
        own = evidence(capture.values, usable, acquisition)
    if not certain:
        others = rank([capture], list(FIXED_ORDERS), most=most) if rivals else []
        slipped = max(evidence(capture.values, usable, acquisition, shift) for shift in (-1, 1))
        if others and others[0].evidence > max(own + PLAINLY_BETTER, slipped):
            return _other_order(capture, acquisition, others[0].acquisition)
        if slipped > own + PLAINLY_BETTER:
            return SLIPPED
    if own < min(_ABOVE_NOISE, len(usable) / 16 - 2):
        message = "The readings are only noise, or in an unknown order."
        return Problem("noise", f"{message} Check the light, trigger and --patterns.", fatal=True)
    return None


def _other_order(capture: Capture, stated: Acquisition, likeliest: Acquisition) -> Problem:
    """The advice keeps the stated size wherever that fits, and never picks among tied ones."""
    sizes, order = fitting_sizes(capture, likeliest, stated.size), likeliest.order
    if order != stated.order and stated.size in sizes:
        sizes = [stated.size]
    sizes = [size for size in sizes if (order, size) != (stated.order, stated.size)] or sizes
    advice = f"--patterns {order} --size {size_text(sizes[0])}"
    if len(sizes) > 1:
        listed = " or ".join(map(size_text, sorted(sizes)))
        advice = f"--patterns {order} and your --size, which may be {listed}"
    message = (
        f"The readings are not in the {stated.order} order at size {size_text(stated.size)}; they "
        f"look like {order}. If so, give {advice}. `spilift inspect` shows the candidates."
    )
    return Problem("order", message, fatal=True)
