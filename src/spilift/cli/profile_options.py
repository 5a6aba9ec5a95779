"""The options that describe a bench's files, shared by every command that reads a capture."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

_OPTIONS: dict[str, tuple[Any, str]] = {
    "patterns": (str, "A family or order, such as zigzag or fourier; or FILE, or FILE:VARIABLE."),
    "size": (str, "Pixels of the capture's patterns: 64, or rows x columns as 96x128."),
    "variable": (str, "The variable, dataset or channel with the readings."),
    "column": (str, "The column with the readings: a name, a number from 1, or all."),
    "detectors": (str, "For colour: how many detectors, or their columns in order, as R,G,B."),
    "along": (Literal["rows", "columns"], "How the captures lie in a table."),
    "decimal": (Literal["point", "comma"], "The decimal mark of a text file."),
    "dtype": (str, "The number type of raw binary, such as float64 or '>i2'."),
    "channels": (int, "Interleaved channels in raw binary."),
    "synch": (str, "The column or variable whose edges mark the frames."),
    "edges": (Literal["rising", "falling", "both"], "The synch's edges that start a frame."),
    "period": (float, "Samples a frame, for a trace without synch."),
    "settle": (float, "The share of each frame to leave out; 0.4 by default."),
    "frames": (int, "Readings a capture, where captures follow one another."),
    "layout": (
        Literal[
            "differences", "interleaved", "blocks", "positive", "three-step", "four-step", "grid"
        ],
        "How the readings are laid out.",
    ),
    "levels": (int, "The depth of a Haar pyramid."),
    "dark": (float, "The reading with no light."),
    "correct_drift": (bool, "Correct lamp drift; on by default."),
    "transpose": (bool, "Swap the scene's rows and columns."),
    "flip": (Literal["horizontal", "vertical", "none"], "Then mirror it."),
    "turn": (int, "Then turn it counter-clockwise by 90, 180 or 270 degrees."),
    "pixel_size": (float, "The width of one of the capture's pixels in the scene, in mm."),
}


def _parameter(name: str, kind: Any, text: str) -> inspect.Parameter:
    annotation = Annotated[kind | None, Option(help=text)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def with_profile(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `profile` parameter by --profile FILE and an option for each field."""

    @functools.wraps(command)
    def run(profile: Path | None, **arguments: Any) -> None:
        from spilift.captures import Profile

        given = {name: value for name in _OPTIONS if (value := arguments.pop(name)) is not None}
        stored = Profile() if profile is None else Profile.load(profile)
        command(profile=replace(stored, **given), **arguments)

    # Profile itself is imported only once a command runs.
    signature = inspect.signature(command, annotation_format=Format.FORWARDREF)
    parameters = [p for p in signature.parameters.values() if p.name != "profile"]
    parameters.append(
        _parameter("profile", Path, "A saved bench profile; options below override it.")
    )
    parameters += [_parameter(name, *option) for name, option in _OPTIONS.items()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
