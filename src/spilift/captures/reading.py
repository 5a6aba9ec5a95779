"""Opening a capture file: format, signal, frames, measurements and patterns, in that order."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.formats import read_contents
from spilift.captures.formats.contents import RECORDING_KEY
from spilift.captures.measurements import to_measurements
from spilift.captures.patterns import resolve_patterns
from spilift.captures.profile import Profile
from spilift.captures.selection import select_signal
from spilift.captures.traces import cut_trace
from spilift.captures.writing import CAPTURE_VERSION, Recording
from spilift.errors import DAMAGED_RECORD, SpiliftError
from spilift.files import PathLike
from spilift.optics import FIXED_ORDERS, Acquisition
from spilift.optics.acquisition import SIDES
from spilift.optics.hadamard import rows_of

MAX_CAPTURES = 1_000_000
MAX_FRAMES = 2 * SIDES[-1] ** 2
_DEFAULT_SIDE = 128


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name before any message. Faulty data may overflow; the checks judge that."""
    try:
        with np.errstate(all="ignore"):
            yield
    except SpiliftError as error:
        raise SpiliftError(f"{source}: {error}") from error


@dataclass(frozen=True)
class CaptureFile:
    """The captures in one file. Each is worked out when asked for, and can fail alone."""

    path: Path
    profile: Profile
    runs: list[np.ndarray]
    layout: str | None
    carried: Acquisition | None
    samples_per_frame: float | None
    expected: Acquisition | None

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Capture]:
        return map(self.at, range(len(self)))

    @property
    def knows_patterns(self) -> bool:
        """Whether the file itself, and not a user's word, says what its patterns are."""
        return self.carried is not None or self.layout == "grid"

    def label(self, index: int) -> str:
        return f"{self.path}" if len(self) == 1 else f"{self.path}, capture {index}"

    def at(self, index: int) -> Capture:
        if not 0 <= index < len(self):
            raise SpiliftError(f"{self.path} holds {len(self)} captures, from 0; not {index}.")
        readings = self.runs[index]
        with naming(self.label(index)):
            if self.layout == "grid":
                return _from_grid(np.asarray(readings, np.float64))
            if len(readings) > MAX_FRAMES:
                raise SpiliftError(
                    f"{len(readings):,} readings are more than one capture can hold. Give --period "
                    "or --synch for an oversampled trace, or --frames for captures in a row."
                )
            capture = to_measurements(readings, self.layout, self.profile, self._hint())
            return replace(capture, acquisition=self._acquisition(len(capture.values)))

    def _hint(self) -> Acquisition | None:
        name, size = self.profile.patterns, self.profile.size
        if self.carried is not None:
            return self.carried
        return self.expected if name is None else resolve_patterns(name, size or self._usual_side)

    @property
    def _usual_side(self) -> int:
        return self.expected.side if self.expected else _DEFAULT_SIDE

    def _acquisition(self, count: int) -> Acquisition | None:
        known, name, size = self.carried, self.profile.patterns, self.profile.size
        if name is not None:
            whole_basis = next((side for side in SIDES if side**2 == count), None)
            # 1,024 readings are as often a prefix at a larger size as the whole 32x32 basis.
            implied = whole_basis if name in FIXED_ORDERS and count > 1024 else None
            side = size or (known and known.side) or implied or self._usual_side
            stated = resolve_patterns(name, side)
            if known is not None and known != stated.take(slice(known.measurements)):
                raise SpiliftError(f"It says that it holds {known}, not {name}. Drop --patterns.")
            known = known or stated
        if known is not None and count > known.measurements:
            raise SpiliftError(
                f"It holds {count} measurements, more than the {known}. Check --size and --layout."
            )
        return known and known.first(count)


def open_captures(
    path: PathLike, profile: Profile | None = None, expected: Acquisition | None = None
) -> CaptureFile:
    """`expected`, a model's acquisition, helps to part captures that follow one another."""
    path, profile = Path(path), profile or Profile()
    with naming(path):
        contents = read_contents(path, profile.decimal, profile.dtype, profile.channels)
        carried, recording = _carried(contents.record)
        layout: str | None = profile.layout
        oversampling = None
        if carried is not None:
            readings = contents.arrays.get("readings", np.empty(0))
            length, layout = carried.measurements, "exact"
            if recording is not None:
                length, layout = recording.frames, recording.layout
                profile = replace(replace(recording.profile, patterns=None), **profile.stated())
            if not readings.size or readings.size % length:
                raise SpiliftError(
                    f"It should hold {carried}, but is cut or edited. Save it again."
                )
            runs = list(readings.reshape(-1, length))
        elif (signal := select_signal(contents, profile)).layout == "grid":
            runs, layout = [signal.rows], "grid"
        else:
            _check_capture_count(len(signal.rows))
            layout, runs = layout or signal.layout, list(signal.rows)
            stated = profile.period is not None or signal.synch is not None
            # Rows of one table are alike, so the first tells whether they are traces.
            cuts = (cut_trace(row, signal.synch, profile) for row in signal.rows)
            first = next(cuts)
            if stated or len(first[0]) < len(runs[0]):
                runs = first + [run for cut in cuts for run in cut]
                oversampling = signal.rows.size / max(1, sum(map(len, runs)))
            if len(runs) == 1 or profile.frames:
                runs = [part for run in runs for part in _repeats(run, profile.frames, expected)]
        return CaptureFile(path, profile, runs, layout, carried, oversampling, expected)


def read_capture(path: PathLike, profile: Profile | None = None, index: int = 0) -> Capture:
    """One capture of a file; by default its first."""
    return open_captures(path, profile).at(index)


def _check_capture_count(count: int) -> None:
    if count > MAX_CAPTURES:
        raise SpiliftError(f"It holds more than the limit of {MAX_CAPTURES:,} captures. Split it.")


def _carried(record: str | None) -> tuple[Acquisition | None, Recording | None]:
    if record is None:
        return None, None
    try:
        stored = json.loads(record)
        if stored["format_version"] <= CAPTURE_VERSION:
            raw = stored.get(RECORDING_KEY)
            recording = raw and Recording(**raw | {"profile": Profile(**raw["profile"])})
            return Acquisition.from_record(stored["acquisition"]), recording
    except DAMAGED_RECORD as error:
        raise SpiliftError("The record of its patterns is damaged. Save it again.") from error
    raise SpiliftError("It was written by a newer spilift. Upgrade to read it.")


def _repeats(run: np.ndarray, frames: int | None, expected: Acquisition | None) -> list[np.ndarray]:
    """Part captures in a row: at a given length, or where the all-on frame recurs."""
    lengths = [2 * expected.measurements, expected.measurements] if expected else []
    if len(run) > MAX_FRAMES:
        lengths += [2**power for power in range(5, 20)]

    def recurs(length: int) -> bool:
        if len(run) <= length or len(run) % length:
            return False
        parts = run[: 64 * length].reshape(-1, length).astype(np.float64)
        heights = parts - np.median(parts, axis=1, keepdims=True)
        tallest = np.abs(heights).max(axis=1)
        return bool(np.all(heights[:, 0] > 0.8 * tallest) and tallest.min() > 0.25 * tallest[0])

    frames = frames or next(filter(recurs, sorted(lengths)), len(run) or 1)
    _check_capture_count(len(run) // frames)
    return [run[start : start + frames] for start in range(0, len(run), frames)] or [run]


def _from_grid(grid: np.ndarray) -> Capture:
    """Coefficients by 2-D sequency, with zeros where nothing was measured."""
    if not np.isfinite(grid).all():
        raise SpiliftError(
            "The grid holds NaN or infinite values. Put 0 where nothing was measured."
        )
    measured = grid != 0
    enclosed = np.logical_or.accumulate(np.logical_or.accumulate(measured[::-1, ::-1]), axis=1)
    # A few zeros amid the measured block are true readings; many are a random sampling.
    if measured.sum() > 0.9 * enclosed.sum():
        measured = enclosed[::-1, ::-1]
    if measured.sum() < 2:
        raise SpiliftError("The grid is empty. Check the recording.")
    ky, kx = np.nonzero(measured)
    outwards = np.argsort(ky**2 + kx**2, kind="stable")
    ky, kx = ky[outwards], kx[outwards]
    values, problems = grid[ky, kx], list[Problem]()
    if -grid[0, 0] >= np.abs(values).max():
        values = -values
        problems.append(Problem("swapped", "The grid is negated. The sign was corrected."))
    acquisition = Acquisition.from_rows(rows_of(ky, kx, len(grid)), len(grid), "grid")
    present = np.ones(len(values), bool)
    return Capture(values, present, "grid", values, acquisition, problems=tuple(problems))
