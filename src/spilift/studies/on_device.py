"""Measuring a large network where it trained.

A model file runs on the CPU, where a full-size U-Net++ would take hours over a study's conditions.
"""

import numpy as np
import torch
from safetensors.torch import load_file

from spilift.networks import Network
from spilift.runtime import Model
from spilift.training import Recipe
from spilift.training.folder import RunFolder
from spilift.training.objectives import OBJECTIVES
from spilift.training.presets import network_for
from spilift.training.trainer import network_weights

_BATCH = 64


def trained_network(recipe: Recipe, model: Model, folder: RunFolder) -> Network:
    network = network_for(recipe, model.acquisition, len(model.classes)).eval()
    network.load_state_dict(network_weights(load_file(folder.weights)))
    return network


class DeviceModel(Model):
    """A model whose outputs come from its network in torch, without mixed precision."""

    def __init__(self, model: Model, network: Network, device: str) -> None:
        super().__init__(model._graphs, model.card)
        self._network, self._device = network.to(device), device

    @torch.no_grad()
    def run(self, batch: np.ndarray) -> np.ndarray:
        readings = torch.from_numpy(self._own_input(batch)).to(self._device)
        decode = OBJECTIVES[self.card.output].decode
        outputs = [decode(self._network.infer(part)) for part in torch.split(readings, _BATCH)]
        return torch.cat(outputs).cpu().numpy()
