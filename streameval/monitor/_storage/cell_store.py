"""Where cells are kept: recent changes in memory, everything before them in the store.

A cell is the merge of its parts. Writing appends a part and reads nothing, so a log in any order
takes linear time. Events that came through the label join have parts of their own, which lets
a merge of monitors redo the join for the buckets that are still open.
"""

from __future__ import annotations

import heapq
import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, groupby
from operator import itemgetter
from typing import NamedTuple
from weakref import WeakSet

from sortedcontainers import SortedDict

from streameval._time import MISSING
from streameval.monitor._cells.cell import Cell
from streameval.monitor._cells.layout import Layout
from streameval.monitor._core.clock import NEVER
from streameval.monitor._core.events import MOST_RAW
from streameval.monitor._storage.additions import Additions
from streameval.monitor._storage.checked_table import CheckedTable
from streameval.monitor._storage.kept_cells import KeptCells, Key, StoredPart
from streameval.monitor._storage.store import Store

MEMORY_CAP = 96 << 20
_FAN_IN = 16  # this many writes to a bucket are merged into one part, and so on upwards
_TOP_LEVEL = 64
_BYTES_A_CELL = 1_000  # the Python objects around a cell's accumulators
_MOST_RAW_KEPT = 256  # events; more of them may have many ties, and take less room in bins
_CELLS_AT_ONCE = 64
_IN_ORDER = "ORDER BY start, series, joined, level, id"
_PART = "series, joined, data"
_OF_SOME_SERIES = f"WHERE start = ? AND series IN (SELECT value FROM json_each(?)) {_IN_ORDER}"
_serials = count()


class Bucket(NamedTuple):
    start: int
    end: int
    stamp: int  # changes whenever the content does


class _UnsavedBucket:
    def __init__(self, end: int) -> None:
        self.end = end
        self.serial = next(_serials)  # so that a stamp never comes back, even after a rollback
        self.cells: dict[Key, Cell] = {}
        self.whole: set[Key] = set()  # the cells with no part left in the store


class CellStore:
    def __init__(self, store: Store, layout: Layout, has_spare_memory: Callable[[], bool]) -> None:
        self._has_spare_memory = has_spare_memory
        self._store = store
        self._parts = CheckedTable(store, "parts")
        self._buckets = CheckedTable(store, "buckets")
        self._arrivals = CheckedTable(store, "label_arrivals")
        self._layout = layout
        self.additions = Additions()
        self._unsaved: SortedDict[int, _UnsavedBucket] = SortedDict()  # by their starts
        self._longest = 0  # of the unsaved buckets
        self._bytes = 0  # an estimate, checked when it passes the cap
        self._kept: WeakSet[KeptCells] = WeakSet()  # for readers that are under way

    def cell(self, start: int, end: int, key: Key) -> Cell:
        """The part of a cell that takes new events, until the next spill."""
        unsaved = self._unsaved.get(start)
        if unsaved is None:
            unsaved = self._unsaved[start] = _UnsavedBucket(end)
            self._longest = max(self._longest, end - start)
        cell: Cell | None = unsaved.cells.get(key)
        for kept in self._kept or ():
            kept.before_adding(start, key, cell)
        if cell is None:
            cell = unsaved.cells[key] = self._layout.new_cell()
            self._bytes += 8 * _BYTES_A_CELL
        self.additions.follow(start, key[0], cell)
        return cell

    def whole_cell(self, start: int, end: int, key: Key) -> Cell:
        """As `cell`, with the stored parts moved in, so that any event can be taken out."""
        cell = self.cell(start, end, key)
        if key in self._unsaved[start].whole:
            return cell
        self._unsaved[start].whole.add(key)
        where = "WHERE start = ? AND series = ? AND joined = ?"
        parts = self._parts.select("data", f"{where} {_IN_ORDER}", start, *key)
        if parts:
            self._before_moving(start)
            stored = self._merged(data for (data,) in parts)
            self.additions.ignore(cell, stored.n_predictions)
            cell.merge(stored)
            self._parts.change(f"DELETE FROM {{table}} {where}", start, *key)
            self._bytes += cell.nbytes()
        return cell

    def grew(self, nbytes: int) -> None:
        """Note about how much was added to cells, and spill if that may pass the cap."""
        self._bytes += nbytes
        cap = MEMORY_CAP * (2 if self._has_spare_memory() else 1)
        if self._bytes > cap:
            self._bytes = sum(
                sum(map(Cell.nbytes, unsaved.cells.values())) + _BYTES_A_CELL * len(unsaved.cells)
                for unsaved in self._unsaved.values()
            )
            if self._bytes > cap * 2 // 3:
                self.spill()

    def spill(self) -> None:
        self._bytes = 0
        while self._unsaved:
            self._before_moving(self.oldest_unsaved())
            start, unsaved = self._unsaved.popitem(0)
            self._write(start, 0, unsaved.cells.items())
            writes = self._note_write(start, unsaved.end, 0)
            level = 0
            while writes % _FAN_IN ** (level + 1) == 0:
                level += 1
            if level:
                self._compact(start, level)

    def oldest_unsaved(self) -> int:
        return next(iter(self._unsaved), NEVER)

    def buckets(self, since: int = MISSING, until: int = NEVER) -> list[Bucket]:
        """The buckets that hold events and overlap the range, ascending."""
        found = {
            start: Bucket(start, end, revision)
            for start, end, revision in self._buckets.select(
                "start, stop, revision",
                "WHERE stop > ?1 AND start < ?2 AND start >= "
                "coalesce((SELECT max(start) FROM {table} WHERE start <= ?1), ?1) ORDER BY start",
                since,
                until,
            )
        }
        for start in self._unsaved.irange(since - self._longest, until - 1):
            if (unsaved := self._unsaved[start]).end > since:
                changes = sum(cell.changes for cell in unsaved.cells.values())
                found[start] = Bucket(start, unsaved.end, hash((unsaved.serial, changes)))
        return sorted(found.values())

    def parts(self, start: int, series: Sequence[int] | None = None) -> Iterator[tuple[Key, Cell]]:
        """The parts of a bucket's cells, as copies."""
        if series is None:
            stored = self._parts.stream(_PART, f"WHERE start = ? {_IN_ORDER}", start)
        else:
            stored = self._parts.stream(_PART, _OF_SOME_SERIES, start, json.dumps(series))
        for code, joined, data in stored:
            yield (code, bool(joined)), self._load(data)
        if cells := self.unsaved_cells(start):
            keys = cells if series is None else [(s, j) for s in series for j in (False, True)]
            yield from [(key, cells[key].copy()) for key in keys if key in cells]

    def stored_parts(self, start: int, series: Sequence[int]) -> list[StoredPart]:
        return self._parts.select(_PART, _OF_SOME_SERIES, start, json.dumps(series))

    def parts_from(self, starts: Sequence[int]) -> Iterator[tuple[int, int, Cell]]:
        """Copies of all parts of a run of buckets, in order, each after its start and series."""
        clauses = f"WHERE start BETWEEN ? AND ? {_IN_ORDER}"
        rows = self._parts.stream("start, series, data", clauses, starts[0], starts[-1])
        stored = ((start, series, self._load(data)) for start, series, data in rows)
        unsaved = (
            (start, series, cell.copy())
            for start in starts
            for (series, _), cell in self.unsaved_cells(start).items()
        )
        return heapq.merge(stored, unsaved, key=itemgetter(0))

    def unsaved_cells(self, start: int) -> dict[Key, Cell]:
        return self._unsaved[start].cells if start in self._unsaved else {}

    def keep(self, starts: Iterable[int], series: Sequence[int]) -> KeptCells:
        """These cells as they are now, for as long as the result is in use."""
        self._kept.add(kept := KeptCells(self, starts, series))
        return kept

    def unpack(self, part: bytes | Cell) -> Cell:
        """Make a cell of what `KeptCells` gave. This needs no lock."""
        return part if isinstance(part, Cell) else self._load(part)

    def tidy(self, since: int, until: int) -> None:
        """Leave one stored part a cell in the buckets that end in a range."""
        for bucket in self.buckets(since, until):
            self._compact(bucket.start, _TOP_LEVEL)

    def below_tier(self, tier: int, before: int) -> list[int]:
        """The starts of the stored buckets that retention has yet to bring up to a tier."""
        found = self._buckets.select(
            "start",
            "WHERE tier IN (SELECT value FROM json_each(?)) AND start < ? ORDER BY tier, start",
            json.dumps(list(range(tier))),
            before,
        )
        return sorted(start for (start,) in found)

    def roll_up(self, start: int, end: int, tier: int) -> None:
        """Make one bucket of all the stored ones in a range."""
        self._before_removing(start, end)
        inside = "WHERE start > ?1 AND start < ?2"
        self._parts.change(f"UPDATE {{table}} SET start = ?1 {inside}", start, end)
        self._buckets.change(f"DELETE FROM {{table}} {inside}", start, end)
        self._note_write(start, end, tier)
        self._compact(start, _TOP_LEVEL)

    def drop(self, before: int) -> None:
        self._before_removing(MISSING, before)
        for table in (self._parts, self._buckets, self._arrivals):
            table.change("DELETE FROM {table} WHERE start < ?", before)

    def remove(self, since: int = MISSING, until: int = NEVER) -> None:
        """Delete the buckets that start in a range. The counts of labels' arrivals stay."""
        self.spill()
        self._before_removing(since, until)
        for table in (self._parts, self._buckets):
            table.change("DELETE FROM {table} WHERE start >= ? AND start < ?", since, until)

    def reset_tiers(self) -> None:
        """Have retention look at every bucket again."""
        self.spill()
        self._buckets.change("UPDATE {table} SET tier = 0")

    def add_label_arrivals(self, counts: Iterable[tuple[int, int]]) -> None:
        """Take pairs of a bucket's start and a number of labels whose own time is in it."""
        add = "ON CONFLICT (start) DO UPDATE SET count = count + excluded.count"
        self._arrivals.insert(list(counts), add)

    def label_arrivals(self, since: int = MISSING, until: int = NEVER) -> list[tuple[int, int]]:
        where = "WHERE start >= ? AND start < ? ORDER BY start"
        return self._arrivals.select("start, count", where, since, until)

    def series_in(self, start: int) -> set[int]:
        stored = self._parts.select("DISTINCT series", "WHERE start = ? ORDER BY series", start)
        return {key[0] for key in (*stored, *self.unsaved_cells(start))}

    def _before_moving(self, start: int) -> None:
        for kept in self._kept:
            kept.before_moving(start)

    def _before_removing(self, since: int, until: int) -> None:
        for kept in self._kept:
            kept.before_removing(since, until)

    def _note_write(self, start: int, end: int, tier: int) -> int:
        self._buckets.insert(
            [(start, end, tier, 1, time.time_ns())],
            "ON CONFLICT (start) DO UPDATE SET stop = max(stop, excluded.stop), "
            "tier = excluded.tier, writes = writes + 1, "
            "revision = max(revision + 1, excluded.revision)",
        )
        return int(self._buckets.select("writes", "WHERE start = ?", start)[0][0])

    def _write(self, start: int, level: int, cells: Iterable[tuple[Key, Cell]]) -> None:
        seal = self._store.seal
        most_raw = _MOST_RAW_KEPT if self._store.durable else MOST_RAW
        self._parts.insert(
            [
                (number, start, series, int(joined), level, seal(cell.dump(most_raw)))
                for number, ((series, joined), cell) in enumerate(
                    cells, self._parts.next_number("id")
                )
            ]
        )

    def _compact(self, start: int, level: int) -> None:
        """Merge each cell's parts below a level into one of that level."""
        found = self._parts.select(
            "series, joined, id",
            f"WHERE start = ? AND level < ? {_IN_ORDER}",
            start,
            level + (level == _TOP_LEVEL),
        )
        by_cell = (list(parts) for _, parts in groupby(found, key=itemgetter(0, 1)))
        scattered = [parts for parts in by_cell if len(parts) > 1]
        where = (
            "WHERE start = ? AND series IN (SELECT value FROM json_each(?)) "
            "AND +id IN (SELECT value FROM json_each(?))"
        )
        for at in range(0, len(scattered), _CELLS_AT_ONCE):
            codes, _, ids = zip(*chain(*scattered[at : at + _CELLS_AT_ONCE]), strict=True)
            chosen = start, json.dumps(codes), json.dumps(ids)
            cells: dict[Key, Cell] = {}
            for series, joined, data in self._parts.stream(_PART, f"{where} {_IN_ORDER}", *chosen):
                part = self._load(data)
                if (cell := cells.setdefault((series, joined), part)) is not part:
                    cell.merge(part)
            self._parts.change(f"DELETE FROM {{table}} {where}", *chosen)
            self._write(start, level, cells.items())

    def _merged(self, parts: Iterator[bytes]) -> Cell:
        cell = self._load(next(parts))
        for data in parts:
            cell.merge(self._load(data))
        return cell

    def _load(self, sealed: bytes) -> Cell:
        data = self._store.unseal(sealed)
        try:
            return self._layout.load(data)
        except ValueError as error:
            raise self._store.damaged(error) from error
