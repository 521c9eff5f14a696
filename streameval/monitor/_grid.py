"""Where buckets begin and end. A position is a time in microseconds, or an event number."""

from __future__ import annotations

from datetime import UTC

import numpy as np
from numpy.typing import NDArray

from streameval._time import DAY, EARLIEST, HOUR, WEEK, format_time, from_wall, to_wall, zone

Positions = NDArray[np.int64]

_FIRST_MONDAY = 4 * DAY


class Grid:
    """Buckets of equal size."""

    first = 0  # no position is lower

    def __init__(self, size: int, origin: int = 0) -> None:
        self.size = size
        self._origin = origin

    def bucket(self, position: int) -> tuple[int, int]:
        """The start and end of the bucket that holds a position."""
        start = position - (position - self._origin) % self.size
        return start, start + self.size

    def buckets(self, positions: Positions) -> tuple[Positions, Positions]:
        starts = positions - self._origin
        starts //= self.size
        starts *= self.size
        starts += self._origin
        return starts, starts + self.size

    def back(self, end: int, span: int) -> int:
        """The start of the window of length `span` that closes at `end`."""
        return self.bucket(max(end - span, self.first))[0]

    def show(self, position: int) -> str | int | None:
        """A bucket's edge as rows give it."""
        return position


class WholeGrid(Grid):
    """One bucket, (0, 1), for everything."""

    def __init__(self) -> None:
        super().__init__(1)

    def bucket(self, position: int) -> tuple[int, int]:
        return 0, 1

    def buckets(self, positions: Positions) -> tuple[Positions, Positions]:
        return np.zeros_like(positions), np.ones_like(positions)

    def show(self, position: int) -> None:
        return None


class TimeGrid(Grid):
    """Equal spans of time, counted from the epoch; weeks start on Monday."""

    first = EARLIEST

    def __init__(self, size: int, timezone: str | None) -> None:
        super().__init__(size, _FIRST_MONDAY if size % WEEK == 0 else 0)
        self._zone = zone(timezone)

    def show(self, position: int) -> str:
        return format_time(position, self._zone)


class CalendarGrid(TimeGrid):
    """Buckets that nest in the days of a time zone, however long those days are.

    Buckets of over an hour follow the wall clock, so a day can have 23 or 25 hours. Shorter ones
    keep their length and count from midnight, so an hour that comes twice is two buckets.
    """

    def bucket(self, position: int) -> tuple[int, int]:
        if self.size > HOUR:
            return self._by_wall_clock(position, self.size)
        midnight, next_midnight = self._by_wall_clock(position, DAY)
        start = position - (position - midnight) % self.size
        return start, min(start + self.size, next_midnight)

    def buckets(self, positions: Positions) -> tuple[Positions, Positions]:
        ordered = np.sort(positions)
        edges = []
        at = 0
        while at < len(ordered):
            edges.append(self.bucket(int(ordered[at])))
            at = int(ordered.searchsorted(edges[-1][1]))
        starts, ends = np.array(edges, dtype=np.int64).reshape(-1, 2).T
        index = ends.searchsorted(positions, side="right")
        return starts[index], ends[index]

    def back(self, end: int, span: int) -> int:
        if self.size <= HOUR or end - span < self.first:
            return super().back(end, span)
        wall = self._floor(to_wall(end, self._zone), self.size)
        return min(from_wall(wall - span, self._zone), self.bucket(end - 1)[0])

    def _floor(self, wall: int, size: int) -> int:
        return wall - (wall - self._origin) % size

    def _by_wall_clock(self, position: int, size: int) -> tuple[int, int]:
        wall = self._floor(to_wall(position, self._zone), size)
        # Around a clock change, the wall clock can point at a neighbouring bucket.
        while from_wall(wall, self._zone) > position:
            wall -= size
        while from_wall(wall + size, self._zone) <= position:
            wall += size
        return from_wall(wall, self._zone), from_wall(wall + size, self._zone)


def time_grid(size: int, timezone: str | None) -> Grid:
    if zone(timezone) is not UTC and (DAY % size == 0 or size % DAY == 0):
        return CalendarGrid(size, timezone)
    return TimeGrid(size, timezone)


def nests(fine: int, coarse: int, timezone: str | None) -> bool:
    """Whether every time bucket of size `fine` lies inside one of size `coarse`."""
    if coarse % fine:
        return False
    if type(time_grid(fine, timezone)) is not type(time_grid(coarse, timezone)):
        return False
    return coarse % WEEK != 0 or fine % WEEK == 0 or _FIRST_MONDAY % fine == 0
