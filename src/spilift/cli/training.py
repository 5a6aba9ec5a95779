"""The train command, and the one that makes pictures to label for it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import spilift
from spilift.cli.output import BAD_INPUT, AsJson, Data, Overwrite, report, say, tell
from spilift.errors import SpiliftError, import_extra
from spilift.systems import SYSTEMS

if TYPE_CHECKING:
    from spilift.training.loop import Progress

_LOG_EVERY_SECONDS = 15


def train(
    data: Data,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder.")],
    start: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Start from this default model.")
    ] = None,
    system: Annotated[
        str | None, Option(help=f"{', '.join(SYSTEMS)}, or my_package:build.")
    ] = None,
    patterns: Annotated[
        str | None,
        Option(
            help="radial (default), another family, learned, variance, a file or a model. "
            "Recorded captures keep their own by default, or can have them unknown."
        ),
    ] = None,
    measurements: Annotated[
        int | None, Option(metavar="M", help="Patterns; 512 by default.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="N", help="A side, or rows x columns as 96x128; 8 to 512.")
    ] = None,
    fit: Annotated[
        str | None, Option(help="For images of another aspect ratio: pad, or stretch.")
    ] = None,
    minutes: Annotated[float | None, Option(help="Fit the schedule to this wall time.")] = None,
    steps: Annotated[int | None, Option(help="Train for exactly this many steps.")] = None,
    epochs: Annotated[int | None, Option(help="Train for exactly this many epochs.")] = None,
    seed: Annotated[int | None, Option(help="42 by default.")] = None,
    group: Annotated[
        str | None, Option(metavar="REGEX", help="Files whose names match alike share a split.")
    ] = None,
    labels: Annotated[
        bool | None,
        Option(help="Also learn to name scenes; by default from labels.csv or class folders."),
    ] = None,
    colour: Annotated[
        bool, Option("--colour", help="For three detectors: red, green and blue.")
    ] = False,
    subsets: Annotated[
        bool | None, Option(help="Also learn from partial captures; compact does by default.")
    ] = None,
    faults: Annotated[
        float | None, Option(help="Bench faults in training: 0 for none, 1 for ordinary ones.")
    ] = None,
    lift: Annotated[str | None, Option(help="A lift of stsf, or my_file.py:MyLift.")] = None,
    auxiliary: Annotated[str | None, Option(help="Auxiliary loss: none, fixed or tpls.")] = None,
    width: Annotated[float | None, Option(help="Scales every layer; 1 is full size.")] = None,
    train_snr: Annotated[
        str | None, Option(metavar="DB", help="Training noise: 20, a range as 10:40, or none.")
    ] = None,
    recipe: Annotated[Path | None, Option(help="Settings from a JSON or TOML file.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or mps.")] = "auto",
    precision: Annotated[str, Option(help="auto, float32, bfloat16 or float16.")] = "auto",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a finished or different run in RUN.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train a model. The same command resumes an interrupted run."""
    started = time.monotonic()
    training = import_extra("spilift.training", "train", "Training")
    options = {
        **{"system": system, "patterns": patterns, "measurements": measurements, "size": size},
        **{"minutes": minutes, "steps": steps, "epochs": epochs, "seed": seed, "group": group},
        **{
            "subsets": subsets,
            "faults": faults,
            "lift": lift,
            "auxiliary": auxiliary,
            "width": width,
            "fit": fit,
            "start": start,
            "labels": labels,
            "colour": colour or None,
        },
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if train_snr is not None:
        low, _, high = train_snr.partition(":")
        given["train_snr"] = None if train_snr == "none" else (low, high or low)
    with _progress() as show:
        model = training.train_recipe(
            training.make_recipe(data, recipe, **given),
            out,
            overwrite=overwrite,
            device=device,
            precision=precision,
            report=show if training.is_leader() else lambda _: None,
            started=started,
        )
    card = spilift.load(model).card
    if training.is_leader():
        report({"model": str(model), "validation": card.scores, "training": card.training}, as_json)


def pictures(
    data: Annotated[Path, Argument(metavar="DATA", help="A folder with captures/.")],
    model: Annotated[str, Option(help="Whose estimate to use for partial captures.")] = "shapes",
    overwrite: Overwrite = False,
) -> None:
    """Write a picture of each capture to DATA/images, to draw its mask on."""
    from spilift.runtime.labelling import write_pictures

    failed, told = False, set()
    for result, notes in write_pictures(data, spilift.load(model), overwrite):
        if isinstance(result, SpiliftError):
            failed = True
            tell(f"Error: {result}")
            continue
        for note in notes:
            if note not in told:
                told.add(note)
                tell(f"{result}: {note}")
        say(str(result))
    if failed:
        raise Exit(BAD_INPUT)


@contextmanager
def _progress() -> Iterator[Callable[[Progress], None]]:
    """A bar on a terminal; in a log file, a line now and then."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = bars.BarColumn(), bars.TextColumn("{task.description}")
    first: tuple[float, float] | None = None
    logged = -float("inf")
    with bars.Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("loading", total=1)

        def show(progress: Progress) -> None:
            nonlocal first, logged
            now = time.monotonic()
            first = first or (now, progress.fraction)
            text = f"{progress.fraction:4.0%}  step {progress.step}"
            if progress.fraction > first[1]:
                left = (now - first[0]) * (1 - progress.fraction) / (progress.fraction - first[1])
                text += f"  {left // 60:.0f}:{int(left % 60):02} left"
            if progress.best is not None:
                text += f"  best validation {progress.best:.4f}"
            bar.update(task, completed=progress.fraction, description=text)
            if not console.is_terminal and (
                now > logged + _LOG_EVERY_SECONDS or progress.fraction == 1
            ):
                tell(text)
                logged = now

        try:
            yield show
        except KeyboardInterrupt:
            tell("Interrupted. The same command resumes from the last checkpoint.")
            raise
