"""The command line: arguments and printing. Each command imports its library when it runs."""

import logging
import sys
from typing import Annotated

import typer

from spilift import __version__
from spilift.cli import benches, live, models, studies, training
from spilift.cli.output import BAD_INPUT, tell
from spilift.errors import SpiliftError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

for command, example in (
    (models.demo, "demo --out demo"),
    (training.train, "train mnist --out runs/mnist --minutes 1"),
    (training.pictures, "pictures my-bench"),
    (models.evaluate, "evaluate runs/mnist mnist --snr 20"),
    (models.simulate, "simulate digits seven.png --out seven.csv --snr 20"),
    (benches.predict, "predict shapes capture.txt --patterns zigzag --size 64 --out masks"),
    (benches.inspect, "inspect capture.txt --picture capture.png"),
    (benches.reconstruct, "reconstruct capture.txt --patterns zigzag --size 64 --out image.png"),
    (benches.patterns, "patterns digits --out frames --dmd dlp7000"),
    (live.acquire, "acquire digits --bench alp --count 100 --out captures.csv"),
    (live.live, "live shapes --compare digits"),
    (models.info, "info digits --json"),
    (studies.study, "study choices --data my-scenes --out results/choices"),
    (studies.recommend, "recommend results --snr 10:30 --accuracy 0.8"),
):
    app.command(epilog=f"\b\nExample:\n  spilift {example}")(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"spilift {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Segmentation masks straight from the readings of a single-pixel camera.

    Start with `spilift demo`.
    """


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def main(arguments: list[str] | None = None) -> None:
    log = logging.getLogger("spilift")
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="spilift")
    except (SpiliftError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(BAD_INPUT)
