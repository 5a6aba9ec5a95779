"""What readings must be before a model is given them."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from spilift.errors import SpiliftError
from spilift.optics.channels import detectors_text

_FLAT = 1e-6
"""Readings that differ by less than this share of their peak carry no detail."""


def as_numbers(readings: ArrayLike, channels: int = 1) -> np.ndarray:
    """Those of one capture or of a batch, in the shape that so many detectors give."""
    try:
        values = np.asarray(readings)
    except ValueError as error:
        raise SpiliftError("The captures differ in length. Give them all the same.") from error
    fits, shapes = values.ndim in (1, 2), "(M,) or (B, M)"
    if channels > 1:
        fits = values.ndim in (2, 3) and values.shape[-2] == channels
        shapes = f"({channels}, M) or (B, {channels}, M)"
    if values.dtype.kind not in "fiu" or not fits:
        raise SpiliftError(
            f"Readings must be real numbers of shape {shapes}, not {values.dtype} of shape "
            f"{values.shape}. This model reads {detectors_text(channels)}."
        )
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)


def as_presence(present: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """(B, M) booleans, for readings of this shape. A capture's channels share them."""
    if present is None:
        return None
    try:
        return np.broadcast_to(np.asarray(present, bool), (shape[0], shape[-1]))
    except ValueError as error:
        raise SpiliftError(
            f"`present` must hold one boolean for each of the {shape[-1]} readings, for all "
            "captures or for each."
        ) from error


def checked(
    batch: np.ndarray, present: np.ndarray | None, is_ac: np.ndarray, reads_empty: bool
) -> np.ndarray:
    """(B, m) float32 in which 0, and only 0, marks a missing reading.

    A model that `reads_empty` fields also takes a capture of nothing but DC.
    """
    if batch.ndim == 3:
        return _checked_channels(batch, present, is_ac)
    used = is_ac
    if present is not None:
        batch, used = np.where(present, batch, 0), used & present
    peak = np.abs(batch).max(axis=1)
    highest = batch.max(axis=1, where=used, initial=-np.inf)
    lowest = batch.min(axis=1, where=used, initial=np.inf)
    # With two patterns, the one AC reading has nothing to differ from. NaN fails every test.
    sound = (highest - lowest if len(is_ac) > 2 else peak) > _FLAT * peak
    if not sound.all():
        is_even = reads_empty & (np.maximum(highest, -lowest) < _FLAT * peak) & np.isfinite(peak)
        if not (sound | is_even).all():
            raise _unsound(batch, int((sound | is_even).argmin()))
        batch = np.where(is_even[:, None] & is_ac, 0, batch)
    # Only readings beyond float32's range lose their unit, since ADMM's weight depends on it.
    if not ((peak > 1e-20) & (peak < 1e20)).all():
        batch, peak = batch / peak[:, None], np.ones_like(peak)
    if not batch.all():
        is_zero = batch == 0 if present is None else (batch == 0) & present
        batch = np.where(is_zero, peak[:, None] * _faint_noise(len(is_ac)), batch)
    return batch.astype(np.float32, copy=False)


def _checked_channels(
    batch: np.ndarray, present: np.ndarray | None, is_ac: np.ndarray
) -> np.ndarray:
    """A flat channel beside a live one is dead, and is read as the noise that it then gives."""
    used = is_ac if present is None else (is_ac & present)[:, None]
    highest = batch.max(axis=2, where=used, initial=-np.inf)
    lowest = batch.min(axis=2, where=used, initial=np.inf)
    peak = np.maximum(np.abs(highest), np.abs(lowest))
    is_flat = np.isfinite(peak) & (highest - lowest <= _FLAT * peak)
    is_dead = is_flat & ~is_flat.all(axis=1, keepdims=True)
    batch = np.where(is_dead[..., None], _faint_noise(len(is_ac)), batch)
    return np.stack([checked(one, present, is_ac, True) for one in batch.swapaxes(0, 1)], axis=1)


@lru_cache(maxsize=32)
def _faint_noise(count: int) -> np.ndarray:
    return 1e-8 * np.random.default_rng(0).standard_normal(count)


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
