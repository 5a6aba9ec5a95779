"""The FSRCNN trunk that SPIFS and three of Table II's lifts use."""

from torch import nn

from spilift.networks.layers import conv, normalised
from spilift.networks.network import Blueprint


def fsrcnn(plan: Blueprint, last: nn.Conv2d | nn.ConvTranspose2d, dropout: float) -> nn.Sequential:
    """From 16 channels through the shrink-map-expand trunk to `last`, a 9×9 layer."""
    wide, narrow = last.in_channels, plan.scaled(12)

    def stage(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
        return [conv(inputs, outputs, kernel, bias=False), nn.BatchNorm2d(outputs), nn.PReLU()]

    layers = stage(plan.scaled(16), wide, 5) + stage(wide, narrow, 1)
    for _ in range(3):
        layers += [*stage(narrow, narrow, 3), nn.Dropout2d(dropout)]
    return nn.Sequential(
        *layers, *stage(narrow, narrow, 3), *stage(narrow, wide, 1), normalised(last)
    )
