"""Cells as bytes, apart from any monitor, for engines that do their own shuffling."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from streameval._time import MISSING, now_micros
from streameval.accumulators._own import lending
from streameval.metrics._saved import functions_of
from streameval.monitor._alerting.options import AlertOptions
from streameval.monitor._cells.layout import Layout
from streameval.monitor._core.settings import MOST_SLICES, Settings
from streameval.monitor._read.rows import Formulas, Row, arrow_schema
from streameval.monitor._running.feed import Feed, skips
from streameval.monitor._running.reader import Reader
from streameval.monitor._running.session import Session
from streameval.monitor._storage.catalog import Series
from streameval.monitor._storage.file_stores import WriterStore
from streameval.monitor._storage.store import StorePath
from streameval.monitor._storage.temporary_store import TemporaryStore


class Partial(NamedTuple):
    """Part or all of one cell. Times are microseconds; a whole log is the bucket (0, 1)."""

    start: int
    end: int
    model: str
    by: str | None
    slice: str | None
    state: bytes


class Shard(NamedTuple):
    """What one worker has made of its events. `latest` is the greatest time among them."""

    partials: list[Partial]
    counts: dict[str, int]
    latest: int | None


class ShardPlan:
    """A monitor's settings, which can be sent to workers. Takes Monitor's arguments."""

    def __init__(self, metrics: Any, **settings: Any) -> None:
        self._adopt(Settings.parse(metrics, **settings))
        if self.settings.buckets.by_count:
            raise ValueError(
                "buckets that count events need the events in one order, which workers do not "
                "have. Give a duration such as every='1h'."
            )

    def _adopt(self, settings: Settings) -> None:
        self.settings = settings
        self.layout = Layout(settings)
        self._formulas = Formulas(settings, self.layout, None)

    def __getstate__(self) -> dict[str, Any]:
        """The user's own functions go along. Spark's pickler can send any."""
        return self.settings.to_json() | {"functions": functions_of(self.settings.metrics)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with lending(state.pop("functions", {})):
            self._adopt(Settings.from_json(state))

    def split(
        self,
        tables: Iterable[Any],
        on_error: str = "stop",
        horizon: int | None = None,
        classes: Iterable[Any] = (),
    ) -> Shard:
        """The cells of some tables, and their counts. Slices are not pooled.

        A label that is not in these tables never comes. Buckets that end by `horizon` are final.
        `classes` are known beforehand: with no label to go by, `p_1` could be of 1 or of "1".
        """
        settings = replace(self.settings, max_slices=MOST_SLICES, retain=())
        session = Session(TemporaryStore(), settings, AlertOptions())
        feed, reader, engine = Feed(session), Reader(session), session.engine
        for known in classes:
            engine.catalog.classes.code(known)
        with feed.holding_clock(advance=False):
            if horizon is not None:
                engine.clock.seal(horizon)
            for table in tables:
                feed.add(table, skip=skips(on_error))
            pending = engine.clock.pending
        feed.finish()
        partials = [
            Partial(bucket.start, bucket.end, *series, cell.dump())
            for bucket in reader.buckets()
            for series, cell in session.history.read(bucket.start, bucket.end).items()
        ]
        latest = None if pending == MISSING else min(pending, now_micros())
        return Shard(partials, reader.counts(), latest)

    def merge(self, states: Iterable[bytes]) -> bytes:
        cell = self.layout.new_cell()
        for state in states:
            cell.merge(self.layout.load(state))
        return cell.dump()

    def rows(self, partial: Partial, status: str = "final") -> list[Row]:
        start, end = (
            self.settings.buckets.show(partial.start),
            self.settings.buckets.show(partial.end),
        )
        series, cell = Series(*partial[2:5]), self.layout.load(partial.state)
        (rows,) = self._formulas.rows([(start, end, series, cell)])
        return [{**row, "status": status} for row in rows]

    def schema(self) -> Any:
        return arrow_schema(self.settings)

    def write(
        self,
        path: StorePath,
        partials: Iterable[Partial],
        counts: Mapping[str, int] | None = None,
        clock: int | None = None,
        position: Mapping[str, Any] | None = None,
    ) -> None:
        """Add cells to a store, all or none, and move its clock to `clock` (microseconds).

        With no clock, it moves to the start of the last bucket. `position` is as in update_many.
        """
        with self._session(path) as session, session.changing():
            engine, latest = session.engine, clock
            for start, end, model, by, slice, state in partials:
                engine.add_cell(start, end, Series(model, by, slice), self.layout.load(state))
                if clock is None and self.settings.buckets.by_time:
                    latest = start if latest is None else max(latest, start)
            engine.counts.update(counts or {})
            Feed(session).set_positions(position or {})
            if latest is not None:
                engine.see(latest)

    @contextmanager
    def read(self, path: StorePath) -> Iterator[Reader]:
        """This makes the store if there is none, and refuses one with other settings."""
        with self._session(path) as session:
            yield Reader(session)

    def _session(self, path: StorePath) -> closing[Session]:
        return closing(Session(WriterStore(path), self.settings, AlertOptions()))
