"""Following objects from capture to capture, through brief losses and crossings.

Each track is carried forward at its recent velocity, and objects go to the tracks that expect
them. Objects that touch are one region of the mask. Their tracks then all ride in that region,
keeping their velocities relative to each other, until it parts again.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spilift.errors import SpiliftError
from spilift.runtime.objects import SceneObject

PATIENCE = 10
"""Captures for which a track outlives its object."""
_LONGEST_HIDDEN = 1000
"""The same for an object that is hidden within another's box."""
_ESTABLISHED = 3
"""Sightings from which a track is no speck of noise, and may hide."""
_STRIDE = 8.0
"""Pixels of path over which velocity is taken: far more than a centroid's noise, at any speed."""
_MEMORY = 100
"""The most places that are kept to find that stretch."""
_SLACK = 4.0
"""Pixels by which an object may miss touching the place where it was expected."""
_FIRST_SLACK = 16.0
"""The same while its velocity is unknown, as on its second sighting."""
_EDGE_ERROR = 2.0
"""Pixels by which a box may be off. Obeying it more closely makes slow objects rebound."""
_WHOLE = 0.95
"""From this share of a track's area, an object is in full view."""
_SPECK = 0.25
"""Below this share of a track's area, a region is noise beside the one that covers the track."""
_NO_MATCH = 1e6


class _Track:
    def __init__(self, number: int, found: SceneObject, time: float) -> None:
        self.number, self.class_id = number, found.class_id
        self.path: deque[tuple[float, complex]] = deque(maxlen=_MEMORY)
        self.velocity, self.sightings, self.was_hidden = 0j, 0, False
        self.see(found, time)

    def expected(self, time: float) -> complex:
        then, place = self.path[-1]
        return place + self.velocity * (time - then)

    def move(self, place: complex, time: float) -> None:
        for then, earlier in reversed(self.path):
            self.velocity = (place - earlier) / (time - then)
            if abs(place - earlier) >= _STRIDE:
                break
        self.path.append((time, place))
        self.accounted_for = time

    def see(self, found: SceneObject, time: float) -> None:
        if self.was_hidden and abs(self.expected(time) - _centre(found)) > _SLACK:
            # It was not where it was carried to, so that path tells nothing of its velocity.
            self.path.clear()
            self.velocity = 0j
        self.was_hidden = False
        self.move(_centre(found), time)
        self.area, self.last_seen = found.area, time
        self.extent = _box(found) - [[found.x], [found.y]]
        self.sightings += 1
        self.slack = _SLACK if len(self.path) > 1 else _FIRST_SLACK

    def glimpse(self, part: SceneObject, time: float) -> None:
        """A part's centroid is not the object's, which need only be where it holds that part."""
        expected, (low, high) = self.expected(time), (_box(part) - self.extent).T
        x, y = np.clip([expected.real, expected.imag], high - _EDGE_ERROR, low + _EDGE_ERROR)
        self.move(complex(x, y), time)
        self.last_seen = time


class Tracker:
    """Gives each object an id that it keeps over successive captures. Ids are never used again.

    >>> tracker, mask = Tracker(), np.zeros((16, 16), np.uint8)
    >>> mask[4:8, 2:6] = 1
    >>> from spilift.runtime.objects import find_objects
    >>> [tracker.update(find_objects(np.roll(mask, x, 1)))[0].track for x in range(3)]
    [1, 1, 1]
    """

    def __init__(self, patience: int = PATIENCE, first_id: int = 1) -> None:
        """A track ends once its object has been missing from over `patience` captures in a row."""
        self.next_id, self._patience = first_id, patience
        self._tracks: list[_Track] = []
        self._time = -1

    def update(
        self, objects: Sequence[SceneObject], capture: int | None = None
    ) -> list[SceneObject]:
        """The next capture's objects, in the same order, each with its `track`.

        Give `capture`, its number, where captures may have been skipped. A region of several
        objects that touch has the id of the oldest.
        """
        time = self._time + 1 if capture is None else capture
        if time <= self._time:
            raise SpiliftError(
                f"Capture {time} cannot follow capture {self._time}. Start a new Tracker."
            )
        self._time = time
        self._tracks = [
            track
            for track in self._tracks
            if time - track.accounted_for <= self._patience + 1
            and time - track.last_seen <= max(_LONGEST_HIDDEN, self._patience + 1)
        ]
        tracked = []
        for found, tracks in zip(objects, self._assign(objects), strict=True):
            if not tracks:
                tracks = [_Track(self.next_id, found, time)]
                self._tracks += tracks
                self.next_id += 1
            elif len(tracks) > 1:
                _carry(tracks, found, time)
            elif _is_partly_hidden(tracks[0], found, objects):
                tracks[0].glimpse(found, time)
            else:
                tracks[0].see(found, time)
            tracked.append(replace(found, track=min(track.number for track in tracks)))
        return tracked

    def _assign(self, objects: Sequence[SceneObject]) -> list[list[_Track]]:
        """The tracks that lie in each object."""
        from scipy.optimize import linear_sum_assignment

        assigned: list[list[_Track]] = [[] for _ in objects]
        if not objects or not self._tracks:
            return assigned
        costs, covered = _costs(self._tracks, objects, self._time)
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        matches = {row: column for row, column in pairs if costs[row, column] < _NO_MATCH}
        for row, track in enumerate(self._tracks):
            if row in matches:
                assigned[matches[row]].append(track)
            elif track.sightings >= _ESTABLISHED and covered[row].any():
                track.accounted_for = self._time
                hosts = np.where(covered[row], costs[row], _NO_MATCH)
                if hosts.min() < _NO_MATCH:  # Behind another class, it only goes straight on.
                    assigned[hosts.argmin()].append(track)
        return assigned


def _centre(found: SceneObject) -> complex:
    return complex(found.x, found.y)


def _box(found: SceneObject) -> np.ndarray:
    return np.array([[found.left, found.right], [found.top, found.bottom]])


def _is_partly_hidden(track: _Track, found: SceneObject, objects: Sequence[SceneObject]) -> bool:
    """Whether it has shrunk while it touches an object of another class."""
    return found.area < _WHOLE * track.area and any(
        other.class_id != found.class_id
        and max(other.left, found.left) <= min(other.right, found.right) + 1
        and max(other.top, found.top) <= min(other.bottom, found.bottom) + 1
        for other in objects
    )


def _carry(tracks: Sequence[_Track], region: SceneObject, time: float) -> None:
    """Move tracks on within one region, whose centroid tells only how they moved together.

    Its box tells more, should one of them turn: none sticks out, and each side is touched by one.
    """
    expected = np.array([track.expected(time) for track in tracks])
    expected += _centre(region) - np.average(expected, weights=[track.area for track in tracks])
    x, y = places = np.stack([expected.real, expected.imag])
    extents = np.stack([track.extent for track in tracks], axis=-1)
    for along, (low, high), (before, after) in zip(places, _box(region), extents, strict=True):
        first, last = np.argmin(along + before), np.argmax(along + after)
        along[first] = min(along[first], low - before[first] + _EDGE_ERROR)
        along[last] = max(along[last], high - after[last] - _EDGE_ERROR)
        along.clip(low - before - _EDGE_ERROR, high - after + _EDGE_ERROR, out=along)
    for track, place in zip(tracks, x + 1j * y, strict=True):
        track.move(complex(place), time)
        track.was_hidden = True
        # It may be anywhere in the region, so its size must be able to outweigh its place.
        track.slack = _SLACK + float(np.hypot(*np.ptp(_box(region), axis=1)))


def _costs(
    tracks: Sequence[_Track], objects: Sequence[SceneObject], time: float
) -> tuple[np.ndarray, np.ndarray]:
    """Two (tracks, objects) tables: how badly they fit, and whether the box holds the track."""
    expected = np.array([[track.expected(time)] for track in tracks])
    known_area = np.array([[track.area] for track in tracks])
    slack = np.array([[track.slack] for track in tracks])
    area, left, top, right, bottom = np.transpose(
        [(o.area, o.left - 0.5, o.top - 0.5, o.right + 0.5, o.bottom + 0.5) for o in objects]
    )
    x, y = expected.real, expected.imag
    covered = (left <= x) & (x <= right) & (top <= y) & (y <= bottom)
    distance = np.abs(expected - [_centre(found) for found in objects])
    reach = np.sqrt(known_area / np.pi) + np.sqrt(area / np.pi) + slack
    same_class = np.equal.outer([t.class_id for t in tracks], [o.class_id for o in objects])

    has_home = (covered & same_class).any(axis=1, keepdims=True)
    is_speck = has_home & (area < _SPECK * known_area)
    possible = same_class & (covered | ((distance <= reach) & ~is_speck))
    # Squares make the pairing depend on who is on which side, and not on an error common to all.
    costs = (distance / reach) ** 2 + np.log(area / known_area) ** 2
    return np.where(possible, costs, _NO_MATCH), covered
