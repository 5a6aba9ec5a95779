"""How well whole scenes are named."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def label_scores(
    truth: np.ndarray, probabilities: np.ndarray, is_given: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    """From (n,) true ids, (n, labels) probabilities, and (n,) booleans that are False if withheld.

    `accuracy` and `confusion` take the likeliest label of every scene, withheld or not.
    """
    likeliest = probabilities.argmax(axis=1)
    is_right, confusion = likeliest == truth, np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (truth, likeliest), 1)
    return {
        "accuracy": float(is_right.mean()),
        "mean_probability": float(probabilities.max(axis=1).mean()),
        "withheld": float(np.mean(~is_given)),
        "accuracy_of_given": float(is_right[is_given].mean()) if is_given.any() else None,
        "confusion": dict(zip(names, confusion.tolist(), strict=True)),
    }
