import numpy as np
import pytest
import torch
from scipy.fft import dctn, idctn
from sklearn.linear_model import Lasso
from support import scene

from spilift import Acquisition
from spilift.optics import admm, back_project
from spilift.optics.reconstruction import solve_lasso

IMAGE = scene(3, side=32)
RNG = np.random.default_rng(0)


def sensing_of_dct(acquisition):
    patterns = acquisition.matrix().astype(float).reshape(-1, 32, 32)
    return dctn(patterns, axes=(1, 2), norm="ortho").reshape(len(patterns), -1)


def test_back_projection_of_the_whole_basis_is_the_scene():
    acquisition = Acquisition.named("zigzag", 32)
    expected = (IMAGE - IMAGE.min()) / np.ptp(IMAGE)
    for gain in (1, 1e-12):
        image = back_project(acquisition, gain * acquisition.measure(IMAGE))
        np.testing.assert_allclose(image, expected, atol=1e-9)


@pytest.mark.parametrize(
    "acquisition",
    [
        Acquisition.from_rows(RNG.permutation(1024)[:200], 32),
        Acquisition.from_patterns(RNG.choice([-1, 1], (120, 32, 32))),
    ],
    ids=["hadamard", "dense"],
)
def test_admm_converges_to_the_lasso_solution(acquisition):
    readings, weight = acquisition.measure(IMAGE), 40
    lasso = Lasso(weight / len(readings), fit_intercept=False, tol=1e-12, max_iter=100_000)
    lasso.fit(sensing_of_dct(acquisition), readings)
    ours = solve_lasso(acquisition, readings, weight, rho=150, iterations=3000)
    np.testing.assert_allclose(ours, idctn(lasso.coef_.reshape(32, 32), norm="ortho"), atol=1e-3)


def test_admm_follows_the_papers_hundred_iterations():
    acquisition = Acquisition.named("natural", 32, 128)
    matrix, readings = sensing_of_dct(acquisition), acquisition.measure(IMAGE)
    z = u = np.zeros(1024)
    for _ in range(100):
        a = z - u + matrix.T @ (readings - matrix @ (z - u)) / (1 + 1024)
        z = np.sign(a + u) * np.maximum(np.abs(a + u) - 0.01, 0)
        u = u + a - z
    image = idctn(a.reshape(32, 32), norm="ortho")
    expected = (image - image.min()) / np.ptp(image)
    np.testing.assert_allclose(admm(acquisition, readings), expected, atol=1e-9)
    batch = torch.tensor(np.stack([readings, readings]), dtype=torch.float32)
    np.testing.assert_allclose(admm(acquisition, batch)[1], expected, atol=1e-3)
