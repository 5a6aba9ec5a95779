"""The reconstruction probes of Table I. They give (B, 1, H, W) images in [0, 1], not masks."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from spilift.networks.encoders import GraphEncoder, Recurrent, Tokens, TransformerEncoder
from spilift.networks.fronts import MinMax, Reconstruction
from spilift.networks.layers import Resize, conv, doubling, normalised, to_grid
from spilift.networks.network import Blueprint, Network

_TOKENS = 32


def _dense(inputs: int, outputs: int, norm: Callable[[int], nn.Module]) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), norm(outputs), nn.ReLU())


def _dense_image(plan: Blueprint, inputs: int) -> nn.Module:
    side = plan.side
    return nn.Sequential(nn.Linear(inputs, side**2), nn.Sigmoid(), to_grid(1, side))


def _image_head(plan: Blueprint, inputs: int) -> list[nn.Module]:
    return [conv(inputs, 1, 3), conv(1, 1, 1), nn.Sigmoid(), Resize(plan.side)]


def _fully_connected(plan: Blueprint) -> Network:
    width = plan.scaled(4096)
    layers = nn.Sequential(_dense(plan.acquisition.measurements, width, nn.BatchNorm1d))
    for _ in range(4):
        layers.extend([nn.Dropout(0.2), _dense(width, width, nn.BatchNorm1d)])
    return Network(MinMax(), encoder=layers, lift=_dense_image(plan, width))


def _convolutional(plan: Blueprint) -> Network:
    hidden = plan.scaled(7500)
    widths = [plan.scaled(width) for width in (1024, 512, 256, 128, 64, 32)]
    stages = (
        nn.Sequential(doubling(inputs, outputs), normalised(conv(outputs, outputs, 3)))
        for inputs, outputs in pairwise(widths)
    )
    return Network(
        MinMax(),
        encoder=_dense(plan.acquisition.measurements, hidden, nn.LayerNorm),
        lift=nn.Sequential(_dense(hidden, widths[0] * 16, nn.LayerNorm), to_grid(widths[0], 4)),
        decoder=nn.Sequential(*stages, *_image_head(plan, widths[-1])),
    )


class _ClassicUNet(nn.Module):
    def __init__(self, plan: Blueprint) -> None:
        super().__init__()

        def twice(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(
                *(normalised(conv(width, outputs, 3, bias=False)) for width in (inputs, outputs))
            )

        widths = [plan.scaled(128) * 2**level for level in range(5)]
        rising = widths[-2::-1]
        self.down = nn.ModuleList(map(twice, [1, *widths], widths, strict=False))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in rising)
        self.merge = nn.ModuleList(twice(2 * width, width) for width in rising)
        self.output = conv(widths[0], 1, 1)

    def forward(self, maps: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(functional.max_pool2d(skips[-1], 2) if skips else maps))
        maps = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            maps = merge(torch.cat([skips.pop(), up(maps)], dim=1))
        return torch.sigmoid(self.output(maps))


def _unet(plan: Blueprint) -> Network:
    lift = _dense_image(plan, plan.acquisition.measurements)
    return Network(MinMax(), lift=lift, decoder=_ClassicUNet(plan))


def _sequence_probe(plan: Blueprint, embedding: int, encoder: nn.Module, encoded: int) -> Network:
    widths = [plan.scaled(width) for width in (32, 16, 8, 4)]
    return Network(
        MinMax(),
        encoder=nn.Sequential(Tokens(plan.acquisition.measurements, _TOKENS, embedding), encoder),
        lift=nn.Sequential(
            nn.Flatten(),
            _dense(_TOKENS * encoded, widths[0] * 16**2, nn.LayerNorm),
            to_grid(widths[0], 16),
        ),
        decoder=nn.Sequential(
            *map(doubling, widths, widths[1:], strict=False), *_image_head(plan, widths[-1])
        ),
    )


def _mixing(encoder: Callable[[int, int], nn.Module], plan: Blueprint) -> Network:
    width = plan.scaled(512, multiple=16)
    return _sequence_probe(plan, width, encoder(_TOKENS, width), width)


def _recurrent(cell: type[nn.GRU | nn.LSTM | nn.RNN], plan: Blueprint) -> Network:
    width = plan.scaled(256)
    return _sequence_probe(plan, width, Recurrent(cell, width, dropout=0.2), 2 * width)


_PROBES: dict[str, Callable[[Blueprint], Network]] = {
    "physics": lambda plan: Network(Reconstruction(plan.acquisition, "backprojection")),
    "fc": _fully_connected,
    "cnn": _convolutional,
    "unet": _unet,
    "gcn": partial(_mixing, GraphEncoder),
    "transformer": partial(_mixing, TransformerEncoder),
    "rnn": partial(_recurrent, nn.RNN),
    "lstm": partial(_recurrent, nn.LSTM),
    "gru": partial(_recurrent, nn.GRU),
}


def probe(plan: Blueprint, encoder: str) -> Network:
    return _PROBES[encoder](plan)
