"""Scoring a model on a dataset through a simulated bench, or on recorded captures."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from spilift.datasets import SPLITS, Dataset, Split, load_for_model
from spilift.datasets.recorded import is_recorded
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.metrics import best_constant_mask
from spilift.optics import Faults, simulate
from spilift.runtime.measured import evaluate_recorded
from spilift.runtime.model import Model
from spilift.tasks import TASKS

log = logging.getLogger(__name__)


def dataset_for(model: Model, data: PathLike, split: str = "test") -> Dataset:
    """`data` prepared and split as in the model's training, so that no scene changes sides."""
    recipe = model.card.recipe
    dataset = load_for_model(
        *(str(data), model.acquisition.size, model.classes, model.card.grey),
        split=split,
        split_seed=recipe["split_seed"],
        group=recipe["group"],
        fit=model.card.fit,
    )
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
    shown, score = model.first_patterns(measurements), TASKS[model.card.output].score
    dataset = data if isinstance(data, Dataset) else dataset_for(model, data, split)
    if len(dataset.classes) != len(model.classes):
        raise SpiliftError(
            f"The model has the classes {model.classes}, but {dataset.name} has "
            f"{list(dataset.classes)}. Evaluate it on data with the same classes."
        )
    part: Split = getattr(dataset, split)
    count, rng = shown.measurements, np.random.default_rng(seed)

    def respond(scenes: np.ndarray) -> np.ndarray:
        readings = simulate(shown, scenes, snr=snr, photons=photons, faults=faults, seed=rng)
        # Unchecked: a blank test scene counts as a mistake or a success, and stops nothing.
        return model.run(readings)

    scores = score(respond, part, model.classes)
    scores["per_image"] = dict(zip(part.names, scores["per_image"], strict=True))
    if model.classes and dataset.train.masks is not None and len(dataset.train):
        constant = best_constant_mask(dataset.train.masks, len(model.classes))
        floor = score(lambda scenes: np.broadcast_to(constant, scenes.shape), part, model.classes)
        scores["constant_mask"] = {
            key: floor[key] for key in ("foreground_miou", "foreground_mdice")
        }
    conditions: dict[str, Any] = {
        "measurements": count,
        "snr_db": snr,
        "photons": photons,
        "seed": seed,
    }
    conditions["faults"] = faults and {name: value for name, value in vars(faults).items() if value}
    return {"data": dataset.name, "split": split, "samples": len(part)} | conditions | scores
