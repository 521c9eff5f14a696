"""A monitor's whole state, and the steps that change it. The caller holds the lock."""

from __future__ import annotations

import uuid
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streameval._time import MISSING, now_micros
from streameval.accumulators._own import lending
from streameval.metrics._saved import functions_of
from streameval.monitor._cells.cell import Cell
from streameval.monitor._cells.checked_batch import CheckedBatch, try_prepare
from streameval.monitor._cells.layout import Layout
from streameval.monitor._core.clock import Clock
from streameval.monitor._core.events import BadRow, Events, Integers, Mask, Refusal
from streameval.monitor._core.settings import Settings
from streameval.monitor._core.values import LENIENT, STRICT, Policy, tidy_ids
from streameval.monitor._join.entries import Entries
from streameval.monitor._join.id_spellings import IdSpellings
from streameval.monitor._join.join import Join
from streameval.monitor._join.reopened import ReopenedJoin
from streameval.monitor._storage.backlog import Backlog
from streameval.monitor._storage.catalog import Catalog, Series
from streameval.monitor._storage.cell_store import CellStore
from streameval.monitor._storage.cell_writer import CellWriter
from streameval.monitor._storage.records import Records
from streameval.monitor._storage.retention import Retention
from streameval.monitor._storage.store import Store
from streameval.monitor._write.feature_warnings import FeatureWarnings
from streameval.monitor._write.stray_times import SKEW, StrayTimes, latest_credible

COUNTS = (
    "predictions",
    "labels",
    "complete",
    "joined",
    "waiting",
    "expired",
    "unlabelled",
    "unmatched",
    "repeated",
    "corrected",
    "late",
    "refused",
)

REFERENCE_LOG = "nowcast_reference"  # the records of another log; under "" is their digest


class Changes(NamedTuple):
    """What the engine lists for the maintenance step, which acts on it."""

    buckets_closed: bool  # some have ended or become final
    time_ahead: int | None  # an event's, if that was ahead of the wall clock
    span_forgotten: bool


class Engine:
    def __init__(self, settings: Settings, store: Store, records: Records) -> None:
        self.settings = settings
        self.layout = Layout(settings)
        self._stored_settings = records.get("monitor", "settings")
        self.store = store
        self.records = records
        self.feeds = 0  # while any is open, events do not move the clock
        self.load()

    def load(self) -> None:
        """Start over from what the store holds."""
        if (stored := self.records.get("monitor", "settings")) != self._stored_settings:
            with lending(functions_of(self.settings.metrics)):
                self.settings = Settings.from_json(stored)  # they have been reconfigured
            self.layout, self._stored_settings = Layout(self.settings), stored
        state = self.records.get("monitor", "state", {})
        self.origin: str | None = state.get("origin")
        self.counts: Counter[str] = Counter(state.get("counts", {}))
        self.clock = Clock(self.settings, state.get("clock", {}))
        self.catalog = Catalog(self.store, self.settings, self.layout.has_classes)
        self.cell_store = CellStore(self.store, self.layout, self._has_spare_memory)
        self.backlog = Backlog(self.clock.buckets)
        former_retention = self.records.get("monitor", "retention", {})
        self.retention = Retention(self.settings, self.cell_store, self.catalog, former_retention)
        self.cell_writer = CellWriter(
            self.layout, self.catalog, self.cell_store, self.clock.buckets
        )
        shared = self.settings, self.store, Entries(self.store), self.catalog, self.clock
        self.join = Join(*shared, self.cell_writer, self.counts)
        self.id_spellings = IdSpellings(self.join, self.store, self.clock, self.counts)
        self._reopened_join = ReopenedJoin(
            *shared, CellWriter(self.layout, self.catalog, self.cell_store, self)
        )
        self._expired_until = self.clock.horizon
        self.stray_times = StrayTimes(self.clock, self.cell_store, self.catalog)
        self.warnings = self.catalog.warnings  # raised once the state is whole again
        self._feature_warnings = FeatureWarnings(self.records, self.warnings)
        self._time_ahead: int | None = None
        self._span_forgotten = False
        self._marks: tuple[int, int] | None = self.clock.ended, self.clock.horizon

    @property
    def has_labelled_reference(self) -> bool:
        """Whether nowcasts have another log to learn from, so that this one needs no labels."""
        return self.settings.nowcast and bool(self.records.get(REFERENCE_LOG, ""))

    def take_changes(self) -> Changes:
        """What has happened since the last call."""
        marks = self.clock.ended, self.clock.horizon
        changes = Changes(marks != self._marks, self._time_ahead, self._span_forgotten)
        self._marks, self._time_ahead, self._span_forgotten = marks, None, False
        return changes

    def note_buckets_due(self) -> None:
        """Have the next changes say that buckets closed, though the clock has not moved."""
        self._marks = None

    def save(self) -> None:
        """Write everything to the store's open transaction."""
        self.catch_up()
        self.cell_store.spill()
        self.catalog.save()
        state = {"origin": self.name_origin(), "counts": self.counts, "clock": self.clock.to_json()}
        self.records.put("monitor", "state", state)

    def name_origin(self) -> str | None:
        """A name for this monitor's events, by which a merge knows that it has them already."""
        if self.origin is None and any(self.counts.values()):
            self.origin = uuid.uuid4().hex
        return self.origin

    def read_table(
        self, table: Any, skip: bool, renames: bool = False
    ) -> tuple[Events, list[CheckedBatch], list[Refusal]]:
        """Check a table, and change nothing: its good rows, those prepared, and its bad rows."""
        from streameval.monitor._write.table_reader import TableReader  # loads pyarrow

        self.layout.require_functions()
        reader = TableReader(table, self.settings, self.layout, self.catalog, renames)
        events = reader.read(
            needs_time=self.feeds > 0, is_estimated=lambda: self.has_labelled_reference
        )
        refusals = reader.refusals
        while True:
            good = np.ones(len(events), dtype=np.bool_)
            good[list(refusals)] = False
            taken = events.take(good)
            prepared, found = try_prepare(self.layout, taken, reader.sources, first_only=not skip)
            rows = np.flatnonzero(good) if found else np.empty(0, dtype=np.intp)
            refusals |= {int(rows[r.row]): r._replace(row=int(rows[r.row])) for r in found}
            if refusals and not skip:
                raise BadRow(*reader.as_named(refusals[min(refusals)]))
            if not found:
                return taken, prepared, sorted(map(reader.as_named, refusals.values()))

    def add(
        self, events: Events, prepared: list[CheckedBatch] | None = None, policy: Policy = STRICT
    ) -> None:
        """Take checked events in the catalog's codes."""
        if not len(events):
            return
        predicted, labelled = events.predicted, events.labelled
        self.counts.update(predictions=int(predicted.sum()), labels=int(labelled.sum()))
        if events.features is not None:
            self._feature_warnings.note(events.features, predicted)
        positions = np.where(predicted, events.time, events.time.max() if predicted.any() else 0)
        if self.settings.buckets.by_count:
            positions = self.clock.now + np.arange(len(events))
        direct, late_label = predicted, np.zeros_like(predicted)
        if self.settings.label_wait is not None:
            direct, late_label = self._join_or_pass(events, positions, policy)
        complete = direct & labelled & ~late_label
        self.counts.update(
            complete=int(complete.sum()),
            unlabelled=int((direct & ~labelled).sum()),
            expired=int(late_label.sum()),
            late=int(late_label.sum()),
        )
        if direct.any() and self._may_wait(positions):
            self.backlog.add(
                replace(events, truth=np.where(complete, events.truth, np.nan)).take(direct)
            )
            if self.backlog.is_full:
                self.catch_up()
        else:
            self.cell_writer.add(events, prepared, positions, direct, complete, joined=False)
        if self.settings.missing_label == "negative" and (direct & ~complete).any():
            rest = replace(events, time=positions).take(direct & ~complete)
            self.cell_writer.add_outcomes(self.cell_writer.as_negatives(rest), joined=False)
        self._note_arrivals(events.label_time)
        if self.settings.buckets.by_count:
            self.see(int(positions[-1]) + 1)
        else:
            latest = int(max(events.time.max(), events.label_time.max()))
            if latest > now_micros():
                self.see(max(latest_credible(events.time), latest_credible(events.label_time)))
            self.see(latest)

    def add_cell(self, start: int, end: int, series: Series, cell: Cell) -> None:
        """Merge in a cell that was filled elsewhere."""
        self.cell_store.cell(start, end, (self.catalog.code_of(series), False)).merge(cell)
        self.cell_store.grew(cell.nbytes())

    def clear_events(self) -> None:
        """Delete all cells, waiting predictions and names. Call `load` next."""
        self.cell_store.remove()
        self.join.clear()
        self.catalog.clear()

    def edges(self, positions: Integers) -> tuple[Integers, Integers]:
        """The starts and ends of the buckets, rolled up or not, that hold these positions."""
        return self.retention.edges(positions, self.clock.now)

    def forget(self, since: int, until: int) -> None:
        """Take out the events of a span, which starts and ends on the edges of buckets."""
        self.catch_up()
        self.expire()
        all_traffic = self.catalog.select(by="")
        for bucket in self.cell_store.buckets(since, until):
            parts = self.cell_store.parts(bucket.start, all_traffic)
            size = sum(part.n_predictions for _, part in parts)
            self.cell_store.additions.note_removal(bucket.start, size)
        self.retention.remove(since, until)
        self.join.forget(since, until)
        self.clock.forget(since, until)
        self._expired_until, self._span_forgotten = self.clock.horizon, True

    def catch_up(self) -> None:
        """Add the backlog to the cells: cells are not whole until this is done."""
        if self.backlog:
            for events in self.backlog.drain():
                self.cell_writer.add(
                    events, None, events.time, events.predicted, events.labelled, joined=False
                )

    def see(self, time: int) -> None:
        """An event has this time or, where buckets count events, brings their number to it."""
        if self.settings.buckets.by_time and time > now_micros() + SKEW:
            self._time_ahead, time = time, self.stray_times.clock_after(time)
        if self.feeds and not self.settings.buckets.by_count:
            self.clock.pending = max(self.clock.pending, time)
        elif time != MISSING:
            self.clock.move(time)

    def expire(self) -> None:
        """Close the join for the buckets that have become final."""
        previous, horizon = self._expired_until, self.clock.horizon
        if previous < horizon:
            self._expired_until = horizon
            self.join.expire(previous)
            if self.store.durable:
                self.cell_store.spill()
                self.cell_store.tidy(previous, horizon)

    def _has_spare_memory(self) -> bool:
        """A log in order needs no backlog. With no store, its cells may have that room instead."""
        return self.feeds > 0 and not (self.backlog.was_used or self.store.durable)

    def _may_wait(self, times: Integers) -> bool:
        in_order = self.cell_writer.observer is not None  # it must see events as they come
        held = self.feeds > 0 and self.settings.buckets.by_time and not self.layout.takes_items
        return held and not in_order and self.backlog.is_scattered(times)

    def _join_or_pass(
        self, events: Events, positions: Integers, policy: Policy
    ) -> tuple[Mask, Mask]:
        """Hand over what the join needs. Gives the rows that bypass it, and their late labels."""
        predicted, labelled = events.predicted, events.labelled
        late = predicted & self.clock.is_late(events.time)
        self.counts["late"] += int(late.sum())
        joining = np.zeros_like(late)
        if events.ids is not None:
            joining = (predicted != labelled) & ~late & np.not_equal(events.ids, np.array(None))
            if self.layout.takes_items:
                self.catalog.keep_collections(events.take(joining), self.clock.now)
            usual = joining
            if self.clock.reopened():
                kept_since = self.retention.kept_since(self.clock.now)
                ids = events.ids.copy()
                if policy is LENIENT:  # that join knows one spelling of each id
                    ids[joining] = tidy_ids(ids[joining].tolist())
                usual = self._reopened_join.take_own(
                    replace(events, ids=ids), joining, kept_since, self.counts
                )
            rows, wall_clock = np.flatnonzero(usual), now_micros()
            step = self.join.rows_at_once(events)
            for at in range(0, len(rows), step):
                self.id_spellings.add(events.at(rows[at : at + step]), policy, wall_clock)
        direct = predicted & ~late & ~joining
        ends = self.clock.buckets.edges(positions)[1]
        return direct, direct & self.clock.is_overdue(events.label_time, positions, ends)

    def _note_arrivals(self, label_times: Integers) -> None:
        known = label_times[label_times != MISSING]
        for span in self.clock.reopened():  # these were counted when they first came
            known = known[(known < span.since) | (known >= span.forgotten_at)]
        if self.settings.buckets.by_time and len(known):
            starts, counts = np.unique(self.clock.buckets.edges(known)[0], return_counts=True)
            self.cell_store.add_label_arrivals(zip(starts.tolist(), counts.tolist(), strict=True))
