"""Fitting a trained network's confidence, and its point of settling, on validation scenes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from spilift.metrics import confusion_matrices, per_image_iou, pooled_scores
from spilift.networks.network import decide
from spilift.runtime.confidence import Calibration, class_probabilities, implied_iou, thinned
from spilift.runtime.streaming import agreement, has_settled, look_counts
from spilift.training.trainer import Trainer

_COUNT_COSTS, _BOTH_COST = 0.005, 0.007
"""The foreground mIoU that stopping early may lose on validation scenes."""
_CHUNK = 32
_FITTED_PIXELS = 2**18


def fit_confidence(trainer: Trainer, classes: int, fewest: int, scenes: int) -> Calibration:
    """From so many validation `scenes`; a small split meets several draws of the conditions."""
    split, read = trainer.validation, trainer.mixed_conditions()
    assert split.masks is not None
    all_logits, all_masks, all_ious = [], [], []
    chosen = np.resize(split.sample(scenes), scenes)
    for chunk in np.array_split(chosen, -(-scenes // _CHUNK)):
        outputs = trainer.outputs(split.scenes(chunk), read)
        decided = decide(outputs).numpy()
        all_ious.append(per_image_iou(confusion_matrices(split.masks[chunk], decided, classes)))
        all_logits.append(thinned(outputs.float().numpy()))
        all_masks.append(thinned(decided))
    logits, masks, true_ious = map(np.concatenate, (all_logits, all_masks, all_ious))
    temperature, power = fit_scales(logits, masks, thinned(split.masks)[chosen], true_ious)
    rule = _stopping_rule(trainer, classes, fewest, scenes // 2)
    return replace(rule, temperature=temperature, power=power)


def fit_scales(
    logits: np.ndarray, masks: np.ndarray, truth: np.ndarray, true_ious: np.ndarray
) -> tuple[float, float]:
    """A `Calibration`'s temperature and power, from held-out (B, K, H, W) logits and masks."""
    temperature = _temperature(logits, truth)
    implied = implied_iou(class_probabilities(logits, temperature), masks)
    return temperature, best_factor(lambda power: np.abs(implied**power - true_ious).mean())


def best_factor(cost: Callable[[float], float]) -> float:
    found = minimize_scalar(lambda log: cost(np.exp(log)), bounds=(-2, 3), options={"xatol": 0.01})
    return round(float(np.exp(found.x)), 3)


def _temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """The one that makes the true classes likeliest."""
    stride = (1 + truth.size // _FITTED_PIXELS) | 1  # Odd, so that it meets every column.
    pixels = np.moveaxis(logits, 1, 0).reshape(logits.shape[1], 1, -1)[..., ::stride].copy()
    classes = truth.reshape(1, 1, -1)[..., ::stride].astype(np.intp)

    def surprise(temperature: float) -> float:
        likelihoods = np.take_along_axis(class_probabilities(pixels, temperature), classes, 0)
        return -np.log(likelihoods + 1e-7).mean()

    return best_factor(surprise)


def _stopping_rule(trainer: Trainer, classes: int, fewest: int, scenes: int) -> Calibration:
    """The fewest patterns, and then the lowest agreement, from which stopping costs little."""
    split, acquisition = trainer.validation, trainer.acquisition
    counts = look_counts(fewest, acquisition.measurements)
    rule = Calibration(settled_by=counts[-1])
    if len(counts) == 1 or split.masks is None:
        return rule

    def first(count: int, scenes: Tensor) -> Tensor:
        position = torch.arange(acquisition.measurements, device=scenes.device)
        return trainer.measure(scenes) * (position < count)

    def looks(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert split.masks is not None
        shown, truth = split.scenes(chunk), split.masks[chunk]
        masks, agreements, confusions = [], [], []
        for count in counts:
            whole_masks = trainer.respond(shown, partial(first, count))
            masks.append(thinned(whole_masks))
            agreements.append(agreement(masks, classes))
            confusions.append(confusion_matrices(truth, whole_masks, classes))
        return np.stack(agreements), np.stack(confusions)

    chosen = split.sample(scenes)
    parts = map(looks, np.array_split(chosen, -(-len(chosen) // _CHUNK)))
    agreed, by_look = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    agreed[-1] = np.inf

    def score(rule: Calibration) -> float:
        stops = has_settled(agreed, np.array(counts)[:, None], rule).argmax(axis=0)
        return pooled_scores(by_look[stops, np.arange(len(chosen))].sum(axis=0))["foreground_miou"]

    whole = score(rule)
    for count in reversed(counts):
        if score(sooner := replace(rule, settled_by=count)) < whole - _COUNT_COSTS:
            break
        rule = sooner
    for thousandths in range(999, 799, -1):
        if score(sooner := replace(rule, settled_at=thousandths / 1000)) < whole - _BOTH_COST:
            break
        rule = sooner
    return rule
