import numpy as np
import onnx
import onnxruntime
import pytest
from support import DIGIT_FILES, RELEASED, digit, disc, iou, scene

import spilift
from spilift import SpiliftError
from spilift.runtime import BUNDLED
from spilift.runtime.loading import BUNDLED_FOLDER
from spilift.training import make_recipe
from spilift.training.migrations import current_settings

DIGITS_FILE = RELEASED / "digits.onnx"


@pytest.fixture(scope="module")
def readings(radial_digits):
    return radial_digits.acquisition.matrix() @ digit().ravel()


def test_a_digit_is_segmented_from_the_dense_matrixs_readings(radial_digits, readings):
    from PIL import Image

    truth = Image.fromarray(np.asarray(Image.open(DIGIT_FILES[0])) > 0).resize((128, 128))
    mask = radial_digits.predict(readings)
    assert (mask.shape, mask.dtype) == ((128, 128), np.uint8)
    assert iou(mask, np.asarray(truth)) > 0.88


@pytest.mark.parametrize("gain", [1e-300, 1e-12, 3.7, 1e25])
def test_gain_and_dc_do_not_matter(radial_digits, readings, gain):
    scaled = gain * readings
    scaled[0] *= 0.3
    assert np.mean(radial_digits.predict(scaled) != radial_digits.predict(readings)) < 2e-4


@pytest.mark.parametrize("count", [0, 1, 9, 70])
def test_a_batch_gives_each_captures_own_mask(shapes, count):
    batch = shapes.acquisition.measure(np.stack([scene(seed) for seed in range(5)]))
    chosen = np.arange(count) % 5
    singles = np.stack([shapes.predict(one) for one in batch])
    masks = shapes.predict(batch[chosen])
    assert masks.shape == (count, 128, 128)
    assert np.count_nonzero(masks != singles[chosen]) <= count


def test_lists_and_integers_are_readings_too(radial_digits, readings):
    counts = np.round(readings * 10).astype(np.int16)
    np.testing.assert_array_equal(
        radial_digits.predict(counts), radial_digits.predict(counts.tolist())
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda r: np.where(np.arange(512) == 7, np.nan, r), "Reading 7 .*NaN"),
        (lambda r: np.where(np.arange(512) == 0, np.inf, r), "infinite"),
        (lambda r: r * 0, "flat"),
        (lambda r: r * 0 + 2.5, "flat"),
        (lambda r: np.eye(512)[0], "flat"),
        (lambda r: np.stack([r, r * 0]), "Capture 1 .*flat"),
        (lambda r: r[:500], "reads 512 measurements, but got 500"),
        (lambda r: np.tile(r, 2), "halves of pairs"),
        (lambda r: r.reshape(2, 16, 16), "shape"),
        (lambda r: r + 1j, "real numbers"),
        (lambda r: [r, r[:5]], "differ in length"),
    ],
)
def test_bad_readings_give_no_mask(radial_digits, readings, spoil, message):
    with pytest.raises(SpiliftError, match=message):
        radial_digits.predict(spoil(readings))


def test_shapes_reads_prefixes_and_scattered_subsets(shapes):
    image, truth = disc(0, 128)
    readings = shapes.acquisition.measure(image)
    present = np.random.default_rng(0).random(len(readings)) > 0.2
    assert iou(shapes.predict(readings[:64]), truth) > 0.8
    assert iou(shapes.predict(np.where(present, readings, np.nan), present), truth) > 0.9
    with pytest.raises(SpiliftError, match="reads 16 to"):
        shapes.predict(readings[:8])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:200_000] + b"\1\2\3\4" + content[200_004:],
        lambda content: b"",
        lambda content: b"not a model",
    ],
    ids=["truncated", "one wrong weight", "empty", "other"],
)
def test_a_damaged_model_is_refused(tmp_path, spoil):
    (tmp_path / "m.onnx").write_bytes(spoil(DIGITS_FILE.read_bytes()))
    with pytest.raises(SpiliftError, match="damaged"):
        spilift.load(tmp_path / "m.onnx")


def test_a_newer_format_is_refused(tmp_path):
    model = onnx.load(DIGITS_FILE)
    next(e for e in model.metadata_props if e.key == "spilift.format_version").value = "4"
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(SpiliftError, match=r"version 4, newer.*Upgrade"):
        spilift.load(tmp_path / "m.onnx")


def test_the_file_runs_in_onnx_runtime_alone(radial_digits, readings):
    onnx.checker.check_model(DIGITS_FILE)
    session = onnxruntime.InferenceSession(DIGITS_FILE)
    (masks,) = session.run(["mask"], {"readings": readings[None].astype(np.float32)})
    np.testing.assert_array_equal(masks[0], radial_digits.predict(readings))


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_models_are_small_and_come_with_their_recipes(name):
    recipe = spilift.load(name).card.recipe
    assert (BUNDLED_FOLDER / f"{name}.onnx").stat().st_size <= 6_000_000
    rebuilt = make_recipe(recipe["data"], BUNDLED_FOLDER / f"{name}.json")
    assert rebuilt == type(rebuilt).model_validate(current_settings(recipe))


@pytest.mark.parametrize(
    ("name", "data", "floor"), [("digits", "mnist", 0.88), ("cells", "wbc", 0.87)]
)
def test_bundled_models_hold_their_scores_at_20_db(real_data, name, data, floor):
    assert spilift.evaluate(spilift.load(name), data, snr=20)["foreground_miou"] > floor


def test_data_with_other_classes_is_refused(folder):
    with pytest.raises(SpiliftError, match="same classes"):
        spilift.evaluate(spilift.load("cells"), folder)
