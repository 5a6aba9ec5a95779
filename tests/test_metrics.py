from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn.metrics import f1_score, jaccard_score

from spilift import metrics


@given(st.integers(0, 1000), st.integers(2, 20))
def test_pooled_scores_agree_with_scikit_learn(seed, classes):
    truth, guess = np.random.default_rng(seed).integers(0, classes, (2, 3, 5, 5), np.uint8)
    names = list(map(str, range(classes)))
    scores = metrics.mask_scores(metrics.confusion_matrices(truth, guess, classes), names)
    options = {"labels": range(classes), "average": None, "zero_division": 0}
    iou = jaccard_score(truth.ravel(), guess.ravel(), **options)
    dice = f1_score(truth.ravel(), guess.ravel(), **options)
    assert scores["foreground_miou"] == pytest.approx(iou[1:].mean())
    assert scores["foreground_mdice"] == pytest.approx(dice[1:].mean())
    assert (scores["miou"], scores["mdice"]) == pytest.approx((iou.mean(), dice.mean()))
    assert scores["per_class"]["1"] == pytest.approx({"iou": iou[1], "dice": dice[1]})


def test_pooling_differs_from_averaging_images():
    truth = np.array([[[1, 1, 1, 1]], [[1, 0, 0, 0]], [[0, 0, 0, 0]]])
    guess = np.array([[[1, 1, 1, 1]], [[0, 1, 0, 0]], [[0, 0, 0, 0]]])
    scores = metrics.mask_scores(metrics.confusion_matrices(truth, guess, 2), ["a", "b"])
    assert scores["foreground_miou"] == pytest.approx(4 / 6)
    assert scores["per_image"] == [1, 0, 1]


@given(st.integers(0, 1000))
def test_the_constant_mask_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    masks = (rng.random((7, 2, 3)) < rng.random((2, 3))).astype(np.uint8)

    def score(mask):
        return np.sum(masks & mask) / max(1, np.sum(masks | mask))

    best = max(score(np.reshape(bits, (2, 3))) for bits in product((0, 1), repeat=6))
    assert score(metrics.best_constant_mask(masks, 2)) == pytest.approx(best)


def test_psnr_and_ssim_agree_with_scikit_image():
    rng = np.random.default_rng(0)
    truth = rng.random((32, 32)).cumsum(axis=0) / 32
    image = truth + rng.normal(0, 0.05, truth.shape)
    assert metrics.psnr(truth, image) == pytest.approx(
        peak_signal_noise_ratio(truth, image, data_range=1)
    )
    assert metrics.ssim(truth, image) == pytest.approx(
        structural_similarity(truth, image, data_range=1)
    )
