"""An acquisition as the binary frames that a DMD shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from spilift.captures.matching import oriented
from spilift.errors import SpiliftError
from spilift.optics import Acquisition

TOP_FRAME_RATE = 22_727.0
"""Binary frames a second of a DLP7000."""
_KNOWN = {"dlp7000": (1024, 768)}
_MOST_MIRRORS = 8192


@dataclass(frozen=True)
class Dmd:
    width: int
    height: int

    @classmethod
    def parse(cls, name: str) -> Self:
        """From a known device's name, or from WIDTHxHEIGHT in mirrors."""
        if name.lower() in _KNOWN:
            return cls(*_KNOWN[name.lower()])
        size = re.fullmatch(r"(\d{1,9})\s*[x×*]\s*(\d{1,9})", name.lower())
        if size is None or max(map(int, size.groups())) > _MOST_MIRRORS:
            raise SpiliftError(
                f"Unknown DMD '{name}'. Give {', '.join(_KNOWN)}, or its mirrors as WIDTHxHEIGHT "
                f"such as 1920x1080, up to {_MOST_MIRRORS} a side."
            )
        return cls(*map(int, size.groups()))


@dataclass(frozen=True)
class Frames:
    """Each pattern, then its complement, centred at the largest whole scale. The border is off."""

    acquisition: Acquisition
    dmd: Dmd
    orientation: Sequence[str] = ()
    """The steps that would set this bench's scene upright. The frames undo them in advance."""

    def __post_init__(self) -> None:
        if self.scale < 1:
            raise SpiliftError(
                f"{self.dmd.width}x{self.dmd.height} mirrors cannot show {self.acquisition}. "
                "Train at a smaller --size."
            )

    @property
    def scale(self) -> int:
        """Mirrors along one side of a pattern's pixel."""
        return min(self.dmd.width, self.dmd.height) // self.acquisition.side

    @property
    def corner(self) -> tuple[int, int]:
        """The top and left of the patterned square, in mirrors."""
        span = self.scale * self.acquisition.side
        return (self.dmd.height - span) // 2, (self.dmd.width - span) // 2

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.dmd.height, self.dmd.width

    def __len__(self) -> int:
        return 2 * self.acquisition.measurements

    def __iter__(self) -> Iterator[np.ndarray]:
        """(height, width) booleans, True where a mirror is on."""
        (top, left), span = self.corner, self.scale * self.acquisition.side
        for index in range(self.acquisition.measurements):
            pattern = self.acquisition.take(slice(index, index + 1)).coarse(self.acquisition.side)
            on = oriented(pattern[0] > 0, reversed(self.orientation))
            mirrors = on.repeat(self.scale, axis=1).repeat(self.scale, axis=0)
            for half in (mirrors, ~mirrors):
                frame = np.zeros(self.shape[1:], bool)
                frame[top : top + span, left : left + span] = half
                yield frame
