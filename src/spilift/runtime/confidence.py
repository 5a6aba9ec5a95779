"""How sure a mask is: calibrated probabilities, and the IoU that they lead one to expect."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spilift.runtime.objects import find_objects
from spilift.verdicts import EMPTY, OTHER_PATTERNS, REFUSED, SOUND, TOO_NOISY, UNFAMILIAR, VERDICTS

_SAMPLED_SIDE = 64
"""Sums over this many pixels a side are as good as sums over all."""
_SURELY_PRESENT = 4
"""Expected pixels from which a class counts in full."""
_EMPTY_FROM, _NOISY_FROM, _UNFAMILIAR_FROM = 0.3, 0.5, 0.6
"""The judge's probabilities from which it gives those verdicts. On validation scenes, the first
two each take at most about 0.5% of sound captures."""
_CERTAIN_LOGIT = 20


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
    refuse_from: float = 1.0
    """The judge's probability of other patterns or noise above which there is no mask."""
    full_trust: float = 1.0
    """The judge's trust from which a mask keeps all its expected IoU."""


def most_likely(logits: np.ndarray) -> np.ndarray:
    """(B, H, W) uint8 class ids from (B, K, H, W) logits."""
    return (logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(axis=1)).astype(np.uint8)


def class_probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    """(..., K, H, W) from logits, of which two classes have only one."""
    if logits.shape[-3] == 1:
        half = 0.5 * np.tanh(logits * np.float32(0.5 / temperature))
        return np.concatenate([0.5 - half, 0.5 + half], axis=-3)
    odds = np.exp((logits - logits.max(axis=-3, keepdims=True)) / np.float32(temperature))
    return odds / odds.sum(axis=-3, keepdims=True)


def thinned(maps: np.ndarray) -> np.ndarray:
    stride = max(1, min(maps.shape[-2:]) // _SAMPLED_SIDE)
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
    _lifted: np.ndarray | None = None
    _draw: Callable[[np.ndarray], np.ndarray] | None = None
    verdict: Any = None
    """One of `verdicts.VERDICTS`; None from a model without a judge."""
    _trust: Any = 1.0
    _labels: Sequence[str] = ()
    _classify: Callable[[np.ndarray], np.ndarray] | None = None

    def __getitem__(self, capture: int) -> Prediction:
        """One of a batch."""
        held = vars(self)
        arrays = {k: held[k][capture] for k in _PER_CAPTURE if isinstance(held[k], np.ndarray)}
        if self.verdict is not None:
            arrays["verdict"] = str(self.verdict[capture])
        one = replace(self, **arrays)
        vars(one).update({k: held[k][capture] for k in _SHARED_OUT if held.get(k) is not None})
        return one

    def overruled(self, verdict: str) -> Prediction:
        """One capture's mask, kept although a check beside the judge refused it. It expects 0."""
        return replace(self, verdict=self.verdict and verdict, _trust=0.0, _classify=None)

    @cached_property
    def picture(self) -> np.ndarray | None:
        """(H, W) float32 from 0 to 1: an estimate of the scene. Only a default model gives one.

        That of several detectors is (C, H, W), and the brightest spot of each channel is 1.
        """
        if self._draw is None or self._lifted is None:
            return None
        pictures = self._draw(np.atleast_2d(self._lifted))
        return pictures if self._lifted.ndim == 2 else pictures[0]

    @cached_property
    def label_probabilities(self) -> np.ndarray | None:
        """One for each of `Model.labels`, whatever the verdict. None from a model without any."""
        if self._classify is None or self._lifted is None:
            return None
        probabilities = self._classify(np.atleast_2d(self._lifted))
        return probabilities if self._lifted.ndim == 2 else probabilities[0]

    @property
    def _is_named(self) -> np.ndarray:
        return np.asarray(self.verdict is None or self.verdict == SOUND)

    @cached_property
    def label(self) -> Any:
        """The scene's likeliest name, or None where the judge's verdict is any but sound.

        For a batch, an array of those. A model without labels gives None.
        """
        if self.label_probabilities is None:
            return None
        names = np.array(self._labels, object)[self.label_probabilities.argmax(axis=-1)]
        return np.where(self._is_named, np.array(names, object), np.array(None))[()]

    @cached_property
    def label_probability(self) -> Any:
        """How often a label like this one was right on validation data; None where `label` is.

        For a batch, an array with NaN for each label that is withheld.
        """
        if self.label is None or self.label_probabilities is None:
            return None
        largest = np.where(self._is_named, self.label_probabilities.max(axis=-1), np.nan)
        return largest if largest.ndim else float(largest)

    @cached_property
    def objects(self) -> list[Any]:
        """A `SceneObject` for each region of the mask, largest first."""
        if self.mask.ndim == 3:
            return [self[capture].objects for capture in range(len(self.mask))]
        return find_objects(self.mask, self.probabilities)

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
        implied = implied_iou(probabilities, thinned(self.mask))
        return self._trust * implied**self._calibration.power


_PER_CAPTURE = ("mask", "used", "_logits", "_lifted", "_trust")
_SHARED_OUT = ("expected_iou", "label_probabilities", "label")
"""Where a batch has worked these out, its captures do not do so again."""


def judged(batch: Prediction, judgement: np.ndarray, force: bool) -> Prediction:
    """A batch under the judge's (B, 6) outputs: each verdict's probability, and then its trust."""
    assert batch._logits is not None
    verdicts, trusts = [], []
    for index, (*shares, trust) in enumerate(judgement.tolist()):
        odds = dict(zip(VERDICTS, shares, strict=True))
        verdict = _verdict(odds, batch._calibration.refuse_from)
        trust = min(1.0, trust / batch._calibration.full_trust)
        if verdict == EMPTY:
            trust = odds[EMPTY]
        elif verdict in REFUSED and not force:
            trust = 0.0
        if verdict == EMPTY or (verdict in REFUSED and not force):
            batch.mask[index], batch._logits[index] = 0, -_CERTAIN_LOGIT
            if batch._logits.shape[1] > 1:
                batch._logits[index, 0] = 0
        verdicts.append(verdict)
        trusts.append(trust)
    return replace(batch, verdict=np.array(verdicts), _trust=np.array(trusts, np.float32))


def _verdict(odds: dict[str, float], refuse_from: float) -> str:
    if odds[EMPTY] > _EMPTY_FROM:
        return EMPTY
    if odds[TOO_NOISY] > _NOISY_FROM:
        return TOO_NOISY
    if odds[OTHER_PATTERNS] + odds[TOO_NOISY] > refuse_from:
        if odds[TOO_NOISY] > odds[OTHER_PATTERNS]:
            return TOO_NOISY
        return OTHER_PATTERNS
    return UNFAMILIAR if 1 - odds[SOUND] - odds[EMPTY] > _UNFAMILIAR_FROM else SOUND
