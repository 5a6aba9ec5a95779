"""Scores of masks and of reconstructed images, as fractions of 1 (PSNR in dB)."""

from spilift.metrics.constant import best_constant_mask
from spilift.metrics.fidelity import fidelity_scores, psnr, ssim
from spilift.metrics.overlap import confusion_matrices, mask_scores, per_image_iou, pooled_scores

__all__ = [
    "best_constant_mask",
    "confusion_matrices",
    "fidelity_scores",
    "mask_scores",
    "per_image_iou",
    "pooled_scores",
    "psnr",
    "ssim",
]
