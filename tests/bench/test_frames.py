import numpy as np
import pytest
from support import scene

from spilift import Acquisition, Profile, SpiliftError
from spilift.bench import Dmd, Frames
from spilift.optics import FAMILIES


def patterned(frames, pictures):
    (top, left), (rows, columns) = frames.corner, frames.span
    pictures = np.stack(list(pictures))
    inside = pictures[:, top : top + rows, left : left + columns]
    assert pictures.shape == frames.shape
    assert inside.sum() == pictures.sum()
    return inside


def test_a_square_stays_square_on_diamond_mirrors():
    frames = Frames(Acquisition.named("zigzag", 128, 2), Dmd.parse("DLP4500"))
    rows, columns = np.nonzero(next(iter(frames)))
    # Mirrors are a square grid turned by 45 degrees: each row fills the gaps of the one before.
    x, y = np.sqrt(2) * (columns + rows % 2 / 2), rows / np.sqrt(2)
    assert np.ptp(x) == pytest.approx(np.ptp(y), rel=0.002)
    assert np.ptp(rows) + 1 == 1024


def test_the_dlp6500_shows_eight_mirrors_a_pixel():
    frames = Frames(Acquisition.named("zigzag", 128, 2), Dmd.parse("dlp6500"))
    assert (frames.shape, frames.scale, frames.corner) == ((4, 1080, 1920), 8, (28, 448))


@pytest.mark.parametrize("family", ["radial", *sorted(set(FAMILIES) - {"radial"})])
@pytest.mark.parametrize("dmd", [Dmd(200, 150), Dmd(140, 220, diamond=True)])
def test_the_light_of_any_familys_frames_gives_its_readings(family, dmd):
    size = (15, 17) if family == "s-matrix" else (16, 32)
    acquisition = Acquisition.named(family, size, 40)
    image, frames = scene(3, 32)[8 : 8 + size[0], : size[1]], Frames(acquisition, dmd)
    spread = np.kron(image, np.ones(np.floor_divide(frames.span, size)))
    spread *= image.sum() / spread.sum()
    truth = acquisition.matrix() @ image.ravel()
    if acquisition.encoding.leaves_offset:
        truth += 2 * acquisition.encoding.bias * image.sum()
    for pictures, white in ((frames, 1), (frames.shades(), 255)):
        levels = (patterned(frames, pictures) * spread).sum(axis=(1, 2)) / white
        readings = acquisition.encoding.readings(levels[None])[0]
        np.testing.assert_allclose(readings, truth, atol=0.005 * image.sum())


def test_the_grey_ground_of_a_wavelet_cancels_mirror_for_mirror():
    acquisition = Acquisition.named("haar", 16).take(slice(200, 201))
    frames = Frames(acquisition, Dmd(80, 80))
    positive, negative = frames
    assert frames.is_grey
    assert np.array_equal(
        positive != negative, np.kron(acquisition.matrix().reshape(16, 16) != 0, np.ones((5, 5)))
    )


def test_a_turned_bench_shows_a_rectangle_turned():
    acquisition = Acquisition.named("zigzag", (16, 32), 12)
    frames = Frames(acquisition, Dmd(16, 32), Profile(turn=90).orientation)
    upright = np.rot90(np.stack(list(frames))[::2], axes=(1, 2))
    assert np.array_equal(upright, acquisition.matrix().reshape(-1, 16, 32) > 0)
    with pytest.raises(SpiliftError, match="smaller --size"):
        Frames(acquisition, Dmd(16, 32))
