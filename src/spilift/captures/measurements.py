"""From the detector's level for each frame to one corrected measurement for each pattern."""

from dataclasses import replace

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.findings import describe
from spilift.captures.layouts import detect_layout
from spilift.captures.pairs import from_pairs
from spilift.captures.profile import Profile
from spilift.captures.singles import from_differences, from_positives
from spilift.errors import SpiliftError

_NOTABLE_DRIFT = 0.03


def to_measurements(readings: np.ndarray, layout: str | None, profile: Profile) -> Capture:
    readings = np.asarray(readings, np.float64)
    finite = np.isfinite(readings)
    if len(readings) < 2 or not finite.any():
        raise SpiliftError("It holds fewer than two usable readings. Check the recording.")
    if not np.abs(readings[finite]).max() < 1e100:
        raise SpiliftError(
            "Its values are too large for readings. Check --dtype and the byte order."
        )
    filled = np.where(finite, readings, np.median(readings[finite]))
    layout = layout or detect_layout(filled)
    if layout in ("interleaved", "blocks"):
        capture = from_pairs(filled, finite, layout, profile)
    elif layout == "positive":
        capture = from_positives(filled, finite, profile)
    else:
        capture = from_differences(filled, finite)

    values, problems = capture.values * capture.present, list(capture.problems)
    if not finite.all():
        lost = describe(np.flatnonzero(~finite))
        problems.append(Problem("nan", f"NaN, infinite or empty: {lost}. Measure again.", True))
    if np.ptp(filled[len(filled) > 2 :]) <= 1e-9 * np.abs(filled).max():
        message = "The signal is flat. Check the light, the detector's range and the trigger."
        problems = [Problem("flat", message, True)]
    # The all-on pattern gathers all the light, so no difference can be larger, nor it negative.
    if -values[0] > 0.9 * np.abs(values[1:]).max(initial=0) and -values[0] > 6 * values[1:].std():
        values = -values
        message = "The pairs are swapped, or the amplifier inverts. The sign was corrected."
        problems.append(Problem("swapped", message))
    if capture.drift is not None and abs(capture.drift) >= _NOTABLE_DRIFT:
        problems.append(
            Problem(
                "drift",
                f"Drift: the light {'fell' if capture.drift > 0 else 'rose'} by "
                f"{abs(capture.drift):.0%} over the run. "
                f"It was {'' if profile.correct_drift else 'not '}corrected.",
            )
        )
    return replace(capture, values=values, readings=readings, problems=tuple(problems))
