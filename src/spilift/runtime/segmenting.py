"""From a lab's files to masks, with every check on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from spilift.captures import Capture, CaptureFile, Profile, identify, match, open_captures, upright
from spilift.captures.ranking import check_order
from spilift.captures.reading import naming
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.pictures import save_png
from spilift.runtime.model import Model

_COARSEST = 64
"""A subset must hold a quarter of these first patterns, which carry an object's place and size."""


@dataclass(frozen=True)
class Segmentation:
    mask: np.ndarray
    used: int
    """How many of the model's patterns the capture supplied."""
    notes: list[str]
    """Faults that were corrected, and readings that were left out."""


@dataclass(frozen=True)
class Outcome:
    """What became of one capture in a batch: a saved mask, or an error."""

    capture: str
    mask: str | None = None
    used: int | None = None
    notes: Sequence[str] = ()
    error: str | None = None


def segment_capture(
    model: Model,
    file: CaptureFile,
    index: int,
    measurements: int | None = None,
    force: bool = False,
) -> Segmentation:
    """The mask of one capture, from at most the model's first `measurements` patterns.

    `force` skips the judgement of whether the readings look like a scene in the stated order.
    """
    capture = file.at(index)
    with naming(file.label(index)):
        notes = [problem.message for problem in capture.problems]
        if fatal := [problem.message for problem in capture.problems if problem.fatal]:
            raise SpiliftError(" ".join(fatal))
        held = identify(capture, model.acquisition, file.profile)
        if not force and (problem := check_order(capture, held, file.knows_patterns)):
            raise SpiliftError(" ".join([problem.message, *notes]))
        wanted = model.acquisition.first(measurements)
        model.check_count(wanted.measurements)
        values, present = match(upright(capture, held, file.profile), wanted)
        used, coarse = int(present.sum()), present[:_COARSEST]
        enough = used >= model.card.fewest_measurements and coarse.mean() >= 0.25
        if not enough and not _lost_only_by_turning(
            model, replace(capture, acquisition=held), present
        ):
            needs = "all of them" if not model.reads_subsets else "more, above all of the first"
            raise SpiliftError(
                f"It holds {held}{f' ({capture.layout})' * (capture.layout != 'differences')}, "
                f"which give {used} of the model's {wanted}. The model needs {needs}. Display the "
                "frames from `spilift patterns`, or train a model on this capture's patterns. "
                f"{' '.join(notes)}".strip()
            )
        if used < wanted.measurements:
            notes.append(f"It holds {used} of the model's {wanted.measurements} patterns.")
        return Segmentation(model.predict(values, present if enough else None), used, notes)


def _lost_only_by_turning(model: Model, unturned: Capture, present: np.ndarray) -> bool:
    """Whether a bench shows the model's own patterns, but turned, and so misses a last few.

    A prefix of an order can end part-way through a ring of equal rank, which transposing moves.
    To `compact`, whose late readings scatter about zero, those few are as good as noise.
    """
    is_compact = model.card.recipe["system"] == "compact"
    all_but_the_last = present[: int(0.95 * model.acquisition.measurements)].all()
    return bool(is_compact and all_but_the_last and match(unturned, model.acquisition)[1].all())


def segment_file(
    model: Model, path: PathLike, profile: Profile | None = None, measurements: int | None = None
) -> list[Segmentation]:
    """The masks of all the captures in a file, with the checks of `spilift predict`."""
    file = open_captures(path, profile, model.acquisition)
    return [segment_capture(model, file, index, measurements) for index in range(len(file))]


def segment_to_folder(
    model: Model,
    paths: Sequence[Path],
    folder: Path,
    profile: Profile,
    measurements: int | None = None,
    force: bool = False,
) -> Iterator[Outcome]:
    """Save a PNG for each capture. One that fails is reported, and the rest go on."""
    if measurements is not None:
        model.check_count(measurements)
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

    for path in paths:
        try:
            file = open_captures(path, profile, model.acquisition)
        except SpiliftError as error:
            claim(path.stem, is_stem=True)
            yield Outcome(str(path), error=str(error))
            continue
        for index in range(len(file)):
            number = f"_{index:0{len(str(len(file) - 1))}}" * (len(file) > 1)
            target = claim(path.stem + number, is_stem=not number)
            try:
                result = segment_capture(model, file, index, measurements, force)
            except SpiliftError as error:
                yield Outcome(file.label(index), error=str(error))
            else:
                save_png(target, result.mask)
                yield Outcome(file.label(index), str(target), result.used, result.notes)
