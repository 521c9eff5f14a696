"""Reads a monitor's cells: rows, alerts, curves and comparisons all come through here."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from streameval._time import MISSING
from streameval.monitor._cells.cell import Cell
from streameval.monitor._cells.layout import Layout
from streameval.monitor._core.clock import NEVER
from streameval.monitor._core.settings import Settings
from streameval.monitor._storage.catalog import Names, Series
from streameval.monitor._storage.cell_store import Bucket
from streameval.monitor._write.engine import Engine

Cells = dict[int, Cell]  # by the code of their series


class History:
    """Positions are microseconds or, where buckets count events, event numbers.

    A range takes in every bucket that it overlaps. The cells given out are copies. The caller
    holds the monitor's lock.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    @property
    def layout(self) -> Layout:
        return self.engine.layout

    @property
    def ended_until(self) -> int | None:
        return _known(self.engine.clock.ended)

    @property
    def finished_at(self) -> int | None:
        """The end of the last bucket, if `finish` has said that no more will come."""
        end = _known(self.engine.clock.sealed)
        return None if end is None or self.stamped(end, None) else end

    @property
    def final_until(self) -> int | None:
        return _known(self.engine.clock.horizon)

    def series(self, model: Names = None, by: Names = None, slice: Names = None) -> list[Series]:
        catalog = self.engine.catalog
        return [catalog.series_of(code) for code in catalog.select(model, by, slice)]

    def buckets(self, since: int | None = None, until: int | None = None) -> list[tuple[int, int]]:
        return [(bucket.start, bucket.end) for bucket in self.stamped(since, until)]

    def stamped(self, since: int | None, until: int | None) -> list[Bucket]:
        return self.engine.cell_store.buckets(*_bounds(since, until))

    def read(
        self,
        since: int | None = None,
        until: int | None = None,
        *,
        model: Names = None,
        by: Names = None,
        slice: Names = None,
    ) -> dict[Series, Cell]:
        """Each series that has events in the range, merged over it."""
        catalog = self.engine.catalog
        codes = catalog.select(model, by, slice)
        everything = model is None and by is None and slice is None
        cells = self.gather({}, self.stamped(since, until), None if everything else codes)
        return {catalog.series_of(code): cells[code] for code in codes if code in cells}

    def read_each(self, starts: Sequence[int], enough_bytes: int) -> list[dict[Series, Cell]]:
        """`read` for each of some buckets that follow one another, until there are enough bytes."""
        found: dict[int, Cells] = defaultdict(dict)
        for start, code, part in self.engine.cell_store.parts_from(starts):
            if enough_bytes <= 0 and start not in found:
                starts = starts[: bisect_left(starts, start)]
                break
            enough_bytes -= part.nbytes()
            if (cell := found[start].setdefault(code, part)) is not part:
                cell.merge(part)
        catalog, present = self.engine.catalog, set().union(*found.values())
        series = [(code, catalog.series_of(code)) for code in catalog.select() if code in present]
        each = (found[start] for start in starts)
        return [{one: cells[code] for code, one in series if code in cells} for cells in each]

    def gather(self, cells: Cells, buckets: Iterable[Bucket], codes: Sequence[int] | None) -> Cells:
        """Merge some series of some buckets into `cells`."""
        for bucket in buckets:
            for (code, _), part in self.engine.cell_store.parts(bucket.start, codes):
                if code in cells:
                    cells[code].merge(part)
                else:
                    cells[code] = part
        return cells

    def label_arrivals(self, since: int | None = None, until: int | None = None) -> dict[int, int]:
        """By the start of a bucket, how many labels have their own time in it."""
        return dict(self.engine.cell_store.label_arrivals(*_bounds(since, until)))


def _known(position: int) -> int | None:
    return None if position == MISSING else position


def _bounds(since: int | None, until: int | None) -> tuple[int, int]:
    return MISSING if since is None else since, NEVER if until is None else until
