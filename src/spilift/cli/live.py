"""Commands that run a bench: acquire and live."""

import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import spilift
from spilift.cli.benches import First
from spilift.cli.output import AsJson, ModelName, Overwrite, report, say, tell
from spilift.errors import SpiliftError
from spilift.files import Outputs

if TYPE_CHECKING:
    from spilift.bench import Bench

BenchName = Annotated[
    str | None, Option(help="simulated (the default), replay, alp, or an installed one.")
]
Modulator = Annotated[
    str | None, Option(help="What shows the patterns, with --detector: alp or screen.")
]
Detector = Annotated[
    str | None, Option(help="What reads the light, with --modulator: ni, sound or serial.")
]
BenchOptions = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="An option of the bench, such as scenes=FOLDER."),
]
ProfilePath = Annotated[Path | None, Option(help="A saved bench profile.")]

_MOST_SPOILT = 10


def _bench_name(bench: str | None, modulator: str | None, detector: str | None) -> str:
    if modulator is None and detector is None:
        return bench or "simulated"
    if bench is not None:
        raise SpiliftError("Give either --bench, or --modulator with --detector.")
    if modulator is None or detector is None:
        raise SpiliftError(
            "A bench needs both parts, such as --modulator screen --detector serial."
        )
    return f"{modulator}+{detector}"


def _settings(options: list[str] | None) -> dict[str, str]:
    pairs = (option.partition("=") for option in options or ())
    return {key.replace("-", "_"): value for key, _, value in pairs}


def _open(name: str, options: list[str] | None, profile: Path | None) -> Bench:
    loaded = spilift.Profile.load(profile) if profile else None
    return spilift.open_bench(name, loaded, **_settings(options))


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Every request to stop acts as Ctrl-C, so that the bench is always given back."""
    numbers = [getattr(signal, n) for n in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, n)]
    # One that is ignored, as under nohup, stays so.
    usual = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in usual:
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number in usual:
            signal.signal(number, signal.SIG_DFL)


def acquire(
    model: ModelName,
    out: Annotated[Path, Option(metavar="CSV", help="A new file for the captures.")],
    count: Annotated[int, Option(min=0, help="How many captures; 0 records until Ctrl-C.")] = 1,
    bench: BenchName = None,
    modulator: Modulator = None,
    detector: Detector = None,
    options: BenchOptions = None,
    profile: ProfilePath = None,
    measurements: First = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Record captures under a model's patterns, with all that `predict` needs to read them."""
    name = _bench_name(bench, modulator, detector)
    Outputs(overwrite, [model, profile, *_settings(options).values()]).permit(out)
    loaded, said, spoilt = spilift.load(model), "", 0
    feed = spilift.Feed(
        loaded,
        _open(name, options, profile),
        measurements,
        count=count or None,
        record=out,
        overwrite=overwrite,
        drop_late=True,
        retry=True,
    )
    with _until_stopped(), feed:
        for frame in feed:
            spoilt = spoilt + 1 if frame.shot is None else 0
            if spoilt >= _MOST_SPOILT:
                raise SpiliftError(f"{spoilt} captures in a row were lost. {frame.error}")
            if frame.error not in (None, said):
                tell(f"Capture {frame.index}: {(said := str(frame.error))}")
    assert feed.recorder is not None
    if not feed.recorder.captures:
        raise SpiliftError(f"Nothing was recorded. {said}")
    if feed.recorder.captures < count:
        tell(f"Only {feed.recorder.captures} of the {count} captures were recorded.")
    report(
        {"captures": feed.recorder.captures, "files": list(map(str, feed.recorder.paths))}, as_json
    )


def live(
    model: ModelName,
    bench: BenchName = None,
    modulator: Modulator = None,
    detector: Detector = None,
    options: BenchOptions = None,
    profile: ProfilePath = None,
    measurements: First = None,
    compare: Annotated[
        list[str] | None, Option(metavar="MODEL", help="Offer this beside the bundled models.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Gets the recordings.")] = Path("recordings"),
    host: Annotated[str, Option(help="Anyone who can reach it controls the bench.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Not needed here: each recording gets a new name.")
    ] = False,
) -> None:
    """Show masks as they are measured, in a browser."""
    from spilift.live.console import Change, Console
    from spilift.live.server import listen, serve
    from spilift.runtime import BUNDLED

    bench = _bench_name(bench, modulator, detector)
    if compare and bench != "simulated":
        raise SpiliftError("Only the simulated bench can show two models' patterns at once.")
    names = [model, *(compare or ()), *(BUNDLED if bench == "simulated" else ())]
    models = {name: spilift.load(name) for name in dict.fromkeys(names)}
    with _until_stopped(), listen(host, port) as listener:
        open_bench = partial(_open, bench, options, profile)
        with closing(Console(models, open_bench, out, measurements)) as console:
            if compare:
                console.apply(Change(compare=compare[0]))
            address = f"[{host}]" if ":" in host else host
            say(f"Open http://{address}:{listener.getsockname()[1]} in a browser. Ctrl-C stops.")
            sys.stdout.flush()
            serve(console, listener)
