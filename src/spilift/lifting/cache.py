"""Lifts that are kept: the last few in memory, and those that were slow to prepare on disk."""

import time
import zipfile
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from spilift import __version__
from spilift.errors import SpiliftError
from spilift.files import atomic, cache_folder
from spilift.lifting.factors import Factors, factorise
from spilift.lifting.lift import Lift, join_channels, lifted_length, noise_limit
from spilift.lifting.prior import Prior
from spilift.optics import Acquisition
from spilift.optics.encodings import Encoding

_WORTH_KEEPING_SECONDS = 0.2
_MOST_BYTES = 2**29
_MOSTLY_PRESENT = 0.8
"""With fewer gaps they are filled, which is quicker than preparing a lift without them."""
_AT_ONCE = 128


def lift_any(
    prior: Prior,
    acquisition: Acquisition,
    readings: np.ndarray,
    grid: int,
    noise: np.ndarray | None = None,
) -> np.ndarray:
    """Lift (B, M) or (B, C, M) float32 readings of which any may be missing, and so 0.

    `noise` is the (B,) or (B, C) standard deviations, where those were measured.
    """
    if readings.ndim == 3:
        rows_of_channels = readings.reshape(-1, readings.shape[2])
        noise = None if noise is None else noise.ravel()
        each = lift_any(prior, acquisition, rows_of_channels, grid, noise)
        return join_channels(each, readings.shape[1])
    lifted, groups = np.empty((len(readings), lifted_length(grid)), np.float32), defaultdict(list)
    for row, present in enumerate(readings != 0):
        groups[(present | ~acquisition.is_ac).tobytes()].append(row)
    for key, rows in groups.items():
        present = np.frombuffer(key, bool)
        kept = np.arange(len(present) - present[::-1].argmax())
        if present[kept].mean() < _MOSTLY_PRESENT:
            kept = np.flatnonzero(present)
        shown = acquisition if len(kept) == len(present) else acquisition.take(kept)
        lift = lift_for(prior, shown, grid)
        for start in range(0, len(rows), _AT_ONCE):
            chunk = rows[start : start + _AT_ONCE]
            filled, limit = lift.fill(readings[chunk][:, kept], present[kept]), None
            if noise is not None:
                limit = noise_limit(filled[:, shown.is_ac], noise[chunk], shown.is_ac.sum())
            lifted[chunk] = lift(filled, limit)
    return lifted


def lift_for(prior: Prior, acquisition: Acquisition, grid: int) -> Lift:
    """The lift that reads exactly these patterns."""
    return _kept_lift(prior, acquisition, acquisition.encoding, grid)


@lru_cache(maxsize=24)
def _kept_lift(prior: Prior, acquisition: Acquisition, encoding: Encoding, grid: int) -> Lift:
    folder = cache_folder() / "lifts"
    parts = __version__, prior.fingerprint, acquisition.fingerprint, encoding.name, grid
    path = folder / f"{'-'.join(map(str, parts))}.npz"
    try:
        with np.load(path) as stored:
            factors = Factors(**stored)
    except OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile:
        started = time.perf_counter()
        factors = factorise(prior, acquisition, grid)
        if time.perf_counter() - started > _WORTH_KEEPING_SECONDS:
            # A cache that cannot be written only costs time.
            with suppress(SpiliftError, OSError):
                _store(path, factors)
    return Lift(prior, acquisition, factors, grid)


def _store(path: Path, factors: Factors) -> None:
    with atomic(path, durable=False) as scratch:
        np.savez(scratch, **vars(factors))
    total = 0
    for file in sorted(path.parent.glob("[!.]*.npz"), key=lambda file: -file.stat().st_mtime):
        total += file.stat().st_size
        if total > _MOST_BYTES:
            file.unlink()
