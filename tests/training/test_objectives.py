import numpy as np
import pytest
import torch
from kornia.losses import ssim_loss
from scipy.special import expit, softmax

from spilift import SpiliftError
from spilift.training import make_recipe
from spilift.training.losses import AUXILIARY_WEIGHTS, PROBE_WEIGHTS, image_loss, segmentation_loss
from spilift.training.optimizers import orthogonalise
from spilift.training.schedule import Schedule

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("outputs", [1, 3])
def test_segmentation_loss_is_half_dice_and_half_cross_entropy(outputs):
    logits = RNG.normal(size=(2, outputs, 5, 5))
    ids = RNG.integers(0, max(2, outputs), (2, 1, 5, 5))
    if outputs == 1:
        shares, truth = expit(logits), ids.astype(float)
        entropy = -np.log(np.where(ids, shares, 1 - shares)).mean()
    else:
        shares, truth = softmax(logits, axis=1), (ids == np.arange(3)[:, None, None]).astype(float)
        entropy = -np.log(np.take_along_axis(shares, ids, axis=1)).mean()
    dice = [
        (2 * np.sum(shares[:, k] * truth[:, k]) + 1e-6)
        / (shares[:, k].sum() + truth[:, k].sum() + 1e-6)
        for k in range(outputs)
    ]
    loss = segmentation_loss(torch.tensor(logits), torch.tensor(truth[:, -2:]), dice_weight=0.5)
    assert loss.item() == pytest.approx(0.5 * (1 - np.mean(dice)) + 0.5 * entropy)


@pytest.mark.parametrize(
    ("weights", "stated"), [(AUXILIARY_WEIGHTS, (0.3, 0.3, 0.4)), (PROBE_WEIGHTS, (0.5, 0.3, 0.2))]
)
def test_image_loss_agrees_with_kornia(weights, stated):
    truth = torch.tensor(RNG.random((2, 1, 16, 16)), dtype=torch.float32)
    images = 0.6 * truth + 0.3 * truth.roll(1, 3)
    error = (images - truth).numpy()
    terms = np.abs(error).mean(), np.square(error).mean(), ssim_loss(images, truth, 5).item()
    assert image_loss(images, truth, weights).item() == pytest.approx(np.dot(stated, terms), 1e-4)


def at_each_epoch(recipe, quantity):
    schedule = Schedule(recipe, 38 * recipe.epochs, None)
    steps = [[38 * epoch, 38 * epoch + 37] for epoch in range(recipe.epochs)]
    values = np.array([[quantity(schedule, schedule.progress(s, 0)) for s in two] for two in steps])
    np.testing.assert_array_equal(values[:, 0], values[:, 1])
    return values[:, 0].tolist()


@pytest.mark.parametrize(
    ("data", "batch", "ends"),
    [("wbc", 6, (108, 162, 180)), ("mnist", 32, (18, 36, 60)), ("carvana", 16, (30, 60, 100))],
)
def test_tpls_phases_end_at_the_papers_epochs(data, batch, ends):
    recipe = make_recipe(data, system="stsf")
    expected = np.repeat([0.9, 0.5, 0.1], np.diff(ends, prepend=0)).tolist()
    assert at_each_epoch(recipe, Schedule.auxiliary_weight) == expected
    assert (recipe.batch, recipe.patterns, recipe.train_snr) == (batch, "natural", None)


@pytest.mark.parametrize(("auxiliary", "weight"), [("none", 0), ("fixed", 0.5)])
def test_the_ablations_hold_their_weight(auxiliary, weight):
    recipe = make_recipe("wbc", system="stsf", auxiliary=auxiliary)
    assert set(at_each_epoch(recipe, Schedule.auxiliary_weight)) == {weight}


@pytest.mark.parametrize(
    ("system", "rate", "horizon"), [("stsf", 5e-4, 60), ("probe-gru", 1e-4, 50)]
)
def test_the_rate_is_torchs_cosine_stepped_by_epoch(system, rate, horizon):
    recipe = make_recipe("mnist", system=system)
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], rate)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, horizon, 1e-6)
    for factor in at_each_epoch(recipe, Schedule.rate_factor):
        assert factor * recipe.learning_rate == pytest.approx(cosine.get_last_lr()[0])
        optimizer.step()
        cosine.step()


def test_the_clock_takes_over_only_on_a_slow_machine():
    schedule = Schedule(make_recipe("mnist"), steps=1000, seconds=500)
    assert [schedule.progress(step, 5 + 0.45 * step) for step in (0, 10, 900)] == [0, 0.01, 0.9]
    assert schedule.progress(400, 500) == 1


@pytest.mark.parametrize("shape", [(8, 72), (48, 16)])
def test_muons_update_is_near_the_polar_factor(shape):
    gradient = RNG.normal(size=shape)
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    inner = left.T @ orthogonalise(torch.tensor(gradient).float()).numpy() @ right.T
    np.testing.assert_allclose(inner, np.diag(np.diag(inner)), atol=1e-3)
    assert 0.6 < np.diag(inner).min() <= np.diag(inner).max() < 1.25


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rte": 1}, "learning_rte"),
        ({"system": "unet"}, "Unknown system"),
        ({"system": "compact", "lift": "kan"}, "has one lift"),
        ({"lift": "regression"}, "Leave out --lift"),
        ({"lift": "spline"}, "Unknown lift 'spline'"),
        ({"system": "stsf", "size": 96}, "takes a size in"),
        ({"minutes": 0}, "minutes"),
        ({"minutes": float("nan")}, "minutes"),
        ({"size": 1000}, "size of 1000"),
        ({"system": "hsi", "auxiliary": "tpls"}, "no auxiliary branch"),
        ({"steps": 5, "epochs": 5}, "not both"),
    ],
)
def test_a_bad_recipe_is_named(settings, message):
    with pytest.raises(SpiliftError, match=message):
        make_recipe("mnist", **settings)


def test_only_a_run_by_the_clock_skips_validations_and_never_its_last():
    by_clock, by_steps = (Schedule(make_recipe("mnist"), steps, 60) for steps in (None, 1000))
    assert [by_clock.validates(2, 0.3, share) for share in (0.05, 0.2)] == [True, False]
    assert by_clock.validates(9, 1, 0.2)
    assert by_steps.validates(2, 0.3, 0.2)
    assert not by_steps.validates(3, 0.31, 0)


def test_a_balanced_loss_lets_a_good_capture_count_beside_a_hopeless_one():
    truth = torch.ones(2, 1, 4, 4)
    entropies = np.log1p(np.exp([-3.0, 0.0]))
    weights = 1 / (entropies + 0.3 * entropies.mean())
    logits = (torch.tensor([3.0, 0.0])[:, None, None, None] * truth).requires_grad_()
    loss = segmentation_loss(logits, truth, dice_weight=0, balanced=True)
    assert loss.item() == pytest.approx(np.average(entropies, weights=weights))
    loss.backward()
    good, hopeless = logits.grad.sum(dim=(1, 2, 3))
    assert good / hopeless == pytest.approx(weights[0] * expit(-3) / (weights[1] * 0.5), 1e-4)
