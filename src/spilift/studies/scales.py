"""How large a study's runs are."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from spilift.systems import find_system

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Scale:
    name: str
    seeds: int
    noise_seeds: int
    test_scenes: int | None
    gradient_steps: int
    """In each of the nine epochs of the gradient measurement."""
    by_family: Mapping[str, Settings] = field(default_factory=dict)
    """What replaces the defaults of `compact`, `stsf`, the probes and the full-frame decoders."""
    shortened: Settings = field(default_factory=dict)
    """The budget of the paper's systems on all data but WBC, whose own recipe is short."""

    def on(self, data: str) -> Scale:
        """The scale with the settings that hold for this dataset."""
        if data == "wbc":
            return self
        by_family = {
            family: settings if family == "compact" else {**settings, **self.shortened}
            for family, settings in self.by_family.items()
        }
        return replace(self, by_family=by_family)

    def settings(self, system: str) -> Settings:
        family = find_system(system).family
        return self.by_family.get(family, self.by_family.get("full frame", {}))


_SMOKE = {"size": 32, "width": 1 / 32, "steps": 2, "batch": 2, "validation_scenes": 4}
# Narrow networks on short schedules learn too little at the paper's rate.
_CPU = {"schedule": "trapezoid", "validation_scenes": 64}
_CPU_STSF = {"width": 1 / 8, "heads": 1, "batch": 8, "steps": 1000, "learning_rate": 2e-3}
_CPU_PROBE = {"width": 1 / 16, "batch": 6, "steps": 1000, "learning_rate": 1e-3}
_CPU_FULL_FRAME = {"width": 1 / 16, "batch": 4, "steps": 600, "learning_rate": 5e-3}

SCALES = {
    scale.name: scale
    for scale in (
        Scale(
            "smoke",
            seeds=1,
            noise_seeds=1,
            test_scenes=4,
            gradient_steps=1,
            by_family={"full frame": _SMOKE},
        ),
        Scale(
            "cpu",
            seeds=2,
            noise_seeds=2,
            test_scenes=500,
            gradient_steps=40,
            by_family={
                "compact": {"steps": 2000},
                # On so short a schedule AdamW leaves it at a constant mask on MNIST.
                "stsf": _CPU | _CPU_STSF | {"optimizer": "muon"},
                "probe": _CPU | _CPU_PROBE,
                "full frame": _CPU | _CPU_FULL_FRAME,
            },
        ),
        Scale(
            "night",
            seeds=1,
            noise_seeds=3,
            test_scenes=None,
            gradient_steps=40,
            by_family={
                "compact": {"steps": 10000},
                "stsf": {},
                "probe": {"width": 1 / 4},
                "full frame": {"width": 1 / 4, "learning_rate": 1e-3},
            },
            shortened={"steps": 6840, "batch": 6, "validation_scenes": 256},
        ),
        Scale(
            "paper",
            seeds=3,
            noise_seeds=3,
            test_scenes=None,
            gradient_steps=40,
            by_family={"compact": {"steps": 10000}},
        ),
    )
}
