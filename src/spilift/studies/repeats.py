"""Figs. 8 and 9: how right and how steady the masks of repeated captures are."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from spilift.datasets.images import on_black, open_image, resize_mask
from spilift.errors import SpiliftError
from spilift.optics import add_gaussian_noise, simulate
from spilift.optics.faults import ORDINARY
from spilift.runtime import Model
from spilift.runtime.segmenting import segment_file
from spilift.studies.jobs import Findings, Job, RealCaptures
from spilift.studies.records import Record
from spilift.studies.resampling import bootstrap_mean
from spilift.studies.scores import GALLERY_SCENES, about, scores, self_similarity

_TARGETS, _REPEATS, _SNR_DB = 20, 4, 20


def _agreement(masks: np.ndarray, truth: np.ndarray | None) -> Iterator[tuple[str, float]]:
    """Of one scene's (repeats, H, W) masks, by foreground. Coverage is recall."""
    yield "run_to_run_iou", self_similarity(masks)
    if truth is not None and truth.any():
        yield "iou", float(np.mean([self_similarity(np.stack([mask, truth])) for mask in masks]))
        yield "coverage", float((masks[:, truth > 0] > 0).mean())


def _real(model: Model, captures: RealCaptures) -> tuple[np.ndarray, np.ndarray | None]:
    results = [r for path in captures.paths for r in segment_file(model, path, captures.profile)]
    if len(results) < 2:
        raise SpiliftError("Run-to-run IoU needs at least two captures of the same scene.")
    masks = np.stack([result.mask for result in results])
    if captures.truth is None:
        return masks, None
    levels = np.asarray(on_black(open_image(captures.truth)).convert("F"))
    # A quarter of the peak keeps every class, and drops a JPEG's ringing.
    return masks, resize_mask((levels > levels.max() / 4).astype(np.uint8), model.acquisition.size)


def bench(job: Job) -> Findings:
    """Without real captures: several test scenes, each under ordinary faults and fresh noise."""
    model, found, title = job.model(), Findings(), "Repeated captures of one scene"
    # A verdict sets each network's score beside the paper's.
    found.records += scores(job).records
    measured: list[tuple[str, float]] = []
    if job.captures is not None:
        masks, truth = _real(model, job.captures)
        measured += _agreement(masks, truth)
    else:
        targets, rng = job.test.thinned(_TARGETS), np.random.default_rng(1)
        assert targets.masks is not None
        for scene, truth in zip(targets.scenes(), targets.masks, strict=True):
            clean = model.run(model.acquisition.measure(scene[None]))[0]
            measured.append(("simulated_iou", self_similarity(np.stack([clean, truth]))))
            # The optics stay as they are between captures; only the noise is new.
            seen = simulate(model.acquisition, scene, faults=ORDINARY, seed=rng)
            noisy = add_gaussian_noise(
                np.tile(seen, (_REPEATS, 1)), _SNR_DB, model.acquisition.is_ac, rng
            )
            masks = model.run(noisy)
            measured += _agreement(masks, truth)
    record = partial(Record, **about(model))
    for metric in dict(measured):
        of_scenes = np.array([value for name, value in measured if name == metric])
        found.records.append(record(metric=metric, **bootstrap_mean(of_scenes)))
    masks = masks[:GALLERY_SCENES]
    if truth is not None:
        found.pictures[title, "truth"] = np.broadcast_to(truth, masks.shape)
    found.pictures[title, job.label] = masks
    return found
