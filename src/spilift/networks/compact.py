"""The default system: a light lift onto a 32×32 grid, and a small U-Net there.

Its cost hardly grows with the scene's size, since only the last two matrix products see it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spilift.networks.fronts import UnitAC
from spilift.networks.grid_lifts import COMPACT_LIFTS, GRID, cell_detail, choose_lift
from spilift.networks.layers import Residual, conv, normalised
from spilift.networks.network import Blueprint, Network


def _plain(inputs: int, outputs: int, kernel: int = 3) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs, kernel, bias=False), nn.BatchNorm2d(outputs))


def _unit(width: int) -> nn.Module:
    return nn.Sequential(Residual(_plain(width, width)), nn.ReLU(inplace=True))


class _Level(nn.Module):
    """One U-Net level with all those below it. Skips are added, which ONNX Runtime fuses."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        outer, inner = widths[:2]
        self.below = Residual(
            normalised(conv(outer, inner, 3, bias=False, stride=2)),
            _unit(inner),
            _Level(widths[1:]) if len(widths) > 2 else nn.Identity(),
            _plain(inner, outer, kernel=1),
            nn.Upsample(scale_factor=2),
        )
        self.merge = _unit(outer)

    def forward(self, maps: Tensor) -> Tensor:
        return self.merge(self.below(maps).relu_())


class SmallUNet(nn.Module):
    def __init__(self, inputs: int, widths: list[int]) -> None:
        super().__init__()
        self.stem = _plain(inputs, widths[0])
        self.positions = nn.Parameter(torch.zeros(GRID, GRID, widths[0]))
        self.levels = _Level(widths)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.stem(maps.contiguous(memory_format=torch.channels_last))
        placed = maps + self.positions.permute(2, 0, 1).to(maps.dtype)
        return self.levels(placed.relu_())


class Head(nn.Module):
    """Coarse logits, enlarged by a separable interpolation that starts bilinear and is learned."""

    def __init__(self, inputs: int, outputs: int, detail: int, side: int) -> None:
        super().__init__()
        self.detail = detail
        self.logits = nn.Linear(inputs, outputs * detail**2)
        nn.init.normal_(self.logits.weight, std=0.02)
        bilinear = functional.interpolate(torch.eye(GRID * detail)[None], side, mode="linear")[0]
        # Used twice, this triples the logits, which a short run would be slow to grow.
        self.enlarge = nn.Parameter(3**0.5 * bilinear)

    def forward(self, features: Tensor) -> Tensor:
        coarse = functional.conv2d(features, self.logits.weight[..., None, None], self.logits.bias)
        if self.detail > 1:
            coarse = functional.pixel_shuffle(coarse, self.detail)
        return self.enlarge.T @ coarse.contiguous() @ self.enlarge


def compact(plan: Blueprint) -> Network:
    acquisition = plan.acquisition
    lift = COMPACT_LIFTS[choose_lift(plan)](plan)
    widths = [plan.scaled(width, multiple=8) for width in (16, 32, 48, 64)]

    def head(outputs: int) -> Head:
        return Head(widths[0], outputs, cell_detail(acquisition), acquisition.side)

    return Network(
        UnitAC(acquisition),
        lift=lift,
        refiner=SmallUNet(lift.channels, widths),
        decoder=head(plan.outputs),
        auxiliary=nn.Sequential(head(1), nn.Sigmoid()) if plan.auxiliary else None,
    )
