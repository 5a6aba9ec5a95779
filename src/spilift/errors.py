"""The one error that bad input raises, and the guard for optional dependencies."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class SpiliftError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class Refusal(SpiliftError):
    """A capture that a model's judge gives no mask."""

    verdict: str
    cause: str
    """The message without its advice on options."""


DAMAGED_RECORD = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
"""What reading JSON raises when it is cut, or is not of the expected shape."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that needs an extra, or say which extra to install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise SpiliftError(
            f"{purpose} needs the '{extra}' extra ({error.name} is not installed). "
            f'In the folder of the spilift source, run: pip install ".[{extra}]"'
        ) from error


def explain_invalid(error: ValidationError) -> str:
    """Pydantic's findings on one line, without its links and echoes of the input."""
    return "; ".join(
        ": ".join([*map(str, problem["loc"][:1]), problem["msg"].removeprefix("Value error, ")])
        for problem in error.errors()
    )
