"""Small blocks that several networks share."""

from torch import Tensor, nn
from torch.nn import functional


def conv(inputs: int, outputs: int, kernel: int, bias: bool = True, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=bias)


def normalised(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    """The layer, batch norm and ReLU."""
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


def doubling(inputs: int, outputs: int) -> nn.Sequential:
    return normalised(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1))


def to_grid(channels: int, side: int) -> nn.Module:
    return nn.Unflatten(1, (channels, side, side))


class Resize(nn.Module):
    """Bilinear, corners unaligned."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[-1] == self.side:
            return maps
        return functional.interpolate(maps, (self.side, self.side), mode="bilinear")


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)  # type: ignore[no-untyped-call]
