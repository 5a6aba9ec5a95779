"""Confidence is fitted to logits whose right temperature is known."""

import numpy as np
import pytest
from scipy.special import softmax

from spilift.training.calibration import _temperature


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_temperature_is_the_one_that_the_truth_was_drawn_at(temperature, classes):
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(20, classes, 32, 32))
    cumulative = softmax(logits / temperature, axis=1).cumsum(axis=1)
    truth = (rng.random((20, 1, 32, 32)) > cumulative[:, :-1]).sum(axis=1)
    if classes == 2:
        logits = logits[:, 1:] - logits[:, :1]
    assert _temperature(logits, truth) == pytest.approx(temperature, rel=0.05)
