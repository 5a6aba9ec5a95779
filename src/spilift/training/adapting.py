"""Training on a bench's own captures, together with scenes that pass through a fit of the bench."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from spilift.datasets import Dataset, Split
from spilift.datasets.catalogue import is_named
from spilift.datasets.framing import resize_mask
from spilift.datasets.recorded import is_recorded
from spilift.errors import SpiliftError
from spilift.lifting.cache import lift_any
from spilift.lifting.lift import unpack
from spilift.lifting.prior import Prior
from spilift.metrics import confusion_matrices, pooled_scores
from spilift.networks import Blueprint, Network
from spilift.networks.registered import Registered
from spilift.optics import Acquisition, min_max
from spilift.optics.resampling import resampled
from spilift.pictures import save_gallery
from spilift.runtime import Model
from spilift.runtime.confidence import Calibration
from spilift.runtime.evaluation import dataset_for, evaluate
from spilift.runtime.measured import measure
from spilift.runtime.model import FEWEST_READINGS
from spilift.training.augmentation import augmentation_for
from spilift.training.examples import prior_scenes
from spilift.training.recipe import RECORDED, Recipe
from spilift.training.recorded_data import BenchData
from spilift.training.recorded_source import RecordedSource
from spilift.training.sources import SimulatedSource
from spilift.training.starting import Start
from spilift.training.trainer import Trainer

log = logging.getLogger(__name__)

_FAMILIAR = 0.6
"""The IoU, on a perfect bench, from which a lab's scenes count as of the starting model's kind."""
_MOST_BORROWED, _BORROWED_FOR_VALIDATION = 4000, 96
_BORROWED_FOR_EACH_OWN = 4
_POORLY_EXPLAINED = 0.3
_NOISE_MARGIN, _LOWEST_SNR = 3.0, -5.0
_HONEST_WITHIN = 0.03
_SHOWN = 8


class BenchTrainer(Trainer):
    """Its scenes and its masks are in the frame of the user's masks."""

    def __init__(
        self, recipe: Recipe, data: BenchData, fabric: Fabric, start: Start | None
    ) -> None:
        self.data, self.bench = data, fabric.broadcast(data.bench)
        borrowed = _borrowed(start, data.scenes, recipe) if start else None
        dataset = _pooled(data.scenes, borrowed) if borrowed else data.scenes
        # Repeats in the pool would hide the scenes' symmetries.
        self._augment = augmentation_for(recipe.augmentation, (borrowed or data.scenes).train)
        super().__init__(recipe, dataset, data.patterns, fabric, start)
        self._held_out = self._lifted(data.held_out)

    def _fit_prior(self, dataset: Dataset) -> Prior:
        scenes = torch.from_numpy(prior_scenes(self.recipe, dataset, self.start))[:, None]
        seen = torch.cat([self.bench.seen(part) for part in torch.split(scenes, 256)])
        return Prior.fit(seen[:, 0].numpy())

    def build_network(self, acquisition: Acquisition, prior: Prior | None = None) -> Network:
        plan = Blueprint(acquisition, len(self._classes), self.recipe.width, prior=prior)
        return Registered(plan, self.bench.registration)

    def _make_source(self, acquisition: Acquisition) -> SimulatedSource:
        self.snr = _snr_of(self._lifted(self.data.readings[:64]), self.network.grid)  # type: ignore[arg-type]
        usual = Recipe.model_fields["train_snr"].default
        if self.recipe.train_snr == usual and self.snr - _NOISE_MARGIN < usual[0]:
            lowest = round(max(_LOWEST_SNR, self.snr - _NOISE_MARGIN))
            noisier = {"train_snr": (lowest, usual[1]), "noisy_share": 0.8}
            self.recipe = self.recipe.model_copy(update=noisier)
        data = replace(self.data, bench=self.bench)
        front, device = self.network.front, self.fabric.device
        return RecordedSource(self.recipe, self.dataset, data, self._augment, front, device)

    def _lifted(self, readings: np.ndarray) -> Tensor:
        assert self.prior is not None
        assert isinstance(self.network, Registered)
        lifted = lift_any(self.prior, self.data.shown, readings, self.network.grid)
        return torch.from_numpy(lifted).to(self.fabric.device)

    @torch.no_grad()
    def _held_out_masks(self) -> np.ndarray:
        outputs = [
            self.objective.decode(self.run(part)) for part in torch.split(self._held_out, 32)
        ]
        return torch.cat(outputs).cpu().numpy()

    def validate(self) -> dict[str, float]:
        """A few captures alone would choose a checkpoint by luck, so simulation has half a say."""
        truth, simulated = self.data.scenes.val.masks, super().validate()
        assert truth is not None
        confusions = confusion_matrices(truth, self._held_out_masks(), len(self._classes))
        scores = pooled_scores(confusions.sum(axis=0))
        scores["simulated_miou"] = simulated["foreground_miou"]
        if "mixed_miou" in simulated:
            scores["mixed_miou"] = (scores["foreground_miou"] + simulated["mixed_miou"]) / 2
        return scores

    def facts(self) -> dict[str, Any]:
        bench = self.bench.summary(self.recipe.shape, self.data.shown.size)
        bench["snr_db"] = round(self.snr, 1)
        return {"captures": len(self.data.readings), "bench": bench}

    def describe(self) -> list[str]:
        found = self.facts()["bench"]
        mirrored = "mirrored, " if found["mirrored"] else ""
        lines = [
            f"The bench, fitted to {len(self.data.readings)} captures, in pixels of a mask:",
            "  Scenes are {0}turned by {turn_degrees:.1f} degrees counter-clockwise, scaled by "
            "{scale:.2f}, sheared by {shear:.0%}, and shifted {shift_right:.1f} to the right and "
            "{shift_down:.1f} down.".format(mirrored, **found),
            "  The blur is {blur:.1f}, the light falls to {dimmest_light:.0%}, and the SNR is "
            "about {snr_db:.0f} dB.".format(**found),
            f"  This explains {found['explained']:.0%} of the differences between the captures.",
        ]
        if found["explained"] < _POORLY_EXPLAINED:
            lines.append(
                "Note: That is little, so doubt the fit. Check that each mask belongs to its "
                "capture, and that the patterns are right; or try --patterns unknown."
            )
        return lines

    def save_samples(self, path: Path) -> None:
        assert isinstance(self.network, Registered)
        assert self.data.scenes.val.masks is not None
        grid = self.network.grid
        seen = unpack(self._held_out[:_SHOWN], grid)[0][:, 0]
        moved = self.network.registration(seen.flatten(1)).reshape(-1, grid, grid)
        rows = {
            name: min_max(resampled(maps.cpu().numpy(), self.recipe.shape, smooth=True))
            for name, maps in (("capture", seen), ("aligned", moved))
        }
        rows["truth"] = self.data.scenes.val.masks[:_SHOWN]
        save_gallery(path, rows | {"predicted": self._held_out_masks()[:_SHOWN]})

    def held_out_score(self, model: Model) -> float:
        recordings, most = self.data.recordings, self.acquisition.measurements
        found = measure(model, recordings, recordings.positions("val"), most)
        return float(found.scores(model.classes)["foreground_miou"])

    def can_keep_start(self) -> bool:
        """It reads the captures' patterns too, but lacks any others that were asked for."""
        is_stated = self.recipe.patterns != RECORDED or self.recipe.measurements is not None
        if is_stated or self.acquisition.measurements < FEWEST_READINGS:
            return super().can_keep_start()
        return self.start is not None and tuple(self.start.model.classes) == self._classes

    def recalibrated(self, model: Callable[[], Model], rule: Calibration) -> Calibration:
        """Simulation flatters, so the expected IoU is lowered to what held-out captures reach."""
        recordings = self.data.recordings
        found = measure(
            model(), recordings, recordings.positions("val"), self.acquisition.measurements
        )
        given = ~np.isnan(found.expected)
        if not given.any():
            return rule
        promised = float(found.expected[given].mean())
        reached = float(np.mean(found.scores(list(self._classes))["per_image"], where=given))
        if promised - reached < _HONEST_WITHIN:
            return rule
        factor = np.log(max(reached, 0.01)) / np.log(min(promised, 0.99))
        return replace(rule, power=round(rule.power * max(1.0, float(factor)), 3))


def _snr_of(lifted: Tensor, grid: int) -> float:
    """The lift's own estimate, which is the last of its context, as ln(noise / signal) / 5."""
    return -10 * 5 * float(unpack(lifted, grid)[1][:, -1].median()) / float(np.log(10))


def _borrowed(start: Start, own: Dataset, recipe: Recipe) -> Dataset | None:
    """The starting model's own scenes, where they are at hand, and the lab's are of their kind."""
    model, name = start.model, start.model.card.recipe["data"]
    if tuple(model.classes) != own.classes or is_recorded(name):
        return None
    if not (is_named(name) or Path(name).exists()):
        return None
    few = replace(own, train=own.train.thinned(64))
    sized = replace(few, train=_resized(few.train, model.acquisition.size))
    if evaluate(model, sized, split="train")["foreground_miou"] < _FAMILIAR:
        return None
    try:
        found = dataset_for(model, name, "val")
    except SpiliftError as error:
        log.info("Note: Training goes on without the scenes of %s. %s", name, error)
        return None
    log.info("The scenes are like those of %s, so those are trained on too.", name)
    train = _resized(found.train.thinned(_MOST_BORROWED), recipe.shape)
    val = _resized(found.val.thinned(_BORROWED_FOR_VALIDATION), recipe.shape)
    return replace(found, train=train, val=val, test=val) if len(train) else None


def _resized(split: Split, size: tuple[int, int]) -> Split:
    """As uint8."""
    assert split.masks is not None
    images, masks = (np.empty((len(split), *size), np.uint8) for _ in range(2))
    for chunk in split.chunks():
        images[chunk] = (255 * resampled(split.scenes(chunk), size)).round()
    for mask, original in zip(masks, split.masks, strict=True):
        mask[:] = resize_mask(original, size)
    return Split(split.names, images, masks)


def _pooled(own: Dataset, borrowed: Dataset) -> Dataset:
    def joined(ours: Split, theirs: Split) -> Split:
        assert ours.masks is not None
        assert theirs.masks is not None
        repeats = max(1, len(theirs) // (_BORROWED_FOR_EACH_OWN * len(ours)))
        return Split(
            ours.names * repeats + theirs.names,
            np.concatenate([ours.images] * repeats + [theirs.images]),
            np.concatenate([ours.masks] * repeats + [theirs.masks]),
        )

    return replace(own, train=joined(own.train, borrowed.train), val=joined(own.val, borrowed.val))
