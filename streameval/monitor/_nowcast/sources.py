"""One series' buckets as counts. Each is read when first asked for, and again when it changes."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from streameval.metrics._base import Metric
from streameval.monitor._cells.cell import Cell
from streameval.monitor._core.clock import NEVER
from streameval.monitor._nowcast.cell_counts import counts_of
from streameval.monitor._read.history import History
from streameval.monitor._read.rows import Formulas
from streameval.monitor._storage.catalog import Series
from streameval.monitor._storage.cell_store import Bucket
from streameval.nowcast._counts import Counts
from streameval.nowcast._task import Task, key_of, why_no_formula


class Listing:
    """The monitor's buckets, as far back as they have been asked for."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.since = NEVER
        self._buckets: list[Bucket] = []
        self._starts: list[int] = []
        self._ends: list[int] = []

    def between(self, since: int, until: int) -> list[Bucket]:
        if since < self.since:  # with room to spare, as the next question is often further back
            self.list_from(since - 400 * self._history.settings.buckets.typical)
        return self._buckets[bisect_right(self._ends, since) : bisect_left(self._starts, until)]

    def list_from(self, since: int) -> set[Bucket]:
        """Returns the buckets that have come, gone or changed, of those in the range listed."""
        before, kept_since = set(self._buckets), max(since, self.since)
        self.since = max(since, self._history.settings.buckets.first - 1)
        self._buckets = self._history.stamped(self.since, None)
        self._starts = [bucket.start for bucket in self._buckets]
        self._ends = [bucket.end for bucket in self._buckets]
        return {bucket for bucket in before ^ set(self._buckets) if bucket.end > kept_since}


class SeriesSource:
    """For a slice, `whole` is the source of all traffic."""

    def __init__(
        self,
        history: History,
        listing: Listing,
        series: Series,
        task: Task,
        whole: SeriesSource | None = None,
    ) -> None:
        self._history, self._listing, self._task, self._whole = history, listing, task, whole
        self._series = series
        self._read: dict[int, Counts | None] = {}  # by their starts

    def between(self, since: int, until: int) -> list[Counts]:
        found = map(self.counts, self._listing.between(since, until))
        return [counts for counts in found if counts is not None]

    def counts(self, bucket: Bucket) -> Counts | None:
        if bucket.start not in self._read:
            self._read[bucket.start] = self.read(bucket)
        return self._read[bucket.start]

    def read(self, bucket: Bucket) -> Counts | None:
        """Without keeping it."""
        history, cell = self._history, self._cell(bucket)
        if cell is None or not cell.n_predictions:
            return None
        whole = self._whole.counts(bucket) if self._whole else None
        counts = counts_of(cell, bucket.start, bucket.end, self._task, history.layout, whole)
        if cell.n and history.engine.clock.is_final(bucket.end):
            counts.values = exact_values(history, cell, history.settings.metrics, self._task)
        return counts

    def exact(self, bucket: Counts, metric: Metric) -> float:
        key = key_of(metric)
        if key not in bucket.values and self._read.get(bucket.start) is bucket:
            own = self._history.settings.metrics
            if (cell := self._cell(Bucket(bucket.start, bucket.end, 0))) is not None:
                metrics = own if metric in own else [metric]
                bucket.values |= exact_values(self._history, cell, metrics, self._task)
        return bucket.values.setdefault(key, math.nan)

    def take_changes(self, changed: set[Bucket]) -> int:
        """Returns the time from which the past now looks different."""
        earliest = NEVER
        for start, end in {bucket[:2] for bucket in changed}:
            old = self._read.pop(start, None)
            new = old and next(iter(self.between(start, end)), None)
            since = start if old is None or new is None else old.unchanged_until(new)
            earliest = min(earliest, since, end + self._task.wait)
        return earliest

    def drop_before(self, since: int) -> None:
        self._read = {start: counts for start, counts in self._read.items() if start >= since}

    def _cell(self, bucket: Bucket) -> Cell | None:
        model, by, slice = self._series
        codes = self._history.engine.catalog.select(model, by or "", slice)
        return next(iter(self._history.gather({}, [bucket], codes).values()), None)


def exact_values(
    history: History, cell: Cell, metrics: Iterable[Metric], task: Task
) -> dict[str, float]:
    """By their keys, the values of those metrics that can be estimated."""
    values, layout = {}, history.layout
    for metric in metrics:
        if why_no_formula(metric, task):
            continue
        held = layout.state_of(cell, metric._spec) if layout.holds(metric._spec) else None
        if held is not None and held.n == cell.n:
            values[key_of(metric)] = float(metric._value(held))
        elif layout.histogram_answers(metric._spec):
            formulas = Formulas(history.settings, layout, [metric])
            values[key_of(metric)] = formulas.timeless_rows({Series("", None, None): cell})[0][
                "value"
            ]
    return values
