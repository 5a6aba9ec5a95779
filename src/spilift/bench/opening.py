"""Finding benches and their parts by name, and giving each its options."""

import inspect
from contextlib import ExitStack
from importlib.metadata import entry_points
from typing import Any

from spilift.bench.interface import Bench
from spilift.captures import Profile
from spilift.errors import SpiliftError, explain_invalid

_SHORT_FOR = {"alp": "alp+ni"}
_NO_OPTIONS = ("profile", "modulator", "detector")


def open_bench(name: str, profile: Profile | None = None, **options: Any) -> Bench:
    """A bench by its entry point's name, or "MODULATOR+DETECTOR" for one from two parts.

    `options`, which may be text, go to the constructors that take them:

        with open_bench("screen+serial", port="COM3") as bench: ...
    """
    modulator, plus, detector = _SHORT_FOR.get(name, name).partition("+")
    if plus:
        kinds = (
            _find("modulator", "modulators", modulator),
            _find("detector", "detectors", detector),
        )
        return _joined(name, *kinds, profile, options)
    kind = _find("bench", "benches", name)
    _refuse_unknown(name, options, kind)
    if profile is not None and "profile" in inspect.signature(kind).parameters:
        return _build(name, kind, options, profile=profile)
    bench: Bench = _build(name, kind, options)
    if profile is not None:
        bench.profile = profile
    return bench


def _joined(
    name: str, modulator: type, detector: type, profile: Profile | None, options: dict[str, Any]
) -> Bench:
    from spilift.bench.joined import JoinedBench

    _refuse_unknown(name, options, modulator, detector, JoinedBench)
    parts = {}
    with ExitStack() as opened:
        for role, kind in (("detector", detector), ("modulator", modulator)):
            parts[role] = _build(name, kind, options)
            opened.callback(parts[role].close)
        bench = _build(name, JoinedBench, options, profile=profile, **parts)
        opened.pop_all()
    return bench


def _find(role: str, group: str, name: str) -> type:
    known = entry_points(group=f"spilift.{group}")
    if name not in known.names:
        names = known.names | set(_SHORT_FOR) if role == "bench" else known.names
        raise SpiliftError(f"There is no {role} '{name}'. Use: {', '.join(sorted(names))}.")
    return known[name].load()


def _accepted(kind: type) -> list[str]:
    return [key for key in inspect.signature(kind).parameters if key not in _NO_OPTIONS]


def _refuse_unknown(name: str, options: dict[str, Any], *kinds: type) -> None:
    accepted = [key for kind in kinds for key in _accepted(kind)]
    if unknown := [key for key in options if key not in accepted]:
        raise SpiliftError(
            f"The {name} bench has no option '{unknown[0]}'. It has: {', '.join(accepted)}."
        )


def _build(name: str, kind: Any, options: dict[str, Any], **given: Any) -> Any:
    from pydantic import ValidationError, validate_call

    own = {key: value for key, value in options.items() if key in _accepted(kind)}
    if kind.__init__ is object.__init__:
        return kind()
    built = kind.__new__(kind)
    try:
        validate_call(config={"arbitrary_types_allowed": True})(kind.__init__)(
            built, **own, **given
        )
    except ValidationError as error:
        raise SpiliftError(f"An option of the {name} bench: {explain_invalid(error)}") from error
    return built
