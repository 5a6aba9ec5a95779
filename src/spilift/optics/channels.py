"""Several detectors that see the same patterns at once, each through its own filter.

Their scenes are (B, C, H, W) and their readings (B, C, M). One detector has no such axis.
"""

from spilift.optics.arrays import Array

MOST_CHANNELS = 16


def channel_shape(channels: int) -> tuple[int, ...]:
    """What stands before (M,) in one capture, and before (H, W) in one scene."""
    return () if channels == 1 else (channels,)


def for_channels(values: Array, readings: Array) -> Array:
    """(B, m) or (m,) values that a capture's channels share, shaped to meet its `readings`."""
    return values[..., None, :] if readings.ndim == 3 else values


def detectors_text(channels: int) -> str:
    return "one detector" if channels == 1 else f"{channels} detectors"
