"""The side of each task that needs torch: its loss, and how a network's output is read."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from spilift.networks.network import decide
from spilift.training.losses import PROBE_WEIGHTS, image_loss, segmentation_loss
from spilift.training.recipe import Recipe
from spilift.training.sources import Batch


@dataclass(frozen=True)
class Objective:
    loss: Callable[[Tensor, Batch, Recipe], Tensor]
    decode: Callable[[Tensor], Tensor]
    """From the (B, K, H, W) output to what a user gets, (B, H, W)."""


def _mask_loss(logits: Tensor, batch: Batch, recipe: Recipe) -> Tensor:
    logits = logits[..., batch.pixels[0], batch.pixels[1]].contiguous()
    balanced = recipe.traits.any_patterns
    return segmentation_loss(logits, batch.targets.contiguous(), recipe.dice_weight, balanced)


OBJECTIVES = {
    "mask": Objective(_mask_loss, decide),
    "image": Objective(
        lambda images, batch, _: image_loss(images, batch.scenes, PROBE_WEIGHTS),
        lambda images: images.squeeze(1),
    ),
}
