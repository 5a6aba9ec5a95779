"""The lifts of `compact`: from readings to a few pictures on a 32×32 grid."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spilift.errors import SpiliftError
from spilift.networks.layers import Residual, to_grid
from spilift.networks.network import Blueprint, Calibrated
from spilift.optics import Acquisition
from spilift.optics.hadamard import hadamard_rows, sequencies_of, walsh_order
from spilift.optics.patterns.transforms import SeparableTransform

GRID = 32
_RIDGE = 0.003
"""The noise power, relative to the readings', for which the regression is best."""
_MOST_REGRESSED = 1024
_VIEWS = 2
"""The lift shows the readings twice: as they are, and with the fine detail raised."""


def cell_detail(acquisition: Acquisition) -> int:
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
            raise SpiliftError("The backprojection lift needs Hadamard rows. Use another lift.")
        ky, kx = sequencies_of(acquisition.rows, acquisition.side)
        count, self.detail = int(max(ky.max(), kx.max())) + 1, cell_detail(acquisition)
        walsh = hadamard_rows(walsh_order(acquisition.side)[:count], acquisition.side)
        coarse = walsh.reshape(count, GRID * self.detail, -1).mean(axis=2)
        self.walsh = nn.Parameter(torch.tensor(coarse, dtype=torch.float32))
        self.gain = nn.Parameter(torch.ones(_VIEWS, count, count))
        self.register_buffer("emphasis", torch.ones(_VIEWS, count, count))
        self.scatter = SeparableTransform(
            np.eye(count), np.eye(count), ky[None], kx[None], np.ones((1, len(ky)))
        ).adjoint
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


class RegressionLift(nn.Module):
    """The least-squares estimate of the scene on the coarse grid, from any prefix of any patterns.

    Each reading is reduced to what the earlier ones did not predict. Those innovations are
    independent, so each adds its own picture, and a prefix simply leaves out the later ones.
    """

    mean: Tensor
    power: Tensor
    whitening: Tensor
    pictures: Tensor
    emphasis: Tensor

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        count = plan.acquisition.measurements
        self.register_buffer("mean", torch.zeros(count))
        self.register_buffer("power", torch.ones(count))
        self.register_buffer("whitening", torch.eye(count))
        self.register_buffer("pictures", torch.zeros(count, GRID**2))
        self.register_buffer("emphasis", torch.ones(_VIEWS, count))
        self.gain = nn.Parameter(torch.ones(_VIEWS, count))
        self.channels = _VIEWS

    @torch.no_grad()
    def fit(self, readings: Tensor, scenes: Tensor) -> None:
        """From (n, M) AC readings of (n, 1, g, g) scenes."""
        lengths = readings.norm(dim=1, keepdim=True)
        # The floor keeps a blank scene from counting as much as any other.
        lengths = lengths + 0.01 * lengths.mean() + 1e-9
        wanted = functional.adaptive_avg_pool2d(scenes, GRID).flatten(1)
        inputs, wanted = readings / lengths, (wanted - wanted.mean(dim=1, keepdim=True)) / lengths
        self.power.copy_(inputs.square().mean(dim=0))
        self.mean.copy_(mean := inputs.mean(dim=0))
        inputs, identity = inputs - mean, torch.eye(len(mean), dtype=torch.float64)
        covariance = (inputs.T @ inputs).double() / len(inputs) + _RIDGE / len(mean) * identity
        lower = torch.linalg.cholesky(covariance)
        whitening = torch.linalg.solve_triangular(lower, identity, upper=False).T.float()
        pictures = whitening.T @ (inputs.T @ wanted) / len(inputs)
        pictures = GRID * pictures / (pictures.norm() + 1e-12)
        # Half precision is plenty, and halves the model's file.
        self.whitening.copy_(whitening.half())
        self.pictures.copy_(pictures.half())
        strength = pictures.norm(dim=1) / GRID
        raised = (strength + 1e-3).rsqrt()
        self.emphasis[1] = raised / (raised * strength).norm().clamp(min=1e-6)

    def forward(self, inputs: Tensor) -> Tensor:
        present = inputs.sign().abs()
        # A subset has unit length too, which overstates each of its readings.
        share = (present * self.power).sum(dim=1, keepdim=True).sqrt()
        innovations = ((inputs * share - self.mean) * present) @ self.whitening * present
        views = (innovations.unsqueeze(1) * (self.gain * self.emphasis)) @ self.pictures
        return views.reshape(-1, _VIEWS, GRID, GRID)


COMPACT_LIFTS: dict[str, Callable[[Blueprint], BackProjectionLift | RegressionLift | DenseLift]] = {
    "backprojection": BackProjectionLift,
    "regression": RegressionLift,
    "dense": DenseLift,
}


def choose_lift(plan: Blueprint) -> str:
    """The plan's own; else back-projection where that is an image, and else one that is fitted."""
    if plan.lift not in (None, "auto"):
        return str(plan.lift)
    if _is_low_pass(plan.acquisition):
        return "backprojection"
    is_small = plan.acquisition.measurements <= _MOST_REGRESSED
    return "regression" if plan.lift == "auto" and is_small else "dense"
