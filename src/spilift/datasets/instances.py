"""Telling masks that give each object a value of its own from masks of classes."""

from collections.abc import Sequence

import numpy as np

from spilift.datasets.legend import MAX_CLASSES
from spilift.datasets.masks import BLACK, RawMask, total

_FEWEST_COUNTS = 3
"""Masks that count their objects 1, 2... must end at so many different numbers."""
_FEW_OBJECTS = 4
"""Up to this many, nested classes look the same, so the objects must also lie apart."""
_MOSTLY = 0.8
_FLATNESS = 0.05
"""Objects have flat insides. The values of a soft edge or of a photograph have almost none."""
_MAIN_VALUES = 8
"""Classes with soft edges have many values too, but so many of them fill most of the patches."""
_MASKS_EXAMINED = 24


def number_objects(masks: Sequence[RawMask]) -> bool:
    """Whether the values run as object numbers do, and each marks one connected region."""
    painted = [mask for mask in masks if mask.colours != [BLACK]]
    if not painted or any(mask.lossy for mask in masks):
        return False
    if not any(BLACK in mask.colours for mask in masks):
        return False
    counts = [mask.numbered for mask in painted if mask.numbered]
    counts_up = len(counts) >= _MOSTLY * len(painted) and len(set(counts)) >= _FEWEST_COUNTS
    if not (counts_up or _has_many_values(painted)):
        return False
    step = -(-len(painted) // _MASKS_EXAMINED)
    values, whole, separate = np.sum([_regions(mask) for mask in painted[::step]], axis=0)
    if counts_up and max(counts) <= _FEW_OBJECTS and separate < _MOSTLY * values:
        return False
    return bool(whole >= _MOSTLY * values)


def _has_many_values(masks: Sequence[RawMask]) -> bool:
    """More than there can be classes, or none that a second mask uses again."""
    patches = total(mask.patches for mask in masks)
    del patches[BLACK]
    main = sum(count for _, count in patches.most_common(_MAIN_VALUES))
    if main > _MOSTLY * patches.total() or np.mean([m.flatness for m in masks]) < _FLATNESS:
        return False
    uses = sum(len(mask.patches.keys() - {BLACK}) for mask in masks)
    return len(patches) > MAX_CLASSES or (len(masks) > 1 and uses == len(patches))


def _regions(mask: RawMask) -> tuple[int, int, int]:
    """Its values but black, those of them that are in one piece, and the pieces of them all."""
    from scipy import ndimage

    touching = np.ones((3, 3))
    numbers = mask.indices().astype(np.intp) + 1
    if BLACK in mask.colours:
        numbers[numbers == mask.colours.index(BLACK) + 1] = 0
    boxes = {number: box for number, box in enumerate(ndimage.find_objects(numbers), 1) if box}
    pieces = [ndimage.label(numbers[box] == n, touching)[1] for n, box in boxes.items()]
    return len(pieces), pieces.count(1), ndimage.label(numbers, touching)[1]
