"""Captures that carry their acquisition, and that other programs still read as plain arrays."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from spilift.captures.formats.contents import RECORD_NAME, RECORDING_KEY
from spilift.captures.formats.text import RECORD_PREFIX
from spilift.captures.migrations import CAPTURE_VERSION
from spilift.captures.profile import Profile
from spilift.errors import SpiliftError
from spilift.files import BLANK_SEAL, Outputs, PathLike
from spilift.optics import Acquisition
from spilift.optics.channels import MOST_CHANNELS

SIMULATION = "simulation"


@dataclass(frozen=True)
class Recording:
    """Says that a file holds a detector's own levels, and how to correct them."""

    layout: str
    frames: int
    profile: Profile


def capture_record(
    acquisition: Acquisition,
    recording: Recording | None = None,
    sealed: bool = False,
    channels: int = 1,
) -> str:
    """`sealed` leaves room for the seal, for which a text file has no other place."""
    record: dict[str, object] = {"format_version": CAPTURE_VERSION}
    if sealed:
        record["seal"] = BLANK_SEAL
    if channels > 1:
        record["channels"] = channels
    if recording is not None:
        record[RECORDING_KEY] = asdict(recording)
    return json.dumps(record | {"acquisition": acquisition.to_record()})


def _npy(file: BinaryIO, readings: np.ndarray, record: str) -> None:
    np.save(file, readings)
    np.save(file, record)


def _npz(file: BinaryIO, readings: np.ndarray, record: str) -> None:
    np.savez(file, allow_pickle=False, **{"readings": readings, RECORD_NAME: np.asarray(record)})


def _mat(file: BinaryIO, readings: np.ndarray, record: str) -> None:
    from scipy.io import savemat

    savemat(file, {"readings": readings, RECORD_NAME: record})


def _text(file: BinaryIO, readings: np.ndarray, record: str, delimiter: str = " ") -> None:
    lines = readings.reshape(-1, readings.shape[-1]) if readings.ndim == 3 else readings
    np.savetxt(file, lines, "%.8e", delimiter, header=record, comments=RECORD_PREFIX)


def _csv(file: BinaryIO, readings: np.ndarray, record: str) -> None:
    _text(file, readings, record, ",")


_WRITERS = {".npy": _npy, ".npz": _npz, ".mat": _mat, ".txt": _text, ".csv": _csv}


def save_capture(
    path: PathLike,
    readings: ArrayLike,
    acquisition: Acquisition,
    *,
    overwrite: bool = False,
    channels: int | None = None,
) -> None:
    """Write (M,) or (B, M) readings, one for each pattern, in the format of the path's suffix.

    (B, C, M) readings are those of C detectors, and so are (C, M) ones with `channels`.
    A file that this function did not write, or that has changed since, needs `overwrite`.

        save_capture("disc.csv", model.acquisition.measure(scene), model.acquisition)
    """
    write_capture(Path(path), readings, acquisition, Outputs(overwrite), "capture", channels)


def write_capture(
    path: Path,
    readings: ArrayLike,
    acquisition: Acquisition,
    outputs: Outputs,
    kind: str,
    channels: int | None = None,
) -> None:
    """Simulations are a `kind` apart, so that they never replace a lab's own saved readings."""
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise SpiliftError(f"Cannot write {path}. End its name in one of: {', '.join(_WRITERS)}.")
    values = _checked(readings, acquisition)
    channels = channels or (values.shape[1] if values.ndim == 3 else 1)
    has_axis = channels > 1 or values.ndim == 3
    if has_axis and (values.shape[-2:-1] != (channels,) or channels > MOST_CHANNELS):
        raise SpiliftError(
            f"Readings of shape {values.shape} are not those of {channels} detectors. Give "
            f"(captures, detectors, {acquisition.measurements}), with at most {MOST_CHANNELS}."
        )
    record = capture_record(acquisition, sealed=write in (_text, _csv), channels=channels)
    with outputs.replacing(path, kind) as scratch, scratch.open("wb") as file:
        write(file, values, record)


def _checked(readings: ArrayLike, acquisition: Acquisition) -> np.ndarray:
    count = acquisition.measurements
    remedy = f"Give real numbers of shape ({count},) or (captures, {count})."
    try:
        values = np.asarray(readings)
    except ValueError as error:
        raise SpiliftError(f"The captures differ in length. {remedy}") from error
    if values.dtype.kind not in "fiu":
        raise SpiliftError(f"Readings of type {values.dtype} cannot be saved. {remedy}")
    if values.ndim not in (1, 2, 3) or values.shape[-1] != count or not values.size:
        raise SpiliftError(f"Readings of shape {values.shape} do not fit {acquisition}. {remedy}")
    return values
