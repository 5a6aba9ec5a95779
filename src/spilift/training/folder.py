"""The run folder: who may write to it, and the checkpoint that lets a killed run resume."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from spilift.errors import DAMAGED_RECORD, SpiliftError
from spilift.files import PARTIAL_PREFIX, atomic, write_text, writing
from spilift.runtime.loading import MODEL_FILE, RECIPE_FILE
from spilift.training.migrations import RUN_FORMAT_VERSION, current_settings, is_outdated
from spilift.training.recipe import Recipe

log = logging.getLogger(__name__)

_LOCK = ".lock"
_SECTIONS = ("weights", "best", "optimizer")


@dataclass
class RunState:
    """Everything about a run in progress but its tensors."""

    inputs: str
    """A fingerprint of the data, the patterns and the device."""
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    """Since the last validation."""
    history: list[dict[str, float]] = field(default_factory=list)
    version: int = RUN_FORMAT_VERSION


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Hold a folder for this process alone, and clear what a killed one was writing there."""
    with writing(folder / _LOCK):
        try:
            lock = FileLock(folder / _LOCK).acquire(blocking=False)
        except Timeout as error:
            raise SpiliftError(refusal) from error
    with lock:
        for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
            leftover.unlink()
        yield


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / MODEL_FILE
        self.recipe = path / RECIPE_FILE
        self.checkpoint = path / "checkpoint.safetensors"
        self.weights = path / "weights.safetensors"
        self.history = path / "history.json"
        self.curves = path / "curves.png"
        self.samples = path / "samples.png"
        self.logs = path / "tensorboard"

    def check(self, recipe: Recipe, overwrite: bool) -> None:
        """Refuse a folder whose contents this run would destroy unasked."""
        if self.path.exists() and not self.path.is_dir():
            raise SpiliftError(f"{self.path} is a file. Give a folder for the run.")
        stored = self._stored_settings()
        if stored is None:
            if not overwrite and any(self.path.glob("[!.]*")):
                raise SpiliftError(
                    f"{self.path} holds other files, and no run. Choose a new folder, or add "
                    "--overwrite."
                )
        elif overwrite:
            return
        elif self.model.exists() and not self.checkpoint.exists():
            raise SpiliftError(
                f"{self.path} holds a finished run. Choose a new folder, or add --overwrite."
            )
        elif self.checkpoint.exists() and (differences := self._differences(recipe)):
            raise SpiliftError(
                f"{self.path} holds an unfinished run with {'; '.join(differences)}. Resume it "
                f"with --recipe {self.recipe}, choose a new folder, or add --overwrite."
            )

    def _stored_settings(self) -> dict[str, Any] | None:
        try:
            stored = dict(json.loads(self.recipe.read_bytes()))
        except OSError, ValueError, TypeError:
            return None
        return stored if {"system", "patterns", "split_seed"} <= stored.keys() else None

    def _differences(self, recipe: Recipe) -> list[str]:
        stored = current_settings(self._stored_settings() or {})
        return [
            f"{name} {stored.get(name)}, not {value}"
            for name, value in recipe.model_dump(mode="json").items()
            if stored.get(name) != value
        ]

    @contextmanager
    def claimed(self, recipe: Recipe, overwrite: bool, inputs: str) -> Iterator[None]:
        """Hold the folder for one run. An overwritten model stays until its successor is ready."""
        busy = f"Another process is training in {self.path}. Wait for it, or choose a new folder."
        with locked(self.path, busy):
            self.check(recipe, overwrite)
            if self.checkpoint.exists() and is_outdated(self._stored_settings() or {}):
                kept = self.checkpoint.replace(self.path / "checkpoint-earlier.safetensors")
                log.info(
                    "The default system has changed since this run began, so it trains again "
                    "from its recipe. Its checkpoint is kept as %s.",
                    kept,
                )
            if overwrite and not self._can_resume(recipe, inputs):
                self.checkpoint.unlink(missing_ok=True)
            settings = {"format_version": RUN_FORMAT_VERSION} | recipe.model_dump(mode="json")
            write_text(self.recipe, json.dumps(settings, indent=2) + "\n")
            yield

    def _can_resume(self, recipe: Recipe, inputs: str) -> bool:
        """Whether the checkpoint is that of this very command, interrupted."""
        if not self.checkpoint.exists() or self._differences(recipe):
            return False
        try:
            return self.load_checkpoint()[0].inputs == inputs
        except SpiliftError:
            return False

    def save_checkpoint(self, state: RunState, *sections: dict[str, Tensor]) -> None:
        """Store the current weights, the best ones and the optimizer's state in one file."""
        tensors = {
            f"{section}:{name}": value
            for section, values in zip(_SECTIONS, sections, strict=True)
            for name, value in values.items()
        }
        save_tensors(self.checkpoint, tensors, {"state": json.dumps(asdict(state))})

    def load_checkpoint(self) -> tuple[RunState, list[dict[str, Tensor]]]:
        sections: dict[str, dict[str, Tensor]] = {section: {} for section in _SECTIONS}
        try:
            with safe_open(self.checkpoint, "pt") as stored:
                state = json.loads(stored.metadata()["state"])
                for key in stored.keys():  # noqa: SIM118 (not a dict)
                    section, name = key.split(":")
                    # A copy, since Windows cannot replace a file that is still mapped.
                    sections[section][name] = stored.get_tensor(key).clone()
            if state["version"] <= RUN_FORMAT_VERSION:
                return RunState(**state), list(sections.values())
        except (SafetensorError, *DAMAGED_RECORD) as error:
            raise SpiliftError(
                f"{self.checkpoint} is damaged. Restart with --overwrite."
            ) from error
        raise SpiliftError(f"{self.checkpoint} is from a newer spilift. Upgrade to resume it.")


def save_tensors(
    path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    with atomic(path) as scratch:
        try:
            save_file(tensors, scratch, metadata)
        except SafetensorError as error:
            raise OSError(str(error)) from error
