"""The network of a model whose patterns are unknown: a kernel regression from readings to masks."""

from dataclasses import dataclass

from torch import Tensor, nn

from spilift.optics.resampling import resampled
from spilift.optics.sizes import Size

NORMALISATIONS = ("none", "level", "contrast")
_GAUSSIAN_SHARE = 0.3
"""Beside the linear kernel. A Gaussian one alone carries poorly to scenes unlike the known."""


def normalised(readings: Tensor, how: str) -> Tensor:
    """(B, M) readings as they are, without their gain, or without their gain and their offset."""
    if how == "contrast":
        readings = readings - readings.mean(dim=1, keepdim=True)
    if how == "none":
        return readings
    readings = readings / (readings.abs().amax(dim=1, keepdim=True) + 1e-36)
    return readings / (readings.square().mean(dim=1, keepdim=True) + 1e-12).sqrt()


@dataclass(frozen=True)
class Kernel:
    """How alike two captures are. Without a `reach`, the regression is linear ridge."""

    normalisation: str
    centre: Tensor
    scale: Tensor
    """(M,), and such that the training captures' features have a mean square length of 1."""
    reach: float | None

    def features(self, readings: Tensor) -> Tensor:
        return (normalised(readings, self.normalisation) - self.centre) * self.scale

    def __call__(self, features: Tensor, known: Tensor) -> Tensor:
        products = features @ known.T
        if self.reach is None:
            return products
        lengths = features.square().sum(dim=1, keepdim=True) + known.square().sum(dim=1)
        return products + _GAUSSIAN_SHARE * ((2 * products - lengths) / self.reach).exp()


class KernelRidge(nn.Module):
    """Logits are `offset` + kernel @ `weights` @ `shapes`, enlarged to `size`."""

    def __init__(
        self,
        kernel: Kernel,
        known: Tensor,
        weights: Tensor,
        shapes: Tensor,
        offset: Tensor,
        size: Size,
    ) -> None:
        """`known` is (n, M), `weights` (n, r), `shapes` (r, K·h·w) and `offset` (K, h, w)."""
        super().__init__()
        self.kernel, self.size = kernel, size
        self.known, self.weights, self.shapes, self.offset = (
            nn.Parameter(part.float(), False) for part in (known, weights, shapes, offset)
        )

    def forward(self, readings: Tensor) -> Tensor:
        shares = self.kernel(self.kernel.features(readings), self.known) @ self.weights
        coarse = (shares @ self.shapes).reshape(-1, *self.offset.shape) + self.offset
        return resampled(coarse, self.size, smooth=True)
