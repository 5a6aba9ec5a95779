"""Telling how a run of readings is laid out, from the fact that a pair's halves mirror."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from spilift.captures.decode.findings import polarity_of
from spilift.captures.decode.flicker import find_flicker, in_sums
from spilift.captures.decode.lamp import dimming_of_second_block, slow_part
from spilift.captures.decode.pairs import is_ac_coupled
from spilift.captures.decode.slips import find_slip
from spilift.captures.detect.candidates import SCANS, may_be_scan, scan_lead
from spilift.captures.robust import filled, jitter, median, running_median, spread, trend
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.patterns import Fourier

# benchmarks/reading.py measures the mistakes and questions that these give.
SHORTEST = 8
_PAIRED = 0.8
"""The share of strong rises that an equal fall in the other half must meet."""
_STRONGEST = 32
_MISFIT = 0.25
"""Of a pair's difference: how far its sum may stray, besides noise."""
_NOISE_SIGMAS = 3.5
_QUIET_SUMS = 0.45
"""Of the differences' size. At 10 dB the sums of true pairs scatter by 0.3 of it."""
_SPIKY_SUMS = 0.6
"""The same where a few spikes count. Readings that are no pairs give about 1."""
_EVEN_NOISE, _TOWERS = 1.6, 4.5
_SLIGHT = 0.05
"""Of the largest difference. The curve of a fade leaves smaller strays in noise-free sums."""
_STEADY = 0.34
"""Of the all-on difference: how far the sums of two blocks may fall under a deep fade."""
_ALL = 0.93
_NEARLY_ALL, _FULL_READINGS = 0.6, 4
_STEADIER = 1.6
_SPIKE_EVERY = 128
_SHORT_RUN = 64
_MIRRORS_ALL_ON = 0.7
_LEAST_LEVEL = 0.2
"""Of the first reading. Frames get half its light, and 0.2 after a deep fade."""
_BRIGHTER_THAN_TWICE = 2.7
"""An all-on frame this many times the others' level shows pair sums that depend on the pattern."""
_ROUNDING = 1e-6
_SURE_SCAN = 25.0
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
    if (known is None or is_fourier) and (steps := _phase_steps(levels, is_fourier)):
        return steps
    fitting = [
        layout
        for layout in ("interleaved", "blocks")
        if mirrors(*_levelled(levels, layout))
        and _starts_on_and_off(*_levelled(levels, layout))
        and (layout == "interleaved" or _keep_their_light(*halves(levels, layout)))
    ]
    if len(fitting) == 2:
        fitting = [_steadier(levels)]
    if fitting:
        return _unless_twin(levels, fitting[0], known)
    if not is_light_level(levels):
        return "differences"
    if _has_slipped(levels):
        if is_small(levels - levels.mean()) and np.mean(levels < 0.25 * levels.max()) > 0.1:
            raise _unclear("positive", "interleaved")
        return "interleaved"
    if has_dc and (layout := _by_lone_dark_frame(levels)):
        return layout
    if not has_dc:
        return "positive"
    if known is not None and not known.is_balanced:
        raise _unclear("positive", "differences")
    return _unpaired(levels)


def halves(levels: np.ndarray, layout: str = "interleaved") -> tuple[np.ndarray, np.ndarray]:
    half = len(levels) // 2
    if layout == "blocks":
        return levels[:half], levels[-half:]
    return levels[0 : 2 * half : 2], levels[1::2]


def _levelled(levels: np.ndarray, layout: str) -> tuple[np.ndarray, np.ndarray]:
    """The halves under equal light. A fade dims the second block as much as it dims the sums."""
    first, second = halves(levels, layout)
    if layout == "blocks" and len(first) >= SHORTEST:
        return first, second / dimming_of_second_block(first, second)
    if layout == "interleaved" and _droops(first, second):
        level = running_median(first + second, reach=2) / 2
        return first - level, second - level
    return first, second


def _droops(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether pairs start with all-on and all-off, and AC coupling then pulls them to zero."""
    starts_lit = median((first + second)[1:6]) > _MISFIT * first[0] > abs(second[0])
    return len(first) >= SHORTEST and starts_lit and is_ac_coupled(first, second)


def _steadier(levels: np.ndarray) -> str:
    """A small object can mirror both ways. Its background shows in the wrong layout's sums."""
    strays = {}
    for layout in ("interleaved", "blocks"):
        sums = np.add(*_levelled(levels, layout))
        strays[layout] = np.abs(sums - _course(sums)).max() + _ROUNDING * np.abs(levels).max()
    best, other = sorted(strays, key=lambda layout: strays[layout])
    if strays[other] < _STEADIER * strays[best] + _SLIGHT / 2 * np.ptp(levels):
        raise _unclear("interleaved", "blocks")
    return best


def _course(sums: np.ndarray) -> np.ndarray:
    """What the lamp may have done. A curve through a few sums would also follow the scene."""
    return slow_part(sums) if len(sums) > _SHORT_RUN else trend(sums, len(sums) // 2 or 1)


def _keep_their_light(first: np.ndarray, second: np.ndarray) -> bool:
    """Two blocks sum to a steady level. So do a corner's differences, but to one that dies away."""
    sums = (first + second)[1:]
    early, late = median(sums[:SHORTEST]), median(sums[len(sums) // 2 :])
    return abs(early - late) < _STEADY * abs(first[0] - second[0])


def is_small(values: np.ndarray) -> bool:
    """Whether (M,) measurements are those of a small object: many reach the all-on one."""
    return np.count_nonzero(np.abs(values) > _NEARLY_ALL * abs(values[0])) >= _FULL_READINGS


def mirrors(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two runs of readings are the halves of pairs: where one rises, the other falls."""
    sums = first + second
    sums = sums - _course(sums)
    if _rises_mirror(sums, first, second):
        return True
    lines = find_flicker(sums)
    return bool(lines) and _rises_mirror(sums - in_sums(lines), first, second)


def _rises_mirror(strays: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Only rises are looked at, since a dropout or saturation takes sums down."""
    differences, count = np.abs(first - second), len(strays)
    if not differences.any():
        return False
    share = float(np.linalg.norm(strays.clip(min=0)) * 2**0.5 / np.linalg.norm(differences))
    noise = max(jitter(strays), spread(strays))
    if count > _SHORT_RUN and share < _SPIKY_SUMS and noise < _QUIET_SUMS * jitter(first - second):
        return True
    if is_small(first - second):
        # Its readings take few sizes, so most of them may mirror by chance. Not all can.
        wild = np.count_nonzero(strays > _NOISE_SIGMAS * noise + _MISFIT * differences[0])
        if wild > count // _SPIKE_EVERY or share > _QUIET_SUMS:
            return False
    is_lone = _has_lone_dark_frame(first, second)
    if share > _QUIET_SUMS:
        # In much noise, pairs show only by an all-on pair that towers over even, early sums.
        early = np.sqrt(np.mean(strays[: max(SHORTEST, count // 16)] ** 2))
        is_even = early < _EVEN_NOISE * noise and differences[0] > _TOWERS * max(noise, early)
        if not is_even and not is_lone:
            return False
    if count > _SHORT_RUN:
        strays = strays - running_median(strays, reach=4)
    # Under a fade, all differences of blocks share an offset.
    differences = np.abs(first - second - trend(first - second, block=256))
    brighter = np.maximum(first, second)
    is_clipped = (brighter == brighter.max()) & (strays < 0)
    if np.count_nonzero(brighter == brighter.max()) > 1 or is_clipped[0]:
        strays = np.where(is_clipped, 0, strays)
    rises = strays + differences
    strongest = np.argsort(rises)[-_STRONGEST:]
    # Noise alone stays below this, in any number of pairs.
    least = max((2 * np.sqrt(np.log(count)) + 3) * noise, _SLIGHT * differences.max())
    strongest = strongest[rises[strongest] > least]
    allowed = np.maximum(_MISFIT * differences[strongest], _NOISE_SIGMAS * noise)
    fits = np.abs(strays[strongest]) < allowed + _SLIGHT / 4 * differences.max()
    return not len(fits) or bool(fits.mean() > (0.5 if is_lone else _PAIRED))


def are_halves(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two channels hold the positive and the negative frames of the same pairs."""
    both = np.stack([first, second], axis=1).ravel()
    levels = polarity_of(both) * both
    if is_ac_coupled(first, second) or is_light_level(levels):
        first, second = halves(levels)
        if _starts_on_and_off(first, second) and mirrors(first, second):
            return True
        return is_light_level(levels) and _has_lone_dark_frame(first, second)
    return False


def is_light_level(readings: np.ndarray) -> bool:
    """Raw levels share one sign, but for noise; differences scatter about zero."""
    levels = polarity_of(readings) * readings
    darkest = np.sort(levels)[len(levels) // 20]
    return bool(
        levels.mean() > 0.1 * levels.std()
        and darkest > -0.35 * levels.mean() - 0.3 * _noise(levels)
    )


def _noise(levels: np.ndarray) -> float:
    return min(jitter(levels), levels.mean())


def _starts_on_and_off(first: np.ndarray, second: np.ndarray) -> bool:
    """An all-on frame's partner must be the all-off one. Without one, sums must be quiet."""
    sums = first + second
    middle = median(sums[1:9]) / 2
    rise, slack = first[0] - middle, 2 * jitter(sums)
    tallest = max(first.max(), second.max()) - middle
    if rise > max(_MIRRORS_ALL_ON * tallest - slack, 0.3 * abs(middle)):
        return bool(middle - second[0] > _MIRRORS_ALL_ON * rise - slack)
    # Levels that change slowly, as an S-matrix's do, also have smooth sums.
    return jitter(sums) < _QUIET_SUMS * jitter(first - second) or -rise > 0.3 * abs(middle)


def _unless_twin(levels: np.ndarray, layout: str, known: Acquisition | None) -> str:
    """Pairs, unless single readings of an object in one half of the field would look the same."""
    if layout == "interleaved" and _droops(*halves(levels)):
        return layout
    first, second = _levelled(levels, layout)
    sums, differences = first + second, first - second
    noise = jitter(sums) + _ROUNDING * np.abs(levels).max()
    # A background, which is in both halves of the field, shows only in the first sum.
    slope = abs(median(sums[1:5]) - median(sums[-4:])) / len(sums)
    has_background = sums[0] - median(sums[1:6]) > (
        _NOISE_SIGMAS + 1
    ) * noise + 5 * slope + _SLIGHT / 2 * abs(differences[0])
    is_light = not is_ac_coupled(*halves(levels, layout)) and is_light_level(levels)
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
    if not may_be_scan(differences, known, SCANS if is_small(differences) else _TWINS[layout]):
        return layout
    if not is_light and has_background:
        return "differences"
    raise _unclear(layout, "positive" if is_light else "differences")


def _has_slipped(levels: np.ndarray) -> bool:
    """A slip near the start leaves nearly all pairs one frame late, and a later one leaves some."""
    first, second = halves(levels)
    if mirrors(*halves(levels[1:])) or _starts_on_and_off(first, second):
        return find_slip(levels) is not None
    return False


def _has_lone_dark_frame(first: np.ndarray, second: np.ndarray) -> bool:
    """Pairs that do not mirror, as a photon counter's, still show all-on and then all-off."""
    rest = np.concatenate([first[1:], second[1:]])
    middle = median(rest) - second[0]
    is_lone = rest.min() - second[0] > max(0.3 * middle, _NOISE_SIGMAS * spread(first - second))
    towers = first[0] - second[0] > _BRIGHTER_THAN_TWICE * (median(first[1:33]) - second[0])
    is_lone |= towers and second[0] < rest.min()
    return bool(is_lone and first[0] > rest.max() and abs(second[0]) < 0.5 * middle)


def _by_lone_dark_frame(levels: np.ndarray) -> str | None:
    for layout in ("interleaved", "blocks"):
        first, second = halves(levels, layout)
        if _has_lone_dark_frame(first, second):
            if first[0] - second[0] > _BRIGHTER_THAN_TWICE * (median(levels) - second[0]):
                return layout
            # One bright half of the field gives a positive frame that is just as dark.
            raise _unclear(layout, "positive")
    return None


def _unpaired(levels: np.ndarray) -> str:
    """Frames keep half the all-on light. A corner's differences share a sign, but die away."""
    early, late = np.array_split(levels[1:], 2)
    if late.mean() < _LEAST_LEVEL * levels[0] * 0.75:
        return "differences"
    if late.mean() > max(_LEAST_LEVEL * levels[0], 0.55 * early.mean()):
        return "positive"
    raise _unclear("differences", "positive")


def _phase_steps(levels: np.ndarray, is_fourier: bool) -> str | None:
    """The frames of one frequency add up to the same light, and those of DC have known shares."""
    if not is_light_level(levels):
        return None
    for name, steps in (("four-step", 4), ("three-step", 3)):
        groups = levels[: len(levels) // steps * steps].reshape(-1, steps)
        if len(groups) < SHORTEST or len(levels) % steps:
            continue
        swings = groups - groups.mean(axis=1, keepdims=True)
        dc = swings[0, 0] * np.cos(2 * np.pi * np.arange(steps) / steps)
        starts_with_dc = np.abs(swings[0] - dc).max() < 0.1 * abs(swings[0, 0])
        if steps == 4:
            steady = mirrors(groups[:, :2].ravel(), groups[:, 2:].ravel())
            steady &= not mirrors(*halves(levels))
        else:
            sums = groups.sum(axis=1)
            strongest = np.argsort(np.abs(swings).max(axis=1))[-SHORTEST:]
            misfit = np.abs(sums - slow_part(sums))[strongest]
            allowed = _MISFIT * np.abs(swings[strongest]).max(axis=1) + _NOISE_SIGMAS * jitter(sums)
            steady = bool((misfit < allowed).mean() > _PAIRED)
        if steady and (is_fourier or (starts_with_dc and _fill_the_phases(swings))):
            is_scan = not is_fourier and scan_lead(levels - levels.mean(), None, SCANS) > _SURE_SCAN
            return None if is_scan else name
    return None


def _fill_the_phases(swings: np.ndarray) -> bool:
    """Whether some frequencies stand out, and in both phases: a symmetric scan has only one."""
    sizes = np.abs(swings[1:]).max(axis=1)
    imaginary = np.abs(swings[1:, 1] - swings[1:, -1])
    return bool(sizes.max() > 4 * median(sizes) and imaginary.max() > 0.2 * sizes.max())
