import numpy as np
import pytest

from spilift.bench.refresh import Refresh
from spilift.bench.screen import packed, plane

REFRESH = 1 / 59.94


class Monitor:
    """A clock, and swaps that end a little after the next refresh. `seen` has each refresh."""

    def __init__(self, stalls=None):
        self.time, self.seen, self.stalls = 0.0, [], stalls or {}
        self.rng = np.random.default_rng(0)

    def draw(self, index):
        self.drawn = index
        self.time += 0.001 + REFRESH * self.stalls.pop(index, 0)

    def swap(self):
        refresh = int(self.time / REFRESH) + 1
        self.seen += self.seen[-1:] * (refresh - len(self.seen) - 1) + [self.drawn]
        self.time = refresh * REFRESH + self.rng.exponential(0.0005)

    def play(self, count, hold):
        refresh = Refresh.measure(lambda: (self.draw(None), self.swap()), lambda: self.time)
        assert refresh.is_locked
        assert refresh.seconds == pytest.approx(REFRESH, rel=0.002)
        dropped = refresh.play(self.draw, self.swap, count, hold)
        assert self.seen[-1] is None
        return dropped, [index for index in self.seen if index is not None]


@pytest.mark.parametrize("hold", [1, 3])
def test_every_picture_gets_its_refreshes_over_minutes(hold):
    assert Monitor().play(4000, hold) == (0, np.arange(4000).repeat(hold).tolist())


@pytest.mark.parametrize(("hold", "stall", "dropped"), [(1, 1, 2), (3, 1, 1), (8, 1, 0), (3, 7, 3)])
def test_a_late_picture_is_counted_and_later_ones_are_on_time(hold, stall, dropped):
    counted, seen = Monitor({20: stall}).play(50, hold)
    assert counted == dropped
    assert seen[25 * hold :] == np.arange(25, 50).repeat(hold).tolist()


def test_planes_are_packed_in_tis_order():
    frames = np.random.default_rng(0).random((20, 6, 5)) < 0.5
    red, green, blue = np.moveaxis(packed(frames).astype(int), 2, 0)
    word = green + 256 * red + 65536 * blue
    assert np.array_equal(word, np.tensordot(2 ** np.arange(20), frames, 1))
    for index, frame in enumerate(frames):
        assert np.array_equal(plane(packed(frames), index), 255 * np.dstack([frame] * 4))
