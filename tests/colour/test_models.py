import cv2
import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
from PIL import Image
from support import iou
from tinted import SIDE, discs, write_discs

import spilift
from spilift import Acquisition, Faults, SpiliftError
from spilift.datasets import load_dataset, read_scene
from spilift.optics import simulate
from spilift.training.presets import make_recipe, network_for
from spilift.training.starting import Start

SCENES, MASKS = map(np.stack, zip(*map(discs, range(100, 112)), strict=True))
PATTERNS = Acquisition.named("radial", SIDE, 128)
READINGS = simulate(PATTERNS, SCENES, snr=30, colour=True)
TINY = {"size": SIDE, "measurements": 32, "width": 0.5, "batch": 4, "steps": 2}


def five_bands(planes):
    return 200 * np.concatenate([planes, planes[:2] // 2]).astype(np.uint16)


TIFFS = {
    "samples": lambda path, bands: tifffile.imwrite(
        path, np.moveaxis(bands, 0, 2), photometric="minisblack", planarconfig="contig"
    ),
    "planes": lambda path, bands: tifffile.imwrite(
        path, bands, photometric="minisblack", planarconfig="separate"
    ),
    "pages": tifffile.imwrite,
    "imagej": lambda path, bands: tifffile.imwrite(path, bands, imagej=True),
}


def write_bands(root, count, form="samples"):
    return write_discs(root, count, lambda p, x: TIFFS[form](p.with_suffix(".tif"), five_bands(x)))


def test_colour_tells_apart_what_is_equally_bright(colour, tinted_folder):
    assert colour.channels == colour.card.summary()["channels"] == 3
    # Marking both discs, or either by chance, gives at most a half.
    assert iou(colour.predict(READINGS), MASKS) > 0.75
    assert spilift.evaluate(colour, tinted_folder, snr=20)["foreground_miou"] > 0.7


def test_no_channel_has_a_known_gain(colour):
    gained = READINGS * np.array([[1e-6], [40], [-3]])
    assert np.mean(colour.predict(gained) != colour.predict(READINGS)) < 1e-3


def test_one_capture_is_as_one_of_a_batch(colour):
    one, batch = colour.assess(READINGS[2]), colour.assess(READINGS)
    assert one.picture.shape == (3, SIDE, SIDE)
    assert one.used == 128
    np.testing.assert_array_equal(one.mask, batch.mask[2])
    np.testing.assert_allclose(one.picture, batch.picture[2], atol=1e-3)
    for drawn, true in zip(one.picture, SCENES[2], strict=True):
        assert np.corrcoef(drawn.ravel(), true.ravel())[0, 1] > 0.8


def test_a_picture_keeps_its_hue_at_any_gains(colour):
    stain = np.array([0.6, 0.2, 0.8])
    scene = 1 - (1 - stain[:, None, None]) * MASKS[0]
    picture = colour.assess(PATTERNS.measure(scene) * [[5], [1], [0.01]], force=True).picture
    seen = np.median(picture[:, MASKS[0] > 0], axis=1)
    assert seen[2] > seen[0] + 0.1 > seen[1] + 0.4


def test_the_file_runs_alone(colour, colour_run):
    session = onnxruntime.InferenceSession(colour_run / "model.onnx")
    (masks,) = session.run(["mask"], {"readings": READINGS})
    np.testing.assert_array_equal(masks, colour.predict(READINGS))


def test_other_patterns_gaps_and_prefixes(colour):
    fourier = Acquisition.named("fourier", 48, 200)
    larger = np.stack([[cv2.resize(plane, (48, 48)) for plane in scene] for scene in SCENES])
    assert iou(colour.with_patterns(fourier).predict(fourier.measure(larger)), MASKS) > 0.7
    present = np.arange(128) % 9 != 8
    assert iou(colour.assess(READINGS, present, noise=[30, 30, 30]).mask, MASKS) > 0.7
    assert iou(colour.predict(READINGS[..., :48]), MASKS) > 0.6


@pytest.mark.parametrize("dead", [0, 0.3, np.random.default_rng(0).normal(0, 1e5, 128)])
def test_a_dead_channel_is_passed_over(colour, dead):
    readings = READINGS.copy()
    readings[:, 2] = dead
    assert iou(colour.predict(readings), MASKS) > 0.7


def test_readings_for_other_detectors_are_refused(colour, shapes):
    for readings in (READINGS[0, 0], READINGS[:, 0], READINGS[:, :2]):
        with pytest.raises(SpiliftError, match="reads 3 detectors"):
            colour.predict(readings)
    with pytest.raises(SpiliftError, match="reads one detector"):
        shapes.predict(READINGS)
    with pytest.raises(SpiliftError, match="flat"):
        colour.predict(np.ones((3, 128)))


def test_channels_share_their_noise_floor_and_their_photons():
    scenes = np.broadcast_to(SCENES[0, 0] * np.array([1, 0.01])[:, None, None], (300, 2, 32, 32))
    clean = PATTERNS.measure(scenes)
    noise = (simulate(PATTERNS, scenes, snr=20, colour=True) - clean).std(axis=(0, 2))
    power = clean[0, :, 1:].var(axis=1, ddof=1).mean()
    np.testing.assert_allclose(noise, 0.1 * power**0.5, rtol=0.03)
    # A pair's difference has the variance of all its photons, of which each is worth this much.
    shot = (simulate(PATTERNS, scenes, photons=1e4, colour=True) - clean).var(axis=(0, 2))
    light = scenes[0].sum(axis=(1, 2))
    np.testing.assert_allclose(shot, light * light.sum() / 1e4, rtol=0.05)


def test_channels_share_their_bench_but_for_its_gain():
    faults = Faults(shift=0.1, drift=0.3, flicker=0.2, gain=1)
    readings = simulate(PATTERNS, np.stack(3 * [SCENES[0, 0]]), faults=faults, colour=True)
    gains = readings[:, :1] / readings[0, 0]
    np.testing.assert_allclose(readings / gains, np.stack(3 * [readings[0]]), atol=0.1)
    assert np.ptp(gains) > 0.01


@pytest.mark.parametrize("form", TIFFS)
def test_bands_of_a_tiff_are_channels(tmp_path, form):
    dataset = load_dataset(str(write_bands(tmp_path, 8, form)), SIDE)
    bands = five_bands(discs(0)[0])
    image = dataset.all.images[dataset.all.names.index("images/s000.tif")]
    np.testing.assert_allclose(image / 65535, bands / bands.max(), atol=1e-4)
    np.testing.assert_array_equal(read_scene(tmp_path / "images/s000.tif", SIDE), image)


def test_deep_colour_keeps_its_channels_in_order(tmp_path):
    planes = 16 * discs(0)[0].astype(np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), np.moveaxis(planes[::-1], 0, 2))
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(planes, 0, 2), photometric="rgb")
    for name in ("a.png", "a.tif"):
        scene = read_scene(tmp_path / name, SIDE, "colour")
        np.testing.assert_allclose(scene / 65535, planes / planes.max(), atol=1e-4)


def test_bands_train_with_labels_and_learned_patterns(tmp_path, colour):
    data = write_bands(tmp_path / "data", 12)
    rows = [f"s{seed:03}.tif,{'ab'[seed % 2]}" for seed in range(12)]
    (data / "labels.csv").write_text("\n".join(["file,label", *rows]))
    model = spilift.train(data, tmp_path / "run", patterns="learned", **TINY)
    prediction = model.assess(model.acquisition.measure(five_bands(SCENES[0])))
    assert prediction.picture.shape == (5, SIDE, SIDE)
    assert prediction.label_probabilities.shape == (2,)
    with pytest.raises(SpiliftError, match="has 5 bands, and the model reads 3 detectors"):
        spilift.evaluate(colour, data)
    with pytest.raises(SpiliftError, match="5 bands, and spifs reads one"):
        spilift.train(data, tmp_path / "paper", system="spifs", size=SIDE, steps=1)
    (data / "images/s003.tif").unlink()
    Image.fromarray(SCENES[0, 0]).save(data / "images/s003.tif")
    with pytest.raises(SpiliftError, match="5 bands and others 1"):
        load_dataset(str(data), SIDE)


def test_a_grey_model_starts_a_colour_one(shapes):

    recipe = make_recipe("wbc", start="shapes", colour=True)
    network = network_for(recipe, shapes.acquisition, 2, shapes._prior, 3).eval()
    Start.open("shapes").copy_into(network, 2, 3)
    readings = simulate(shapes.acquisition, np.kron(SCENES[0, 0], np.ones((4, 4), np.float32)))
    logits = network.infer(torch.tensor(np.stack(3 * [readings])[None]))
    assert iou(logits[0, 0].detach().numpy(), shapes.predict(readings)) > 0.99


@pytest.mark.parametrize(
    ("data", "settings", "cause"),
    [
        ("wbc", {"system": "stsf"}, "only the default system reads several"),
        ("wbc", {"grey": "clahe"}, "colour or grey"),
        ("shapes", {}, "shapes is grey"),
    ],
)
def test_what_cannot_be_in_colour_is_refused(tmp_path, data, settings, cause):
    with pytest.raises(SpiliftError, match=cause):
        spilift.train(data, tmp_path / "run", colour=True, **settings)
