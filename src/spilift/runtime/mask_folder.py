"""Many capture files to a folder of masks, and of whatever else was asked for."""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from spilift.captures import CaptureFile, Profile, open_captures
from spilift.errors import Refusal, SpiliftError
from spilift.files import Outputs, writing
from spilift.pictures import overlay, png_bytes
from spilift.runtime.mask_names import (
    KINDS,
    MASK,
    MASK_STACK,
    OVERLAY,
    PICTURE,
    PICTURE_STACK,
    PROBABILITIES,
    MaskNames,
)
from spilift.runtime.model import Model
from spilift.runtime.object_table import ObjectTable, forget_objects, object_table
from spilift.runtime.segmenting import Result, Segmentation, segment_captures
from spilift.runtime.tracks import Tracker

NO_MASK = 255
"""Fills the place of a refused capture in a stack of masks. No class has this id."""


@dataclass(frozen=True)
class Outcome:
    """What became of one capture in a batch: a saved mask, or an error."""

    file: str
    capture: str
    mask: str | None = None
    used: int | None = None
    notes: Sequence[str] = ()
    expected_iou: float | None = None
    error: str | None = None
    verdict: str | None = None
    """That of the model's judge, if it has one and was asked."""
    layer: int | None = None
    """Its place in `mask`, where that is a stack."""
    label: str | None = None
    """What the model calls the scene, unless it has no labels or its judge is in doubt."""
    label_probability: float | None = None


@dataclass(frozen=True)
class Wanted:
    """What to save besides the masks, and whether each file's captures go into one stack."""

    probabilities: bool = False
    picture: bool = False
    objects: bool = False
    stack: bool = False

    @cached_property
    def endings(self) -> list[str]:
        """Of the files for one capture, or one stack. The mask's is first."""
        endings = [MASK_STACK if self.stack else MASK]
        if self.probabilities:
            endings.append(PROBABILITIES)
        if self.picture:
            endings += [PICTURE_STACK] if self.stack else [PICTURE, OVERLAY]
        return endings


def segment_to_folder(
    model: Model,
    paths: Sequence[Path],
    folder: Path,
    profile: Profile,
    wanted: Wanted,
    outputs: Outputs,
    measurements: int | None = None,
    force: bool = False,
) -> Iterator[Outcome]:
    """Save each capture's mask. One that fails is reported, and the rest go on.

    What earlier runs made from the same captures is removed first, so that none of it can be
    taken for this run's.
    """
    if wanted.probabilities and model.card.calibration is None:
        raise SpiliftError("This model gives no probabilities. Train it again with this spilift.")
    if wanted.picture and not model.reads_any_patterns:
        raise SpiliftError(
            "Only a model of the default system gives a picture. Drop --picture, and use "
            "`spilift reconstruct`."
        )
    if wanted.objects and not model.classes:
        raise SpiliftError("This model gives pictures, and no masks. Drop --objects.")
    if folder.exists() and not folder.is_dir():
        raise SpiliftError(f"{folder} is a file. Give --out a folder for the masks.")
    model.check_rate(measurements)  # A bad count is refused before any file is read.
    with ExitStack() as whole_run:
        table = None
        if wanted.objects:
            table = whole_run.enter_context(
                object_table(folder, paths, model.classes, profile.pixel_size is not None, outputs)
            )
        forget_objects(folder, paths, outputs)
        names = MaskNames(folder, paths, wanted.endings, outputs)
        saver = _Saver(model, folder, wanted, outputs, table)
        for path in paths:
            try:
                file, claimed = _open(path, profile, model, names, wanted)
            except SpiliftError as error:
                yield Outcome(str(path), str(path), error=str(error))
                continue
            with ExitStack() as stacks:
                saver.begin(file, claimed, stacks)
                # Saved here, so that the model's thread can go on to the next captures.
                for index, result in segment_captures(model, file, _numbered, measurements, force):
                    yield saver.save(index, result)


def _numbered(index: int, result: Result) -> tuple[int, Result]:
    return index, result


def _open(
    path: Path, profile: Profile, model: Model, names: MaskNames, wanted: Wanted
) -> tuple[CaptureFile, list[str]]:
    """The file and the names for its outputs, with the way clear for them."""
    try:
        file = open_captures(path, profile, model.acquisition, model.channels)
        if wanted.objects and file.profile.pixel_size is not None and not file.knows_size:
            raise SpiliftError(
                f"{path}: Millimetres need the number of pixels a side of the patterns, which the "
                "file does not say. Give --size, or drop --pixel-size."
            )
    except SpiliftError as refusal:
        names.claim(path.stem, 1)
        if path.is_file():  # A mistyped name costs no mask.
            try:
                names.clear(path.stem, [])
            except SpiliftError as kept:
                raise SpiliftError(f"{refusal} Also, {kept}") from refusal
        raise
    claimed = names.claim(path.stem, 1 if wanted.stack else len(file))
    names.clear(path.stem, claimed)
    return file, claimed


class _Saver:
    """Saves the results of one capture file after another, each in the order of its captures."""

    def __init__(
        self,
        model: Model,
        folder: Path,
        wanted: Wanted,
        outputs: Outputs,
        table: ObjectTable | None,
    ) -> None:
        self._model, self._folder, self._wanted = model, folder, wanted
        self._outputs, self._table, self._tracker = outputs, table, Tracker()

    def begin(self, file: CaptureFile, names: Sequence[str], exits: ExitStack) -> None:
        """Stacks are complete once `exits` closes."""
        self._file, self._names, self._exits = file, names, exits
        self._stacks: dict[str, _Stack] = {}
        self._tracker = Tracker(first_id=self._tracker.next_id)
        self._pixel_mm: float | None = None

    def save(self, index: int, result: Result) -> Outcome:
        file, label = str(self._file.path), self._file.label(index)
        if isinstance(result, SpiliftError):
            verdict = result.verdict if isinstance(result, Refusal) else None
            return Outcome(file, label, error=str(result), verdict=verdict)
        layer = index if self._wanted.stack else None
        name = self._names[0 if self._wanted.stack else index]
        paths = [self._folder / (name + ending) for ending in self._wanted.endings]
        for path, ending in zip(paths, self._wanted.endings, strict=True):
            self._save(path, ending, layer, _array(ending, result))
        if self._table is not None:
            found = result.prediction.objects
            objects = self._tracker.update(found, index)
            self._table.add(
                self._file.path, label, index, objects, self._mask_pixel_mm(index, result.mask)
            )
        return Outcome(
            file,
            label,
            str(paths[0]),
            result.used,
            result.notes,
            result.expected_iou,
            verdict=result.prediction.verdict,
            layer=layer,
            label=result.prediction.label,
            label_probability=result.prediction.label_probability,
        )

    def _save(self, path: Path, ending: str, layer: int | None, array: np.ndarray) -> None:
        kind, source = KINDS[ending], self._file.path.stem
        if layer is None:
            self._outputs.write(path, kind, _encoded(ending, array), source, durable=False)
            return
        if ending not in self._stacks:
            scratch = self._exits.enter_context(self._outputs.replacing(path, kind, source))
            file = self._exits.enter_context(scratch.open("wb"))
            self._stacks[ending] = _Stack(file, len(self._file), array)
            self._exits.push(self._stacks[ending].finish)
        with writing(path):
            self._stacks[ending].put(layer, array)

    def _mask_pixel_mm(self, index: int, mask: np.ndarray) -> float | None:
        """The profile gives the size of the capture's pixels, which may be coarser."""
        stated = self._file.profile.pixel_size
        if stated is not None and self._pixel_mm is None:
            shown = self._file.at(index).acquisition or self._model.acquisition
            self._pixel_mm = stated * max(shown.size) / max(mask.shape)
        return self._pixel_mm


def _array(ending: str, result: Segmentation) -> np.ndarray:
    if ending == PROBABILITIES:
        return np.asarray(result.prediction.probabilities)
    if ending in (PICTURE, PICTURE_STACK):
        return np.asarray(result.prediction.picture)
    if ending == OVERLAY:
        return overlay(np.asarray(result.prediction.picture), result.mask)
    return result.mask


def _encoded(ending: str, array: np.ndarray) -> bytes:
    if ending.endswith(".png"):
        return png_bytes(array)
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


class _Stack:
    """An .npy file of `layers` arrays `like` this one, written in order and never held whole."""

    def __init__(self, file: BinaryIO, layers: int, like: np.ndarray) -> None:
        self._file, self._layers, self._written = file, layers, 0
        self._blank = np.full_like(like, NO_MASK if like.dtype == np.uint8 else np.nan).tobytes()
        header = {"descr": like.dtype.str, "fortran_order": False, "shape": (layers, *like.shape)}
        np.lib.format.write_array_header_1_0(file, header)

    def put(self, layer: int, array: np.ndarray) -> None:
        self._skip_to(layer)
        self._file.write(array.tobytes())
        self._written += 1

    def finish(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self._skip_to(self._layers)

    def _skip_to(self, layer: int) -> None:
        for _ in range(self._written, layer):
            self._file.write(self._blank)
        self._written = layer
