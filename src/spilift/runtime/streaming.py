"""Taking readings as they come, and telling when more would hardly change the mask."""

from typing import TYPE_CHECKING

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
    return _overlap(masks[-1 - _LOOKS_A_DOUBLING], masks[-1], classes)


def _overlap(earlier: np.ndarray, latest: np.ndarray, classes: int) -> np.ndarray:
    earlier, latest = thinned(earlier), thinned(latest)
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
        self._readings = np.empty((*channel_shape(model.channels), self._counts[-1]))
        self._held, self._reached = 0, 0
        """How many readings have come, and for how many looks they suffice."""
        self._looks: dict[int, Prediction] = {}
        self.settled = False
        """Never while the judge or a wanted label is in doubt, even after the last pattern."""

    @property
    def prediction(self) -> Prediction | None:
        """From the latest look; None before the first."""
        return self._look(self._reached - 1) if self._reached else None

    @property
    def wanted(self) -> int:
        """How many more readings the next look needs; 0 once there will be no other."""
        return 0 if self._is_over else self._counts[self._reached] - self._held

    @property
    def _is_over(self) -> bool:
        return self.settled or self._reached == len(self._counts)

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
            kept = values[..., : self._counts[-1] - self._held]
            self._readings[..., self._held : self._held + kept.shape[-1]] = kept
            self._held += kept.shape[-1]
        while not self._is_over and self.wanted <= 0:
            count = self._counts[self._reached]
            if count < self._counts[-1] and not np.ptp(self._readings[..., 1:count], axis=-1).any():
                # Coarse patterns can miss a scene that finer ones will see.
                del self._counts[self._reached]
                continue
            self.settled = self._settles(self._reached)
            self._reached += 1
        return self.settled

    def _look(self, look: int) -> Prediction:
        """Made when first needed: by the rule, or by whoever reads `prediction`."""
        if look not in self._looks:
            self._looks[look] = self._model.assess(self._readings[..., : self._counts[look]])
        return self._looks[look]

    def _settles(self, look: int) -> bool:
        count = self._counts[look]
        if self._label_probability is not None:
            return (self._look(look).label_probability or 0) >= self._label_probability
        is_last = count == self._counts[-1]
        if not is_last and not has_settled(np.ones(1), count, self._rule)[0]:
            return False  # Not even equal masks would do.
        if self._look(look).verdict not in (None, SOUND, EMPTY):
            return False
        if is_last:
            return True
        agreed = np.zeros(1)
        if look >= _LOOKS_A_DOUBLING:
            earlier, latest = (self._look(at).mask[None] for at in (look - _LOOKS_A_DOUBLING, look))
            agreed = _overlap(earlier, latest, len(self._model.classes))
        return bool(has_settled(agreed, count, self._rule)[0])
