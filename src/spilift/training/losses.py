"""The losses of Eqs. 4 and 5, and that of Table I's probes."""

import torch
from torch import Tensor
from torch.nn import functional

from spilift.optics.resampling import resampled
from spilift.training.distributed import summed

_DICE_SMOOTHING = 1e-6
_BALANCE_FLOOR = 0.3
"""This share of the mean cross-entropy is added to each, lest an easy scene take all the weight."""
_SSIM_WINDOW, _SSIM_SIGMA = 5, 1.5

AUXILIARY_WEIGHTS = (0.3, 0.3, 0.4)
PROBE_WEIGHTS = (0.5, 0.3, 0.2)


def segmentation_loss(
    logits: Tensor, targets: Tensor, dice_weight: float, balanced: bool = False
) -> Tensor:
    """Cross-entropy and soft Dice on (B, K, H, W) logits, and shares of the foreground classes.

    Where it is `balanced`, each scene counts inversely to its cross-entropy. Otherwise captures
    of a few noisy patterns, which can never be right, drown what the good ones teach.
    """
    if logits.shape[1] == 1:
        pixels = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    else:
        targets = torch.cat([1 - targets.sum(dim=1, keepdim=True), targets], dim=1)
        logits = logits.log_softmax(dim=1)
        pixels = -logits * targets
    entropies = pixels.mean(dim=(2, 3)).sum(dim=1)
    weights = _balance(entropies.detach()) if balanced else torch.ones_like(entropies)
    entropy = (weights * entropies).mean()
    if not dice_weight:
        return entropy
    shares = logits.sigmoid() if logits.shape[1] == 1 else logits.exp()
    overlap, total = (
        summed((weights[:, None] * maps.sum(dim=(2, 3))).sum(dim=0))
        for maps in (shares * targets, shares + targets)
    )
    dice = (2 * overlap + _DICE_SMOOTHING) / (total + _DICE_SMOOTHING)
    return dice_weight * (1 - dice.mean()) + (1 - dice_weight) * entropy


def _balance(entropies: Tensor) -> Tensor:
    """(B,) weights with a mean of 1 over all processes."""
    count = summed(torch.ones_like(entropies).sum())
    weights = 1 / (entropies + _BALANCE_FLOOR * summed(entropies.sum()) / count + 1e-12)
    return weights * count / summed(weights.sum())


def _gaussian_blur_matrix(side: int, device: torch.device) -> Tensor:
    """Blurring one axis as a matrix, with reflected borders: far faster than a 1-channel conv."""
    offsets = torch.arange(_SSIM_WINDOW, device=device) - _SSIM_WINDOW // 2
    taps = (-(offsets**2) / (2 * _SSIM_SIGMA**2)).softmax(dim=0)
    source = (torch.arange(side, device=device)[:, None] + offsets).abs()
    source = side - 1 - (side - 1 - source).abs()
    return torch.zeros(side, side, device=device).scatter_add(1, source, taps.expand(side, -1))


def dssim(images: Tensor, truth: Tensor) -> Tensor:
    """(1 − SSIM) / 2 under 5×5 Gaussian windows."""
    down, along = (_gaussian_blur_matrix(side, images.device) for side in images.shape[-2:])
    moments = torch.stack([images, truth, images * truth, images**2 + truth**2])
    mean_x, mean_y, cross, power = down @ moments @ along.T
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (cross - product) + 0.03**2) / (power - squares + 0.03**2)
    return (1 - luminance * structure).mean() / 2


def image_loss(images: Tensor, truth: Tensor, weights: tuple[float, float, float]) -> Tensor:
    """A weighted sum of mean absolute error, mean squared error and DSSIM."""
    return (
        weights[0] * functional.l1_loss(images, truth)
        + weights[1] * functional.mse_loss(images, truth)
        + weights[2] * dssim(images, truth)
    )


def picture_loss(pictures: Tensor, scenes: Tensor) -> Tensor:
    """The mean RMS error from scenes of zero mean and unit RMS. A blank scene should give zeros.

    The root lets a capture that is nearly right count as much as one that is not.
    """
    detail = resampled(scenes, (pictures.shape[2], pictures.shape[3]))
    detail = detail - detail.mean(dim=(2, 3), keepdim=True)
    truth = detail / (detail.square().mean(dim=(2, 3), keepdim=True).sqrt() + 1e-5)
    return ((pictures - truth).square().mean(dim=(2, 3)) + 1e-3).sqrt().mean()
