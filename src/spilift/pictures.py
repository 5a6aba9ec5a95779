"""Pictures for people: masks as palette PNGs, and figures."""

import colorsys
import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps

from spilift.errors import SpiliftError
from spilift.files import BLANK_SEAL, Outputs, atomic

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Black, then Okabe and Ito's colours, which stay apart for colour-blind readers, then a hue wheel.
_PALETTE = bytes.fromhex("000000 e69f00 56b4e9 009e73 f0e442 0072b2 d55e00 cc79a7") + bytes(
    round(255 * part) for index in range(248) for part in colorsys.hsv_to_rgb(index * 0.382, 0.6, 1)
)
_TINT, _OUTLINE = 60, 255
"""The opacity of a mask over a picture, out of 255."""


def as_picture(output: np.ndarray) -> Image.Image:
    """uint8 class ids as a palette image whose values are those ids; floats in [0, 1] as grey.

    (H, W, 3) uint8 are colours, and (C, H, W) floats are channels.
    """
    if output.ndim == 3 and output.dtype != np.uint8:
        return Image.merge("RGB", [as_picture(plane) for plane in _as_rgb(output)])
    if output.ndim == 3:
        return Image.fromarray(output)
    if output.dtype != np.uint8:
        return Image.fromarray((output.clip(0, 1) * 255).round().astype(np.uint8))
    picture = Image.fromarray(output)
    # All 256 entries, or Pillow would pack the ids into fewer bits.
    picture.putpalette(_PALETTE)
    return picture


def _as_rgb(channels: np.ndarray) -> np.ndarray:
    """(3, H, W): the means of the first, the middle and the last third of the channels."""
    return channels.repeat(3, axis=0).reshape(3, -1, *channels.shape[1:]).mean(axis=1)


def png_bytes(output: np.ndarray) -> bytes:
    """The PNG file of `as_picture(output)`."""
    # Runs are all that a mask has, and coding only those is both faster and smaller.
    as_picture(output).save(content := io.BytesIO(), "PNG", compress_type=zlib.Z_RLE)
    return content.getvalue()


def overlay(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8: a picture in [0, 1], with the mask's regions tinted and outlined."""
    around = np.pad(mask, 1, mode="edge")
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    opacity = np.where(np.any(np.stack(neighbours) != mask, axis=0), _OUTLINE, _TINT)
    opacity[mask == 0] = 0
    colours, greys = (as_picture(one).convert("RGB") for one in (mask, picture))
    return np.asarray(Image.composite(colours, greys, Image.fromarray(opacity.astype(np.uint8))))


def picture_bytes(picture: np.ndarray, suffix: str, bits: int | None = None) -> bytes:
    """An (H, W) or (C, H, W) picture in [0, 1] as a file: float32 for .npy, a TIFF, or else a PNG.

    By default a TIFF has 16 `bits`, and a PNG 8.
    """
    content, is_tiff = io.BytesIO(), suffix.lower() in (".tif", ".tiff")
    if suffix.lower() == ".npy":
        np.save(content, picture.astype(np.float32))
        return content.getvalue()
    is_deep = is_tiff if bits is None else bits == 16
    if picture.ndim == 3 and is_tiff:
        import tifffile

        kind = np.uint16 if is_deep else np.uint8
        levels = np.moveaxis((picture.clip(0, 1) * np.iinfo(kind).max).round().astype(kind), 0, 2)
        tifffile.imwrite(
            content,
            levels,
            photometric="rgb" if len(picture) == 3 else "minisblack",
            planarconfig="contig",
            description=BLANK_SEAL,
            metadata=None,
        )
        return content.getvalue()
    if is_deep and picture.ndim == 3:
        raise SpiliftError("A colour PNG is written with 8 bits. For 16, end --out in .tif.")
    if is_deep:
        image = Image.fromarray((picture.clip(0, 1) * 65535).round().astype(np.uint16))
    else:
        image = as_picture(picture)
    image.save(content, "TIFF" if is_tiff else "PNG", description=BLANK_SEAL)
    return content.getvalue()


def has_mask_palette(path: Path) -> bool:
    """Whether a file is a PNG in the colours of our masks."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return picture.palette is not None and picture.palette.palette == _PALETTE
    except OSError, ValueError, Image.DecompressionBombError:
        return False


@contextmanager
def figure(
    path: Path, width: float, height: float, outputs: Outputs | None = None, kind: str = "figure"
) -> Iterator[Figure]:
    """A figure of this size in inches, saved as a PNG on leaving.

    Give `outputs` for a path that a user chose.
    """
    # Imported late: it takes longer than a whole `spilift predict`.
    from matplotlib.figure import Figure

    drawn = Figure((width, height), dpi=110, layout="constrained")
    with outputs.replacing(path, kind) if outputs else atomic(path) as scratch:
        yield drawn
        drawn.savefig(scratch, format="png")


def show(axes: Axes, output: np.ndarray) -> None:
    axes.imshow(as_picture(output).convert("RGB"), interpolation="nearest")
    axes.set(xticks=[], yticks=[])


def _is_one_row(rows: Mapping[str, np.ndarray]) -> bool:
    return all(len(stack) == 1 for stack in rows.values())


def gallery_inches(rows: Mapping[str, np.ndarray]) -> tuple[float, float]:
    if _is_one_row(rows):
        return 1.5 * len(rows), 1.8
    labels = 0.4 + 0.085 * max(map(len, rows))
    return labels + 0.95 * max(map(len, rows.values())), 0.1 + 0.97 * len(rows)


def draw_gallery(drawn: Figure, rows: Mapping[str, np.ndarray]) -> None:
    """One labelled row for each (n, H, W) stack; single pictures stand side by side."""
    grid = drawn.subplots(*((1, len(rows)) if _is_one_row(rows) else (len(rows), 1)), squeeze=False)
    for axes, (label, stack) in zip(grid.flat, rows.items(), strict=True):
        tiles = [ImageOps.expand(as_picture(one).convert("RGB"), 2, "white") for one in stack]
        axes.imshow(np.hstack([np.asarray(tile) for tile in tiles]), interpolation="none")
        axes.set(xticks=[], yticks=[], frame_on=False)
        if _is_one_row(rows):
            axes.set_xlabel(label)
        else:
            axes.set_ylabel(label, rotation=0, ha="right", va="center")
            axes.set_anchor("E")


def save_gallery(path: Path, rows: Mapping[str, np.ndarray]) -> None:
    with figure(path, *gallery_inches(rows)) as drawn:
        draw_gallery(drawn, rows)


def save_curves(path: Path, history: Sequence[Mapping[str, float]], score: str) -> None:
    steps = [record["step"] for record in history]
    titles = {"loss": "training loss", score: f"validation {score}"}
    with figure(path, 8, 3) as drawn:
        for axes, (name, title) in zip(drawn.subplots(1, 2), titles.items(), strict=True):
            axes.plot(steps, [record.get(name, np.nan) for record in history], marker=".")
            axes.set(xlabel="step", title=title)
            axes.grid(alpha=0.3)
