"""Which stretches of time a query gives rows for, and which buckets make up each."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np

from streameval._time import duration_micros, format_duration, to_micros
from streameval.monitor._grid import Grid, nests, time_grid
from streameval.monitor._history import History
from streameval.monitor._settings import Settings
from streameval.monitor._shelf import Bucket

LONGEST_WINDOW = 100_000  # buckets
MOST_SPANS = 1_000_000


class Span(NamedTuple):
    start: int
    end: int
    first: int  # its buckets are buckets[first:last]
    last: int


def plan_spans(
    history: History, detailed_since: int, window: Any, every: Any, since: Any, until: Any
) -> tuple[list[Bucket], list[Span]]:
    settings = history.settings
    if not (settings.every or settings.every_events):
        if any(given is not None for given in (every, since, until)) or window not in (None, "all"):
            raise ValueError(
                "this monitor keeps one bucket for everything, so it has no window, every, since "
                "or until. Make it with every='1h' or the like."
            )
        buckets = history.stamped(None, None)
        return buckets, [Span(0, 1, 0, 1)] * len(buckets)

    grid = history.grid if every is None else _coarser_grid(settings, every)
    start, end = _position(settings, since), _position(settings, until)
    if start is not None and end is not None and start >= end:
        return [], []
    start = None if start is None else grid.bucket(start)[0]
    end = None if end is None else grid.bucket(end - 1)[1]
    if isinstance(window, str) and window == "all":
        buckets = history.stamped(start, end)
        spans = [Span(buckets[0].start, buckets[-1].end, 0, len(buckets))] if buckets else []
        return buckets, spans

    length = grid.size if window is None else _window_length(settings, window, grid.size)
    reach = None if start is None else grid.back(grid.bucket(start)[1], length)
    buckets = history.stamped(reach, end)
    steps = _regroup(buckets, grid)
    if length > grid.size and steps:
        more_to_come = end is not None and history.stamped(end, None)
        last_end = end if end is not None and more_to_come else steps[-1].end
        steps = _slide(steps, grid, length, last_end, detailed_since)
    return buckets, [span for span in steps if start is None or span.end > start]


def cut_to_kept(buckets: list[Bucket], spans: list[Span], kept_since: int) -> list[Span]:
    """A row must not claim a time whose events retention has dropped."""
    return [
        span._replace(start=max(span.start, min(kept_since, buckets[span.first].start)))
        if span.start < kept_since
        else span
        for span in spans
    ]


def _regroup(buckets: list[Bucket], grid: Grid) -> list[Span]:
    """A bucket that retention has made larger than the grid's stays whole."""
    spans: list[Span] = []
    starts, ends = grid.buckets(np.array([bucket.start for bucket in buckets], dtype=np.int64))
    for at, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        if buckets[at].end > end:
            end = grid.bucket(buckets[at].end - 1)[1]
        if spans and start < spans[-1].end:
            spans[-1] = spans[-1]._replace(end=max(end, spans[-1].end), last=at + 1)
        else:
            spans.append(Span(start, end, at, at + 1))
    return spans


def _slide(
    steps: list[Span], grid: Grid, length: int, last_end: int, detailed_since: int
) -> list[Span]:
    """A window at every step, in gaps too, for as long as it holds events."""
    ends = [step.end for step in steps]
    spans: list[Span] = []
    for at, step in enumerate(steps):
        gap_until = steps[at + 1].start if at + 1 < len(steps) else last_end
        end = step.end
        while (start := grid.back(end, length)) < step.end:
            first = steps[bisect_right(ends, start)]
            spans.append(Span(min(start, first.start), end, first.first, step.last))
            end = grid.bucket(max(end, detailed_since))[1]
            if end > gap_until:
                break
        if len(spans) > MOST_SPANS:
            raise ValueError(
                f"the query spans over {MOST_SPANS:,} windows. Narrow it with since and until, "
                "or take larger steps with every."
            )
    return spans


def _position(settings: Settings, given: Any) -> int | None:
    if given is None:
        return None
    if settings.every:
        return to_micros(given, settings.timezone, future=True)
    return _event_count(given, least=0)


def _coarser_grid(settings: Settings, every: Any) -> Grid:
    if not settings.every:
        return Grid(_multiple("every", every, _event_count(every), settings.every_events or 1, str))
    size = _multiple("every", every, _duration("every", every), settings.every, format_duration)
    if not nests(settings.every, size, settings.timezone):
        raise ValueError(
            f"every={every!r} would cut buckets of {format_duration(settings.every)} in two. "
            "Give a part of a day, or whole days."
        )
    return time_grid(size, settings.timezone)


def _window_length(settings: Settings, window: Any, size: int) -> int:
    if settings.every:
        length = _multiple("window", window, _duration("window", window), size, format_duration)
    else:
        length = _multiple("window", window, _event_count(window), size, str)
    if length // size > LONGEST_WINDOW:
        raise ValueError(
            f"window={window!r} spans {length // size:,} buckets, and the most is "
            f"{LONGEST_WINDOW:,}. Take larger steps with every, or use window='all'."
        )
    return length


def _multiple(name: str, given: Any, length: int, size: int, show: Any) -> int:
    if length % size:
        raise ValueError(f"{name}={given!r} is not a whole number of buckets of {show(size)}.")
    return length


def _duration(name: str, given: Any) -> int:
    if isinstance(given, int | float):
        raise ValueError(f"{name}={given!r} has no unit. Give a duration such as '1d'.")
    return duration_micros(given)


def _event_count(given: Any, least: int = 1) -> int:
    text = str(given)
    if not (text.isascii() and text.isdigit() and len(text) < 17 and int(text) >= least):
        raise ValueError(f"these buckets count events, and {given!r} is not a number of events.")
    return int(text)
