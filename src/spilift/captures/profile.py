"""The bench profile: everything about a lab's files that the files themselves do not say."""

import json
import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

from spilift.captures.formats.lines import read_text
from spilift.captures.migrations import PROFILE_VERSION, NewerFormat, current_profile
from spilift.captures.patterns import file_and_variable
from spilift.errors import SpiliftError, explain_invalid
from spilift.files import BLANK_SEAL, Outputs, PathLike
from spilift.optics import FAMILIES
from spilift.optics.channels import MOST_CHANNELS
from spilift.optics.patterns import order_name
from spilift.optics.sizes import Size, as_size, size_text

DEFAULT_SETTLE = 0.4
Layout = Literal[
    "differences", "interleaved", "blocks", "positive", "three-step", "four-step", "grid"
]


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What a user states about a bench's files. docs/bench.md explains each field.

    A field that is None is worked out from the file, or has its usual value.

    >>> Profile(patterns="Cake Cutting", size="96x128").options()
    '--patterns cake-cutting --size 96x128'
    """

    variable: str | None = None
    column: str | int | None = None
    detectors: str | int | None = None
    along: Literal["rows", "columns"] | None = None
    decimal: Literal["point", "comma"] | None = None
    dtype: str | None = None
    channels: int = 1

    synch: str | int | None = None
    edges: Literal["rising", "falling", "both"] | None = None
    period: float | None = None
    settle: float = DEFAULT_SETTLE
    frames: int | None = None

    layout: Layout | None = None
    dark: float | None = None
    correct_drift: bool | None = None

    patterns: str | None = None
    size: int | str | None = None
    levels: int | None = None
    transpose: bool | None = None
    flip: Literal["horizontal", "vertical", "none"] | None = None
    turn: int | None = None
    pixel_size: float | None = None

    def __post_init__(self) -> None:
        if self.patterns is not None:
            object.__setattr__(self, "patterns", order_name(str(self.patterns)))
        if self.size is not None:
            shape = as_size(self.size)
            object.__setattr__(self, "size", shape[0] if shape[0] == shape[1] else size_text(shape))
        if str(self.detectors).isdecimal():
            object.__setattr__(self, "detectors", int(str(self.detectors)))
        count, names = self.detector_count, self.detector_names
        rules = {
            f"detectors must be a number from 2 to {MOST_CHANNELS}, or list so many columns": (
                count is None or (2 <= count <= MOST_CHANNELS and len(set(names)) == len(names))
            ),
            "channels must be at least 1": self.channels >= 1,
            "period must be at least 1 sample": self.period is None or 1 <= self.period < 1e9,
            "settle must lie from 0 to 0.85": 0 <= self.settle <= 0.85,
            "frames must be at least 2": self.frames is None or self.frames >= 2,
            "dark must be a finite number": self.dark is None or abs(self.dark) < 1e300,
            "levels must be at least 1": self.levels is None or self.levels >= 1,
            "turn must be a multiple of 90 degrees": self.turn is None or self.turn % 90 == 0,
            "pixel_size must be above 0": self.pixel_size is None or 0 < self.pixel_size < 1e300,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise SpiliftError(f"The bench options are not valid: {'; '.join(broken)}.")

    @property
    def shape(self) -> Size | None:
        """The stated size as (H, W)."""
        return None if self.size is None else as_size(self.size)

    @property
    def detector_names(self) -> list[str]:
        """Empty unless `detectors` lists them."""
        listed = self.detectors.split(",") if isinstance(self.detectors, str) else []
        return [name.strip() for name in listed]

    @property
    def detector_count(self) -> int | None:
        return len(self.detector_names) if isinstance(self.detectors, str) else self.detectors

    @property
    def corrects_drift(self) -> bool:
        return self.correct_drift is not False

    @property
    def orientation(self) -> list[str]:
        """The steps that set the scene upright: "transpose", or the direction of a flip."""
        steps = ["transpose"] if self.transpose else []
        if self.flip is not None and self.flip != "none":
            steps.append(self.flip)
        for _ in range((self.turn or 0) // 90 % 4):
            steps += ["transpose", "vertical"]
        return steps

    def stated(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        defaults = {field.name: field.default for field in fields(self)}
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def overridden_by(self, given: Profile) -> Self:
        return replace(self, **given.stated())

    def options(self) -> str:
        """The stated fields, as a user would type them."""
        typed = []
        for name, value in self.stated().items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                typed.append(f"--{flag}" if value else f"--no-{flag}")
            elif isinstance(value, float):
                typed.append(f"--{flag} {value:.7g}")
            else:
                typed.append(f'--{flag} "{value}"' if " " in str(value) else f"--{flag} {value}")
        return " ".join(typed)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """From a TOML file, in which a pattern file's path starts at the profile's folder."""
        # Imported late, so that predicting without a profile starts sooner.
        from pydantic import TypeAdapter, ValidationError

        try:
            settings = current_profile(tomllib.loads(read_text(Path(path))))
        except tomllib.TOMLDecodeError as error:
            raise SpiliftError(
                f'The profile {path} is not TOML: {error}. Write lines like: patterns = "zigzag"'
            ) from error
        except NewerFormat as error:
            raise SpiliftError(f"The profile {path}: {error}") from error
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in settings if name not in known]:
            raise SpiliftError(
                f"The profile {path} has the unknown key '{unknown[0]}'. Use: {', '.join(known)}."
            )
        if "patterns" in settings and order_name(name := str(settings["patterns"])) not in FAMILIES:
            settings["patterns"] = str(Path(path).parent / name)
            if not file_and_variable(settings["patterns"])[0].is_file():
                raise SpiliftError(
                    f"In the profile {path}, '{name}' is neither an order nor a file. Use one of "
                    f"{', '.join(FAMILIES)}, or a path from the profile's folder."
                )
        try:
            return TypeAdapter(cls).validate_python(settings)
        except ValidationError as error:
            raise SpiliftError(f"In the profile {path}: {explain_invalid(error)}") from error

    def toml_lines(self) -> dict[str, str]:
        """Each stated field's line in a profile."""
        settings = self.stated()
        if self.patterns is not None and self.patterns not in FAMILIES:
            file, variable = file_and_variable(self.patterns)
            settings["patterns"] = (
                f"{file.resolve()}:{variable}" if variable else str(file.resolve())
            )
        return {
            name: f"{name} = {json.dumps(value, ensure_ascii=False)}"
            for name, value in settings.items()
        }

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """A file that this method did not write, or that has changed since, needs `overwrite`."""
        lines = [f"# {BLANK_SEAL}", f"format_version = {PROFILE_VERSION}"]
        text = "\n".join([*lines, *self.toml_lines().values(), ""])
        Outputs(overwrite).write(Path(path), "profile", text.encode())


def refuse_unused(profile: Profile, names: tuple[str, ...], reason: str) -> None:
    """An option that would have no effect is a mistake, which must not pass in silence."""
    for name in names:
        if name in profile.stated():
            raise SpiliftError(f"--{name} has no effect here: {reason}. Drop it.")
