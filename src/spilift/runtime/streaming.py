"""Taking readings as they come, and telling when more would hardly change the mask."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from spilift.errors import SpiliftError
from spilift.metrics import confusion_matrices, per_image_iou
from spilift.optics.channels import channel_shape
from spilift.runtime.confidence import Calibration, Prediction, thinned
from spilift.verdicts import EMPTY, SOUND

if TYPE_CHECKING:
    from spilift.runtime.model import Model

_LOOKS_A_DOUBLING = 3


def look_counts(fewest: int, most: int) -> list[int]:
    """The numbers of readings at which the mask is made anew."""
    looks = round(_LOOKS_A_DOUBLING * np.log2(most / fewest)) + 1
    return np.unique(np.geomspace(fewest, most, looks).round().astype(int)).tolist()


def agreement(masks: list[np.ndarray], classes: int) -> np.ndarray:
    """From each look's (B, H, W) masks: the latest's IoU with those from half the readings.

    An empty mask agrees with nothing, since a small object shows only to later patterns.
    """
    if len(masks) <= _LOOKS_A_DOUBLING:
        return np.zeros(len(masks[0]))
    earlier, latest = thinned(masks[-1 - _LOOKS_A_DOUBLING]), thinned(masks[-1])
    return per_image_iou(confusion_matrices(earlier, latest, classes)) * latest.any(axis=(1, 2))


def has_settled(agreed: np.ndarray, count: int | np.ndarray, rule: Calibration) -> np.ndarray:
    return agreed > np.where(count >= rule.settled_by, 0, rule.settled_at)


class Stream:
    """One capture in progress. `Model.stream` makes one."""

    def __init__(
        self, model: Model, agreement: float | None = None, label_probability: float | None = None
    ) -> None:
        if label_probability is not None:
            if not model.labels:
                raise SpiliftError("This model has no labels. Drop label_probability.")
            if agreement is not None or not 0 < label_probability < 1:
                raise SpiliftError("Give a label_probability between 0 and 1, and no agreement.")
        self._model, self._label_probability = model, label_probability
        self._rule = model.calibration if agreement is None else Calibration(settled_at=agreement)
        self._counts = look_counts(model.fewest_measurements, model.acquisition.measurements)
        self._readings: list[Any] = []
        """A number for each pattern, or a list with one for each detector."""
        self._masks: list[np.ndarray] = []
        self.prediction: Prediction | None = None
        """From the latest look; None before the first."""
        self.settled = False
        """Never while the judge or a wanted label is in doubt, even after the last pattern."""

    @property
    def wanted(self) -> int:
        """How many more readings the next look needs; 0 once there will be no other."""
        return 0 if self._is_over else self._counts[len(self._masks)] - len(self._readings)

    @property
    def _is_over(self) -> bool:
        return self.settled or len(self._masks) == len(self._counts)

    def push(self, readings: ArrayLike) -> bool:
        """Add the next pair difference, or several. True once the mask or label has settled.

        With C detectors, one pattern gives (C,) numbers and several give (C, n).
        """
        each, values = channel_shape(self._model.channels), np.asarray(readings)
        if values.shape == each:
            values = values[..., None]
        fits = values.ndim > 0 and values.shape[:-1] == each and values.dtype.kind in "fiu"
        if not fits or not np.isfinite(values).all():
            wanted = "one finite number, or a list of them,"
            if each:
                wanted = (
                    f"finite numbers of shape ({each[0]},) or ({each[0]}, n), a row a detector,"
                )
            raise SpiliftError(f"A stream takes {wanted} at a time.")
        if not self._is_over:
            self._readings += values.T.tolist()
        while not self._is_over and self.wanted <= 0:
            count = self._counts[len(self._masks)]
            if count < self._counts[-1] and not np.ptp(self._readings[1:count], axis=0).any():
                # Coarse patterns can miss a scene that finer ones will see.
                del self._counts[len(self._masks)]
                continue
            self.prediction = self._model.assess(np.transpose(self._readings[:count]))
            self._masks.append(self.prediction.mask[None])
            if self._label_probability is not None:
                self.settled = (self.prediction.label_probability or 0) >= self._label_probability
                continue
            agreed = agreement(self._masks, len(self._model.classes))
            is_last = count == self._counts[-1]
            if self.prediction.verdict in (None, SOUND, EMPTY):
                self.settled = is_last or bool(has_settled(agreed, count, self._rule)[0])
        return self.settled
