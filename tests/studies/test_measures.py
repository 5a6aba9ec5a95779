import itertools

import numpy as np
import pytest
import torch
from support import iou, scene

import spilift
from spilift import Acquisition
from spilift.studies.amplification import perturbations
from spilift.studies.charts import Summary
from spilift.studies.declaration import Chart
from spilift.studies.diagnostics import compare_gradients
from spilift.studies.published import published
from spilift.studies.records import FLOOR, Record
from spilift.studies.scores import pooled_with_spread, respond, self_similarity


def test_amplification_is_as_the_dense_matrix_and_eq_7_give_it():
    acquisition, image = Acquisition.named("natural", 64, 512), scene(3, 64)
    matrix = acquisition.matrix().astype(float)
    clean = matrix @ image.ravel()
    noisy = clean + np.random.default_rng(0).normal(0, 0.1 * clean[1:].std(), 512)
    found = perturbations(acquisition, clean[None], noisy[None])
    before, after = (matrix[1:].T @ s[1:] for s in (clean, noisy))
    delta_image = np.sqrt(np.mean((after - before) ** 2)) / np.ptp(before)
    delta_readings = np.sqrt(np.mean((noisy - clean) ** 2)) / np.ptp(clean)
    assert found["amplification"] == pytest.approx(delta_image / delta_readings)
    assert found["predicted_amplification"] == pytest.approx(found["amplification"], rel=0.01)


def test_self_similarity_is_the_mean_over_pairs():
    masks = np.random.default_rng(0).integers(0, 3, (5, 8, 8))
    pairs = [iou(one, other) for one, other in itertools.combinations(masks, 2)]
    assert self_similarity(masks) == pytest.approx(np.mean(pairs))


def test_the_standard_error_is_that_of_fresh_test_sets():
    rng = np.random.default_rng(0)

    def confusions():
        areas = rng.integers(20, 400, 80)
        hits = rng.binomial(areas, rng.beta(4, 2, 80))
        false = rng.integers(0, 60, 80)
        return np.stack([1000 - areas - false, false, areas - hits, hits], 1).reshape(-1, 2, 2)

    def pooled(counts):
        return counts[:, 1, 1].sum() / (counts.sum() - counts[:, 0, 0].sum())

    sets = [confusions() for _ in range(400)]
    found = [pooled_with_spread(one, "foreground_miou") for one in sets[:10]]
    assert found[0]["value"] == pytest.approx(pooled(sets[0]))
    errors = [one["standard_error"] for one in found]
    assert np.mean(errors) == pytest.approx(np.std([pooled(one) for one in sets]), rel=0.15)


def test_gradient_figures_of_known_vectors():
    found = compare_gradients(torch.tensor([3.0, 4]), torch.tensor([-10.0, 0]), weight=0.9)
    expected = {"cosine": -0.6, "negative_share": 1, "norm_ratio": 2, "pull": 18}
    assert found == pytest.approx(expected | {"norm_similarity": 2 * 50 / 125})


@pytest.mark.parametrize("count", [32, 512])
def test_equal_light_is_one_noise_whatever_the_patterns_and_their_number(count, monkeypatch):
    model, scenes = spilift.load("digits"), np.stack([scene(1)] * 300)
    condition = {"radial_snr_db": 20, "radial_count": 512, "measurements": count}
    monkeypatch.setattr(model, "run", lambda readings: readings)
    noisy = respond(model, condition, np.random.default_rng(0), scenes)
    radial = Acquisition.named("radial", 128, 512).measure(scenes[0])
    noise = noisy - model.acquisition.first(count).measure(scenes)
    assert noise.std() == pytest.approx(0.1 * radial[1:].std(), rel=0.03)


def test_a_chart_keeps_our_seeds_the_floor_and_the_papers_figure_apart():
    def record(arm, value, **fields):
        return Record(arm=arm, metric="foreground_miou", value=value, **fields)

    records = [record("SPIFS", value, measurements=512) for value in (0.25, 0.5)]
    records += [record("SPIFS", 0.1, snr_db=20), record("SPIFS", 0.2, measurements=64)]
    summary = Summary.of(Chart(""), [*records, record(FLOOR, 0.125)], list(published("wbc")))
    assert (summary.ours, summary.floor) == ({"SPIFS": {None: [25, 50]}}, 12.5)
    assert summary.papers["SPIFS"][None] == pytest.approx([49.3])
