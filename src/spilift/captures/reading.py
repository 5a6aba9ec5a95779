"""Opening a capture file: detect what its profile leaves open, then decode each capture."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spilift.captures.capture import Capture, Problem
from spilift.captures.decode.grids import from_grid
from spilift.captures.detect.choice import Choice, choose_patterns, choose_size
from spilift.captures.detect.detectors import confirmed
from spilift.captures.detect.proposal import CAPTURES_SEEN, propose
from spilift.captures.formats import Contents, read_contents
from spilift.captures.formats.contents import RECORDING_KEY
from spilift.captures.measurements import as_shown, to_measurements
from spilift.captures.migrations import NewerFormat, current_capture
from spilift.captures.patterns import has_own_size, resolve_patterns
from spilift.captures.profile import Profile, refuse_unused
from spilift.captures.writing import Recording
from spilift.errors import DAMAGED_RECORD, SpiliftError
from spilift.files import PathLike
from spilift.optics import FAMILIES, Acquisition
from spilift.optics.channels import MOST_CHANNELS, channel_shape, detectors_text
from spilift.optics.sizes import size_text
from spilift.optics.unknown import are_unknown

_ABOUT_A_LAB_FILE = ("column", "along", "synch", "edges", "period", "settle", "levels")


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
    """The captures in one file. Each is decoded when asked for, and can fail alone."""

    path: Path
    profile: Profile
    """What the user stated, over what a recording stores."""
    runs: list[np.ndarray]
    layout: str
    carried: Acquisition | None
    expected: Acquisition | None
    samples_per_frame: float | None = None
    known: Acquisition | None = None
    """The patterns that are carried, stated or saved beside the readings."""
    detected: dict[str, Any] = field(default_factory=dict)
    """The fields of the profile that the file's shape and readings told."""
    chooses_patterns: bool = False
    """Whether patterns that are not known are guessed, or asked for."""

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Capture]:
        return map(self.at, range(len(self)))

    @property
    def channels(self) -> int:
        """How many detectors gave each capture."""
        return 1 if self.layout == "grid" or self.runs[0].ndim == 1 else len(self.runs[0])

    @property
    def knows_patterns(self) -> bool:
        """Whether the file itself, and not a user's word, says what its patterns are."""
        return self.carried is not None or self.layout == "grid" or "patterns" in self.detected

    @property
    def knows_size(self) -> bool:
        """Whether the size is stated, or is that of patterns which exist at no other."""
        if self.profile.size is not None or self.knows_patterns:
            return True
        if self.profile.patterns is not None:
            return has_own_size(self.profile.patterns)
        chosen = self.choice.acquisition
        return chosen is not None and chosen.rows is None and chosen.order not in FAMILIES

    def label(self, index: int) -> str:
        return f"{self.path}" if len(self) == 1 else f"{self.path}, capture {index}"

    @cached_property
    def choice(self) -> Choice:
        """The patterns of the file's captures, as told from its first few."""
        name = self.profile.patterns
        lacks_size = name in FAMILIES and self.profile.size is None and self.carried is None
        if self.layout == "grid" or (self.known is not None and not lacks_size):
            return Choice(self.known)
        if name is None and not self.chooses_patterns:
            return Choice(None)
        with naming(self.path):
            if not (captures := self._first_sound_captures()):
                return Choice(self.known or self.expected)
            if name is not None:
                return choose_size(captures, name, self.expected)
            return choose_patterns(captures, self.expected, self.profile.shape)

    @cached_property
    def guessed(self) -> Profile:
        """The options that were guessed. Stating them gives the same captures, without a guess."""
        found, chosen = dict(self.detected), self.choice.acquisition
        if chosen is not None and self.choice.question is None and chosen.order in FAMILIES:
            if self.known is None:
                found["patterns"] = chosen.order
            is_named = self.profile.patterns in (None, *FAMILIES)
            if is_named and self.profile.size is None and not self.knows_patterns:
                found["size"] = size_text(chosen.size)
        return Profile(**found)

    def at(self, index: int) -> Capture:
        if not 0 <= index < len(self):
            raise SpiliftError(f"{self.path} holds {len(self)} captures, from 0; not {index}.")
        shown, notes = self.choice.acquisition, self._notes
        with naming(self.label(index)):
            capture = self._decode(index, self.known)
            if shown is not None:
                capture = replace(capture, acquisition=self._first_of(shown, capture))
        return replace(capture, problems=capture.problems + notes)

    def _decode(self, index: int, patterns: Acquisition | None) -> Capture:
        if self.layout == "grid":
            whole = replace(self.profile, **self.detected)
            return from_grid(self.runs[index], whole.patterns or "sequency", whole.levels or 0)
        capture = to_measurements(self.runs[index], self.layout, self.profile, patterns)
        if self.carried is None:
            return capture
        # Phase steps give whole frequencies, of which the last may be wanted only in part.
        count = self.carried.measurements
        return replace(capture, values=capture.values[..., :count], present=capture.present[:count])

    def _first_sound_captures(self) -> list[Capture]:
        captures: list[Capture] = []
        for index in range(min(len(self), 4 * CAPTURES_SEEN)):
            try:
                capture = self._decode(index, self.known).clearest
            except SpiliftError:
                continue  # It fails again, under its own number, when it is asked for.
            is_sound = not any(problem.fatal for problem in capture.problems)
            if is_sound and (not captures or len(capture.values) == len(captures[0].values)):
                captures.append(capture)
            if len(captures) == CAPTURES_SEEN:
                break
        return captures

    def _first_of(self, shown: Acquisition, capture: Capture) -> Acquisition | None:
        count = len(capture.present)
        if count > shown.measurements:
            if self.known is None:
                return None
            raise SpiliftError(
                f"It holds {count} measurements, more than the {shown}. Check --size and "
                "--layout, or give --frames for captures in a row."
            )
        if self.choice.question is not None:
            return shown.first(count)
        return as_shown(shown.first(count), self.layout)

    @cached_property
    def _notes(self) -> tuple[Problem, ...]:
        guesses = [self.guessed.options()] if self.guessed.stated() else []
        if self.choice.is_own and self.guessed.patterns is None and self.choice.question is None:
            guesses.append("the model's own patterns")
        notes = [self.choice.question] if self.choice.question else []
        if guesses:
            notes.append(Problem("guess", f"Guessed: {', and '.join(guesses)}."))
        return tuple(notes)


def open_captures(
    path: PathLike,
    profile: Profile | None = None,
    expected: Acquisition | None = None,
    channels: int | None = None,
) -> CaptureFile:
    """All the captures in a file, as in `for capture in open_captures("run.csv"): ...`.

    With `expected`, a model's acquisition, patterns that are neither carried nor stated are chosen
    too. Each capture's `problems` then end with what was guessed, or with a question. With a
    model's `channels`, so many detectors are looked for, and a file of any other number is refused.
    """
    path, profile = Path(path), profile or Profile()
    if expected is not None and are_unknown(expected):
        return open_raw(path, profile, expected)
    file = _open(path, profile, expected, channels)
    with naming(path):
        check_detectors(file.channels, channels or file.channels)
    return file


def check_detectors(held: int, wanted: int) -> None:
    """Refuse the readings of more or fewer detectors than a model reads."""
    if held == wanted:
        return
    remedy = "Use a model that was trained for them: see `spilift train --colour`."
    if held == 1:
        remedy = f"If it holds {wanted}, say so with --detectors; or use a grey model."
    raise SpiliftError(
        f"It holds the readings of {detectors_text(held)}, and the model reads "
        f"{detectors_text(wanted)}. {remedy}"
    )


def _open(
    path: Path, profile: Profile, expected: Acquisition | None, channels: int | None
) -> CaptureFile:
    with naming(path):
        if profile.dtype is None:
            refuse_unused(profile, ("channels",), "it is for raw binary, which needs --dtype")
        contents = read_contents(path, profile.decimal, profile.dtype, profile.channels)
        if contents.record is not None:
            return _open_own(path, contents, profile, expected, channels)
        found = propose(path, contents, profile, expected, channels)
    return CaptureFile(
        path,
        profile,
        found.runs,
        profile.layout or found.guessed["layout"],
        carried=None,
        expected=expected,
        samples_per_frame=found.samples_per_frame,
        known=found.known,
        detected=found.guessed,
        chooses_patterns=expected is not None,
    )


def open_raw(path: Path, profile: Profile, unknown: Acquisition | None = None) -> CaptureFile:
    """A file's captures as one level for each frame, since every correction assumes patterns.

    `unknown` stands for the patterns of the model that is to read them, and so tells their length.
    """
    profile = replace(profile, patterns=None, size=None, transpose=None, flip=None, turn=None)
    plain = replace(profile, layout=profile.layout or "differences")
    # Recordings, and pairs in two columns, say themselves how they are laid out.
    ways, failures = [plain, profile], []
    if unknown is not None and profile.along is None:
        ways += [replace(plain, along="rows"), replace(plain, along="columns")]
    for way in ways:
        try:
            runs = open_captures(path, way, channels=1).runs
        except SpiliftError as error:
            failures.append(str(error))
            continue
        if unknown is None or len(runs[0]) == unknown.measurements:
            return CaptureFile(path, profile, runs, "exact", None, unknown, known=unknown)
        failures.append(
            f"{path}: It holds {len(runs[0])} readings, but this model of unknown patterns takes "
            f"{unknown.measurements}. Give --frames for captures in a row."
        )
    raise SpiliftError(failures[0])


def read_capture(path: PathLike, profile: Profile | None = None, index: int = 0) -> Capture:
    """One capture of a file, by default its first: `read_capture("run.csv").values` is (M,)."""
    return open_captures(path, profile).at(index)


def _open_own(
    path: Path, contents: Contents, given: Profile, expected: Acquisition | None, wanted: int | None
) -> CaptureFile:
    """A file from `save_capture` or a recording, which says all about itself."""
    carried, recording, channels = _record_of(contents)
    length, layout, stored = carried.measurements, "exact", Profile()
    if recording is not None:
        length, layout = recording.frames, recording.layout
        stored = replace(recording.profile, patterns=None, size=None)
    readings = contents.arrays.get("readings", np.empty(0))
    if not readings.size or readings.size % (channels * length):
        raise SpiliftError(f"It should hold {carried}, but is cut or edited. Save it again.")

    # A bench's own profile may be given again for its recordings.
    holds = stored.stated() | {"frames": length, "layout": layout, "variable": "readings"}
    if layout == "exact":
        holds["layout"] = "differences"
    news = Profile(**{k: v for k, v in given.stated().items() if holds.get(k) != v})
    unused: tuple[str, ...] = (*_ABOUT_A_LAB_FILE, "variable", "frames", "layout")
    if given.detector_names:
        unused += ("detectors",)
    if layout == "exact" and given.dark:
        unused += ("dark",)
    refuse_unused(news, unused, "spilift wrote this file, and it says how it is laid out")
    if given.shape not in (None, carried.size):
        raise SpiliftError(f"It says that it holds {carried}. Drop --patterns and --size.")
    if given.patterns is not None:
        stated = resolve_patterns(given.patterns, carried.size)
        if carried != stated.take(slice(carried.measurements)):
            raise SpiliftError(
                f"It says that it holds {carried}, not {given.patterns}. Drop --patterns."
            )
    rows, detected = readings.reshape(-1, length), {}
    # (C, M) readings that were saved without their `channels` lie there as C captures.
    count = given.detector_count
    if channels == 1 and count and not given.detector_names and not len(rows) % count:
        channels = count
    elif channels == 1 and not count and 1 < len(rows) == wanted:
        channels, detected = len(rows), confirmed(rows, given)
    if count not in (None, channels):
        raise SpiliftError(f"It says that it holds {detectors_text(channels)}. Drop --detectors.")
    runs, profile = (
        list(rows.reshape(-1, *channel_shape(channels), length)),
        stored.overridden_by(given),
    )
    return CaptureFile(
        path, profile, runs, layout, carried, expected, known=carried, detected=detected
    )


def _record_of(contents: Contents) -> tuple[Acquisition, Recording | None, int]:
    try:
        stored = current_capture(json.loads(contents.record or ""))
        raw = stored.get(RECORDING_KEY)
        recording = raw and Recording(**raw | {"profile": Profile(**raw["profile"])})
        if (channels := stored.get("channels", 1)) not in range(1, MOST_CHANNELS + 1):
            raise ValueError(channels)
        return Acquisition.from_record(stored["acquisition"]), recording, int(channels)
    except NewerFormat:
        raise
    except DAMAGED_RECORD as error:
        raise SpiliftError("The record of its patterns is damaged. Save it again.") from error
