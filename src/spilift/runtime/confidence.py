"""How sure a mask is: calibrated probabilities, and the IoU that they lead one to expect."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_SAMPLED_SIDE = 64
"""Sums over this many pixels a side are as good as sums over all."""
_SURELY_PRESENT = 4
"""Expected pixels from which a class counts in full."""


@dataclass(frozen=True)
class Calibration:
    """Fitted on validation scenes, at the rates, noise and faults of training."""

    temperature: float = 1.0
    """Divides the logits."""
    power: float = 1.0
    """Of the IoU that the probabilities imply, which overlooks that errors come in patches."""
    settled_at: float = 1.0
    """The agreement between successive masks from which more patterns gain little."""
    settled_by: float = np.inf
    """The number of patterns from which they gain little on any scene, however its mask wavers."""


def class_probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    """(..., K, H, W) from logits, of which two classes have only one."""
    if logits.shape[-3] == 1:
        half = 0.5 * np.tanh(logits * np.float32(0.5 / temperature))
        return np.concatenate([0.5 - half, 0.5 + half], axis=-3)
    odds = np.exp((logits - logits.max(axis=-3, keepdims=True)) / np.float32(temperature))
    return odds / odds.sum(axis=-3, keepdims=True)


def thinned(maps: np.ndarray) -> np.ndarray:
    stride = max(1, maps.shape[-1] // _SAMPLED_SIDE)
    return np.ascontiguousarray(maps[..., ::stride, ::stride])


def implied_iou(probabilities: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Each mask's expected overlap over its expected union, averaged as `per_image_iou` does."""
    foreground = probabilities[..., 1:, :, :]
    chosen = masks[..., None, :, :] == np.arange(1, probabilities.shape[-3])[:, None, None]
    overlap = (foreground * chosen).sum(axis=(-2, -1))
    union = foreground.sum(axis=(-2, -1)) + np.count_nonzero(chosen, axis=(-2, -1)) - overlap
    weights = np.minimum(union / _SURELY_PRESENT, 1)
    total = weights.sum(axis=-1)
    matched = (weights * overlap / np.maximum(union, 1e-9)).sum(axis=-1)
    return (matched + np.maximum(1 - total, 0)) / np.maximum(total, 1)


@dataclass(frozen=True)
class Prediction:
    """The result for one capture. For a batch, each value has a first axis of captures."""

    mask: np.ndarray
    """(H, W) uint8 class ids."""
    used: np.ndarray
    """How many readings it rests on."""
    _logits: np.ndarray | None
    _calibration: Calibration

    def __getitem__(self, capture: int) -> "Prediction":
        """One of a batch."""
        logits = None if self._logits is None else self._logits[capture]
        return Prediction(self.mask[capture], self.used[capture], logits, self._calibration)

    @cached_property
    def probabilities(self) -> np.ndarray | None:
        """(K, H, W) float32, background first. None from a model that has no calibration."""
        if self._logits is None:
            return None
        return class_probabilities(self._logits, self._calibration.temperature)

    @cached_property
    def expected_iou(self) -> np.ndarray | None:
        """The mean foreground IoU that masks like this one reached on validation data."""
        if self._logits is None:
            return None
        probabilities = class_probabilities(thinned(self._logits), self._calibration.temperature)
        return implied_iou(probabilities, thinned(self.mask)) ** self._calibration.power
