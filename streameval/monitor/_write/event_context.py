"""Reads when a single event happened, and which slices it is in."""

from __future__ import annotations

from datetime import UTC, date, datetime
from enum import Enum
from time import time_ns
from typing import Any
from uuid import UUID

import cython
import numpy as np

from streameval._time import DAY, MISSING, SECOND, to_micros, warn_if_dates, zone
from streameval.monitor._core.slicing import crossed_name
from streameval.monitor._core.values import slice_name

if not cython.compiled:
    from operator import attrgetter

    from streameval.accumulators._interpreted import Index, Int64

    llrint = round
    timedelta_days, timedelta_seconds = attrgetter("days"), attrgetter("seconds")
    timedelta_microseconds = attrgetter("microseconds")

_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_DATETIME, _NUMPY_TIME, _NUMPY_INTEGER = datetime, np.datetime64, np.int64  # quicker to look up
_subtract, _from_text = datetime.__sub__, datetime.fromisoformat
# Two equal values of one of these types have the same name. Decimals and datetimes may not.
_NAMED_ALIKE = (int, float, str, Enum, UUID, np.number, np.bool_, type(None))
_NANOSECONDS = np.dtype("datetime64[ns]")
_MOST_SECONDS = 10_000_000_000
_MOST_REMEMBERED = 4_096
_ABSENT = object()


class EventTimes:
    """Gives what `to_micros` gives, and leaves every doubtful time to it."""

    def __init__(self, timezone: Any) -> None:
        self._zone: Any = zone(timezone)
        self._latest: Int64 = 0  # that is known to be no more than a day ahead of the wall clock

    def micros(self, t: Any) -> Int64:
        if t is None:
            return time_ns() // 1000  # type: ignore[no-any-return,unused-ignore]
        micros: Int64 = self._unchecked(t)
        if 0 <= micros <= self._latest:
            return micros
        micros = to_micros(t, self._zone)
        if not self._latest and not isinstance(t, str | date | np.datetime64):
            warn_if_dates(micros / SECOND)  # the first only: a counter would pass such numbers
        self._latest = time_ns() // 1000 + DAY
        return micros

    def _unchecked(self, t: Any) -> Int64:
        seconds: float
        if isinstance(t, float):
            seconds = t
            return llrint(seconds * 1e6) if 0.0 <= seconds < 1e10 else -1
        if type(t) is int or type(t) is _NUMPY_INTEGER:
            seconds = float(t) if 0 <= t < _MOST_SECONDS else -1.0
            return llrint(seconds * 1e6)
        if type(t) is str:
            try:
                t = _from_text(t)
            except ValueError:
                return MISSING
        elif type(t) is _NUMPY_TIME:
            t = t.astype("datetime64[us]").item() if t.dtype == _NANOSECONDS else t.item()
            if not isinstance(t, datetime):
                return MISSING
        if type(t) is not _DATETIME and (not isinstance(t, datetime) or t != t):
            return MISSING
        if t.tzinfo is not None:
            return _length(t - _EPOCH if type(t) is _DATETIME else _subtract(t, _EPOCH))
        offset: Int64 = 0 if self._zone is UTC else _length(self._zone.utcoffset(t))
        return _length(_subtract(t, _NAIVE_EPOCH)) - offset


def _length(delta: Any) -> Int64:
    days: Int64 = timedelta_days(delta)
    seconds: Int64 = timedelta_seconds(delta)
    micros: Int64 = timedelta_microseconds(delta)
    return (days * 86_400 + seconds) * 1_000_000 + micros


class EventSlices:
    """Gives what `Slicing.of_event` gives, and remembers the names that took work."""

    def __init__(self, slicing: Any) -> None:
        self._slicing = slicing
        self._columns: tuple[Any, ...] = slicing.columns
        self._names: dict[Any, Any] = {}  # by type, and then by value
        self._crossed: dict[Any, Any] = {}  # by the name of each part in turn
        self._remembered: Index = 0

    def names(self, by: Any) -> list[Any]:
        """The event's slice in each slice column."""
        parts: tuple[Any, ...]
        names: list[Any] = []
        if type(by) is not dict:
            return names if by is None and not self._columns else self._slicing.of_event(by)
        given: dict[Any, Any] = by
        for parts in self._columns:
            name = self._name_in(given, parts[0]) if len(parts) == 1 else self._cross(given, parts)
            if name is None:
                return self._slicing.of_event(by)  # type: ignore[no-any-return]
            names.append(name)
        return names

    def name_of(self, value: Any) -> Any:
        if type(value) is str and 0 < len(value) < 256:
            return value
        known: dict[Any, Any] | None = self._names.get(type(value))
        name = None if known is None else known.get(value)
        if name is None:
            name = slice_name(value)
            if isinstance(value, _NAMED_ALIKE):
                self._make_room()
                self._names.setdefault(type(value), {})[value] = name
        return name

    def _name_in(self, by: dict[Any, Any], part: Any) -> Any:
        value = by.get(part, _ABSENT)
        return None if value is _ABSENT else self.name_of(value)

    def _cross(self, by: dict[Any, Any], parts: tuple[Any, ...]) -> Any:
        known: dict[Any, Any] = self._crossed
        for part in parts:
            name = self._name_in(by, part)
            if name is None:
                return None
            further = known.get(name)
            if further is None:
                further = known[name] = {}
            known = further
        name = known.get(None)
        if name is None:
            name = known[None] = crossed_name([self._name_in(by, part) for part in parts])
            self._make_room()
        return name

    def _make_room(self) -> int:
        self._remembered += 1
        if self._remembered > _MOST_REMEMBERED:
            self._names, self._crossed, self._remembered = {}, {}, 0
        return 0
