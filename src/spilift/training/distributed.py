"""Several processes under torchrun, training as one process would.

Every process draws the whole batch and keeps its share. Batch norm and Dice, which look across
the batch, add up their sums over all of them.
"""

import logging
import os
from functools import partial
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning_fabric.strategies.ddp import DDPStrategy
from torch import Tensor, distributed, nn

from spilift.errors import SpiliftError


def launch(device: str, precision: Any) -> Fabric:
    # Fabric's notices repeat what a run reports itself.
    logging.getLogger("lightning_fabric.utilities.rank_zero").setLevel(logging.WARNING)
    make = partial(Fabric, accelerator=device, precision=precision)
    if not TorchElasticEnvironment.detect():
        # Stated, or Fabric would take a Slurm job's tasks for processes of this run.
        return make(devices=1, plugins=LightningEnvironment())
    on_this_node = int(os.environ["LOCAL_WORLD_SIZE"])
    # Buffers are alike everywhere, and some steps leave the auxiliary branch out.
    strategy = DDPStrategy(broadcast_buffers=False, find_unused_parameters=True)
    nodes = int(os.environ["WORLD_SIZE"]) // on_this_node
    fabric = make(strategy=strategy, devices=on_this_node, num_nodes=nodes)
    fabric.launch()
    return fabric


def is_leader() -> bool:
    """Whether this process writes the run's files and reports on it."""
    return not TorchElasticEnvironment.detect() or os.environ["RANK"] == "0"


def own_share(fabric: Fabric, batch: int) -> slice:
    if batch % fabric.world_size:
        raise SpiliftError(
            f"{fabric.world_size} processes cannot share a batch of {batch}. Set the recipe's "
            "batch to a multiple of their number."
        )
    return slice(fabric.global_rank, None, fabric.world_size)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        distributed.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(context, *gradients)


def summed(values: Tensor) -> Tensor:
    """Added up over the processes, with its gradient."""
    is_shared = distributed.is_available() and distributed.is_initialized()
    return _Sum.apply(values) if is_shared else values


class _SharedNorm(nn.BatchNorm2d):
    """Torch's SyncBatchNorm runs only on GPUs."""

    def _check_input_dim(self, input: Tensor) -> None:
        """Vectors are as good as maps."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return super().forward(maps)
        assert self.running_mean is not None
        assert self.running_var is not None
        values = maps.float().movedim(1, -1)
        pixels = values.reshape(-1, self.num_features)
        count = len(pixels) * distributed.get_world_size()
        mean = summed(pixels.sum(dim=0)) / count
        variance = summed((pixels - mean).square().sum(dim=0)) / count
        self.running_mean.lerp_(mean.detach(), self.momentum or 0)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum or 0)
        scale = self.weight * (variance + self.eps).rsqrt()
        return ((values - mean) * scale + self.bias).movedim(-1, 1).to(maps.dtype)


def share_batch_norms(module: nn.Module) -> None:
    """Swap layers in place. The state dict stays as it is."""
    for name, child in module.named_children():
        if isinstance(child, nn.BatchNorm1d | nn.BatchNorm2d):
            setattr(module, name, shared := _SharedNorm(child.num_features))
            shared.load_state_dict(child.state_dict())
        else:
            share_batch_norms(child)
