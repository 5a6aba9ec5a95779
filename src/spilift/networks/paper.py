"""The paper's three segmenters: STSF, SPIFS, and a U-Net++ behind a classical reconstruction."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spilift.networks.encoders import Recurrent, Tokens, token_count
from spilift.networks.fronts import MinMax, Reconstruction
from spilift.networks.fsrcnn import fsrcnn
from spilift.networks.layers import Resize, conv, doubling, normalised, to_grid
from spilift.networks.lifts import find_lift
from spilift.networks.network import Blueprint, Network
from spilift.networks.unetpp import UNetPlusPlus


class ConvNeXtBlock(nn.Module):
    DROP_PATH = 0.05

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.pointwise = nn.Sequential(
            nn.LayerNorm(width, eps=1e-6),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
        )
        self.scale = nn.Parameter(torch.full((width,), 1e-6))

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.scale * self.pointwise(self.spatial(maps).permute(0, 2, 3, 1))
        if self.training:
            change = change * functional.dropout(maps.new_ones(len(maps), 1, 1, 1), self.DROP_PATH)
        return maps + change.permute(0, 3, 1, 2)


def _auxiliary_branch(plan: Blueprint, inputs: int) -> nn.Module:
    return nn.Sequential(
        Resize(plan.side),
        normalised(conv(inputs, inputs // 2, 3)),
        conv(inputs // 2, 1, 1),
        nn.Sigmoid(),
    )


def _decoder(plan: Blueprint, inputs: int) -> nn.Module:
    return nn.Sequential(UNetPlusPlus(plan, inputs), Resize(plan.side))


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.GRU):
        for parameter in module.parameters():
            if parameter.dim() > 1:
                nn.init.orthogonal_(parameter)
            else:
                nn.init.normal_(parameter, std=0.01)
    elif isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
        if isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
        else:
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
        if module.bias is not None:
            nn.init.zeros_(module.bias)


def stsf(plan: Blueprint) -> Network:
    count, width, channels = plan.acquisition.measurements, plan.scaled(256), plan.scaled(32)
    return Network(
        MinMax(),
        encoder=nn.Sequential(
            Tokens(count, token_count(count), width),
            nn.LayerNorm(width),
            nn.GELU(),
            nn.Dropout(0.1),
            Recurrent(nn.GRU, width, dropout=0.1),
        ),
        lift=find_lift(plan.lift or "cross-attention")(plan),
        refiner=nn.Sequential(
            ConvNeXtBlock(channels), ConvNeXtBlock(channels), doubling(channels, channels)
        ),
        decoder=_decoder(plan, channels),
        auxiliary=_auxiliary_branch(plan, channels),
    ).apply(_initialise)


def spifs(plan: Blueprint) -> Network:
    channels = plan.scaled(64)
    projection = nn.Sequential(
        nn.Linear(plan.acquisition.measurements, 1024),
        nn.LayerNorm(1024),
        nn.ReLU(),
        nn.Dropout(0.1),
        to_grid(1, 32),
    )
    last = nn.ConvTranspose2d(plan.scaled(56), channels, 9, 2, 4, output_padding=1, bias=False)
    upsampler = nn.Sequential(doubling(1, plan.scaled(16)), fsrcnn(plan, last, dropout=0.0))
    return Network(
        MinMax(),
        lift=projection.apply(_initialise),
        refiner=nn.Sequential(upsampler.apply(_initialise), Resize(min(plan.side, 128))),
        decoder=_decoder(plan, channels),
        auxiliary=_auxiliary_branch(plan, channels),
    )


def reconstruct_then_segment(plan: Blueprint, method: str, quantised: bool) -> Network:
    channels = plan.scaled(64)
    return Network(
        Reconstruction(plan.acquisition, method, quantised),
        refiner=normalised(conv(1, channels, 3)),
        decoder=_decoder(plan, channels),
    )
