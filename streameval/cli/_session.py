"""What every command that reads logs goes through: open them, plan, and feed a monitor."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from streameval._time import duration_micros
from streameval.cli._messages import say, warn
from streameval.cli._options import LogOptions
from streameval.cli._plan import FOR_EVER, Plan, plan_for
from streameval.monitor import Monitor
from streameval.monitor._settings import Settings
from streameval.monitor._store import is_store
from streameval.sources._columns import Column, Conventions
from streameval.sources._errors import BadRow
from streameval.sources._feed import feed_log, read_ahead, stop_at
from streameval.sources._log import BATCH_BYTES, Log
from streameval.sources._positions import Positions
from streameval.views._terminal_progress import progress

__all__ = [
    "fed_monitor",
    "first_columns",
    "keep_columns",
    "names_a_store",
    "open_log",
    "plan_for",
    "read_tables",
]

_SHOWN_BAD_ROWS = 3
_COLUMN_FLAGS = ("label", "time", "id", "weight", "label_time")
_FOR_LOGS_ONLY = (
    *(*_COLUMN_FLAGS, "labels", "label_wait", "missing_label"),
    *("store", "retain", "max_bins", "max_slices", "timezone", "pos_label"),
)


def names_a_store(options: LogOptions) -> bool:
    return len(options.logs) == 1 and _is_store(options.logs[0])


def _is_store(path: str) -> bool:
    return os.path.isfile(path) and is_store(path)


def open_log(options: LogOptions, paths: Sequence[str] | None = None) -> Log:
    delimiter = {"tab": "\t", "\\t": "\t"}.get(options.delimiter or "", options.delimiter)
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"--delimiter is one character, such as ';', or 'tab'; not {delimiter!r}.")
    conventions = Conventions(
        timezone=options.timezone,
        date_order=options.date_order,
        decimal={"point": ".", "comma": ","}.get(options.decimal or ""),
        time_unit=options.time_unit,
        encoding=options.encoding,
        delimiter=delimiter,
    )
    named = (options.label, options.time, options.id, *options.score, *options.prediction)
    return Log(
        paths or options.logs,
        conventions,
        expected=[name for name in named if name],
        warn=warn,
        batch_bytes=max(1, options.batch_bytes or BATCH_BYTES),
    )


def read_tables(options: LogOptions, log: Log, columns: Sequence[Column]) -> Iterator[pa.Table]:
    """For a command that needs the events themselves rather than a monitor."""
    rows = 0
    with _skipping(options) as skip, progress(log.name, log.size) as advance:
        for batch in read_ahead(log, columns):
            if batch.bad_rows:
                if skip is None:
                    raise stop_at(batch.bad_rows[0])
                skip(batch.bad_rows)
            rows += len(batch.table)
            advance(batch.bytes_read, rows)
            yield batch.table


@contextmanager
def fed_monitor(options: LogOptions, *, writable: bool = False) -> Iterator[Monitor]:
    """The monitor of the logs. A store given as the log is read-only, unless `writable`."""
    with ExitStack() as stack:
        alerts = _alert_arguments(options, stack)
        if names_a_store(options):
            _refuse_flags_for_logs(options)
            path = options.logs[0]
            yield stack.enter_context(Monitor.open(path, read_only=not writable, **alerts))
            return
        stored, named = _stored(options.store)
        if stored is not None and options.timezone is None:
            options = replace(options, timezone=stored.timezone)
        log = stack.enter_context(open_log(options))
        labels = stack.enter_context(open_log(options, options.labels)) if options.labels else None
        options = _as_first_named(options, named, [log, labels or log])
        plan = plan_for(options, log, labels, stored)
        monitor = stack.enter_context(Monitor(**plan.arguments, store=options.store, **alerts))
        if options.store and not named:
            keep_columns(monitor, {flag: getattr(options, flag) for flag in _COLUMN_FLAGS})
        _feed(monitor, options, plan, log, labels)
        yield monitor


def _stored(path: str | None) -> tuple[Settings | None, dict[str, str | None]]:
    """A store's settings, and the columns that its first run named."""
    if path is None or not _is_store(path):
        return None, {}
    with Monitor.open(path, read_only=True, alerts=False) as monitor:
        return monitor._settings, first_columns(monitor)


def first_columns(monitor: Monitor) -> dict[str, str | None]:
    """The column flags of the first run that added events; empty for a store made from Python."""
    return monitor._records.get("cli", "columns", {}) if any(monitor.counts().values()) else {}


def keep_columns(monitor: Monitor, flags: dict[str, str | None]) -> None:
    monitor._records.put("cli", "columns", flags)


def _as_first_named(
    options: LogOptions, named: dict[str, str | None], logs: list[Log]
) -> LogOptions:
    """Else a forgotten --weight would mix weighted events with unweighted ones."""
    if named and options.weight and not named.get("weight"):
        raise ValueError(
            f"the events in {options.store} have no weights, and weighted ones would not go with "
            "them. Leave --weight out, or name a new store."
        )
    kept: dict[str, Any] = {
        flag: name
        for flag, name in named.items()
        if name and flag in _COLUMN_FLAGS and getattr(options, flag) is None
        if flag == "weight" or any(log.find(name, anywhere=True) for log in logs)
    }
    return replace(options, **kept)


def _feed(monitor: Monitor, options: LogOptions, plan: Plan, log: Log, labels: Log | None) -> None:
    sources = [("log", log, plan.columns)]
    if labels is not None:
        sources.append(("labels", labels, plan.label_columns))
    # A store that goes on getting labels of their own, and no predictions, does show an outage.
    if not options.store or (options.label_time and labels is None):
        monitor._expect_export()
    rows = 0
    with _skipping(options) as skip, monitor.feed():
        for role, source, columns in sources:
            positions = Positions(monitor._positions(), role) if options.store else None
            with progress(source.name, source.size) as advance:
                rows += feed_log(
                    monitor,
                    source,
                    columns,
                    positions=positions,
                    skip=skip,
                    progress=advance,
                    commit_each=options.batch_bytes is not None,
                )
    if plan.arguments.get("label_wait") == FOR_EVER and not options.store:
        monitor.finish()
    if options.store:
        monitor.flush()
        say(f"{rows:,} new row{'' if rows == 1 else 's'} added to {options.store}.")


@contextmanager
def _skipping(options: LogOptions) -> Iterator[Callable[[list[BadRow]], None] | None]:
    """What to do with bad rows; None where they stop the run."""
    if options.on_error != "skip":
        if options.bad_rows:
            raise ValueError("--bad-rows needs --on-error skip.")
        yield None
        return
    count = 0
    with ExitStack() as stack:
        file = None
        if options.bad_rows:
            _refuse_overwriting(options.bad_rows, options)
            mode = "a" if options.store else "w"  # a resumed run does not meet them again
            file = stack.enter_context(open(options.bad_rows, mode, encoding="utf-8"))

        def skip(bad_rows: list[BadRow]) -> None:
            nonlocal count
            for bad in bad_rows[: max(0, _SHOWN_BAD_ROWS - count)]:
                warn(f"skipped {bad}")
            count += len(bad_rows)
            if file is not None:
                file.writelines(map(_as_json, bad_rows))
                file.flush()

        yield skip
    if count:
        where = f"They are in {options.bad_rows}." if file else "--bad-rows FILE lists them all."
        warn(f"{count:,} bad row{'' if count == 1 else 's'} skipped. {where}")


def _as_json(bad: BadRow) -> str:
    fields = asdict(bad) | {"value": None if bad.value is None else str(bad.value)}
    del fields["unit"]
    return json.dumps(fields) + "\n"


def _refuse_overwriting(path: str, options: LogOptions) -> None:
    target = os.path.realpath(path)
    for given in filter(None, (*options.logs, *options.labels, options.store)):
        if (target + os.sep).startswith(os.path.realpath(given) + os.sep):
            raise ValueError(f"--bad-rows {path} is, or is inside, {given}. Name another file.")


def _refuse_flags_for_logs(options: LogOptions) -> None:
    for name in _FOR_LOGS_ONLY:
        if getattr(options, name) not in (None, []):
            raise ValueError(
                f"--{name.replace('_', '-')} applies to logs, and {options.logs[0]} is a store. "
                f"Leave it out; or, to add to the store, give a log and --store {options.logs[0]}."
            )


def _alert_arguments(options: LogOptions, stack: ExitStack) -> dict[str, Any]:
    if options.no_alerts:
        return {"alerts": False}
    names = ("reference", "false_alarms", "min_change", "season", "limits")
    given = {name: value for name in names if (value := getattr(options, name))}
    if options.reference and not _is_span(options.reference):
        other = LogOptions(logs=[options.reference], no_alerts=True)
        if not names_a_store(other):
            other = replace(options, logs=other.logs, labels=[], store=None, no_alerts=True)
            other = replace(other, bad_rows=None, retain=None)
        given["reference"] = stack.enter_context(fed_monitor(other))
    return given


def _is_span(text: str) -> bool:
    try:
        return text.isdecimal() or duration_micros(text) > 0
    except ValueError:
        if os.path.exists(text):
            return False
        raise ValueError(
            f"--reference {text} is no duration (90d), number of buckets (30) or existing log."
        ) from None
