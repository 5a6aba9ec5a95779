"""Every system: how to build it, its default recipe, and what it can do. Needs no torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from spilift import plugins

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class System:
    """A user's `--system` is one of these, or only its `build`.

    >>> find_system("stsf").preset_for("wbc")["epochs"]
    180
    """

    build: Callable[..., Any] | str
    """From a `Blueprint` to a `Network` or any torch module; or its `module:name`."""
    preset: Settings = field(default_factory=dict)
    """Where its recipe differs from the default one."""
    by_data: Mapping[str, Settings] = field(default_factory=dict)
    """More of that for named datasets, and under "other" for the rest."""
    options: Settings = field(default_factory=dict)
    """Keywords for `build`."""
    task: str = "mask"
    family: str = "full frame"
    """Systems of one family share their settings at a study's reduced scales."""
    any_patterns: bool = False
    """Whether it lifts by a prior, and so reads any patterns, draws a picture and has a judge."""
    any_size: bool = True
    has_lifts: bool = False
    has_auxiliary: bool = False
    two_stage: bool = False
    """Whether it segments a classical image, and so can train on images."""

    def preset_for(self, data: str) -> dict[str, Any]:
        return {**self.preset, **self.by_data.get(data, self.by_data.get("other", {}))}


_FIXED_RATE: dict[str, Any] = {"subsets": False, "loss_grid": None, "optimizer": "adamw"}
_OWN: Settings = _FIXED_RATE | {"learning_rate": 1e-3, "select_by": "foreground_miou"}
_PAPER: dict[str, Any] = _FIXED_RATE | {
    "patterns": "natural",
    "faults": 0,
    "augmentation": "paper",
    "train_snr": None,
    "noisy_share": 1,
    "learning_rate": 5e-4,
    "weight_decay": 1e-4,
    "schedule": "cosine",
    "gradient_clip": 1,
    "select_by": "mdice",
    "validation_scenes": None,
}
_PAPER_BY_DATA: Mapping[str, Settings] = {
    "other": {"epochs": 100, "batch": 16},
    "mnist": {"epochs": 60, "batch": 32},
    "fashion-mnist": {"epochs": 60, "batch": 32},
    "wbc": {"epochs": 180, "batch": 6, "phases": (0.6, 0.3)},
}
_PROBE: Settings = _PAPER | {
    "augmentation": "none",
    "learning_rate": 1e-4,
    "weight_decay": 0.01,
    "schedule": "half-cosine",
    "gradient_clip": None,
    "select_by": "psnr",
    "epochs": 25,
    "batch": 32,
}


def _paper(builder: str, preset: Settings, **traits: Any) -> System:
    build = f"spilift.networks.paper:{builder}"
    return System(build, {**_PAPER, **preset}, _PAPER_BY_DATA, any_size=False, **traits)


def _two_stage(method: str, trains_on: str) -> System:
    options = {"method": method, "quantised": trains_on == "reconstructions"}
    system = _paper("reconstruct_then_segment", {"trains_on": trains_on}, two_stage=True)
    return replace(system, options=options)


def _probe(encoder: str) -> System:
    build, options = "spilift.networks.probes:probe", {"encoder": encoder}
    return System(build, _PROBE, options=options, task="image", family="probe", any_size=False)


_ENCODERS = ("physics", "fc", "cnn", "unet", "gcn", "transformer", "rnn", "lstm", "gru")
DEFAULT_SYSTEM = "compact"
SYSTEMS: dict[str, System] = {
    "compact": System(
        "spilift.networks.compact:Compact", family="compact", any_patterns=True, has_auxiliary=True
    ),
    "stsf": _paper(
        "stsf", {"auxiliary": "tpls"}, family="stsf", has_lifts=True, has_auxiliary=True
    ),
    "spifs": _paper("spifs", {}, has_auxiliary=True),
    "ta-hsi": _two_stage("backprojection", "reconstructions"),
    "ta-cs": _two_stage("admm", "reconstructions"),
    "hsi": _two_stage("backprojection", "scenes"),
    "cs": _two_stage("admm", "scenes"),
    **{f"probe-{encoder}": _probe(encoder) for encoder in _ENCODERS},
}


def find_system(name: str) -> System:
    """By a built-in name, an entry point of `spilift.systems`, or a reference to code."""
    found = plugins.find("system", name, SYSTEMS)
    return found if isinstance(found, System) else System(found, _OWN, family="compact")
