"""A stand-in for the convolutions that make wide networks slow to train on a CPU.

oneDNN reorders a layer's weights at every call, which dwarfs the arithmetic on 2×2 and 4×4 maps.
There one matrix product gives the same result, up to rounding.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_NARROWEST = 64
_FEW_PIXELS = 1024
_SMALL_SIDE = 4


def matmul_conv(maps: Tensor, kernel: Tensor) -> Tensor:
    """(B, H, W, C) maps with a (k, k, C, outputs) kernel, k being 1 or 3."""
    if len(kernel) == 3:
        height, width = maps.shape[1:3]
        padded = functional.pad(maps, (0, 0, 1, 1, 1, 1))
        taps = [padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3)]
        maps = torch.cat(taps, dim=3)
    return maps @ kernel.flatten(0, 2)


class _FastConv(nn.Module):
    """Holds its weight as the products read it, and shows state dicts the usual layout."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.weight = nn.Parameter(layer.weight.data.permute(2, 3, 1, 0).contiguous())

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}weight"] = self.weight.data.permute(3, 2, 0, 1)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *_: Any) -> None:
        self.weight.data.copy_(state_dict[f"{prefix}weight"].permute(2, 3, 1, 0))

    def forward(self, maps: Tensor) -> Tensor:
        kernel, side = self.weight, maps.shape[-1]
        if len(kernel) == 1 or side <= _SMALL_SIDE or len(maps) * side**2 < _FEW_PIXELS:
            return matmul_conv(maps.permute(0, 2, 3, 1), kernel).permute(0, 3, 1, 2)
        return functional.conv2d(maps, kernel.permute(3, 2, 0, 1), padding=1)


def _is_wide_and_plain(layer: nn.Conv2d) -> bool:
    geometry = layer.kernel_size, layer.padding, layer.stride, layer.groups
    plain = geometry in (((3, 3), (1, 1), (1, 1), 1), ((1, 1), (0, 0), (1, 1), 1))
    return plain and layer.bias is None and min(layer.weight.shape[:2]) >= _NARROWEST


def use_fast_layers(module: nn.Module) -> None:
    """Swap layers in place. The state dict stays as it is."""
    for name, child in module.named_children():
        if isinstance(child, nn.Conv2d) and _is_wide_and_plain(child):
            setattr(module, name, _FastConv(child))
        else:
            use_fast_layers(child)
