"""Dividing a folder's scenes into train, val and test."""

import hashlib
import re
from collections.abc import Mapping, Sequence

from spilift.datasets.entries import Entry
from spilift.datasets.pairing import Pair
from spilift.errors import SpiliftError

HELD_OUT_SHARE = 0.15


def _group_of(scene: Entry, pattern: str | None, by_page: bool) -> str:
    image = scene.path
    stem = scene.part or image.stem
    if pattern is None:
        return f"{stem}:{scene.page}" if by_page and scene.page else stem
    try:
        match = re.search(pattern, stem) or re.search(pattern, image.parent.name + "/")
    except re.error as error:
        raise SpiliftError(f"The group '{pattern}' is no regular expression: {error}.") from error
    if match is None:
        raise SpiliftError(f"The group pattern '{pattern}' does not match {scene}. Widen it.")
    return match.group(1 if match.groups() else 0)


def hold_out(
    pairs: Sequence[Pair], wanted: Sequence[str], seed: int, group: str | None, notes: list[str]
) -> Mapping[str, list[Pair]]:
    """Move whole groups from training into the wanted splits.

    Groups are ranked by a hash, not shuffled, so adding files leaves the rest where they were,
    but for a few at the boundaries. A shuffle would put old training scenes into the test split.
    """
    stacks = {scene.path for scene, _ in pairs if scene.page}
    by_page = len({scene.path for scene, _ in pairs}) <= len(wanted)
    if stacks and by_page and group is None:
        notes.append(
            "The pages of one stack went to different splits. If neighbouring pages are alike, "
            "as in a film, the scores will be too high: give val/ and test/ stacks of their own."
        )
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(_group_of(pair.scene, group, by_page), []).append(pair)
    if len(groups) <= len(wanted):
        raise SpiliftError(
            f"There are only {len(groups)} {'groups' if group else 'scenes'}, too few to make "
            f"train, {' and '.join(wanted)}. Add more, or evaluate on them with --split all."
        )

    def rank(name: str) -> bytes:
        return hashlib.sha256(f"{seed}:{name}".encode(errors="surrogateescape")).digest()

    queue = sorted(groups, key=rank)
    splits: dict[str, list[Pair]] = {}
    for done, split in enumerate(wanted):
        splits[split] = groups[queue.pop(0)]
        while len(splits[split]) < round(HELD_OUT_SHARE * len(pairs)) and (
            len(queue) > len(wanted) - done
        ):
            splits[split] += groups[queue.pop(0)]
    splits["train"] = [pair for name in queue for pair in groups[name]]
    # The sort is stable, so the pages of a stack stay in their order.
    return {name: sorted(part, key=lambda pair: pair.scene.path) for name, part in splits.items()}
