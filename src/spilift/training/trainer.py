"""One network under training: a step, a validation, and the state that a resume needs."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from spilift.datasets import Dataset, Split
from spilift.networks.network import decide
from spilift.optics import Acquisition
from spilift.runtime.scoring import score_split
from spilift.training.batches import Batches
from spilift.training.hardware import tune
from spilift.training.losses import AUXILIARY_WEIGHTS, PROBE_WEIGHTS, image_loss, segmentation_loss
from spilift.training.optimizers import make_optimizers
from spilift.training.presets import network_for
from spilift.training.recipe import Recipe

_CALIBRATION_SCENES = 256
_INFERENCE_BATCH = 32

Tensors = dict[str, Tensor]


class Trainer:
    def __init__(
        self, recipe: Recipe, dataset: Dataset, acquisition: Acquisition, fabric: Fabric
    ) -> None:
        self.recipe, self.acquisition, self._fabric = recipe, acquisition, fabric
        self._classes = dataset.classes
        self.validation = _thinned(dataset.val, recipe.validation_scenes)
        torch.manual_seed(recipe.seed)
        self.network = network_for(recipe, acquisition, len(dataset.classes))
        sample = _thinned(dataset.train, _CALIBRATION_SCENES)
        readings = [acquisition.measure(sample.scenes(chunk)) for chunk in sample.chunks()]
        self.network.calibrate(torch.from_numpy(np.concatenate(readings)))
        # Muon reads the shape of a kernel.
        tune(self.network, fabric.device, stand_ins=recipe.optimizer != "muon")
        self._module = fabric.setup_module(self.network)
        self._optimizers: list[Any] = []
        if self.network.parameter_count():
            optimizers = make_optimizers(self.network, recipe)
            self._optimizers = [fabric.setup_optimizers(optimizer) for optimizer in optimizers]
        self.batches = Batches(recipe, dataset, acquisition, self.network.front, fabric.device)

    def step(self, step: int, rate_factor: float, auxiliary_weight: float) -> Tensor:
        """One update; returns the total loss of Eq. 5."""
        batch = self.batches[step]
        output, auxiliary = self._module(batch.inputs, auxiliary_weight > 0)
        if self.recipe.reconstructs:
            loss = image_loss(output, batch.scenes, PROBE_WEIGHTS)
        else:
            loss = segmentation_loss(output, batch.targets, self.recipe.dice_weight)
        if auxiliary is not None:
            auxiliary_loss = image_loss(auxiliary, batch.scenes, AUXILIARY_WEIGHTS)
            loss = auxiliary_weight * auxiliary_loss + (1 - auxiliary_weight) * loss
        self._fabric.backward(loss)
        for optimizer in self._optimizers:
            if limit := self.recipe.gradient_clip:
                self._fabric.clip_gradients(
                    self._module, optimizer, max_norm=limit, error_if_nonfinite=False
                )
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * rate_factor
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()

    @torch.no_grad()
    def respond(self, scenes: np.ndarray) -> np.ndarray:
        """Masks, or a probe's images, for clean (n, H, W) scenes."""
        self.network.eval()
        outputs = []
        for part in torch.split(torch.from_numpy(scenes).to(self._fabric.device), _INFERENCE_BATCH):
            if self.recipe.trains_on == "scenes":
                # An off-the-shelf segmenter never meets a reconstruction, even to be selected.
                inputs = part.unsqueeze(1)
            else:
                inputs = self.network.front(self.acquisition.measure(part))
            output = self._module(inputs)[0]
            outputs.append(output[:, 0] if self.recipe.reconstructs else decide(output))
        self.network.train()
        return torch.cat(outputs).cpu().numpy()

    def validate(self) -> dict[str, float]:
        scores = score_split(self.respond, self.validation, self._classes)
        return {name: value for name, value in scores.items() if isinstance(value, float)}

    def weights(self) -> Tensors:
        return {name: _portable(value) for name, value in self.network.state_dict().items()}

    def optimizer_state(self) -> Tensors:
        return {
            f"{index}/{parameter}/{name}": _portable(value)
            for index, optimizer in enumerate(self._optimizers)
            for parameter, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, weights: Tensors, optimizer_state: Tensors) -> None:
        self.network.load_state_dict(weights)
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


def _portable(value: Tensor) -> Tensor:
    return value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


def _thinned(split: Split, most: int | None) -> Split:
    if most is None or len(split) <= most:
        return split
    chosen = split.sample(most)
    return replace(
        split,
        names=tuple(split.names[index] for index in chosen),
        images=split.images[chosen],
        masks=None if split.masks is None else split.masks[chosen],
    )
