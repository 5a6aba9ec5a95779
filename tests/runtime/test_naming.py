import numpy as np
import pytest
from support import digit

import spilift
from spilift.live.views import _result_view
from spilift.metrics.labels import label_scores
from spilift.runtime.segmenting import Segmentation

NOISE = np.random.default_rng(0).normal(size=512)


@pytest.fixture(scope="module")
def digits():
    return spilift.load("digits")


@pytest.fixture(scope="module")
def readings(digits):
    return digits.acquisition.measure(np.stack([digit(0), digit(1)]))


def test_digits_names_one_capture_or_a_batch(digits, readings):
    one = digits.assess(readings[0, :32])
    assert (one.label, type(one.label), type(one.label_probability)) == ("2", str, float)
    assert one.label_probabilities.sum() == pytest.approx(1)
    assert one.label_probability == one.label_probabilities[digits.labels.index("2")]
    batch = digits.assess(np.vstack([readings, NOISE]))
    assert batch.label.tolist() == [batch[at].label for at in range(3)] == ["2", "5", None]
    assert np.isnan(batch.label_probability).tolist() == [False, False, True]
    assert _result_view(Segmentation(one, 32, []), True)["label"].startswith("2 (9")


def test_a_label_is_withheld_in_any_doubt(digits):
    stripes = np.indices((128, 128))[0] // 16 % 2
    empty, strange = digits.acquisition.measure(np.stack([np.ones((128, 128)), stripes]))
    for values in (NOISE, empty, strange):
        prediction = digits.assess(values, force=True)
        assert (prediction.label, prediction.label_probability) == (None, None)


def test_a_model_without_labels_gives_none(shapes, radial_digits):
    for model in (shapes, radial_digits):
        prediction = model.assess(model.acquisition.measure(digit()))
        assert (model.labels, prediction.label, prediction.label_probability) == ([], None, None)
    with pytest.raises(spilift.SpiliftError, match="no labels"):
        shapes.stream(label_probability=0.9)


def test_a_sure_label_stops_a_stream(digits, readings):
    stream = digits.stream(label_probability=0.99)
    assert stream.push(readings[0])
    assert (stream.prediction.label, stream.wanted) == ("2", 0)
    assert stream.prediction.used <= 32
    assert not digits.stream(label_probability=0.99).push(NOISE)


def test_scores_count_withheld_labels_apart():
    probabilities = np.array([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8], [0.4, 0.6]])
    scores = label_scores(np.array([0, 0, 1, 0]), probabilities, np.arange(4) < 3, ["a", "b"])
    assert scores.pop("confusion") == {"a": [1, 2], "b": [0, 1]}
    assert scores == pytest.approx(
        {"accuracy": 0.5, "mean_probability": 0.75, "withheld": 0.25, "accuracy_of_given": 2 / 3}
    )
