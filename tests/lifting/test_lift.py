"""The lift against the textbook formula for a Gaussian posterior, worked out on pixels."""

import numpy as np
import pytest
import torch
from support import scene

from spilift import Acquisition, SpiliftError, simulate
from spilift.lifting import Lift, Prior, cache, factorise
from spilift.lifting.lift import unpack
from spilift.lifting.prior import cosines
from spilift.optics.resampling import area_weights, resampled

SCENES = np.stack([scene(seed, 64) for seed in range(420)]).astype(np.float32)
PRIOR, HELD = Prior.fit(SCENES[20:]), SCENES[:20]
RNG = np.random.default_rng(0)


def pictures(patterns, readings, in_order=False):
    lift = Lift(PRIOR, patterns, factorise(PRIOR, patterns, 64, in_order), 64)
    return unpack(lift(np.atleast_2d(readings).astype(np.float32)), 64)[0][:, 0]


def likeness(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


def posterior_mean(matrix, readings, noise_share):
    """Σ as 4,096 pixels squared is never formed: only its factor is."""
    fine = (np.arange(64 * 20) + 0.5) / (64 * 20)
    waves = np.cos(np.pi * np.arange(64)[:, None] * fine).reshape(64, 64, 20).mean(axis=2)
    waves[1:] *= np.sqrt(2)
    spectra = (waves @ matrix.reshape(-1, 64, 64) @ waves.T).reshape(len(matrix), -1)
    components = np.pad(PRIOR.components.reshape(-1, 32, 32), ((0, 0), (0, 32), (0, 32)))
    components = components.reshape(len(components), -1)
    cross = spectra * PRIOR.rest.ravel() + spectra @ components.T @ components
    covariance = cross @ spectra.T
    covariance += noise_share * covariance.diagonal().mean() * np.eye(len(matrix))
    return waves.T @ (np.linalg.solve(covariance, readings) @ cross).reshape(64, 64) @ waves


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("name", ["radial", "fourier", "haar", "random"])
def test_the_picture_is_the_posterior_mean(name, in_order):
    if name == "random":
        patterns = Acquisition.from_patterns(RNG.normal(size=(60, 64, 64)))
    else:
        patterns = Acquisition.named(name, 64, 60)
    readings, ac = patterns.measure(HELD[0]), patterns.is_ac
    factors = factorise(PRIOR, patterns, 64, in_order)
    spectrum = np.tensordot(readings[ac] @ factors.whitening, factors.pictures, 1)
    waves = cosines(len(spectrum), 64)
    expected = posterior_mean(patterns.matrix()[ac], readings[ac], 1e-3)
    assert likeness(waves.T @ spectrum @ waves, expected) > 0.995


def test_every_prefix_of_factors_in_order_is_the_lift_of_those_patterns():
    patterns = Acquisition.named("radial", 64, 300)
    readings = patterns.measure(HELD[1])
    part = pictures(patterns, readings * (np.arange(300) < 40), in_order=True)
    assert likeness(part, pictures(patterns.first(40), readings[:40])) > 0.995


@pytest.mark.parametrize("lost", [[3, 4, 17], np.arange(5, 200, 2)], ids=["few", "half"])
def test_missing_readings_count_as_never_shown(lost):
    patterns = Acquisition.named("radial", 64, 200)
    readings, present = patterns.measure(HELD[2]), ~np.isin(np.arange(200), lost)
    lifted = cache.lift_any(PRIOR, patterns, (readings * present)[None], 64)
    without = pictures(patterns.take(present), readings[present])
    assert likeness(unpack(lifted, 64)[0][:, 0], without) > 0.99


def test_noise_is_noticed_and_damped():
    patterns = Acquisition.named("radial", 64, 1000)
    noisy = simulate(patterns, HELD, snr=0)
    ours, plain = pictures(patterns, noisy), patterns.adjoint(noisy)
    assert all(
        likeness(a, x) > likeness(b, x) + 0.1 for a, b, x in zip(ours, plain, HELD, strict=True)
    )


@pytest.mark.parametrize("count", [900, 2500])
def test_light_levels_need_no_dark_level_gain_or_steady_lamp(count):
    patterns = Acquisition.from_patterns(RNG.exponential(size=(count, 32, 32)))
    levels = patterns.measure(resampled(HELD[3], (32, 32))).astype(np.float64)
    drifted = 1e-9 * (levels * np.linspace(1, 0.8, count) + 500)
    assert likeness(pictures(patterns, drifted), HELD[3]) > 0.95


@pytest.mark.parametrize(("name", "size"), [("natural", 128), ("fourier", "48x96"), ("raster", 64)])
def test_a_whole_basis_of_any_size_gives_the_scene(name, size):
    patterns = Acquisition.named(name, size)
    readings = simulate(patterns, resampled(HELD[4], patterns.size), snr=60)
    assert likeness(pictures(patterns, readings), HELD[4]) > 0.99


def test_torch_gives_what_numpy_gives():
    patterns = Acquisition.named("zigzag", 64, 1500)
    lift = Lift(PRIOR, patterns, factorise(PRIOR, patterns, 64, in_order=True), 64)
    readings = simulate(patterns, HELD[:3], snr=20)
    np.testing.assert_allclose(lift(torch.from_numpy(readings)), lift(readings), atol=5e-3)


def test_a_slow_lift_comes_back_from_the_disk_and_a_damaged_one_is_made_again(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("SPILIFT_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_WORTH_KEEPING_SECONDS", 0)
    patterns, prepared = Acquisition.named("cosine", 64, 50), []
    monkeypatch.setattr(cache, "factorise", lambda *a: prepared.append(a) or factorise(*a))

    def lifted():
        cache._kept_lift.cache_clear()
        return cache.lift_any(PRIOR, patterns, patterns.measure(HELD[:1]), 32)

    first = lifted()
    np.testing.assert_array_equal(lifted(), first)
    assert len(prepared) == 1
    (file,) = (tmp_path / "lifts").iterdir()
    file.write_bytes(file.read_bytes()[:5000])
    np.testing.assert_array_equal(lifted(), first)


def test_too_many_patterns_without_structure_are_refused_at_once():
    with pytest.raises(SpiliftError, match="limit is 32768"):
        factorise(PRIOR, Acquisition.named("radial", 300), 32)


def test_area_weights_are_means_over_a_common_finer_grid():
    values = RNG.random(6)
    np.testing.assert_allclose(area_weights(6, 4) @ values, values.repeat(2).reshape(4, 3).mean(1))
