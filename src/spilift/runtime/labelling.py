"""Pictures to draw masks on, for a lab that has captures and no camera."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spilift.captures import Capture, upright
from spilift.captures.imaging import reconstruct
from spilift.datasets.layout import child
from spilift.datasets.recorded import capture_places
from spilift.errors import SpiliftError
from spilift.files import Outputs
from spilift.optics.resampling import resampled
from spilift.pictures import picture_bytes
from spilift.runtime.model import Model
from spilift.runtime.picturing import estimate
from spilift.runtime.recordings import bench_profile, list_captures

_LEAST_SIDE = 256
"""Smaller pictures are enlarged, since an outline is hard to draw on them."""
_KIND = "picture to label"


def write_pictures(
    root: Path, model: Model, overwrite: bool = False
) -> Iterator[tuple[Path | SpiliftError, list[str]]]:
    """Write images/NAME.png beside each capture of DATA. Yields its path or refusal, and notes."""
    sources = capture_places(root)
    if not sources:
        raise SpiliftError(f"{root} has no captures/ folder. Put the bench's files in one.")
    profile, outputs = bench_profile(root), Outputs(overwrite)
    wanted, channels = [], model.channels if model.channels > 1 else None
    for split, captures in list_captures(
        root, profile, model.acquisition, channels=channels
    ).items():
        home = sources[split].parent
        folder = child(home, "images") or home / "images"
        wanted += [(capture, folder / f"{capture.name}.png") for capture in captures]
    for _, path in wanted:
        outputs.check(path, _KIND)
    for recorded, path in wanted:
        try:
            capture = upright(recorded.decode(), profile)
            picture = _picture(capture, model)
        except SpiliftError as error:
            yield error, []
            continue
        height, width = picture.shape[-2:]
        zoom = -(-_LEAST_SIDE // max(height, width))
        picture = resampled(picture, (zoom * height, zoom * width), True)
        outputs.write(path, _KIND, picture_bytes(picture, path.suffix))
        yield path, [problem.message for problem in capture.problems]


def _picture(capture: Capture, model: Model) -> np.ndarray:
    """A whole basis has an exact picture. For anything less, the model estimates one."""
    shown = capture.patterns
    is_whole = shown.measurements >= np.prod(shown.size) and shown.patterns.is_orthogonal()
    if is_whole:
        return reconstruct(capture)
    if not model.reads_any_patterns:
        raise SpiliftError("Only a model of the default system gives a picture. Drop --model.")
    return estimate(model, capture)[0]
