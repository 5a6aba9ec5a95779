"""From a study's declaration to its jobs, and to how long they will take."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spilift.datasets.catalogue import is_named
from spilift.files import write_text
from spilift.studies.declaration import PERMUTED, Arm, Study
from spilift.studies.folder import PERMUTED_FILE
from spilift.studies.jobs import Job, RealCaptures, dataset_of, digest, forget_datasets
from spilift.studies.migrations import earlier_compact, naming_settings
from spilift.studies.own_lifts import PAPERS_LIFTS, fingerprint
from spilift.studies.scales import Scale
from spilift.systems import DEFAULT_SYSTEM
from spilift.training import Recipe, make_recipe
from spilift.training.hardware import make_fabric
from spilift.training.patterns import DEFAULT_MEASUREMENTS, starting_patterns
from spilift.training.trainer import Trainer

log = logging.getLogger(__name__)

UNTRAINED = ("amplification", "gradients")
"""Measures that need no finished run."""
_FIRST_SEED = 42
_PAPERS_SIZE = 128
_PERMUTATION_SEED = 123
_MEASURING_SECONDS, _AROUND_TRAINING_SECONDS = 10, 15


def plan_jobs(
    study: Study,
    scale: Scale,
    data: str,
    folder: Path,
    *,
    group: str | None = None,
    device: str = "auto",
    captures: RealCaptures | None = None,
) -> list[Job]:
    """All arms at the first seed, then at the next, so that an early report is a whole one."""
    data = data if is_named(data) or not Path(data).is_dir() else str(Path(data).resolve())
    jobs: list[Job] = []
    earlier: dict[int, Job] = {}
    checksums = {}
    forget_datasets()
    seeds = 1 if study.measure == "amplification" else scale.seeds
    for seed in range(_FIRST_SEED, _FIRST_SEED + seeds):
        for arm in study.arms:
            recipe = make_recipe(data, seed=seed, group=group, **_settings(arm, scale, folder))
            if recipe.task.name not in checksums:
                checksums[recipe.task.name] = dataset_of(recipe).checksum(with_test=True)
            checksum = checksums[recipe.task.name]
            name = _run_name(recipe, checksum)
            job = Job(study, scale, arm.label, recipe, name, folder, device, captures)
            if (old := earlier_compact(recipe, arm.settings)) is not None:
                earlier[len(jobs)] = replace(job, recipe=old, run_name=_run_name(old, checksum))
            jobs.append(job)
    return _with_finished(jobs, earlier)


def _settings(arm: Arm, scale: Scale, folder: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {"size": _PAPERS_SIZE, "measurements": DEFAULT_MEASUREMENTS}
    settings |= {**scale.settings(arm.settings.get("system", DEFAULT_SYSTEM)), **arm.settings}
    if settings.get("patterns") == PERMUTED:
        settings["patterns"] = str(folder / PERMUTED_FILE)
        write_permuted_rows(folder / PERMUTED_FILE)
    if settings["measurements"] > settings["size"] ** 2:
        settings["size"] *= 2  # A smoke test's scenes have too few pixels for this rate.
    return settings


def _with_finished(jobs: list[Job], earlier: dict[int, Job]) -> list[Job]:
    """A study keeps its runs of an earlier network only if it has all, so as never to mix two."""
    finished = [job.is_finished_here for job in earlier.values()]
    if all(finished):
        return [earlier.get(index, job) for index, job in enumerate(jobs)]
    if any(finished):
        log.info(
            "The default system has changed since this study began, so all its arms of that system "
            "use the new one. The earlier runs stay in the folder."
        )
    return jobs


def _run_name(recipe: Recipe, checksum: int) -> str:
    """A run is known by what it learns from, and not by where that lies."""
    essence = naming_settings(recipe) | {"patterns": Path(recipe.patterns).name}
    if recipe.system == "stsf" and recipe.lift not in (None, *PAPERS_LIFTS):
        essence["lift"] = fingerprint(str(recipe.lift))
    return f"{recipe.system}-{digest(essence, checksum)}"


def write_permuted_rows(path: Path) -> None:
    rows = np.random.RandomState(_PERMUTATION_SEED).permutation(DEFAULT_MEASUREMENTS)
    write_text(path, "\n".join(map(str, rows)) + "\n")


def estimate_seconds(jobs: Sequence[Job]) -> float:
    """Of the jobs one after another in this process, from two timed steps of each system."""
    seconds_a_step: dict[str, float] = {}
    total = 0.0
    for job in jobs:
        recipe, total = job.recipe, total + _MEASURING_SECONDS
        per_epoch = len(dataset_of(recipe).train) // recipe.batch
        steps = recipe.steps or (recipe.epochs or 0) * max(1, per_epoch)
        if job.study.measure == "gradients":
            steps = 2 * 9 * job.scale.gradient_steps
        elif job.study.measure in UNTRAINED or job.is_trained or recipe.system == "probe-physics":
            continue
        if recipe.system not in seconds_a_step:
            seconds_a_step[recipe.system] = _step_seconds(job)
        total += steps * seconds_a_step[recipe.system] + _AROUND_TRAINING_SECONDS
    return total


def _step_seconds(job: Job) -> float:
    # Neither the patterns nor a reconstruction made beforehand changes the cost of a step.
    trains_on = "readings" if job.recipe.trains_on == "readings" else "scenes"
    recipe = job.recipe.model_copy(update={"patterns": "radial", "trains_on": trains_on})
    dataset = dataset_of(recipe)
    trainer = Trainer(
        recipe, dataset, starting_patterns(recipe, dataset), make_fabric(job.device)[0]
    )
    for step in range(2):
        start = time.perf_counter()
        float(trainer.step(step, 0, 0.0 if recipe.auxiliary == "none" else 0.5))
    return time.perf_counter() - start
