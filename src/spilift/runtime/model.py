"""Turning readings into masks."""

import copy
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from spilift.errors import SpiliftError
from spilift.lifting import Prior
from spilift.lifting.cache import lift_any
from spilift.lifting.lift import noise_limit, noise_seen
from spilift.optics import Acquisition, min_max
from spilift.optics.channels import channel_shape
from spilift.optics.resampling import resampled
from spilift.optics.sizes import Size, SizeLike, as_size
from spilift.optics.unknown import are_unknown
from spilift.runtime.card import ModelCard
from spilift.runtime.checks import as_numbers, as_presence, checked
from spilift.runtime.colours import white_balanced
from spilift.runtime.confidence import Calibration, Prediction, judged, most_likely
from spilift.runtime.graphs import JUDGEMENT, LABEL, LIFTED, LOGITS, PICTURE, Graphs
from spilift.runtime.streaming import Stream

FEWEST_READINGS = 16
_FAR_ABOVE = 2


class Model:
    """A trained system: the patterns that it reads, and the way from their readings to masks.

    >>> model = load("shapes").with_patterns(Acquisition.named("fourier", 64, 400))
    >>> model.predict(model.acquisition.measure(np.pad(np.ones((20, 20)), 22))).shape
    (128, 128)
    """

    def __init__(self, graphs: Graphs, card: ModelCard) -> None:
        self._graphs, self.card = graphs, card
        self.calibration = Calibration(**card.calibration or {})
        self.acquisition = card.acquisition
        """The patterns that it reads: its own, unless `with_patterns` gave it others."""
        self.size: Size = card.acquisition.size
        """The rows and columns of its masks."""
        self.fewest_measurements = card.fewest_measurements
        self._reads_own, self._finds_dark = True, False

    @property
    def classes(self) -> list[str]:
        """Names by class id; 0 is the background."""
        return self.card.classes

    @property
    def labels(self) -> list[str]:
        """What it can call a whole scene. Empty unless it was trained with labels."""
        return self.card.labels

    @property
    def channels(self) -> int:
        """Its detectors. With more than one, a capture is (C, M) and a batch (B, C, M)."""
        return self.card.channels

    @property
    def reads_subsets(self) -> bool:
        return self.fewest_measurements < self.acquisition.measurements

    @property
    def reads_any_patterns(self) -> bool:
        """Whether it carries a prior, and with it a picture, as default models do."""
        return self.card.prior is not None

    @property
    def has_judge(self) -> bool:
        """A run of only a few steps leaves its judge untrained."""
        return self.calibration.refuse_from < 1

    @cached_property
    def _prior(self) -> Prior:
        assert self.card.prior is not None
        return Prior.from_record(self.card.prior)

    @property
    def _grid(self) -> int:
        assert self.card.parts is not None
        return self.card.parts["grid"]

    def __repr__(self) -> str:
        return f"<spilift {self.card.recipe['system']} model for {self.acquisition}>"

    def with_patterns(self, acquisition: Acquisition, size: SizeLike | None = None) -> Model:
        """The same model, reading those patterns.

        Its masks have this `size`; by default the patterns' aspect ratio, and as long a side as
        before.
        """
        own = self.card.acquisition
        is_own = acquisition == own and acquisition.encoding is own.encoding
        if not is_own and not self.reads_any_patterns:
            raise SpiliftError(
                f"This model reads only its own {own}. Train the default system again to get one "
                "that reads any."
            )
        model, scale = copy.copy(self), max(own.size) / max(acquisition.size)
        if not is_own:
            model._prior, model.fewest_measurements = self._prior, FEWEST_READINGS
        else:
            model.fewest_measurements = self.card.fewest_measurements
        model.acquisition, model._reads_own = acquisition, is_own
        height, width = (max(1, round(side * scale)) for side in acquisition.size)
        model.size = (height, width) if size is None else as_size(size)
        return model

    def with_dark_objects(self) -> Model:
        """The same model for scenes of the opposite contrast, such as backlit ones."""
        if not self.reads_any_patterns:
            raise SpiliftError("Only a default model can look for dark objects. Train it again.")
        model = copy.copy(self)
        model._finds_dark = True
        return model

    def predict(self, readings: ArrayLike, present: ArrayLike | None = None) -> np.ndarray:
        """(M,) or (B, M) readings, in any unit, to (H, W) or (B, H, W) uint8 class ids.

        This is the bare fast path. It asks no judge, so noise and other patterns get a mask too.
        A model trained on subsets also takes just the first readings, or (M,) or (B, M) booleans
        that say which are `present`. A reconstruction probe gives float32 images.
        """
        values = as_numbers(readings, self.channels)
        batch = self._checked(values, present)
        return self.run(batch)[0] if values.ndim < batch.ndim else self.run(batch)

    def assess(
        self,
        readings: ArrayLike,
        present: ArrayLike | None = None,
        *,
        force: bool = False,
        noise: ArrayLike | None = None,
    ) -> Prediction:
        """As `predict`, with the judge's verdict, probabilities, an expected IoU and a picture.

        A capture that the judge refuses has a blank mask that expects 0, unless `force` is given.
        `noise` is the standard deviation of a reading, for each capture or for all, where it was
        measured; NaN where it was not. With several detectors it is (C,) or (B, C).
        """
        values = as_numbers(readings, self.channels)
        batch = self._checked(values, present)
        rule = self.calibration
        if self.reads_any_patterns:
            measured = None
            if noise is not None:
                # Readings beyond float32's range have been given another unit.
                given = np.abs(values.reshape(batch.shape)).max(
                    -1, where=batch != 0, initial=1e-300
                )
                measured = np.asarray(noise, float) * np.abs(batch).max(axis=-1) / given
            prediction = self.hear(batch, measured, force)
        elif self.card.calibration:
            masks, logits = self._graphs.run("assess", ["mask", LOGITS], self._own_input(batch))
            prediction = Prediction(masks, np.count_nonzero(batch, axis=1), logits, rule)
        else:
            prediction = Prediction(self.run(batch), np.count_nonzero(batch, axis=1), None, rule)
        return prediction[0] if values.ndim < batch.ndim else prediction

    def stream(
        self, agreement: float | None = None, *, label_probability: float | None = None
    ) -> Stream:
        """Start a capture that can stop early. `agreement` replaces the calibrated rule.

        With `label_probability`, it stops once its label is that likely, whatever its mask does.
        """
        return Stream(self, agreement, label_probability)

    def hear(
        self, batch: np.ndarray, noise: np.ndarray | None = None, force: bool = False
    ) -> Prediction:
        """A default model's `assess`, for (B, m) readings as `run` takes them."""
        masks, logits, judgement, lifted = self._heard(batch, noise)
        masks, logits = self._resized(masks, logits)
        prediction = Prediction(
            masks,
            np.count_nonzero(_first_channel(batch), axis=1),
            logits,
            self.calibration,
            lifted,
            self._draw,
            _labels=self.labels,
            _classify=self._classify if self.labels else None,
        )
        return judged(prediction, judgement, force) if self.has_judge else prediction

    def run(self, batch: np.ndarray) -> np.ndarray:
        """The outputs for (B, m) readings, unchecked. A missing reading is 0, or off the end."""
        if (lifted := self._lifted(batch)) is None:
            return self._graphs.run("predict", [self.card.output], self._own_input(batch))[0]
        return self._resized(*self._graphs.run("predict lifted", ["mask", LOGITS], lifted))[0]

    def check_rate(self, count: int | None) -> None:
        """Refuse a limit on the readings of captures that this model could never work with."""
        if count is not None and not (self.reads_any_patterns and count >= FEWEST_READINGS):
            self._check_count(count)

    def first_patterns(self, count: int | None) -> Acquisition:
        """The first `count` patterns, or all, provided that the model can read so few."""
        if are_unknown(self.acquisition):
            raise SpiliftError(
                "This model's patterns are unknown, so they cannot be shown or simulated. Give it "
                "recorded captures."
            )
        if count is not None:
            self._check_count(count)
        return self.acquisition.first(count)

    def _own_input(self, batch: np.ndarray) -> np.ndarray:
        whole = np.zeros((*batch.shape[:-1], self.acquisition.measurements), np.float32)
        whole[..., : batch.shape[-1]] = batch
        return whole

    def _lifted(self, batch: np.ndarray) -> np.ndarray | None:
        """None where the file's own lift is exact: for its own patterns, with no gaps."""
        if self._reads_own and self.size == self.acquisition.size and not self._finds_dark:
            if not self.reads_any_patterns or batch.all():
                return None
            present = _first_channel(batch)[:, self.acquisition.is_ac[: batch.shape[-1]]] != 0
            if not (present[:, 1:] > present[:, :-1]).any():
                return None
        return self._lift(batch)

    def _heard(self, batch: np.ndarray, noise: np.ndarray | None) -> list[np.ndarray]:
        """The masks, logits, judgement and lifted readings."""
        is_ac, outputs = self.acquisition.is_ac, ["mask", LOGITS, JUDGEMENT]
        if (lifted := self._lifted(batch)) is None:
            found = self._graphs.run("assess", [*outputs, LIFTED], self._own_input(batch))
        else:
            is_ac = is_ac[: batch.shape[-1]]
            found = [*self._graphs.run("assess lifted", outputs, lifted), lifted]
        if noise is None:
            return found
        # Where the lift took fine detail for more noise than was measured, it is drawn again.
        # The judgement stays, since the judge never met a lift that was told the noise.
        masks, logits, _, lifted = found
        limit = noise_limit(batch[..., is_ac[: batch.shape[-1]]], noise, int(is_ac.sum()))
        limit = limit.reshape(len(batch), self.channels).min(axis=1)
        if len(again := np.flatnonzero(noise_seen(lifted, self._grid) > _FAR_ABOVE * limit)):
            lifted[again] = self._lift(batch[again], noise[again])
            masks[again], logits[again] = self._graphs.run(
                "predict lifted", outputs[:2], lifted[again]
            )
        return found

    def _lift(self, batch: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        shown = self.acquisition.first(batch.shape[-1])
        if self._finds_dark:
            batch = np.where(shown.is_ac, -batch, batch)
        return lift_any(self._prior, shown, batch.astype(np.float32), self._grid, noise)

    def _resized(self, masks: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if masks.shape[1:] == self.size:
            return masks, logits
        logits = resampled(logits, self.size, smooth=True)
        return most_likely(logits), logits

    def _draw(self, lifted: np.ndarray) -> np.ndarray:
        (pictures,) = self._graphs.run("draw", [PICTURE], lifted)
        pictures = resampled(pictures, self.size, smooth=True)
        if self._finds_dark:
            pictures = -pictures
        if self.channels > 1:
            return white_balanced(pictures, lifted, self._grid)
        return min_max(pictures)

    def _classify(self, lifted: np.ndarray) -> np.ndarray:
        return self._graphs.run("name", [LABEL], lifted)[0]

    def _check_count(self, count: int) -> None:
        """Refuse a number of readings that this model was not trained to read."""
        fewest, most = self.fewest_measurements, self.acquisition.measurements
        if fewest <= count <= most:
            return
        wanted = f"{fewest} to {most}" if self.reads_subsets else f"{fewest}"
        remedy = "Give one pair difference for each pattern, in display order."
        if count == 2 * most:
            remedy = "If these are the halves of pairs, subtract each negative from its positive."
        elif count < most and not self.reads_subsets:
            remedy = "Measure them all, or train the default system, which reads any rate."
        raise SpiliftError(f"The model reads {wanted} measurements, but got {count}. {remedy}")

    def _checked(self, values: np.ndarray, present: ArrayLike | None) -> np.ndarray:
        self._check_count(values.shape[-1])
        batch = values.reshape(-1, *channel_shape(self.channels), values.shape[-1])
        is_ac, given = self.acquisition.is_ac[: batch.shape[-1]], as_presence(present, batch.shape)
        if given is not None and self.reads_any_patterns:
            # A short capture is not refused for a lost DC pair, or for a dropout or two.
            if (fewest := int(given.sum(axis=1).min())) < 0.75 * self.fewest_measurements:
                self._check_count(fewest)
        elif given is not None:
            self._check_count(int((given | ~is_ac).sum(axis=1).min()))
        return checked(batch, given, is_ac, self.reads_any_patterns)


def _first_channel(batch: np.ndarray) -> np.ndarray:
    """(B, m). All channels lack the same readings."""
    return batch[:, 0] if batch.ndim == 3 else batch
