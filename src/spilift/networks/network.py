"""The one shape that every system takes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from spilift.lifting import Prior
from spilift.optics import Acquisition


@dataclass(frozen=True)
class Blueprint:
    """What a system or a lift is built for: `acquisition.size`, `.measurements` and `outputs`."""

    acquisition: Acquisition
    classes: int = 2
    width: float = 1.0
    lift: str | None = None
    heads: int = 8
    prior: Prior | None = None
    detectors: int = 1
    """More than one only for the default system."""

    @property
    def side(self) -> int:
        """For the systems that take only squares."""
        return self.acquisition.size[0]

    @property
    def token_width(self) -> int:
        """Of the (B, T, token_width) tokens that a lift of STSF is given."""
        return 2 * self.scaled(256)

    @property
    def channels(self) -> int:
        """Of the (B, channels, 16, 16) map that a lift of STSF returns."""
        return self.scaled(32)

    @property
    def outputs(self) -> int:
        """One logit decides between two classes."""
        return 1 if self.classes <= 2 else self.classes

    def scaled(self, channels: int, multiple: int = 4) -> int:
        """A layer's full width under the width setting."""
        return multiple * max(1, round(channels * self.width / multiple))


class Network(nn.Module):
    """front → encoder → lift → refiner → decoder, and an auxiliary branch beside the decoder.

    The front has no parameters: it scales the readings, or reconstructs an image from them.
    It stays outside `forward`, so that mixed precision never rounds raw readings, and so that
    a reconstruct-then-segment system can train on images.
    """

    def __init__(
        self,
        front: nn.Module,
        *,
        encoder: nn.Module | None = None,
        lift: nn.Module | None = None,
        refiner: nn.Module | None = None,
        decoder: nn.Module | None = None,
        auxiliary: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.front = front
        self.encoder, self.lift, self.refiner, self.decoder = (
            nn.Identity() if stage is None else stage for stage in (encoder, lift, refiner, decoder)
        )
        self.auxiliary = auxiliary

    def forward(self, inputs: Tensor, with_auxiliary: bool = False) -> tuple[Tensor, Tensor | None]:
        """From the front's output to (B, K, H, W) logits or images, and the auxiliary image."""
        features = self.refiner(self.lift(self.encoder(inputs)))
        return self.decoder(features), self.draw(inputs, features) if with_auxiliary else None

    def draw(self, inputs: Tensor, features: Tensor) -> Tensor:
        assert self.auxiliary is not None
        return self.auxiliary(features)

    def infer(self, readings: Tensor) -> Tensor:
        """From (B, M) raw readings to (B, K, H, W) logits, or images for a probe."""
        return self.forward(self.front(readings))[0]

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


def decide(logits: Tensor) -> Tensor:
    """(B, H, W) uint8 class ids: probability above a half, or the first largest logit."""
    if logits.shape[1] == 1:
        return (logits.squeeze(1) > 0).to(torch.uint8)
    # Whole planes are compared, since an argmax across planes is several times slower.
    best, *others = logits.unbind(1)
    ids = (others[0] > best).to(torch.uint8)
    for index in range(1, len(others)):
        best = torch.maximum(best, others[index - 1])
        ids = torch.maximum(ids, (others[index] > best).to(torch.uint8) * (index + 1))
    return ids
