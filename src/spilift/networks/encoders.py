"""Encoders that read the measurements as a sequence of tokens."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


def token_count(measurements: int) -> int:
    """STSF's T: 64, 32, 16 or 8 tokens of at least 8 readings, else the most up to 128."""
    preferred = (count for count in (64, 32, 16, 8) if measurements >= 8 * count)
    return next(count for count in (*preferred, *range(128, 0, -1)) if measurements % count == 0)


class Tokens(nn.Linear):
    """Embeds consecutive runs of readings: (B, M) to (B, T, width). A short last run is padded."""

    def __init__(self, measurements: int, count: int, width: int) -> None:
        super().__init__(math.ceil(measurements / count), width)
        self.count, self.padding = count, -measurements % count

    def forward(self, readings: Tensor) -> Tensor:
        if self.padding:
            readings = functional.pad(readings, (0, self.padding))
        return super().forward(readings.reshape(-1, self.count, self.in_features))


class Recurrent(nn.Module):
    """Three bidirectional layers: (B, T, width) to (B, T, 2·width)."""

    def __init__(self, cell: type[nn.GRU | nn.LSTM | nn.RNN], width: int, dropout: float) -> None:
        super().__init__()
        self.layers = cell(width, width, 3, batch_first=True, dropout=dropout, bidirectional=True)

    def forward(self, tokens: Tensor) -> Tensor:
        if tokens.is_cuda and torch.get_autocast_dtype("cuda") == torch.bfloat16:
            # cuDNN's autocast may choose float16, whose gradients underflow without loss scaling.
            with torch.autocast("cuda", enabled=False):
                return self.layers(tokens.float())[0]
        return self.layers(tokens)[0]


class GraphEncoder(nn.Module):
    """Eight graph convolutions over a learned adjacency between tokens."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.affinity = nn.Parameter(torch.randn(count, count))
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(8))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(8))
        self.dropout = nn.Dropout(0.2)

    def forward(self, tokens: Tensor) -> Tensor:
        links = self.affinity.sigmoid()
        links = (links + links.T) / 2 + torch.eye(links.shape[0], device=links.device)
        links = links / links.sum(dim=1, keepdim=True)
        for depth, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=True)):
            mixed = layer(links @ (self.dropout(tokens) if depth else tokens))
            tokens = norm(mixed.transpose(1, 2)).transpose(1, 2).relu()
        return tokens


class TransformerEncoder(nn.Module):
    """Six post-norm layers of 16 heads over sinusoidal positions."""

    positions: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        angles = torch.arange(count)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], 2).flatten(1))
        self.gain = math.sqrt(width)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, 16, 2 * width, 0.1, "gelu", batch_first=True)
                for _ in range(6)
            )
        )
        for parameter in self.parameters():
            if parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(tokens * self.gain + self.positions)
