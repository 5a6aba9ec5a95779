"""Carrying out jobs: in this process, in one process each, or on Slurm."""

import multiprocessing
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

import torch

from spilift.errors import SpiliftError, import_extra
from spilift.files import write_text
from spilift.studies.amplification import amplification
from spilift.studies.diagnostics import components, gradients
from spilift.studies.jobs import Findings, Job
from spilift.studies.repeats import bench
from spilift.studies.scores import failures, scores

_POLL_SECONDS = 15

MEASURES: dict[str, Callable[[Job], Findings]] = {
    measure.__name__: measure
    for measure in (scores, components, failures, gradients, amplification, bench)
}


def carry_out(job: Job) -> None:
    """Leaves the job's records, or the reason why it has none."""
    if job.records.exists():
        return
    try:
        job.save(MEASURES[job.study.measure](job))
    except Exception as error:  # One run's fault must not stop the others.
        job.fail(error)


def in_turn(jobs: Sequence[Job]) -> Iterator[Job]:
    for job in jobs:
        carry_out(job)
        yield job


def _work(job: Job, threads: int) -> None:
    def end_with_the_study() -> None:
        # An orphan would hold its run's lock against the study that resumes.
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=end_with_the_study, daemon=True).start()
    torch.set_num_threads(threads)
    with suppress(KeyboardInterrupt):
        carry_out(job)


def in_processes(jobs: Sequence[Job], workers: int, threads: int) -> Iterator[Job]:
    """One process for each job, so that one which the system kills takes no other with it."""
    context, waiting = multiprocessing.get_context("spawn"), list(reversed(jobs))
    running: dict[Any, tuple[Any, Job]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                process = context.Process(target=_work, args=(job := waiting.pop(), threads))
                process.start()
                running[process.sentinel] = process, job
            for sentinel in wait(running):
                process, job = running.pop(sentinel)
                process.join()
                if process.exitcode:
                    reason = f"Its process ended with status {process.exitcode}."
                    job.fail(SpiliftError(f"{reason} If memory ran out, lower --workers."))
                yield job
    finally:
        for process, _ in running.values():
            process.terminate()


def _queued() -> set[str]:
    """Asked of squeue, since submitit's own watcher needs a cluster with accounting."""
    command = ["squeue", "--me", "--array", "--noheader", "--format=%i"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    if listing.returncode:
        raise SpiliftError(f"squeue failed: {listing.stderr.strip()} Repeat the command to go on.")
    return set(listing.stdout.split())


def on_slurm(jobs: Sequence[Job], parameters: Mapping[str, Any]) -> Iterator[Job]:
    """As one job array. Jobs that an interrupted study left in the queue are waited for."""
    submitit = import_extra("submitit", "slurm", "Running on Slurm")
    folder = jobs[0].folder / "slurm"
    tickets = [folder / f"{job.records.stem}.id" for job in jobs]
    try:
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(**{"job_name": f"spilift-{jobs[0].study.name}", **parameters})
        queued = _queued()
        fresh = [i for i, t in enumerate(tickets) if not (t.exists() and t.read_text() in queued)]
        submitted = executor.map_array(carry_out, [jobs[index] for index in fresh]) if fresh else []
    except (RuntimeError, ValueError) as error:
        raise SpiliftError(f"Slurm took no jobs: {error}") from error
    for index, handle in zip(fresh, submitted, strict=True):
        write_text(tickets[index], handle.job_id)
    waiting = {ticket.read_text(): job for ticket, job in zip(tickets, jobs, strict=True)}
    while waiting:
        time.sleep(_POLL_SECONDS)
        for number in sorted(waiting.keys() - _queued()):
            job = waiting.pop(number)
            if not job.records.exists() and not job.failure.exists():
                job.fail(SpiliftError(f"Slurm ended job {number}. See its log in {folder}."))
            yield job
