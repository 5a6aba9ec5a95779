import numpy as np
import pytest
import torch
from support import scene

from spilift import Acquisition, SpiliftError
from spilift.optics import Detector, add_gaussian_noise

ACQUISITION = Acquisition.named("radial", 128, 512)
SCENES = np.tile(scene(), (400, 1, 1))
CLEAN = ACQUISITION.measure(SCENES)


def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize("snr", [0, 10, 40])
def test_realised_snr_is_nominal_and_reaches_dc(snr):
    noise = add_gaussian_noise(CLEAN, snr, ACQUISITION.is_ac, rng()) - CLEAN
    assert 20 * np.log10(CLEAN[0, 1:].std(ddof=1) / noise.std()) == pytest.approx(snr, abs=0.05)
    assert noise[:, 0].std() == pytest.approx(noise.std(), rel=0.15)


def test_sigma_is_bessel_corrected_and_ignores_dc_wherever_it_stands():
    acquisition = Acquisition.from_rows([5, 9, 0, 2], 32)
    readings = np.array([1.0, 2.0, 1000.0, 6.0])
    expected = readings + np.std([1, 2, 6], ddof=1) / 10 * rng().standard_normal(4)
    np.testing.assert_allclose(add_gaussian_noise(readings, 20, acquisition.is_ac, rng()), expected)


def test_torch_gets_the_same_noise_and_infinity_adds_none():
    snr = np.array([10, np.inf])
    noisy = add_gaussian_noise(torch.tensor(CLEAN[:2]), snr, ACQUISITION.is_ac, rng())
    np.testing.assert_allclose(noisy, add_gaussian_noise(CLEAN[:2], snr, ACQUISITION.is_ac, rng()))
    np.testing.assert_array_equal(noisy[1], CLEAN[1])


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_shot_noise_has_the_skellam_mean_and_variance(convert):
    total, photons = CLEAN[0, 0], 100
    noisy = np.asarray(Detector(photons=photons).read(ACQUISITION, convert(SCENES), rng()))
    in_photons = (noisy - CLEAN) * photons / total
    assert in_photons.var() == pytest.approx(photons, rel=0.02)
    assert in_photons.mean() == pytest.approx(0, abs=0.1)
    counts = noisy * photons / total
    np.testing.assert_allclose(counts, counts.round(), atol=1e-6)


def test_unusable_levels_are_refused():
    with pytest.raises(SpiliftError, match="SNR"):
        add_gaussian_noise(CLEAN, np.nan, ACQUISITION.is_ac, rng())
    with pytest.raises(SpiliftError, match="Photons"):
        Detector(photons=0).read(ACQUISITION, SCENES, rng())
