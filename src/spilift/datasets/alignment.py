"""Laying a mask on its scene, which a camera's EXIF tag may have turned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from spilift.datasets.entries import Entry
from spilift.datasets.framing import Framing
from spilift.datasets.images import is_deep, listing, turned
from spilift.datasets.masks import RawMask, raw_mask
from spilift.errors import SpiliftError

_ASPECT_TOLERANCE = 0.02
_TURNS = range(2, 9)
_GRID = 64
_CLEARLY_BETTER = 1.25
"""The right outline lies on edges at least so many times as strong as the wrong one does."""
_SAME_OUTLINE = 0.9
_OVERRULING = 0.9
"""One scene can mislead, so this share of a folder outvotes it."""


@dataclass(frozen=True)
class Laid:
    """A mask as it was saved and, where it may have been drawn on the stored pixels, turned."""

    saved: RawMask
    turned: RawMask | None = None
    needs_turning: bool | None = False
    """None where its own scene cannot tell."""
    matters: bool = True


def lay_mask(image: Image.Image, scene: Entry, label: Entry, framing: Framing) -> Laid:
    """Some labelling tools obey a photograph's orientation tag, and others do not."""
    mask, inner = label.open(), framing.inner((image.height, image.width))
    orientation = image.info.get("orientation", 1)
    may_be_unturned = orientation in _TURNS and mask.info.get("orientation", 1) not in _TURNS
    other = turned(mask, orientation) if may_be_unturned else None
    if other is not None and not _same_view(image, other):
        other = None
    if other is None and not _same_view(image, mask):
        raise SpiliftError(
            f"{scene} is {image.width}x{image.height} but its mask is "
            f"{mask.width}x{mask.height}. They must show the same view."
        )
    saved = raw_mask(mask, str(label), inner)
    if other is None:
        return Laid(saved)
    alternative = raw_mask(other, str(label), inner)
    if not _same_view(image, mask):
        return Laid(alternative, alternative, True)

    edges = _steps(image, Image.Resampling.BOX)
    first, second = (_steps(each, Image.Resampling.NEAREST) for each in (mask, other))
    first, second = first > first.max() / 4, second > second.max() / 4
    if np.sum(first & second) >= _SAME_OUTLINE * np.sum(first | second):
        return Laid(saved, alternative, None, matters=False)
    # Only where the two differ: a shared stretch of outline speaks for neither.
    as_saved, as_turned = (
        edges[part].sum() / max(1, part.sum()) for part in (first & ~second, second & ~first)
    )
    if max(as_saved, as_turned) <= _CLEARLY_BETTER * min(as_saved, as_turned):
        return Laid(saved, alternative, None)
    return Laid(saved, alternative, bool(as_turned > as_saved))


def _same_view(image: Image.Image, mask: Image.Image) -> bool:
    ratio = image.width * mask.height / (image.height * mask.width)
    return "any_shape" in mask.info or abs(ratio - 1) <= _ASPECT_TOLERANCE


def _steps(image: Image.Image, resampling: Image.Resampling) -> np.ndarray:
    """The size of the gradient on a coarse grid."""
    grey = image if is_deep(image) else image.convert("L")
    levels = Image.fromarray(np.asarray(grey, np.float32)).resize((_GRID, _GRID), resampling)
    return np.hypot(*np.gradient(np.asarray(levels)))


def aligned(laid: Sequence[Laid | None], notes: list[str]) -> list[RawMask | None]:
    """One tool draws a folder's masks, so where most scenes agree, the others follow them."""
    doubtful = [each for each in laid if each and each.turned]
    votes = [each.needs_turning for each in doubtful if each.needs_turning is not None]
    undecided = [
        each.saved.name for each in doubtful if each.needs_turning is None and each.matters
    ]
    for_turning = sum(votes)
    if undecided and for_turning * 2 == len(votes):
        raise SpiliftError(
            "The scenes of these masks have an EXIF rotation, and it is unclear whether the masks "
            f"were drawn before or after it: {listing(undecided)}. Save those scenes without the "
            "tag, the same way up as their masks."
        )
    masks: list[RawMask | None] = []
    changed = []
    for each in laid:
        if each and each.turned and _is_turned(each, for_turning / max(1, len(votes))):
            masks.append(each.turned)
            changed.append(each.saved.name)
        else:
            masks.append(each.saved if each else None)
    if changed:
        notes.append(
            "These masks fit the stored pixels of scenes with an EXIF rotation, and were turned "
            f"with them: {listing(changed, most=8)}."
        )
    return masks


def _is_turned(laid: Laid, share_turned: float) -> bool:
    if laid.needs_turning is None or max(share_turned, 1 - share_turned) >= _OVERRULING:
        return share_turned > 0.5
    return laid.needs_turning
