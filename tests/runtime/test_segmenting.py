import numpy as np
import pytest
from scipy.linalg import hadamard
from skimage.filters import threshold_otsu
from support import digit, frame_levels, iou, scene

import spilift
from spilift import Acquisition, Profile, SpiliftError


@pytest.fixture
def segment(tmp_path):
    def run(model, readings, measurements=None, **options):
        np.save(tmp_path / "capture.npy", readings)
        (result,) = spilift.segment_file(
            model, tmp_path / "capture.npy", Profile(**options), measurements
        )
        return result

    return run


@pytest.fixture(scope="module")
def direct(radial_digits):
    return radial_digits.predict(radial_digits.acquisition.measure(digit()))


@pytest.mark.parametrize(
    ("order", "side", "count"),
    [
        ("zigzag", 64, 4096),
        ("zigzag", 128, 900),
        ("natural", 32, 1024),
        ("cake-cutting", 256, 3000),
    ],
)
def test_other_orders_and_sizes_are_matched_by_pattern(
    radial_digits, direct, segment, order, side, count
):
    image = digit().repeat(2, 0).repeat(2, 1).reshape(side, 256 // side, side, -1).mean((1, 3))
    readings = Acquisition.named(order, side, count).measure(image)
    assert iou(segment(radial_digits, readings, patterns=order, size=side).mask, direct) > 0.999


def test_a_longer_capture_in_the_models_order_needs_no_options(radial_digits, direct, segment):
    readings = Acquisition.named(radial_digits.acquisition.order, 128, 1024).measure(digit())
    assert iou(segment(radial_digits, readings).mask, direct) > 0.999


@pytest.mark.parametrize(
    ("options", "as_the_bench_sees_it"),
    [
        ({"flip": "horizontal"}, np.fliplr),
        ({"flip": "vertical"}, np.flipud),
        ({"transpose": True}, np.transpose),
        ({"turn": 90}, lambda image: np.rot90(image, -1)),
        ({"flip": "horizontal", "turn": 270}, lambda image: np.fliplr(np.rot90(image))),
    ],
)
def test_orientation_is_undone_before_the_model(
    radial_digits, direct, segment, options, as_the_bench_sees_it
):
    readings = radial_digits.acquisition.measure(as_the_bench_sees_it(digit()))
    result = segment(radial_digits, readings, **options)
    # Transposing moves two of the last patterns out of the model's set.
    assert (result.used, "Only 510 of" in result.notes[-1]) in ((512, False), (510, True))
    assert iou(result.mask, direct) > (0.999 if result.used == 512 else 0.98)


def test_a_grid_of_coefficients_is_read(radial_digits, direct, segment):
    walsh = hadamard(128)
    walsh = walsh[np.argsort((np.diff(walsh) != 0).sum(axis=1))]
    grid = np.zeros((64, 64))
    grid[:30, :30] = (walsh @ digit() @ walsh.T)[:30, :30]
    assert iou(segment(radial_digits, grid).mask, direct) > 0.999
    grid[20:] = 0
    with pytest.raises(SpiliftError, match="needs all"):
        segment(radial_digits, grid)


def test_missing_patterns_never_pass_silently(radial_digits, shapes, segment):
    readings = Acquisition.named("zigzag", 128, 512).measure(digit())
    with pytest.raises(SpiliftError, match=r"give 4\d\d of the model's 512"):
        segment(radial_digits, readings, patterns="zigzag")
    result = segment(shapes, readings)
    assert result.used == 512
    assert all(note.startswith("Guessed:") for note in result.notes), "Each reading was used."


def test_a_dropout_is_left_out_or_refused(radial_digits, shapes, segment):
    def dropped(model):
        levels = frame_levels(model.acquisition, digit(), dark=0.02, noise=1e-4)
        levels[300:308] = 0.02
        return levels

    assert segment(shapes, dropped(shapes)).used == shapes.acquisition.measurements - 4
    with pytest.raises(SpiliftError, match="dropout at readings 300-307"):
        segment(radial_digits, dropped(radial_digits))


def test_a_saturated_or_absent_dc_reading_costs_nothing(radial_digits, direct, segment, tmp_path):
    levels = frame_levels(radial_digits.acquisition, 1 + digit(), noise=1e-6)
    result = segment(radial_digits, np.minimum(levels, 0.6))
    assert iou(result.mask, direct) > 0.99
    assert "Saturation at readings 0 " in result.notes[0]
    np.savetxt(tmp_path / "rows.txt", radial_digits.acquisition.rows[1:], "%d")
    result = segment(
        radial_digits,
        radial_digits.acquisition.measure(digit())[1:],
        patterns=str(tmp_path / "rows.txt"),
    )
    assert (iou(result.mask, direct), result.used) == (1, 511)


def test_a_capture_that_carries_other_patterns_needs_a_model_that_reads_any(
    radial_digits, shapes, tmp_path
):
    natural = Acquisition.named("natural", 128, 512)
    spilift.save_capture(tmp_path / "c.csv", natural.measure(digit()), natural)
    with pytest.raises(SpiliftError, match="512 natural patterns"):
        spilift.segment_file(radial_digits, tmp_path / "c.csv")
    # These patterns cannot see height, so the mask is poor, and must not promise otherwise.
    (result,) = spilift.segment_file(shapes, tmp_path / "c.csv")
    assert result.expected_iou < max(0.5, iou(result.mask, digit() > 0.5) + 0.3)
    with pytest.raises(SpiliftError, match="Drop --patterns"):
        spilift.segment_file(radial_digits, tmp_path / "c.csv", Profile(patterns="radial"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda r: Acquisition.named("natural", 128, 512).measure(digit()), "--patterns natural"),
        (lambda r: Acquisition.named("zigzag", 128, 512).measure(digit()), "--patterns zigzag"),
        (lambda r: np.random.default_rng(0).normal(size=512), "only noise"),
        (lambda r: np.random.default_rng(0).normal(5, 0.1, 1024), "only noise"),
        (lambda r: np.r_[r[0], np.random.default_rng(0).permutation(r[1:])], "only noise"),
        (lambda r: np.roll(r, -1), "slipped"),
        (lambda r: np.r_[0.1, r], "slipped"),
        (lambda r: np.where(np.arange(512) == 9, np.nan, r), "NaN"),
        (lambda r: np.full(512, 1.5), "flat"),
        (lambda r: r[:5], "needs all"),
        (lambda r: np.random.default_rng(0).normal(size=20001), "--patterns"),
    ],
)
def test_an_unsound_capture_gets_an_explanation_and_no_mask(radial_digits, segment, make, message):
    with pytest.raises(SpiliftError, match=message):
        segment(radial_digits, make(radial_digits.acquisition.measure(digit())))


def test_captures_in_a_row_are_parted(radial_digits, tmp_path):
    images = [digit(0), digit(1), scene()]
    np.save(
        tmp_path / "c.npy",
        np.concatenate([frame_levels(radial_digits.acquisition, i) for i in images]),
    )
    results = spilift.segment_file(radial_digits, tmp_path / "c.npy")
    for image, result in zip(images, results, strict=True):
        assert (
            iou(result.mask, radial_digits.predict(radial_digits.acquisition.measure(image))) > 0.99
        )


@pytest.mark.parametrize("name", ["ala1_181125", "coliseo1_201125", "usaf1_271125"])
def test_a_real_capture_in_another_order_gets_that_order_named(real_data, radial_digits, name):
    path = real_data / "captures" / f"{name}.txt"
    (guessed,) = spilift.segment_file(radial_digits, path)
    (stated,) = spilift.segment_file(radial_digits, path, Profile(patterns="zigzag", size=64))
    assert "--patterns zigzag --size 64" in " ".join(guessed.notes)
    np.testing.assert_array_equal(guessed.mask, stated.mask)
    with pytest.raises(SpiliftError, match="they look like zigzag"):
        spilift.segment_file(radial_digits, path, Profile(patterns="natural", size=64))


@pytest.mark.parametrize(("count", "back_projection"), [(512, 0.67), (1024, 0.80)])
def test_the_real_bar_target_beats_back_projection(real_data, shapes, count, back_projection):
    path = real_data / "captures" / "usaf1_271125.txt"
    readings = np.array(path.read_text().replace(",", ".").split(), float)
    image = Acquisition.named("zigzag", 64).adjoint(readings[::2] - readings[1::2])
    reference = (image > threshold_otsu(image)).repeat(2, 0).repeat(2, 1)
    (result,) = spilift.segment_file(shapes, path, Profile(patterns="zigzag", size=64), count)
    assert iou(result.mask, reference) > back_projection
