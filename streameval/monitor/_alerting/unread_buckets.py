"""The buckets that rules have not seen yet, in order."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from streameval._time import DAY, HOUR, to_wall, zone
from streameval.monitor._read.history import History

_MONDAY = -3 * DAY  # the one before the epoch
# A longer silence is cut short, so that one stray date does not cost half a million steps.
_LONGEST_SILENCE = 400


class DueBucket(NamedTuple):
    start: int
    end: int
    hour: int  # of its middle: local hours from a Monday midnight
    empty: bool
    whole: bool  # its traffic is known to be all in: the end of a log may have cut it short
    labels_arrived: int


def unread_buckets(
    history: History,
    after: int | None,
    until: int,
    silence: int,
    learning: Callable[[], bool],
    traffic_until: int,
) -> Iterator[DueBucket]:
    """Buckets between two edges, with the empty ones that follow `silence` others.

    While `learning`, a long gap is left out: it is no part of what is normal.
    """
    settings = history.settings
    grid, tz = history.settings.buckets, zone(settings.timezone)
    arrivals = history.label_arrivals(after, until) if settings.label_wait is not None else {}

    def described(start: int, end: int, empty: bool) -> DueBucket:
        hour = (
            (to_wall((start + end) // 2, tz) - _MONDAY) // HOUR if settings.buckets.by_time else 0
        )
        whole = end <= traffic_until and not (empty and history.engine.clock.was_forgotten(start))
        return DueBucket(start, end, hour, empty, whole, arrivals.get(start, 0))

    def gap(start: int | None, end: int, room: int) -> Iterator[DueBucket]:
        if not settings.buckets.by_time or start is None:
            return
        if end - start > _LONGEST_SILENCE * grid.typical and learning():
            return
        for _ in range(room):
            if start >= end:
                return
            edges = grid.bucket(start)
            yield described(*edges, True)
            start = edges[1]

    for start, end in history.buckets(after, until):
        if (start, end) == grid.bucket(start):  # not one that retention has rolled up
            yield from gap(after, start, _LONGEST_SILENCE - silence)
            yield described(start, end, False)
        after, silence = end, 0
    yield from gap(after, until, _LONGEST_SILENCE - silence)
