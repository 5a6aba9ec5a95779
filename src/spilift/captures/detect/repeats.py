"""Telling captures that follow one another in one run, by the return of the all-on frame."""

import numpy as np

from spilift.captures.decode.findings import is_small, polarity_of
from spilift.captures.detect.candidates import CLEAR_SCAN, may_be_scan, scan_lead
from spilift.captures.detect.layouts import detect_layout
from spilift.captures.detect.mirroring import halves, mirrors, rough_measurements
from spilift.captures.detect.odds import log_likelihoods
from spilift.captures.detect.scans import cells, is_scan, may_be_scanned
from spilift.captures.profile import Profile
from spilift.captures.robust import filled, jitter, median, spread
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.sizes import LARGEST

MAX_FRAMES = 2 * LARGEST**2

# benchmarks/reading.py measures the mistakes and questions that these give.
_SHORTEST = 16
_USUAL_LENGTHS = tuple(2**power for power in range(7, 20))
_PARTS_SEEN = 64
_TALL, _TALLEST = 0.45, 0.8
"""Of a part's tallest reading: what its first must reach at 10 dB, and what it plainly does."""
_DIMMEST, _BRIGHT, _HALF = 0.12, 0.35, 0.5
"""Of the first all-on reading: later ones that are possible, striking and plain."""
_BRIGHTER, _DARK_SLACK = 1.2, 0.08
_OVER_THE_END, _FAR_OVER_THE_END, _OVER_A_SMALL_END = 2.2, 4.0, 12.0
"""How far a first reading stands above the RMS of the readings just before it."""
_END_SHARE, _FEWEST_AT_THE_END = 8, 4
_SURE_PARTS = 8
_PARTS_OF_A_SCAN = (2, 4)
_EARLY, _FINE = 64, 256
"""Any scene may have tall readings before the first, and only a small one after the second."""
_NOISIEST = 0.35
"""Of the readings' standard deviation: the noise at 10 dB."""
_NOISE_SIGMAS = 5.0
_LONGEST_WEIGHED = 2**15
_SEVERAL_PRICE, _CLEAR_ODDS = 3.0, 4.0
_FREEDOM = 0.6
"""In nats, and the last for each reading: what parts can gain just by being fitted apart."""


def detect_frames(
    run: np.ndarray, profile: Profile, known: Acquisition | None, expected: Acquisition | None
) -> int | None:
    """The readings in each capture, if the run clearly holds several."""
    if known is not None and (known.is_ac[0] or not known.is_balanced):
        return _by_count(run, profile, known)
    # A recording may have been stopped part-way through its last capture.
    lengths = sorted({*_divisors(len(run)), *_USUAL_LENGTHS})
    lengths = [n for n in lengths if _SHORTEST <= n <= min(len(run) // 2, MAX_FRAMES)]
    lengths = [n for n in lengths if _begin_tall(run[: 2 * n], n) and _begin_tall(run, n)]
    if not lengths:
        return None
    start = filled(run[: 2 * MAX_FRAMES])
    is_scanned = may_be_scanned(known) and is_scan(start, _noise_at_most(start))
    doubtful, twins = [], []
    for length in lengths:
        parts = _first_parts(run, length)
        if known is not None and profile.size is not None and len(run) > 2 * known.measurements:
            is_whole_set = length in (known.measurements, 2 * known.measurements)
            if is_whole_set or _leap(parts) > _OVER_THE_END:
                return length
            continue
        if not _start_dark(parts, profile, known):
            continue
        if is_scanned and _may_be_one_scan(parts, known, expected):
            twins.append(parts)
        elif _restart_plainly(parts):
            return length
        if len(run) <= _LONGEST_WEIGHED and len(run) % length == 0 and _stand_out(parts):
            doubtful.append(length)
    if doubtful and (likeliest := _likeliest(start, doubtful, is_scanned, profile.layout)):
        return likeliest
    for parts in twins:
        if _are_captures_of_a_scan(parts, len(run), profile, known):
            return parts.shape[1]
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
    """Whether each part's first reading is among its tallest, and by more than a fade makes it."""
    parts = _first_parts(run, length)
    heights, swings = _heights(parts), np.ptp(parts[:, :_SHORTEST], axis=1)
    first = heights[:, 0]
    if first.min() <= _DIMMEST * first[0] or swings.min() < _DIMMEST * swings[0]:
        return False
    return bool(np.all(first > _TALL * heights.max(axis=1)))


def _start_dark(parts: np.ndarray, profile: Profile, known: Acquisition | None) -> bool:
    """If they are interleaved pairs, whether each part's second frame is the all-off one."""
    on, off = parts[0, :2]
    if off < -_DARK_SLACK * on or off > _HALF * median(parts[0]):
        return True  # They are no such pairs, or the detector's dark level is not known.
    slack = _DARK_SLACK * (on - off) + _NOISE_SIGMAS * jitter(np.add(*halves(parts[0])))
    if np.all(parts[:, 1] - off < slack):
        return True
    try:
        return (profile.layout or detect_layout([parts[0]], known)) != "interleaved"
    except SpiliftError:
        return True


def _stand_out(parts: np.ndarray) -> bool:
    """Whether the later first readings are too tall for the fine patterns of a large object."""
    heights = _heights(parts)
    first = heights[:, 0]
    if first[1] < _TALLEST * first[0] and heights[0, :_SHORTEST].min() > _BRIGHT * first[0]:
        return False  # The readings of an object in the all-on corner just die away slowly.
    return bool(first.min() > _BRIGHT * first[0]) or _leap(parts) > _FAR_OVER_THE_END


def _leap(parts: np.ndarray) -> float:
    """How far the first readings stand above the RMS of those just before them."""
    heights = _heights(parts)
    ends = np.sqrt(
        np.mean(heights[:-1, -max(_FEWEST_AT_THE_END, parts.shape[1] // _END_SHARE) :] ** 2, axis=1)
    )
    return float(np.median(heights[1:, 0] / (ends + 1e-300)))


def _restart_plainly(parts: np.ndarray) -> bool:
    heights = _heights(parts)
    if not np.all(heights[:, 0] > _TALLEST * heights.max(axis=1)):
        return False
    is_long = parts.size > _LONGEST_WEIGHED
    if len(parts) >= _SURE_PARTS or (is_long and _leap(parts) > _OVER_THE_END):
        return True
    if parts.shape[1] < _EARLY:
        return False
    least_leap = _FAR_OVER_THE_END if parts.shape[1] < _FINE else _OVER_THE_END
    if is_small(rough_measurements(parts[0])):
        least_leap = _OVER_A_SMALL_END
    return _leap(parts) > least_leap and heights[:, 0].min() > _HALF * heights[0, 0]


def _noise_at_most(run: np.ndarray) -> float:
    return min(spread(cells(run)), _NOISIEST * run[1:].std())


def _likeliest(
    run: np.ndarray, lengths: list[int], is_scanned: bool, layout: str | None
) -> int | None:
    """A small object has many tall readings, and so has any scene among its first few dozen."""
    levels, scores = polarity_of(run) * run, {}
    for length in (len(run), *lengths):
        each = [log_likelihoods(part) for part in levels.reshape(-1, length)]
        shared = {name for name in each[0] if all(name in one for one in each)}
        shared = shared & {layout} or shared
        scores[length] = max(sum(one[name] for one in each) for name in shared)
        if len(each) > 1:
            # Each later all-on reading may have any size up to the largest.
            scores[length] -= _SEVERAL_PRICE + (len(each) - 1) * np.log(np.abs(run).max())
    best = max(lengths, key=lambda length: scores[length])
    lead = scores[best] - scores[len(run)]
    clear = _CLEAR_ODDS
    if len(run) // best in _PARTS_OF_A_SCAN:
        clear = np.inf if is_scanned else _CLEAR_ODDS + _FREEDOM * len(run)
    if lead > clear:
        return best
    if lead > -_CLEAR_ODDS:
        raise _unclear(len(run), best)
    return None


def _unclear(total: int, length: int) -> SpiliftError:
    return SpiliftError(
        f"It may hold {total // length} captures in a row, or one. Say which with --frames "
        f"{length} or --frames {total}."
    )


def _may_be_one_scan(
    parts: np.ndarray, known: Acquisition | None, expected: Acquisition | None
) -> bool:
    # No pattern of one capture gathers more light than its all-on one.
    noise = _NOISE_SIGMAS * jitter(parts[0])
    if np.any(np.abs(parts[1:, 0]) > _BRIGHTER * abs(parts[0, 0]) + noise):
        return False
    first = rough_measurements(parts[0])
    is_own = expected is not None and expected.rows is None and len(first) == expected.measurements
    return not (is_own and known is None) and may_be_scan(first, known)


def _are_captures_of_a_scan(
    parts: np.ndarray, total: int, profile: Profile, known: Acquisition | None
) -> bool:
    """Equal captures of a scan are, reading for reading, one scan that goes on."""
    first, heights = rough_measurements(parts[0]), _heights(parts)[:, 0]
    if known is not None and profile.size is not None:
        return len(first) == known.measurements
    if parts.shape[1].bit_count() != 1:
        return _restart_plainly(parts)
    # A scan of a small object repeats itself many times, and a dimmer repeat is a scan's own.
    if is_small(first) or heights.min() < _TALLEST * heights[0] or _leap(parts) < _OVER_THE_END:
        return False
    if len(parts) not in _PARTS_OF_A_SCAN:
        return True
    pixels = len(first) * len(parts)
    if round(pixels**0.5) ** 2 == pixels and scan_lead(first, known, ["natural"]) > CLEAR_SCAN:
        return False
    raise _unclear(total, parts.shape[1])
