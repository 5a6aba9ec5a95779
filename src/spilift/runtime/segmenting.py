"""From a lab's files to masks, with every check on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from spilift.captures import (
    Capture,
    CaptureFile,
    Problem,
    Profile,
    identify,
    match,
    open_captures,
    upright,
)
from spilift.captures.ranking import check_order
from spilift.captures.reading import naming
from spilift.errors import SpiliftError
from spilift.files import PathLike, atomic
from spilift.pictures import save_png
from spilift.runtime.confidence import Prediction
from spilift.runtime.model import Model
from spilift.runtime.signature import check_signature

_COARSEST = 64
"""A subset must hold a quarter of these first patterns, which carry an object's place and size."""
_ORDER_SETTLED = 32
"""After this many sound captures of one file, rival orders are no longer tried on the rest."""


@dataclass(frozen=True)
class Segmentation:
    prediction: Prediction
    used: int
    """How many of the model's patterns the capture supplied."""
    notes: list[str]
    """Faults that were corrected, and readings that were left out."""

    @property
    def mask(self) -> np.ndarray:
        return self.prediction.mask

    @property
    def expected_iou(self) -> float | None:
        """None from a model without a calibration."""
        expected = self.prediction.expected_iou
        return None if expected is None else float(expected)


@dataclass(frozen=True)
class Outcome:
    """What became of one capture in a batch: a saved mask, or an error."""

    capture: str
    mask: str | None = None
    used: int | None = None
    notes: Sequence[str] = ()
    expected_iou: float | None = None
    error: str | None = None


@dataclass(frozen=True)
class Checked:
    """A capture that may get a mask, in the model's order."""

    values: np.ndarray
    read: np.ndarray
    used: int
    notes: list[str]


class Segmenter:
    """Turns one bench's captures into masks, from at most the model's first `measurements`.

    `certain` says that the captures' patterns are known, and not a user's word. `force` skips the
    judgement of whether the readings look like a scene under them.
    """

    def __init__(
        self,
        model: Model,
        profile: Profile,
        measurements: int | None = None,
        *,
        certain: bool = False,
        force: bool = False,
    ) -> None:
        self._model, self._profile, self._certain, self._force = model, profile, certain, force
        self._wanted, self._passed = model.first_patterns(measurements), 0

    def __call__(self, capture: Capture) -> Segmentation:
        return self.predict([self.check(capture)])[0]

    def predict(self, captures: Sequence[Checked]) -> list[Segmentation]:
        """Several at once are faster than one by one."""
        values, present = (
            np.stack([c.values for c in captures]),
            np.stack([c.read for c in captures]),
        )
        batch = self._model.assess(values, None if present.all() else present)
        return [Segmentation(batch[i], c.used, c.notes) for i, c in enumerate(captures)]

    def check(self, capture: Capture) -> Checked:
        model, wanted, profile = self._model, self._wanted, self._profile
        capture = replace(capture, acquisition=identify(capture, model.acquisition, profile))
        if wanted.order == "learned" and profile.orientation:
            raise SpiliftError(
                "Learned patterns cannot be turned once they are measured. Give --transpose, "
                "--flip and --turn to `spilift patterns` instead, and display those frames."
            )
        values, present = match(upright(capture, profile), wanted)
        problems = list(capture.problems)
        if not self._force and not any(problem.fatal for problem in problems):
            problems[:0] = filter(None, [self._doubt(capture)])
        notes, used = [problem.message for problem in problems], int(present.sum())
        if any(problem.fatal for problem in problems):
            raise SpiliftError(" ".join(notes))

        enough = used >= model.card.fewest_measurements and present[:_COARSEST].mean() >= 0.25
        if not enough and not _does_without(model, capture, present):
            needs = "more, above all of the first" if model.reads_subsets else "all of them"
            remedy = "Display the frames from `spilift patterns`, or train on these patterns."
            raise SpiliftError(
                f"It holds {capture.acquisition} as {capture.layout}, which give {used} of the "
                f"model's {wanted}. The model needs {needs}. {' '.join([*notes, remedy])}"
            )
        if used < wanted.measurements:
            notes.append(f"It holds {used} of the model's {wanted.measurements} patterns.")
        self._passed += 1
        return Checked(values, present | (not enough), used, notes)

    def _doubt(self, capture: Capture) -> Problem | None:
        if (signature := self._model.card.signature) is not None:
            return check_signature(
                signature, *match(capture, self._model.acquisition), self._certain
            )
        return check_order(capture, capture.patterns, self._certain, self._passed < _ORDER_SETTLED)


def segment_captures(
    model: Model, file: CaptureFile, measurements: int | None = None, force: bool = False
) -> Iterator[Segmentation | SpiliftError]:
    """Each capture's mask, or why it has none."""
    segment = Segmenter(model, file.profile, measurements, certain=file.knows_patterns, force=force)
    for index in range(len(file)):
        try:
            capture = file.at(index)
            with naming(file.label(index)):
                result = segment(capture)
        except SpiliftError as error:
            yield error
        else:
            yield result


def _does_without(model: Model, unturned: Capture, present: np.ndarray) -> bool:
    """Whether a fixed-rate `compact` lacks only DC, which it never reads, or what turning has cost.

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
                if probabilities:
                    with atomic(target.with_suffix(".probabilities.npy")) as scratch:
                        np.save(scratch, np.asarray(result.prediction.probabilities))
                yield Outcome(
                    file.label(index), str(target), result.used, result.notes, result.expected_iou
                )
