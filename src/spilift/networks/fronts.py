"""Fixed first stages. They are part of the model file, so it takes raw readings."""

import torch
from torch import Tensor, nn

from spilift.lifting import Lift, Prior, factorise
from spilift.optics import RECONSTRUCTIONS, Acquisition, min_max


class MinMax(nn.Module):
    """The paper's scaling: each capture to [0, 1], DC included."""

    def forward(self, readings: Tensor) -> Tensor:
        return min_max(readings, axis=-1)


class UnitAC(nn.Module):
    """The AC readings scaled to unit length. DC, which benches measure worst, is left out.

    Length, unlike spread, hardly depends on how many of the weak late readings are present.
    """

    is_ac: Tensor

    def __init__(self, acquisition: Acquisition) -> None:
        super().__init__()
        self.register_buffer("is_ac", torch.tensor(acquisition.is_ac, dtype=torch.float32), False)

    def forward(self, readings: Tensor) -> Tensor:
        ac = readings * self.is_ac
        # Dividing by the peak first keeps the squares within float32 in any unit.
        ac = ac / (ac.abs().amax(dim=1, keepdim=True) + 1e-36)
        return ac / ((ac * ac).sum(dim=1, keepdim=True) + 1e-12).sqrt()


class Posterior(nn.Module):
    """The lift by a prior, for every prefix of the model's own patterns."""

    def __init__(self, prior: Prior | None, acquisition: Acquisition, grid: int) -> None:
        super().__init__()
        self.prior, self.grid = prior, grid
        if prior is not None:  # Parameters are counted without one.
            self.prepare(acquisition)

    def prepare(self, acquisition: Acquisition) -> None:
        assert self.prior is not None
        factors = factorise(self.prior, acquisition, self.grid, in_order=True)
        self.lift = Lift(self.prior, acquisition, factors, self.grid)

    def forward(self, readings: Tensor) -> Tensor:
        return self.lift(readings)


class Reconstruction(nn.Module):
    """The fixed-physics lift: a classical (B, 1, H, W) image, optionally rounded to 8 bits."""

    def __init__(self, acquisition: Acquisition, method: str, quantised: bool = False) -> None:
        super().__init__()
        self.acquisition, self.method, self.quantised = acquisition, method, quantised

    def forward(self, readings: Tensor) -> Tensor:
        images: Tensor = RECONSTRUCTIONS[self.method](self.acquisition, readings).unsqueeze(1)
        return quantise(images) if self.quantised else images


def quantise(images: Tensor) -> Tensor:
    return (255 * images + 0.5).floor() / 255
