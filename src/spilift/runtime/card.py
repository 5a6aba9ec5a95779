"""What a model file says about itself, and the seal that shows it is undamaged."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

from spilift.optics import Acquisition
from spilift.runtime.migrations import current_card

if TYPE_CHECKING:
    from spilift.datasets import Fit

FORMAT_VERSION = 3
VERSION_KEY = "spilift.format_version"
SEAL_KEY = "spilift.sha256"
SEAL_LENGTH = 64
_INTERNAL = ("signature", "prior", "parts", "ignores_dc")


@dataclass(frozen=True)
class ModelCard:
    """Each field is one JSON entry, `spilift.<field>`, in the ONNX metadata."""

    acquisition: Acquisition
    output: str
    """The name of its task."""
    classes: list[str]
    grey: str
    """How the training images became grey or stayed in colour, so that simulation does the same."""
    fewest_measurements: int
    """Below the acquisition's count only for a model trained on subsets of its patterns."""
    parameters: int
    recipe: dict[str, Any]
    scores: dict[str, float]
    """On validation data, at the kept checkpoint."""
    training: dict[str, Any]
    """Steps, seconds and hardware."""
    calibration: dict[str, float] | None = None
    """The fields of a `Calibration`. A probe has none, nor has a model of format 1."""
    ignores_dc: bool = False
    fit: Fit = "stretch"
    """How training images of another aspect ratio were made to fit."""
    signature: str | None = None
    """In a model of format 2 with learned patterns: how their readings correlate."""
    prior: dict[str, str] | None = None
    """The record of the `Prior` by which a default model reads any patterns."""
    parts: dict[str, Any] | None = None
    """Its lift's `grid`, and where in the file each of `graphs.PARTS` lies."""
    labels: list[str] = field(default_factory=list)
    """What it can call a whole scene, in the order of its `label` output."""
    channels: int = 1
    """Its detectors. With more than one, its input is (B, C, M)."""

    def to_metadata(self) -> dict[str, str]:
        entries = vars(self) | {"acquisition": self.acquisition.to_record()}
        encoded = {f"spilift.{name}": json.dumps(value) for name, value in entries.items()}
        return {VERSION_KEY: str(FORMAT_VERSION)} | encoded

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        keys = {f.name: f"spilift.{f.name}" for f in fields(cls)}
        entries = {name: json.loads(metadata[key]) for name, key in keys.items() if key in metadata}
        entries = current_card(entries, int(metadata[VERSION_KEY]))
        return cls(Acquisition.from_record(entries.pop("acquisition")), **entries)

    def summary(self) -> dict[str, Any]:
        acquisition = self.acquisition.summary()
        shown = {name: value for name, value in vars(self).items() if name not in _INTERNAL}
        shown["reads_any_patterns"] = self.prior is not None
        return {"system": self.recipe["system"]} | shown | {"acquisition": acquisition}


def seal(content: bytes) -> bytes:
    """What a model file's last 64 bytes must be: the hex SHA-256 of all that precedes them."""
    return hashlib.sha256(memoryview(content)[:-SEAL_LENGTH]).hexdigest().encode()
