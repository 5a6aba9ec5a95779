"""The acquisition: the one value that says which patterns are shown, how, and in what order."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from spilift.errors import SpiliftError
from spilift.optics.arrays import Array, floating
from spilift.optics.encodings import AS_THEY_ARE, ENCODINGS, PAIRS, Encoding
from spilift.optics.patterns import FAMILIES, Fourier, Hadamard, Patterns, Pixels
from spilift.optics.patterns.base import check_count, check_limit
from spilift.optics.patterns.hadamard import recognise_rows
from spilift.optics.patterns.orders import variance_order
from spilift.optics.sizes import Size, SizeLike, as_size, size_text

_BALANCED = 0.02
"""The largest mean of a pattern that counts as half on."""


@dataclass(frozen=True, eq=False)
class Acquisition:
    """M patterns of H × W pixels in display order, and the frames that show them.

    Build one with a class method. Two are equal when they hold the same patterns in the same order.

    >>> Acquisition.named("fourier", "48x64", 100).matrix().shape
    (100, 3072)
    """

    patterns: Patterns = field(repr=False)
    order: str
    """A name to show. Nothing depends on it."""
    encoding: Encoding = field(default=PAIRS, repr=False)

    @classmethod
    def named(cls, order: str, size: SizeLike = 128, measurements: int | None = None) -> Self:
        """The first patterns of a Hadamard order or of another family; all of them by default."""
        if order not in FAMILIES:
            raise SpiliftError(f"Unknown order '{order}'. Use one of: {', '.join(FAMILIES)}.")
        family = FAMILIES[order]
        return cls(family.first(as_size(size), measurements), order).shown_as(family.encoding)

    @classmethod
    def by_variance(cls, scenes: np.ndarray, measurements: int | None = None) -> Self:
        """The Hadamard patterns whose readings vary most over (n, H, W) scenes."""
        as_size(scenes.shape[-2:])
        patterns = variance_order(scenes)
        return cls(patterns.take(slice(check_count(measurements, len(patterns)))), "variance")

    @classmethod
    def from_rows(cls, rows: Any, size: SizeLike = 128, order: str = "custom") -> Self:
        """Hadamard patterns by their (M,) Sylvester row indices, counted from 0."""
        return cls(Hadamard.from_rows(rows, as_size(size)), order)

    @classmethod
    def from_frequencies(cls, frequencies: Any, size: SizeLike, order: str = "fourier") -> Self:
        """The 2F Fourier patterns of (F, 2) frequencies, as (ky, kx) in periods."""
        return cls(Fourier.at(frequencies, as_size(size)), order, ENCODINGS["four-step"])

    @classmethod
    def from_patterns(
        cls, patterns: Any, order: str = "custom", size: SizeLike | None = None
    ) -> Self:
        """Any real (M, H, W) patterns, or (M, H·W) ones of a square or of `size`.

        Those of two levels, such as 0 and 255, become ±1. Others are scaled to a peak of 1.
        """
        given = _as_pictures(np.asarray(patterns), size)
        shape = as_size(given.shape[1:])
        check_limit(len(given), shape)
        lowest, highest = float(given.min()), float(given.max())
        if not np.isfinite([lowest, highest]).all() or lowest == highest == 0:
            raise SpiliftError("The patterns are all zero, or hold NaN or infinite values.")
        if lowest in (0, -highest, highest) and ((given == lowest) | (given == highest)).all():
            signs = (given > 0).astype(np.int8) * 2 - 1
            rows = recognise_rows(signs.reshape(len(signs), -1))
            if rows is None:
                return cls(Pixels(shape, signs), order)
            return cls.from_rows(rows, shape, order)
        scaled = (given / max(highest, -lowest)).astype(np.float32)
        return cls(Pixels(shape, scaled), order, AS_THEY_ARE if lowest >= 0 else PAIRS)

    def shown_as(self, encoding: str) -> Self:
        """The same patterns as "pairs", "single" frames, or "three-step" or "four-step" fringes."""
        if encoding not in ENCODINGS:
            raise SpiliftError(f"Unknown encoding '{encoding}'. Use: {', '.join(ENCODINGS)}.")
        chosen = ENCODINGS[encoding]
        if chosen.mixing.shape[1] > 1 and not isinstance(self.patterns, Fourier):
            raise SpiliftError(f"Only Fourier patterns have phase steps, and these are {self}.")
        if chosen.leaves_offset and self.patterns.is_non_negative():
            chosen = AS_THEY_ARE
        return self if chosen is self.encoding else replace(self, encoding=chosen)

    @property
    def size(self) -> Size:
        """Rows and columns."""
        return self.patterns.size

    @property
    def measurements(self) -> int:
        return len(self.patterns)

    @property
    def frame_count(self) -> int:
        return self.encoding.frame_count(self.measurements)

    @property
    def rows(self) -> np.ndarray | None:
        """(M,) Sylvester row indices; None for patterns that are not Hadamard rows."""
        return self.patterns.rows if isinstance(self.patterns, Hadamard) else None

    @cached_property
    def means(self) -> np.ndarray:
        """(M,): each pattern's mean value."""
        return self.measure(np.ones(self.size, np.float32)) / np.prod(self.size, dtype=np.float64)

    @cached_property
    def energies(self) -> np.ndarray:
        """(M,): each pattern's sum of squares."""
        return self.patterns.energies()

    @cached_property
    def is_ac(self) -> np.ndarray:
        """(M,) booleans: False for a uniform pattern, whose reading is the DC level."""
        return self.energies / np.prod(self.size) > (1 + 1e-6) * self.means**2 + 1e-12

    @cached_property
    def is_balanced(self) -> bool:
        """Whether each AC pattern has a mean near 0, so that readings scatter about zero."""
        is_light = self.patterns.is_non_negative()
        return not is_light and bool((np.abs(self.means[self.is_ac]) < _BALANCED).all())

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the size and of every pattern in order."""
        content = f"{size_text(self.size)}:".encode() + self.patterns.content()
        return hashlib.sha256(content).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Acquisition) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __str__(self) -> str:
        return f"{self.measurements} {self.order} patterns at {self.size[0]}x{self.size[1]}"

    def take(self, positions: np.ndarray | slice) -> Self:
        """The acquisition that shows only the patterns at these positions."""
        return replace(self, patterns=self.patterns.take(positions))

    def first(self, count: int | None) -> Acquisition:
        """The first `count` patterns, or all."""
        kept = check_count(count, self.measurements)
        return self if kept == self.measurements else _prefix(self, self.order, self.encoding, kept)

    def matrix(self) -> np.ndarray:
        """Φ as (M, H·W) float32 from -1 to 1, in display order, pixels row by row."""
        return self.patterns.pictures().reshape(self.measurements, -1)

    def frames(self) -> Iterator[np.ndarray]:
        """Each (H, W) frame in display order, as the share of the light that it passes."""
        group, lit = self.encoding.mixing.shape[1], np.ones(self.size[0] * self.size[1])
        for start in range(0, self.measurements, group):
            pixels = self.take(slice(start, start + group)).matrix().T
            yield from self.encoding.levels(pixels, lit).T.reshape(-1, *self.size).clip(0, 1)

    def measure(self, scenes: Array) -> Array:
        """s = Φx (Eq. 1): scenes (..., H, W) to readings (..., M), in NumPy or torch."""
        if tuple(scenes.shape[-2:]) != self.size:
            raise SpiliftError(
                f"Scenes of shape {tuple(scenes.shape)} do not fit {self}. Resize them first."
            )
        readings = self.patterns.forward(floating(scenes).reshape(-1, *self.size))
        return readings.reshape(*scenes.shape[:-2], self.measurements)

    def adjoint(self, readings: Array) -> Array:
        """Φᵀs: readings (..., M) to images (..., H, W), in NumPy or torch."""
        if readings.shape[-1] != self.measurements:
            raise SpiliftError(f"{readings.shape[-1]} readings do not fit {self}.")
        images = self.patterns.adjoint(floating(readings).reshape(-1, self.measurements))
        return images.reshape(*readings.shape[:-1], *self.size)

    def summary(self) -> dict[str, Any]:
        return {
            "size": list(self.size),
            "patterns": self.order,
            "measurements": self.measurements,
            "shown_as": self.encoding.name,
            "fingerprint": self.fingerprint,
        }

    def to_record(self) -> dict[str, Any]:
        """The form stored in models, captures and manifests: JSON values only."""
        return self.summary() | self.patterns.to_record()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        kinds = [f.kind for f in FAMILIES.values() if record.keys() & set(f.kind.stored_as)]
        acquisition = cls(kinds[0].from_record(record, as_size(record["size"])), record["patterns"])
        if acquisition.fingerprint != record["fingerprint"]:
            raise SpiliftError("The stored patterns do not match their fingerprint.")
        return acquisition.shown_as(record.get("shown_as", PAIRS.name))


def _as_pictures(given: np.ndarray, size: SizeLike | None) -> np.ndarray:
    if given.dtype.kind not in "biuf":
        raise SpiliftError(f"Patterns must be real numbers, not {given.dtype}.")
    if given.ndim == 2 and given.size:
        shape = as_size(round(given.shape[1] ** 0.5) if size is None else size)
        if shape[0] * shape[1] == given.shape[1]:
            return given.reshape(-1, *shape)
    if given.ndim != 3 or not given.size:
        raise SpiliftError(
            f"Patterns must have shape (M, H, W), not {given.shape}. Flat ones that are not "
            "square need their size."
        )
    return given


@lru_cache(maxsize=8)
def _prefix(acquisition: Acquisition, _order: str, _encoding: Encoding, count: int) -> Acquisition:
    """Kept, since every capture of a file asks for the same one and for its fingerprint."""
    return acquisition.take(slice(count))
