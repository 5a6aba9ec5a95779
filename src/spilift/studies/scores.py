"""Measuring a trained arm on the test split: scores, galleries and signatures of failure."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spilift.datasets import Split
from spilift.metrics import best_constant_mask, confusion_matrices, per_image_iou
from spilift.optics import Acquisition
from spilift.optics.noise import add_gaussian_noise
from spilift.runtime import Model
from spilift.runtime.evaluation import simulate
from spilift.runtime.scoring import score_split
from spilift.studies.jobs import Findings, Job, dataset_of
from spilift.studies.records import FLOOR, Record

GALLERY_SCENES = 6
_METRICS = ("foreground_miou", "foreground_mdice", "psnr", "ssim")
_COMPARED_SCENES = 200
_FAILED_IOU, _STARVED_AREA = 0.25, 0.7

Condition = Mapping[str, Any]


def respond(
    model: Model, condition: Condition, rng: np.random.Generator, scenes: np.ndarray
) -> np.ndarray:
    """The model's outputs for (n, H, W) scenes under a condition's rate and noise."""
    shown = model.acquisition.first(condition.get("measurements"))
    snr, photons = condition.get("snr_db"), condition.get("photons")
    readings = simulate(shown, scenes, snr=snr, photons=photons, seed=rng)
    if "radial_snr_db" in condition:
        radial = Acquisition.named("radial", shown.side, shown.measurements)
        reference = radial.measure(scenes)
        noisy = add_gaussian_noise(reference, condition["radial_snr_db"], radial.is_ac, rng)
        readings = readings + (noisy - reference)
    return model.run(readings)


def about(model: Model) -> dict[str, Any]:
    return {"patterns": model.acquisition.order, "measurements": model.acquisition.measurements}


def scores(job: Job) -> Findings:
    """Under each of the study's conditions, at each rate that the model reads."""
    model, test, found = job.model(), job.test, Findings()
    whole = model.acquisition.measurements
    rates = [*(count for count in job.study.rates if model.reads_subsets and count < whole), whole]
    for noise in job.study.conditions:
        for count in rates:
            condition = about(model) | {"measurements": count} | dict(noise)
            for repeat in range(1, job.scale.noise_seeds + 1) if noise else [None]:
                responder = partial(respond, model, condition, np.random.default_rng(repeat or 0))
                found.records += _records(responder, test, model, condition | {"repeat": repeat})
    if model.classes and (masks := dataset_of(job.recipe).train.masks) is not None:
        constant = best_constant_mask(masks, len(model.classes))
        found.records += _records(
            lambda scenes: np.broadcast_to(constant, scenes.shape), test, model, {"arm": FLOOR}
        )
    shown = test.thinned(GALLERY_SCENES)
    label = job.label if whole == 512 else f"{job.label}, {whole}"
    for noise in job.study.conditions[:2]:
        title = f"At {noise['snr_db']} dB" if noise else "Without noise"
        found.pictures[title, "scene"] = shown.scenes()
        if model.classes and shown.masks is not None:
            found.pictures[title, "truth"] = shown.masks
        found.pictures[title, label] = respond(
            model, noise, np.random.default_rng(1), shown.scenes()
        )
    return found


def _records(responder: Any, test: Split, model: Model, fields: Condition) -> list[Record]:
    results = score_split(responder, test, model.classes)
    return [Record(metric=m, value=results[m], **fields) for m in _METRICS if m in results]


def self_similarity(masks: np.ndarray) -> float:
    """The mean foreground IoU between two of (n, H, W) masks. Two empty ones are alike."""
    flat = (masks > 0).reshape(len(masks), -1).astype(np.float32)
    overlap, areas = flat @ flat.T, flat.sum(axis=1)
    union = areas[:, None] + areas - overlap
    return float(
        np.where(union > 0, overlap / union.clip(1), 1)[np.triu_indices(len(flat), 1)].mean()
    )


def failures(job: Job) -> Findings:
    """Fig. 7. Shares of the true foreground are ratios of area."""
    model, test, found = job.model(), job.test, scores(job)
    compared, rng = test.thinned(_COMPARED_SCENES), np.random.default_rng(1)
    assert compared.masks is not None
    assert test.masks is not None
    clean = respond(model, {}, rng, compared.scenes())
    record = partial(Record, **about(model))
    found.records += [
        record(metric="self_similarity", value=self_similarity(clean)),
        Record(arm="true masks", metric="self_similarity", value=self_similarity(compared.masks)),
    ]
    for label, masks in (("truth", compared.masks), (job.label, clean)):
        found.pictures["Mean occupancy", label] = (masks > 0).mean(axis=0, keepdims=True)

    noise = {"snr_db": 20}
    noisy = np.concatenate([respond(model, noise, rng, test.scenes(c)) for c in test.chunks()])
    failed = per_image_iou(confusion_matrices(test.masks, noisy, len(model.classes))) < _FAILED_IOU
    areas = np.count_nonzero(noisy, (1, 2)) / np.count_nonzero(test.masks, (1, 2)).clip(1)
    signs = {"failure_rate": failed.mean(), "area_ratio": np.median(areas)}
    if failed.any():
        signs["starved_share"] = (areas[failed] < _STARVED_AREA).mean()
    found.records += [
        replace(record(metric=metric, value=float(value)), snr_db=20)
        for metric, value in signs.items()
    ]
    return found
