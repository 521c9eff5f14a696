"""A monitor's rows for all traffic, in steps of a size that can be drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from streameval._time import DAY, HOUR, MINUTE, WEEK, duration_micros, format_duration
from streameval.metrics._base import Metric
from streameval.metrics._tables import ClassificationReport, ConfusionMatrix
from streameval.monitor._grid import nests
from streameval.monitor._query import Query, Question
from streameval.monitor._rows import Row
from streameval.views._periods import has_buckets

if TYPE_CHECKING:
    from streameval.monitor import Monitor
    from streameval.monitor._settings import Settings
    from streameval.monitor._shelf import Bucket

_CLEAR_POINTS = 170
_FEWEST_POINTS = 8
MOST_POINTS = 9_000  # a year of hours
_DURATIONS = (MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK, 4 * WEEK, 52 * WEEK)


class Steps(NamedTuple):
    """Sizes as `rows` takes them for `every`, finest first, and the one to open with."""

    offered: list[str]
    default: str | None


def charted(settings: Settings) -> list[Metric]:
    """The metrics whose value is a number, or one for each class."""
    return [
        m for m in settings.metrics if not isinstance(m, ConfusionMatrix | ClassificationReport)
    ]


def find_steps(settings: Settings, buckets: list[Bucket], every: Any, window: Any) -> Steps:
    """The finest step, the finest that can be read at a glance, and a neighbour of that."""
    if not buckets or not has_buckets(settings):
        return Steps([], None)
    if settings.every:
        base = settings.every if every is None else duration_micros(every)
        larger = [s for s in _DURATIONS if s > base and nests(base, s, settings.timezone)]
        larger = larger or [base * 10**power for power in range(1, 4)]
        larger = [s for s in larger if nests(base, s, settings.timezone)]
    else:
        base = int(every or settings.every_events or 1)
        larger = [base * 10**power for power in range(1, 7)]
    span = buckets[-1].end - buckets[0].start
    sizes = [base, *(s for s in larger if window is None and span / s >= _FEWEST_POINTS)]
    clear = [s for s in sizes if min(span / s, len(buckets)) <= _CLEAR_POINTS] or sizes[-1:]
    name = format_duration if settings.every else str
    at = max(sizes.index(clear[0]) - 1, 0)
    return Steps([name(size) for size in sorted({base, *sizes[at : at + 2]})], name(clear[0]))


def timeline_rows(
    monitor: Monitor, buckets: list[Bucket], step: str, window: Any
) -> tuple[list[Row], bool]:
    """The rows of the latest steps, and whether earlier ones were left out."""
    history, settings = monitor._history, monitor._settings
    size = duration_micros(step) if settings.every else int(step)
    first = buckets[0].start
    if len(buckets) > MOST_POINTS:
        first = max(first, min(buckets[-1].end - MOST_POINTS * size, buckets[-MOST_POINTS].start))
    question = Question(
        window=window,
        every=None if size == history.grid.size else step,
        since=history.grid.show(first),
        until=history.grid.show(buckets[-1].end),
        metric=[*charted(settings), *settings.distances] or None,
        by="",
    )
    # Unlike `rows`, this lets events in between steps; unlike `iter_rows`, it keeps its answers.
    with history.reading():
        query = Query(monitor._engine, history, question, monitor._cache)
    return list(query), first > buckets[0].start
