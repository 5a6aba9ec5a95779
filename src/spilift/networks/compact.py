"""The default system: a light lift onto a 32×32 grid, and a small U-Net there.

Its cost hardly grows with the scene's size, since only the last two matrix products see it.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spilift.errors import SpiliftError
from spilift.networks.fronts import UnitAC
from spilift.networks.layers import Residual, conv, normalised, to_grid
from spilift.networks.network import Blueprint, Calibrated, Network
from spilift.optics import Acquisition
from spilift.optics.hadamard import hadamard_rows, sequencies_of, walsh_order
from spilift.optics.transforms import Scatter

GRID = 32
_VIEWS = 2
"""The lift shows the readings twice: as they are, and with the fine detail raised."""


def _detail(acquisition: Acquisition) -> int:
    """Samples along the side of one grid cell: 1 until the patterns resolve more than the grid."""
    wanted = 1 if acquisition.measurements <= 768 else 2 if acquisition.measurements <= 4096 else 4
    if acquisition.rows is not None and _is_low_pass(acquisition):
        finest = max(k.max() for k in sequencies_of(acquisition.rows, acquisition.side))
        wanted = max(wanted, 1 + int(finest >= GRID))
    return min(wanted, acquisition.side // GRID)


def _is_low_pass(acquisition: Acquisition) -> bool:
    """Whether most of the coarsest patterns are there, so that Φᵀs looks like the scene."""
    if acquisition.rows is None:
        return False
    coarsest = Acquisition.named("radial", acquisition.side, min(acquisition.measurements, 64))
    return bool(np.isin(np.asarray(coarsest.rows), acquisition.rows).mean() > 0.6)


class BackProjectionLift(Calibrated):
    """Φᵀs on a coarse grid. The Walsh functions it sums start exact and are then tuned."""

    emphasis: Tensor

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        acquisition = plan.acquisition
        if acquisition.rows is None:
            raise SpiliftError("The backprojection lift needs Hadamard rows. Use the dense lift.")
        ky, kx = sequencies_of(acquisition.rows, acquisition.side)
        count, self.detail = int(max(ky.max(), kx.max())) + 1, _detail(acquisition)
        walsh = hadamard_rows(walsh_order(acquisition.side)[:count], acquisition.side)
        coarse = walsh.reshape(count, GRID * self.detail, -1).mean(axis=2)
        self.walsh = nn.Parameter(torch.tensor(coarse, dtype=torch.float32))
        self.gain = nn.Parameter(torch.ones(_VIEWS, count, count))
        self.register_buffer("emphasis", torch.ones(_VIEWS, count, count))
        self.scatter = Scatter(ky, kx, (count, count))
        self.channels = _VIEWS * self.detail**2

    def calibrate(self, inputs: Tensor) -> None:
        strength = self.scatter(inputs).square().mean(dim=0).sqrt()
        # Half-way to white: full whitening would show mostly noise.
        raised = (strength + 1e-4).rsqrt()
        self.emphasis[1] = raised / (raised * strength).norm().clamp(min=1e-6)

    def forward(self, inputs: Tensor) -> Tensor:
        coefficients = self.scatter(inputs).unsqueeze(1) * (self.gain * self.emphasis)
        views = self.walsh.T @ coefficients @ self.walsh
        return functional.pixel_unshuffle(views, self.detail) if self.detail > 1 else views


class DenseLift(Calibrated):
    """A residual MLP on standardised readings, for patterns whose back-projection is no image."""

    mean: Tensor
    spread: Tensor

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        count, hidden = plan.acquisition.measurements, plan.scaled(384)
        self.register_buffer("mean", torch.zeros(count))
        self.register_buffer("spread", torch.ones(count))
        self.layers = nn.Sequential(
            nn.Linear(count, hidden),
            *(
                Residual(
                    nn.LayerNorm(hidden),
                    nn.Linear(hidden, hidden),
                    nn.GELU(),
                    nn.Linear(hidden, hidden),
                )
                for _ in range(2)
            ),
            nn.LayerNorm(hidden),
            nn.Linear(hidden, _VIEWS * GRID**2),
            to_grid(_VIEWS, GRID),
        )
        self.channels = _VIEWS

    def calibrate(self, inputs: Tensor) -> None:
        spread = inputs.std(dim=0, correction=0)
        self.mean.copy_(inputs.mean(dim=0))
        # The floor keeps a reading that hardly varies from turning noise into a large input.
        self.spread.copy_(spread + 0.3 * spread.square().mean().sqrt() + 1e-3)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers((inputs - self.mean) / self.spread)


COMPACT_LIFTS: dict[str, Callable[[Blueprint], BackProjectionLift | DenseLift]] = {
    "backprojection": BackProjectionLift,
    "dense": DenseLift,
}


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
    choice = plan.lift or ("backprojection" if _is_low_pass(acquisition) else "dense")
    lift = COMPACT_LIFTS[choice](plan)
    widths = [plan.scaled(width, multiple=8) for width in (16, 32, 48, 64)]

    def head(outputs: int) -> Head:
        return Head(widths[0], outputs, _detail(acquisition), acquisition.side)

    return Network(
        UnitAC(acquisition),
        lift=lift,
        refiner=SmallUNet(lift.channels, widths),
        decoder=head(plan.outputs),
        auxiliary=nn.Sequential(head(1), nn.Sigmoid()) if plan.auxiliary else None,
    )
