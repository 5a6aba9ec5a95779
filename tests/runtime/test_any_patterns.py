"""The bundled default models on patterns that are not their own, and their judge."""

import numpy as np
import onnx
import onnxruntime
import pytest
from support import RELEASED, digit, iou, scene

import spilift
from spilift import Acquisition, SpiliftError
from spilift.errors import Refusal
from spilift.optics.resampling import resampled
from spilift.runtime import BUNDLED
from spilift.runtime.loading import BUNDLED_FOLDER

RNG = np.random.default_rng(0)
IMAGE = scene(3)
Y, X = np.mgrid[-1:1:128j, -1:1:128j]
FAMILIES = {
    "fourier": Acquisition.named("fourier", 64, 600),
    "whole fourier": Acquisition.named("fourier", 128),
    "cosine": Acquisition.named("cosine", 100, 500),
    "haar": Acquisition.named("haar", 64, 1024),
    "raster": Acquisition.named("raster", 32),
    "s-matrix": Acquisition.named("s-matrix", 32),
    "whole natural": Acquisition.named("natural", 32),
    "speckle": Acquisition.from_patterns(RNG.exponential(size=(800, 32, 32))),
}


@pytest.fixture(scope="module")
def models():
    return {name: spilift.load(name) for name in BUNDLED}


def read(patterns, image, snr=30):
    return spilift.simulate(patterns, resampled(image, patterns.size), snr=snr)


@pytest.mark.parametrize("patterns", FAMILIES.values(), ids=FAMILIES)
def test_one_model_reads_every_family(shapes, patterns):
    model = shapes.with_patterns(patterns)
    result = model.assess(read(patterns, IMAGE))
    assert result.verdict == "sound"
    assert iou(result.mask, IMAGE > 0.35) > 0.85
    assert np.corrcoef(result.picture.ravel(), IMAGE.ravel())[0, 1] > 0.95
    np.testing.assert_array_equal(model.predict(read(patterns, IMAGE)), result.mask)


def test_a_mask_keeps_its_captures_aspect_ratio(shapes):
    patterns = Acquisition.named("fourier", "24x48", 400)
    mask = shapes.with_patterns(patterns).predict(read(patterns, IMAGE))
    assert iou(mask, resampled(IMAGE, (64, 128)) > 0.35) > 0.85


def test_the_picture_is_truer_than_back_projection(shapes):
    patterns = shapes.acquisition.first(256)
    readings = read(patterns, IMAGE, snr=20)
    errors = [
        1 - np.corrcoef(picture.ravel(), IMAGE.ravel())[0, 1] ** 2
        for picture in (shapes.assess(readings).picture, patterns.adjoint(readings))
    ]
    assert errors[0] < errors[1] / 2


def test_gaps_and_a_lost_dc_pair_cost_little_even_among_sixteen(models):
    model = models["digits"]
    readings = read(model.acquisition, digit())
    for count, lost, floor in ((512, [0, 2, 3, 40], 0.85), (16, [0], 0.9)):
        present = ~np.isin(np.arange(count), lost)
        mask = model.predict(np.where(present, readings[:count], np.nan), present)
        assert iou(mask, model.predict(readings[:count])) > floor


def test_a_wrong_shape_of_present_is_named(shapes):
    with pytest.raises(SpiliftError, match="one boolean for each"):
        shapes.predict(read(shapes.acquisition, IMAGE), np.ones(7, bool))


def test_an_inverting_detector_gives_the_same_mask_and_dark_objects_need_asking_for(shapes):
    readings, backlit = (read(shapes.acquisition, image) for image in (IMAGE, 1 - IMAGE))
    np.testing.assert_array_equal(shapes.predict(-readings), shapes.predict(readings))
    assert iou(shapes.with_dark_objects().predict(backlit), IMAGE > 0.35) > 0.9


def test_a_model_without_a_prior_says_that_it_reads_only_its_own():
    with pytest.raises(SpiliftError, match="only its own"):
        spilift.load(RELEASED / "digits.onnx").with_patterns(FAMILIES["fourier"])


@pytest.mark.parametrize("name", BUNDLED)
def test_the_file_alone_gives_the_masks_of_its_parts(models, name):
    path, model = BUNDLED_FOLDER / f"{name}.onnx", models[name]
    onnx.checker.check_model(path)
    readings = np.stack([read(model.acquisition, image) for image in (digit(), IMAGE, IMAGE.T)])
    readings[2, 100:] = 0
    (masks,) = onnxruntime.InferenceSession(path).run(["mask"], {"readings": readings.astype("f4")})
    assert np.mean(masks != model.predict(readings, readings != 0)) < 1e-4


@pytest.mark.parametrize("name", BUNDLED)
@pytest.mark.parametrize("falloff", [0, 0.1, 0.3])
def test_an_empty_field_gives_an_empty_mask_with_confidence(models, name, falloff):
    model = models[name]
    result = model.assess(read(model.acquisition, 1 - falloff * ((Y - 0.1) ** 2 + X**2) / 2))
    assert (result.verdict, result.mask.any()) == ("empty", False)
    assert result.expected_iou > 0.8


def test_dim_and_tiny_objects_are_still_found(models):
    spot = np.hypot(Y - 0.5, X + 0.3) < 0.07
    for name, image, truth in (
        ("shapes", spot + 0.01, spot),
        ("digits", 1 + digit() / 20, digit() > 0.02),
    ):
        result = models[name].assess(read(models[name].acquisition, image))
        assert result.verdict == "sound"
        assert iou(result.mask, truth) > 0.6


def test_an_unfamiliar_scene_gets_a_mask_that_promises_little(models):
    model = models["digits"]
    result = model.assess(read(model.acquisition, 1 - digit()))
    assert result.verdict == "unfamiliar scene"
    assert result.expected_iou < 0.3


@pytest.mark.parametrize("name", BUNDLED)
def test_other_patterns_and_noise_get_no_mask(models, name, tmp_path):
    model = models[name]
    rng, shown = np.random.default_rng(1), model.acquisition.first(512)
    signs = np.where(shown.is_ac, rng.choice([-1, 1], (30, 512)), 1)
    noise = rng.normal(size=(30, 512)) + 30 * ~shown.is_ac
    for readings, verdict in (
        (read(shown, digit()) * signs, "other patterns"),
        (noise, "too noisy"),
    ):
        batch = model.assess(readings)
        refused = batch.verdict == verdict
        assert refused.mean() > 0.7
        assert not batch.mask[refused].any()
        assert batch.expected_iou[refused].max() == 0
        assert batch.expected_iou.max() < 0.5
    spilift.save_capture(tmp_path / "noise.npy", noise[refused.argmax()], shown)
    with pytest.raises(Refusal, match="only noise"):
        spilift.segment_file(model, tmp_path / "noise.npy")


def test_a_stream_never_settles_on_a_capture_in_doubt(models):
    model = models["digits"]
    stream = model.stream()
    assert not stream.push(read(model.acquisition, 1 - digit()))
    assert (stream.wanted, stream.prediction.used) == (0, 512)


def test_measured_noise_keeps_fine_bars_from_being_damped_as_noise(shapes):
    bars = np.zeros((128, 128))
    for top, left in ((8, 8), (8, 72), (72, 40)):
        bars[top : top + 40, left : left + 40] = np.arange(40) % 10 < 5
    bars[70:] = np.maximum(bars[70:], bars.T[70:])
    clean = shapes.acquisition.first(512).measure(bars)
    readings, noise = read(shapes.acquisition.first(512), bars), clean[1:].std() / 10**1.5
    blind, told = (shapes.assess(readings, noise=given, force=True) for given in (None, noise))
    likeness = [np.corrcoef(one.picture.ravel(), bars.ravel())[0, 1] for one in (blind, told)]
    assert likeness[1] > likeness[0] + 0.005
