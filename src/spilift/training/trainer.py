"""One network under training: a step, a validation, and the state that a resume needs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from spilift.datasets import Dataset
from spilift.lifting import Prior
from spilift.networks import Network
from spilift.networks.fronts import Posterior
from spilift.optics import Acquisition
from spilift.pictures import save_gallery
from spilift.runtime import Model
from spilift.runtime.confidence import Calibration
from spilift.runtime.evaluation import evaluate
from spilift.training.conditions import draw_readings, never_zero, through_optics
from spilift.training.distributed import own_share, share_batch_norms, summed
from spilift.training.examples import fit_prior
from spilift.training.hardware import tune
from spilift.training.learned import LearnedPatterns
from spilift.training.losses import AUXILIARY_WEIGHTS, image_loss, picture_loss
from spilift.training.objectives import OBJECTIVES
from spilift.training.optimizers import make_optimizers, pattern_optimizer
from spilift.training.presets import network_for
from spilift.training.recipe import Recipe
from spilift.training.sources import SimulatedSource
from spilift.training.starting import Start

_INFERENCE_BATCH = 32
_FEWEST_MIXED = 128
_GALLERY_SCENES = 8
_PATTERNS = "patterns."

Tensors = dict[str, Tensor]


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        patterns: Acquisition | LearnedPatterns,
        fabric: Fabric,
        start: Start | None = None,
    ) -> None:
        self.recipe, self.fabric, self._classes = recipe, fabric, dataset.classes
        self.dataset, self.start = dataset, start
        self.learned = patterns if isinstance(patterns, LearnedPatterns) else None
        acquisition = patterns.acquisition if isinstance(patterns, LearnedPatterns) else patterns
        self.validation = dataset.val.thinned(recipe.validation_scenes)
        self.objective, self.prior = OBJECTIVES[recipe.task.name], None
        if recipe.traits.any_patterns:
            self.prior = fabric.broadcast(self._fit_prior(dataset))
        torch.manual_seed(recipe.seed)
        self.network = self.build_network(acquisition, self.prior)
        if start is not None:
            start.copy_into(self.network, len(dataset.classes), dataset.channels)
        # Muon reads the shape of a kernel.
        tune(self.network, fabric.device, stand_ins=recipe.optimizer != "muon")
        if fabric.world_size > 1:
            share_batch_norms(self.network)
        self._module = fabric.setup_module(self.network)
        self._optimizers = []
        if self.network.parameter_count():
            self._optimizers = make_optimizers(self.network, recipe)
            if self.learned is not None:
                self.learned.to(fabric.device)
                self._optimizers.append(pattern_optimizer(self.learned.shades, recipe))
        scaler = getattr(fabric.strategy.precision, "scaler", None)
        self._scaler = scaler or torch.GradScaler(enabled=False)
        self.source = self._make_source(acquisition)
        self._share = own_share(fabric, self.source.size)
        if fabric.world_size > 1:
            # What is fitted in closed form can differ in its last bits between machines.
            self.load_weights(fabric.broadcast(self.weights()))

    def _fit_prior(self, dataset: Dataset) -> Prior:
        return fit_prior(self.recipe, dataset, self.start)

    def build_network(self, acquisition: Acquisition, prior: Prior | None = None) -> Network:
        return network_for(
            self.recipe, acquisition, len(self._classes), prior, self.dataset.channels
        )

    def _make_source(self, acquisition: Acquisition) -> SimulatedSource:
        front, device = self.network.front, self.fabric.device
        return SimulatedSource(self.recipe, self.dataset, acquisition, front, device)

    @property
    def acquisition(self) -> Acquisition:
        return self.source.acquisition

    def _show(self, acquisition: Acquisition) -> None:
        self.source.acquisition = acquisition
        if isinstance(self.network.front, Posterior):
            self.network.front.prepare(acquisition)

    def redither(self) -> None:
        """Show what the patterns have learned since the last time."""
        if self.learned is not None and self.recipe.trains_on == "readings":
            self.learned.redither()
            self._show(self.learned.acquisition)

    def losses(
        self, step: int, with_auxiliary: bool, patterns_learn: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """The task's loss on this step's batch, and the auxiliary loss of Eq. 4."""
        batch = self.source.at(step, self.learned if patterns_learn else None).part(self._share)
        if rank := self.fabric.global_rank:
            torch.manual_seed(torch.initial_seed() + rank)  # Or all would drop the same units.
        output, auxiliary = self._module(batch.inputs, with_auxiliary)
        loss = self.objective.loss(output, batch, self.recipe)
        if auxiliary is None:
            return loss, None
        if self.recipe.traits.any_patterns:
            return loss, picture_loss(auxiliary, batch.scenes)
        return loss, image_loss(auxiliary, batch.scenes, AUXILIARY_WEIGHTS)

    def step(
        self, step: int, rate_factor: float, auxiliary_weight: float, patterns_learn: bool = False
    ) -> Tensor:
        """One update; returns the total loss of Eq. 5."""
        task_weight = 1 - auxiliary_weight
        if self.recipe.traits.any_patterns and not auxiliary_weight:
            auxiliary_weight = self.recipe.picture_weight
        loss, auxiliary = self.losses(step, auxiliary_weight > 0, patterns_learn)
        if auxiliary is not None:
            loss = auxiliary_weight * auxiliary + task_weight * loss
        self.fabric.backward(loss)
        if self.learned is not None and (gradient := self.learned.shades.grad) is not None:
            gradient.copy_(summed(gradient) / self.fabric.world_size)
        self.update(rate_factor)
        return summed(loss.detach()) / self.fabric.world_size

    def update(self, rate_factor: float) -> None:
        """Move the weights along their gradients, and clear those.

        Fabric would update float16's loss scale after each optimizer, and not once for all.
        """
        for optimizer in self._optimizers:
            (group,) = optimizer.param_groups
            if all(parameter.grad is None for parameter in group["params"]):
                continue
            self._scaler.unscale_(optimizer)
            if limit := self.recipe.gradient_clip:
                torch.nn.utils.clip_grad_norm_(group["params"], limit)
            group["lr"] = optimizer.defaults["lr"] * rate_factor
            self._scaler.step(optimizer)
            optimizer.zero_grad()
        self._scaler.update()

    @torch.no_grad()
    def outputs(self, scenes: np.ndarray, read: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Logits, or a probe's images, for (n, H, W) scenes that are `read`; by default cleanly."""
        outputs = []
        for part in torch.split(torch.from_numpy(scenes).to(self.fabric.device), _INFERENCE_BATCH):
            if read is None and self.recipe.trains_on == "scenes":
                # An off-the-shelf segmenter never meets a reconstruction, even to be selected.
                inputs = part.unsqueeze(1)
            else:
                seen = self.source.seen(part)
                inputs = self.network.front(read(seen) if read else self.measure(seen))
            outputs.append(self.run(inputs))
        return torch.cat(outputs).cpu()

    def run(self, inputs: Tensor) -> Tensor:
        """The network's output, as it is once trained, for what its front gives."""
        self.network.eval()
        output = self._module(inputs)[0]
        self.network.train()
        return output

    def measure(self, scenes: Tensor) -> Tensor:
        return never_zero(self.acquisition.measure(scenes))

    def mixed_conditions(self) -> Callable[[Tensor], Tensor]:
        """Reads scenes at the rates, noise and faults of training, always with the same draws."""
        rng = np.random.default_rng(0)

        def read(scenes: Tensor) -> Tensor:
            seen = through_optics(self.recipe, scenes, rng)
            return draw_readings(self.recipe, self.acquisition, seen, rng)[0]

        return read

    def respond(
        self, scenes: np.ndarray, read: Callable[[Tensor], Tensor] | None = None
    ) -> np.ndarray:
        """Masks, or a probe's images."""
        return self.objective.decode(self.outputs(scenes, read)).numpy()

    def validate(self) -> dict[str, float]:
        scores = self.recipe.task.score(self.respond, self.validation, self._classes)
        if self.recipe.select_by == "mixed_miou":
            respond = partial(self.respond, read=self.mixed_conditions())
            # A small split meets several draws, so that luck does not pick the checkpoint.
            draws = range(-(-_FEWEST_MIXED // max(len(self.validation), 32)))
            mixed = [self.recipe.task.score(respond, self.validation, self._classes) for _ in draws]
            scores["mixed_miou"] = float(np.mean([one["foreground_miou"] for one in mixed]))
        return {name: value for name, value in scores.items() if isinstance(value, float)}

    def facts(self) -> dict[str, Any]:
        """For the model's card, beside the steps and the hardware."""
        return {}

    def save_samples(self, path: Path) -> None:
        shown, chosen = self.validation, self.validation.sample(_GALLERY_SCENES)
        rows = {"scene": shown.scenes(chosen)}
        if shown.masks is not None and self.recipe.task.needs_masks:
            rows["truth"] = shown.masks[chosen]
        save_gallery(path, rows | {"predicted": self.respond(rows["scene"])})

    def recalibrated(self, model: Callable[[], Model], rule: Calibration) -> Calibration:
        """The calibration of the finished `model`, after any look at real captures."""
        return rule

    def can_keep_start(self) -> bool:
        """Whether the starting model is one that was asked for, should training not improve it."""
        model = self.start and self.start.model
        return bool(
            model
            and tuple(model.classes) == self._classes
            and model.acquisition == self.acquisition
            and model.channels == self.dataset.channels
            and not self.dataset.labels
        )

    def held_out_score(self, model: Model) -> float:
        dataset = replace(self.dataset, train=self.validation, val=self.validation)
        return float(evaluate(model, dataset, split="val")["foreground_miou"])

    def weights(self) -> Tensors:
        state = self.network.state_dict()
        if self.learned is not None:
            state |= self.learned.state_dict(prefix=_PATTERNS)
        return {name: _portable(value) for name, value in state.items()}

    def load_weights(self, weights: Tensors) -> None:
        self.network.load_state_dict(network_weights(weights))
        if self.learned is not None:
            names = self.learned.state_dict()
            self.learned.load_state_dict({name: weights[_PATTERNS + name] for name in names})
            self._show(self.learned.acquisition)

    def optimizer_state(self) -> Tensors:
        return {
            f"{index}/{parameter}/{name}": _portable(value)
            for index, optimizer in enumerate(self._optimizers)
            for parameter, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, weights: Tensors, optimizer_state: Tensors) -> None:
        self.load_weights(weights)
        saved: list[dict[str, Any]] = [
            optimizer.state_dict() | {"state": {}} for optimizer in self._optimizers
        ]
        for key, value in optimizer_state.items():
            index, position, name = key.split("/")
            parameter = self._optimizers[int(index)].param_groups[0]["params"][int(position)]
            if value.dim():
                # Fused AdamW assumes that moments lie in memory as their parameter does.
                value = torch.empty_like(parameter).copy_(value)
            saved[int(index)]["state"].setdefault(int(position), {})[name] = value
        for optimizer, state in zip(self._optimizers, saved, strict=True):
            optimizer.load_state_dict(state)


def network_weights(weights: Tensors) -> Tensors:
    return {name: value for name, value in weights.items() if not name.startswith(_PATTERNS)}


def _portable(value: Tensor) -> Tensor:
    return value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
