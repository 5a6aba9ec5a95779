"""From a lab's files to masks, with every check on the way."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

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
from spilift.captures.matching import shared_count
from spilift.captures.ranking import check_order
from spilift.captures.reading import check_detectors, naming
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.optics import Acquisition
from spilift.optics.unknown import are_unknown
from spilift.runtime.confidence import Prediction
from spilift.runtime.model import Model
from spilift.runtime.signature import check_signature
from spilift.verdicts import NOTES, OTHER_PATTERNS, REFUSED, TOO_NOISY, refusal

_COARSEST = 64
"""A subset must hold a quarter of these first patterns, which carry an object's place and size."""
_NEARLY_ALL = 0.95
_GROUP = 32
_ORDER_SETTLED = 8
"""After this many sound captures of one file, rival orders are no longer tried on the rest."""


@dataclass(frozen=True)
class Segmentation:
    """The result for one capture of a file."""

    prediction: Prediction
    used: int
    """How many readings the mask rests on."""
    notes: list[str]
    """What was guessed, corrected or left out, and any doubt of the judge's."""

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
    """A capture that may get a mask, in the order of the model that is to read it."""

    model: Model
    values: np.ndarray
    read: np.ndarray
    used: int
    notes: list[str]
    noise: Any = None
    refused_as: str | None = None
    """The verdict that `force` has set aside, if a check before the judge gave one."""


Result = Segmentation | SpiliftError


class Segmenter:
    """Turns one bench's captures into masks, from at most their first `measurements`.

    `certain` says that the captures' patterns are known, and not a user's word. `force` gives a
    mask, with a note, even where the readings do not look like a scene under them.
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
        model.check_rate(measurements)
        self._most, self._passed, self._reader = measurements, 0, model
        own = model.acquisition
        self._wanted = own.first(min(measurements or own.measurements, own.measurements))

    def predict(self, captures: Sequence[Checked | SpiliftError]) -> list[Result]:
        """Several at once are faster than one by one. A refusal stays in its place."""
        sound, results = [one for one in captures if isinstance(one, Checked)], list[Result]()
        try:
            for _, alike in groupby(sound, lambda one: (one.model, len(one.read))):
                results += self._predict(list(alike))
        except SpiliftError as error:
            if len(captures) == 1:
                return [error]
            return [result for capture in captures for result in self.predict([capture])]
        remaining = iter(results)
        return [next(remaining) if isinstance(one, Checked) else one for one in captures]

    def _predict(self, captures: Sequence[Checked]) -> Iterator[Result]:
        values, read = np.stack([c.values for c in captures]), np.stack([c.read for c in captures])
        noise = [c.noise if np.ndim(c.noise) else c.noise or np.nan for c in captures]
        batch = captures[0].model.assess(
            values,
            None if read.all() else read,
            force=self._force,
            noise=noise,
        )
        # Far quicker for all at once, and each capture then has its own.
        _ = batch.expected_iou, batch.label
        for index, capture in enumerate(captures):
            prediction, notes = batch[index], capture.notes
            if prediction.verdict in REFUSED and not self._force:
                yield refusal(prediction.verdict, notes)
                continue
            if capture.refused_as is not None:
                prediction = prediction.overruled(capture.refused_as)
            elif prediction.verdict in NOTES:
                notes = [*notes, NOTES[prediction.verdict]]
            yield Segmentation(prediction, capture.used, notes)

    def check(self, capture: Capture) -> Checked:
        model, problems = self._model, list(capture.problems)
        check_detectors(capture.channels, model.channels)
        forced: list[Problem] = []
        if self._force and capture.acquisition is not None:
            forced = [problem for problem in problems if problem.kind == "order"]
            problems = [problem for problem in problems if problem.kind != "order"]
            capture = replace(capture, problems=tuple(problems))
        if not any(problem.fatal for problem in problems):
            capture = replace(
                capture, acquisition=identify(capture, model.acquisition, self._profile)
            )
            if not forced and (doubt := self._doubt(capture)):
                (forced if self._force else problems).insert(0, doubt)
        notes = [problem.message for problem in problems]
        if any(problem.fatal for problem in problems):
            if problems[0].kind == "noise":
                raise refusal(TOO_NOISY, notes[1:])
            raise SpiliftError(" ".join(notes))
        read = self._for_any_patterns if model.reads_any_patterns else self._for_own_patterns
        checked = read(capture, notes)
        if forced:
            note = f"This mask was forced, and is probably wrong. {forced[0].message}"
            verdict = TOO_NOISY if forced[0].kind == "noise" else OTHER_PATTERNS
            return replace(checked, notes=[note, *checked.notes], refused_as=verdict)
        self._passed += 1
        return checked

    def _for_any_patterns(self, capture: Capture, notes: list[str]) -> Checked:
        capture, model, wanted = upright(capture, self._profile), self._model, self._wanted
        held = capture.patterns
        if _may_share_patterns(held, wanted):
            # The model's own lift is the quickest, and a rate means its own first patterns.
            values, present = match(capture, wanted)
            used = int(present.sum())
            is_all = used == capture.present.sum()
            if is_all or (wanted.measurements == self._most and present.mean() > _NEARLY_ALL):
                count = max(model.fewest_measurements, len(present) - int(present[::-1].argmax()))
                return Checked(
                    model, values[..., :count], present[:count], used, notes, capture.noise
                )
        shown = held.first(min(self._most or held.measurements, held.measurements))
        reader = self._reader.acquisition
        if reader != shown or reader.encoding is not shown.encoding:
            self._reader = model.with_patterns(shown)
        values, present = (
            capture.values[..., : shown.measurements],
            capture.present[: shown.measurements],
        )
        return Checked(self._reader, values, present, int(present.sum()), notes, capture.noise)

    def _for_own_patterns(self, capture: Capture, notes: list[str]) -> Checked:
        model, wanted = self._model, self._wanted
        if wanted.rows is None and self._profile.orientation:
            raise SpiliftError(
                "This model's patterns cannot be turned once they are measured. Give --transpose, "
                "--flip and --turn to `spilift patterns` instead, and display those frames."
            )
        turned = upright(capture, self._profile)
        values, present = match(turned, wanted)
        used, counted = int(present.sum()), int((present | ~wanted.is_ac).sum())
        enough = counted >= model.fewest_measurements and present[:_COARSEST].mean() >= 0.25
        if not model.reads_subsets:
            enough = used == model.fewest_measurements
        if not enough and not _does_without(model, capture, present):
            needs = "more, above all of the first" if model.reads_subsets else "all of them"
            remedy = "Display the frames from `spilift patterns`, or train on these patterns."
            raise SpiliftError(
                f"It holds {capture.acquisition} as {capture.layout}, which give {used} of the "
                f"model's {wanted}. The model needs {needs}. {' '.join([*notes, remedy])}"
            )
        held = len(capture.present)
        if (shared := shared_count(turned.patterns, wanted)) < min(held, wanted.measurements):
            note = f"Only {shared} of its {held} patterns are among those that the model reads."
            notes = [*notes, f"{note} The rest were not used."]
        return Checked(model, values, present | (not enough), used, notes, capture.noise)

    def _doubt(self, capture: Capture) -> Problem | None:
        """What speaks against the patterns, beside the word of the model's judge."""
        # Patterns that nobody stated have met their rivals already, when they were guessed.
        model, rivals = self._model, bool(self._profile.patterns) and self._passed < _ORDER_SETTLED
        if are_unknown(model.acquisition):
            return None
        if model.card.signature is not None:
            return check_signature(
                model.card.signature, *match(capture, model.acquisition), self._certain
            )
        if not model.has_judge:
            return check_order(capture, capture.patterns, self._certain, rivals)
        if self._certain or not rivals:
            return None
        # Similar orders each give a likely scene, and part only when set against each other.
        doubt = check_order(capture, capture.patterns)
        return None if doubt is None or doubt.kind == "noise" else doubt


def _may_share_patterns(held: Acquisition, own: Acquisition) -> bool:
    if held.encoding.leaves_offset != own.encoding.leaves_offset:
        return False
    if held.rows is not None and own.rows is not None:
        return held.size[0] * own.size[1] == held.size[1] * own.size[0]
    shared = min(held.measurements, own.measurements)
    return held.first(shared) == own.first(shared)


def _does_without(model: Model, unturned: Capture, present: np.ndarray) -> bool:
    """Whether a fixed-rate model lacks only DC, where it never reads that, or what turning cost.

    A prefix of an order can end part-way through a ring of equal rank, which transposing moves.
    Those last few readings scatter about zero, and are as good as noise.
    """
    patterns = model.acquisition
    if not model.card.ignores_dc or len(present) < patterns.measurements:
        return False
    lost = np.flatnonzero(~present & patterns.is_ac)
    shows_its_own = match(unturned, patterns)[1][patterns.is_ac].all()
    return not len(lost) or bool(shows_its_own and lost[0] >= _NEARLY_ALL * patterns.measurements)


def segment_captures[Finished](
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
        except SpiliftError as error:
            return error

    def predict(group: dict[int, Checked | SpiliftError]) -> list[Finished]:
        finished = []
        for index, result in zip(group, segmenter.predict(list(group.values())), strict=True):
            if isinstance(result, SpiliftError) and result is not group[index]:
                result.args = (f"{file.label(index)}: {result}",)
            finished.append(finish(index, result))
        return finished

    # The model, which needs little Python, has one group while the others are checked and saved.
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(predict, {})
        for start in range(0, len(file), _GROUP):
            group = {index: check(index) for index in range(len(file))[start : start + _GROUP]}
            done, pending = pending.result(), pool.submit(predict, group)
            yield from done
        yield from pending.result()


def segment_file(
    model: Model, path: PathLike, profile: Profile | None = None, measurements: int | None = None
) -> list[Segmentation]:
    """The masks of all the captures in a file, with the checks of `spilift predict`.

    For example, `segment_file(load("shapes"), "capture.txt", Profile(patterns="zigzag", size=64))`.
    """

    def accept(_: int, result: Result) -> Segmentation:
        if isinstance(result, SpiliftError):
            raise result
        return result

    file = open_captures(path, profile, model.acquisition, model.channels)
    return list(segment_captures(model, file, accept, measurements))
