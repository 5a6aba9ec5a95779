"""From the detector's level for each frame to one corrected measurement for each pattern."""

from dataclasses import replace

import numpy as np

from spilift.captures.capture import LARGEST_READING, Capture, Problem
from spilift.captures.findings import describe
from spilift.captures.layouts import detect_layout
from spilift.captures.pairs import from_pairs
from spilift.captures.profile import Profile
from spilift.captures.robust import median
from spilift.captures.singles import from_differences, from_positives
from spilift.errors import SpiliftError
from spilift.optics import Acquisition

_NOTABLE_DRIFT = 0.03


def to_measurements(
    readings: np.ndarray,
    layout: str | None,
    profile: Profile,
    patterns: Acquisition | None = None,
) -> Capture:
    """`patterns` are those expected; without them, Hadamard rows that start with the DC one.

    The layout "exact" is for the differences that we wrote ourselves, which need no correction.
    """
    readings = np.asarray(readings, np.float64)
    finite = np.isfinite(readings)
    if len(readings) < 2 or not finite.any():
        raise SpiliftError("It holds fewer than two usable readings. Check the recording.")
    if not np.abs(readings[finite]).max() < LARGEST_READING:
        raise SpiliftError("Its values are too large. Check --dtype and the byte order.")
    filled = np.where(finite, readings, median(readings[finite]))
    filled[np.abs(filled) < 1 / LARGEST_READING] = 0
    if layout == "exact" or len(readings) < 8:
        capture = Capture(filled, finite, "differences", readings)
    else:
        capture = _corrected(filled, finite, layout, profile, patterns)

    problems = list(capture.problems)
    if np.ptp(filled[len(filled) > 2 :]) <= 1e-9 * np.abs(filled).max():
        message = "The signal is flat. Check the light, the detector's range and the trigger."
        problems = [Problem("flat", message, fatal=True)]
    if not finite.all():
        message = f"NaN, infinite or empty: {describe(np.flatnonzero(~finite))}. Measure again."
        problems.append(Problem("nan", message, fatal=True))
    values = capture.values * capture.present
    return replace(capture, values=values, readings=readings, problems=tuple(problems))


def _corrected(
    readings: np.ndarray,
    finite: np.ndarray,
    layout: str | None,
    profile: Profile,
    patterns: Acquisition | None,
) -> Capture:
    dc_first = patterns is None or not patterns.is_ac[0]
    # Only balanced patterns, as Hadamard rows are, give differences that scatter about zero.
    balanced = patterns is None or patterns.is_balanced
    if layout is None and (layout := detect_layout(readings)) == "positive" and not balanced:
        raise SpiliftError(
            "With these patterns, its readings may be differences or positive frames. Say which "
            "with --layout."
        )
    if layout in ("interleaved", "blocks"):
        capture = from_pairs(readings, finite, layout, profile, dc_first)
    elif layout == "differences":
        capture = from_differences(readings, finite, balanced)
    elif balanced:
        capture = from_positives(readings, finite, profile)
    elif dc_first:
        levels = readings - (profile.dark or 0)
        capture = Capture(2 * levels - levels[0], finite, "positive", readings)
    else:
        raise SpiliftError("Positive frames of these patterns need an all-on frame first. Add one.")

    values, problems = capture.values, list(capture.problems)
    rare, common = sorted(
        np.count_nonzero(readings == limit) / len(readings)
        for limit in (readings.min(), readings.max())
    )
    if common > max(0.2, 4 * rare) and median(readings) and len(readings) >= 32:
        message = "Saturation: many readings sit at one limit. Lower the gain or the light."
        problems.append(Problem("saturation", message, fatal=True))
    # The all-on pattern gathers all the light, so no difference can be larger, nor it negative.
    ac = values[1:] * capture.present[1:]
    if dc_first and -values[0] > max(0.9 * np.abs(ac).max(), 4 * ac.std()):
        values = -values
        message = "The pairs are swapped, or the amplifier inverts. The sign was corrected."
        problems.append(Problem("swapped", message))
    if capture.drift is not None and abs(capture.drift) >= _NOTABLE_DRIFT:
        change = f"{'fell' if capture.drift > 0 else 'rose'} by {abs(capture.drift):.0%}"
        outcome = "corrected" if profile.correct_drift else "not corrected"
        problems.append(Problem("drift", f"Drift: the light {change} over the run, {outcome}."))
    return replace(capture, values=values, problems=tuple(problems))
