"""Answers a query for rows, a block of spans at a time, and remembers the answers."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import accumulate, chain, takewhile
from typing import Any, NamedTuple

from cachetools import LRUCache

from streameval._threads import in_order
from streameval.metrics._base import Metric
from streameval.monitor._core.lock import MonitorLock
from streameval.monitor._read.history import Cells, History
from streameval.monitor._read.rows import Distance, Formulas, Placed, Row
from streameval.monitor._read.snapshot import SERIES_AT_ONCE, Access, Snapshot, SnapshotLost
from streameval.monitor._read.spans import Span, cut_to_kept, plan_spans
from streameval.monitor._storage.catalog import Names, name_set
from streameval.monitor._storage.cell_store import Bucket

_CELLS_AT_ONCE, _CELLS_A_TASK = 256, 100
_ROWS_AT_ONCE = 200_000
_ROWS_KEPT = 150_000


class Selection(NamedTuple):
    """The arguments of `Monitor.rows`."""

    window: Any = None
    every: Any = None
    since: Any = None
    until: Any = None
    metric: Any = None
    model: Names = None
    by: Names = None
    slice: Names = None
    nowcast: bool = False


class _Task(NamedTuple):
    """Some spans that follow one another: blocks to work out, or else rows that were kept."""

    blocks: list[list[Span]]
    kept: list[list[Row]]


class RowCache:
    """The rows of the spans last asked for, good for as long as their buckets' stamps hold."""

    def __init__(self, lock: MonitorLock) -> None:
        self._entries: LRUCache[object, tuple[int, list[Row]]] = LRUCache(
            _ROWS_KEPT, getsizeof=lambda entry: 1 + len(entry[1])
        )
        self._lock = lock

    def get(self, key: object, stamp: int) -> list[Row] | None:
        with self._lock:
            entry = self._entries.get(key)
        return entry[1] if entry is not None and entry[0] == stamp else None

    def put(self, key: object, stamp: int, rows: list[Row]) -> None:
        if len(rows) < self._entries.maxsize:
            with self._lock:
                self._entries[key] = stamp, rows


class Query:
    """Make it while reading. It can be iterated later, once, and gives the rows of that moment.

    If the monitor loads its state anew meanwhile, the rest of the rows are of the new state.
    """

    def __init__(
        self,
        history: History,
        selection: Selection,
        cache: RowCache | None,
        distance: Distance,
        access: Access,
        threads: int = 0,
    ) -> None:
        """With `threads`, whoever iterates must not hold the monitor's lock.

        They are used only where cells are raw: other cells are worked out under the GIL.
        """
        self._threads = threads if history.layout.keeps_raw else 0
        self._engine = engine = history.engine
        self._access = access
        self._layout = engine.layout
        self._show = engine.settings.buckets.show
        self._formulas = Formulas(engine.settings, engine.layout, selection.metric, distance)
        self._filters = filters = [
            None if names is None else sorted(names) for names in map(name_set, selection[5:8])
        ]
        self._detailed_since = engine.retention.detailed_since(engine.clock.now)
        self._buckets, spans = plan_spans(history, self._detailed_since, *selection[:4])
        self._spans = cut_to_kept(
            self._buckets, spans, engine.retention.kept_since(engine.clock.now)
        )
        self._snapshot = Snapshot(engine, self._buckets, engine.catalog.select(*filters), access)
        self._stamps = [0, *accumulate(hash(bucket) for bucket in self._buckets)]
        self._cache = None if self._formulas.distances else cache  # those follow the reference
        self._owns_rows = self._cache is None
        # A series that is new since an answer was kept can only be in buckets with new stamps.
        self._key = json.dumps([self._formulas.key, filters])

    @property
    def spans(self) -> list[Span]:
        """In the order of `by_span`."""
        return self._spans

    @property
    def metrics(self) -> Sequence[Metric]:
        return self._formulas.metrics

    def __iter__(self) -> Iterator[Row]:
        for rows, status in self.by_span():
            for row in rows if self._owns_rows else map(dict.copy, rows):
                row["status"] = status
                yield row

    def by_span(self) -> Iterator[tuple[list[Row], str]]:
        """Each span's rows and status. While the cache holds the rows, they are the same list."""
        at = 0
        while at < len(self._spans):
            try:
                tasks = in_order(self._answer, self._tasks(at), self._threads, ahead=self._threads)
                with closing(tasks):
                    for answers in tasks:
                        yield from self._with_status(at, answers)
                        at += len(answers)
            except SnapshotLost:
                with self._access.reading():
                    self._take_new_snapshot(at)
                    answers = self._answer(next(self._tasks(at)))
                yield from self._with_status(at, answers)
                at += len(answers)

    def _with_status(self, at: int, answers: list[list[Row]]) -> Iterator[tuple[list[Row], str]]:
        if self._spans[at].first < len(self._buckets):
            self._snapshot.release(self._buckets[self._spans[at].first].start)
        for span, rows in zip(self._spans[at : at + len(answers)], answers, strict=True):
            yield rows, "final" if span.end <= self._snapshot.final_until else "provisional"

    def _tasks(self, at: int) -> Iterator[_Task]:
        while at < len(self._spans):
            later = map(self._spans.__getitem__, range(at, len(self._spans)))
            kept: list[Any] = list(takewhile(lambda rows: rows is not None, map(self._kept, later)))
            blocks = [] if kept else self._blocks(at)
            yield _Task(blocks, kept)
            at += len(kept) + sum(map(len, blocks))

    def _answer(self, task: _Task) -> list[list[Row]]:
        """The rows of each of its spans."""
        if task.kept:
            return task.kept
        answers = self._compute(task.blocks)
        if self._cache is not None:
            for span, rows in zip(chain(*task.blocks), answers, strict=True):
                self._cache.put((self._key, span.start, span.end), self._stamp(span), rows)
        return answers

    def _take_new_snapshot(self, at: int) -> None:
        engine, self._cache = self._engine, None
        if self._layout is not engine.layout:
            raise SnapshotLost("the monitor was reconfigured while its rows were read. Ask again.")
        now_detailed = engine.retention.detailed_since(engine.clock.now)
        if now_detailed != self._detailed_since and self._spans[at].start < now_detailed:
            raise SnapshotLost("old buckets were rolled up while their rows were read. Ask again.")
        codes = engine.catalog.select(*self._filters)
        self._snapshot = Snapshot(
            engine, self._buckets[self._spans[at].first :], codes, self._access
        )

    def _kept(self, span: Span) -> list[Row] | None:
        if self._cache is None:
            return None
        return self._cache.get((self._key, span.start, span.end), self._stamp(span))

    def _stamp(self, span: Span) -> int:
        return self._stamps[span.last] - self._stamps[span.first]

    def _blocks(self, at: int) -> list[list[Span]]:
        """The next spans to work out. Those of a block all overlap its first."""
        series = max(1, len(self._snapshot.series))
        longest = min(_CELLS_AT_ONCE, _ROWS_AT_ONCE // max(1, series * len(self._formulas.key)))
        blocks = [[self._spans[at]]]
        for taken, span in enumerate(self._spans[at + 1 : at + longest], 1):
            overlaps = span.first < blocks[-1][0].last
            is_enough = not overlaps and taken * series >= _CELLS_A_TASK
            if is_enough or self._kept(span) is not None:
                break
            if not overlaps:
                blocks.append([])
            blocks[-1].append(span)
        return blocks

    def _compute(self, blocks: list[list[Span]]) -> list[list[Row]]:
        answers: list[list[Row]] = []
        destinations: deque[list[Row]] = deque()  # of the cells that have been read

        def cells() -> Iterator[Placed]:
            series = self._snapshot.series
            for block in blocks:
                spans: list[Any] = [
                    ([], self._show(span.start), self._show(span.end)) for span in block
                ]
                answers.extend(rows for rows, _, _ in spans)
                all_codes = list(series)
                step = max(1, min(SERIES_AT_ONCE, _CELLS_AT_ONCE // len(block)))
                for at in range(0, len(all_codes), step):
                    codes = all_codes[at : at + step]
                    windows = _windows(self._snapshot, self._buckets, block, codes)
                    for (rows, start, end), found in zip(spans, windows, strict=True):
                        destinations.extend([rows] * len(found))
                        for code in codes:
                            if code in found:
                                yield start, end, series[code], found[code]

        for rows in self._formulas.rows(cells()):
            destinations.popleft().extend(rows)
        return answers


def _windows(
    snapshot: Snapshot, buckets: list[Bucket], block: list[Span], codes: list[int]
) -> Iterator[Cells]:
    """The cells of overlapping spans, at a few merges each however long they are.

    Each is the part before the first span's end, built up backwards, plus the part after it.
    """
    pivot = reached = block[0].last
    tails: list[Cells] = []
    for span in reversed(block):
        tail = {code: cell.copy() for code, cell in tails[-1].items()} if tails else {}
        tails.append(snapshot.gather(tail, buckets[span.first : reached], codes))
        reached = span.first
    head: Cells = {}
    for span in block:
        snapshot.gather(head, buckets[pivot : span.last], codes)
        pivot = span.last
        cells = tails.pop()
        for code, cell in head.items():
            if code in cells:
                cells[code].merge(cell)
            else:
                cells[code] = cell.copy()  # the head goes on growing
        yield cells
