"""A model's measured score: on a bench's own captures, read exactly as `predict` reads them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from spilift.captures import Capture, CaptureFile
from spilift.captures.imaging import reconstruct
from spilift.datasets.framing import resize_mask
from spilift.datasets.recorded import capture_places
from spilift.errors import SpiliftError
from spilift.metrics import best_constant_mask, confusion_matrices, mask_scores, pooled_scores
from spilift.optics.resampling import resampled
from spilift.optics.unknown import are_unknown
from spilift.runtime.model import Model
from spilift.runtime.recordings import Recorded, Recordings
from spilift.runtime.segmenting import Checked, Result, Segmenter

log = logging.getLogger(__name__)

_RESAMPLES = 2000
_OVERSTATED = 0.15
"""An expected IoU that is more than this above the true one counts as a broken promise."""
_GROUP, _SHOWN = 32, 5


@dataclass(frozen=True)
class Measured:
    """One entry for each capture. A refused one has an empty mask, and an IoU of 0."""

    confusions: np.ndarray
    expected: np.ndarray
    """The expected IoU, or NaN."""
    refusals: list[str | None]
    used: int
    """The most readings that any mask rests on."""
    notes: list[str]

    def scores(self, classes: list[str]) -> dict[str, Any]:
        scores = mask_scores(self.confusions, classes)
        each = np.where([one is None for one in self.refusals], scores["per_image"], 0)
        return scores | {"mean_image_iou": float(each.mean()), "per_image": each.tolist()}


def measure(
    model: Model, data: Recordings, chosen: np.ndarray, measurements: int | None = None
) -> Measured:
    """On the captures at the `chosen` positions."""
    truth = data.labels.masks[chosen]
    masks, expected = np.zeros_like(truth), np.full(len(truth), np.nan)
    refusals, used, guesses = list[str | None](), 0, dict[str, None]()
    captures = [data.captures[position] for position in chosen]
    for row, result in enumerate(_results(model, captures, measurements)):
        if isinstance(result, SpiliftError):
            refusals.append(str(result))
            continue
        refusals.append(None)
        masks[row], used = resize_mask(result.mask, truth.shape[1:]), max(used, result.used)
        if result.expected_iou is not None:
            expected[row] = result.expected_iou
        guesses |= {note: None for note in result.notes if note.startswith("Guessed:")}
    confusions = confusion_matrices(truth, masks, len(model.classes))
    return Measured(confusions, expected, refusals, used, list(guesses))


def _results(model: Model, captures: list[Recorded], most: int | None) -> Iterator[Result]:
    for _, same_file in groupby(captures, lambda capture: id(capture.file)):
        group = list(same_file)
        file = group[0].file
        if isinstance(file, SpiliftError):
            yield file
        else:
            yield from _segmented(model, file, [capture.index for capture in group], most)


def _segmented(
    model: Model, file: CaptureFile, indices: list[int], most: int | None
) -> Iterator[Result]:
    segmenter = Segmenter(model, file.profile, most, certain=file.knows_patterns)
    for start in range(0, len(indices), _GROUP):
        checked = list[Checked | SpiliftError]()
        for index in indices[start : start + _GROUP]:
            try:
                with np.errstate(all="ignore"):
                    checked.append(segmenter.check(file.at(index)))
            except SpiliftError as error:
                checked.append(error)
        yield from segmenter.predict(checked)


def evaluate_recorded(
    model: Model, root: Path, split: str | None = None, measurements: int | None = None
) -> dict[str, Any]:
    """The scores of `evaluate`, with a 95% interval, a classical baseline, and the expected IoU.

    By default all captures are scored, unless the folder has a test/ of its own or the model was
    trained on captures. Then only the test split is. Such a model also keeps to its own rate.
    """
    recipe, is_unknown = model.card.recipe, are_unknown(model.acquisition)
    has_trained = "captures" in model.card.training
    if has_trained and measurements is None:
        measurements = model.acquisition.measurements
    if split is None:
        split = "test" if has_trained or "test" in capture_places(root) else "all"
    data = Recordings.read(
        *(root, model.acquisition, model.size, model.classes),
        *(recipe["split_seed"], recipe["group"], split, model.channels),
    )
    chosen = data.positions(split)
    if not len(chosen):
        raise SpiliftError(f"{root} has no {split} split. Give --split all.")
    names, found = (
        [data.captures[i].name for i in chosen],
        measure(model, data, chosen, measurements),
    )
    refused = {name: why for name, why in zip(names, found.refusals, strict=True) if why}
    for note in (*data.labels.notes, *found.notes):
        log.info("Note: %s", note)
    for name in list(refused)[:_SHOWN]:
        log.info("Refused, and counted as a miss: %s. %s", name, refused[name])

    scores = found.scores(model.classes)
    ious, truth = np.array(scores["per_image"]), data.labels.masks[chosen]
    scores["per_image"] = dict(zip(names, scores["per_image"], strict=True))
    trained = data.positions("train") if split != "all" else chosen
    constant = best_constant_mask(
        data.labels.masks[trained if len(trained) else chosen], len(model.classes)
    )
    floor = _pooled(truth, np.broadcast_to(constant, truth.shape), len(model.classes))
    head = {"data": str(root), "split": split, "samples": len(chosen), "refused": len(refused)}
    head |= {"measurements": found.used, "foreground_miou": scores["foreground_miou"]}
    return (head | {"interval": _interval(found.confusions)} | scores) | {
        "expected_iou": _honesty(found.expected, ious),
        "classical": None if is_unknown else _classical(model, data, chosen, measurements),
        "constant_mask": {key: floor[key] for key in ("foreground_miou", "foreground_mdice")},
    }


def _pooled(truth: np.ndarray, masks: np.ndarray, classes: int) -> dict[str, float]:
    return pooled_scores(confusion_matrices(truth, masks, classes).sum(axis=0))


def _interval(confusions: np.ndarray) -> list[float] | None:
    """The central 95% of the foreground mIoU, over bootstrap draws of the captures."""
    if (count := len(confusions)) < 2:
        return None
    rng = np.random.default_rng(0)
    draws = (confusions[rng.integers(count, size=count)].sum(axis=0) for _ in range(_RESAMPLES))
    scores = [pooled_scores(pooled)["foreground_miou"] for pooled in draws]
    return [float(end) for end in np.quantile(scores, [0.025, 0.975])]


def _honesty(expected: np.ndarray, true: np.ndarray) -> dict[str, float] | None:
    """Over the captures that got a mask."""
    given = ~np.isnan(expected)
    if not given.any():
        return None
    excess = expected[given] - true[given]
    return {
        "mean_expected": float(expected[given].mean()),
        "mean_true": float(true[given].mean()),
        "mean_error": float(np.abs(excess).mean()),
        "share_overstated": float(np.mean(excess > _OVERSTATED)),
    }


def _classical(
    model: Model, data: Recordings, chosen: np.ndarray, most: int | None
) -> dict[str, Any]:
    """Back-projection and Otsu's threshold, against all classes as one, in its better polarity."""
    truth = (data.labels.masks[chosen] > 0).astype(np.uint8)
    bright, dark = np.zeros_like(truth), np.zeros_like(truth)
    for row, position in enumerate(chosen):
        recorded = data.captures[position]
        if isinstance(recorded.file, SpiliftError):
            continue
        try:
            # The very readings that the model is given.
            segmenter = Segmenter(model, recorded.file.profile, most, certain=True, force=True)
            checked = segmenter.check(recorded.decode())
        except SpiliftError:
            continue
        values, present = checked.values, checked.read
        shown = checked.model.acquisition.first(len(present))
        if shown.encoding.leaves_offset:
            values = values - values[..., present].mean(axis=-1, keepdims=True)
        image = reconstruct(Capture(values, present, "differences", values, shown))
        image = image.reshape(-1, *shown.size).mean(axis=0)
        image = resampled(image, truth.shape[1:], smooth=True)
        bright[row] = image > otsu_threshold(image)
        dark[row] = 1 - bright[row]
    scores = {
        objects: _pooled(truth, masks, 2)["foreground_miou"]
        for objects, masks in (("bright", bright), ("dark", dark))
    }
    objects = max(scores, key=lambda name: scores[name])
    method = f"back-projection and Otsu's threshold, for {objects} objects of any class"
    return {"method": method, "foreground_miou": scores[objects]}


def otsu_threshold(image: np.ndarray) -> float:
    """The level that leaves the least variance within the two groups of pixels."""
    levels = np.sort(image, axis=None).astype(np.float64)
    below = np.arange(1, len(levels))
    excess = np.cumsum(levels - levels.mean())[:-1]
    return float(levels[np.argmax(excess**2 / (below * (len(levels) - below)))])
