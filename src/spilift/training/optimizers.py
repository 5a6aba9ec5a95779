"""AdamW for the paper's systems; for ours, Muon on the convolutions and AdamW on the rest."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from spilift.training.recipe import Recipe

_MUON_RATE_RATIO = 10 / 3
_PATTERN_RATE_RATIO = 0.3
_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push all singular values towards 1 with five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    # Iterating on the small Gram matrix touches the long side only twice.
    gram = matrix @ matrix.T
    identity = total = torch.eye(len(gram), device=gram.device)
    for _ in range(5):
        factor = torch.addmm(cubic * gram + linear * identity, gram, gram, alpha=quintic)
        total, gram = factor @ total, factor @ gram @ factor
    return total @ matrix


class Muon(Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024).

    Torch's own takes no convolutions, and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                update = orthogonalise(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"])


def make_optimizers(network: nn.Module, recipe: Recipe) -> list[Optimizer]:
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimizer == "adamw":
        return [AdamW(network.parameters(), rate, weight_decay=decay, fused=True)]
    kernels = [parameter for parameter in network.parameters() if parameter.dim() == 4]
    rest = [parameter for parameter in network.parameters() if parameter.dim() != 4]
    adamw = AdamW(rest, rate, betas=(0.9, 0.98), weight_decay=0, fused=True)
    return [adamw, Muon(kernels, _MUON_RATE_RATIO * rate, decay)] if kernels else [adamw]


def pattern_optimizer(shades: Tensor, recipe: Recipe) -> Optimizer:
    rate = _PATTERN_RATE_RATIO * recipe.learning_rate
    return AdamW([shades], rate, betas=(0.9, 0.98), weight_decay=0, fused=True)
