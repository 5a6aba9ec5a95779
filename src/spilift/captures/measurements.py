"""From the detector's level for each frame to one corrected measurement for each pattern."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spilift.captures.capture import LARGEST_READING, Capture, Problem
from spilift.captures.decode.findings import describe, starts_with_dc
from spilift.captures.decode.pairs import from_pairs
from spilift.captures.decode.phases import from_phase_steps
from spilift.captures.decode.unpaired import from_differences, from_light_levels
from spilift.captures.likeness import by_clarity
from spilift.captures.profile import Profile
from spilift.captures.robust import filled
from spilift.errors import SpiliftError
from spilift.optics import Acquisition

_NOTABLE_DRIFT = 0.03
_MOST_LOST = 0.1
"""The share of readings that may be NaN or empty."""

Decoder = Callable[[np.ndarray, np.ndarray, str, Profile, Acquisition | None], Capture]
"""From readings, which of them are finite, the layout, the profile and the patterns."""

DECODERS: dict[str, Decoder] = {
    "differences": from_differences,
    "positive": from_light_levels,
    "interleaved": from_pairs,
    "blocks": from_pairs,
    "three-step": from_phase_steps,
    "four-step": from_phase_steps,
}
_LAYOUT_OF_ENCODING = {"pairs": "interleaved", "single": "positive"}


def layout_of(acquisition: Acquisition) -> str:
    """The layout of one reading for each of `acquisition.frames()`."""
    return _LAYOUT_OF_ENCODING.get(acquisition.encoding.name, acquisition.encoding.name)


def as_shown(acquisition: Acquisition, layout: str) -> Acquisition:
    """The patterns with the encoding that says what this layout's measurements still hold."""
    if layout in ("interleaved", "blocks"):
        return acquisition.shown_as("pairs")
    if layout.endswith("-step"):
        return acquisition.shown_as(layout)
    if layout == "positive" and (acquisition.is_ac[0] or acquisition.patterns.is_non_negative()):
        return acquisition.shown_as("single")
    return acquisition


def to_measurements(
    readings: np.ndarray, layout: str, profile: Profile, patterns: Acquisition | None = None
) -> Capture:
    """The capture of (frames,) or (C, frames) readings in a layout of `DECODERS`.

    `patterns` are those shown; without them, Hadamard rows that start with the all-on one. The
    layout "exact" is for the differences that we wrote ourselves, which need no correction.

    >>> to_measurements(np.array([4, 0, 3, 1]), "interleaved", Profile()).values
    array([4., 2.])
    """
    readings = np.asarray(readings, np.float64)
    if readings.ndim == 2:
        return _of_detectors(readings, layout, profile, patterns)
    finite = np.isfinite(readings)
    if len(readings) < 2 or not finite.any():
        raise SpiliftError("It holds fewer than two usable readings. Check the recording.")
    if not np.abs(readings[finite]).max() < LARGEST_READING:
        raise SpiliftError("Its values are too large. Check --dtype and the byte order.")
    usable = filled(readings)
    if layout == "exact":
        capture = Capture(usable, finite, "differences", readings)
    else:
        capture = DECODERS[layout](usable, finite, layout, profile, patterns)
        capture = _with_drift_noted(_unswapped(capture, patterns), profile)

    problems = list(capture.problems)
    if _is_flat(usable):
        message = "The signal is flat. Check the light, the detector's range and the trigger."
        problems = [Problem("flat", message, fatal=True)]
    if not finite.all():
        is_fatal = bool(1 - finite.mean() > _MOST_LOST)
        outcome = "Measure again." if is_fatal else "Those were left out."
        message = f"NaN, infinite or empty: {describe(np.flatnonzero(~finite))}. {outcome}"
        problems.append(Problem("nan", message, is_fatal))
    values = capture.values * capture.present
    return replace(capture, values=values, readings=readings, problems=tuple(problems))


def _of_detectors(
    readings: np.ndarray, layout: str, profile: Profile, patterns: Acquisition | None
) -> Capture:
    """Each is corrected alone. One that fails is left at 0, which a model reads as dead."""
    decoded: dict[int, Capture] = {}
    failures: dict[int, str] = {}
    for index in by_clarity(readings).tolist():
        try:
            decoded[index] = to_measurements(readings[index], layout, profile, patterns)
        except SpiliftError as error:
            failures[index] = str(error)
            continue
        if fatal := [problem.message for problem in decoded[index].problems if problem.fatal]:
            failures[index] = " ".join(fatal)
    if not decoded:
        raise SpiliftError(next(iter(failures.values())))
    sound = [index for index in decoded if index not in failures] or list(decoded)[:1]
    lead = decoded[sound[0]]
    values, noise = np.zeros((len(readings), len(lead.values))), np.full(len(readings), np.nan)
    present, problems = lead.present, list(lead.problems)
    for index in sound:
        one, name = decoded[index], f"Detector {index + 1}"
        if one.present.shape != present.shape or np.mean(present & ~one.present) > _MOST_LOST:
            failures[index] = "Too many of its readings are spoilt. Check its light and range."
            continue
        values[index], noise[index], present = (
            one.values,
            one.noise or np.nan,
            present & one.present,
        )
        told = {problem.kind for problem in lead.problems}
        news = (problem for problem in one.problems if problem.kind not in told)
        problems += [Problem(problem.kind, f"{name}: {problem.message}") for problem in news]
    if sound[0] not in failures:
        problems += [
            Problem("detector", f"Detector {index + 1} was left out. {reason}")
            for index, reason in sorted(failures.items())
        ]
    whole = replace(lead, values=values * present, present=present, readings=readings)
    return replace(whole, noise=noise, problems=tuple(problems), lead=sound[0])


def _is_flat(readings: np.ndarray) -> bool:
    """An even, empty field is not flat: its all-on frame stands out."""
    low, high = readings.min(), readings.max()
    return bool(high - low <= 1e-9 * max(high, -low))


def _unswapped(capture: Capture, patterns: Acquisition | None) -> Capture:
    """The all-on pattern gathers all the light, so no difference can be larger, nor it negative."""
    values = capture.values
    if len(values) < 2 or values[0] >= 0 or not starts_with_dc(patterns):
        return capture
    ac = values[1:] * capture.present[1:]
    if -values[0] <= max(0.9 * np.abs(ac).max(), 4 * ac.std()):
        return capture
    message = "The pairs are swapped, or the amplifier inverts. The sign was corrected."
    problems = (*capture.problems, Problem("swapped", message))
    return replace(capture, values=-values, problems=problems)


def _with_drift_noted(capture: Capture, profile: Profile) -> Capture:
    if capture.drift is None or abs(capture.drift) < _NOTABLE_DRIFT:
        return capture
    change = f"{'fell' if capture.drift > 0 else 'rose'} by {abs(capture.drift):.0%}"
    outcome = "corrected" if profile.corrects_drift else "not corrected"
    problem = Problem("drift", f"Drift: the light {change} over the run, {outcome}.")
    return replace(capture, problems=(*capture.problems, problem))
