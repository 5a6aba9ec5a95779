"""How likely a run of readings is under each layout: as pairs, light levels or differences."""

from collections.abc import Sequence

import numpy as np

from spilift.captures.decode.lamp import dimming_of_second_block, polynomials
from spilift.captures.detect.density import FLOOR, log_density
from spilift.captures.detect.mirroring import PAIRS, TOWERS, halves, is_light_level
from spilift.captures.robust import jitter, median

# In nats: how much less usual a bench or scene is for each of these.
_FADE_PRICE = 3.0
_SWAP_PRICE = 4.0
_NO_ALL_ON_PRICE = 12.0
_AC_PRICE, _AC_BLOCKS_PRICE = 1.5, 4.0
_CORNER_PRICE = 4.0
"""Differences share one sign only for an object in the corner where all patterns are on."""
_NOISE_PRICE, _TERM_PRICE = 2.0, 1.0
"""For fitting the noise of the sums, and each term of their curve."""

_DEEPEST_FADE = 0.35
_ALL_ON = 0.4
"""Of the largest measurement. At 10 dB, noise doubles some of a tiny object's."""
_USUAL_OFFSET = 0.03
"""Of the largest reading: the width of the Cauchy prior of a dark level."""
_LOWEST_DARK = 0.15
"""Of the all-on reading, below zero. Differences are levels with a dark level of -1."""
_SUMS_A_TERM = 4


def log_likelihoods(levels: np.ndarray, pairs: Sequence[str] = PAIRS) -> dict[str, float]:
    """By layout, in nats, each under its likeliest fade. Only these `pairs` are tried."""
    unit = np.abs(levels).max()
    levels = levels[: len(levels) // 2 * 2] / unit
    time = np.arange(len(levels)) / len(levels)
    scores = {"differences": _of_scene(levels)}
    layouts = list(pairs)
    if is_light_level(levels):
        layouts.append("positive")
        scores["differences"] -= _CORNER_PRICE
    fades = {layout: _fade(levels, layout) for layout in layouts}
    for layout, own in fades.items():
        tried = {1.0, own}
        if layout == "positive":
            # Pair sums show a fade better, even where they only happen to be steady.
            tried |= set(fades.values())
        scores[layout] = -np.inf
        for fade in tried:
            even = levels / fade**time
            score = _of_levels(even) if layout == "positive" else _of_pairs(*halves(even, layout))
            score -= np.log(fade) * time.sum() + (0 if fade == 1 else _FADE_PRICE)
            scores[layout] = max(scores[layout], score)
    if "blocks" in scores and "positive" not in scores:
        scores["blocks"] -= _AC_BLOCKS_PRICE
    return {layout: score - (len(levels) - 1) * np.log(unit) for layout, score in scores.items()}


def evened(levels: np.ndarray, layout: str) -> np.ndarray:
    """The readings without the steady fade that this layout would imply."""
    return levels / _fade(levels, layout) ** (np.arange(len(levels)) / len(levels))


def _fade(levels: np.ndarray, layout: str) -> float:
    """The light at the end of the run over that at its start; 1 where no lamp would do so."""
    if layout == "blocks":
        fade = dimming_of_second_block(*halves(levels, layout)) ** 2
    else:
        light = levels[1:] if layout == "positive" else np.add(*halves(levels))
        early, late = (part.mean() for part in np.array_split(light, 2))
        fade = (late / early) ** 2 if early > 0 and late > 0 else 1.0
    return float(fade) if _DEEPEST_FADE < fade < 1 / _DEEPEST_FADE else 1.0


def _of_scene(values: np.ndarray) -> float:
    price = _SWAP_PRICE if values[0] < 0 else 0.0
    if abs(values[0]) < _ALL_ON * np.abs(values).max():
        price += _NO_ALL_ON_PRICE
    return log_density(-values if values[0] < 0 else values) - price


def _of_offset(offset: float, doubt: float) -> float:
    """The prior probability of an offset that the readings give to within `doubt`."""
    width = np.hypot(_USUAL_OFFSET, doubt)
    return float(np.log(doubt * width / (offset**2 + width**2)))


def _of_levels(levels: np.ndarray) -> float:
    """Frames scatter about half the all-on light, or with a dark level about somewhat more."""
    late = levels[len(levels) // 2 :]
    doubt = (jitter(late) + FLOOR) / np.sqrt(len(late))
    dark = 2 * median(late) - levels[0]
    without_dark = _of_scene(levels - levels[0] / 2)
    if dark < -_LOWEST_DARK * levels[0] - TOWERS * doubt:
        return without_dark
    return max(without_dark, _of_scene(levels - median(late)) + _of_offset(dark, 2 * doubt))


def _of_pairs(first: np.ndarray, second: np.ndarray) -> float:
    """The sums are white noise about the all-on light, or about zero after AC coupling."""
    sums, count = (first + second) / 2**0.5, len(first)
    basis = polynomials(count)
    terms, of_sums = sums @ basis, -np.inf
    for used in range(1, min(len(terms), count // _SUMS_A_TERM) + 1):
        strays = sums - basis[:, :used] @ terms[:used]
        noise = np.hypot(np.sqrt(strays @ strays / (count - used)), FLOOR)
        score = -count * np.log(noise * np.sqrt(2 * np.pi)) - strays @ strays / 2 / noise**2
        doubt = noise / np.sqrt(count)
        score += max(_of_offset(second[0], doubt), _of_offset(sums.mean(), doubt) - _AC_PRICE)
        score += sum(
            _of_offset(term / np.sqrt(count), doubt) - _TERM_PRICE for term in terms[1:used]
        )
        of_sums = max(of_sums, score)
    return float(of_sums - _NOISE_PRICE + _of_scene((first - second) / 2**0.5))
