import numpy as np
import pytest
import torch
from support import disc, iou

from spilift import Acquisition
from spilift.datasets import Split, load_dataset
from spilift.networks.fronts import Reconstruction
from spilift.optics import back_project
from spilift.optics.patterns import Pixels
from spilift.training import make_recipe
from spilift.training.augmentation import AffineAugmentation, paper_augmentation
from spilift.training.conditions import random_subsets
from spilift.training.sources import SimulatedSource


@pytest.mark.parametrize("augment", [paper_augmentation, AffineAugmentation(1, True, True, True)])
def test_masks_move_with_their_scenes(augment):
    masks = torch.tensor(np.stack([disc(seed, 128)[1] for seed in range(16)]))[:, None].float()
    scenes, targets = augment(masks.clone(), masks.clone(), np.random.default_rng(0))
    assert iou((scenes > 0.5).numpy(), (targets > 0.5).numpy()) > 0.97
    assert iou((targets > 0.5).numpy(), masks.numpy()) < 0.8


def test_the_papers_augmentation_has_its_ranges():
    grey = torch.full((200, 1, 64, 64), 0.5)
    scenes, targets = paper_augmentation(grey, torch.ones_like(grey), np.random.default_rng(0))
    centres = scenes[:, 0, 24:40, 24:40]
    assert 0.38 < centres.mean((1, 2)).min() < 0.42 < 0.58 < centres.mean((1, 2)).max() < 0.62
    assert 0.005 < centres.std((1, 2)).mean() < 0.01
    # Turning a square by 15 degrees leaves 10% of its frame black.
    assert (1 - targets.mean((1, 2, 3))).max() == pytest.approx(0.1, abs=0.01)
    torch.testing.assert_close(scenes * 255, (scenes * 255).round())


def test_flips_are_used_only_where_the_data_has_them():
    images, masks = (np.stack(part) for part in zip(*map(disc, range(200)), strict=True))
    names = tuple(map(str, range(200)))
    assert AffineAugmentation.suited_to(Split(names, images, masks)).any_angle
    left_and_right = masks * (1 + (np.arange(32) >= 16)).astype(np.uint8)
    sided = AffineAugmentation.suited_to(Split(names, images, left_and_right))
    assert (sided.mirror, sided.upside_down, sided.any_angle) == (False, True, False)


@pytest.mark.parametrize(("train_snr", "is_clean"), [(None, True), ((10, 10), False)])
def test_task_adapted_batches_are_frozen_8_bit_reconstructions(folder, train_snr, is_clean):
    dataset, acquisition = load_dataset(str(folder), 32), Acquisition.named("natural", 32, 128)
    recipe = make_recipe("x", system="ta-hsi", augmentation="none", train_snr=train_snr)
    front = Reconstruction(acquisition, "backprojection", quantised=True)
    batches = SimulatedSource(recipe, dataset, acquisition, front, torch.device("cpu"))
    first, second = (np.sort(batches.at(step).inputs.numpy().ravel()) for step in (0, 1))
    np.testing.assert_array_equal(first, second)
    clean = np.floor(
        255 * back_project(acquisition, acquisition.measure(dataset.train.scenes())) + 0.5
    )
    assert (np.abs(np.sort(clean.ravel()) / 255 - first).mean() < 1e-4) == is_clean


def test_subsets_cover_whole_sets_short_prefixes_and_gaps():
    present = random_subsets(2000, 512, np.random.default_rng(0))
    assert present.all(axis=1).mean() > 0.1
    assert (present.sum(axis=1) < 32).mean() > 0.03
    assert (np.diff(present.astype(int)) > 0).any(axis=1).mean() > 0.1


@pytest.mark.parametrize("order", ["radial", "natural", "grid"])
def test_large_scenes_give_their_own_readings_however_they_are_worked_on(folder, order):
    signs = np.random.default_rng(0).choice([-1, 1], (64, 64, 64))
    grid = Acquisition(Pixels((256, 256), signs.astype(np.int8)), order)
    patterns = grid if order == "grid" else Acquisition.named(order, 256, 64)
    plain = {"faults": 0, "subsets": False, "train_snr": None}
    recipe = make_recipe(str(folder), size=256, batch=16, **plain)
    dataset = load_dataset(str(folder), 256)
    source = SimulatedSource(recipe, dataset, patterns, torch.nn.Identity(), torch.device("cpu"))
    source._motion = AffineAugmentation(0, False, False, False)
    batch, expected = source.at(7), dataset.train.scenes().reshape(16, -1) @ patterns.matrix().T
    chosen = np.abs(batch.inputs.numpy()[:, None] - expected).sum(axis=2).argmin(axis=1)
    np.testing.assert_allclose(batch.inputs, expected[chosen], atol=0.1)
    assert batch.scenes.shape[-1] == (256 if order == "natural" else 64)
    np.testing.assert_allclose(
        batch.targets[:, 0], dataset.train.masks[chosen][:, 1::4, 3::4], atol=1e-4
    )
