"""Captures of complementary pairs.

On most benches the two halves of a pair share the same light, so their sum follows the lamp alone.
That sum shows drift, flicker, noise, dropouts and saturation, and lets most of them be corrected.
Two kinds of bench give sums that say less, and keep their plain differences: an AC-coupled
detector, and one whose sums depend on the pattern, as a photon counter behind a fibre does.
"""

from dataclasses import replace

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.decode.findings import (
    MOST_SATURATED,
    SATURATED,
    describe,
    fall,
    polarity_of,
    starts_with_dc,
)
from spilift.captures.decode.flicker import Line, find_flicker, in_sums, without_flicker
from spilift.captures.decode.lamp import (
    dimming_of_second_block,
    light_on_frames,
    light_under_uneven_sums,
    slow_part,
    usual_sums,
)
from spilift.captures.decode.slips import find_slip
from spilift.captures.profile import Profile
from spilift.captures.robust import jitter, median, quantile, spread
from spilift.errors import SpiliftError
from spilift.optics import Acquisition

_ROUNDING = 1e-5
_FAULT_DEPTH = 0.3
"""A pair is broken if its sum is this far off, and also beyond the noise."""
_FAULT_SIGMAS = 6.0
_CLIPPED_SIGMAS = 3.0
_AC_LEVEL = 0.2
"""Pairs sum to the all-on difference, or to 0.4 of it after a deep fade. AC coupling gives 0."""
_UNEVEN_RISE = 0.1
_UNEVEN_SHARE = 0.01
_FEWEST_UNEVEN = 4
"""Sums depend on the pattern if this share of them, and this many, rise by that much."""
_CLEAR_DRIFT = 0.15
"""The least change of the lamp that can be told from uneven sums."""
_FEWEST_PAIRS = 4
"""Fewer sums show nothing."""
_SHORT_RUN = 64
_DIMMEST = 0.02


def is_ac_coupled(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the sums lie about zero, at once or after the coupling's droop."""
    if not np.minimum(first, second).min() < 0 < np.maximum(first, second).max():
        return False
    sums = first + second
    level = min(abs(sums.mean()), abs(median(sums[len(sums) // 2 :])))
    return bool(level < _AC_LEVEL * abs(first[0] - second[0]))


def from_pairs(
    readings: np.ndarray,
    finite: np.ndarray,
    layout: str,
    profile: Profile,
    patterns: Acquisition | None,
) -> Capture:
    dc_first = starts_with_dc(patterns)
    frames, aligned, problems = _pair_up(readings, layout)
    present = aligned & finite[frames].all(axis=0)
    halves = readings[frames]
    plain = Capture(halves[0] - halves[1], present, layout, readings, problems=problems)
    if len(present) < _FEWEST_PAIRS or readings.min() == readings.max():
        return plain
    if profile.dark is None and is_ac_coupled(*halves):
        return _from_ac_coupled(plain, halves.sum(axis=0))

    polarity = polarity_of(readings - (profile.dark or 0))
    dark = profile.dark
    if dark is None:
        dark = polarity * _dark_level(polarity * halves) if dc_first else 0.0
    halves = polarity * (halves - dark)
    sums = halves.sum(axis=0)
    if not median(sums) > 0:
        raise SpiliftError("No light is left above the dark level. Check --dark and --layout.")
    plain = replace(plain, values=halves[0] - halves[1], dark=dark)
    usual = usual_sums(sums, suspect=(halves == halves.max()).any(axis=0))
    strays = np.where(present, sums - usual, 0)
    # The rounding of a noise-free capture follows its scene, which may be periodic.
    lines = find_flicker(strays) if np.abs(strays).max() > _ROUNDING * usual.max() else []
    if lines:
        # A slow ripple has bent the lamp's curve, and that the ripple's fit, so both are redone.
        level = light_on_frames(sums - in_sums(lines), "interleaved", sums.std()).sum(axis=0)
        lines = find_flicker(np.where(present, sums - level, 0)) or lines
        usual = usual_sums(sums - in_sums(lines), suspect=~present)
    if _are_uneven(sums - in_sums(lines), plain):
        return _from_uneven(plain, sums, profile)
    return _from_steady(plain, halves, frames, usual, lines, profile, dc_first)


def _pair_up(
    readings: np.ndarray, layout: str
) -> tuple[np.ndarray, np.ndarray, tuple[Problem, ...]]:
    """The (2, M) positions of the halves, and which pairs come before any slip."""
    count = len(readings) // 2
    frames, aligned = np.arange(2 * count), np.ones(count, bool)
    if layout == "blocks":
        if len(readings) % 2:
            raise SpiliftError(
                f"Its {len(readings)} readings do not make two equal blocks: a frame has slipped. "
                "Check the trigger."
            )
        return frames.reshape(2, count), aligned, ()
    problems: tuple[Problem, ...] = ()
    if (slip := find_slip(readings)) is not None:
        aligned[slip:] = False
        message = f"A frame slipped near reading {2 * slip}, so later pairs are lost."
        problems = (Problem("slip", f"{message} Check the trigger."),)
    elif len(readings) % 2:
        problems = (Problem("unpaired", "The last reading has no partner, and was left out."),)
    return frames.reshape(count, 2).T, aligned, problems


def _dark_level(halves: np.ndarray) -> float:
    """The all-off frame, unless the first pair does not look like the DC one after all."""
    off, middle = halves[:, 0].min(), halves.mean()
    sizes = np.abs(halves[0] - halves[1])
    is_dc = sizes[0] >= 0.9 * quantile(sizes, 0.99)
    return float(off) if is_dc and sizes[0] > 0.2 * middle and off < middle else 0.0


def _noise(sums: np.ndarray, present: np.ndarray) -> float:
    """Of one sum, and so of one difference."""
    if np.count_nonzero(present) > 2:
        sums = sums[present]
    if len(sums) >= _SHORT_RUN:
        return jitter(sums)
    # A median of a few steps is often half the truth, and would make faults of ordinary pairs.
    return max(jitter(sums), spread(sums - slow_part(sums)))


def _flicker_problem(lines: list[Line], layout: str) -> tuple[Problem, ...]:
    if not lines:
        return ()
    frames = (2 if layout == "interleaved" else 1) / lines[0].frequency
    message = (
        f"Flicker: the light ripples every {frames:.1f} frames, as mains lighting does. Its "
        "ripple was subtracted; shield the detector from room light."
    )
    return (Problem("flicker", message),)


def _from_ac_coupled(plain: Capture, sums: np.ndarray) -> Capture:
    """The level that a fade would scale is lost, so only ripples are taken out."""
    lines = find_flicker(sums - slow_part(sums))
    return replace(
        plain,
        values=without_flicker(plain.values, lines, plain.layout),
        noise=_noise(sums - in_sums(lines), plain.present),
        problems=plain.problems + _flicker_problem(lines, plain.layout),
    )


def _are_uneven(sums: np.ndarray, plain: Capture) -> bool:
    """Whether many sums stand above their neighbours. Faults lower sums, or lift only a few."""
    count = len(sums)
    if count < 4 * _FEWEST_UNEVEN or not plain.present.all():
        return False
    if sums.max() < (1 + _UNEVEN_RISE) * sums.min():
        return False
    # The differences hold the same noise as the sums, and none of their unevenness.
    noise = min(_noise(sums, plain.present), spread(plain.values))
    if count < _SHORT_RUN:
        noise = max(noise, quantile(np.abs(np.diff(sums)), 0.25))
    padded = np.pad(sums, 2, "reflect")
    lows = np.minimum(padded[:-1], padded[1:])
    before, after = lows[:-3], lows[3:]
    neighbours = np.maximum(before, after)
    margin = np.maximum(_UNEVEN_RISE * neighbours, (_FAULT_SIGMAS + 1) * noise)
    risen = (sums - neighbours > margin) & (neighbours > _FAULT_DEPTH * sums)
    return bool(risen.sum() >= max(_FEWEST_UNEVEN, _UNEVEN_SHARE * min(count, 512)))


def _from_uneven(plain: Capture, sums: np.ndarray, profile: Profile) -> Capture:
    light = light_under_uneven_sums(sums)[0]
    message = "The pair sums depend on the pattern, so no pair was corrected by its own sum."
    problems = [*plain.problems, Problem("uneven", message)]
    dark = sums < _FAULT_DEPTH * 2 * light
    if dark.any():
        message = f"A dropout at {describe(np.flatnonzero(dark), 'pairs')}. Those were left out."
        problems.append(Problem("dropout", message))
    values, drift = plain.values, None
    if plain.layout == "interleaved" and light.min() > 0 and abs(fall(light)) > _CLEAR_DRIFT:
        drift = fall(light)
        if profile.corrects_drift:
            values = values * light[0] / light
    present = plain.present & ~dark
    return replace(plain, values=values, present=present, drift=drift, problems=tuple(problems))


def _from_steady(
    plain: Capture,
    halves: np.ndarray,
    frames: np.ndarray,
    usual: np.ndarray,
    lines: list[Line],
    profile: Profile,
    dc_first: bool,
) -> Capture:
    ripple, problems = in_sums(lines), list(plain.problems)
    if plain.layout == "blocks":
        # Under a fade the second block is dimmer, so a share of each difference is in its sum.
        ratio = dimming_of_second_block(*halves)
        leak = (halves[0] - halves[1] / ratio) * (1 - ratio) / 2
        usual = usual_sums(halves.sum(axis=0) - ripple - leak, suspect=~plain.present)
        ripple = ripple + leak
    noise = _noise(halves.sum(axis=0) - ripple, plain.present)
    doubt = noise + _ROUNDING * usual.max()

    clipped = _clipped(halves, usual + ripple, doubt, dc_first)
    if clipped.any():
        where = describe(np.sort(frames[clipped]))
        problems.append(Problem("saturation", f"Saturation at {where}. Restored from the pairs."))
        if np.mean(halves == halves.max()) > MOST_SATURATED:
            problems.append(SATURATED)
        halves = np.where(clipped, usual + ripple - halves[::-1], halves)

    sums = halves.sum(axis=0) - ripple
    off = np.abs(sums - usual)
    broken = plain.present & (off > np.maximum(_FAULT_DEPTH * usual, _FAULT_SIGMAS * doubt))
    if dc_first and sums[0] > usual[0]:
        broken[0] = False  # An all-on frame scatters less light than any pattern does.
    if broken.any():
        problems += _faults(frames, broken & (sums < usual), broken & (sums > usual))
    present = plain.present & ~broken

    # A pair that is only somewhat off keeps its difference, but says nothing about the lamp.
    lone = off > _FAULT_SIGMAS * doubt
    if lone.any():
        lone &= off > _FAULT_SIGMAS * spread(sums - usual)
    light = light_on_frames(np.where(present & ~lone, sums, usual), plain.layout, doubt)
    light = np.maximum(light, _DIMMEST * median(usual))
    if profile.corrects_drift:
        halves = halves * (light[0, 0] / light)
    values = halves[0] - halves[1]
    if lines:
        gain = light[0, 0] / light.mean(axis=0) if profile.corrects_drift else 1.0
        values = without_flicker(values / gain, lines, plain.layout) * gain
    return replace(
        plain,
        values=values,
        present=present,
        drift=fall(light.ravel() if plain.layout == "blocks" else light[0]),
        noise=noise,
        problems=(*problems, *_flicker_problem(lines, plain.layout)),
    )


def _faults(frames: np.ndarray, dropped: np.ndarray, spiked: np.ndarray) -> list[Problem]:
    problems = []
    for kind, faulty in (("dropout", dropped), ("spike", spiked)):
        if faulty.any():
            where = describe(np.sort(frames[:, faulty].ravel()))
            problems.append(Problem(kind, f"A {kind} at {where}. Those pairs were left out."))
    return problems


def _clipped(halves: np.ndarray, usual: np.ndarray, noise: float, dc_first: bool) -> np.ndarray:
    """(2, M) booleans: the halves at the ceiling whose pairs lack light."""
    sums, at_ceiling = halves.sum(axis=0), halves == halves.max()
    clipped = at_ceiling & (sums < usual - _CLIPPED_SIGMAS * noise)
    if np.count_nonzero(at_ceiling) >= 2 or not clipped.any():
        return clipped
    # The all-on frame is often the only one to saturate, and then it shares its level with none.
    lack = usual[0] - sums[0]
    if (
        dc_first
        and clipped[:, 0].any()
        and lack > max(_FAULT_DEPTH * usual[0], _FAULT_SIGMAS * noise)
    ):
        return clipped
    return np.zeros_like(clipped)
