"""The six lifts of Table II. At full width each maps (B, T, 512) tokens to (B, 32, 16, 16)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from spilift import plugins
from spilift.networks.fsrcnn import fsrcnn
from spilift.networks.layers import Residual, conv, to_grid
from spilift.networks.mamba import Mamba
from spilift.networks.network import Blueprint

TOKEN_GRID = 16


def _as_map(points: Tensor) -> Tensor:
    """(B, 256, C) grid points, row by row, to (B, C, 16, 16)."""
    return points.reshape(-1, TOKEN_GRID, TOKEN_GRID, points.shape[2]).permute(0, 3, 1, 2)


class _AttentionBlock(nn.Module):
    """Eqs. 2 and 3."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.query_norm, self.token_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, dropout=0.1, batch_first=True)
        self.feed_forward = Residual(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(4 * width, width),
        )

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:
        keys = self.token_norm(tokens)
        retrieved = self.attention(self.query_norm(queries), keys, keys, need_weights=False)[0]
        return self.feed_forward(queries + retrieved)


class CrossAttentionLift(nn.Module):
    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        width = plan.scaled(288, multiple=8)
        self.project = nn.Linear(plan.token_width, width)
        self.positions = nn.Parameter(0.02 * torch.randn(256, width))
        self.queries = nn.Parameter(0.02 * torch.randn(TOKEN_GRID**2, width))
        self.blocks = nn.ModuleList(_AttentionBlock(width, plan.heads) for _ in range(4))
        self.norm = nn.LayerNorm(width)
        self.output = conv(width, plan.channels, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.project(tokens) + self.positions[: tokens.shape[1]]
        queries = self.queries.expand(tokens.shape[0], -1, -1)
        for block in self.blocks:
            queries = block(queries, tokens)
        return self.output(_as_map(self.norm(queries)))


class _Pool(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return torch.cat([tokens.mean(dim=1), tokens[:, -1]], dim=1)


def _seed(inputs: int, channels: int, side: int) -> list[nn.Module]:
    width = channels * side**2
    dense = [nn.Linear(inputs, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(0.1)]
    return [*dense, to_grid(channels, side)]


def _trunk(plan: Blueprint) -> nn.Module:
    return fsrcnn(plan, conv(plan.scaled(56), plan.channels, 9, bias=False), dropout=0.05)


def broadcast_lift(plan: Blueprint, token_width: int | None = None) -> nn.Module:
    pooled = 2 * (token_width or plan.token_width)
    return nn.Sequential(_Pool(), *_seed(pooled, plan.scaled(16), TOKEN_GRID), _trunk(plan))


class _DenseBlock(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(conv(width + depth * growth, growth, 3) for depth in range(4))
        self.fuse = conv(width + 4 * growth, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        grown = maps
        for layer in self.layers:
            grown = torch.cat([grown, layer(grown).relu()], dim=1)
        fused: Tensor = self.fuse(grown)
        return maps + fused


def sub_pixel_lift(plan: Blueprint) -> nn.Module:
    width, growth = plan.scaled(56), plan.channels
    return nn.Sequential(
        _Pool(),
        *_seed(2 * plan.token_width, width, TOKEN_GRID // 2),
        _DenseBlock(width, growth),
        _DenseBlock(width, growth),
        conv(width, 4 * width, 3),
        nn.PixelShuffle(2),
        nn.ReLU(),
        conv(width, plan.channels, 3),
    )


class ImplicitFieldLift(nn.Module):
    coordinates: Tensor

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        code, hidden = plan.scaled(256), plan.scaled(960)
        self.code = nn.Sequential(
            _Pool(), nn.Linear(2 * plan.token_width, code), nn.LayerNorm(code), nn.GELU()
        )
        axis = torch.linspace(-1, 1, TOKEN_GRID)
        points = torch.cartesian_prod(axis, axis).flip(1)
        angles = (points.unsqueeze(2) * torch.pi * 2.0 ** torch.arange(16)).flatten(1)
        self.register_buffer("coordinates", torch.cat([points, angles.sin(), angles.cos()], dim=1))
        self.field = nn.Sequential()
        for inputs in (code + self.coordinates.shape[1], *[hidden] * 4):
            self.field.extend([nn.Linear(inputs, hidden), nn.GELU()])
        self.field.append(nn.Linear(hidden, plan.channels))

    def forward(self, tokens: Tensor) -> Tensor:
        code = self.code(tokens).unsqueeze(1).expand(-1, TOKEN_GRID**2, -1)
        coordinates = self.coordinates.expand(tokens.shape[0], -1, -1)
        return _as_map(self.field(torch.cat([code, coordinates], dim=2)))


class SplineLayer(nn.Module):
    """A Kolmogorov-Arnold layer: a SiLU path and eight cubic B-splines on every edge."""

    centres: Tensor
    KNOT_STEP = 0.4

    def __init__(self, width: int) -> None:
        super().__init__()
        self.base = nn.Linear(width, width, bias=False)
        self.coefficients = nn.Parameter(0.1 * torch.randn(width, width * 8))
        self.register_buffer("centres", (torch.arange(8) - 3.5) * self.KNOT_STEP)

    def basis(self, values: Tensor) -> Tensor:
        """On even knots, each spline is the same bell about its centre."""
        distance = (values.unsqueeze(-1) - self.centres).abs() / self.KNOT_STEP
        return ((2 - distance).relu() ** 3 - 4 * (1 - distance).relu() ** 3) / 6

    def forward(self, values: Tensor) -> Tensor:
        smooth: Tensor = self.base(functional.silu(values))
        return smooth + functional.linear(self.basis(values).flatten(1), self.coefficients)


def kan_lift(plan: Blueprint) -> nn.Module:
    width, channels = plan.scaled(448), plan.scaled(16)
    return nn.Sequential(
        _Pool(),
        nn.Linear(2 * plan.token_width, width),
        nn.Tanh(),
        SplineLayer(width),
        nn.Linear(width, channels * TOKEN_GRID**2),
        to_grid(channels, TOKEN_GRID),
        _trunk(plan),
    )


def state_space_lift(plan: Blueprint) -> nn.Module:
    width = plan.scaled(320)
    return nn.Sequential(
        nn.Linear(plan.token_width, width),
        *(Residual(nn.LayerNorm(width), Mamba(width)) for _ in range(2)),
        broadcast_lift(plan, width),
    )


TOKEN_LIFTS: dict[str, Callable[[Blueprint], nn.Module]] = {
    "cross-attention": CrossAttentionLift,
    "recurrent-broadcast": broadcast_lift,
    "sub-pixel": sub_pixel_lift,
    "implicit-field": ImplicitFieldLift,
    "kan": kan_lift,
    "state-space": state_space_lift,
}


def find_lift(name: str) -> Callable[[Blueprint], nn.Module]:
    """By a built-in name, an entry point of `spilift.lifts`, or a reference to code."""
    return plugins.find("lift", name, TOKEN_LIFTS)
