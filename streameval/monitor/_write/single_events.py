"""The path of single events into a monitor. It is compiled, so an update costs no Python frame."""

from __future__ import annotations

from time import monotonic, time_ns
from typing import Any

import cython

from streameval._time import EARLIEST, MISSING
from streameval.monitor._cells.cell import Cell
from streameval.monitor._cells.checked_event import CheckedEvent
from streameval.monitor._core.clock import NEVER
from streameval.monitor._core.events import CLASSES
from streameval.monitor._core.lock import MonitorLock
from streameval.monitor._core.signals import signals_held
from streameval.monitor._write.event_checker import EventChecker
from streameval.monitor._write.event_queue import EventQueue

if not cython.compiled:
    from streameval.accumulators._interpreted import Index, Int64

EVENTS_BETWEEN_MAINTENANCE = 16_384
# A batch has a cost for each cell and for each class. It pays within these bounds.
_FEWEST_A_CELL, _FEWEST_WITH_CLASS_SCORES, _MOST_CLASSES = 100, 10, 64


class ColumnCells:
    """The cells of one slice column's slices. `chosen` is that of the event in hand."""

    def __init__(self, at: Index) -> None:
        self.at = at
        self.by_name: dict[Any, Any] = {}
        self.chosen: Any = None


class BucketCellCache:
    """The cells of one model in one bucket, at hand."""

    def __init__(
        self, start: Int64, end: Int64, model: Any, everything: Cell, columns: Index
    ) -> None:
        self.start = start
        self.end = end
        self.model = model
        self.everything = everything
        self.columns: list[Any] = [ColumnCells(at) for at in range(columns)]
        self.following: Any = None  # that of the next model of the event in hand

    def add(self, checked: CheckedEvent) -> int:
        column: ColumnCells
        for column in self.columns:
            column.chosen.add_complete(checked)
        return self.everything.add_complete(checked)


class SingleEvents:
    """Takes one event at a time, and adds it to its cells or to the queue for the next batch.

    Events that need the join or have features are always queued. Others are queued where that is
    quicker: when they come many to a cell, and cannot wait in it as they are.

    It works on copies of the engine's clock and counts. `hand_over` gives the changes back, and
    `take_over` copies them anew; the session wraps everything else that it does in those two.
    The caller holds the lock.
    """

    lock: MonitorLock
    checker: EventChecker
    _engine: Any
    _observer: Any
    _last_bucket: BucketCellCache | None
    _latest: Int64
    _budget: Int64

    def __init__(self, engine: Any, lock: MonitorLock, session: Any) -> None:
        """`session.maintain()` is called when a bucket closes, and every so often."""
        self._engine = engine
        self._session = session
        self.lock = lock
        self.commit_due = float("inf")  # on the monotonic clock
        self.buffer: Any = None  # the CallBuffer that stands in front of this, if there is one
        self.load()

    def load(self) -> None:
        """Start over, with the engine's settings as they are now."""
        engine = self._engine
        self.checker = EventChecker(engine)
        self._columns: Index = len(engine.settings.by)
        self._counting = engine.settings.buckets.by_count
        self._whole = not engine.settings.buckets.divided
        self._durable = engine.store.durable
        self._queue: EventQueue = EventQueue(engine, self.checker)
        self._updates: Int64 = 0  # since the last hand-over
        self._recent_updates: Int64 = 0  # between the two before it
        self._start_over()

    def update(
        self,
        y_true: Any,
        y_pred: Any,
        prediction: Any,
        w: Any,
        t: Any,
        by: Any,
        models: Any,
        features: Any,
    ) -> int:
        if not self._usable:
            self._session.require_writer()
        self.checker.read_context(t, by, models, features)
        return self.add_complete(y_true, y_pred, prediction, w, models)

    def predict(
        self,
        id: Any,
        y_pred: Any,
        prediction: Any,
        w: Any,
        t: Any,
        by: Any,
        models: Any,
        features: Any,
    ) -> int:
        if not self._usable:
            self._session.require_writer()
        id = self.checker.read_id("predict", id)
        self.checker.read_context(t, by, models, features)
        return self.add_prediction(id, y_pred, prediction, w, models)

    def label(self, id: Any, y_true: Any, t: Any) -> int:
        if not self._usable:
            self._session.require_writer()
        id = self.checker.read_id("label", id)
        return self.add_label(id, y_true, self.checker.read_time(t))

    def add_complete(self, y_true: Any, y_pred: Any, prediction: Any, w: Any, models: Any) -> int:
        """The checker has read the event's context."""
        checker: EventChecker = self.checker
        micros: Int64 = checker.micros
        position: Int64 = self._number if self._counting else 0 if self._whole else micros
        checker.read_outputs(y_true, y_pred, prediction, w, models, True)
        self._note_classes()
        if self._is_late(micros):
            self._late += 1
            return self._after(micros)
        first: CheckedEvent = checker.checked[0]
        self._updates += 1
        if checker.watches_features or (
            self._updates > self._queue_from and not first.may_stay_raw
        ):
            self._enqueue(None, True, False)
            self._number += self._counting
        else:
            self._add_to_cells(position)
            self._complete += 1
            self._number += self._counting
            if self._observer is not None:
                truth = self._engine.catalog.known_as(y_true)
                for model, value in (models or {checker.model: y_pred}).items():
                    self._observer(model, truth, checker.output_as_known(value), position)
        return self._after(self._number if self._counting else micros)

    def add_prediction(self, id: Any, y_pred: Any, prediction: Any, w: Any, models: Any) -> int:
        """The checker has read the event's context."""
        micros: Int64 = self.checker.micros
        self.checker.read_outputs(None, y_pred, prediction, w, models, False)
        self._note_classes()
        self._enqueue(id, False, self._is_late(micros))
        return self._after(micros)

    def add_label(self, id: Any, y_true: Any, micros: Int64) -> int:
        label = self.checker.read_label(y_true)
        self._note_classes()
        self._queue.add_label(id, micros, label)
        return self._after(micros)

    def _note_classes(self) -> int:
        if self.checker.new_classes:
            for label in self.checker.new_classes:
                self._engine.catalog.classes.code(label)
            self.checker.new_classes = {}
        return 0

    def _is_late(self, micros: Int64) -> bool:
        return micros < self._late_before and not self._engine.clock.is_reopened(micros)

    def _enqueue(self, id: Any, labelled: bool, is_late: bool) -> int:
        self._queue.add_prediction(id, labelled, is_late)
        self._budget -= len(self._classes) // 64  # each class may become a column of the queue
        return 0

    def _add_to_cells(self, position: Int64) -> int:
        """Finding a cell can run Python code, where a signal's handler may raise. Adding cannot."""
        at: Index
        checker: EventChecker = self.checker
        bucket: BucketCellCache = self._find_cells(checker.models[0], position)
        last: BucketCellCache = bucket
        for at in range(1, checker.size):
            last.following = self._find_cells(checker.models[at], position)
            last = last.following
        for at in range(checker.size):
            bucket.add(checker.checked[at])
            bucket = bucket.following
        return 0

    def _find_cells(self, model: Any, position: Int64) -> BucketCellCache:
        """The model's bucket, with the cells of the event's slices chosen."""
        column: ColumnCells
        bucket: BucketCellCache | None = self._last_bucket
        if bucket is None or bucket.model is not model:
            bucket = self._last_bucket = self._last_buckets.get(model)
        if bucket is None or not bucket.start <= position < bucket.end:
            bucket = self._last_bucket = self._bucket_at(model, position)
        for column in bucket.columns:
            name = self.checker.names[column.at]
            column.chosen = column.by_name.get(name)
            if column.chosen is None:
                column.chosen = self._slice_cell(bucket, column, name)
        return bucket

    def _after(self, reached: Int64) -> int:
        if reached > self._latest:
            self._latest = reached
        self._budget -= 1
        # A time ahead of the wall clock does not move the monitor's.
        if (
            (reached >= self._boundary and (self._counting or time_ns() // 1000 >= self._boundary))
            or self._budget <= 0
            or (self._durable and monotonic() > self.commit_due)
        ):
            self._session.maintain()
        return 0

    def _bucket_at(self, model: Any, position: Any) -> BucketCellCache:
        engine = self._engine
        start, end = engine.clock.buckets.bucket(position)
        if (start, model) not in self._buckets:
            with signals_held():
                cell = engine.cell_store.cell(
                    start, end, (engine.catalog.series_code(model), False)
                )
            self._buckets[start, model] = BucketCellCache(start, end, model, cell, self._columns)
            self._budget -= 8
        bucket: BucketCellCache = self._buckets[start, model]
        self._last_buckets[model] = bucket
        return bucket

    def _slice_cell(self, bucket: BucketCellCache, column: ColumnCells, name: Any) -> Any:
        catalog = self._engine.catalog
        series = catalog.series_code(bucket.model, column.at, catalog.slice_code(column.at, name))
        cell = self._engine.cell_store.cell(bucket.start, bucket.end, (series, False))
        if name in catalog.slices[column.at].codes:  # pooled names could be without number
            column.by_name[name] = cell
        self._budget = 0 if catalog.warnings else self._budget - 1
        return cell

    def has_events(self) -> Any:
        return bool(self._complete or self._late or self._queue.events.size)

    def hand_over(self) -> None:
        engine = self._engine
        queue: EventQueue = self._queue
        events, latest = self._complete + self._late, self._latest
        if events:
            engine.counts.update(
                predictions=events, labels=events, complete=self._complete, late=self._late
            )
            last: CheckedEvent = self.checker.checked[0]
            classes = len(self._classes) if last.has_class_scores else 2
            engine.cell_store.grew(80 * classes * (1 + self._columns) * self._complete)
        self._start_over()
        if queue.events.size:
            self._queue = EventQueue(engine, self.checker)
            engine.add(queue.to_events())
        if latest >= EARLIEST:
            engine.see(latest)

    def take_over(self) -> None:
        engine = self._engine
        clock, catalog = engine.clock, engine.catalog
        self._buckets: dict[Any, Any] = {}
        self._last_buckets: dict[Any, Any] = {}  # by model
        self._last_bucket = None
        self._classes: dict[Any, Any] = catalog.classes.codes
        self._number: Int64 = clock.now
        self._late_before: Int64 = clock.late_before
        self._observer = engine.cell_writer.observer
        self._boundary: Int64 = NEVER if engine.feeds and not self._counting else clock.boundary
        self._usable = engine.store.is_writable
        fewest = _FEWEST_WITH_CLASS_SCORES if engine.layout.reads(CLASSES) else _FEWEST_A_CELL
        enough = fewest * (1 + sum([len(known.codes) for known in catalog.slices]))
        self._queue_from: Int64 = 0 if self._recent_updates > enough else enough
        # Detectors, and buckets that count events, need the events in their order.
        if self._counting or self._observer is not None or len(self._classes) > _MOST_CLASSES:
            self._queue_from = NEVER

    def _start_over(self) -> None:
        self._complete: Int64 = 0
        self._late: Int64 = 0
        self._latest = MISSING
        self._recent_updates, self._updates = self._updates, 0
        features = len(self.checker.feature_values.names)
        self._budget = EVENTS_BETWEEN_MAINTENANCE // (1 + features // 64)
        self.take_over()
