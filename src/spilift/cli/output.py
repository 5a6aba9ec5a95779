"""The options that commands share, and printing.

Results go to standard output, all else to standard error, and none of it is markup.
"""

import json
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer

BAD_INPUT = 2

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace files that spilift did not write, and recordings."),
]
ModelName = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="digits, cells, shapes, a run folder or an .onnx file."),
]
OtherPatterns = Annotated[
    str | None,
    typer.Option(
        "--patterns",
        metavar="NAME|FILE",
        help="In place of the model's own: a Hadamard order, fourier, cosine, haar, raster, "
        "s-matrix, or a file.",
    ),
]
OtherSize = Annotated[
    str | None, typer.Option("--size", help="Of the patterns: one side, or ROWSxCOLUMNS.")
]
Encoding = Annotated[
    str | None,
    typer.Option(help="The frames: pairs, single, or for Fourier three-step or four-step."),
]
First = Annotated[int | None, typer.Option(metavar="M", help="Use only the first M patterns.")]
Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="mnist, wbc, carvana, fashion-mnist, shapes, or a folder with images/ and masks/.",
    ),
]


def pattern_files(patterns: str | None) -> list[str]:
    """The names under which `--patterns FILE` or `FILE:VARIABLE` may be a command's input."""
    return [patterns, patterns.rpartition(":")[0]] if patterns else []


def _printable(text: str) -> str:
    """File names and their contents must not steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def tell(message: str) -> None:
    print(_printable(message), file=sys.stderr)


def say(line: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(_printable(line).encode(encoding, "backslashreplace").decode(encoding))


def report(result: Mapping[str, Any], as_json: bool, hide: tuple[str, ...] = ()) -> None:
    if as_json:
        print(json.dumps(result))
    else:
        _table({name: value for name, value in result.items() if name not in hide}, indent=0)


def _table(entries: Mapping[str, Any], indent: int) -> None:
    for name, value in entries.items():
        if isinstance(value, Mapping):
            if value:
                say(f"{' ' * indent}{name}")
                _table(value, indent + 2)
        elif value is not None:
            say(f"{' ' * indent}{name:<{22 - indent}} {_cell(value)}")


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
