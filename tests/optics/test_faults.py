import numpy as np
import pytest
import torch
from scipy import ndimage
from support import frame_levels, scene

import spilift
from spilift import Acquisition, Faults, SpiliftError
from spilift.optics import Detector
from spilift.optics.faults import ORDINARY

PATTERNS, IMAGE = Acquisition.named("radial", 64, 100), scene(1, 64)
PERFECT = frame_levels(PATTERNS, IMAGE)
FRAME = np.arange(200)


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        (Faults(), PERFECT),
        (Faults(drift=0.3), PERFECT * np.linspace(1, 0.7, 200)),
        (Faults(lag=0.1), np.convolve(PERFECT, [0.9, 0.1])[:200]),
        (Faults(nonlinearity=0.2), PERFECT - 0.2 * PERFECT**2),
        (Faults(saturation=0.4), PERFECT.clip(max=0.6)),
        (Faults(offset=0.03, gain=1), 2 * (PERFECT + 0.03)),
        (Faults(imbalance=0.01), PERFECT + 0.01 * (FRAME % 2 == 0)),
        (Faults(adc_step=1 / 25), np.round(PERFECT * 20) / 20),
        (Faults(dc_error=-1), PERFECT * (FRAME > 1)),
    ],
    ids=lambda value: ",".join(k for k, v in getattr(value, "__dict__", {}).items() if v),
)
def test_each_detector_fault_is_as_documented(faults, expected):
    levels = Detector(faults=faults).frame_levels(PATTERNS, IMAGE[None], rng())
    np.testing.assert_allclose(levels[0] / IMAGE.sum(), expected, atol=1e-9)


def test_a_point_is_blurred_shifted_and_zoomed_by_the_stated_amounts():
    point = np.zeros((1, 128, 128))
    point[0, 64, 96] = 1
    blurred = Faults(blur=3 / 128).on_scenes(point, rng())[0]
    assert ndimage.center_of_mass(blurred) == pytest.approx((64, 96))
    assert np.sqrt(blurred.sum(0) @ (np.arange(128) - 96) ** 2) == pytest.approx(3, rel=0.02)
    shifted = ndimage.center_of_mass(Faults(shift=2.5 / 128).on_scenes(point, rng())[0])
    assert np.hypot(shifted[0] - 64, shifted[1] - 96) == pytest.approx(2.5)
    zoomed = ndimage.center_of_mass(Faults(zoom=0.1).on_scenes(point, rng())[0])
    assert zoomed[1] == pytest.approx(63.5 + 1.1 * 32.5, abs=0.1)


def test_uneven_light_slopes_and_darkens_the_corners():
    lit = Faults(uneven=0.2).on_scenes(np.ones((1, 128, 128)), rng())[0]
    slope = np.hypot(np.log(lit[-1, 64] / lit[0, 64]), np.log(lit[64, -1] / lit[64, 0]))
    assert (lit[64, 64], slope) == pytest.approx((1, 0.2), abs=0.005)
    assert lit[::127, ::127].mean() == pytest.approx(0.9**2, abs=0.005)


def test_drawn_faults_act_alike_on_numpy_and_torch_and_spare_a_blank_scene():
    scenes = np.stack([scene(1, 64), scene(2, 64), np.zeros((64, 64))])
    faults = ORDINARY.scaled(2).draw(3, rng())

    def read(scenes):
        return Detector(faults=faults).read(PATTERNS, scenes, rng())

    assert np.isfinite(read(scenes)).all()
    np.testing.assert_allclose(read(torch.from_numpy(scenes)), read(scenes), atol=1e-8)


def test_simulate_takes_faults_for_one_scene_or_many():
    one = spilift.simulate(PATTERNS, IMAGE, faults=Faults.parse("gain=1, dc_error=0.25"))
    np.testing.assert_allclose(one, 2 * PATTERNS.measure(IMAGE) * np.r_[1.25, [1] * 99], atol=1e-6)
    assert spilift.simulate(PATTERNS, np.stack([IMAGE] * 3), faults=ORDINARY).shape == (3, 100)


def test_a_list_can_amend_the_ordinary_faults():
    assert vars(Faults.parse("ordinary,drift=0")) == vars(ORDINARY) | {"drift": 0}
    assert Faults.parse("ordinary=2").draw(1000, rng()).drift.max() == pytest.approx(0.78, abs=0.01)


@pytest.mark.parametrize("text", ["drift", "drift=30%", "wobble=1", "drift=30", "lag=nan"])
def test_a_bad_list_is_refused(text):
    with pytest.raises(SpiliftError, match=r"is no fault|must lie from"):
        Faults.parse(text)


def test_a_large_batch_meets_the_same_optics_in_parts(monkeypatch):
    scenes = np.random.default_rng(0).random((7, 32, 32))
    benches = ORDINARY.draw(7, np.random.default_rng(1))
    whole = benches.on_scenes(scenes, np.random.default_rng(2))
    patterns = Acquisition.named("radial", scenes.shape[-2:], 32)
    readings = spilift.simulate(patterns, scenes, faults=benches)
    monkeypatch.setattr("spilift.optics.faults._PIXELS_AT_ONCE", 3 * 32**2)
    np.testing.assert_allclose(benches.on_scenes(scenes, np.random.default_rng(2)), whole)
    parted = spilift.simulate(patterns, scenes, faults=benches)
    np.testing.assert_allclose(parted, readings, rtol=1e-6, atol=1e-6)


def test_flicker_is_one_sine_of_the_stated_depth():
    levels = Detector(faults=Faults(flicker=0.2)).frame_levels(PATTERNS, IMAGE[None], rng())[0]
    lamp = levels[2:] / (IMAGE.sum() * PERFECT[2:]) - 1
    assert np.abs(lamp).max() == pytest.approx(0.2, abs=0.005)
    assert np.ptp((lamp[2:] + lamp[:-2]) / lamp[1:-1]) < 1e-6


def test_ac_coupling_takes_away_the_mean_and_droops():
    levels = Detector(faults=Faults(coupling=0.1)).frame_levels(PATTERNS, IMAGE[None], rng())[0]
    held, expected = PERFECT.mean(), []
    for level in PERFECT:
        expected.append(level - held)
        held += 0.1 * (level - held)
    np.testing.assert_allclose(levels / IMAGE.sum(), expected, atol=1e-9)
