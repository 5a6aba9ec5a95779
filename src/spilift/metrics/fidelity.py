"""PSNR and SSIM as Table I defines them: for each image, with a data range of 1."""

from typing import Any

import numpy as np

_WINDOW = 7
_SMALLEST_ERROR = 1e-10
"""Caps a perfect image at 100 dB, so that means and JSON stay finite."""


def psnr(truth: np.ndarray, images: np.ndarray) -> np.ndarray:
    error = np.mean((truth - images) ** 2, axis=(-2, -1), dtype=np.float64)
    return -10 * np.log10(np.maximum(error, _SMALLEST_ERROR))


def ssim(truth: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Mean SSIM over every whole, uniform 7×7 window, with sample covariances."""
    side = truth.shape[-1]
    offset = np.arange(side) - np.arange(side - _WINDOW + 1)[:, None]
    window = ((offset >= 0) & (offset < _WINDOW)) / _WINDOW

    def local_mean(values: np.ndarray) -> np.ndarray:
        return window @ values @ window.T

    x, y = truth.astype(np.float64), images.astype(np.float64)
    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    bessel = _WINDOW**2 / (_WINDOW**2 - 1)
    covariance = bessel * (local_mean(x * y) - product)
    variances = bessel * (local_mean(x * x + y * y) - squares)
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return (luminance * structure).mean(axis=(-2, -1))


def fidelity_scores(psnrs: np.ndarray, ssims: np.ndarray) -> dict[str, Any]:
    return {"psnr": float(psnrs.mean()), "ssim": float(ssims.mean()), "per_image": psnrs.tolist()}
