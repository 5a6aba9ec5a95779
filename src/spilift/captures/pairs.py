"""Captures of complementary pairs.

The two halves of every pair share the same light, so their sum follows the lamp alone. That sum
shows drift, noise, dropouts and saturation, and lets most of them be corrected.
"""

import numpy as np
from numpy.polynomial.legendre import legvander

from spilift.captures.capture import Capture, Problem
from spilift.captures.findings import describe, fall
from spilift.captures.layouts import find_slip
from spilift.captures.profile import Profile
from spilift.captures.robust import fit_curve, jitter, median, quantile, running_median, trend
from spilift.errors import SpiliftError

_DROPOUT_DEPTH = 0.3
_ROUNDING = 1e-5


def from_pairs(
    readings: np.ndarray, finite: np.ndarray, layout: str, profile: Profile, dc_first: bool
) -> Capture:
    polarity = -1 if median(readings) < 0 else 1
    frames, aligned, problems = _pair_up(polarity * readings, layout)
    present = aligned & finite[frames].all(axis=0)
    halves = polarity * readings[frames]
    dark = _dark_level(halves) if dc_first else 0.0
    dark = dark if profile.dark is None else polarity * profile.dark
    halves = halves - dark
    sums = halves.sum(axis=0)
    if not median(sums) > 0:
        raise SpiliftError("No light is left above the dark level. Check --dark and --layout.")
    at_ceiling = halves == halves.max()
    noise = jitter(sums[present] if present.sum() > 2 else sums)
    usual = _usual_level(sums, suspect=at_ceiling.any(axis=0))
    tolerance = 3 * noise + _ROUNDING * usual

    clipped = at_ceiling & (sums < usual - tolerance)
    # The all-on frame is often the only one to saturate, and then it shares its level with none.
    all_on_alone = dc_first and clipped[:, 0].any() and sums[0] < (1 - _DROPOUT_DEPTH) * usual[0]
    if all_on_alone or (clipped.any() and at_ceiling.sum() >= 2):
        where = describe(np.sort(frames[clipped]))
        problems.append(Problem("saturation", f"Saturation at {where}. Restored from the pairs."))
        halves = np.where(clipped, usual - halves[::-1], halves)
        sums = halves.sum(axis=0)

    broken = present & (np.abs(sums - usual) > np.maximum(_DROPOUT_DEPTH * usual, 2 * tolerance))
    for kind, faulty in (("dropout", broken & (sums < usual)), ("spike", broken & (sums > usual))):
        if faulty.any():
            where = describe(np.sort(frames[:, faulty].ravel()))
            problems.append(Problem(kind, f"A {kind} at {where}. Those pairs were left out."))
    present &= ~broken

    light = _light_on_frames(np.where(present, sums, usual), layout, noise)
    if profile.correct_drift:
        halves = halves * (light[0, 0] / light)
    drift = fall(light.ravel() if layout == "blocks" else light[0])
    return Capture(
        halves[0] - halves[1],
        present,
        layout,
        readings,
        drift=drift,
        dark=polarity * dark,
        noise=noise,
        problems=tuple(problems),
    )


def _pair_up(levels: np.ndarray, layout: str) -> tuple[np.ndarray, np.ndarray, list[Problem]]:
    """The (2, M) positions of the halves, and which pairs come before any slip."""
    count = len(levels) // 2
    frames, aligned = np.arange(2 * count), np.ones(count, bool)
    if layout == "blocks":
        if len(levels) % 2:
            raise SpiliftError(
                f"Its {len(levels)} readings do not make two equal blocks: a frame has slipped. "
                "Check the trigger."
            )
        return frames.reshape(2, count), aligned, []
    problems = []
    if (slip := find_slip(levels)) is not None:
        aligned[slip:] = False
        message = f"A frame slipped near reading {2 * slip}, so later pairs are lost."
        problems.append(Problem("slip", f"{message} Check the trigger."))
    elif len(levels) % 2:
        problems.append(Problem("unpaired", "The last reading has no partner, and was left out."))
    return frames.reshape(count, 2).T, aligned, problems


def _dark_level(halves: np.ndarray) -> float:
    """The all-off frame, unless the first pair does not look like the DC one after all."""
    off, middle = halves[:, 0].min(), median(halves.ravel())
    sizes = np.abs(halves[0] - halves[1])
    is_dc = sizes[0] >= 0.9 * quantile(sizes, 0.99)
    return float(off) if is_dc and sizes[0] > 0.2 * middle and off < middle else 0.0


def _usual_level(sums: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """The pair sum that the lamp alone would give, bridging dropouts however long."""
    is_lit = sums > 0.25 * quantile(sums, 0.75)
    lit = np.flatnonzero(is_lit & ~suspect if (is_lit & ~suspect).mean() > 0.25 else is_lit)
    return np.interp(np.arange(len(sums)), lit, trend(sums[lit], block=32))


def _light_on_frames(sums: np.ndarray, layout: str, noise: float) -> np.ndarray:
    """The (2, M) relative light on each frame; level, unless it changes by more than noise."""
    slow = trend(sums, block=min(32, len(sums) // 4 or 1))
    if np.ptp(slow) < 2 * noise + _ROUNDING * slow.max():
        return np.ones((2, len(sums)))
    # A pair's halves lie a quarter of a pair before and after its middle.
    both = running_median(sums, reach=7) + np.outer([-0.25, 0.25], np.gradient(slow))
    if layout == "blocks":
        # The halves lie half a run apart, so one smooth curve is fitted through both.
        first, second = np.split(legvander(np.linspace(-1, 1, 2 * len(sums)), 3), 2)
        curve = fit_curve(first + second, sums)
        both = np.stack([first @ curve, second @ curve])
    return np.maximum(both, 0.02 * median(sums))
