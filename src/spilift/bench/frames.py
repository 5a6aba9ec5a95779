"""An acquisition as the binary frames that a DMD shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spilift.bench.markers import MARKER, Markers
from spilift.captures.matching import oriented
from spilift.errors import SpiliftError
from spilift.optics import Acquisition

TOP_FRAME_RATE = 22_727.0
"""Binary frames a second of a DLP7000."""
_MOST_MIRRORS = 8192


@dataclass(frozen=True)
class Dmd:
    """Columns and rows of mirrors, or of a screen's pixels."""

    width: int
    height: int
    diamond: bool = False
    """Whether the mirrors stand on their corners. Rows then lie half as far apart as columns."""

    @classmethod
    def parse(cls, name: str) -> "Dmd":
        """From a known device's name, or from WIDTHxHEIGHT in mirrors."""
        if name.lower() in DMDS:
            return DMDS[name.lower()]
        size = re.fullmatch(r"(\d{1,9})\s*[x×*]\s*(\d{1,9})", name.lower())
        if size is None or max(map(int, size.groups())) > _MOST_MIRRORS:
            raise SpiliftError(
                f"Unknown DMD '{name}'. Give {', '.join(DMDS)}, or its mirrors as WIDTHxHEIGHT "
                f"such as 1920x1080, up to {_MOST_MIRRORS} a side."
            )
        return cls(*map(int, size.groups()))


DMDS = {
    "dlp4500": Dmd(912, 1140, diamond=True),
    "dlp6500": Dmd(1920, 1080),
    "dlp7000": Dmd(1024, 768),
}


@dataclass(frozen=True)
class Frames:
    """Each pattern, then its complement, centred at the largest whole scale. The border is off."""

    acquisition: Acquisition
    dmd: Dmd
    orientation: Sequence[str] = ()
    """The steps that would set this bench's scene upright. The frames undo them in advance."""
    is_marked: bool = False
    """Whether marker frames come before, among and after the patterns."""

    def __post_init__(self) -> None:
        if self.scale < 1:
            raise SpiliftError(
                f"{self.dmd.width}x{self.dmd.height} mirrors cannot show {self.acquisition}. "
                "Train at a smaller --size."
            )

    @property
    def _size(self) -> tuple[int, int]:
        """A pattern's rows and columns as it is shown."""
        rows, columns = self.acquisition.size
        return (columns, rows) if self.orientation.count("transpose") % 2 else (rows, columns)

    @property
    def _rows_a_column(self) -> int:
        """The rows of mirrors that are as high as one column is wide."""
        return 2 if self.dmd.diamond else 1

    @property
    def scale(self) -> int:
        """Columns of mirrors in a pattern's pixel. It has as many rows, or twice on diamonds."""
        rows, columns = self._size
        return min(self.dmd.width // columns, self.dmd.height // (rows * self._rows_a_column))

    @property
    def span(self) -> tuple[int, int]:
        """The rows and columns of mirrors that the patterns fill."""
        rows, columns = self._size
        return self.scale * rows * self._rows_a_column, self.scale * columns

    @property
    def corner(self) -> tuple[int, int]:
        """The top and left of the patterned area, in mirrors."""
        rows, columns = self.span
        return (self.dmd.height - rows) // 2, (self.dmd.width - columns) // 2

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.dmd.height, self.dmd.width

    @property
    def markers(self) -> Markers | None:
        return Markers(2 * self.acquisition.measurements) if self.is_marked else None

    def __len__(self) -> int:
        return 2 * self.acquisition.measurements if self.markers is None else self.markers.total

    def __iter__(self) -> Iterator[np.ndarray]:
        """(height, width) booleans, True where a mirror is on."""
        (top, left), (rows, columns) = self.corner, self.span
        for cells in self.cells():
            wide = cells.repeat(columns // cells.shape[1], axis=1)
            frame = np.zeros(self.shape[1:], bool)
            frame[top : top + rows, left : left + columns] = wide.repeat(rows // len(cells), axis=0)
            yield frame

    def cells(self) -> Iterator[np.ndarray]:
        """Each frame's patterned area, on a grid of equal cells that may each span many mirrors."""
        patterns = self._patterns()
        if (markers := self.markers) is None:
            yield from patterns
            return
        marked = {at: on for row in markers.positions for at, on in zip(row, MARKER, strict=True)}
        for position in range(markers.total):
            yield np.full(self._size, marked[position]) if position in marked else next(patterns)

    def _patterns(self) -> Iterator[np.ndarray]:
        for index in range(self.acquisition.measurements):
            pattern = self.acquisition.take(slice(index, index + 1)).coarse(self.acquisition.side)
            on = oriented(pattern[0] > 0, reversed(self.orientation))
            yield on
            yield ~on
