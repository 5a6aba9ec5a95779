import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.measure import label, regionprops

from spilift import SpiliftError
from spilift.runtime.objects import find_objects
from spilift.runtime.tracks import PATIENCE, Tracker


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.integers(0, 3))
)
def test_objects_are_those_of_scikit_image(mask):
    chances = np.random.default_rng(0).random((4, *mask.shape))
    expected = []
    for region in regionprops(label(mask, connectivity=2)):
        rows, columns = region.coords.T
        class_id, (top, left, below, beyond) = mask[rows[0], columns[0]], region.bbox
        box, sureness = (left, top, beyond - 1, below - 1), chances[class_id, rows, columns].mean()
        expected.append((class_id, region.area, *box, *region.centroid, sureness))
    objects = find_objects(mask, chances)
    found = [
        (o.class_id, o.area, o.left, o.top, o.right, o.bottom, o.y, o.x, o.confidence)
        for o in objects
    ]
    np.testing.assert_allclose(sorted(found), sorted(expected))
    assert [o.area for o in objects] == sorted((o.area for o in objects), reverse=True)


@pytest.mark.parametrize(
    ("mask", "chances"),
    [
        (np.ones((2, 4, 4), int), None),
        (np.ones((4, 4)), None),
        (np.ones((4, 4), int), np.ones((1, 4, 4))),
    ],
)
def test_what_is_no_mask_is_refused(mask, chances):
    with pytest.raises(SpiliftError, match="shape"):
        find_objects(mask, chances)


def squares(*centres, half=6, classes=(1, 1, 1)):
    """The objects of a mask of squares at x + iy."""
    mask, (y, x) = np.zeros((96, 128), np.uint8), np.ogrid[:96, :128]
    for centre, class_id in zip(centres, classes, strict=False):
        mask[(abs(x - centre.real) <= half) & (abs(y - centre.imag) <= half)] = class_id
    return find_objects(mask)


def id_at(centre, objects):
    return min(objects, key=lambda o: abs(complex(o.x, o.y) - centre)).track


@given(
    heading=st.floats(0, 6.28),
    apart=st.floats(1.0, 5.28),
    captures=st.integers(15, 90),
    classes=st.sampled_from([(1, 1), (1, 2)]),
)
def test_like_objects_keep_their_ids_through_a_crossing(heading, apart, captures, classes):
    arms, tracker = 38 * np.exp(1j * np.array([heading, heading + apart])), Tracker()
    path = 64 + 48j + np.linspace(-1, 1, captures)[:, None] * arms
    seen = [tracker.update(squares(*centres, classes=classes)) for centres in path]
    before, after = ([id_at(centre, seen[end]) for centre in path[end]] for end in (0, -1))
    assert before == after
    assert sorted(after) == [1, 2]


def test_objects_that_meet_and_turn_back_keep_their_ids():
    tracker = Tracker()
    for gap in [*range(30, 4, -1), *range(4, 30)]:
        objects = tracker.update(squares(64 - gap + 48j, 64 + gap + 48j))
    assert [id_at(x + 48j, objects) for x in (35, 93)] == [1, 2]


@pytest.mark.parametrize(("lost", "expected"), [(PATIENCE, 1), (PATIENCE + 1, 2)])
@pytest.mark.parametrize("skipped", [False, True])
def test_a_track_outlasts_only_a_brief_loss(lost, expected, skipped):
    tracker = Tracker()
    for capture in range(5 + lost):
        if capture < 5:
            tracker.update(squares(10 + 5 * capture + 40j))
        elif not skipped:
            tracker.update([])
    (found,) = tracker.update(squares(10 + 5 * (5 + lost) + 40j), 5 + lost)
    assert found.track == expected


def test_a_far_object_or_another_class_never_inherits_an_id():
    tracker = Tracker()
    tracker.update(squares(20 + 20j))
    objects = tracker.update(squares(100 + 80j, 20 + 20j, classes=(1, 2)))
    assert sorted(o.track for o in objects) == [2, 3]
    with pytest.raises(SpiliftError, match="cannot follow"):
        tracker.update([], 1)


def test_specks_of_noise_take_no_id_from_crossing_objects():
    tracker, rng = Tracker(), np.random.default_rng(0)
    for x in range(20, 109):
        centres = x + 46j, 128 - x + 50j
        specks = squares(*(rng.integers(45, 85, 3) + 1j * rng.integers(30, 38, 3)), half=0)
        objects = tracker.update(squares(*centres) + specks)
    assert [id_at(centre, objects) for centre in centres] == [1, 2]
