import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from scipy.ndimage import gaussian_filter
from support import disc, iou, write_folder

import spilift
from spilift import Acquisition, Profile, SpiliftError
from spilift.datasets import Dataset, Split, load_dataset
from spilift.networks import Blueprint
from spilift.networks.grid_lifts import _RIDGE, RegressionLift
from spilift.training import make_recipe
from spilift.training.learned import dither
from spilift.training.patterns import starting_patterns

SETTINGS = {"patterns": "learned", "size": 128, "measurements": 128, "width": 0.5, "batch": 8}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("learned")
    spilift.train(write_folder(root / "scenes", 40), root / "run", steps=120, **SETTINGS)
    return root / "run"


def test_patterns_are_binary_balanced_and_moved_by_training(run):
    model = spilift.load(run)
    matrix = model.acquisition.matrix()
    assert (set(np.unique(matrix)), matrix.shape) == ({-1, 1}, (128, 128**2))
    assert matrix[0].min() == 1
    assert np.abs(matrix[1:].mean(axis=1)).max() < 0.02
    recipe = make_recipe(model.card.recipe["data"], run / "recipe.json")
    start = starting_patterns(recipe, load_dataset(recipe.data))
    trained = load_file(run / "weights.safetensors")["patterns.shades"]
    assert 1e-3 < (trained - start.shades).abs().mean() < 0.2


def test_every_prefix_gives_a_mask_and_more_patterns_a_surer_one(run):
    model, (image, truth) = spilift.load(run), disc(200, 128)
    readings = model.acquisition.matrix() @ image.ravel()
    few, many = model.assess(readings[:16]), model.assess(readings)
    assert min(iou(few.mask, truth), iou(many.mask, truth)) > 0.8
    assert (few.used, many.used) == (16, 128)
    drowned = model.assess(spilift.simulate(model.acquisition.first(16), image, snr=0))
    assert drowned.expected_iou < many.expected_iou


def test_exported_frames_are_the_models_patterns_even_for_a_turned_bench(run, tmp_path):
    model, (image, _) = spilift.load(run), disc(201, 128)
    spilift.export_frames(model.acquisition, tmp_path / "f", "128x128", profile=Profile(turn=90))
    seen = np.rot90(image, -1)
    levels = [seen[np.asarray(Image.open(f))].sum() for f in sorted(tmp_path.glob("f/*.png"))]
    np.save(tmp_path / "c.npy", levels)
    (result,) = spilift.segment_file(model, tmp_path / "c.npy")
    assert iou(result.mask, model.predict(model.acquisition.measure(image))) > 0.999
    stored = json.loads((tmp_path / "f" / "manifest.json").read_text())["acquisition"]
    assert Acquisition.from_record(stored) == Acquisition.from_patterns(model.acquisition.matrix())
    with pytest.raises(SpiliftError, match="`spilift patterns` instead"):
        spilift.segment_file(model, tmp_path / "c.npy", Profile(turn=90))


def test_dithering_keeps_the_smooth_picture():
    shades = 0.8 * torch.sin(torch.arange(64.0) / 7).expand(1, 64, 64)
    error = gaussian_filter((dither(shades) - shades)[0].numpy(), 2)
    assert np.abs(error[4:-4, 4:-4]).max() < 0.06


@pytest.mark.parametrize("count", [8, 24])
def test_the_regression_lift_of_a_prefix_is_its_ridge_regression(count):
    rng = np.random.default_rng(0)
    scenes = gaussian_filter(rng.random((500, 1, 32, 32)), (0, 0, 2, 2)).astype(np.float32)
    acquisition = Acquisition.from_patterns(rng.choice([-1, 1], (24, 32, 32)))
    readings = acquisition.measure(scenes[:, 0] - scenes.mean(axis=(1, 2, 3))[:, None, None])
    lift = RegressionLift(Blueprint(acquisition))
    lift.fit(torch.from_numpy(readings), torch.from_numpy(scenes))

    lengths = np.linalg.norm(readings, axis=1, keepdims=True)
    lengths += 0.01 * lengths.mean()
    units = (readings / lengths)[:, :count]
    centred = units - units.mean(axis=0)
    pixels = (scenes - scenes.mean(axis=(2, 3), keepdims=True)).reshape(500, -1) / lengths
    ridge = 500 * _RIDGE / 24 * np.eye(count)
    weights = np.linalg.solve(centred.T @ centred + ridge, centred.T @ pixels)
    given = np.pad(units[:1] / np.sqrt((units**2).mean(axis=0).sum()), ((0, 0), (0, 24 - count)))
    lifted = lift(torch.from_numpy(given))[0, 0].detach().numpy().ravel()
    assert np.corrcoef(lifted, centred[0] @ weights)[0, 1] > 0.9999


def test_auto_learns_only_where_that_clearly_wins():
    def chosen(images):
        split = Split(tuple(map(str, range(len(images)))), images, (images > 128).astype(np.uint8))
        recipe = make_recipe("x", size=64, measurements=128)
        patterns = starting_patterns(recipe, Dataset("x", split, split, split, ("ground", "thing")))
        return getattr(patterns, "acquisition", patterns).order

    rng = np.random.default_rng(0)
    everywhere = (255 * (gaussian_filter(rng.normal(size=(1000, 64, 64)), (0, 1, 1)) > 0.1)).astype(
        np.uint8
    )
    assert chosen(everywhere[:24]) == "radial"
    assert chosen(np.pad(everywhere[:, :16, :16], ((0, 0), (24, 24), (24, 24)))) == "learned"


def test_too_many_learned_patterns_are_refused(folder, tmp_path):
    with pytest.raises(SpiliftError, match="At most 1024"):
        spilift.train(folder, tmp_path, patterns="learned", size=64, measurements=2000)


def test_patterns_from_a_manifest_keep_their_check_of_captures(folder, tmp_path):
    spilift.export_frames(spilift.load("digits").acquisition, tmp_path / "f.bin", "128x128")
    manifest = str(tmp_path / "f.bin.manifest.json")
    model = spilift.train(folder, tmp_path / "run", patterns=manifest, width=0.1, steps=2)
    for name in ("digits", "cells"):
        np.save(tmp_path / name, spilift.load(name).acquisition.measure(disc(90, 128)[0]))
    assert spilift.segment_file(model, tmp_path / "digits.npy")[0].used == 512
    with pytest.raises(SpiliftError, match="not those of this model's learned patterns"):
        spilift.segment_file(model, tmp_path / "cells.npy")
