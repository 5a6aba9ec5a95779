"""Loading a model file, and turning readings into masks with ONNX Runtime."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from spilift.errors import DAMAGED_RECORD, SpiliftError
from spilift.files import PathLike
from spilift.optics import Acquisition
from spilift.runtime.card import FORMAT_VERSION, SEAL_LENGTH, VERSION_KEY, ModelCard, seal
from spilift.runtime.confidence import Calibration, Prediction
from spilift.runtime.streaming import Stream

MODEL_FILE = "model.onnx"
RECIPE_FILE = "recipe.json"
BUNDLED = ("digits", "cells", "shapes")
BUNDLED_FOLDER = Path(__file__).parents[1] / "bundled"
INPUT, LOGITS = "readings", "logits"
_MAX_MODEL_BYTES = 2**31
_SMALL_MODEL_BYTES = 2**24
_CHUNK = 8


class Model:
    """A trained system: its acquisition, and the way from readings to masks."""

    def __init__(
        self, session: onnxruntime.InferenceSession, card: ModelCard, workers: int
    ) -> None:
        self._session, self._workers = session, workers
        self.card, self.calibration = card, Calibration(**card.calibration or {})

    @property
    def acquisition(self) -> Acquisition:
        return self.card.acquisition

    @property
    def classes(self) -> list[str]:
        """Names by class id; 0 is the background."""
        return self.card.classes

    @property
    def reads_subsets(self) -> bool:
        return self.card.fewest_measurements < self.acquisition.measurements

    def __repr__(self) -> str:
        return f"<spilift {self.card.recipe['system']} model for {self.acquisition}>"

    def predict(self, readings: ArrayLike, present: np.ndarray | None = None) -> np.ndarray:
        """(M,) or (B, M) pair differences, in any unit, to (H, W) or (B, H, W) uint8 class ids.

        A model trained on subsets also takes just the first readings, or (M,) or (B, M) booleans
        that say which are `present`. A reconstruction probe gives float32 images.
        """
        values = _as_numbers(readings)
        (output,) = self._outputs([self.card.output], self._checked(np.atleast_2d(values), present))
        return output[0] if values.ndim == 1 else output

    def assess(self, readings: ArrayLike, present: np.ndarray | None = None) -> Prediction:
        """As `predict`, with each pixel's probabilities and each mask's expected IoU."""
        values = _as_numbers(readings)
        names = [self.card.output, *[LOGITS] * bool(self.card.calibration)]
        outputs = self._outputs(names, self._checked(np.atleast_2d(values), present))
        mask, *logits = (output[0] if values.ndim == 1 else output for output in outputs)
        used = np.broadcast_to(True if present is None else present, values.shape).sum(axis=-1)
        return Prediction(mask, used, logits[0] if logits else None, self.calibration)

    def stream(self, agreement: float | None = None) -> Stream:
        """Start a capture that can stop early. `agreement` replaces the calibrated rule."""
        return Stream(self, agreement)

    def run(self, batch: np.ndarray) -> np.ndarray:
        """The graph on (B, m) readings, unchecked. A missing reading is 0, or off the end."""
        return self._outputs([self.card.output], self._padded(batch))[0]

    def _padded(self, batch: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(batch), self.acquisition.measurements), np.float32)
        whole[:, : batch.shape[1]] = batch
        return whole

    def _outputs(self, names: list[str], batch: np.ndarray) -> list[np.ndarray]:
        if 0 < len(batch) <= _CHUNK:
            return self._session.run(names, {INPUT: batch})
        size, planes = self.acquisition.size, len(self.classes) if len(self.classes) > 2 else 1
        outputs = [
            np.empty(
                (len(batch), *[planes] * (name == LOGITS), *size),
                np.uint8 if name == "mask" else np.float32,
            )
            for name in names
        ]

        def fill(start: int) -> None:
            chunk = slice(start, start + _CHUNK)
            for output, part in zip(outputs, self._outputs(names, batch[chunk]), strict=True):
                output[chunk] = part

        with ThreadPoolExecutor(self._workers) as pool:
            list(pool.map(fill, range(0, len(batch), _CHUNK)))
        return outputs

    def first_patterns(self, count: int | None) -> Acquisition:
        """The first `count` patterns, or all, provided that the model can read so few."""
        if count is not None:
            self._check_count(count)
        return self.acquisition.first(count)

    def _check_count(self, count: int) -> None:
        """Refuse a number of readings that this model was not trained to read."""
        fewest, most = self.card.fewest_measurements, self.acquisition.measurements
        if fewest <= count <= most:
            return
        wanted = f"{fewest} to {most}" if self.reads_subsets else f"{most}"
        remedy = "Give one pair difference for each pattern, in display order."
        if count == 2 * most:
            remedy = "If these are the halves of pairs, subtract each negative from its positive."
        elif count < most and not self.reads_subsets:
            remedy = "Measure them all, or train the default system, which reads any rate."
        raise SpiliftError(f"The model reads {wanted} measurements, but got {count}. {remedy}")

    def _checked(self, batch: np.ndarray, present: np.ndarray | None) -> np.ndarray:
        count = batch.shape[1]
        self._check_count(count)
        used = self.acquisition.is_ac[:count]
        if present is not None:
            self._check_count(int(np.min(np.sum(present, axis=-1))))
            batch, used = np.where(present, batch, 0), used & present
        peak = np.abs(batch).max(axis=1)
        spread = batch.max(1, where=used, initial=-np.inf) - batch.min(
            1, where=used, initial=np.inf
        )
        # With two patterns, the one AC reading has nothing to differ from. NaN fails either test.
        sound = (spread if count > 2 else peak) > 1e-6 * peak
        if not sound.all():
            raise _unsound(batch, int(sound.argmin()))
        # Only readings beyond float32's range lose their unit, since ADMM's weight depends on it.
        if not ((peak > 1e-20) & (peak < 1e20)).all():
            batch = batch / peak[:, None]
        return self._padded(batch)


def _unsound(batch: np.ndarray, capture: int) -> SpiliftError:
    if len(lost := np.flatnonzero(~np.isfinite(batch[capture]))):
        return SpiliftError(
            f"Reading {lost[0]} of capture {capture} (counting from 0) is "
            f"{batch[capture, lost[0]]}: NaN and infinite values give no mask. Measure again."
        )
    return SpiliftError(
        f"Capture {capture} (counting from 0) is flat: its readings do not change with the "
        "pattern. Check the light, the detector's range and the trigger."
    )


def _as_numbers(readings: ArrayLike) -> np.ndarray:
    try:
        values = np.asarray(readings)
    except ValueError as error:
        raise SpiliftError("The captures differ in length. Give them all the same.") from error
    if values.dtype.kind not in "fiu" or values.ndim not in (1, 2):
        raise SpiliftError(
            "Readings must be real numbers of shape (M,) or (B, M), "
            f"not {values.dtype} of shape {values.shape}."
        )
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)


def _model_path(source: PathLike) -> Path:
    path = Path(source)
    # One's own run, finished or not, wins over the bundled model that it was named after.
    if source in BUNDLED and not (path / RECIPE_FILE).is_file():
        return BUNDLED_FOLDER / f"{source}.onnx"
    if path.is_dir():
        if not (path / MODEL_FILE).is_file():
            raise SpiliftError(
                f"{path} holds no {MODEL_FILE}. If its training was interrupted, run the same "
                "train command again to finish it."
            )
        return path / MODEL_FILE
    if not path.is_file():
        raise SpiliftError(
            f"There is no model '{source}'. Give a run folder, an .onnx file, or one of: "
            f"{', '.join(BUNDLED)}."
        )
    return path


def load(source: PathLike, threads: int | None = None) -> Model:
    """Open a bundled model by name, a run folder or an .onnx file.

    `threads` limits the cores that prediction uses.
    """
    path = _model_path(source)
    damaged = f"{path} is damaged, or is no spilift model. Copy it again from its run folder."
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if path.stat().st_size > _MAX_MODEL_BYTES:
        raise SpiliftError(f"{path} is over 2 GiB, the limit of an ONNX file, and so is no model.")
    content = path.read_bytes()
    # A small network's layers are too short to share out, so its cores each take whole captures.
    is_small = len(content) < _SMALL_MODEL_BYTES
    options.intra_op_num_threads = 1 if is_small else threads or 0
    workers = (threads or os.cpu_count() or 1) if is_small else 1
    try:
        session = onnxruntime.InferenceSession(
            content, options, ["CPUExecutionProvider"], enable_fallback=False
        )
        metadata = session.get_modelmeta().custom_metadata_map
        version = int(metadata[VERSION_KEY])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise SpiliftError(damaged) from error
    if version > FORMAT_VERSION:
        raise SpiliftError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "spilift reads. Upgrade spilift."
        )
    if content[-SEAL_LENGTH:] != seal(content):
        raise SpiliftError(damaged)
    try:
        return Model(session, ModelCard.from_metadata(metadata), workers)
    except DAMAGED_RECORD as error:
        raise SpiliftError(damaged) from error
