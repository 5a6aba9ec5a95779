"""Whether two runs of readings are the halves of pairs: where one rises, the other falls."""

import numpy as np

from spilift.captures.decode.findings import is_small, polarity_of
from spilift.captures.decode.flicker import find_flicker, in_sums
from spilift.captures.decode.lamp import dimming_of_second_block, slow_part
from spilift.captures.decode.pairs import is_ac_coupled
from spilift.captures.robust import jitter, median, running_median, spread, trend

# benchmarks/reading.py measures the mistakes and questions that these give.
PAIRS = ("interleaved", "blocks")
SHORTEST = 8
PAIRED = 0.8
"""The share of strong rises that an equal fall in the other half must meet."""
MISFIT = 0.25
"""Of a pair's difference: how far its sum may stray, besides noise."""
NOISE_SIGMAS = 3.5
TOWERS = 4.5
"""In standard deviations of the noise: how far one pair must stand out to count alone."""
SLIGHT = 0.05
"""Of the largest difference. The curve of a fade leaves smaller strays in noise-free sums."""
BRIGHTER_THAN_TWICE = 2.7
"""An all-on frame this many times the others' level shows pair sums that depend on the pattern."""
_STRONGEST = 32
_SHORT_RUN = 64
_QUIET_SUMS = 0.45
"""Of the differences' size. At 10 dB the sums of true pairs scatter by 0.3 of it."""
_SPIKY_SUMS = 0.6
"""The same where a few spikes count. Readings that are no pairs give about 1."""
_EVEN_NOISE = 1.6
"""The first sums may scatter so much more than the rest. A scene's first readings do far more."""
_SPIKE_EVERY = 128
_MIRRORS_ALL_ON = 0.7
_DARK = 0.1
"""Of a pair's sum: the level of an all-off frame."""
_EARLY_SUMS, _EARLY_FRAMES, _EARLY_SHARE = slice(1, 9), slice(1, 33), 16
_DROOP_SUMS = slice(1, 6)
_LOCAL_REACH, _OFFSET_BLOCK = 4, 256
_RISE_SIGMAS = 3.0
"""Beyond the largest rise that noise alone gives."""
_MOST_IF_LONE, _LONE_DARK = 0.5, 0.5
_CLEAR_SWING = 0.3
"""Of the frames' middle level: how far an all-on or all-off frame stands from it at least."""
_DARKEST_SHARE, _LEAST_MEAN, _BELOW_ZERO, _NOISE_BELOW_ZERO = 0.05, 0.1, 0.35, 0.3
"""Light levels have a mean above a tenth of their scatter, and all but the darkest twentieth lie
less far below zero than these shares of their mean and of their noise."""


def halves(levels: np.ndarray, layout: str = "interleaved") -> tuple[np.ndarray, np.ndarray]:
    half = len(levels) // 2
    if layout == "blocks":
        return levels[:half], levels[-half:]
    return levels[0 : 2 * half : 2], levels[1::2]


def levelled(levels: np.ndarray, layout: str) -> tuple[np.ndarray, np.ndarray]:
    """The halves under equal light. A fade dims the second block as much as it dims the sums."""
    first, second = halves(levels, layout)
    if layout == "blocks" and len(first) >= SHORTEST:
        return first, second / dimming_of_second_block(first, second)
    if layout == "interleaved" and droops(first, second):
        level = running_median(first + second, reach=2) / 2
        return first - level, second - level
    return first, second


def droops(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether pairs start with all-on and all-off, and AC coupling then pulls them to zero."""
    starts_lit = median((first + second)[_DROOP_SUMS]) > MISFIT * first[0] > abs(second[0])
    return len(first) >= SHORTEST and starts_lit and is_ac_coupled(first, second)


def course(sums: np.ndarray) -> np.ndarray:
    """What the lamp may have done. A curve through a few sums would also follow the scene."""
    return slow_part(sums) if len(sums) > _SHORT_RUN else trend(sums, len(sums) // 2 or 1)


def mirrors(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two runs of readings are the halves of pairs: where one rises, the other falls."""
    sums = first + second
    sums = sums - course(sums)
    if _rises_mirror(sums, first, second):
        return True
    lines = find_flicker(sums)
    return bool(lines) and _rises_mirror(sums - in_sums(lines), first, second)


def _rises_mirror(strays: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Only rises are looked at, since a dropout or saturation takes sums down."""
    differences, count = np.abs(first - second), len(strays)
    if not differences.any():
        return False
    if abs(second[0]) < _DARK * median(first + second) < MISFIT * first[0]:
        # Before a dark frame, an all-on frame may be saturated, or a quarter too bright.
        strays = np.r_[0, strays[1:]]
    share = float(np.linalg.norm(strays.clip(min=0)) * 2**0.5 / np.linalg.norm(differences))
    noise = max(jitter(strays), spread(strays))
    if count > _SHORT_RUN and share < _SPIKY_SUMS and noise < _QUIET_SUMS * jitter(first - second):
        return True
    if is_small(first - second):
        # Its readings take few sizes, so most of them may mirror by chance. Not all can.
        wild = np.count_nonzero(strays > NOISE_SIGMAS * noise + MISFIT * differences[0])
        if wild > count // _SPIKE_EVERY or share > _QUIET_SUMS:
            return False
    is_lone = has_lone_dark_frame(first, second)
    if share > _QUIET_SUMS:
        # In much noise, pairs show only by an all-on pair that towers over even, early sums.
        early = np.sqrt(np.mean(strays[: max(SHORTEST, count // _EARLY_SHARE)] ** 2))
        is_even = early < _EVEN_NOISE * noise and differences[0] > TOWERS * max(noise, early)
        if not is_even and not is_lone:
            return False
    if count > _SHORT_RUN:
        strays = strays - running_median(strays, _LOCAL_REACH)
    # Under a fade, all differences of blocks share an offset.
    differences = np.abs(first - second - trend(first - second, _OFFSET_BLOCK))
    brighter = np.maximum(first, second)
    at_ceiling = brighter >= brighter.max() - NOISE_SIGMAS * noise
    if np.count_nonzero(at_ceiling) > 1 or at_ceiling[0]:
        strays = np.where(at_ceiling & (strays < 0), 0, strays)
    rises = strays + differences
    strongest = np.argsort(rises)[-_STRONGEST:]
    # Noise alone stays below this, in any number of pairs.
    least = max((2 * np.sqrt(np.log(count)) + _RISE_SIGMAS) * noise, SLIGHT * differences.max())
    strongest = strongest[rises[strongest] > least]
    allowed = np.maximum(MISFIT * differences[strongest], NOISE_SIGMAS * noise)
    fits = np.abs(strays[strongest]) < allowed + MISFIT * SLIGHT * differences.max()
    return not len(fits) or bool(fits.mean() > (_MOST_IF_LONE if is_lone else PAIRED))


def rough_measurements(readings: np.ndarray) -> np.ndarray:
    """In a layout that is not known yet: good enough to tell an order or an object's size by."""
    for layout in PAIRS:
        if mirrors(*levelled(readings, layout)):
            return np.subtract(*levelled(readings, layout))
    if is_light_level(readings):
        return readings - median(readings[len(readings) // 2 :])
    return readings


def are_halves(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two channels hold the positive and the negative frames of the same pairs."""
    both = np.stack([first, second], axis=1).ravel()
    levels = polarity_of(both) * both
    if is_ac_coupled(first, second) or is_light_level(levels):
        first, second = halves(levels)
        if starts_on_and_off(first, second) and mirrors(first, second):
            return True
        return is_light_level(levels) and has_lone_dark_frame(first, second)
    return False


def is_light_level(readings: np.ndarray) -> bool:
    """Raw levels share one sign, but for noise; differences scatter about zero."""
    levels = polarity_of(readings) * readings
    darkest = np.sort(levels)[int(_DARKEST_SHARE * len(levels))]
    return bool(
        levels.mean() > _LEAST_MEAN * levels.std()
        and darkest > -_BELOW_ZERO * levels.mean() - _NOISE_BELOW_ZERO * _noise(levels)
    )


def _noise(levels: np.ndarray) -> float:
    return min(jitter(levels), levels.mean())


def starts_on_and_off(first: np.ndarray, second: np.ndarray) -> bool:
    """An all-on frame's partner must be the all-off one. Without one, sums must be quiet."""
    sums = first + second
    middle = median(sums[_EARLY_SUMS]) / 2
    rise, slack = first[0] - middle, 2 * jitter(sums)
    tallest = max(first.max(), second.max()) - middle
    if rise > max(_MIRRORS_ALL_ON * tallest - slack, _CLEAR_SWING * abs(middle)):
        is_dark = abs(second[0]) < 2 * _DARK * middle
        return bool(is_dark or middle - second[0] > _MIRRORS_ALL_ON * rise - slack)
    # Levels that change slowly, as an S-matrix's do, also have smooth sums.
    return jitter(sums) < _QUIET_SUMS * jitter(first - second) or -rise > _CLEAR_SWING * abs(middle)


def has_lone_dark_frame(first: np.ndarray, second: np.ndarray) -> bool:
    """Pairs that do not mirror, as a photon counter's, still show all-on and then all-off."""
    rest = np.concatenate([first[1:], second[1:]])
    middle = median(rest) - second[0]
    is_lone = rest.min() - second[0] > max(
        _CLEAR_SWING * middle, NOISE_SIGMAS * spread(first - second)
    )
    towers = first[0] - second[0] > BRIGHTER_THAN_TWICE * (median(first[_EARLY_FRAMES]) - second[0])
    is_lone |= towers and second[0] < rest.min()
    return bool(is_lone and first[0] > rest.max() and abs(second[0]) < _LONE_DARK * middle)
