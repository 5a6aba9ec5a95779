"""The built-in patterns that a capture may hold, ranked by their evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from spilift.captures.capture import Capture
from spilift.captures.detect.plausibility import SKIPPED, evidence
from spilift.captures.detect.scans import SCANS, may_be_scanned
from spilift.captures.patterns import named_patterns
from spilift.errors import SpiliftError
from spilift.optics import FAMILIES, FIXED_ORDERS, Acquisition
from spilift.optics.patterns.hadamard import Hadamard, basis_length
from spilift.optics.sizes import Size, size_text

QUICK, THOROUGH = 256, 1024
"""How many readings are looked at: first, and where that leaves doubt."""
FEWEST = 12
WITHOUT_ALL_ON = tuple(name for name, family in FAMILIES.items() if family.encoding == "single")
WITH_ALL_ON = tuple(name for name in FAMILIES if name not in WITHOUT_ALL_ON)

_SIDES = (128, 64, 32, 16, 8, 256, 512)
"""The most usual first. Sizes that share their first patterns give the same scene."""
_FEWEST_AT = {256: 2049, 512: 16385}
"""Large sizes are slow to list, and a scan of fewer patterns at them shows no scene."""
_SHORTLIST = 7
_BETTER_SIZE = 10.0
"""The evidence by which a size must beat a more usual one."""
_WHOLE_BASIS = 5.0
"""What it counts for that the readings are as many as the pixels."""
_LONGEST_LOOK = 8192
CLEAR_SCAN = 2.0
_DIAGONALS = ("zigzag", "antidiagonal", "antidiagonal-down")
_SHARPNESS_READINGS = 512


@dataclass(frozen=True)
class Candidate:
    acquisition: Acquisition
    evidence: float
    """The log-likelihood over that of white noise."""
    signs: float = 0.0
    """The part of it that the readings' signs give. Wrong patterns of the right sizes lose here."""

    @property
    def options(self) -> str:
        return f"--patterns {self.acquisition.order} --size {size_text(self.acquisition.size)}"


def usable_positions(captures: Sequence[Capture], most: int) -> np.ndarray:
    """Among the first `most`, those present in every capture. The last is kept back for a slip."""
    end = min(most, *(len(capture.present) - 1 for capture in captures))
    positions = np.flatnonzero(np.all([capture.present[:end] for capture in captures], axis=0))
    return positions[positions >= SKIPPED]


def weigh(values: Sequence[np.ndarray], usable: np.ndarray, acquisition: Acquisition) -> Candidate:
    """The evidence of one file's captures together."""
    whole = sum(evidence(one, usable, acquisition) for one in values)
    return Candidate(acquisition, whole, whole - _by_sizes(values, usable, acquisition))


def _by_sizes(values: Sequence[np.ndarray], usable: np.ndarray, acquisition: Acquisition) -> float:
    return sum(evidence(one, usable, acquisition, sizes_alone=True) for one in values)


def is_whole(acquisition: Acquisition, count: int) -> bool:
    return count == acquisition.size[0] * acquisition.size[1]


@lru_cache(maxsize=64)
def at_each_size(name: str, count: int, size: Size | None = None) -> list[Acquisition]:
    """The family at each size that has so many patterns: a whole basis, then the usual sizes."""
    sizes = [size] if size else [(s, s) for s in _SIDES if count >= _FEWEST_AT.get(s, 0)]
    side = round(count**0.5)
    if size is None and name in WITHOUT_ALL_ON:
        # A part of these is no picture, and an S-matrix is one pattern short.
        is_whole_set = side**2 - count == (1 if name == "s-matrix" else 0)
        sizes = [(side, side)] if is_whole_set else []
    elif size is None and name not in FIXED_ORDERS:
        # Their first patterns are alike at all sizes, and large ones are slow to list.
        sizes = [one for one in sizes if one[0] <= max(_SIDES[0], 2 * side)]
    found = []
    for one in sorted(sizes, key=lambda one: one[0] * one[1] != count):
        if one[0] * one[1] >= count:
            try:
                found.append(named_patterns(name, one).first(count))
            except SpiliftError:
                continue  # The family has no such size.
    return found


def rank(
    captures: Sequence[Capture], names: Sequence[str], size: Size | None = None, most: int = QUICK
) -> list[Candidate]:
    """The likeliest few of these families for one file's captures, best first.

    A scan may be there at several sizes, and any other family is there at its likeliest.
    """
    count, usable = len(captures[0].values), usable_positions(captures, most)
    if len(usable) < FEWEST:
        return []
    values, everywhere = [c.values for c in captures], usable_positions(captures, _LONGEST_LOOK)
    tried: list[Acquisition] = []
    for name in names:
        sized = at_each_size(name, count, size)
        if name in SCANS:
            tried += distinct(sized)
        elif name in FIXED_ORDERS and len(sized := distinct(sized)) > 1:
            tried.append(_likeliest_size(values, everywhere, sized))
        else:
            tried += sized[:1]
    tried = sorted(distinct(tried), key=lambda one: -_by_sizes(values, usable, one))
    listed = tried[:_SHORTLIST] + [one for one in tried[_SHORTLIST:] if one.order in _DIAGONALS]
    weighed = [weigh(values, usable, one) for one in listed]
    return sorted(_by_sharpness(weighed, values), key=lambda one: -standing(one))


def _likeliest_size(
    values: list[np.ndarray], usable: np.ndarray, sized: list[Acquisition]
) -> Acquisition:
    """Sizes of one order share their first patterns, and part where the smaller one runs out."""
    count = sized[0].measurements
    if count <= THOROUGH:
        # So few readings are more often the start of a larger size than a whole basis.
        sized = sorted(sized, key=lambda one: is_whole(one, count))
    scores = np.array([_size_evidence(values, usable, one) for one in sized])
    return sized[int(np.argmax(scores > scores.max() - _BETTER_SIZE))]


def _size_evidence(values: list[np.ndarray], usable: np.ndarray, one: Acquisition) -> float:
    if one.order in SCANS or one.measurements <= QUICK:
        return sum(evidence(each, usable[:THOROUGH], one) for each in values)
    return _by_sizes(values, usable, one)


def fitting_sizes(capture: Capture, chosen: Acquisition, also: Size | None = None) -> list[Size]:
    """The chosen size of a family, and each other one that the readings do not speak against.

    The usual sizes are tried, twice the chosen one, and `also`.
    """
    name, count = chosen.order, chosen.measurements
    others = list(at_each_size(name, count))
    if name not in WITHOUT_ALL_ON:
        for size in filter(None, ((2 * chosen.size[0], 2 * chosen.size[1]), also)):
            others += at_each_size(name, count, size)
    values, usable = [capture.values], usable_positions([capture], _LONGEST_LOOK)
    sizes = {one.size: one for one in others if one.size != chosen.size}
    if sizes and len(usable) >= FEWEST:
        least = _size_evidence(values, usable, chosen) - _BETTER_SIZE
        sizes = {s: one for s, one in sizes.items() if _size_evidence(values, usable, one) > least}
    return [chosen.size, *sizes]


def _by_sharpness(candidates: list[Candidate], values: list[np.ndarray]) -> list[Candidate]:
    """Orders that differ only in their direction along each diagonal tie under a Gaussian model.

    Edges tell them apart: the wrong direction smears each over the picture, which then varies more.
    """
    tied = [one for one in candidates if one.acquisition.order in _DIAGONALS]
    if len(tied) < 2:
        return candidates
    count = min(len(values[0]), _SHARPNESS_READINGS)
    side = basis_length(int((2 * count) ** 0.5) + 1)
    size, first, variation = (side, side), np.stack(values)[:, :count], []
    for one in tied:
        pictures = Hadamard(size, sequencies(one.acquisition)[:count]).adjoint(first)
        steps = np.hypot(np.diff(pictures, axis=1)[:, :, 1:], np.diff(pictures, axis=2)[:, 1:])
        variation.append(2 * np.log(np.sqrt(steps).mean(axis=(1, 2)) + 1e-300).sum())
    losses = count / 2 * (np.array(variation) - min(variation))
    judged = [
        replace(one, evidence=one.evidence - loss) for one, loss in zip(tied, losses, strict=True)
    ]
    return judged + [one for one in candidates if one.acquisition.order not in _DIAGONALS]


def standing(candidate: Candidate) -> float:
    """Its evidence, and more for a whole basis."""
    if is_whole(candidate.acquisition, candidate.acquisition.measurements):
        return candidate.evidence + _WHOLE_BASIS
    return candidate.evidence


def distinct(acquisitions: list[Acquisition]) -> list[Acquisition]:
    first: dict[object, Acquisition] = {}
    for one in acquisitions:
        first.setdefault(identity(one), one)
    return list(first.values())


def identity(acquisition: Acquisition) -> object:
    """Equal for the same patterns. Hadamard rows are the same at any size that shows them."""
    if acquisition.rows is None:
        return acquisition.fingerprint
    return sequencies(acquisition).tobytes()


def sequencies(acquisition: Acquisition) -> np.ndarray:
    assert isinstance(acquisition.patterns, Hadamard)
    return acquisition.patterns.keys


def may_be_scan(values: np.ndarray, known: Acquisition | None) -> bool:
    """Whether no other order fits (M,) measurements clearly better than a scan does."""
    return scan_lead(values, known, SCANS) > -CLEAR_SCAN


def scan_lead(values: np.ndarray, known: Acquisition | None, scans: Sequence[str]) -> float:
    """The evidence for the best of these orders, less that for the best other one."""
    if known is not None:
        is_listed = known.order not in SCANS and may_be_scanned(known)
        return np.inf if known.order in scans or is_listed else -np.inf
    values = values[:QUICK]
    usable = np.arange(SKIPPED, len(values))
    if len(usable) < FEWEST:
        return 0.0
    best = {
        name: max(
            evidence(values, usable, one) for one in distinct(at_each_size(name, len(values)))
        )
        for name in FIXED_ORDERS
    }
    others = max(score for name, score in best.items() if name not in scans)
    return max(best[name] for name in scans) - others
