"""What a report shows beside its records, gathered from a study's jobs."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from spilift.captures import Profile
from spilift.datasets.catalogue import is_named
from spilift.studies.catalogue import STUDIES
from spilift.studies.figures import Gallery
from spilift.studies.jobs import Job, dataset_of
from spilift.studies.planning import UNTRAINED
from spilift.studies.records import Record
from spilift.studies.report import Report
from spilift.studies.scales import SCALES
from spilift.studies.tables import Cell, Table

_RUN_COLUMNS = ("Patterns", "Width", "Length", "Batch", "Learning rate", "Run")


def report_of(jobs: Sequence[Job], records: Sequence[Record], failed: Mapping[str, str]) -> Report:
    first = jobs[0]
    height, width = first.test.images.shape[1:]
    is_tested = first.captures is None and first.study.measure not in ("gradients", "bench")
    scenes = f"{len(first.test):,} test scenes" if is_tested else "scenes"
    return Report(
        first.study,
        first.scale.name,
        Path(first.recipe.data).name,
        records,
        _command(jobs),
        is_benchmark=is_named(first.recipe.data),
        is_simulated=first.captures is None,
        scenes=f"{scenes} of {height}×{width} pixels",
        galleries=_galleries(jobs),
        runs=None if first.study.measure in UNTRAINED else runs_table(jobs),
        failed=failed,
    )


def _command(jobs: Sequence[Job]) -> str:
    """With the names of files but not their paths, since a report is passed on."""
    first = jobs[0]
    words = ["spilift", "study", first.study.name, "--data", Path(first.recipe.data).name]
    words += ["--scale", first.scale.name]
    if first.scale.seeds != SCALES[first.scale.name].seeds:
        words += ["--seeds", str(first.scale.seeds)]
    if first.recipe.group is not None:
        words += ["--group", first.recipe.group]
    for arm in first.study.arms[len(STUDIES[first.study.name].arms) :]:
        words += ["--lift", arm.label]
    if (captures := first.captures) is not None:
        for path in captures.paths:
            words += ["--capture", path.name]
        if captures.truth is not None:
            words += ["--truth", captures.truth.name]
        if captures.profile != Profile():
            words += ["--profile", "YOUR-PROFILE.toml"]
    return shlex.join([*words, "--out", f"results/{first.study.name}"])


def _galleries(jobs: Sequence[Job]) -> list[Gallery]:
    """Each row from the first seed that has it."""
    galleries: dict[str, dict[str, np.ndarray]] = {}
    for job in filter(lambda job: job.records.exists(), jobs):
        with np.load(job.pictures) as stored:
            for key, stack in stored.items():
                title, row = json.loads(key)
                galleries.setdefault(title, {}).setdefault(row, stack)
    classes = dataset_of(jobs[0].recipe).classes
    return [Gallery(title, rows, classes) for title, rows in galleries.items()]


def runs_table(jobs: Sequence[Job]) -> Table:
    rows = []
    for job in filter(lambda job: job.recipe.seed == jobs[0].recipe.seed, jobs):
        recipe = job.recipe
        length = f"{recipe.steps:,} steps" if recipe.steps else f"{recipe.epochs} epochs"
        texts = [f"{recipe.measurements} {Path(recipe.patterns).stem}", f"{recipe.width:.3g}"]
        texts += [length, str(recipe.batch), f"{recipe.learning_rate:g}", job.run_name]
        rows.append((job.label, [Cell(text) for text in texts]))
    legend = ["A width of 1 is full size. The run is the first seed's folder under runs/."]
    return Table("Arm", [Cell(column) for column in _RUN_COLUMNS], rows, legend)
