import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.ndimage import label

from spilift import Acquisition
from spilift.optics import FIXED_ORDERS


def pictures(order, count=None):
    return Acquisition.named(order, 32, count).matrix().reshape(-1, 32, 32)


def sequencies(patterns):
    down = (np.diff(patterns[:, :, 0]) != 0).sum(axis=1)
    along = (np.diff(patterns[:, 0, :]) != 0).sum(axis=1)
    return list(zip(down.tolist(), along.tolist(), strict=True))


@pytest.mark.parametrize("order", FIXED_ORDERS)
def test_every_order_is_the_whole_basis_with_dc_first(order):
    rows = Acquisition.named(order, 64).rows
    assert rows[0] == 0
    assert sorted(rows) == list(range(64 * 64))


def test_natural_is_sylvesters_matrix():
    np.testing.assert_array_equal(pictures("natural").reshape(1024, -1), hadamard(1024))


def test_sequency_counts_sign_changes_along_the_flattened_pattern():
    changes = (np.diff(pictures("sequency").reshape(1024, -1)) != 0).sum(axis=1)
    np.testing.assert_array_equal(changes, np.arange(1024))


def test_zigzag_walks_the_grid_as_jpeg_does():
    walk = []
    for diagonal in range(63):
        cells = [(y, diagonal - y) for y in range(32) if 0 <= diagonal - y < 32]
        walk += cells if diagonal % 2 else cells[::-1]
    assert walk[:6] == [(0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (0, 2)]
    assert sequencies(pictures("zigzag")) == walk


def test_cake_cutting_sorts_by_connected_regions_then_by_row():
    patterns = pictures("cake-cutting")
    regions = [label(p > 0)[1] + label(p < 0)[1] for p in patterns]
    keys = list(zip(regions, sequencies(patterns), strict=True))
    assert keys == sorted(keys)


def test_radial_sorts_by_squared_sequency_then_by_row():
    keys = [(y * y + x * x, y) for y, x in sequencies(pictures("radial"))]
    assert keys == sorted(keys)


def test_variance_sorts_by_the_variance_of_the_readings():
    scenes = np.random.default_rng(0).random((40, 32, 32)).cumsum(axis=1)
    acquisition = Acquisition.by_variance(scenes)
    variances = (scenes.reshape(40, -1) @ acquisition.matrix().T).var(axis=0)
    assert acquisition.rows[0] == 0
    assert np.all(np.diff(variances[1:]) <= 1e-6)


def test_variance_ties_fall_back_to_radial():
    assert Acquisition.by_variance(np.ones((3, 32, 32))) == Acquisition.named("radial", 32)


@pytest.mark.parametrize(
    ("order", "fingerprint"),
    [
        ("natural", "99ff67d895a98419"),
        ("sequency", "63bec29a6747c2ac"),
        ("zigzag", "fa2bafe101af450e"),
        ("cake-cutting", "53ae855beb556eac"),
        ("radial", "7f2ad6ebf31cf21a"),
    ],
)
def test_orders_are_a_stored_format(order, fingerprint):
    assert Acquisition.named(order, 128).fingerprint == fingerprint
