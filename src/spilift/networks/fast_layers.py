"""Stand-ins for the layers that make wide networks slow to train on a CPU.

oneDNN reorders a layer's weights at every call, which dwarfs the arithmetic on 2×2 and 4×4 maps;
there one matrix product is used. On larger float32 maps, Winograd's F(4×4, 3×3) (Lavin and Gray,
2016) needs a quarter of the multiplications. Both give the same result up to rounding.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_NARROWEST = 64
_FEW_PIXELS = 1024
_TILE, _PATCH = 4, 6


def _winograd_matrices() -> tuple[Tensor, Tensor, Tensor]:
    """2-D input, filter and output transforms, by interpolation at 0, ±1, ±2 and infinity."""
    points = torch.tensor([0, 1, -1, 2, -2], dtype=torch.float64)

    def evaluation(terms: int) -> Tensor:
        leading = torch.eye(terms, dtype=torch.float64)[-1:]
        return torch.cat([points[:, None] ** torch.arange(terms), leading])

    one_dimensional = evaluation(_PATCH).inverse().T, evaluation(3), evaluation(_TILE).T
    inputs, filters, outputs = (
        torch.kron(matrix.contiguous(), matrix.contiguous()).float() for matrix in one_dimensional
    )
    return inputs, filters, outputs


_INPUT, _FILTER, _OUTPUT = _winograd_matrices()


class _Patches(torch.autograd.Function):
    """(B, H, W, C) to overlapping (6, 6, B, H/4, W/4, C). Unfold's own backward is slow."""

    @staticmethod
    def forward(_: Any, maps: Tensor) -> Tensor:
        padded = functional.pad(maps, (0, 0, 1, 1, 1, 1))
        patches = padded.unfold(1, _PATCH, _TILE).unfold(2, _PATCH, _TILE)
        return patches.permute(4, 5, 0, 1, 2, 3).contiguous()

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        patches = gradient.permute(2, 3, 0, 4, 1, 5)
        batch, rows, _, columns, _, channels = patches.shape
        padded = gradient.new_zeros(batch, rows + 1, _TILE, columns + 1, _TILE, channels)
        padded[:, :-1, :, :-1] = patches[:, :, :_TILE, :, :_TILE]
        padded[:, 1:, :2, :-1] += patches[:, :, _TILE:, :, :_TILE]
        padded[:, :-1, :, 1:, :2] += patches[:, :, :_TILE, :, _TILE:]
        padded[:, 1:, :2, 1:, :2] += patches[:, :, _TILE:, :, _TILE:]
        return padded.flatten(3, 4).flatten(1, 2)[:, 1:-3, 1:-3].contiguous()


def winograd_conv(maps: Tensor, kernel: Tensor) -> Tensor:
    """(B, H, W, C) maps, H and W multiples of 4, with a (3, 3, C, outputs) kernel."""
    batch, height, width, inputs = maps.shape
    points = _PATCH**2
    patches = _Patches.apply(maps)  # type: ignore[no-untyped-call]
    signal = (_INPUT @ patches.view(points, -1)).view(points, -1, inputs)
    filters = (_FILTER @ kernel.reshape(9, -1)).view(points, inputs, -1)
    tiles = _OUTPUT @ torch.bmm(signal, filters).view(points, -1)
    tiles = tiles.view(_TILE, _TILE, batch, height // _TILE, width // _TILE, -1)
    return tiles.permute(2, 3, 0, 4, 1, 5).reshape(batch, height, width, -1)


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
        if len(kernel) == 1 or side <= _TILE or len(maps) * side**2 < _FEW_PIXELS:
            return matmul_conv(maps.permute(0, 2, 3, 1), kernel).permute(0, 3, 1, 2)
        # Winograd's transforms would magnify the rounding of bfloat16.
        if side % _TILE or torch.is_autocast_enabled("cpu"):
            return functional.conv2d(maps, kernel.permute(3, 2, 0, 1), padding=1)
        return winograd_conv(maps.permute(0, 2, 3, 1), kernel).permute(0, 3, 1, 2)


class _FastDropout(nn.Dropout):
    """Cuts each 64-bit draw into four, since torch's CPU generator is slow and serial."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or values.numel() % 4:
            return super().forward(values)
        draws = torch.empty(values.numel() // 4, dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16).view(values.shape) >= round((self.p - 0.5) * 2**16)
        return values * kept.view(torch.uint8).to(values.dtype).div_(1 - self.p)


def _is_wide_and_plain(layer: nn.Conv2d) -> bool:
    geometry = layer.kernel_size, layer.padding, layer.stride, layer.groups
    plain = geometry in (((3, 3), (1, 1), (1, 1), 1), ((1, 1), (0, 0), (1, 1), 1))
    return plain and layer.bias is None and min(layer.weight.shape[:2]) >= _NARROWEST


def use_fast_layers(module: nn.Module) -> None:
    """Swap layers in place. The state dict stays as it is."""
    for name, child in module.named_children():
        if isinstance(child, nn.Conv2d) and _is_wide_and_plain(child):
            setattr(module, name, _FastConv(child))
        elif isinstance(child, nn.Dropout):
            setattr(module, name, _FastDropout(child.p))
        else:
            use_fast_layers(child)
