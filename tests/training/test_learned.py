import json

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file
from scipy.ndimage import gaussian_filter
from support import disc, iou, write_folder

import spilift
from spilift import Acquisition, Profile, SpiliftError
from spilift.datasets import load_dataset
from spilift.optics.patterns.pixels import dither
from spilift.training import make_recipe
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
    np.save(tmp_path / "turned.npy", model.acquisition.measure(seen.copy()))
    (turned,) = spilift.segment_file(model, tmp_path / "turned.npy", Profile(turn=90))
    assert iou(turned.mask, result.mask) > 0.9


def test_dithering_keeps_the_smooth_picture():
    shades = 0.8 * np.sin(np.arange(64.0) / 7) * np.ones((1, 64, 1))
    error = gaussian_filter((dither(shades) - shades)[0], 2)
    assert np.abs(error[4:-4, 4:-4]).max() < 0.06


def test_too_many_learned_patterns_are_refused(folder, tmp_path):
    with pytest.raises(SpiliftError, match="At most 1024"):
        spilift.train(folder, tmp_path, patterns="learned", size=64, measurements=2000)


def test_a_model_can_take_the_frames_of_a_manifest_or_of_another_model(folder, tmp_path):
    shown = spilift.load("digits").acquisition
    spilift.export_frames(shown, tmp_path / "f.bin", "128x128")
    for index, patterns in enumerate([str(tmp_path / "f.bin.manifest.json"), "digits"]):
        model = spilift.train(folder, tmp_path / str(index), patterns=patterns, width=0.1, steps=2)
        assert model.acquisition == shown


def test_a_model_with_learned_patterns_reads_hadamard_rows_too(run):
    radial, (image, truth) = Acquisition.named("radial", 128, 256), disc(202, 128)
    assert iou(spilift.load(run).with_patterns(radial).predict(radial.measure(image)), truth) > 0.85


def test_learned_patterns_train_under_the_noise_of_radial_ones():
    assert make_recipe("mnist", patterns="learned").noise_reference == "radial"
    assert make_recipe("mnist").patterns == "radial"
