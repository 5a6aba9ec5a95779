"""One network under training: a step, a validation, and the state that a resume needs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from spilift.datasets import Dataset
from spilift.networks.grid_lifts import RegressionLift
from spilift.networks.network import decide
from spilift.optics import Acquisition
from spilift.runtime.scoring import score_split
from spilift.training.batches import Batches
from spilift.training.conditions import draw_readings
from spilift.training.examples import Examples
from spilift.training.hardware import tune
from spilift.training.learned import LearnedPatterns
from spilift.training.losses import AUXILIARY_WEIGHTS, PROBE_WEIGHTS, image_loss, segmentation_loss
from spilift.training.optimizers import make_optimizers, pattern_optimizer
from spilift.training.patterns import draw_examples
from spilift.training.presets import network_for
from spilift.training.recipe import Recipe
from spilift.training.team import own_share, share_batch_norms, summed

_CALIBRATION_SCENES = 256
_INFERENCE_BATCH = 32
_FEWEST_MIXED = 128
_PATTERNS = "patterns."

Tensors = dict[str, Tensor]


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        patterns: Acquisition | LearnedPatterns,
        fabric: Fabric,
    ) -> None:
        self.recipe, self.fabric, self._classes = recipe, fabric, dataset.classes
        self.learned = patterns if isinstance(patterns, LearnedPatterns) else None
        acquisition = patterns.acquisition if isinstance(patterns, LearnedPatterns) else patterns
        self.validation = dataset.val.thinned(recipe.validation_scenes)
        torch.manual_seed(recipe.seed)
        self.network = network_for(recipe, acquisition, len(dataset.classes))
        sample = dataset.train.thinned(_CALIBRATION_SCENES)
        readings = [acquisition.measure(sample.scenes(chunk)) for chunk in sample.chunks()]
        self.network.calibrate(torch.from_numpy(np.concatenate(readings)))
        if self.learned is not None:
            self._fit_lift(acquisition, self.learned.examples)
        elif isinstance(self.network.lift, RegressionLift):
            examples = draw_examples(recipe, dataset, acquisition.measurements, acquisition)
            self._fit_lift(acquisition, examples)
        # Muon reads the shape of a kernel.
        tune(self.network, fabric.device, stand_ins=recipe.optimizer != "muon")
        if fabric.world_size > 1:
            share_batch_norms(self.network)
        self._module = fabric.setup_module(self.network)
        self._optimizers: list[Any] = []
        if self.network.parameter_count():
            optimizers = make_optimizers(self.network, recipe)
            if self.learned is not None:
                self.learned.to(fabric.device)
                optimizers.append(pattern_optimizer(self.learned.shades, recipe))
            self._optimizers = [fabric.setup_optimizers(optimizer) for optimizer in optimizers]
        self.batches = Batches(recipe, dataset, acquisition, self.network.front, fabric.device)
        self._share = own_share(fabric, self.batches.size)
        if fabric.world_size > 1:
            # What is fitted in closed form can differ in its last bits between machines.
            self.load_weights(fabric.broadcast(self.weights()))

    @property
    def acquisition(self) -> Acquisition:
        return self.batches.acquisition

    def _fit_lift(self, acquisition: Acquisition, examples: Examples) -> None:
        if isinstance(lift := self.network.lift, RegressionLift):
            readings = examples.measured_by(acquisition) * torch.from_numpy(acquisition.is_ac)
            lift.fit(readings, examples.scenes)

    def redither(self) -> None:
        """Show what the patterns have learned since the last time, and refit the lift to them."""
        if self.learned is not None and self.recipe.trains_on == "readings":
            self.learned.redither()
            self.batches.acquisition = self.learned.acquisition
            self._fit_lift(self.acquisition, self.learned.examples)

    def losses(
        self, step: int, with_auxiliary: bool, patterns_learn: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """The task's loss on this step's batch, and the auxiliary loss of Eq. 4."""
        batch = self.batches.at(step, self.learned if patterns_learn else None)
        inputs, scenes, targets = (part[self._share] for part in vars(batch).values())
        if rank := self.fabric.global_rank:
            torch.manual_seed(torch.initial_seed() + rank)  # Or all would drop the same units.
        output, auxiliary = self._module(inputs, with_auxiliary)
        if self.recipe.reconstructs:
            loss = image_loss(output, scenes, PROBE_WEIGHTS)
        else:
            # Neighbouring pixels teach much the same, so the steps take turns over them.
            stride = max(1, output.shape[-1] // (self.recipe.loss_grid or output.shape[-1]))
            rows, columns = (slice(at, None, stride) for at in divmod(step % stride**2, stride))
            logits, targets = (maps[..., rows, columns].contiguous() for maps in (output, targets))
            loss = segmentation_loss(logits, targets, self.recipe.dice_weight)
        return loss, None if auxiliary is None else image_loss(auxiliary, scenes, AUXILIARY_WEIGHTS)

    def step(
        self, step: int, rate_factor: float, auxiliary_weight: float, patterns_learn: bool = False
    ) -> Tensor:
        """One update; returns the total loss of Eq. 5."""
        loss, auxiliary = self.losses(step, auxiliary_weight > 0, patterns_learn)
        if auxiliary is not None:
            loss = auxiliary_weight * auxiliary + (1 - auxiliary_weight) * loss
        self.fabric.backward(loss)
        if self.learned is not None and (gradient := self.learned.shades.grad) is not None:
            gradient.copy_(summed(gradient) / self.fabric.world_size)
        self.update(rate_factor)
        return summed(loss.detach()) / self.fabric.world_size

    def update(self, rate_factor: float) -> None:
        """Move the weights along their gradients, and clear those."""
        for optimizer in self._optimizers:
            if limit := self.recipe.gradient_clip:
                self.fabric.clip_gradients(
                    self._module, optimizer, max_norm=limit, error_if_nonfinite=False
                )
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * rate_factor
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def outputs(self, scenes: np.ndarray, read: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Logits, or a probe's images, for (n, H, W) scenes that are `read`; by default cleanly."""
        self.network.eval()
        outputs = []
        for part in torch.split(torch.from_numpy(scenes).to(self.fabric.device), _INFERENCE_BATCH):
            if read is None and self.recipe.trains_on == "scenes":
                # An off-the-shelf segmenter never meets a reconstruction, even to be selected.
                inputs = part.unsqueeze(1)
            else:
                inputs = self.network.front((read or self.acquisition.measure)(part))
            outputs.append(self._module(inputs)[0])
        self.network.train()
        return torch.cat(outputs).cpu()

    def mixed_conditions(self) -> Callable[[Tensor], Tensor]:
        """Reads scenes at the rates, noise and faults of training, always with the same draws."""
        rng = np.random.default_rng(0)
        return lambda scenes: draw_readings(self.recipe, self.acquisition, scenes, rng)[0]

    def respond(
        self, scenes: np.ndarray, read: Callable[[Tensor], Tensor] | None = None
    ) -> np.ndarray:
        """Masks, or a probe's images."""
        outputs = self.outputs(scenes, read)
        return (outputs[:, 0] if self.recipe.reconstructs else decide(outputs)).numpy()

    def validate(self) -> dict[str, float]:
        scores = score_split(self.respond, self.validation, self._classes)
        if self.recipe.select_by == "mixed_miou":
            respond = partial(self.respond, read=self.mixed_conditions())
            # A small split meets several draws, so that luck does not pick the checkpoint.
            draws = range(-(-_FEWEST_MIXED // max(len(self.validation), 32)))
            mixed = [score_split(respond, self.validation, self._classes) for _ in draws]
            scores["mixed_miou"] = float(np.mean([one["foreground_miou"] for one in mixed]))
        return {name: value for name, value in scores.items() if isinstance(value, float)}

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
            self.batches.acquisition = self.learned.acquisition

    def optimizer_state(self) -> Tensors:
        return {
            f"{index}/{parameter}/{name}": _portable(value)
            for index, optimizer in enumerate(self._optimizers)
            for parameter, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, weights: Tensors, optimizer_state: Tensors) -> None:
        self.load_weights(weights)
        saved = [optimizer.state_dict() | {"state": {}} for optimizer in self._optimizers]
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
