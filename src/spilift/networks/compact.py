"""The default system: the posterior of the scene, and a small U-Net on a 32×32 grid.

Its cost hardly grows with the scene's size, since only the last two matrix products see it.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spilift.lifting.channels import DEPARTURE_GAIN, parts_of
from spilift.lifting.factors import spectral_transform
from spilift.lifting.lift import CONTEXT, VIEWS, unpack
from spilift.lifting.prior import BAND
from spilift.networks.fronts import Posterior
from spilift.networks.layers import Residual, conv, normalised
from spilift.networks.network import Blueprint, Network
from spilift.optics import Acquisition
from spilift.optics.patterns import Separable
from spilift.optics.resampling import resampled
from spilift.optics.sizes import Size

GRID = 32
_WIDTHS = (16, 32, 48, 64)
_FEW_PATTERNS, _MANY_PATTERNS = 768, 4096


def cell_detail(acquisition: Acquisition) -> int:
    """Logits along the side of one grid cell: 1 until the patterns resolve more than the grid."""
    count = acquisition.measurements
    wanted = 1 if count <= _FEW_PATTERNS else 2 if count <= _MANY_PATTERNS else 4
    if wanted == 1 and _is_mostly_fine(acquisition):
        wanted = 2
    return max(1, min(wanted, max(acquisition.size) // GRID))


def _is_mostly_fine(acquisition: Acquisition) -> bool:
    """The paper's patterns are few, but resolve single columns. Dither is no such detail."""
    if not isinstance(acquisition.patterns, Separable):
        return False
    coarse = spectral_transform(acquisition, GRID).squared().forward(np.ones((1, GRID, GRID)))
    return bool(coarse.sum() < 0.5 * acquisition.energies.sum() / np.prod(acquisition.size))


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


class _Stem(nn.Module):
    """The lifted pictures as features, which know their place and what the readings explain."""

    def __init__(self, grid: int, width: int, parts: int) -> None:
        super().__init__()
        self.grid = grid
        self.pictures = _plain(parts * VIEWS * (grid // GRID) ** 2, width)
        self.context = nn.Linear(parts * CONTEXT, width)
        self.positions = nn.Parameter(torch.zeros(GRID, GRID, width))

    def forward(self, lifted: Tensor) -> Tensor:
        pictures, context, _ = unpack(lifted, self.grid)
        if self.grid > GRID:
            pictures = functional.pixel_unshuffle(pictures, self.grid // GRID)
        maps = self.pictures(pictures.contiguous(memory_format=torch.channels_last))
        placed = maps + self.positions.permute(2, 0, 1).to(maps.dtype)
        return (placed + self.context(context)[:, :, None, None]).relu_()


class _Cells(nn.Linear):
    """From each grid cell's features to detail × detail values for each output."""

    def __init__(self, inputs: int, outputs: int, detail: int) -> None:
        super().__init__(inputs, outputs * detail**2)
        self.detail = detail
        nn.init.normal_(self.weight, std=0.02)

    def forward(self, features: Tensor) -> Tensor:
        coarse = functional.conv2d(features, self.weight[..., None, None], self.bias)
        if self.detail > 1:
            coarse = functional.pixel_shuffle(coarse, self.detail)
        return coarse.contiguous()


class _Head(nn.Module):
    """Coarse logits, enlarged by a separable interpolation that starts bilinear and is learned."""

    def __init__(self, inputs: int, outputs: int, detail: int, size: Size) -> None:
        super().__init__()
        self.logits = _Cells(inputs, outputs, detail)
        coarse = torch.eye(GRID * detail)[None]
        # Together these triple the logits, which a short run would be slow to grow.
        self.down, self.along = (
            nn.Parameter(3**0.5 * functional.interpolate(coarse, side, mode="linear")[0])
            for side in size
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.down.T @ self.logits(features) @ self.along


class Compact(Network):
    """Its auxiliary output is the picture: each channel less its mean, at unit RMS, 64 a side."""

    def __init__(self, plan: Blueprint) -> None:
        detail = cell_detail(plan.acquisition)
        widths = [plan.scaled(width, multiple=8) for width in _WIDTHS]
        self.grid, self.detectors = min(BAND, GRID * detail), plan.detectors
        super().__init__(
            Posterior(plan.prior, plan.acquisition, self.grid),
            lift=_Stem(self.grid, widths[0], parts_of(plan.detectors)),
            refiner=_Level(widths),
            decoder=_Head(widths[0], plan.outputs, detail, plan.acquisition.size),
            auxiliary=_Cells(widths[0], plan.detectors, BAND // GRID),
        )

    def draw(self, inputs: Tensor, features: Tensor) -> Tensor:
        correction = super().draw(inputs, features).float()
        with torch.autocast(inputs.device.type, enabled=False):
            pictures = unpack(inputs, self.grid)[0]
            mean = pictures[:, :1].float()
            if self.detectors > 1:
                mean = mean + pictures[:, VIEWS::VIEWS] / DEPARTURE_GAIN
            return resampled(mean, (BAND, BAND), smooth=True) + correction
