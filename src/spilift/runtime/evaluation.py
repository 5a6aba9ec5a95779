"""Scoring a model on a dataset through a simulated bench, or on recorded captures."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spilift.datasets import SPLITS, Dataset, Split, load_for_model
from spilift.datasets.framing import Framing
from spilift.datasets.recorded import is_recorded
from spilift.datasets.scene_labels import LabelledData
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.metrics import best_constant_mask
from spilift.metrics.labels import label_scores
from spilift.optics import Detector, Faults
from spilift.runtime.measured import evaluate_recorded
from spilift.runtime.model import Model
from spilift.runtime.simulation import check_channels
from spilift.tasks import TASKS, Respond

log = logging.getLogger(__name__)


def dataset_for(model: Model, data: PathLike, split: str = "test", labels: bool = False) -> Dataset:
    """`data` prepared and split as in the model's training, so that no scene changes sides."""
    card, size = model.card, model.acquisition.size
    seed, group = card.recipe["split_seed"], card.recipe["group"]
    load = partial(load_for_model, str(data), size, model.classes, card.grey, split=split)
    load = partial(load, split_seed=seed, group=group, fit=card.fit)
    if labels and model.labels:
        labelled = LabelledData(str(data), load, Framing.of(size, card.fit), seed, group, card.grey)
        dataset = labelled.for_scoring(model.labels, split)
    else:
        dataset = load()
    for note in dataset.notes:
        log.info("Note: %s", note)
    return dataset


def evaluate(
    model: Model,
    data: PathLike | Dataset,
    *,
    snr: float | None = None,
    photons: float | None = None,
    faults: Faults | None = None,
    measurements: int | None = None,
    split: str | None = None,
    seed: int = 1,
) -> dict[str, Any]:
    """Scores on one split, as fractions of 1, beside those of the best constant mask.

    For example, `evaluate(load("digits"), "mnist", snr=20)["foreground_miou"]`. The `split` is
    "test" by default. A folder with captures/ is scored on those, as `evaluate_recorded` says.
    Where the data has the model's labels, their scores are under "labels".
    """
    if split not in (None, *SPLITS, "all"):
        raise SpiliftError(f"Unknown split '{split}'. Use one of: {', '.join(SPLITS)}, all.")
    if not isinstance(data, Dataset) and model.classes and is_recorded(str(data)):
        if snr is not None or photons is not None or faults is not None:
            raise SpiliftError(
                f"{data} holds recorded captures, which have their own noise and faults. Drop "
                "--snr, --photons and --faults, or give a folder without captures."
            )
        return evaluate_recorded(model, Path(data), split, measurements)
    split = split or "test"
    model = model.with_patterns(model.acquisition, model.acquisition.size)
    shown = model.first_patterns(measurements)
    dataset = data if isinstance(data, Dataset) else dataset_for(model, data, split, labels=True)
    has_labels = bool(model.labels) and dataset.labels == tuple(model.labels)
    has_only_labels = has_labels and not dataset.classes
    if len(dataset.classes) != len(model.classes) and not has_only_labels:
        raise SpiliftError(
            f"The model has the classes {model.classes}, but {dataset.name} has "
            f"{list(dataset.classes)}. Evaluate it on data with the same classes."
        )
    check_channels(model, dataset.channels, dataset.name)
    part: Split = getattr(dataset, split)

    def bench() -> Respond:
        detector = Detector(snr=snr, photons=photons, faults=faults)
        return partial(detector.read, shown, rng=np.random.default_rng(seed))

    scores = {} if has_only_labels else _task_scores(model, dataset, part, bench())
    if has_labels:
        scores["labels"] = _label_scores(model, part, bench())
    conditions: dict[str, Any] = {
        "measurements": shown.measurements,
        "snr_db": snr,
        "photons": photons,
        "seed": seed,
    }
    conditions["faults"] = faults and {name: value for name, value in vars(faults).items() if value}
    return {"data": dataset.name, "split": split, "samples": len(part)} | conditions | scores


def _task_scores(model: Model, dataset: Dataset, part: Split, read: Respond) -> dict[str, Any]:
    score = TASKS[model.card.output].score
    # Unchecked: a blank test scene counts as a mistake or a success, and stops nothing.
    scores = score(lambda scenes: model.run(read(scenes)), part, model.classes)
    scores["per_image"] = dict(zip(part.names, scores["per_image"], strict=True))
    if model.classes and dataset.train.masks is not None and len(dataset.train):
        constant = best_constant_mask(dataset.train.masks, len(model.classes))
        floor = score(
            lambda scenes: np.broadcast_to(constant, (len(scenes), *constant.shape)),
            part,
            model.classes,
        )
        scores["constant_mask"] = {
            key: floor[key] for key in ("foreground_miou", "foreground_mdice")
        }
    return scores


def _label_scores(model: Model, part: Split, read: Respond) -> dict[str, Any]:
    assert part.labels is not None
    probabilities, is_given = [], []
    for chunk in part.chunks():
        prediction = model.hear(read(part.scenes(chunk)).astype(np.float32))
        probabilities.append(np.asarray(prediction.label_probabilities))
        is_given += [label is not None for label in prediction.label]
    return label_scores(
        part.labels, np.concatenate(probabilities), np.array(is_given), model.labels
    )
