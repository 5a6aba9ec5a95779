"""A Mamba block (Gu and Dao, 2023) in plain PyTorch."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_STATES = 16
_TAPS = 4


class Mamba(nn.Module):
    """(B, T, width) to the same, each token seeing only those before it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner, self.rank = 2 * width, math.ceil(width / 16)
        self.expand = nn.Linear(width, 2 * inner, bias=False)
        self.local = nn.Conv1d(inner, inner, _TAPS, groups=inner)
        self.select = nn.Linear(inner, self.rank + 2 * _STATES, bias=False)
        self.step = nn.Linear(self.rank, inner)
        self.log_rate = nn.Parameter(torch.arange(1.0, _STATES + 1).log().repeat(inner, 1))
        self.skip = nn.Parameter(torch.ones(inner))
        self.project = nn.Linear(inner, width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        signal, gate = self.expand(tokens).chunk(2, dim=2)
        causal = functional.pad(signal.transpose(1, 2), (_TAPS - 1, 0))
        signal = functional.silu(self.local(causal).transpose(1, 2))
        features, write, read = self.select(signal).split([self.rank, _STATES, _STATES], dim=2)
        step = functional.softplus(self.step(features))
        scanned = selective_scan(signal, step, -self.log_rate.exp(), write, read)
        return self.project((scanned + self.skip * signal) * functional.silu(gate))


def selective_scan(
    signal: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor
) -> Tensor:
    """yₜ = C·hₜ, where hₜ = exp(ΔA)·hₜ₋₁ + ΔB·uₜ."""
    decays = (step.unsqueeze(3) * rate).exp().unbind(1)
    states = list(((step * signal).unsqueeze(3) * write.unsqueeze(2)).unbind(1))
    for time in range(1, len(states)):
        states[time] = decays[time] * states[time - 1] + states[time]
    return (torch.stack(states, 1) * read.unsqueeze(2)).sum(3)
