"""From a lab's files to masks, with every check on the way."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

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
from spilift.files import PathLike
from spilift.runtime.confidence import Prediction
from spilift.runtime.model import Model
from spilift.runtime.signature import check_signature

_COARSEST = 64
"""A subset must hold a quarter of these first patterns, which carry an object's place and size."""
_GROUP = 32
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
class Checked:
    """A capture that may get a mask, in the model's order."""

    values: np.ndarray
    read: np.ndarray
    used: int
    notes: list[str]


Result = Segmentation | SpiliftError
Finished = TypeVar("Finished")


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

    def predict(self, captures: Sequence[Checked | SpiliftError]) -> list[Result]:
        """Several at once are faster than one by one. A refusal stays in its place."""
        sound = [capture for capture in captures if isinstance(capture, Checked)]
        try:
            masks = iter(self._predict(sound) if sound else ())
        except SpiliftError as refusal:
            if len(captures) == 1:
                return [refusal]
            return [result for capture in captures for result in self.predict([capture])]
        return [next(masks) if isinstance(one, Checked) else one for one in captures]

    def _predict(self, captures: Sequence[Checked]) -> list[Segmentation]:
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
    model: Model,
    file: CaptureFile,
    finish: Callable[[int, Result], Finished],
    measurements: int | None = None,
    force: bool = False,
) -> Iterator[Finished]:
    """What `finish` makes of each capture's number and its mask, or of why it has none."""
    segmenter = Segmenter(
        model, file.profile, measurements, certain=file.knows_patterns, force=force
    )

    def check(index: int) -> Checked | SpiliftError:
        try:
            capture = file.at(index)
            with naming(file.label(index)):
                return segmenter.check(capture)
        except SpiliftError as refusal:
            return refusal

    def predict(group: dict[int, Checked | SpiliftError]) -> list[Finished]:
        finished = []
        for index, result in zip(group, segmenter.predict(list(group.values())), strict=True):
            if isinstance(result, SpiliftError) and result is not group[index]:
                result = SpiliftError(f"{file.label(index)}: {result}")
            finished.append(finish(index, result))
        return finished

    # One group is checked while the model and the disk, which need little Python, have the last.
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(predict, {})
        for start in range(0, len(file), _GROUP):
            group = {index: check(index) for index in range(len(file))[start : start + _GROUP]}
            yield from pending.result()
            pending = pool.submit(predict, group)
        yield from pending.result()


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

    def accept(_: int, result: Result) -> Segmentation:
        if isinstance(result, SpiliftError):
            raise result
        return result

    file = open_captures(path, profile, model.acquisition)
    return list(segment_captures(model, file, accept, measurements))
