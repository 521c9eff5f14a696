"""All that the command line, the service and the views may read of a monitor."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from streameval._time import MISSING
from streameval.monitor._alerting.references import References
from streameval.monitor._alerting.verdict import Verdict
from streameval.monitor._cells.cell import Cell
from streameval.monitor._cells.layout import Layout
from streameval.monitor._core.events import FEATURES, Output
from streameval.monitor._core.settings import Settings
from streameval.monitor._nowcast.rows import NowcastRows, newest_nowcasts, past_errors
from streameval.monitor._read.disparity import gaps
from streameval.monitor._read.feature_rows import feature_rows, features_of
from streameval.monitor._read.query import Query, RowCache, Selection
from streameval.monitor._read.rows import Distance, Formulas, Row
from streameval.monitor._read.snapshot import Snapshot, SnapshotLost, store_held
from streameval.monitor._read.spans import plan_spans
from streameval.monitor._running import corrections
from streameval.monitor._running.session import Session
from streameval.monitor._storage.catalog import Names, Series
from streameval.monitor._storage.cell_store import Bucket
from streameval.monitor._write.engine import COUNTS

T = TypeVar("T")


class ClockState(NamedTuple):
    """Positions on the monitor's clock; None for one that it has yet to reach."""

    now: int | None
    ended_until: int | None  # buckets up to here have ended
    final_until: int | None
    late_before: int | None  # a prediction dated earlier is left out
    next_change: int  # where `now` must get to for a bucket to end or become final


class Reader:
    """What it gives are copies, and no answer depends on what was read before.

    Each call sees all events given so far. Hold `consistent()` to see one state over several calls.
    Positions are microseconds or, where buckets count events, event numbers.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._engine = session.engine
        self._history = session.history
        self._cache = RowCache(session.lock)

    @property
    def settings(self) -> Settings:
        return self._engine.settings

    @property
    def layout(self) -> Layout:
        return self._engine.layout

    @property
    def path(self) -> Path | None:
        """Of the store, if the monitor was given one."""
        return self._session.store.path

    def consistent(self) -> AbstractContextManager[None]:
        """Events wait for as long as this is held."""
        return self._session.reading()

    def clock(self) -> ClockState:
        with self._session.reading(cells=False):
            clock = self._engine.clock
            marks = clock.now, clock.ended, clock.horizon, clock.late_before
            now, ended, final, late = (None if mark == MISSING else mark for mark in marks)
            return ClockState(now, ended, final, late, clock.boundary)

    def counts(self) -> dict[str, int]:
        with self._session.reading(cells=False):
            counts = {name: self._engine.counts[name] for name in COUNTS}
            buffer = self._session.buffer
            return counts if buffer is None else counts | {"waited": buffer.waits}

    def record(self, space: str, key: str, default: Any = None) -> Any:
        """A value that was put into `Feed.records`."""
        with self._session.reading(cells=False):
            return self._session.records.get(space, key, default)

    def records(self, space: str) -> dict[str, Any]:
        with self._session.reading(cells=False):
            return dict(self._session.records.items(space))

    def positions(self) -> dict[str, Any]:
        """How far each source has been read."""
        return self.records("position")

    def known_classes(self) -> list[Any]:
        """The classes met so far. This never waits, so a source can ask while it parses."""
        return list(self._engine.catalog.classes.values)

    def known_outputs(self) -> list[Output]:
        """The outputs of the predictions that have waited for a label. This never waits."""
        return [one for one in self._engine.catalog.outputs.values[:] if one.channel != FEATURES]

    def series(self, model: Names = None, by: Names = None, slice: Names = None) -> list[Series]:
        with self.consistent():
            return self._history.series(model, by, slice)

    def buckets(self, since: int | None = None, until: int | None = None) -> list[Bucket]:
        """Those that hold events and overlap a range of positions."""
        with self.consistent():
            return self._history.stamped(since, until)

    def bound_from_text(self, text: str) -> str | float:
        """A `since` or `until` from a flag or a URL, where epoch seconds come as text too."""
        is_epoch = re.fullmatch(r"[0-9]{9,18}(\.[0-9]+)?|0", text)
        return float(text) if is_epoch and not self.settings.buckets.by_count else text

    def buckets_between(self, since: object, until: object) -> list[Bucket]:
        """The buckets that `rows` covers with a user's `since` and `until`."""
        with self.consistent():
            return plan_spans(self._history, 0, "all", None, since, until)[0]

    def without_strays(self, buckets: list[Bucket], *, start: bool, end: bool) -> list[Bucket]:
        """Leave off the first or last buckets where only an event with a wrong time made them."""
        with self.consistent():
            strays = self._engine.stray_times
            buckets = strays.without_end(buckets) if end else buckets
            return strays.without_start(buckets) if start else buckets

    def cells(
        self, buckets: list[Bucket], *, model: Names = None, by: Names = None, slice: Names = None
    ) -> dict[Series, Cell]:
        """Each series merged over a run of buckets, in the order of rows."""

        def read() -> dict[Series, Cell]:
            with self.consistent():
                held = self._history.stamped(buckets[0].start, buckets[-1].end) if buckets else []
                codes = self._engine.catalog.select(model, by, slice)
                snapshot = Snapshot(self._engine, held, codes, self._session)
            cells = snapshot.gather({}, held, codes)
            return {snapshot.series[code]: cells[code] for code in codes if code in cells}

        if not self._session.store.read_only:
            with contextlib.suppress(SnapshotLost):
                return read()
        with self.consistent():
            return read()

    def rows(
        self, selection: Selection, *, remember: bool = True, threads: int = 0
    ) -> Query | NowcastRows:
        """Iterate this for the rows. They are of this moment, and events do not wait for them.

        With `remember`, asking again costs only the buckets that have changed. With
        `threads`, that many work ahead of the caller, who must not hold `consistent()`.
        """
        if not isinstance(selection.nowcast, bool):
            raise TypeError(f"nowcast={selection.nowcast!r} is not usable. Give True or False.")
        with self.consistent():
            cache = self._cache if remember else None
            query = Query(
                self._history, selection, cache, self._distances(), self._session, threads
            )
        nowcasts = self._session.nowcasts
        return NowcastRows(query, nowcasts, self.consistent) if selection.nowcast else query

    def all_rows(
        self, selection: Selection, collect: Callable[[Iterable[Row]], T], remember: bool = True
    ) -> T:
        """What `collect` makes of the rows, which are all of one state of the monitor."""
        if not (self._session.store.read_only or selection.nowcast):
            loaded = self._engine.cell_store
            with contextlib.suppress(SnapshotLost):
                found = collect(self.rows(selection, remember=remember))
                if self._engine.cell_store is loaded:
                    return found
        with self.consistent():
            return collect(self.rows(selection, remember=remember))

    def has_labelled_reference(self) -> bool:
        """Whether nowcasts have another log to learn from, so that this one needs no labels."""
        with self._session.reading(cells=False):
            return self._engine.has_labelled_reference

    def has_nowcasts(self) -> bool:
        """Whether this monitor estimates values that lack labels, so that a view should ask."""
        with self._session.reading(cells=False):
            return self._session.nowcasts.is_on

    def newest_nowcasts(self) -> list[dict[str, Any]]:
        """For each model and metric, that of the last bucket that is over, if it lacks labels."""
        with self.consistent():
            return newest_nowcasts(self._session.nowcasts)

    def nowcast_errors(self) -> list[dict[str, Any]]:
        with self.consistent():
            return past_errors(self._session.nowcasts)

    def rows_of_cells(self, cells: Mapping[Series, Cell], metrics: Any) -> list[Row]:
        """The rows of what `cells` gave, with no times and no status."""
        return Formulas(self.settings, self.layout, metrics, self._distances()).timeless_rows(cells)

    def feature_rows(self, selection: Selection, feature: Names = None) -> list[Row]:
        """As `Monitor.feature_rows`."""
        with self.consistent():
            reference = self._session.alerts.references().features
            return list(feature_rows(self._history, selection, feature, reference))

    def disparity(
        self, metric: Any, by: str, since: object, until: object, model: Names
    ) -> list[Row]:
        """As `Monitor.disparity`."""
        if not (isinstance(by, str) and by):
            raise ValueError(f"by={by!r} does not name one slice column. Cross two as in 'a+b'.")
        chosen = Formulas(self.settings, self.layout, metric)
        if len(chosen.metrics) != 1 or chosen.distances:
            raise ValueError(f"disparity takes one metric, such as 'flag_rate', not {metric!r}.")
        cells = self.cells(self.buckets_between(since, until), model=model, by=by)
        return self.disparity_of_cells(cells, chosen.metrics[0])

    def disparity_of_cells(self, cells: Mapping[Series, Cell], metric: Any) -> list[Row]:
        """Of one metric, between the slices of one column that `cells` gave."""

        def rows_at(level: float) -> list[Row]:
            return Formulas(self.settings, self.layout, [metric], level=level).timeless_rows(cells)

        return gaps(rows_at, Formulas(self.settings, self.layout, [metric]).metrics[0]._better)

    def features_of(
        self, cell: Cell, model: str, feature: Names = None, *, ranges: bool = False
    ) -> list[Row]:
        """The feature rows of a cell of all traffic that `cells` gave, with no times.

        Each of a row's `ranges` has its `words`, its `share` and its `reference_share`.
        """

        def reference(model: str, names: tuple[str, ...]) -> Any:
            with self.consistent():
                return self._session.alerts.references().features(model, names)

        return list(features_of(self.settings, cell, model, feature, reference, ranges))

    def findings(
        self,
        alert_id: Any = None,
        metric: Any = None,
        model: str | None = None,
        span: tuple[Any, Any] = (None, None),
        reference: Any = None,
    ) -> list[dict[str, Any]]:
        """As `Monitor.explain`."""
        with self._session.judging() as alerts:
            return alerts.explanations().explain(alert_id, metric, model, span, reference)

    def status(self, *, quick: bool = False) -> tuple[Verdict, list[dict[str, Any]]]:
        """The verdict and the alerts. For those who poll, `quick` skips any long replay."""
        with self._session.judging() as alerts:
            return alerts.verdict(quick=quick), alerts.listed(quick=quick)

    def alert_changes(self, after: int = 0) -> list[tuple[int, str, dict[str, Any]]]:
        """Each opening, escalation and resolution after that number, as the alert then stood."""
        with self._session.judging() as alerts:
            return alerts.changes(after)

    def would_delete(self, changes: Mapping[str, Any]) -> list[str]:
        """A phrase for each thing that `Monitor.reconfigure` would delete with these changes."""
        with self.consistent():
            return list(corrections.plan(self._session, changes)[0].deletions())

    def forgotten(self) -> list[tuple[int, int]]:
        """The spans that `Monitor.forget` has taken out, in the order of the calls."""
        with self._session.reading(cells=False):
            return [(span.since, span.until) for span in self._engine.clock.forgotten]

    def whole_buckets(self, since: int, until: int) -> tuple[int, int]:
        """The smallest span around this one that cuts through no bucket, rolled up or not."""
        with self._session.reading(cells=False):
            return corrections.whole_buckets(self._engine, since, until)

    def _distances(self) -> Distance:
        """The reference is looked for once, and only if a distance is asked for."""

        @functools.cache
        def references() -> References:
            with self.consistent():
                return self._session.alerts.references()

        def distance(name: str, series: Series, cell: Cell) -> float:
            with store_held(self._session):
                return references().distance(name, series, cell)

        return distance
