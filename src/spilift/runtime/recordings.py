"""Recorded DATA: a folder of a bench's own captures, each with the true mask of its scene."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spilift.captures import Capture, CaptureFile, Profile, open_captures
from spilift.captures.patterns import file_and_variable
from spilift.captures.reading import open_raw
from spilift.datasets import SPLITS
from spilift.datasets.entries import counting_order, files_below, name_below
from spilift.datasets.images import listing
from spilift.datasets.recorded import PROFILE_FILE, Labels, capture_places, read_labels
from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.sizes import Size

_NOT_CAPTURES = (".md", ".toml", ".ini", ".db", ".png", ".jpg", ".tdms_index")


@dataclass(frozen=True)
class Recorded:
    """One capture of a folder, not yet decoded."""

    name: str
    """Its file's path below captures/, without the suffix; then `_N` if the file holds several."""
    file: CaptureFile | SpiliftError
    index: int = 0

    def decode(self) -> Capture:
        """Raises what stands in the way of using it."""
        if isinstance(self.file, SpiliftError):
            raise self.file
        capture = self.file.at(self.index)
        if fatal := [problem.message for problem in capture.problems if problem.fatal]:
            raise SpiliftError(f"{self.file.label(self.index)}: {' '.join(fatal)}")
        return capture


@dataclass(frozen=True)
class Recordings:
    """The captures of a folder, and its `labels` in the same order."""

    captures: list[Recorded]
    labels: Labels
    profile: Profile
    names: dict[str | None, list[str]]
    """Of the captures in each of `capture_places`."""

    @classmethod
    def read(
        cls,
        root: Path,
        expected: Acquisition | None,
        size: Size,
        classes: Sequence[str] | None,
        split_seed: int,
        group: str | None = None,
        scored: str | None = None,
        channels: int = 1,
    ) -> Recordings:
        """`expected` and `channels` are as for `list_captures`, the rest as for `read_labels`."""

        def under(profile: Profile) -> Recordings:
            places = list_captures(root, profile, expected, channels=channels)
            captures = [capture for place in places.values() for capture in place]
            names = {split: [capture.name for capture in place] for split, place in places.items()}
            try:
                labels = read_labels(root, names, size, classes, split_seed, group, scored)
            except SpiliftError as error:
                # A file that cannot be opened may have held the captures that seem to be missing.
                unread = [str(one.file) for one in captures if isinstance(one.file, SpiliftError)]
                raise SpiliftError(" ".join([str(error), *unread[:1]])) from error
            return cls(captures, labels, profile, names)

        stated = bench_profile(root)
        try:
            return under(stated)
        except SpiliftError:
            # The number of masks tells which way the captures of a table run, unless it is square.
            found = []
            for along in () if stated.along else ("rows", "columns"):
                with suppress(SpiliftError):
                    found.append(under(replace(stated, along=along)))
            if len(found) != 1:
                raise
            return found[0]

    def positions(self, split: str) -> np.ndarray:
        """Of the captures in one of SPLITS, or in "all"."""
        wanted = SPLITS if split == "all" else (split,)
        return np.flatnonzero(np.isin(self.labels.splits, wanted))


def bench_profile(root: Path) -> Profile:
    """From the folder's bench.toml, or else from its only other profile."""
    found = [path for path in sorted(root.glob("[!.]*.toml")) if path.name != "classes.toml"]
    if root / PROFILE_FILE in found:
        return Profile.load(root / PROFILE_FILE)
    if len(found) > 1:
        raise SpiliftError(f"{root} holds {listing(found)}. Call the bench's one {PROFILE_FILE}.")
    return Profile.load(found[0]) if found else Profile()


def list_captures(
    root: Path,
    profile: Profile,
    expected: Acquisition | None,
    most_files: int | None = None,
    channels: int | None = 1,
) -> dict[str | None, list[Recorded]]:
    """By split, or under None. Without `expected` patterns, the readings are left as they are.

    `channels` is as for `open_captures`.
    """
    places = {}
    for split, source in capture_places(root).items():
        files = _files(source, profile)[:most_files]
        found = [one for path in files for one in _open(source, path, profile, expected, channels)]
        if not found:
            raise SpiliftError(f"{source} holds no captures. Put the bench's files there.")
        if all(isinstance(one.file, SpiliftError) for one in found):
            raise SpiliftError(f"{found[0].file} Bench options go in {root / PROFILE_FILE}.")
        places[split] = found
    return places


def _files(source: Path, profile: Profile) -> list[Path]:
    if source.is_file():
        return [source]
    files = [path for path in files_below(source) if path.suffix.lower() not in _NOT_CAPTURES]
    if profile.patterns is not None and len(files) > 1:
        patterns = file_and_variable(profile.patterns)[0].resolve()
        files = [path for path in files if path.resolve() != patterns]
    return sorted(files, key=lambda path: counting_order(path.as_posix()))


def _open(
    source: Path, path: Path, profile: Profile, expected: Acquisition | None, channels: int | None
) -> Iterator[Recorded]:
    name = name_below(source, path) if source.is_dir() else path.stem
    try:
        if expected is None:
            file = open_raw(path, profile)
        else:
            file = open_captures(path, profile, expected, channels)
    except SpiliftError as error:
        yield Recorded(name, error)
        return
    if len(file) == 1:
        yield Recorded(name, file)
        return
    digits = len(str(len(file) - 1))
    for index in range(len(file)):
        yield Recorded(f"{name}_{index:0{digits}}", file, index)
