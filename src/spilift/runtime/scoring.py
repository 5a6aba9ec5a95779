from collections.abc import Sequence
from typing import Any

from spilift.datasets import Split
from spilift.tasks import IMAGE, MASK, Respond


def score_split(respond: Respond, split: Split, classes: Sequence[str]) -> dict[str, Any]:
    return (MASK if classes else IMAGE).score(respond, split, classes)
