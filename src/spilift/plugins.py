"""Finding a system or a lift by its name: built in, installed, or in the user's own code."""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from typing import Any

from spilift.errors import SpiliftError


def is_code(name: object) -> bool:
    """Whether a name is `file.py:Name` or `module:name`, so that finding it runs that code."""
    return isinstance(name, str) and ":" in name


def reference_to(target: Any) -> str:
    """The `module:name` under which a class or a function is found again."""
    reference = f"{target.__module__}:{target.__qualname__}"
    _PASSED[reference] = target
    return reference


_PASSED: dict[str, Any] = {}
"""What was given from Python. A notebook's classes cannot always be imported by their names."""


def find(kind: str, name: str, built_in: dict[str, Any]) -> Any:
    """A "system" or a "lift": from `built_in`, the entry points `spilift.<kind>s`, or code."""
    if name in built_in:
        return built_in[name]
    if is_code(name):
        source = Path(name.rpartition(":")[0])
        # A file that is edited while Python runs is read again.
        return _PASSED.get(name) or _imported(name, source.is_file() and source.stat().st_mtime_ns)
    from importlib.metadata import entry_points

    installed = entry_points(group=f"spilift.{kind}s")
    if name not in installed.names:
        raise SpiliftError(
            f"Unknown {kind} '{name}'. Use one of: {', '.join([*built_in, *installed.names])}. "
            "Your own is given as my_file.py:Name or my_package:name."
        )
    return installed[name].load()


@cache
def _imported(reference: str, _modified: int) -> Any:
    source, _, attribute = reference.rpartition(":")
    try:
        if not source.endswith(".py"):
            return getattr(importlib.import_module(source), attribute)
        spec = importlib.util.spec_from_file_location(f"spilift_user_{Path(source).stem}", source)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, attribute)
    except Exception as error:  # The user's code can raise anything.
        raise SpiliftError(f"Cannot load {reference}: {type(error).__name__}: {error}") from error
