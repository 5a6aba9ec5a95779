"""Captures that carry their acquisition, and that other programs still read as plain arrays."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from spilift.captures.formats.contents import RECORD_NAME, RECORDING_KEY
from spilift.captures.formats.text import RECORD_PREFIX
from spilift.captures.profile import Profile
from spilift.errors import SpiliftError
from spilift.files import PathLike, atomic
from spilift.optics import Acquisition

CAPTURE_VERSION = 2


@dataclass(frozen=True)
class Recording:
    """Says that a file holds a detector's own levels, and how to correct them."""

    layout: str
    frames: int
    profile: Profile


def capture_record(acquisition: Acquisition, recording: Recording | None = None) -> str:
    raw = {} if recording is None else {RECORDING_KEY: asdict(recording)}
    return json.dumps(
        {"format_version": CAPTURE_VERSION, **raw, "acquisition": acquisition.to_record()}
    )


def _npy(file: BinaryIO, readings: np.ndarray, record: str) -> None:
    np.save(file, readings)
    np.save(file, record)


def _npz(file: BinaryIO, readings: np.ndarray, record: str) -> None:
    np.savez(file, allow_pickle=False, **{"readings": readings, RECORD_NAME: np.asarray(record)})


def _mat(file: BinaryIO, readings: np.ndarray, record: str) -> None:
    from scipy.io import savemat

    savemat(file, {"readings": readings, RECORD_NAME: record})


def _text(file: BinaryIO, readings: np.ndarray, record: str, delimiter: str = " ") -> None:
    np.savetxt(file, readings, "%.8e", delimiter, header=record, comments=RECORD_PREFIX)


def _csv(file: BinaryIO, readings: np.ndarray, record: str) -> None:
    _text(file, readings, record, ",")


_WRITERS = {".npy": _npy, ".npz": _npz, ".mat": _mat, ".txt": _text, ".csv": _csv}


def save_capture(path: PathLike, readings: np.ndarray, acquisition: Acquisition) -> None:
    """Write (M,) or (B, M) pair differences in the format of the path's suffix."""
    path = Path(path)
    if path.suffix.lower() not in _WRITERS:
        raise SpiliftError(f"Cannot write {path}. End its name in one of: {', '.join(_WRITERS)}.")
    if readings.ndim not in (1, 2) or readings.shape[-1] != acquisition.measurements:
        raise SpiliftError(f"Readings of shape {readings.shape} do not fit {acquisition}.")
    record = capture_record(acquisition)
    with atomic(path) as scratch, scratch.open("wb") as file:
        _WRITERS[path.suffix.lower()](file, readings, record)
