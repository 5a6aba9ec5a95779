"""The array API glue that lets one formula serve NumPy and torch."""

from functools import cache
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, to_device

type Array = Any
"""A NumPy array or a torch tensor."""


def like(values: Array, reference: Array) -> Array:
    """`values` in the library, device and type of `reference`."""
    xp = array_namespace(reference)
    return xp.asarray(values, dtype=reference.dtype, device=device(reference))


def floating(values: Array) -> Array:
    """Whole numbers and booleans become float32."""
    if _is_floating(values.dtype):
        return values
    xp = array_namespace(values)
    return xp.astype(values, xp.float32)


@cache
def _is_floating(dtype: Any) -> bool:
    """By name and kept, since `isdtype` takes longer than measuring a small scene."""
    return "float" in str(dtype)


def to_numpy(values: Array) -> np.ndarray:
    return np.asarray(to_device(values, "cpu"))


class Constant:
    """A fixed array that is copied once to each device and type it meets."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = np.array(values, order="C")
        self._copies: dict[tuple[Any, ...], Array] = {}

    def beside(self, reference: Array) -> Array:
        """The values on `reference`'s device: indices stay integers, the rest take its type."""
        key = reference.device, reference.dtype
        if key not in self._copies:
            if self.values.dtype == np.int64:
                xp = array_namespace(reference)
                self._copies[key] = xp.asarray(self.values, device=device(reference))
            else:
                self._copies[key] = like(self.values, reference)
        return self._copies[key]
