"""The size of a scene or a pattern: rows, then columns."""

import re
from collections.abc import Sequence
from numbers import Integral

from spilift.errors import SpiliftError

Size = tuple[int, int]
SizeLike = int | str | Sequence[int]
SMALLEST, LARGEST = 8, 512


def as_size(value: SizeLike) -> Size:
    """(H, W) from one side, from a pair, or from text.

    >>> as_size(64), as_size("96x128")
    ((64, 64), (96, 128))
    """
    sides: list[object] = []
    if isinstance(value, str):
        if typed := re.fullmatch(r"\s*(\d{1,9})(?:\s*[xX×*,]\s*(\d{1,9}))?\s*", value):
            sides = [int(typed[1]), int(typed[2] or typed[1])]
    elif isinstance(value, Sequence):
        sides = list(value)
    else:
        sides = [value, value]
    whole = [int(side) for side in sides if isinstance(side, Integral)]
    if len(sides) != 2 or len(whole) != 2 or min(whole) < SMALLEST or max(whole) > LARGEST:
        raise SpiliftError(
            f"A size of {value} is not supported. Give one side, or rows x columns such as "
            f"96x128, each from {SMALLEST} to {LARGEST}."
        )
    return whole[0], whole[1]


def size_text(size: Size) -> str:
    """As `--size` takes it: "64" for a square, and else "96x128"."""
    if size[0] == size[1]:
        return str(size[0])
    return f"{size[0]}x{size[1]}"
