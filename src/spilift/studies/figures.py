"""Saving a report's figures. Each says what it was measured on, since it may travel alone."""

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from spilift.files import atomic
from spilift.pictures import as_picture, draw_gallery, gallery_inches

FIGURES = "figures"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3 fonts.
    "svg.hashsalt": "spilift",
    "text.parse_math": False,  # A user's names may hold dollar signs.
}
_MEDIA = {"svg": "image/svg+xml", "pdf": "application/pdf"}
_PIXELS_AN_INCH = 100
_STAMP_INCHES, _TITLE_INCHES, _KEY_ROW_INCHES, _NARROWEST_INCHES = 0.36, 0.3, 0.22, 5.2
_KEY_COLUMNS = 3


def data_address(content: bytes, media: str) -> str:
    """An address that holds the file itself."""
    return f"data:{media};base64,{base64.b64encode(content).decode()}"


@dataclass(frozen=True)
class SavedFigure:
    name: str
    width: int
    """In CSS pixels."""
    svg: str
    pdf: str


def save_figure(
    folder: Path,
    title: str,
    stamp: str,
    inches: tuple[float, float],
    draw: Callable[[Any], None],
) -> SavedFigure:
    """Write `figures/TITLE.svg` and `.pdf`, with `stamp` beneath what `draw` puts in a figure."""
    name, addresses = re.sub(r"\W+", "-", title.lower()), {}
    with matplotlib.rc_context(_STYLE):
        figure = Figure((inches[0], inches[1] + _STAMP_INCHES), layout="constrained")
        grid = figure.add_gridspec(2, 1, height_ratios=[inches[1], _STAMP_INCHES])
        body, foot = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        draw(body)
        foot.text(0.01, 0.1, stamp, fontsize=8, color="0.3", va="bottom")
        for kind, media in _MEDIA.items():
            with atomic(path := folder / FIGURES / f"{name}.{kind}", durable=False) as scratch:
                figure.savefig(scratch, format=kind)
            addresses[kind] = data_address(path.read_bytes(), media)
            # Laying it out takes most of the time, and once is enough.
            figure.set_layout_engine("none")
    return SavedFigure(name, round(_PIXELS_AN_INCH * inches[0]), **addresses)


@dataclass(frozen=True)
class Gallery:
    title: str
    rows: Mapping[str, np.ndarray]
    """(n, H, W) stacks by label: uint8 class ids, or grey levels from 0 to 1."""
    classes: Sequence[str] = ()

    @property
    def key(self) -> dict[str, str]:
        """The colour of each class that is shown."""
        masks = [stack.ravel() for stack in self.rows.values() if stack.dtype == np.uint8]
        if not masks:
            return {}
        shown = np.unique(np.concatenate(masks))
        colours = np.asarray(as_picture(shown[None]).convert("RGB"))[0]
        return {
            self.classes[index]: f"#{colour.tobytes().hex()}"
            for index, colour in zip(shown, colours, strict=True)
        }

    @property
    def inches(self) -> tuple[float, float]:
        width, height = gallery_inches(self.rows)
        key_rows = -(-len(self.key) // _KEY_COLUMNS)
        return max(width, _NARROWEST_INCHES), height + _TITLE_INCHES + _KEY_ROW_INCHES * key_rows

    def draw(self, figure: Figure) -> None:
        draw_gallery(figure, self.rows)
        figure.suptitle(self.title, fontsize=10)
        if key := self.key:
            patches = [Patch(color=colour) for colour in key.values()]
            figure.legend(
                patches, list(key), loc="outside lower right", ncols=_KEY_COLUMNS, frameon=False
            )
