"""One arm at one seed: what it needs, where its results go, and how it is carried out."""

import hashlib
import json
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

import spilift
from spilift.datasets import Dataset, Split
from spilift.errors import SpiliftError
from spilift.files import atomic, write_text
from spilift.runtime import Model
from spilift.runtime.loading import MODEL_FILE
from spilift.studies.declaration import Study
from spilift.studies.on_device import DeviceModel, trained_network
from spilift.studies.records import Record, write_records
from spilift.studies.scales import Scale
from spilift.training import Recipe, train_recipe
from spilift.training.folder import RunFolder
from spilift.training.hardware import choose_device
from spilift.training.presets import dataset_for

RUNS, RESULTS = "runs", "results"
_DATA_KEYS = {"data", "size", "split_seed", "group", "fit", "grey", "colour"}
_loaded: dict[str, Dataset] = {}
"""The latest dataset, by what it was loaded with."""


def forget_datasets() -> None:
    """A folder may have changed since an earlier study in this process."""
    _loaded.clear()


def dataset_of(recipe: Recipe) -> Dataset:
    key = digest(recipe.model_dump(include=_DATA_KEYS), recipe.task.needs_masks)
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = dataset_for(recipe)
    return _loaded[key]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class RealCaptures:
    """A user's repeated captures of one scene, for the `bench` study."""

    paths: Sequence[Path]
    truth: Path | None
    profile: spilift.Profile


@dataclass
class Findings:
    records: list[Record] = field(default_factory=list)
    pictures: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    """(n, H, W) stacks by gallery and row."""


@dataclass(frozen=True)
class Job:
    study: Study
    scale: Scale
    label: str
    recipe: Recipe
    run_name: str
    """The same for every job that would train the same network on the same data."""
    folder: Path
    device: str = "auto"
    captures: RealCaptures | None = None

    @cached_property
    def _stem(self) -> Path:
        study, files = self.study, self.captures and [*self.captures.paths, self.captures.truth]
        contents = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files or () if file]
        measured = study.conditions, study.rates, contents, self.captures
        return self.folder / RESULTS / f"{self.run_name}-{digest(self.label, *measured)}"

    @property
    def records(self) -> Path:
        """Written last, so it marks the job as done."""
        return self._stem.with_suffix(".csv")

    @property
    def pictures(self) -> Path:
        return self._stem.with_suffix(".npz")

    @property
    def failure(self) -> Path:
        return self._stem.with_suffix(".failed.txt")

    @property
    def run(self) -> Path:
        """A finished run of this study or of one beside it; else where this one will train it."""
        own = self.folder / RUNS / self.run_name
        beside = sorted(self.folder.parent.glob(f"*/{RUNS}/{self.run_name}"))
        return next((run for run in (own, *beside) if (run / MODEL_FILE).is_file()), own)

    @property
    def is_trained(self) -> bool:
        return (self.run / MODEL_FILE).is_file()

    @property
    def is_finished_here(self) -> bool:
        """Whether this study's own folder has trained or measured its run."""
        has_measured = any((self.folder / RESULTS).glob(f"{self.run_name}-*.csv"))
        has_trained = (self.folder / RUNS / self.run_name / MODEL_FILE).is_file()
        return self.records.exists() or has_trained or (has_measured and self.is_trained)

    @property
    def test(self) -> Split:
        return dataset_of(self.recipe).test.thinned(self.scale.test_scenes)

    def model(self) -> Model:
        if not self.is_trained:
            train_recipe(self.recipe, self.run, device=self.device)
        model, folder = spilift.load(self.run), RunFolder(self.run)
        device = choose_device(self.device)
        if device == "cpu" or model.reads_any_patterns or not folder.weights.is_file():
            return model
        return DeviceModel(model, trained_network(self.recipe, model, folder), device)

    def save(self, findings: Findings) -> None:
        recipe = self.recipe
        about = {"study": self.study.name, "scale": self.scale.name, "data": Path(recipe.data).name}
        own = {"arm": self.label, "system": recipe.system, "seed": recipe.seed}
        with atomic(self.pictures) as scratch:
            named = {json.dumps(key): stack for key, stack in findings.pictures.items()}
            np.savez_compressed(scratch, allow_pickle=False, **named)
        records = (replace(r, **about, **({} if r.arm else own)) for r in findings.records)  # type: ignore[arg-type]
        write_records(self.records, records)

    def fail(self, error: BaseException) -> None:
        expected = isinstance(error, SpiliftError | OSError)
        write_text(
            self.failure, str(error) if expected else "".join(traceback.format_exception(error))
        )
