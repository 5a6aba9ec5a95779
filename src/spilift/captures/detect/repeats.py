"""Telling captures that follow one another in one run, by the return of the all-on frame."""

import numpy as np

from spilift.captures.decode.findings import is_small
from spilift.captures.detect.candidates import CLEAR_SCAN, SCANS, may_be_scan, scan_lead
from spilift.captures.detect.layouts import detect_layout
from spilift.captures.detect.mirroring import halves, mirrors
from spilift.captures.profile import Profile
from spilift.captures.robust import filled, jitter
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.sizes import LARGEST

MAX_FRAMES = 2 * LARGEST**2
_SHORTEST = 16
_PARTS_SEEN = 64
_TALLEST = 0.8
"""Of a capture's tallest reading, which its first must reach."""
_DIMMEST = 0.15
"""Of the first capture's all-on reading, which each later one must reach."""
_OVER_THE_END = 2.2
"""A capture's first reading stands this far above the RMS of the readings just before it."""
_SURE_PARTS = 8
_FAR_OVER_THE_END = 4.0
_EARLY = 64
_SURE_RESTART = 15.0
"""In nats: the second part, taken alone, is a small object in an order that is no scan."""
_BRIGHTER = 1.2
_SLACK = 0.08
_NOISE_SIGMAS = 5.0


def detect_frames(
    run: np.ndarray, profile: Profile, known: Acquisition | None, expected: Acquisition | None
) -> int | None:
    """The readings in each capture, if the run clearly holds several."""
    if known is not None and (known.is_ac[0] or known.patterns.is_non_negative()):
        return _by_count(run, profile, known)
    # A recording may have been stopped part-way through its last capture.
    lengths = sorted({*_divisors(len(run)), *(2**power for power in range(7, 20))})
    for length in (n for n in lengths if _SHORTEST <= n <= min(len(run) // 2, MAX_FRAMES)):
        if not _begin_tall(run[: 2 * length], length) or not _begin_tall(run, length):
            continue
        parts = _first_parts(run, length)
        if _are_captures(parts, len(run), profile, known, expected):
            return length
    return None


def _divisors(count: int) -> list[int]:
    small = np.arange(1, int(count**0.5) + 1)
    small = small[count % small == 0]
    return sorted({*small.tolist(), *(count // small).tolist()})


def _first_parts(run: np.ndarray, length: int) -> np.ndarray:
    return filled(run[: min(_PARTS_SEEN, len(run) // length) * length]).reshape(-1, length)


def _by_count(run: np.ndarray, profile: Profile, known: Acquisition) -> int | None:
    """Without an all-on frame, only the number of patterns can tell."""
    count = known.measurements
    layout = profile.layout
    if layout is None and len(run) > count and mirrors(*halves(filled(run[: 2 * count]))):
        layout = "interleaved"
    length = 2 * count if layout in ("interleaved", "blocks", "four-step") else count
    is_sized = profile.size is not None or profile.patterns not in ("raster", "s-matrix")
    return length if is_sized and len(run) > length and len(run) % length == 0 else None


def _heights(parts: np.ndarray) -> np.ndarray:
    """Above the level that each capture ends at, with the sign that makes all-on positive."""
    heights = parts - parts[:, parts.shape[1] // 2 :].mean(axis=1, keepdims=True)
    return -heights if heights[0, 0] < 0 else heights


def _begin_tall(run: np.ndarray, length: int) -> bool:
    """Whether each part's first reading is its tallest, and a leap from the end of the last."""
    if abs(run[length] - run[length - 1]) < 0.02 * abs(run[0] - run[length - 1]):
        return False
    heights = _heights(_first_parts(run, length))
    first = heights[:, 0]
    return bool(
        np.all(first > _TALLEST * heights.max(axis=1)) and first.min() > _DIMMEST * first[0]
    )


def _are_captures(
    parts: np.ndarray,
    total: int,
    profile: Profile,
    known: Acquisition | None,
    expected: Acquisition | None,
) -> bool:
    heights, length = _heights(parts), parts.shape[1]
    ends = np.sqrt(np.mean(heights[:, -max(4, length // 8) :] ** 2, axis=1))
    leap = np.median(heights[1:, 0] / (ends[:-1] + 1e-300))
    if known is not None and profile.size is not None and total > 2 * known.measurements:
        return leap > _OVER_THE_END or length in (known.measurements, 2 * known.measurements)
    try:
        layout = profile.layout or detect_layout(list(parts[:3]), known)
    except SpiliftError:
        layout = "differences"
    first, second = heights[:2]
    if layout in ("interleaved", "blocks"):
        first, second = (np.subtract(*halves(part, layout)) for part in parts[:2])
    elif layout == "differences":
        first, second = parts[:2]
    if layout == "interleaved" and not _start_dark(parts):
        return False
    if layout == "interleaved" and _light_jumps(parts):
        return True
    # No pattern of one capture gathers more light than its all-on one.
    noise = _NOISE_SIGMAS * min(ends[0], jitter(parts[0]))
    is_brighter = np.abs(parts[1:, 0]) > _BRIGHTER * abs(parts[0, 0]) + noise
    if is_brighter.any():
        return True
    if is_small(first) and is_small(second) and scan_lead(second, None, SCANS) < -_SURE_RESTART:
        return True
    if len(parts) < _SURE_PARTS:
        if np.min(heights[:, 0] / heights[0, 0]) < 0.5 and leap < 2 * _FAR_OVER_THE_END:
            return False
        # A small object has more tall readings, and so has any scene among the first few dozen.
        is_early = (len(first) < _EARLY or is_small(first)) and len(parts) == 2
        if leap < (_FAR_OVER_THE_END if is_early else _OVER_THE_END):
            return False
        if is_early and (second[0] / first[0] < 0.5 or (is_small(first) and not is_small(second))):
            return False
    is_own = expected is not None and expected.rows is None and len(first) == expected.measurements
    if (is_own and known is None) or not _may_continue(first, second):
        return True
    if not may_be_scan(first, known):
        return True
    if known is not None and profile.size is not None:
        return len(first) == known.measurements
    # A scan of a small object repeats itself many times, and a dimmer repeat is a scan's own.
    if is_small(first) or second[0] / first[0] < _TALLEST:
        return False
    if total // length not in (2, 4):
        return True
    pixels = len(first) * total // length
    is_whole = round(pixels**0.5) ** 2 == pixels
    if is_whole and scan_lead(first, known, ["natural"]) > CLEAR_SCAN:
        return False
    raise SpiliftError(
        f"It may hold {total // length} captures in a row, or one. Say which with --frames "
        f"{length} or --frames {total}."
    )


def _start_dark(parts: np.ndarray) -> bool:
    """Whether the first pair of each part holds all its light in one half, as the first does."""
    lit = np.add(*halves(parts[0])) / 2
    if np.median(lit) - parts[0, 1] < 0.3 * abs(parts[0, 0] - parts[0, 1]) or parts[0, 1] < 0:
        return True  # The detector is AC coupled or inverts, so its dark level is not known.
    slack = _SLACK * abs(parts[0, 0] - parts[0, 1]) + _NOISE_SIGMAS * jitter(lit) * 2
    return bool(np.all(parts[:, 1] - parts[0, 1] < slack))


def _light_jumps(parts: np.ndarray) -> bool:
    """Whether the sums of interleaved pairs step where the second part begins."""
    before, after = (np.add(*halves(part)) for part in parts[:2])
    noise = max(jitter(before), jitter(after))
    step = abs(np.median(after[1:6]) - np.median(before[-5:]))
    return bool(step > _SLACK * abs(parts[0, 0] - parts[0, 1]) + _NOISE_SIGMAS * noise)


def _may_continue(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the second run of measurements can be the next part of one scan.

    In a scan, pattern L + k is pattern k times pattern L, where L is a power of two. So readings k
    and L + k differ by no more than readings 0 and L do.
    """
    if len(first).bit_count() != 1:
        return False
    gaps = (first - second) * np.sign(first[0])
    noise = min(jitter(gaps), jitter(first + second))
    return bool(np.abs(gaps).max() <= gaps[0] + _SLACK * abs(first[0]) + _NOISE_SIGMAS * noise)
