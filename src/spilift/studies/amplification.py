"""Eq. 7: the same noise, as the image-free and the reconstructing route each see it."""

import math
from functools import partial

import numpy as np

from spilift.optics import Acquisition, back_project, min_max, simulate
from spilift.studies.jobs import Findings, Job
from spilift.studies.records import USUAL_COUNT, Record
from spilift.studies.resampling import bootstrap_mean
from spilift.studies.scores import GALLERY_SCENES

_SNR_DB = 20
_UNSEEN = 1e-9
"""Readings that differ by less are rounding errors of a scene that the patterns cannot see."""


def _images(acquisition: Acquisition, readings: np.ndarray) -> np.ndarray:
    images = acquisition.adjoint(readings).reshape(len(readings), -1) / math.prod(acquisition.size)
    return images - images.mean(axis=1, keepdims=True)


def _eight_bits(images: np.ndarray) -> np.ndarray:
    return np.floor(255 * min_max(images, axis=1) + 0.5) / 255


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=1))


def perturbations(
    acquisition: Acquisition, clean: np.ndarray, noisy: np.ndarray
) -> dict[str, np.ndarray]:
    """For each of (n, M) captures. δ is the RMS change of an input over its clean range."""
    image, speckled = _images(acquisition, clean), _images(acquisition, noisy)
    ranges = np.ptp(clean, axis=1) / np.ptp(image, axis=1)
    readings_shift = _rms(min_max(noisy, axis=1) - min_max(clean, axis=1))
    image_shift = _rms(_eight_bits(speckled) - _eight_bits(image))
    return {
        "amplification": _rms(speckled - image) / _rms(noisy - clean) * ranges,
        "predicted_amplification": np.sqrt(acquisition.measurements)
        / math.prod(acquisition.size)
        * ranges,
        "scaled_amplification": image_shift / readings_shift,
        "readings_shift": readings_shift,
        "image_shift": image_shift,
    }


def amplification(job: Job) -> Findings:
    """Means over the test scenes that the patterns see at all. Nothing is trained."""
    acquisition, test = (
        Acquisition.named(job.recipe.patterns, job.recipe.size, USUAL_COUNT),
        job.test,
    )
    found = Findings()
    record = partial(Record, patterns=acquisition.order, measurements=USUAL_COUNT, snr_db=_SNR_DB)
    for repeat in range(1, job.scale.noise_seeds + 1):
        rng, parts = np.random.default_rng(repeat), []
        for chunk in test.chunks():
            scenes = test.scenes(chunk).astype(np.float64)
            scenes = scenes[
                np.ptp(acquisition.measure(scenes)[:, acquisition.is_ac], axis=1) > _UNSEEN
            ]
            noisy = simulate(acquisition, scenes, snr=_SNR_DB, seed=rng)
            parts.append(perturbations(acquisition, acquisition.measure(scenes), noisy))
        for metric in parts[0]:
            mean = bootstrap_mean(np.concatenate([part[metric] for part in parts]))
            found.records.append(record(metric=metric, repeat=repeat, **mean))
    scenes, title = test.thinned(GALLERY_SCENES).scenes(), "What a segmenter of images reads"
    found.pictures[title, "scene"] = scenes
    for label, snr in ((job.label, None), (f"{job.label}, {_SNR_DB} dB", _SNR_DB)):
        found.pictures[title, label] = back_project(
            acquisition, simulate(acquisition, scenes, snr=snr)
        )
    return found
