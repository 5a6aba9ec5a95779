"""Writing frames in the forms that DMD software loads, with their manifest."""

import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from spilift.bench.frames import Dmd, Frames
from spilift.captures import Profile
from spilift.captures.patterns import MANIFEST_VERSION
from spilift.errors import SpiliftError
from spilift.files import PathLike, atomic, write_text
from spilift.optics import Acquisition

_MANIFEST = "manifest.json"
_MAT_LIMIT = 2**31
_ON = np.uint8(255)
"""ALP4lib reads a mirror from the top bit of its byte."""


def _pictures(path: Path, frames: Frames, suffix: str) -> None:
    path.mkdir()
    digits = max(4, len(str(len(frames) - 1)))
    for index, frame in enumerate(frames):
        packed = np.packbits(frame, axis=1).tobytes()
        picture = Image.frombytes("1", frame.shape[::-1], packed)
        picture.save(path / f"{index:0{digits}}.{suffix}", compress_level=1)


def _bits(path: Path, frames: Frames) -> None:
    with path.open("wb") as file:
        for frame in frames:
            file.write(np.packbits(frame, axis=1).tobytes())


def _npy(path: Path, frames: Frames) -> None:
    header = {"descr": "|u1", "fortran_order": False, "shape": frames.shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for frame in frames:
            file.write((frame * _ON).tobytes())


def _mat(path: Path, frames: Frames) -> None:
    from scipy.io import savemat

    if math.prod(frames.shape) >= _MAT_LIMIT:
        raise SpiliftError("These frames pass a MAT file's 2 GiB. Write .bin or .npy instead.")
    stack = np.empty((*frames.shape[1:], len(frames)), np.uint8, order="F")
    for index, frame in enumerate(frames):
        stack[:, :, index] = frame * _ON
    savemat(path, {"frames": stack}, do_compression=True)


FRAME_FORMATS: dict[str, tuple[Callable[[Path, Frames], None], str]] = {
    "png": (partial(_pictures, suffix="png"), "1-bit pictures numbered from 0; white is on"),
    "bmp": (partial(_pictures, suffix="bmp"), "1-bit pictures numbered from 0; white is on"),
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
) -> dict[str, Any]:
    """Write the frames and return their manifest.

    `kind` is one of FRAME_FORMATS: by default `out`'s suffix, or a folder of PNGs. The frames
    undo the `profile`'s orientation, so that their captures need none.
    """
    path = Path(out)
    frames = Frames(acquisition, Dmd.parse(dmd), profile.orientation if profile else [])
    suffix = path.suffix.lower().lstrip(".")
    kind = kind or (suffix if suffix in FRAME_FORMATS else "png")
    if kind not in FRAME_FORMATS:
        raise SpiliftError(f"Unknown format '{kind}'. Use one of: {', '.join(FRAME_FORMATS)}.")
    write, encoding = FRAME_FORMATS[kind]
    is_folder = kind in ("png", "bmp")
    if is_folder and path.exists() and (path.is_file() or any(path.iterdir())):
        raise SpiliftError(
            f"{path} is in use, and old frames must not mix in. Choose a new folder."
        )
    manifest = {
        "format_version": MANIFEST_VERSION,
        "format": kind,
        "encoding": encoding,
        "frames": len(frames),
        "sequence": "each pattern, then its complement",
        "dmd": vars(frames.dmd),
        "scale": frames.scale,
        "top": frames.corner[0],
        "left": frames.corner[1],
        "orientation": frames.orientation,
        "acquisition": acquisition.to_record(),
    }
    text = json.dumps(manifest) + "\n"
    with atomic(path.absolute()) as scratch:
        write(scratch, frames)
        if is_folder:
            write_text(scratch / _MANIFEST, text)
            if path.exists():
                path.rmdir()  # Windows renames onto no folder, even an empty one.
    if not is_folder:
        write_text(path.with_name(f"{path.name}.{_MANIFEST}"), text)
    return manifest
