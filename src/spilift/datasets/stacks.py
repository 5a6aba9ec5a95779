"""Files that hold arrays, or several pictures: TIFF stacks, NumPy and MATLAB."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image, ImageSequence

from spilift.datasets.images import (
    DEEP_RGB,
    deep_luma,
    describe_table,
    has_bands,
    listing,
    reading,
    with_bands,
)
from spilift.optics.sizes import Size

Role = Literal["images", "masks"]

ARRAY_SUFFIXES = frozenset({".npy", ".npz", ".mat"})
TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
_VARIABLES = {
    "images": {"images", "image", "imgs", "img", "scenes", "scene", "x"},
    "masks": {"masks", "mask", "labels", "label", "segmentation", "gt", "ground_truth", "y"},
}
_CHANNELS = (1, 3, 4)
_FEWEST_PIXELS = 5
"""A side of a picture has at least so many, which tells it from an axis of channels."""
_ROUGHER = 2.0
"""Values change at least so many times more from scene to scene than from pixel to pixel."""
_PILLOW_TYPES = ("bool", "uint8", "uint16", "int16", "int32", "float32")


class Page(NamedTuple):
    """One picture of a file. `variable` is set where the file names each of its pictures."""

    open: Callable[[], Image.Image]
    shape: Size | None = None
    variable: str | None = None


def tiff_pages(path: Path, role: Role) -> list[Page]:
    """Empty for a single picture that Pillow reads as it does any other."""
    import tifffile

    with reading(path):
        try:
            opened = tifffile.TiffFile(path)
        except tifffile.TiffFileError:
            return []  # Some cameras give this suffix to another format.
    with reading(path), opened as file:
        pages = [page.aspage() for page in file.pages]
        full_size = [page for page in pages if not page.is_reduced]
        # ImageJ lists only the first page of a stack that is too large for TIFF.
        is_single = len(pages) == 1 and (file.imagej_metadata or {}).get("images", 1) == 1
        if is_single and _suits_pillow(pages[0]):
            return []
        series = file.series[0]
        counts = [n for axis, n in zip(series.axes, series.shape, strict=True) if axis not in "YXS"]
        if sum(count > 1 for count in counts) > 1 or series.is_truncated:
            raise ValueError(f"its axes are {series.axes}; save a plain stack, one page a scene")
        plain = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        if all(
            p.photometric in plain and p.compression in tifffile.TIFF.DECOMPRESSORS for p in pages
        ):
            return [
                Page(
                    partial(_tiff_page, path, page.index, role), (page.imagelength, page.imagewidth)
                )
                for page in full_size
            ]
        # Pillow knows colour tables, and LZW, which tifffile leaves to another package.
        with Image.open(path, formats=["TIFF"]) as stack:
            frames = [describe_table(frame).copy() for frame in ImageSequence.Iterator(stack)]
        kept = [frame for frame, page in zip(frames, pages, strict=True) if not page.is_reduced]
        return [Page(frame.copy, (frame.height, frame.width)) for frame in kept]


def _suits_pillow(page: Any) -> bool:
    if page.samplesperpixel > 1:
        return page.dtype in ("uint8", "uint16") and not has_bands(page)
    return page.dtype in _PILLOW_TYPES


def _tiff_page(path: Path, index: int, role: Role) -> Image.Image:
    import tifffile

    with reading(path), tifffile.TiffFile(path) as file:
        page = file.pages[index]
        pixels = page.asarray()
        if page.axes == "SYX":
            pixels = np.moveaxis(pixels, 0, -1)
        if role == "images" and has_bands(page.aspage()):
            return with_bands(np.moveaxis(pixels, -1, 0))
        return _picture(pixels, role)


def array_pages(path: Path, role: Role) -> list[Page]:
    pictures = _array_pictures(path, role)
    if len(pictures) == 1:
        # Read again when it is needed, so that a folder of full-size arrays is never held whole.
        def reopen() -> Image.Image:
            return _opened(path, _array_pictures(path, role)[0][1], role)

        return [Page(reopen, pictures[0][1].shape[:2])]
    return [Page(partial(_opened, path, p, role), p.shape[:2], name) for name, p in pictures]


def names_its_masks(path: Path) -> bool:
    with reading(path):
        return any(name.lower() in _VARIABLES["masks"] for name in _variables(path))


def _opened(path: Path, pixels: np.ndarray, role: Role) -> Image.Image:
    with reading(path):
        return _picture(pixels, role)


def _array_pictures(path: Path, role: Role) -> list[tuple[str | None, np.ndarray]]:
    with reading(path):
        arrays = {name: a for name, a in _variables(path).items() if _holds_pictures(a)}
        if not arrays:
            raise ValueError("it holds no picture; save (H, W) or (N, H, W) numbers")
        meant = [name for name in arrays if name.lower() in _VARIABLES[role]]
        others = [name for name in arrays if any(name.lower() in v for v in _VARIABLES.values())]
        if len(meant) == 1:
            chosen = arrays[meant[0]]
        elif len(arrays) == 1 and not others:
            (chosen,) = arrays.values()
        elif not others and all(a.ndim == 2 and a.dtype != object for a in arrays.values()):
            return list(arrays.items())
        else:
            raise ValueError(f"it holds {listing(list(arrays))}; call one variable '{role}'")
        if chosen.dtype == object:
            return [(None, cell) for cell in chosen.ravel("F")]
        return [(None, pixels) for pixels in _scenes_first(chosen, path.suffix.lower() == ".mat")]


def _variables(path: Path) -> Mapping[str, Any]:
    if path.suffix.lower() == ".npy":
        return {"": np.load(path, allow_pickle=False)}
    if path.suffix.lower() == ".npz":
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    import h5py
    from scipy.io import loadmat

    if not h5py.is_hdf5(path):
        variables = loadmat(path)
        for value in list(variables.values()):
            if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
                variables |= {field: value[field].item() for field in value.dtype.names}
        return variables
    # Version 7.3 is HDF5, with the axes reversed. Linked data would be another file's.
    with h5py.File(path, "r") as file:
        return {
            name: node[()].T
            for name in file
            if isinstance(file.get(name, getlink=True), h5py.HardLink)
            and isinstance(node := file[name], h5py.Dataset)
            and not (node.external or node.is_virtual)
            and node.ndim > 1
        }


def _holds_pictures(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    if value.dtype == object:  # A MATLAB cell array.
        return value.size > 0 and all(_holds_pictures(c) and c.ndim <= 3 for c in value.flat)
    sides = [side for side in value.shape if side >= _FEWEST_PIXELS]
    return value.dtype.kind in "biuf" and len(sides) >= 2 and value.size > 0


def _scenes_first(array: np.ndarray, is_matlab: bool) -> np.ndarray:
    """(N, H, W) or (N, H, W, channels), from NumPy's orders of axes or MATLAB's."""
    shape = array.shape
    if array.ndim == 2 or (array.ndim == 3 and shape[2] in _CHANNELS):
        return array[None]
    if array.ndim == 3:
        return np.moveaxis(array, _scene_axis(array, is_matlab), 0)
    if array.ndim == 4 and shape[2] in _CHANNELS:
        return np.moveaxis(array, 3, 0)
    if array.ndim == 4 and shape[3] in _CHANNELS:
        return array
    if array.ndim == 4 and shape[1] in _CHANNELS:
        return np.moveaxis(array, 1, 3)
    raise ValueError(
        f"its shape {shape} is no stack of pictures; save (N, H, W), with one number for each class"
    )


def _scene_axis(array: np.ndarray, is_matlab: bool) -> int:
    if array.shape[0] < _FEWEST_PIXELS:
        return 0
    if array.shape[2] < _FEWEST_PIXELS:
        return 2
    middle = array[tuple(slice(max(0, n // 2 - 64), n // 2 + 64) for n in array.shape)].astype(
        float
    )
    first, second, last = (np.abs(np.diff(middle, axis=axis)).mean() for axis in range(3))
    if first > _ROUGHER * max(second, last):
        return 0
    if last > _ROUGHER * max(first, second):
        return 2
    if array.shape[0] != array.shape[1] == array.shape[2]:
        return 0
    if array.shape[0] == array.shape[1] != array.shape[2]:
        return 2
    return 2 if is_matlab else 0


def _picture(pixels: np.ndarray, role: Role) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
        raise ValueError(f"it has {pixels.shape[2]} channels; save it as grey, RGB or a TIFF")
    if pixels.ndim == 3 and role == "masks":
        if pixels.max() == 1 or not np.array_equal(pixels, pixels.astype(np.uint8)):
            raise ValueError("its channels are no 8-bit colours; save one number for each class")
        pixels = pixels.astype(np.uint8)
    if pixels.dtype in (np.uint8, np.bool_):
        return Image.fromarray(np.ascontiguousarray(pixels))
    if pixels.ndim == 2:
        return Image.fromarray(np.ascontiguousarray(pixels, np.float32))
    image = Image.fromarray(np.ascontiguousarray(deep_luma(pixels), np.float32))
    image.info[DEEP_RGB] = np.moveaxis(pixels[..., :3], 2, 0)
    return image
