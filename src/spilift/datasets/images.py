"""Decoding image files into scenes: grey, or with a plane for each detector."""

import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from spilift.datasets.framing import Fit, Framing
from spilift.datasets.framing import resize_mask as resize_mask
from spilift.errors import SpiliftError, import_extra
from spilift.optics.channels import MOST_CHANNELS
from spilift.optics.sizes import Size, SizeLike

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF")
SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif"})
_QUARTER_TURNS = (5, 6, 7, 8)
COLOUR = "colour"
GREYS = ("luma", "clahe", COLOUR)
BANDS, DEEP_RGB = "bands", "deep_rgb"
"""Keys of an image's `info`, for (C, H, W) pixels that Pillow cannot hold. It holds their grey."""
_FALLING_GREYS = [level for level in range(255, -1, -1) for _ in "RGB"]
_LUMA = np.array([4899, 9617, 1868]) / 2**14
"""ITU-R 601's weights as OpenCV rounds them, so that both of our decoders give the same grey."""
_NOISE_BELOW_ZERO = 0.25
"""Dark subtraction leaves noise below zero. Beyond this share of the peak it is the scene."""
_FILES_AT_ONCE = 256
_TO_16_BITS = np.uint16(257)


@contextmanager
def reading(name: Path | str) -> Iterator[None]:
    """Name the file in any failure to decode it. Decoders raise many types on damaged files."""
    try:
        yield
    except SpiliftError:
        raise
    except UnidentifiedImageError as error:
        raise SpiliftError(
            f"{name} is not a readable image. Save it as one of: {', '.join(FORMATS)}."
        ) from error
    except KeyError as error:
        raise SpiliftError(f"Cannot read {name}: it lacks {error}. Save it again.") from error
    except Exception as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise SpiliftError(f"Cannot read {name}: {reason}.") from error


def open_image(path: Path, content: bytes | None = None) -> Image.Image:
    """The decoded picture, upright as a viewer shows it. With `content`, `path` only names it."""
    with reading(path):
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            opened = Image.open(path if content is None else io.BytesIO(content), formats=FORMATS)
        with opened as image:
            # Phones append a preview to a JPEG; that is not a second scene.
            if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
                raise ValueError("it holds several frames; save each as a file of its own")
            if image.mode in ("RGB", "RGBA") and any(";16" in str(t.args) for t in image.tile):
                image.info["deep_colour"] = content or path.read_bytes()
            image.info["orientation"] = image.getexif().get(ExifTags.Base.Orientation, 1)
            describe_table(image).load()
            ImageOps.exif_transpose(image, in_place=True)
            return image


def open_scene(path: Path, content: bytes | None = None) -> Image.Image:
    """As `open_image`, but a TIFF may hold bands: as the samples of a pixel, or as its pages."""
    if path.suffix.lower() in (".tif", ".tiff") or (content or b"").startswith((b"II*", b"MM")):
        import tifffile

        source = path if content is None else io.BytesIO(content)
        with reading(path), suppress(tifffile.TiffFileError), tifffile.TiffFile(source) as file:
            series = file.series[0]
            if has_bands(file.pages.first) or series.ndim > file.pages.first.ndim:
                axes = series.axes.index("Y"), series.axes.index("X")
                pixels = np.moveaxis(series.asarray(), axes, (-2, -1))
                if pixels.ndim == 3 and len(pixels) > 1:
                    return with_bands(pixels)
    return open_image(path, content)


def has_bands(page: Any) -> bool:
    """Whether a TIFF page's samples are more than grey or RGB, with or without transparency."""
    is_transparent = page.samplesperpixel in (2, 4) and any(page.extrasamples)
    return page.samplesperpixel not in (1, 3) and not is_transparent


def with_bands(planes: np.ndarray) -> Image.Image:
    """The image of (C, H, W) bands."""
    if len(planes) > MOST_CHANNELS:
        raise ValueError(f"it has {len(planes)} bands; bin them to at most {MOST_CHANNELS}")
    image = Image.fromarray(planes.mean(axis=0, dtype=np.float32))
    image.info[BANDS] = planes
    return image


def describe_table(image: Image.Image) -> Image.Image:
    """Set `info["inverted"]` if the file's table shows its highest number as black."""
    tags = getattr(image, "tag_v2", {})
    white_is_zero = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    falling = image.mode == "P" and image.getpalette() == _FALLING_GREYS
    image.info["inverted"] = falling or (white_is_zero and image.mode in ("1", "L"))
    return image


def turned(image: Image.Image, orientation: int) -> Image.Image:
    """As a viewer would show it, had it this EXIF orientation."""
    tagged = image.copy()
    tagged.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(tagged, in_place=True)
    tagged.format = image.format
    return tagged


def shape_in_header(path: Path) -> Size | None:
    """Rows and columns as a viewer shows them, without decoding. None for an unreadable file."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            # Pillow has already turned a TIFF's size, and would decode a PNG to seek its EXIF.
            has_exif = image.format != "TIFF" and "exif" in image.info
            if has_exif and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
                return image.width, image.height
            return image.height, image.width
    except Exception:  # Loading the file names what is wrong with it.
        return None


def on_black(image: Image.Image) -> Image.Image:
    """Transparent pixels give no light, whatever colour is stored under them."""
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def read_scene(path: Path, size: SizeLike, grey: str = "luma", fit: Fit = "stretch") -> np.ndarray:
    """(H, W) grey levels: uint8, or uint16 with its peak at 65535 for a deeper file.

    Colour becomes grey by `luma`, or by `clahe`: WBC's equalised Lab lightness. With `colour` it
    stays (3, H, W), and a multi-band TIFF always gives (C, H, W). `fit` is `stretch`, or `pad` to
    keep the aspect ratio.

    >>> read_scene(Path("cell.png"), (96, 128)).shape  # doctest: +SKIP
    (96, 128)
    """
    return scene_of(open_scene(path), path, size, grey, fit)


def scene_of(
    image: Image.Image, path: Path, size: SizeLike, grey: str = "luma", fit: Fit = "stretch"
) -> np.ndarray:
    framing = Framing.of(size, fit)
    if grey not in GREYS:
        raise SpiliftError(f"Unknown grey conversion '{grey}'. Use one of: {', '.join(GREYS)}.")
    if BANDS in image.info or grey == COLOUR:
        with reading(path):
            planes = image.info[BANDS] if BANDS in image.info else _colour_planes(image)
        if planes.dtype != np.uint8:
            return _deep_scene(planes, path, framing)
        return np.stack([framing.scene(Image.fromarray(plane)) for plane in planes])
    if "deep_colour" in image.info:
        with reading(path):
            return _deep_scene(_deep_pixels(image, as_grey=True), path, framing)
    if is_deep(image):
        return _deep_scene(np.asarray(image), path, framing)
    if grey == "clahe" and image.mode != "L":
        cv2 = import_extra("cv2", "train", "Preparing colour images as for WBC")
        lightness = cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2LAB)[..., 0]
        image = Image.fromarray(cv2.createCLAHE(2.0, (8, 8)).apply(lightness))
    return framing.scene(on_black(image).convert("L"))


def deep_luma(pixels: np.ndarray) -> np.ndarray:
    """(H, W) from (H, W, 3 or 4) of any depth."""
    luma = pixels[..., :3] @ _LUMA
    return luma if pixels.dtype.kind == "f" else np.floor(luma + 0.5)


def _colour_planes(image: Image.Image) -> np.ndarray:
    """(3, H, W): red, green and blue."""
    if DEEP_RGB in image.info:
        return image.info[DEEP_RGB]
    if "deep_colour" in image.info:
        return _deep_pixels(image, as_grey=False)
    if is_deep(image):
        return np.stack(3 * [np.asarray(image)])
    return np.moveaxis(np.asarray(on_black(image).convert("RGB")), 2, 0)


def _deep_pixels(image: Image.Image, as_grey: bool) -> np.ndarray:
    """Pillow keeps only the top byte of 16-bit colour: four bits of a 12-bit camera."""

    def upright(plane: np.ndarray) -> np.ndarray:
        stored = Image.fromarray(plane.astype(np.float32))
        return np.asarray(turned(stored, image.info["orientation"]))

    content = image.info["deep_colour"]
    if image.format == "TIFF":
        import tifffile

        with tifffile.TiffFile(io.BytesIO(content)) as file:
            page = file.pages.first
            if page.compression in tifffile.TIFF.DECOMPRESSORS:
                pixels = np.moveaxis(page.asarray(), page.axes.index("S"), -1)
                if as_grey:
                    return upright(deep_luma(pixels))
                return np.stack([upright(pixels[..., index]) for index in range(3)])
    cv2 = import_extra("cv2", "train", "Reading 16-bit colour from PNG or from LZW-compressed TIFF")
    encoded = np.frombuffer(content, np.uint8)
    if as_grey:
        return cv2.imdecode(encoded, cv2.IMREAD_ANYDEPTH)
    return np.stack(cv2.split(cv2.imdecode(encoded, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR))[::-1])


def is_signed(pixels: np.ndarray) -> bool:
    """Whether a part of the scene itself lies below zero, as in a phase or a logarithm."""
    if pixels.min() >= 0:
        return False
    return bool(np.quantile(pixels, 0.001) < -_NOISE_BELOW_ZERO * max(0.0, float(pixels.max())))


def _deep_scene(pixels: np.ndarray, path: Path, framing: Framing) -> np.ndarray:
    if not np.isfinite(pixels).all():
        raise SpiliftError(f"{path} holds NaN or infinite pixels. Replace them with numbers.")
    if is_signed(pixels):
        pixels = pixels.astype(float) - float(pixels.min())
    # A file does not say how many of its bits the camera filled, and models ignore gain.
    scaled = pixels.astype(np.float32) / (float(pixels.max()) if pixels.max() > 0 else 1.0)
    planes = scaled.reshape(-1, *scaled.shape[-2:])
    resized = np.stack([framing.scene(Image.fromarray(plane)) for plane in planes])
    resized = resized.reshape(*scaled.shape[:-2], *framing.size)
    return np.asarray((resized.clip(0, 1) * 65535).round(), np.uint16)


def stack_scenes(scenes: Iterable[np.ndarray], count: int, size: Size) -> np.ndarray:
    """Filled as the scenes come, so that they are never held twice."""
    stack: np.ndarray = np.empty((count, *size), np.uint8)
    for index, scene in enumerate(scenes):
        if not index:
            stack = np.empty((count, *scene.shape), np.uint8)
        if scene.shape != stack.shape[1:]:
            counts = sorted(one.size // (size[0] * size[1]) for one in (scene, stack[0]))
            raise SpiliftError(
                f"Some scenes have {counts[1]} bands and others {counts[0]}. Give each the same."
            )
        if scene.itemsize > stack.itemsize:
            shallow, stack = stack[:index], np.empty(stack.shape, np.uint16)
            np.multiply(shallow, _TO_16_BITS, out=stack[:index])
        stack[index] = scene if scene.dtype == stack.dtype else scene * _TO_16_BITS
    return stack


def decode_all[Item, Decoded](
    decode: Callable[[Item], Decoded], items: Sequence[Item]
) -> Iterator[Decoded]:
    """Decode in threads. The files that fail are named together at the end, for one pass to fix."""
    failures: list[str] = []

    def attempt(item: Item) -> Decoded | SpiliftError:
        try:
            return decode(item)
        except SpiliftError as error:
            return error

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        for start in range(0, len(items), _FILES_AT_ONCE):
            for result in pool.map(attempt, items[start : start + _FILES_AT_ONCE]):
                if isinstance(result, SpiliftError):
                    failures.append(str(result))
                elif not failures:
                    yield result
    if failures:
        raise SpiliftError(listing(failures, "\n"))


def decode_pairs[Item, Decoded](
    decode: Callable[[Item], tuple[np.ndarray, Decoded]], items: Sequence[Item], size: Size
) -> tuple[np.ndarray, list[Decoded]]:
    """The stacked scenes, and what came with each."""
    others: list[Decoded] = []

    def scenes() -> Iterator[np.ndarray]:
        for scene, other in decode_all(decode, items):
            others.append(other)
            yield scene

    return stack_scenes(scenes(), len(items), size), others


def listing(items: Sequence[object], separator: str = ", ", most: int = 20) -> str:
    more = f"{separator}and {len(items) - most} more" if len(items) > most else ""
    return separator.join(map(str, items[:most])) + more
