"""The default network for a bench whose modulator sees another frame than the user's masks."""

import numpy as np
import torch
from torch import Tensor, nn

from spilift.lifting.lift import VIEWS
from spilift.networks.compact import Compact
from spilift.networks.network import Blueprint

_LOBES = 3


class Registration(nn.Module):
    """Resamples (..., grid²) pictures by Lanczos' kernel, as a table that any device can apply.

    `source` is a (3, 3) map from each new pixel's (x, y, 1) to the place that it reads, where the
    field runs from -1 to 1. Beyond the field, its edge is repeated.
    """

    taps: Tensor
    weights: Tensor

    def __init__(self, source: np.ndarray, grid: int) -> None:
        super().__init__()
        y, x = (np.indices((grid, grid)).reshape(2, -1) + 0.5) * 2 / grid - 1
        places = ((source[:2] @ np.stack([x, y, np.ones_like(x)]) + 1) * grid - 1) / 2
        places = places.clip(0, grid - 1)[..., None]
        near = np.floor(places) + np.arange(1 - _LOBES, _LOBES + 1)
        shares = np.sinc(near - places) * np.sinc((near - places) / _LOBES)
        along, down = shares / shares.sum(axis=-1, keepdims=True)
        columns, rows = near.clip(0, grid - 1).astype(np.int32)
        taps = (grid * rows[:, :, None] + columns[:, None]).ravel()
        weights = (down[:, :, None] * along[:, None]).reshape(grid**2, -1)
        self.register_buffer("taps", torch.from_numpy(taps), False)
        self.register_buffer("weights", torch.from_numpy(weights).float(), False)

    def forward(self, pictures: Tensor) -> Tensor:
        pixels, taps = self.weights.shape
        # With pixels first, each tap copies one contiguous row.
        near = pictures.reshape(-1, pixels).T.index_select(0, self.taps).reshape(pixels, taps, -1)
        return (near * self.weights[:, :, None]).sum(dim=1).T


class Registered(Compact):
    """It moves the lifted pictures into the masks' frame first, whatever patterns they are from."""

    def __init__(self, plan: Blueprint, source: np.ndarray) -> None:
        super().__init__(plan)
        self.registration = Registration(source, self.grid)

    def forward(self, inputs: Tensor, with_auxiliary: bool = False) -> tuple[Tensor, Tensor | None]:
        end = VIEWS * self.grid**2
        pictures = self.registration(inputs[:, :end]).reshape(-1, end)
        return super().forward(torch.cat([pictures, inputs[:, end:]], dim=1), with_auxiliary)
