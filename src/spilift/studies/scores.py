"""Measuring a trained arm on the test split: scores, galleries and signatures of failure."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from spilift.datasets import Split
from spilift.metrics import best_constant_mask, per_image_iou
from spilift.metrics.overlap import pooled_scores
from spilift.optics import Acquisition, simulate
from spilift.optics.noise import noise_level
from spilift.runtime import Model
from spilift.studies.jobs import Findings, Job, dataset_of
from spilift.studies.records import FLOOR, USUAL_COUNT, Record
from spilift.studies.resampling import bootstrap, bootstrap_mean
from spilift.tasks import scene_confusions, scene_fidelities

GALLERY_SCENES = 6
_COMPARED_SCENES = 200
_FAILED_IOU, _STARVED_AREA = 0.25, 0.7

Condition = Mapping[str, Any]
Responder = Callable[[np.ndarray], np.ndarray]


def respond(
    model: Model, condition: Condition, rng: np.random.Generator, scenes: np.ndarray
) -> np.ndarray:
    """The model's outputs for (n, H, W) scenes under a condition's rate and noise."""
    shown = model.acquisition.first(condition.get("measurements"))
    snr, photons = condition.get("snr_db"), condition.get("photons")
    readings = simulate(shown, scenes, snr=snr, photons=photons, seed=rng)
    if "radial_snr_db" in condition:
        # One noise level whatever the patterns and however many, as on one bench.
        radial = Acquisition.named("radial", shown.size, condition["radial_count"])
        sigma = noise_level(radial.measure(scenes), condition["radial_snr_db"], radial.is_ac)
        readings = (readings + sigma * rng.standard_normal(readings.shape)).astype(readings.dtype)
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
    label = job.label if whole == USUAL_COUNT else f"{job.label}, {whole}"
    for noise in job.study.conditions[:2]:
        title = _gallery_title(noise)
        found.pictures[title, "scene"] = shown.scenes()
        if model.classes and shown.masks is not None:
            found.pictures[title, "truth"] = shown.masks
        found.pictures[title, label] = respond(
            model, noise, np.random.default_rng(1), shown.scenes()
        )
    return found


def _gallery_title(noise: Condition) -> str:
    if "radial_snr_db" in noise:
        return f"At equal light, {noise['radial_snr_db']} dB"
    return f"At {noise['snr_db']} dB" if noise else "Without noise"


def pooled_with_spread(confusions: np.ndarray, metric: str) -> dict[str, Any]:
    """A score of (n, K, K) confusions. Each resample is pooled first, as the score itself is."""
    return bootstrap(
        lambda chosen: pooled_scores(confusions[chosen].sum(axis=0))[metric], len(confusions)
    )


def _records(responder: Responder, test: Split, model: Model, fields: Condition) -> list[Record]:
    if model.classes:
        confusions = scene_confusions(responder, test, len(model.classes))
        found = {
            metric: pooled_with_spread(confusions, metric)
            for metric in ("foreground_miou", "foreground_mdice")
        }
    else:
        psnrs, ssims = scene_fidelities(responder, test)
        found = {"psnr": bootstrap_mean(psnrs), "ssim": bootstrap_mean(ssims)}
    return [Record(metric=metric, **figure, **fields) for metric, figure in found.items()]


def _pairwise_iou(masks: np.ndarray) -> np.ndarray:
    """(n, n) foreground IoUs between (n, H, W) masks. Two empty ones are alike."""
    flat = (masks > 0).reshape(len(masks), -1).astype(np.float32)
    overlap, areas = flat @ flat.T, flat.sum(axis=1)
    union = areas[:, None] + areas - overlap
    return np.where(union > 0, overlap / union.clip(1), 1)


def _mean_between(pairs: np.ndarray, chosen: np.ndarray) -> float:
    """A scene that is drawn twice is not compared with itself, unless it is the only one."""
    differ = chosen[:, None] != chosen
    if not differ.any():
        return 1.0
    return float(pairs[np.ix_(chosen, chosen)][differ].mean())


def self_similarity(masks: np.ndarray) -> float:
    """The mean foreground IoU between two of (n, H, W) masks."""
    return _mean_between(_pairwise_iou(masks), np.arange(len(masks)))


def _self_similarity_with_spread(masks: np.ndarray) -> dict[str, Any]:
    return bootstrap(partial(_mean_between, _pairwise_iou(masks)), len(masks))


def failures(job: Job) -> Findings:
    """Fig. 7. Shares of the true foreground are ratios of area."""
    model, test, found = job.model(), job.test, scores(job)
    compared, rng = test.thinned(_COMPARED_SCENES), np.random.default_rng(1)
    assert compared.masks is not None
    clean = respond(model, {}, rng, compared.scenes())
    record = partial(Record, **about(model))
    found.records += [
        record(metric="self_similarity", **_self_similarity_with_spread(clean)),
        Record(
            arm="true masks",
            metric="self_similarity",
            **_self_similarity_with_spread(compared.masks),
        ),
    ]
    for label, masks in (("truth", compared.masks), (job.label, clean)):
        found.pictures["Mean occupancy", label] = (masks > 0).mean(axis=0, keepdims=True)

    noise: Condition = {"snr_db": 20}
    confusions = scene_confusions(partial(respond, model, noise, rng), test, len(model.classes))
    failed = per_image_iou(confusions) < _FAILED_IOU
    areas = confusions[:, :, 1:].sum(axis=(1, 2)) / confusions[:, 1:].sum(axis=(1, 2)).clip(1)
    signs = {
        "failure_rate": bootstrap_mean(failed),
        "area_ratio": bootstrap(lambda chosen: np.median(areas[chosen]), len(areas)),
    }
    if failed.any():
        signs["starved_share"] = bootstrap_mean(areas[failed] < _STARVED_AREA)
    found.records += [record(metric=metric, **noise, **figure) for metric, figure in signs.items()]
    return found
