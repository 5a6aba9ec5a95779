import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import spearmanr
from support import digit, disc, iou, scene

import spilift
from spilift import SpiliftError
from spilift.datasets.shapes import generate_scene
from spilift.metrics import confusion_matrices, per_image_iou
from spilift.runtime.confidence import class_probabilities, implied_iou

RNG = np.random.default_rng(0)


def test_probabilities_are_the_sigmoid_or_softmax_of_cooled_logits():
    logits = 30 * RNG.normal(size=(2, 3, 4, 4))
    np.testing.assert_allclose(class_probabilities(logits, 2), softmax(logits / 2, 1), atol=1e-7)
    binary = class_probabilities(logits[:, :1], 2)
    np.testing.assert_allclose(binary[:, 1], expit(logits[:, 0] / 2), atol=1e-7)
    np.testing.assert_allclose(binary.sum(axis=1), 1)


def test_the_implied_iou_is_the_mean_over_truths_drawn_from_the_probabilities():
    probabilities = softmax(3 * RNG.normal(size=(3, 40, 40)), axis=0)
    mask = probabilities.argmax(axis=0)
    truths = (RNG.random((300, 1, 40, 40)) > probabilities.cumsum(axis=0)).sum(axis=1)
    drawn = per_image_iou(confusion_matrices(truths, [mask] * 300, 3)).mean()
    assert implied_iou(probabilities, mask) == pytest.approx(drawn, abs=0.005)


def test_a_surely_empty_mask_expects_a_full_score():
    probabilities = np.stack([np.ones((8, 8)), np.zeros((8, 8))])
    assert implied_iou(probabilities, np.zeros((8, 8), np.uint8)) == 1


def test_expected_iou_follows_the_true_one_on_new_scenes(shapes):
    rng, expected, true = np.random.default_rng(99), [], []
    for _ in range(150):
        (image, truth), shown = generate_scene(128, rng), int(rng.choice([32, 128, 512, 2048]))
        readings = spilift.simulate(shapes.acquisition.first(shown), image, snr=20, seed=rng)
        prediction = shapes.assess(readings)
        expected.append(prediction.expected_iou)
        true.append(iou(prediction.mask, truth))
    assert np.abs(np.subtract(expected, true)).mean() < 0.05
    assert spearmanr(expected, true).statistic > 0.8


@pytest.mark.parametrize("name", ["shapes", "cells"])
def test_a_batch_is_assessed_as_its_captures_are(name):
    model = spilift.load(name)
    batch = model.acquisition.measure(np.stack([disc(seed, 128)[0] for seed in range(11)]))
    together, last = model.assess(batch), model.assess(batch[-1])
    assert together.probabilities.shape == (11, len(model.classes), 128, 128)
    assert np.mean(together.probabilities.argmax(axis=1) != model.predict(batch)) < 1e-4
    assert together.expected_iou[-1] == pytest.approx(last.expected_iou, abs=1e-4)


def test_a_stream_settles_early_on_a_plain_scene_however_it_is_fed(shapes):
    image, truth = disc(0, 128)
    readings, one_by_one, whole = (
        shapes.acquisition.measure(image),
        shapes.stream(),
        shapes.stream(),
    )
    assert (one_by_one.prediction, one_by_one.wanted) == (None, 16)
    count = next(index + 1 for index, value in enumerate(readings) if one_by_one.push(value))
    assert whole.push(readings)
    assert count == one_by_one.prediction.used == whole.prediction.used < len(readings)
    np.testing.assert_array_equal(whole.prediction.mask, shapes.predict(readings[:count]))
    assert iou(whole.prediction.mask, truth) > 0.96


def test_a_stream_ends_at_the_last_pattern_at_the_latest(shapes, radial_digits):
    for model, stream in ((shapes, shapes.stream(1)), (radial_digits, radial_digits.stream())):
        readings = model.acquisition.measure(digit())
        assert not stream.push(readings[:-1])
        assert stream.push(readings[-1])


def test_a_stream_waits_out_a_flat_start_and_refuses_what_is_no_reading(shapes):
    stream = shapes.stream()
    assert not stream.push(np.eye(40)[0])
    with pytest.raises(SpiliftError, match="finite"):
        stream.push([1, np.nan])
    assert stream.push(np.zeros(2048))
    assert stream.prediction.verdict == "empty"
    with pytest.raises(SpiliftError, match="flat"):
        shapes.stream().push(np.zeros(2048))


def test_a_stream_that_cannot_stop_early_looks_only_when_asked(shapes, monkeypatch):
    readings, asked = shapes.acquisition.measure(scene(3)), []
    assess = spilift.Model.assess
    monkeypatch.setattr(
        spilift.Model,
        "assess",
        lambda model, values: asked.append(len(values)) or assess(model, values),
    )
    stream = shapes.stream(1)
    stream.push(readings[:70])
    np.testing.assert_array_equal(stream.prediction.mask, assess(shapes, readings[:64]).mask)
    stream.push(readings[70:])
    np.testing.assert_array_equal(stream.prediction.mask, assess(shapes, readings).mask)
    assert asked == [64, len(readings)]
