"""The classifier: a small network that names a scene from its lifted readings."""

import torch
from torch import Tensor, nn

from spilift.lifting.channels import parts_of
from spilift.lifting.lift import CONTEXT, lifted_length, unpack
from spilift.lifting.prior import cosines

_FREQUENCIES, _GLIMPSE = 13, 12
_REACH = 2.6
"""A glimpse spans so many of the object's standard deviations to either side."""
_WIDTHS = (512, 384, 256)
_FEATURES = _FREQUENCIES**2 + _GLIMPSE**2 + CONTEXT


def glimpse(pictures: Tensor, grid: int) -> Tensor:
    """(B, 12, 12) close-ups of what stands out in (B, grid, grid) pictures.

    They follow the object's place and size, which a few training scenes could never teach.
    """
    rim = pictures[:, 0] + pictures[:, -1] + pictures[:, :, 0] + pictures[:, :, -1]
    contrast = pictures - rim.mean(dim=1)[:, None, None] / 4
    # The fourth power overlooks the ripples that few patterns leave in the ground.
    weights = contrast**4 + 1e-12
    weights = weights / weights.sum(dim=(1, 2), keepdim=True)
    profiles = torch.stack([weights.sum(dim=2), weights.sum(dim=1)], dim=1)
    pixels = torch.arange(grid, dtype=torch.float32)
    centres = (profiles * pixels).sum(dim=2, keepdim=True)
    variances = (profiles * (pixels - centres) ** 2).sum(dim=2, keepdim=True)
    spread = (variances.mean(dim=1, keepdim=True) + 1).sqrt()
    places = centres + spread * torch.linspace(-_REACH, _REACH, _GLIMPSE)
    distances = (places[..., None] - pixels) / (0.3 + spread[..., None] * _REACH / _GLIMPSE)
    # The floor avoids denormal numbers, which a CPU multiplies very slowly.
    sampling = (-0.5 * distances**2).clamp(min=-30).softmax(dim=3)
    return sampling[:, 0] @ contrast @ sampling[:, 1].transpose(1, 2)


class _Standard(nn.BatchNorm1d):
    """Written out once trained, since the exporter refuses a norm whose width it lost track of."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training or self.running_mean is None or self.running_var is None:
            return super().forward(input)
        return (input - self.running_mean) / (self.running_var + self.eps).sqrt()


class Classifier(nn.Module):
    """From (B, `lifted_length`) to (B, labels) probabilities."""

    analysis: Tensor

    def __init__(self, grid: int, labels: int, detectors: int = 1) -> None:
        super().__init__()
        self.grid, self.feature_count = grid, parts_of(detectors) * _FEATURES
        self.register_buffer("analysis", torch.tensor(cosines(_FREQUENCIES, grid)).float())
        layers: list[nn.Module] = [_Standard(self.feature_count, affine=False)]
        for inputs, outputs in zip((self.feature_count, *_WIDTHS), _WIDTHS, strict=False):
            layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.SiLU()]
        self.hidden = nn.Sequential(*layers)
        self.last = nn.Linear(_WIDTHS[-1], labels)

    def features(self, lifted: Tensor) -> Tensor:
        """(B, n): the scene's coarse spectrum, its object, and what the readings explain."""
        pictures, context, _ = unpack(lifted.reshape(-1, lifted_length(self.grid)), self.grid)
        spectra = self.analysis @ pictures[:, 1] @ self.analysis.T
        close_ups = glimpse(pictures[:, 0], self.grid)
        features = torch.cat([spectra.flatten(1), close_ups.flatten(1), context], dim=1)
        return features.reshape(-1, self.feature_count)

    def logits(self, features: Tensor) -> Tensor:
        return self.last(self.hidden(features))

    def forward(self, lifted: Tensor) -> Tensor:
        return self.logits(self.features(lifted)).softmax(dim=1)
