"""The bench profile: everything about a lab's files that the files themselves do not say."""

import json
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self

from spilift.captures.formats.lines import read_text
from spilift.errors import SpiliftError, explain_invalid
from spilift.files import PathLike, write_text
from spilift.optics import FIXED_ORDERS
from spilift.optics.orders import order_name

PROFILE_VERSION = 1
Layout = Literal["differences", "interleaved", "blocks", "positive", "grid"]


@dataclass(frozen=True, kw_only=True)
class Profile:
    """Every field that is left as None is worked out from the file. docs/bench.md has each."""

    variable: str | None = None
    column: str | int | None = None
    decimal: Literal["point", "comma"] | None = None
    dtype: str | None = None
    channels: int = 1

    synch: str | int | None = None
    period: float | None = None
    settle: float = 0.4
    frames: int | None = None

    layout: Layout | None = None
    dark: float | None = None
    correct_drift: bool = True

    patterns: str | None = None
    size: int | None = None
    transpose: bool = False
    flip: Literal["horizontal", "vertical"] | None = None
    turn: int = 0

    def __post_init__(self) -> None:
        if self.patterns is not None:
            object.__setattr__(self, "patterns", order_name(str(self.patterns)))
        rules = {
            "channels must be at least 1": self.channels >= 1,
            "period must be at least 1 sample": self.period is None or 1 <= self.period < 1e9,
            "settle must lie from 0 to 0.85": 0 <= self.settle <= 0.85,
            "frames must be at least 2": self.frames is None or self.frames >= 2,
            "dark must be a finite number": self.dark is None or abs(self.dark) < 1e300,
            "turn must be a multiple of 90 degrees": self.turn % 90 == 0,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise SpiliftError(f"The bench options are not valid: {'; '.join(broken)}.")

    @property
    def orientation(self) -> list[str]:
        """The steps that set the scene upright: "transpose", or the direction of a flip."""
        steps = ["transpose"] * self.transpose + ([self.flip] if self.flip else [])
        return steps + ["transpose", "vertical"] * (self.turn // 90 % 4)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        # Imported late, so that predicting without a profile starts sooner.
        from pydantic import TypeAdapter, ValidationError

        try:
            settings = tomllib.loads(read_text(Path(path)))
        except tomllib.TOMLDecodeError as error:
            raise SpiliftError(
                f'The profile {path} is not TOML: {error}. Write lines like: patterns = "zigzag"'
            ) from error
        if settings.pop("format_version", PROFILE_VERSION) != PROFILE_VERSION:
            raise SpiliftError(f"The profile {path} is from a newer spilift. Upgrade to read it.")
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in settings if name not in known]:
            raise SpiliftError(
                f"The profile {path} has the unknown key '{unknown[0]}'. Use: {', '.join(known)}."
            )
        if (
            "patterns" in settings
            and order_name(name := str(settings["patterns"])) not in FIXED_ORDERS
        ):
            settings["patterns"] = str(file := Path(path).parent / name)
            if not file.is_file():
                raise SpiliftError(
                    f"In the profile {path}, '{name}' is neither an order nor a file. Use one of "
                    f"{', '.join(FIXED_ORDERS)}, or a path from the profile's folder."
                )
        try:
            return TypeAdapter(cls).validate_python(settings)
        except ValidationError as error:
            raise SpiliftError(f"In the profile {path}: {explain_invalid(error)}") from error

    def stated(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        defaults = vars(Profile())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def save(self, path: PathLike) -> None:
        settings = self.stated()
        if self.patterns is not None and self.patterns not in FIXED_ORDERS:
            settings["patterns"] = str(Path(self.patterns).resolve())
        lines = [f"format_version = {PROFILE_VERSION}"] + [
            f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()
        ]
        write_text(Path(path), "\n".join(lines) + "\n")
