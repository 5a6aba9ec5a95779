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
from spilift.optics import Acquisition
from spilift.pictures import save_png
from spilift.runtime.model import Model

_COARSEST = 64
"""A subset must hold a quarter of these first patterns, which carry an object's place and size."""
_ORDER_SETTLED = 32
"""After this many sound captures of one file, rival orders are no longer tried on the rest."""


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


def segment_captures(
    model: Model, file: CaptureFile, measurements: int | None = None, force: bool = False
) -> Iterator[Segmentation | SpiliftError]:
    """Each capture's mask from at most the model's first `measurements`, or why it has none.

    `force` skips the judgement of whether the readings look like a scene in the stated order.
    """
    wanted, passed = model.first_patterns(measurements), 0
    for index in range(len(file)):
        try:
            capture = file.at(index)
            with naming(file.label(index)):
                held = identify(capture, model.acquisition, file.profile)
                problems = list(capture.problems)
                if not force and not any(problem.fatal for problem in problems):
                    doubt = check_order(capture, held, file.knows_patterns, passed < _ORDER_SETTLED)
                    problems[:0] = [doubt] if doubt else []
                if any(problem.fatal for problem in problems):
                    raise SpiliftError(" ".join(problem.message for problem in problems))
                result = _segment(model, replace(capture, acquisition=held), wanted, file.profile)
        except SpiliftError as error:
            yield error
        else:
            passed += 1
            yield result


def _segment(model: Model, capture: Capture, wanted: Acquisition, profile: Profile) -> Segmentation:
    values, present = match(upright(capture, profile), wanted)
    used, notes = int(present.sum()), [problem.message for problem in capture.problems]
    enough = used >= model.card.fewest_measurements and present[:_COARSEST].mean() >= 0.25
    if not enough and not _does_without(model, capture, present):
        needs = "more, above all of the first" if model.reads_subsets else "all of them"
        remedy = "Display the frames from `spilift patterns`, or train a model on these patterns."
        raise SpiliftError(
            f"It holds {capture.acquisition} as {capture.layout}, which give {used} of the "
            f"model's {wanted}. The model needs {needs}. {' '.join([*notes, remedy])}"
        )
    if used < wanted.measurements:
        notes.append(f"It holds {used} of the model's {wanted.measurements} patterns.")
    return Segmentation(model.predict(values, present if enough else None), used, notes)


def _does_without(model: Model, unturned: Capture, present: np.ndarray) -> bool:
    """Whether `compact` lacks only DC, which it never reads, or what turning the scene has cost.

    A prefix of an order can end part-way through a ring of equal rank, which transposing moves.
    Those last few readings scatter about zero, and are as good as noise.
    """
    patterns = model.acquisition
    if model.card.recipe["system"] != "compact" or len(present) < patterns.measurements:
        return False
    lost = np.flatnonzero(~present & patterns.is_ac)
    shows_its_own = match(unturned, patterns)[1][patterns.is_ac].all()
    return not len(lost) or bool(shows_its_own and lost[0] >= 0.95 * patterns.measurements)


def segment_file(
    model: Model, path: PathLike, profile: Profile | None = None, measurements: int | None = None
) -> list[Segmentation]:
    """The masks of all the captures in a file, with the checks of `spilift predict`."""
    results = []
    for result in segment_captures(
        model, open_captures(path, profile, model.acquisition), measurements
    ):
        if isinstance(result, SpiliftError):
            raise result
        results.append(result)
    return results


def segment_to_folder(
    model: Model,
    paths: Sequence[Path],
    folder: Path,
    profile: Profile,
    measurements: int | None = None,
    force: bool = False,
) -> Iterator[Outcome]:
    """Save a PNG for each capture. One that fails is reported, and the rest go on."""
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

    for path in paths:
        try:
            file = open_captures(path, profile, model.acquisition)
        except SpiliftError as error:
            claim(path.stem, is_stem=True)
            yield Outcome(str(path), error=str(error))
            continue
        for index, result in enumerate(segment_captures(model, file, measurements, force)):
            number = f"_{index:0{len(str(len(file) - 1))}}" * (len(file) > 1)
            target = claim(path.stem + number, is_stem=not number)
            if isinstance(result, SpiliftError):
                yield Outcome(file.label(index), error=str(result))
            else:
                save_png(target, result.mask)
                yield Outcome(file.label(index), str(target), result.used, result.notes)
