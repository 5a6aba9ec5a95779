"""The judge: a small critic of the lifted pictures, the mask, and how well the readings fit."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from spilift.lifting.channels import parts_of
from spilift.lifting.lift import CONTEXT, EVIDENCE, VIEWS, unpack
from spilift.networks.layers import conv, normalised
from spilift.optics.resampling import resampled
from spilift.verdicts import VERDICTS

SEEN = (32, 32)
_WIDTHS = (16, 32, 48, 48)
_HIDDEN = 96


def exhibits(lifted: Tensor, logits: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """What the judge is shown: (B, k, 32, 32) maps, and (B, n) figures."""
    pictures, context, evidence = unpack(lifted, grid)
    logits = resampled(logits, SEEN)
    if logits.shape[1] == 1:
        foreground = logits.sigmoid()
        doubt = 4 * foreground * (1 - foreground)
    else:
        shares = logits.softmax(dim=1)
        foreground, doubt = 1 - shares[:, :1], 2 * (1 - (shares * shares).sum(dim=1, keepdim=True))
    maps = torch.cat([resampled(pictures, SEEN), 2 * foreground, 3 * doubt], dim=1)
    area, unsure = foreground.mean(dim=(2, 3)) + 1e-4, doubt.mean(dim=(2, 3)) + 1e-4
    return maps, torch.cat([context, evidence, area.log() / 3, (unsure / area).log()], dim=1)


class Judge(nn.Module):
    """Gives a logit for each verdict, and last one for the share of its confidence that holds."""

    def __init__(self, detectors: int = 1) -> None:
        super().__init__()
        parts = parts_of(detectors)
        self.maps = nn.Sequential(
            *(
                normalised(conv(inputs, outputs, 3, bias=False, stride=2))
                for inputs, outputs in pairwise((parts * VIEWS + 2, *_WIDTHS))
            ),
            nn.Flatten(),
        )
        figures = parts * (CONTEXT + EVIDENCE) + 2
        self.figures = nn.Sequential(
            nn.BatchNorm1d(figures), nn.Linear(figures, _HIDDEN), nn.ReLU()
        )
        last = nn.Linear(_HIDDEN, len(VERDICTS) + 1)
        self.decide = nn.Sequential(nn.Linear(4 * _WIDTHS[-1] + _HIDDEN, _HIDDEN), nn.ReLU(), last)
        # Until it has learned otherwise, all is sound.
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        last.bias.data[[0, -1]] = 2.5

    def forward(self, maps: Tensor, figures: Tensor) -> Tensor:
        return self.decide(torch.cat([self.maps(maps), self.figures(figures)], dim=1))
