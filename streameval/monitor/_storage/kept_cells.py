"""Keeps cells as they stood at one moment, by copying only what is about to change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Protocol

from sortedcontainers import SortedSet

from streameval.monitor._cells.cell import Cell

Key = tuple[int, bool]  # a series, and whether the events were joined
StoredPart = tuple[int, int, bytes]  # a key, and the sealed part
Packed = tuple[int, bytes | Cell]  # a series, and one of its parts: as stored, or from memory


class LiveCells(Protocol):
    def stored_parts(self, start: int, series: Sequence[int]) -> Iterable[StoredPart]: ...

    def unsaved_cells(self, start: int) -> dict[Key, Cell]: ...


class KeptCells:
    """The cell store calls the `before_` methods. The caller of any method holds the lock."""

    def __init__(self, live: LiveCells, starts: Iterable[int], series: Sequence[int]) -> None:
        self._live = live
        self._series = series
        self._wanted = set(series)
        self._live_starts: SortedSet[int] = SortedSet(starts)
        # In live buckets, the unsaved cells that have changed. None if there was no such cell.
        self._former: dict[int, dict[Key, Cell | None]] = {}
        self._copied: dict[int, dict[int, list[Packed]]] = {}  # the other buckets, by series

    def before_adding(self, start: int, key: Key, cell: Cell | None) -> None:
        if key[0] in self._wanted and start in self._live_starts:
            former = self._former.setdefault(start, {})
            if key not in former:
                former[key] = None if cell is None else cell.copy()

    def before_moving(self, start: int) -> None:
        """Parts go between memory and the store. That only matters if they have newer events."""
        if start in self._former:
            self.before_removing(start, start + 1)

    def before_removing(self, since: int, until: int) -> None:
        for start in list(self._live_starts.irange(since, until - 1)):
            by_series = defaultdict(list)
            for packed in self.parts(start, self._series):
                by_series[packed[0]].append(packed)
            self._copied[start] = by_series
            self._live_starts.remove(start)
            self._former.pop(start, None)

    def release(self, before: int) -> None:
        """The buckets that start earlier will not be read again."""
        del self._live_starts[: self._live_starts.bisect_left(before)]
        for kept in (self._former, self._copied):
            for start in [start for start in kept if start < before]:
                del kept[start]

    def parts(self, start: int, series: Sequence[int]) -> list[Packed]:
        """Cells are given as copies."""
        if start in self._copied:
            return [
                (code, part.copy() if isinstance(part, Cell) else part)
                for code in series
                for _, part in self._copied[start].get(code, ())
            ]
        found: list[Packed] = [row[::2] for row in self._live.stored_parts(start, series)]
        if unsaved := self._live.unsaved_cells(start):
            former = self._former.get(start, {})
            for key in product(series, (False, True)):
                if key in unsaved and (cell := former.get(key, unsaved[key])) is not None:
                    found.append((key[0], cell.copy()))
        return found
