"""Telling pairs and traces from the single readings of a scan that mirrors or repeats itself.

The pairs of a scan are, reading for reading, the single frames of a longer scan whose scene is
black in one half. Only an even ground tells the two apart, since it lies in both halves.
"""

from enum import Enum

import numpy as np

from spilift.captures.decode.flicker import find_flicker, in_sums
from spilift.captures.detect.candidates import scan_lead
from spilift.captures.detect.density import FLOOR
from spilift.captures.detect.mirroring import (
    SHORTEST,
    TOWERS,
    course,
    halves,
    is_light_level,
    rough_measurements,
)
from spilift.captures.detect.odds import evened
from spilift.captures.detect.scans import SCANS, ground, is_scan, lit_share, may_be_scanned
from spilift.captures.robust import jitter, median, spread
from spilift.optics import Acquisition


class Verdict(Enum):
    PLAIN = "pairs, or a trace, as they seem to be"
    SCAN = "the single readings of a scan"
    EITHER = "the readings cannot tell"


# benchmarks/reading.py measures the mistakes and questions that these give.
_ORDERS = {"interleaved": ("sequency", "row-by-row"), "blocks": SCANS}
"""The orders in which the black half is a part of the field, and not every other column."""
_OTHER_ORDER = 12.0
"""In nats: the evidence by which another order must lead these."""
_FITS_IN_A_HALF, _FITS_IN_FEW_CELLS, _FEWEST_CELLS = 0.35, 0.5, 32
"""The share of a half that an object may light. A larger one seldom keeps out of the other."""
_SMALL = 0.2
"""The share of its stripe that a small object lights."""
_SMEARED, _FAINT_GROUND = 0.1, 0.025
"""Of the light: what passes for a ground under a fade, and under one that has been taken out."""
_ROUGHLY = 3.0
"""The factor by which the edges of a large object can spoil the estimate of its ground."""
_UNEVEN = 0.01
"""Of the all-on reading: what a detector that is not quite linear may add to it."""
_ROUNDING = 1e-6


def pairs_or_scan(levels: np.ndarray, layout: str, known: Acquisition | None) -> Verdict:
    """For readings whose halves mirror each other in this layout."""
    if not may_be_scanned(known):
        return Verdict.PLAIN
    if not is_light_level(levels) and levels[0] < 0:
        levels = -levels
    first, second = halves(evened(levels, layout), layout)
    sums, differences, largest = first + second, first - second, np.abs(levels).max()
    if abs(levels.mean()) < _ROUNDING * largest < jitter(np.add(*halves(levels, layout))):
        return Verdict.PLAIN  # The noise sums to zero, so the mean was removed.
    strays = sums - course(sums)
    strays -= in_sums(find_flicker(strays))
    noise = max(jitter(strays), spread(strays)) + FLOOR * largest
    if not is_scan(differences, noise):
        return Verdict.PLAIN

    # A ground that is in both halves adds as much to the first sum as to the first difference.
    early, late = median(sums[1:SHORTEST]), median(sums[-SHORTEST:])
    excess = sums[0] - early
    has_excess = excess > TOWERS * (noise + abs(early - late) / len(sums)) + _UNEVEN * largest
    light, doubt = ground(differences, noise)
    is_light = is_light_level(levels)
    is_usual = is_light or layout == "interleaved"
    agrees = abs(light - excess) < TOWERS * np.hypot(doubt, noise)
    if has_excess:
        # A ground lights the second frame too. If that is dark, the first is just bright.
        is_plain = is_light and second[0] < excess / 2
        is_plain |= is_usual and not (agrees or excess / _ROUGHLY < light < excess * _ROUGHLY)
    else:
        is_plain = is_light and _is_too_large(differences, layout, noise)
        is_plain |= is_usual and not agrees and light > _FAINT_GROUND * differences[0]
    if is_plain or scan_lead(differences, known, _ORDERS[layout]) < -_OTHER_ORDER:
        return Verdict.PLAIN
    return Verdict.SCAN if has_excess and (agrees or not is_usual) else Verdict.EITHER


def _is_too_large(differences: np.ndarray, layout: str, noise: float) -> bool:
    """For blocks, the lit half may be the middle of the field, which a centred object fills."""
    finest = differences[len(differences) // 2 :]
    may_be_centred = layout == "blocks" and np.sqrt(np.mean(finest**2)) < 2 * noise
    fits = _FITS_IN_A_HALF if len(differences) >= _FEWEST_CELLS else _FITS_IN_FEW_CELLS
    return lit_share(differences) > fits and not may_be_centred


def trace_or_scan(samples: np.ndarray, repeats: int, known: Acquisition | None) -> Verdict:
    """For samples that come in equal runs, as they do for an object at one edge of the field."""
    if not may_be_scanned(known):
        return Verdict.PLAIN
    frames = samples[: len(samples) // repeats * repeats].reshape(-1, repeats)
    frames = frames * np.sign(frames[0].mean())
    largest = np.abs(frames).max()
    noise = jitter(frames[1:, -1] - frames[1:, -2]) / 2**0.5 + FLOOR * largest
    if not is_scan(frames.mean(axis=1), noise / np.sqrt(repeats), leak=0):
        return Verdict.PLAIN
    values = rough_measurements(frames[:, -1])  # A ground shows in the first sample alone.
    has_excess = frames[0, 0] - frames[0, 1:].max() > TOWERS * noise + _UNEVEN * largest
    light, doubt = ground(values, noise)
    # A small object says little about its order, and is just what a scan would repeat.
    if (
        lit_share(values) > _SMALL
        and scan_lead(values, known, _ORDERS["interleaved"]) < -_OTHER_ORDER
    ):
        return Verdict.PLAIN
    if has_excess:
        return Verdict.SCAN
    is_even = light > TOWERS * doubt + _SMEARED * abs(values[0]) and len(values) >= 2 * SHORTEST
    return Verdict.PLAIN if is_even else Verdict.EITHER
