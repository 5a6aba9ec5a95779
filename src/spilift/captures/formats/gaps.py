"""Empty lines amid a table. A lost reading there would give all later ones the wrong patterns."""

from array import array

import numpy as np

_JUMP = 1.5
"""A step of the time axis, over its usual step, from which a row is missing."""


def is_axis(values: np.ndarray) -> bool:
    """Whether a column is a time or an index: it rises, but for the restarts of segments."""
    steps = np.diff(values)
    return bool(np.count_nonzero(steps > 0) > 10 * np.count_nonzero(steps < 0))


class Gaps:
    """The empty lines of one table, each with the number of rows above it."""

    def __init__(self) -> None:
        self._rows, self._lines = array("q"), array("q")

    def add(self, rows: int, line: int) -> None:
        self._rows.append(rows)
        self._lines.append(line)

    def excuse(self, rows: int) -> None:
        """Forget those after so many rows: a comment or a header follows, so they part sections."""
        while self._rows and self._rows[-1] == rows:
            self._rows.pop()
            self._lines.pop()

    def first_suspect(self, table: np.ndarray) -> int | None:
        """The number of the first empty line that may stand for a reading."""
        rows, lines = np.array(self._rows), np.array(self._lines)
        inside = (rows > 0) & (rows < len(table))
        if not inside.any():
            return None
        places, firsts, sizes = np.unique(rows[inside], return_index=True, return_counts=True)
        axis = next(filter(is_axis, table.T), None)
        if axis is not None:
            steps = np.diff(axis)
            suspect = steps[places - 1] > _JUMP * np.nanmedian(steps[steps > 0])
        else:
            runs = np.diff(places, prepend=0, append=len(table))
            # Double spacing, or a line after each pair or capture, parts the rows evenly.
            if (runs == runs[0]).all() and (sizes == sizes[0]).all():
                return None
            suspect = sizes > sizes.min()
            if not suspect.any():
                suspect = np.ones(len(places), bool)
        return int(lines[inside][firsts[suspect][0]]) if suspect.any() else None
