"""An acquisition as the frames that a DMD or a screen shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spilift.bench.markers import MARKER, Markers
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.patterns.base import oriented, oriented_size
from spilift.optics.sizes import Size

TOP_FRAME_RATE = 22_727.0
"""Binary frames a second of a DLP7000."""
_MOST_MIRRORS = 8192
_ROUNDING = 1e-4
_PLASTIC_RATIO = 1.324717957244746


@dataclass(frozen=True)
class Dmd:
    """Columns and rows of mirrors, or of a screen's pixels."""

    width: int
    height: int
    diamond: bool = False
    """Whether the mirrors stand on their corners. Rows then lie half as far apart as columns."""

    @classmethod
    def parse(cls, name: str) -> Dmd:
        """From a known device's name, or from WIDTHxHEIGHT in mirrors."""
        if name.lower() in DMDS:
            return DMDS[name.lower()]
        size = re.fullmatch(r"(\d{1,9})\s*[x×*]\s*(\d{1,9})", name.lower())
        if size is None or max(map(int, size.groups())) > _MOST_MIRRORS:
            raise SpiliftError(
                f"Unknown DMD '{name}'. Give {', '.join(DMDS)}, or its mirrors as WIDTHxHEIGHT "
                f"such as 1920x1080, up to {_MOST_MIRRORS} a side."
            )
        return cls(int(size[1]), int(size[2]))


DMDS = {
    "dlp4500": Dmd(912, 1140, diamond=True),
    "dlp6500": Dmd(1920, 1080),
    "dlp7000": Dmd(1024, 768),
}


@dataclass(frozen=True)
class Frames:
    """An acquisition's frames, centred at the largest whole scale. The border is off.

    Iterating gives binary frames, in which grey is dithered. `shades` gives 8-bit ones.

    >>> Frames(Acquisition.named("zigzag", 128, 10), Dmd.parse("dlp4500")).span
    (1024, 512)
    """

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
    def _size(self) -> Size:
        """A pattern's rows and columns as it is shown."""
        return oriented_size(self.acquisition.size, self.orientation)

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
    def span(self) -> Size:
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
        return Markers(self.acquisition.frame_count) if self.is_marked else None

    @cached_property
    def is_grey(self) -> bool:
        """Whether any frame has shades between on and off."""
        return any(np.abs(f - f.round()).max() > _ROUNDING for f in self.acquisition.frames())

    def __len__(self) -> int:
        return self.acquisition.frame_count if self.markers is None else self.markers.total

    def __iter__(self) -> Iterator[np.ndarray]:
        """(height, width) booleans, True where a mirror is on."""
        return map(self._placed, self.cells())

    def shades(self) -> Iterator[np.ndarray]:
        """(height, width) uint8 without dithering, in proportion to the light: 255 is on."""
        return (self._placed((255 * frame).round().astype(np.uint8)) for frame in self._shares())

    def cells(self) -> Iterator[np.ndarray]:
        """Each frame's patterned area as booleans: one a mirror if dithered, else one a pixel."""
        if not self.is_grey:
            return (frame > 0.5 for frame in self._shares())
        thresholds = _dither_thresholds(self._size, self.span)
        return (self._enlarged(frame) > thresholds for frame in self._shares())

    def _shares(self) -> Iterator[np.ndarray]:
        """Each frame at the patterns' size, from 0 to 1."""
        marked = {}
        if (markers := self.markers) is not None:
            marked = {at: MARKER[step] for (_, step), at in np.ndenumerate(markers.positions)}
        frames = self.acquisition.frames()
        for position in range(len(self)):
            if position in marked:
                yield np.full(self._size, marked[position], np.float32)
            else:
                yield oriented(next(frames), reversed(self.orientation)).astype(np.float32)

    def _enlarged(self, cells: np.ndarray) -> np.ndarray:
        rows, columns = self.span
        return cells.repeat(columns // cells.shape[1], axis=1).repeat(rows // len(cells), axis=0)

    def _placed(self, cells: np.ndarray) -> np.ndarray:
        (top, left), (rows, columns) = self.corner, self.span
        frame = np.zeros(self.shape[1:], cells.dtype)
        frame[top : top + rows, left : left + columns] = self._enlarged(cells)
        return frame


def _dither_thresholds(size: Size, span: Size) -> np.ndarray:
    """For each mirror, the shade above which it is on. Each pixel is right to within one mirror.

    Error diffusion would carry a change across the frame. With fixed thresholds, frames differ
    only where their shades do, so the grey ground of a small wavelet cancels exactly.
    """
    pixel = span[0] // size[0], span[1] // size[1]
    ranks = _scattered(pixel).ravel().argsort().argsort().reshape(pixel)
    thresholds = (_scattered(size)[:, None, :, None] + ranks[:, None, :]) / ranks.size
    return thresholds.reshape(span).clip(_ROUNDING, 1 - _ROUNDING).astype(np.float32)


def _scattered(size: Size) -> np.ndarray:
    """Numbers from 0 to 1 that lie evenly in every neighbourhood: the R2 sequence."""
    rows, columns = np.indices(size)
    return (0.5 + columns / _PLASTIC_RATIO + rows / _PLASTIC_RATIO**2) % 1
