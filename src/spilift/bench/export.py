"""Writing frames in the forms that DMD software loads, with their manifest."""

import json
import math
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from spilift.bench.frames import Dmd, Frames
from spilift.captures import Profile
from spilift.captures.migrations import MANIFEST_VERSION
from spilift.errors import DAMAGED_RECORD, SpiliftError
from spilift.files import (
    BLANK_SEAL,
    Outputs,
    PathLike,
    atomic,
    checksum,
    is_output,
    scratch_in,
    writing,
)
from spilift.optics import Acquisition

_MANIFEST = "manifest.json"
_KIND = "frames"
_PICTURE_FORMATS = ("png", "bmp")
_PICTURE_NAME = re.compile(r"\d{4,}\.(png|bmp)")
_MOST_FRAMES = 2**21
"""More than any set has; a damaged manifest may claim any number."""
_MAT_LIMIT = 2**31
_ON = np.uint8(255)
"""ALP4lib reads a mirror from the top bit of its byte."""


def _picture_names(count: int, suffix: str) -> list[str]:
    digits = max(4, len(str(count - 1)))
    return [f"{index:0{digits}}.{suffix}" for index in range(count)]


def _levels(frames: Frames, grey: bool) -> Iterator[np.ndarray]:
    return frames.shades() if grey else (frame * _ON for frame in frames)


def _pictures(path: Path, frames: Frames, grey: bool, suffix: str) -> None:
    path.mkdir()
    pictures = map(Image.fromarray, frames.shades()) if grey else map(_one_bit, frames)
    for name, picture in zip(_picture_names(len(frames), suffix), pictures, strict=True):
        picture.save(path / name, compress_level=1)


def _one_bit(frame: np.ndarray) -> Image.Image:
    return Image.frombytes("1", (frame.shape[1], len(frame)), np.packbits(frame, axis=1).tobytes())


def _bits(path: Path, frames: Frames, grey: bool) -> None:
    if grey:
        raise SpiliftError("A .bin file has one bit a mirror. Drop --grey, or use another format.")
    with path.open("wb") as file:
        for frame in frames:
            file.write(np.packbits(frame, axis=1).tobytes())


def _npy(path: Path, frames: Frames, grey: bool) -> None:
    header = {"descr": "|u1", "fortran_order": False, "shape": frames.shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for frame in _levels(frames, grey):
            file.write(frame.tobytes())


def _mat(path: Path, frames: Frames, grey: bool) -> None:
    from scipy.io import savemat

    if math.prod(frames.shape) >= _MAT_LIMIT:
        raise SpiliftError("These frames pass a MAT file's 2 GiB. Write .bin or .npy instead.")
    stack = np.empty((*frames.shape[1:], len(frames)), np.uint8, order="F")
    for index, frame in enumerate(_levels(frames, grey)):
        stack[:, :, index] = frame
    savemat(path, {"frames": stack}, do_compression=True)


FRAME_FORMATS: dict[str, tuple[Callable[[Path, Frames, bool], None], str]] = {
    "png": (partial(_pictures, suffix="png"), "pictures numbered from 0; white is on"),
    "bmp": (partial(_pictures, suffix="bmp"), "pictures numbered from 0; white is on"),
    "bin": (_bits, "rows from the top, padded to whole bytes; bit 7 is the leftmost mirror"),
    "npy": (_npy, "uint8 (frame, row, column); 255 is on"),
    "mat": (_mat, "variable 'frames', uint8 (row, column, frame); 255 is on"),
}


def export_frames(
    acquisition: Acquisition,
    out: PathLike,
    dmd: str = "dlp7000",
    kind: str | None = None,
    profile: Profile | None = None,
    *,
    grey: bool = False,
    overwrite: bool = False,
    inputs: Sequence[PathLike | None] = (),
) -> dict[str, Any]:
    """Write the frames and return their manifest.

    `kind` is one of FRAME_FORMATS: by default `out`'s suffix, or a folder of PNGs. The frames
    undo the `profile`'s orientation, so that their captures need none. Shades are dithered
    to mirrors that are on or off, unless `grey` asks for 8 bits.

    Earlier frames are replaced. Other files need `overwrite`, and `inputs` are never replaced.

        export_frames(model.acquisition, "frames.bin", dmd="1920x1080")
    """
    path = Path(out)
    frames = Frames(acquisition, Dmd.parse(dmd), profile.orientation if profile else [])
    suffix = path.suffix.lower().lstrip(".")
    kind = kind or (suffix if suffix in FRAME_FORMATS else "png")
    if kind not in FRAME_FORMATS:
        raise SpiliftError(f"Unknown format '{kind}'. Use one of: {', '.join(FRAME_FORMATS)}.")
    manifest = {
        "format_version": MANIFEST_VERSION,
        "format": kind,
        "encoding": FRAME_FORMATS[kind][1],
        "frames": len(frames),
        "grey": grey,
        "sequence": acquisition.encoding.description,
        "dmd": vars(frames.dmd),
        "scale": frames.scale,
        "top": frames.corner[0],
        "left": frames.corner[1],
        "orientation": frames.orientation,
        "acquisition": acquisition.to_record(),
    }
    outputs = Outputs(overwrite, inputs)
    if kind in _PICTURE_FORMATS:
        return _save_folder(path, frames, manifest, outputs)
    return _save_file(path, frames, manifest, outputs)


def _save_file(
    path: Path, frames: Frames, manifest: dict[str, Any], outputs: Outputs
) -> dict[str, Any]:
    beside = Path(f"{path}.{_MANIFEST}")
    outputs.permit(path, _are_own([path], beside))
    outputs.check(beside, _KIND)
    with atomic(path) as scratch:
        FRAME_FORMATS[manifest["format"]][0](scratch, frames, manifest["grey"])
        outputs.remove(beside)  # A crash must not leave new frames with the old manifest.
    return _save_manifest(beside, manifest, [path], outputs)


def _save_folder(
    folder: Path, frames: Frames, manifest: dict[str, Any], outputs: Outputs
) -> dict[str, Any]:
    """Old frames go, since they must not mix in. Other files in the folder stay."""
    kind = manifest["format"]
    if folder.exists() and not folder.is_dir():
        raise SpiliftError(f"{folder} is a file, and {kind} frames need a folder. Name another.")
    names = _picture_names(len(frames), kind)
    if not folder.exists():
        with atomic(folder) as scratch:
            FRAME_FORMATS[kind][0](scratch, frames, manifest["grey"])
            files = [scratch / name for name in names]
            return _save_manifest(scratch / _MANIFEST, manifest, files, outputs)
    old = _old_pictures(folder, names, outputs)
    with writing(folder / _MANIFEST):
        scratch = scratch_in(folder)
        try:
            FRAME_FORMATS[kind][0](scratch, frames, manifest["grey"])
            for path in (*old, folder / _MANIFEST):
                outputs.remove(path)
            for name in names:
                (scratch / name).replace(folder / name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return _save_manifest(folder / _MANIFEST, manifest, [folder / n for n in names], outputs)


def _old_pictures(folder: Path, new_names: list[str], outputs: Outputs) -> list[Path]:
    """The frames to remove from a folder, provided that the rule allows it."""
    contents = sorted(folder.glob("[!.]*"))
    old = [path for path in contents if _PICTURE_NAME.fullmatch(path.name)]
    is_own = _are_own(old, folder / _MANIFEST)
    if contents and not (is_own or outputs.overwrite):
        raise SpiliftError(
            f"{folder} is in use. Choose a new folder, or put the frames among its files with "
            "--overwrite (in Python, overwrite=True)."
        )
    expected = {*new_names, *_listed_pictures(folder / _MANIFEST)}
    if strays := [path for path in old if path.name not in expected]:
        raise SpiliftError(
            f"{strays[0]} would be taken for one of the frames. Move the numbered pictures out "
            "of that folder, or choose another."
        )
    for path in (*old, folder / _MANIFEST):
        outputs.permit(path, is_own)
    return old


def _listed_pictures(manifest: Path) -> list[str]:
    try:
        stored = json.loads(manifest.read_bytes())
        return _picture_names(min(stored["frames"], _MOST_FRAMES), stored["format"])
    except (OSError, *DAMAGED_RECORD):
        return []


def _are_own(frames: list[Path], manifest: Path) -> bool:
    """Frames carry no seal, which DMD software might trip over: their manifest vouches for them."""
    if not is_output(manifest, _KIND) or not all(map(Path.is_file, frames)):
        return False
    return json.loads(manifest.read_bytes())["checksum"] == checksum(frames)


def _save_manifest(
    path: Path, manifest: dict[str, Any], frames: list[Path], outputs: Outputs
) -> dict[str, Any]:
    stored = {"seal": BLANK_SEAL, "checksum": checksum(frames)} | manifest
    outputs.write(path, _KIND, f"{json.dumps(stored)}\n".encode())
    return json.loads(path.read_bytes())
