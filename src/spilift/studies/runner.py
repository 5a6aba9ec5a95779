"""The one runner of all studies."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from spilift.captures import Profile, open_captures
from spilift.datasets.images import open_image
from spilift.errors import SpiliftError
from spilift.files import Outputs, PathLike
from spilift.studies.catalogue import find_study
from spilift.studies.contents import report_of
from spilift.studies.executors import in_processes, in_turn, on_slurm
from spilift.studies.folder import claimed, scale_of_folder
from spilift.studies.jobs import Job, RealCaptures
from spilift.studies.own_lifts import with_lifts
from spilift.studies.planning import UNTRAINED, estimate_seconds, plan_jobs
from spilift.studies.records import RECORDS_FILE, read_records, write_records
from spilift.studies.report import REPORT_FILE, write_report
from spilift.studies.scales import SCALES
from spilift.training.hardware import choose_device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyOutcome:
    report: Path
    records: Path
    runs: int
    failed: list[str]
    """The arms and seeds that gave no records."""


def run_study(
    name: str,
    out: PathLike,
    *,
    data: PathLike | None = None,
    scale: str = "cpu",
    seeds: int | None = None,
    group: str | None = None,
    device: str = "auto",
    workers: int = 1,
    slurm: Mapping[str, Any] | None = None,
    captures: Sequence[PathLike] = (),
    truth: PathLike | None = None,
    profile: Profile | None = None,
    lifts: Sequence[str | type] = (),
    overwrite: bool = False,
) -> StudyOutcome:
    """Run or resume a study in the folder `out`, and write its records and report.

    More than one of `workers` starts processes, so a script needs a `__main__` guard. `slurm`
    holds the parameters of submitit's SlurmExecutor. `overwrite` lets it begin in a folder that
    holds other files. `lifts` join the `lifts` study, as classes or as "my_file.py:MyLift".

    >>> run_study("choices", "results/choices", data="my-scenes").report.name
    'report.html'
    """
    study, folder = with_lifts(find_study(name), lifts), Path(out).resolve()
    if scale not in SCALES:
        raise SpiliftError(f"Unknown scale '{scale}'. Use one of: {', '.join(SCALES)}.")
    real = _real_captures(name, captures, truth, profile or Profile())
    data = str(data or study.data)
    sized = replace(SCALES[scale].on(data), seeds=seeds or SCALES[scale].seeds)
    sized = scale_of_folder(folder, name, sized, data, overwrite)
    for written in (REPORT_FILE, RECORDS_FILE):
        Outputs(inputs=[*captures, truth]).permit(folder / written, is_own=True)
    jobs = plan_jobs(study, sized, data, folder, group=group, device=device, captures=real)
    with claimed(folder, name, sized, data, overwrite):
        waiting = [job for job in jobs if not job.records.exists()]
        for job in waiting:
            job.failure.unlink(missing_ok=True)
        for count, job in enumerate(_carried_out(waiting, len(jobs), workers, slurm), 1):
            outcome = "done" if job.records.exists() else "FAILED"
            log.info("%d/%d %s: %s", count, len(waiting), describe(job), outcome)
        done = [job for job in jobs if job.records.exists()]
        # The floor is the same in every job's records.
        records = list(dict.fromkeys(r for job in done for r in read_records(job.records)))
        write_records(folder / RECORDS_FILE, records)
        failed = {describe(job): job.failure.read_text("utf-8") for job in jobs if job not in done}
        write_report(folder, report_of(jobs, records, failed))
    return StudyOutcome(folder / REPORT_FILE, folder / RECORDS_FILE, len(jobs), list(failed))


def describe(job: Job) -> str:
    return f"{job.label}, {job.recipe.measurements} patterns, seed {job.recipe.seed}"


def _real_captures(
    study: str, paths: Sequence[PathLike], truth: PathLike | None, profile: Profile
) -> RealCaptures | None:
    """Opened now, so that a bad file is found before any training."""
    if not paths and truth is None:
        return None
    if study != "bench" or not paths:
        raise SpiliftError("Only the bench study takes --capture, and --truth only beside it.")
    if sum(len(open_captures(path, profile)) for path in paths) < 2:
        raise SpiliftError("Run-to-run IoU needs at least two captures of the same scene.")
    if truth is not None:
        open_image(Path(truth))
    files = [Path(path).resolve() for path in paths]
    return RealCaptures(files, None if truth is None else Path(truth).resolve(), profile)


def _carried_out(
    jobs: Sequence[Job], planned: int, workers: int, slurm: Mapping[str, Any] | None
) -> Iterator[Job]:
    if not jobs:
        return iter(())
    untrained = sum(not job.is_trained and job.study.measure not in UNTRAINED for job in jobs)
    counts = (
        f"{planned} runs: {planned - len(jobs)} done, {len(jobs)} to measure, {untrained} to train."
    )
    if slurm is not None:
        log.info("%s Their time depends on the cluster.", counts)
        return on_slurm(jobs, slurm)
    if jobs[0].scale.name == "smoke":
        log.info("%s A few seconds each.", counts)
        return in_turn(jobs) if workers == 1 else in_processes(jobs, workers, 1)
    workers, cores = min(workers, len(jobs)), torch.get_num_threads()
    threads = max(1, cores // workers)
    torch.set_num_threads(threads)
    minutes = estimate_seconds(jobs) / workers / 60
    torch.set_num_threads(cores)
    log.info(
        "%s About %s.",
        counts,
        f"{minutes / 60:.0f} hours" if minutes > 150 else f"{minutes:.0f} min",
    )
    return in_turn(jobs) if workers == 1 else in_processes(jobs, workers, threads)


def usual_workers(device: str, scale: str) -> int:
    """Small networks gain more from a run on each core than from sharing them out."""
    on_cpu = choose_device(device) == "cpu"
    return min(torch.get_num_threads(), 8) if on_cpu and scale == "cpu" else 1
