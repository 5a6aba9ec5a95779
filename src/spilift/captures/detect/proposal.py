"""From a file's arrays to runs of readings, and the profile under which they decode."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spilift.captures.detect.channels import Signal
from spilift.captures.detect.detectors import select_detectors
from spilift.captures.detect.grids import detect_grid
from spilift.captures.detect.layouts import detect_layout
from spilift.captures.detect.repeats import MAX_FRAMES, detect_frames
from spilift.captures.detect.selection import select_signal
from spilift.captures.detect.timing import detect_edges, detect_period
from spilift.captures.formats import Contents, matching_names
from spilift.captures.likeness import clearest
from spilift.captures.patterns import (
    USUAL_SIZE,
    file_and_variable,
    may_be_pictures,
    pattern_variable,
    resolve_patterns,
)
from spilift.captures.profile import Profile, refuse_unused
from spilift.captures.traces import cut_trace
from spilift.errors import SpiliftError
from spilift.optics import FAMILIES, Acquisition

MAX_CAPTURES = 1_000_000
CAPTURES_SEEN = 5
"""A file's first captures, from which its layout and patterns are told."""
_SMALL = (16, 16)


@dataclass(frozen=True)
class Proposal:
    runs: list[np.ndarray]
    """Each capture's (frames,) or (C, frames) levels; or the one (H, W) table of a grid."""
    guessed: dict[str, Any]
    """The fields of the profile that were not stated, but for the choice of named patterns."""
    known: Acquisition | None = None
    """The stated patterns, all of them. A family stated without a size has a provisional one."""
    samples_per_frame: float | None = None


def propose(
    path: Path,
    contents: Contents,
    stated: Profile,
    expected: Acquisition | None,
    channels: int | None,
) -> Proposal:
    """Each step fills what the profile leaves open, or raises a question that names the option."""
    contents, guessed = _without_patterns(path, contents, stated)
    profile = replace(stated, **guessed)
    known = _stated_patterns(profile, expected)
    signal = _signal(contents, profile, known, channels)
    guessed |= signal.guessed
    profile = replace(stated, **guessed)
    if profile.layout == "grid":
        unused = ("column", "along", "synch", "edges", "settle", "frames", "dark")
        refuse_unused(profile, unused, "it is a grid of coefficients")
        guessed |= detect_grid(signal.rows, profile)
        if replace(stated, **guessed).patterns != "haar":
            refuse_unused(profile, ("levels",), "it is no Haar pyramid")
        return Proposal([signal.rows], guessed)
    refuse_unused(profile, ("levels",), "it is no table of coefficients")
    _check_capture_count(len(signal.rows))

    # Rows of one table are alike, so the first tells how all are cut.
    first = clearest(signal.rows[0])
    if signal.synch is not None:
        if profile.period not in (None, 1):
            refuse_unused(profile, ("period",), "the synch marks the frames")
        if profile.edges is None:
            guessed["edges"] = detect_edges(first, signal.synch)
    else:
        refuse_unused(profile, ("edges",), "there is no synch channel")
        if profile.period is None and (period := detect_period(first, profile, known)):
            guessed["period"] = period
    profile = replace(stated, **guessed)
    runs, oversampling = list(signal.rows), None
    if signal.synch is not None or profile.period not in (None, 1):
        runs = [run for row in signal.rows for run in cut_trace(row, signal.synch, profile)]
        oversampling = signal.rows.size / max(1, sum(run.size for run in runs))
    else:
        refuse_unused(profile, ("settle",), "each frame has one reading")

    frames = profile.frames
    if frames is None and len(runs) == 1:
        frames = detect_frames(clearest(runs[0]), profile, known, expected)
        guessed |= {"frames": frames} if frames else {}
    if frames is not None:
        _check_capture_count(sum(run.shape[-1] for run in runs) // frames)
        runs = [
            run[..., at : at + frames] for run in runs for at in range(0, run.shape[-1], frames)
        ]
    if (longest := max((run.shape[-1] for run in runs), default=0)) > MAX_FRAMES:
        raise SpiliftError(
            f"{longest:,} readings are more than one capture can hold. Give --period or --synch "
            "for an oversampled trace, or --frames for captures in a row."
        )
    if longest < 2:
        raise SpiliftError("It holds fewer than two usable readings. Check the recording.")
    if profile.layout is None:
        seen = [clearest(run) for run in runs[:CAPTURES_SEEN] if run.size]
        guessed["layout"] = detect_layout(seen, known)
    if replace(stated, **guessed).layout == "differences" and profile.dark:
        refuse_unused(profile, ("dark",), "differences hold no dark level")
    return Proposal(runs, guessed, known, oversampling)


def _signal(
    contents: Contents, profile: Profile, known: Acquisition | None, channels: int | None
) -> Signal:
    if (several := select_detectors(contents, profile, known, channels)) is not None:
        return several
    try:
        return select_signal(contents, profile, known)
    except SpiliftError as error:
        if channels in (None, 1):
            raise
        raise SpiliftError(
            f"The model reads {channels} detectors, and not exactly so many signals were found. "
            f"Name them with --detectors. Read as one detector's file: {error}"
        ) from error


def _check_capture_count(count: int) -> None:
    if count > MAX_CAPTURES:
        raise SpiliftError(f"It holds more than the limit of {MAX_CAPTURES:,} captures. Split it.")


def _stated_patterns(profile: Profile, expected: Acquisition | None) -> Acquisition | None:
    name, shape = profile.patterns, profile.shape
    if name is None:
        return None
    if name in FAMILIES:
        # The S-matrix of the usual size is too large to list, and only its kind matters yet.
        return resolve_patterns(name, shape or (_SMALL if name == "s-matrix" else USUAL_SIZE))
    known = resolve_patterns(name, shape or (expected.size if expected else None))
    if shape not in (None, known.size):
        raise SpiliftError(f"The pattern file holds {known}. Drop or correct --size.")
    return known


def _without_patterns(
    path: Path, contents: Contents, profile: Profile
) -> tuple[Contents, dict[str, Any]]:
    """The file's other arrays, if one of them is its patterns; and that guess, if it was one."""
    arrays, guessed = contents.arrays, {}
    if len(arrays) < 2 or profile.patterns in FAMILIES:
        name = _patterns_beside(arrays, profile) if len(arrays) > 1 else None
    elif profile.patterns is not None:
        file, variable = file_and_variable(profile.patterns)
        is_own = file.is_file() and file.samefile(path)
        name = pattern_variable(arrays, variable) if is_own else _patterns_beside(arrays, profile)
    elif (name := _patterns_beside(arrays, profile)) is not None:
        guessed["patterns"] = f"{path}:{name}"
    others = {key: values for key, values in arrays.items() if key != name}
    return replace(contents, arrays=others), guessed


def _patterns_beside(arrays: dict[str, np.ndarray], profile: Profile) -> str | None:
    """The one stack of two-level pictures that has a pattern for each reading of another array."""
    chosen = matching_names(arrays, profile.variable) if profile.variable else []
    lengths = {values.size for values in arrays.values() if np.squeeze(values).ndim == 1}
    found = [
        name
        for name, values in arrays.items()
        if name not in chosen
        and may_be_pictures(values)
        and lengths & {*values.shape, *(2 * side for side in values.shape)}
        and ((values == values.min()) | (values == values.max())).all()
    ]
    return found[0] if len(found) == 1 else None
