"""The study and recommend commands."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import spilift
from spilift.cli.output import AsJson, Overwrite, report, say, tell
from spilift.errors import SpiliftError, import_extra

_A_RUN_FAILED = 1


def _slurm_parameters(text: str) -> dict[str, Any]:
    entries = (entry.partition("=") for entry in text.split(",") if entry.strip())
    return {k.strip(): int(v) if v.strip().isdecimal() else v.strip() for k, _, v in entries}


def study(
    name: Annotated[str | None, Argument(metavar="NAME", help="See --list.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Gets report.html.")] = None,
    data: Annotated[str | None, Option(help="A benchmark or your own folder; see --list.")] = None,
    scale: Annotated[str, Option(help="smoke, cpu, night or paper.")] = "cpu",
    seeds: Annotated[int | None, Option(min=1, help="How many; by default the scale's.")] = None,
    group: Annotated[str | None, Option(metavar="REGEX", help="As for train.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or mps.")] = "auto",
    workers: Annotated[int | None, Option(min=1, help="Runs at once on this machine.")] = None,
    slurm: Annotated[
        str | None,
        Option(metavar="LIST", help="Run on Slurm, as in partition=gpu,gpus_per_node=1,time=600."),
    ] = None,
    capture: Annotated[
        list[Path] | None, Option(metavar="FILE", help="For bench: a capture; repeat it.")
    ] = None,
    truth: Annotated[Path | None, Option(metavar="PNG", help="For bench: the true mask.")] = None,
    profile: Annotated[Path | None, Option(help="For bench: the captures' profile.")] = None,
    lift: Annotated[
        list[str] | None,
        Option(metavar="FILE.py:NAME", help="For lifts: add a lift of your own; repeat it."),
    ] = None,
    list_them: Annotated[bool, Option("--list", help="Describe the studies.")] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run one of the paper's experiments, or ours. The same command resumes it."""
    if list_them:
        from spilift.studies.catalogue import STUDIES

        report({name: f"{s.summary} [{s.data}]" for name, s in STUDIES.items()}, as_json)
        return
    if name is None or out is None:
        raise SpiliftError("Give a study's NAME and --out DIR. `spilift study --list` names them.")
    runner = import_extra("spilift.studies.runner", "train", "Running a study")
    outcome = runner.run_study(
        name,
        out,
        data=data,
        scale=scale,
        seeds=seeds,
        group=group,
        device=device,
        workers=workers or (1 if slurm is not None else runner.usual_workers(device, scale)),
        slurm=None if slurm is None else _slurm_parameters(slurm),
        captures=capture or (),
        truth=truth,
        profile=None if profile is None else spilift.Profile.load(profile),
        lifts=lift or (),
        overwrite=overwrite,
    )
    paths = {"report": str(outcome.report), "records": str(outcome.records)}
    report(asdict(outcome) | paths, as_json)
    if outcome.failed:
        tell("The report says why those runs failed. The same command tries them again.")
        raise Exit(_A_RUN_FAILED)


def recommend(
    folder: Annotated[Path, Argument(metavar="STUDY_DIR", help="A study, or a folder of them.")],
    snr: Annotated[
        str | None,
        Option(
            metavar="DB",
            help="Of 512 radial patterns on your bench: 20, or 10:30. By default no noise.",
        ),
    ] = None,
    accuracy: Annotated[float | None, Option(help="Needed foreground mIoU, such as 0.85.")] = None,
    frame_rate: Annotated[float | None, Option(help="Needed masks a second.")] = None,
    dmd_rate: Annotated[
        float | None, Option(metavar="HZ", help="The DMD's frames a second; 22,727 by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say which system, patterns and rate a study found best for your needs."""
    try:
        low, _, high = (snr or "inf").partition(":")
        snrs = float(low), float(high or low)
    except ValueError as error:
        raise SpiliftError(f"'{snr}' is no SNR. Write 20, or a range as 10:30.") from error
    speed = {} if dmd_rate is None else {"dmd_rate": dmd_rate}
    advice = spilift.recommend(folder, snr=snrs, accuracy=accuracy, frame_rate=frame_rate, **speed)
    if as_json:
        print(json.dumps(asdict(advice)))
        return
    for index, option in enumerate(filter(None, [advice.best, *advice.alternatives])):
        lead = "Or" if index else "Use" if advice.meets_needs else "Closest:"
        say(
            f"{lead} {option.arm} (--system {option.system}) with {option.measurements} "
            f"{option.patterns} patterns: foreground mIoU {option.foreground_miou:.3f} at worst, "
            f"{option.frame_rate:.0f} masks/s."
        )
        if not index and advice.fails_by:
            say(f"  How it fails. {advice.fails_by}")
    for caution in advice.cautions:
        say(f"Note: {caution}")
