"""A bench that plays a file of captures again."""

import itertools
import time
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import NonNegativeFloat

from spilift.bench.interface import Bench, Shot, SpoiltCapture
from spilift.captures import Capture, CaptureFile, Profile, identify, open_captures
from spilift.captures.formats import read_contents
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.runtime.card import ModelCard


@dataclass(frozen=True, kw_only=True)
class _ReadShot(Shot):
    """Keeps what reading the file found: its guesses, and its doubts about the patterns."""

    capture: Capture

    def corrected(self, profile: Profile) -> Capture:
        return self.capture


class ReplayBench(Bench):
    """Any file that `predict` reads, at `rate` captures a second; 0 is as fast as it can."""

    def __init__(
        self,
        file: Path,
        rate: NonNegativeFloat = 20,
        loop: bool = False,
        profile: Profile | None = None,
    ) -> None:
        self.path, self._pause, self._loop = file, 1 / rate if rate else 0, loop
        self._given, self._counter = profile or Profile(), itertools.count()
        self._file: CaptureFile | None = None
        self._channels: int | None = None
        try:
            self._adopt(None)
        except SpiliftError:
            # Only a model tells whether several signals are its detectors', so `suit` tries again.
            read_contents(file, self._given.decimal, self._given.dtype, self._given.channels)

    def suit(self, card: ModelCard) -> None:
        """Look for this model's detectors in the file."""
        self._channels = card.channels
        if self._file is None or self._file.channels != card.channels:
            self._adopt(None)

    def _adopt(self, expected: Acquisition | None) -> None:
        self._file = open_captures(self.path, self._given, expected, self._channels)
        self.profile, self.knows_patterns = self._file.profile, self._file.knows_patterns

    def load(self, acquisition: Acquisition) -> None:
        """A file cannot be measured again, so only the first patterns asked for count."""
        if self._file is None or self._file.expected is None:
            self._adopt(acquisition)

    def capture(self) -> Shot | None:
        index, file = next(self._counter), self._file
        assert file is not None
        if index >= len(file) and not self._loop:
            return None
        time.sleep(self._pause)
        assert file.expected is not None
        try:
            capture = file.at(index % len(file))
            held = identify(capture, file.expected, self.profile)
        except SpiliftError as error:
            raise SpoiltCapture(str(error)) from error
        layout = "exact" if file.layout in ("exact", "grid") else capture.layout
        return _ReadShot(capture.readings, held, layout, capture=replace(capture, acquisition=held))
