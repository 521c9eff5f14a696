"""Handing typed tables to a monitor."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING

import pyarrow as pa

from streameval._threads import in_order
from streameval.monitor import BadRow
from streameval.monitor._adapters import LENIENT, feed_of
from streameval.sources._files.batch import LogBatch
from streameval.sources._files.log import Log
from streameval.sources._files.positions import Positions
from streameval.sources._values.columns import Column
from streameval.sources._values.errors import BadLine, LogError, RowFault

if TYPE_CHECKING:
    from streameval.monitor import Monitor

_BATCHES_AHEAD = 3  # so that parsing goes on while the monitor writes cells out
_COMMIT_SHARE = 0.1  # of the time goes to commits, however large the state


def read_ahead(
    log: Log, columns: Sequence[Column], positions: Positions | None = None
) -> Generator[LogBatch]:
    """The batches of a log, parsed while the caller works on earlier ones.

    Close it before the log: until then a thread may be reading.
    """
    threads = 0 if log.size is None else 1  # a thread that waits on a pipe could not be stopped
    with closing(log.batches(columns, positions)) as batches:
        parsed = in_order(lambda rest: next(rest, None), repeat(batches), threads, _BATCHES_AHEAD)
        with closing(parsed):
            while (batch := next(parsed)) is not None:
                yield batch


def stop_at(bad: BadLine) -> LogError:
    return LogError(f"{bad} (--on-error skip leaves such rows out.)")


def feed_log(
    monitor: "Monitor",
    log: Log,
    columns: Sequence[Column],
    *,
    positions: Positions | None,
    skip: Callable[[list[BadLine]], None] | None,
    progress: Callable[[int, int], None],
    predicted_until: Callable[[int], None] | None = None,
    seen: Callable[[pa.Table], None] | None = None,
    join: Callable[[pa.Table], pa.Table] | None = None,
) -> int:
    """Feed a log inside `monitor.feed()`, and return how many rows it had.

    Bad rows go to `skip`; without it, the first one stops the run. `predicted_until` gets the time
    of each batch's latest prediction, `seen` gets its table, and `join` gives it its labels. With
    `positions`, the state and the position are committed every so often.
    """
    rows, commit_at = 0, 0.0
    with closing(read_ahead(log, columns, positions)) as batches:
        for batch in batches:
            batch = batch if join is None else replace(batch, table=join(batch.table))
            latest, bad = _take(monitor, batch, columns, stop=skip is None)
            if predicted_until is not None and latest is not None:
                predicted_until(latest)
            if seen is not None:
                seen(batch.table)
            if bad and skip is not None:
                skip(bad)
            rows += len(batch.table) + len(batch.bad_rows)
            progress(batch.bytes_read, rows)
            if positions is not None and (started := time.monotonic()) >= commit_at:
                monitor.flush()
                commit_at = started + (time.monotonic() - started) / _COMMIT_SHARE
    return rows


def _take(
    monitor: "Monitor", batch: LogBatch, columns: Sequence[Column], stop: bool
) -> tuple[int | None, list[BadLine]]:
    sources = {column.name: column.wanted for column in columns}

    def placed(row: int, column: str, reason: str) -> BadLine:
        return batch.place(RowFault(row, sources.get(column, column or None), None, reason))

    if stop and batch.bad_rows:
        raise stop_at(batch.bad_rows[0])
    try:
        refused, _, latest = feed_of(monitor).add(
            batch.table,
            batch.position,
            skip=not stop,
            unreadable=len(batch.bad_rows),
            policy=LENIENT,
        )
    except BadRow as error:
        raise stop_at(placed(error.row, error.column, error.reason)) from None
    bad = batch.bad_rows + [placed(each.row, each.column, each.reason) for each in refused]
    return latest, sorted(bad, key=lambda row: row.line)
