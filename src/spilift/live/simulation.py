"""What the page controls on a simulated bench: its scene, noise, faults and motion."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from spilift.bench.simulated import SimulatedBench
from spilift.bench.slideshow import TRIAL_SIZE, Picture, Size
from spilift.datasets.dataset import to_unit
from spilift.datasets.framing import Fit
from spilift.datasets.images import open_scene, scene_of
from spilift.optics.faults import ORDINARY, Faults

MOST_FAULTS = 3
"""In multiples of the ordinary ones."""
BRUSH = 0.09
"""As a share of the side: about the width of a handwritten digit's stroke."""
_INK_SIDE = 512
_UPLOAD = Path("The upload")


def _black(size: Size, *_: str) -> np.ndarray:
    return np.zeros(size, np.uint8)


def _inked(ground: Picture, ink: Image.Image, size: Size, grey: str, fit: Fit) -> np.ndarray:
    strokes = to_unit(np.asarray(ink.resize(size[::-1], Image.Resampling.BILINEAR)))
    return (65535 * np.maximum(to_unit(ground(size, grey, fit)), strokes)).round().astype(np.uint16)


def _ordinary_multiple(faults: Faults) -> float | None:
    """None for any other mix of faults."""
    multiple = faults.blur / ORDINARY.blur
    strengths, usual = (np.array(list(vars(one).values())) for one in (faults, ORDINARY))
    is_ordinary = multiple <= MOST_FAULTS and np.allclose(strengths, multiple * usual)
    return multiple if is_ordinary else None


class Simulation:
    """The drawing is kept here and not in the browser, so that every page sees the same one."""

    def __init__(self, bench: SimulatedBench) -> None:
        self._bench = bench
        self._ground: Picture | None = None
        self._ink = Image.new("L", (_INK_SIDE, _INK_SIDE))
        # The slider scales the faults that the user stated, and so never discards them.
        multiple = _ordinary_multiple(bench.faults)
        self._custom = bench.faults if multiple is None else None
        self._multiple = 1.0 if multiple is None else multiple

    def view(self) -> dict[str, Any]:
        bench, custom = self._bench, ""
        if self._custom is not None:
            stated = vars(self._custom).items()
            custom = ", ".join(f"{name}={value:g}" for name, value in stated if value)
        return {
            "snr": bench.snr,
            "speed": bench.slideshow.speed,
            "faults": self._multiple,
            "most_faults": 1 if custom else MOST_FAULTS,
            "custom_faults": custom,
            "examples": bench.examples.origin if self._ground is None else "",
            "brush": BRUSH,
        }

    def adjust(self, snr: float | None, faults: float | None, speed: float | None) -> None:
        if faults is not None:
            self._bench.faults, self._multiple = (self._custom or ORDINARY).scaled(faults), faults
        if snr is not None:
            self._bench.snr = snr
        if speed is not None:
            self._bench.slideshow.speed = speed

    def share_with(self, twin: SimulatedBench) -> None:
        twin.snr, twin.faults = self._bench.snr, self._bench.faults

    def twin(self) -> SimulatedBench:
        return self._bench.twin()

    def show_examples(self) -> None:
        self._ground, self._bench.slideshow.pictures = None, self._bench.examples.pictures

    def show_upload(self, content: bytes) -> None:
        image = open_scene(_UPLOAD, content)
        picture = partial(scene_of, image, _UPLOAD)
        picture(TRIAL_SIZE, self._bench.grey, self._bench.fit)
        self._start_from(picture)

    def clear(self) -> None:
        self._start_from(_black)

    def _start_from(self, ground: Picture) -> None:
        self._ground, self._ink = ground, Image.new("L", self._ink.size)
        self._bench.slideshow.pictures = [ground]

    def draw(self, stroke: Sequence[tuple[float, float]]) -> None:
        """Add a white line through (x, y) points, given as shares of the width and height."""
        if self._ground is None:
            self.clear()
        assert self._ground is not None
        ink = self._ink.copy()  # The bench's thread may be reading the last one.
        pen, points = ImageDraw.Draw(ink), [(x * _INK_SIDE, y * _INK_SIDE) for x, y in stroke]
        pen.line(points, 255, round(BRUSH * _INK_SIDE))
        for point in points:
            pen.circle(point, BRUSH * _INK_SIDE / 2, 255)
        self._ink, self._bench.slideshow.pictures = ink, [partial(_inked, self._ground, ink)]
