"""The acquisition: the one value that says which patterns are shown, and in what order."""

import base64
import hashlib
import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from spilift.errors import SpiliftError
from spilift.optics.arrays import Array, floating
from spilift.optics.hadamard import hadamard_rows, recognise_rows, rows_of, sequencies_of
from spilift.optics.orders import FIXED_ORDERS, variance_order
from spilift.optics.transforms import DenseTransform, SeparableTransform

SIDES = (32, 64, 128, 256, 512)
MAX_PATTERN_PIXELS = 2**27
"""Arbitrary patterns are multiplied as a dense matrix; this many take 512 MB in float32."""


def check_side(side: int) -> None:
    if side not in SIDES:
        raise SpiliftError(f"A size of {side} is not supported. Use one of {SIDES}.")


def _first(rows: np.ndarray, count: int | None) -> np.ndarray:
    if count is not None and not 1 <= count <= len(rows):
        raise SpiliftError(
            f"Cannot take {count} measurements from {len(rows)} patterns. "
            f"Choose a number from 1 to {len(rows)}."
        )
    return rows[:count]


@dataclass(frozen=True, eq=False)
class Acquisition:
    """M ±1 patterns of side × side pixels, in display order. Build one with a class method.

    Two acquisitions are equal when they show the same patterns in the same order.
    """

    side: int
    order: str
    rows: np.ndarray | None = field(default=None, repr=False)
    """Sylvester row indices, (M,); None for patterns that are not Hadamard rows."""
    _patterns: np.ndarray | None = field(default=None, repr=False)
    """(M, g²) int8, on a grid whose cells may each span several pixels."""

    def __post_init__(self) -> None:
        self._stored.setflags(write=False)

    @classmethod
    def named(cls, order: str, size: int = 128, measurements: int | None = None) -> Self:
        """The first patterns of a fixed order; all of them by default."""
        if order not in FIXED_ORDERS:
            raise SpiliftError(f"Unknown order '{order}'. Use one of: {', '.join(FIXED_ORDERS)}.")
        check_side(size)
        return cls(size, order, _first(FIXED_ORDERS[order](size), measurements))

    @classmethod
    def by_variance(cls, scenes: np.ndarray, measurements: int | None = None) -> Self:
        """The Hadamard patterns whose readings vary most over (n, side, side) scenes."""
        check_side(scenes.shape[-1])
        return cls(scenes.shape[-1], "variance", _first(variance_order(scenes), measurements))

    @classmethod
    def from_rows(cls, rows: Any, size: int = 128, order: str = "custom") -> Self:
        """Hadamard patterns by their Sylvester row indices, counted from 0."""
        check_side(size)
        given = np.asarray(rows)
        if given.ndim != 1 or not given.size or not np.array_equal(given, np.round(given)):
            raise SpiliftError("Row indices must be one list of whole numbers.")
        if given.min() < 0 or given.max() >= size * size:
            raise SpiliftError(
                f"Row indices at size {size} run from 0 to {size * size - 1}, but these run from "
                f"{given.min():.0f} to {given.max():.0f}. Count from 0, and check the size."
            )
        values, counts = np.unique(given, return_counts=True)
        if counts.max() > 1:
            raise SpiliftError(f"Row {values[counts.argmax()]:.0f} is listed twice. List it once.")
        return cls(size, order, given.astype(np.int64))

    @classmethod
    def from_patterns(cls, patterns: Any, order: str = "custom") -> Self:
        """Patterns of shape (M, side, side) or (M, side²), holding ±1, 0/1 or 0/255."""
        given = np.asarray(patterns)
        side = round(np.prod(given.shape[1:]) ** 0.5)
        if given.shape[1:] not in ((side, side), (side * side,)) or not given.size:
            raise SpiliftError(
                f"Patterns must have shape (M, side, side) or (M, side²), not {given.shape}."
            )
        check_side(side)
        if given.size > MAX_PATTERN_PIXELS:
            raise SpiliftError(
                f"At size {side} the limit is {MAX_PATTERN_PIXELS // side**2} patterns given as "
                "pixels. Use fewer, or give Hadamard rows by their indices."
            )
        on, lowest = given > 0, min(given.min(), 0)
        if not ((given == given.max()) | (given == lowest)).all():
            raise SpiliftError("A DMD shows two levels: patterns must hold ±1, 0/1 or 0/255.")
        signs = on.reshape(len(given), -1).astype(np.int8) * 2 - 1
        rows = recognise_rows(signs)
        if rows is None or len(np.unique(rows)) < len(rows):
            return cls(side, order, None, signs)
        return cls(side, order, rows)

    @classmethod
    def from_grid(cls, signs: np.ndarray, size: int, order: str) -> Self:
        """(M, g, g) ±1 cells, each of which spans size/g pixels a side."""
        check_side(size)
        return cls(size, order, None, signs.reshape(len(signs), -1).astype(np.int8))

    @property
    def _stored(self) -> np.ndarray:
        stored = self._patterns if self.rows is None else self.rows
        assert stored is not None
        return stored

    @property
    def _grid(self) -> int:
        return math.isqrt(self._stored.shape[1])

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.side

    @property
    def measurements(self) -> int:
        return len(self._stored)

    @cached_property
    def is_ac(self) -> np.ndarray:
        """(M,) booleans: False for a uniform pattern, whose reading is the DC level."""
        if self.rows is not None:
            return self.rows != 0
        return self._stored.min(axis=1) != self._stored.max(axis=1)

    @cached_property
    def is_balanced(self) -> bool:
        """Whether each AC pattern is about half on, so that readings scatter about zero."""
        return self.rows is not None or bool(
            (np.abs(self._stored[self.is_ac].mean(axis=1, dtype=np.float32)) < 0.02).all()
        )

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the size and of every pattern in order."""
        if self.rows is None:
            span = self.side // self._grid
            lines = (self._stored > 0).reshape(-1, self._grid).repeat(span, axis=1)
            content = b"bits" + np.packbits(lines, axis=1).repeat(span, axis=0).tobytes()
        else:
            content = b"rows" + self.rows.astype("<u4").tobytes()
        return hashlib.sha256(f"{self.side}:".encode() + content).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Acquisition) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __str__(self) -> str:
        return f"{self.measurements} {self.order} patterns at {self.side}x{self.side}"

    def take(self, positions: np.ndarray | slice) -> Self:
        """The acquisition that shows only the patterns at these positions."""
        if self.rows is None:
            return replace(self, _patterns=self._stored[positions])
        return replace(self, rows=self.rows[positions])

    def first(self, count: int | None) -> "Acquisition":
        kept = len(_first(self._stored, count))
        return self if kept == self.measurements else _prefix(self, self.order, kept)

    def coarsest(self, least: int) -> "Acquisition":
        """The same patterns at the smallest size, from `least` up, that shows all their detail."""
        if self.rows is None:
            return replace(self, side=min(self.side, max(least, self._grid)))
        ky, kx = sequencies_of(self.rows, self.side)
        side = min(self.side, max(least, 1 << int(max(ky.max(), kx.max())).bit_length()))
        return replace(self, side=side, rows=rows_of(ky, kx, side))

    def matrix(self) -> np.ndarray:
        """Φ as (M, H·W) float32 of ±1, in display order, pixels row by row."""
        return self.coarse(self.side).reshape(self.measurements, -1)

    def coarse(self, side: int) -> np.ndarray:
        """(M, side, side) float32: each pattern's mean over cells, for a side up to its own."""
        if self.rows is None:
            if side >= self._grid:
                cells, span = self._stored.reshape(-1, self._grid, self._grid), side // self._grid
                return cells.repeat(span, axis=2).repeat(span, axis=1).astype(np.float32)
            span = self._grid // side
            return self._stored.reshape(-1, side, span, side, span).mean((2, 4), np.float32)
        vertical, horizontal = (
            hadamard_rows(part, self.side).reshape(len(part), side, -1).mean(2, np.float32)
            for part in np.divmod(self.rows, self.side)
        )
        return vertical[:, :, None] * horizontal[:, None, :]

    @cached_property
    def _transform(self) -> SeparableTransform | DenseTransform:
        kind = DenseTransform if self.rows is None else SeparableTransform
        return kind(self._stored, self.side)

    def measure(self, scenes: Array) -> Array:
        """s = Φx (Eq. 1): scenes (..., H, W) to pair differences (..., M), in NumPy or torch."""
        if tuple(scenes.shape[-2:]) != self.size:
            raise SpiliftError(
                f"Scenes of shape {tuple(scenes.shape)} do not fit {self}. Resize them first."
            )
        readings = self._transform.forward(floating(scenes).reshape(-1, *self.size))
        return readings.reshape(*scenes.shape[:-2], self.measurements)

    def adjoint(self, readings: Array) -> Array:
        """Φᵀs: readings (..., M) to images (..., H, W), in NumPy or torch."""
        if readings.shape[-1] != self.measurements:
            raise SpiliftError(f"{readings.shape[-1]} readings do not fit {self}.")
        images = self._transform.adjoint(floating(readings).reshape(-1, self.measurements))
        return images.reshape(*readings.shape[:-1], *self.size)

    def summary(self) -> dict[str, Any]:
        return {
            "size": list(self.size),
            "patterns": self.order,
            "measurements": self.measurements,
            "fingerprint": self.fingerprint,
        }

    def to_record(self) -> dict[str, Any]:
        """The form stored in models, captures and manifests: JSON values only."""
        if self.rows is not None:
            return self.summary() | {"rows": self.rows.tolist()}
        bits = base64.b64encode(np.packbits(self._stored > 0).data).decode()
        return self.summary() | {"grid": self._grid, "bits": bits}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        side, order = record["size"][0], record["patterns"]
        if "rows" in record:
            acquisition = cls.from_rows(record["rows"], side, order)
        else:
            check_side(grid := min(side, record.get("grid", side)))
            bits = np.unpackbits(np.frombuffer(base64.b64decode(record["bits"]), np.uint8))
            signs = bits.reshape(-1, grid, grid).view(np.int8) * 2 - 1
            acquisition = cls.from_grid(signs, side, order)
        if acquisition.fingerprint != record["fingerprint"]:
            raise SpiliftError("The stored patterns do not match their fingerprint.")
        return acquisition


@lru_cache(maxsize=8)
def _prefix(acquisition: Acquisition, _order: str, count: int) -> Acquisition:
    """Kept, since every capture of a file asks for the same one and for its fingerprint."""
    return acquisition.take(slice(count))
