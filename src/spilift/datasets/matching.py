"""Matching the classes of some data to those that a model was trained on."""

import re
from collections.abc import Sequence

import numpy as np

from spilift.datasets.dataset import BINARY
from spilift.datasets.legend import STATEMENT
from spilift.errors import SpiliftError

_VALUE = re.compile(r"level -?\d+|#[0-9a-f]{6}")


def match_classes(
    source: str, names: Sequence[str], values: Sequence[str], model: Sequence[str], notes: list[str]
) -> np.ndarray:
    """The model's id for each id of the data, as uint8.

    `values` are those of the data's classes, if known. A model names a class by its value unless
    it has a better name, or only one foreground class.
    """
    known = [name.casefold() for name in model]
    for spelling in (names, values):
        folded = [name.casefold() for name in spelling]
        if len(folded) > 1 and all(name in known[1:] for name in folded[1:]):
            # Data that lacks the model's background has a class as its darkest value.
            first = known.index(values[0]) if values and values[0] in known else 0
            return np.array([first, *map(known.index, folded[1:])], np.uint8)
    in_order = np.arange(len(names), dtype=np.uint8)
    if list(values or names) in (["level 0"], [BINARY[0]]):
        return in_order
    if len(names) == len(model) == 2 and BINARY in (tuple(names), tuple(model)):
        return in_order
    if len(names) == len(model) and _can_go_in_order(values, model):
        pairs = ", ".join(f"{value} as {name}" for value, name in zip(values, model, strict=True))
        notes.append(f"The classes were matched to the model's in order: {pairs}.")
        return in_order
    raise SpiliftError(
        f"The model has the classes {list(model)}, but {source} has {list(values or names)}. "
        f"Use data with the same classes, or give its values the model's names in {STATEMENT}."
    )


def _can_go_in_order(values: Sequence[str], model: Sequence[str]) -> bool:
    if not values or not all(value.startswith("level") for value in values):
        return False
    if not any(_VALUE.fullmatch(name) for name in model):
        return True
    are_ids = list(values) == [f"level {index}" for index in range(len(values))]
    return are_ids and set(values).isdisjoint(model)
