"""Many capture files to a folder of masks, under names that never collide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from spilift.captures import CaptureFile, Profile, open_captures
from spilift.errors import SpiliftError
from spilift.files import atomic
from spilift.pictures import save_png
from spilift.runtime.model import Model
from spilift.runtime.segmenting import Result, segment_captures


@dataclass(frozen=True)
class Outcome:
    """What became of one capture in a batch: a saved mask, or an error."""

    capture: str
    mask: str | None = None
    used: int | None = None
    notes: Sequence[str] = ()
    expected_iou: float | None = None
    error: str | None = None


def segment_to_folder(
    model: Model,
    paths: Sequence[Path],
    folder: Path,
    profile: Profile,
    measurements: int | None = None,
    force: bool = False,
    probabilities: bool = False,
) -> Iterator[Outcome]:
    """Save a PNG for each capture. One that fails is reported, and the rest go on."""
    if probabilities and model.card.calibration is None:
        raise SpiliftError("This model gives no probabilities. Train it again with this spilift.")
    model.first_patterns(measurements)  # A bad count is refused before any file is read.
    stems = {path.stem.casefold() for path in paths}
    taken: set[str] = set()

    def claim(name: str, is_stem: bool) -> Path:
        """A made-up name yields to any file's own stem. Case is ignored, as on Windows."""
        for attempt in count(1):
            unique = name if attempt == 1 else f"{name}-{attempt}"
            key = unique.casefold()
            if key not in taken and (key not in stems or (is_stem and attempt == 1)):
                break
        taken.add(key)
        return folder / f"{unique}.png"

    def save(file: CaptureFile, index: int, result: Result) -> Outcome:
        number = f"_{index:0{len(str(len(file) - 1))}}" * (len(file) > 1)
        target, label = claim(file.path.stem + number, is_stem=not number), file.label(index)
        if isinstance(result, SpiliftError):
            return Outcome(label, error=str(result))
        save_png(target, result.mask)
        if probabilities:
            with atomic(target.with_suffix(".probabilities.npy")) as scratch:
                np.save(scratch, np.asarray(result.prediction.probabilities))
        return Outcome(label, str(target), result.used, result.notes, result.expected_iou)

    for path in paths:
        try:
            file = open_captures(path, profile, model.acquisition)
        except SpiliftError as error:
            claim(path.stem, is_stem=True)
            yield Outcome(str(path), error=str(error))
        else:
            yield from segment_captures(model, file, partial(save, file), measurements, force)
