"""A period's rows and cells, kept for as long as its buckets stay as they are."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from streameval.monitor._rows import Formulas, Row
from streameval.views._periods import read_cells
from streameval.views._timeline import charted

if TYPE_CHECKING:
    from streameval.monitor import Monitor
    from streameval.monitor._cell import Cell
    from streameval.monitor._shelf import Bucket


class Reading(NamedTuple):
    """Every series' rows, but for those by class, and each model's cell of all traffic."""

    rows: list[Row]
    cells: dict[str, Cell]


class Readings:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._kept: dict[str, tuple[object, Reading]] = {}

    def of(
        self, monitor: Monitor, period: str, buckets: list[Bucket], reference: object
    ) -> Reading:
        """`reference` is whatever changes with the reference period, which distances follow."""
        stamp = buckets, reference
        if period not in self._kept or self._kept[period][0] != stamp:
            self._kept[period] = stamp, _read(monitor, buckets)
        return self._kept[period][1]


_BY_MONITOR: WeakKeyDictionary[Monitor, Readings] = WeakKeyDictionary()


@contextmanager
def readings_of(monitor: Monitor) -> Iterator[Readings]:
    """For one thread at a time, so that many viewers of a monitor share the work."""
    readings = _BY_MONITOR.setdefault(monitor, Readings())
    with readings.lock:
        yield readings


def _read(monitor: Monitor, buckets: list[Bucket]) -> Reading:
    history, settings = monitor._history, monitor._settings
    cells = read_cells(history, buckets)
    rows: list[Row] = []
    if wanted := [*charted(settings), *settings.distances]:
        formulas = Formulas(settings, history.layout, wanted, history.distance)
        for series, cell in cells.items():
            with history.reading():
                rows += formulas.rows(None, None, series, cell)
    overall = {series.model: cell for series, cell in cells.items() if series.by is None}
    return Reading([row for row in rows if row["class"] is None], overall)
