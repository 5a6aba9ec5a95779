"""Markers: runs of all-on and all-off frames by which the light itself keeps time.

One comes before the patterns, one after, and more between. They show where the frames begin, how
fast the detector's clock runs, whether a frame slipped, the dark level, and how much AC coupling
has bent the signal.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spilift.errors import SpiliftError

MARKER = np.array([0, 0, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0], bool)
"""The Barker code of length 11, which resembles no shift of itself, after two dark frames.

Its odd length moves it through a video frame's bit planes, so a wrong order of planes breaks it.
"""
_MOST_BETWEEN = 96
"""Frames between two markers. More would save little time, and leave the baseline to wander."""
_CLOCK_ERROR = 0.03
"""How far the detector's rate may lie from what is believed, as for a microcontroller."""
_FAINTEST_FIRST = 0.6
"""Of the best match. Darkness before a marker matches up to a third."""
_PEAK_TOP = 0.7
_LARGEST_SLIP = 0.3
"""In frames. A frame's level is taken a quarter of a frame clear of either end."""
_POINTS_A_FRAME = 32
_MOST_CARRY_OVER = 0.15
"""The share of a step that may be missing from a frame's level."""
_NOT_FOUND = (
    "The photodiode did not see the marker frames. Check that it sees the modulator's light, and "
    "dim other light. If the display or the detector lags, raise margin or picture_time."
)


@dataclass(frozen=True)
class Markers:
    """Where the markers lie among so many frames of patterns.

    >>> Markers(64).firsts, Markers(64).total
    (array([ 0, 45, 90]), 103)
    """

    frames: int

    @cached_property
    def firsts(self) -> np.ndarray:
        """The position of each marker's first frame. There are three at least, to show a slip."""
        blocks = max(2, math.ceil(self.frames / _MOST_BETWEEN))
        before = 2 * np.round(np.linspace(0, self.frames // 2, blocks + 1)).astype(int)
        before[-1] = self.frames
        return before + len(MARKER) * np.arange(blocks + 1)

    @property
    def total(self) -> int:
        return int(self.firsts[-1]) + len(MARKER)

    @property
    def positions(self) -> np.ndarray:
        """(markers, 13): the position of every frame of every marker."""
        return self.firsts[:, None] + np.arange(len(MARKER))

    def find(self, signal: np.ndarray, period: float) -> np.ndarray:
        """The sample at which each of the `total` frames is half way in, and then the end.

        `period` is the number of samples that a frame is believed to take.
        """
        spacing = max(1.0, period / _POINTS_A_FRAME)
        times = np.arange(0, len(signal), spacing)
        match = _match(signal, times, period)

        # Only darkness precedes the first marker, while later patterns may resemble one.
        onset = times[np.argmax(np.abs(match) >= _FAINTEST_FIRST * np.abs(match).max())]
        nearby = match[np.abs(times - onset) <= len(MARKER) * period / 2]
        if -nearby.min() > nearby.max():
            match = -match  # The amplifier inverts.
        found = [_peak(match, spacing, onset, len(MARKER) * period / 2)]
        apart = np.diff(self.firsts)
        for frames in apart:
            reach = (_CLOCK_ERROR * frames + 1.5) * period
            found.append(_peak(match, spacing, found[-1] + frames * period, reach))

        period = (found[-1] - found[0]) / self.firsts[-1]
        ends = [*found, found[-1] + len(MARKER) * period]
        return np.interp(np.arange(self.total + 1), [*self.firsts, self.total], ends)

    def check(self, edges: np.ndarray, levels: np.ndarray) -> None:
        """Refuse frames that were cut at the wrong places. `levels` rise with the light."""
        marked = levels[self.positions]
        is_read = marked[:, MARKER].min(axis=1) > marked[:, ~MARKER].max(axis=1)
        if not is_read[0]:
            raise SpiliftError(_NOT_FOUND)
        gaps, apart = np.diff(edges[self.firsts]), np.diff(self.firsts)
        period = gaps.sum() / apart.sum()
        # An edge's place is known to one sample.
        if not is_read.all() or np.ptp(gaps - period * apart) > _LARGEST_SLIP * period + 1:
            raise SpiliftError(
                "The marker frames did not all come on time: a frame was dropped or repeated, or "
                "samples were lost. Close busy programs, or raise picture_time or margin."
            )
        usual = marked.mean(axis=0)
        on, off = usual[MARKER], usual[~MARKER]
        if max(np.ptp(on), np.ptp(off)) > _MOST_CARRY_OVER * (on.max() - off.min()):
            raise SpiliftError(
                "Like frames give unlike levels: the display or the amplifier is too slow, or "
                "other light flickers. Raise picture_time, lower the gain, or darken the room."
            )

    def uncoupling(self, levels: np.ndarray) -> np.ndarray:
        """The (3,) weights by which a signal and its first two integrals undo AC coupling.

        `levels` holds the (3, total) levels of those three. Such a sum inverts one or two
        high-pass filters, but for a slow baseline. The weights make the markers flat again.
        """
        # The integrals' unknown constants leave a level and a slope free at every marker.
        straight = np.vander(np.arange(len(MARKER)), 2)
        without_line = np.eye(len(MARKER)) - straight @ np.linalg.pinv(straight)
        # The converter's own offset, integrated twice, bends all markers alike.
        common = [MARKER, np.arange(len(MARKER)) ** 2]
        shapes = [np.tile(shape @ without_line, len(self.firsts)) for shape in common]
        target, *terms = (levels[:, self.positions] @ without_line).reshape(len(levels), -1)
        columns = np.stack([*terms, *shapes], axis=1)
        sizes = np.linalg.norm(columns, axis=0) + np.finfo(float).tiny
        multiples = np.linalg.lstsq(columns / sizes, -target)[0] / sizes
        return np.array([1, *multiples[: len(terms)]])

    def above_dark(self, levels: np.ndarray) -> np.ndarray:
        """The levels less the dark level, which is followed from marker to marker."""
        from scipy.interpolate import CubicSpline

        dark = self.positions[:, ~MARKER]
        # The mean follows a sloping baseline, and the median then ignores one stray frame.
        for middle in (np.mean, np.median):
            baseline = CubicSpline(dark.mean(axis=1), middle(levels[dark], axis=1))
            levels = levels - baseline(np.arange(self.total))
        return levels

    def polarity(self, levels: np.ndarray) -> int:
        """-1 where more light gives a lower level."""
        marked = levels[self.positions]
        return -1 if marked[:, MARKER].mean() < marked[:, ~MARKER].mean() else 1

    def removed(self, levels: np.ndarray) -> np.ndarray:
        """The levels of the patterns' frames alone."""
        return np.delete(levels, self.positions)


def window_means(signal: np.ndarray, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The mean from each beginning to its end. Sample k lasts from k to k + 1."""
    # Outside the trace, the signal is taken to stay at its first level.
    running = np.concatenate([[0], np.cumsum(signal - signal[0])])
    at_begin, at_end = np.interp([begins, ends], np.arange(len(running)), running)
    return signal[0] + (at_end - at_begin) / (ends - begins)


def _match(signal: np.ndarray, times: np.ndarray, period: float) -> np.ndarray:
    """How well a marker that began at each time would fit. Steps survive AC coupling."""
    after = window_means(signal, times, times + period / 2)
    steps = after - window_means(signal, times - period / 2, times)
    changes = np.diff(MARKER.astype(int), prepend=0)
    match = np.zeros(len(times))
    for frame in np.flatnonzero(changes):
        match += changes[frame] * np.interp(times + frame * period, times, steps, right=0)
    return match


def _peak(match: np.ndarray, spacing: float, around: float, reach: float) -> float:
    """The time of the highest peak within reach: the middle of its top, which may be flat."""
    first = max(0, int((around - reach) / spacing))
    part = match[first : int((around + reach) / spacing) + 1]
    if not len(part) or not part.max() > 0:
        raise SpiliftError(_NOT_FOUND)
    heights = part - _PEAK_TOP * part.max()
    hills = np.cumsum(heights <= 0)
    weights = np.where((hills == hills[part.argmax()]) & (heights > 0), heights, 0)
    return spacing * (first + np.average(np.arange(len(part)), weights=weights))
