"""The paper's U-Net++ decoder, with residual units."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spilift.networks.layers import conv, normalised
from spilift.networks.network import Blueprint

_WIDTHS = (64, 128, 256, 512, 1024)


class ResidualUnit(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            normalised(conv(inputs, outputs, 3, bias=False)),
            normalised(conv(outputs, outputs, 3, bias=False)),
        )
        self.shortcut = nn.Identity() if inputs == outputs else conv(inputs, outputs, 1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(self.body(maps) + self.shortcut(maps), inplace=True)


class UNetPlusPlus(nn.Module):
    """(B, inputs, S, S) to (B, K, S, S) logits, for S a multiple of 16."""

    def __init__(self, plan: Blueprint, inputs: int) -> None:
        super().__init__()
        widths = [plan.scaled(width) for width in _WIDTHS]
        self.backbone = nn.ModuleList(map(ResidualUnit, [inputs, *widths], widths, strict=False))
        self.nested = nn.ModuleDict(
            {
                f"{level}_{column}": nn.Sequential(
                    normalised(conv(column * width + widths[level + 1], width, 1, bias=False)),
                    ResidualUnit(width, width),
                )
                for level, width in enumerate(widths)
                for column in range(1, len(widths) - level)
            }
        )
        self.logits = conv(widths[0], plan.outputs, 1)

    def forward(self, maps: Tensor) -> Tensor:
        nodes: list[list[Tensor]] = []
        for depth, unit in enumerate(self.backbone):
            nodes.append([unit(functional.max_pool2d(nodes[-1][0], 2) if depth else maps)])
            for level in reversed(range(depth)):
                below = functional.interpolate(
                    nodes[level + 1][-1], scale_factor=2, mode="bilinear", align_corners=True
                )
                node = self.nested[f"{level}_{depth - level}"]
                nodes[level].append(node(torch.cat([*nodes[level], below], dim=1)))
        return self.logits(nodes[0][-1])
