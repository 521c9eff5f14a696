"""One topic's records into a monitor, and the bad ones aside."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from streameval._time import MISSING, format_time, now_micros
from streameval.sources._columns import Column, Conventions
from streameval.sources._errors import Refusal, listed
from streameval.sources._feed import feed_table
from streameval.sources._layout import columns_for, monitor_columns
from streameval.sources._records import convert_records
from streameval.sources._times import TIME_TYPE

if TYPE_CHECKING:
    from streameval.monitor import Monitor

MOST_KEPT = 1_000
_LONGEST_KEPT = 2_000
_SPACE = "kafka_refused"
_OF_LABELS = ("id", "label", "label_time", "timestamp")

_decode = json.JSONDecoder().raw_decode


def refused_records(monitor: Monitor) -> list[dict[str, Any]]:
    """The last 1,000 bad records, oldest first: topic, partition, offset, time, reason, value."""
    with monitor._reading():
        return [record for _, record in monitor._records.items(_SPACE)]


def check_columns(monitor: Monitor, renamed: Mapping[str, str]) -> None:
    names = [column.name for column in columns_for(monitor._settings, renamed)]
    for name in renamed:
        if name not in names:
            raise ValueError(f"columns names {name!r}, and this monitor reads {listed(names)}.")


def feed_records(
    monitor: Monitor, messages: Sequence[Any], renamed: Mapping[str, str], *, only_labels: bool
) -> tuple[npt.NDArray[np.int64], int]:
    """Gives each record's time (MISSING if bad) and how many are bad. Needs a transaction."""
    records, unreadable = _parse([message.value() for message in messages])
    columns = _columns(monitor, records, renamed, only_labels)
    converted = convert_records(records, columns, Conventions(monitor._settings.timezone))
    table = _with_times(converted.table, messages, converted.rows)
    reasons = {refusal.row: str(refusal) for refusal in converted.refusals} | unreadable
    monitor._refuse(len(reasons))
    reasons |= {int(converted.rows[bad.row]): str(bad) for bad in _feed(monitor, table, columns)}

    time = table["timestamp"]
    if only_labels:
        time = pc.coalesce(table["label_time"], time)
    times = np.full(len(messages), MISSING, dtype=np.int64)
    times[converted.rows] = time.cast(pa.int64()).to_numpy()
    times[list(reasons)] = MISSING
    if reasons:
        _keep_aside(monitor, messages, reasons)
    return times, len(reasons)


def _parse(values: Sequence[bytes | None]) -> tuple[list[object], dict[int, str]]:
    records: list[object] = []
    unreadable = {}
    for value in values:
        record = None
        try:
            text = (value or b"").decode().strip(" \t\r\n\ufeff")
            found, end = _decode(text)
            if end != len(text):
                raise ValueError
            record = found
        except (ValueError, RecursionError):
            unreadable[len(records)] = _why_unreadable(value)
        records.append(record)
    return records, unreadable


def _why_unreadable(value: bytes | None) -> str:
    remedy = 'Send one JSON object a record, in UTF-8, as in {"label": 1, "score": 0.9}.'
    if not value:
        return f"the record has no value. {remedy}"
    if value[0] == 0:
        return f"the value starts with a schema registry's header, which is not read. {remedy}"
    return f"the value is not valid JSON. {remedy}"


def _columns(
    monitor: Monitor, records: Sequence[object], renamed: Mapping[str, str], only_labels: bool
) -> list[Column]:
    names = set(renamed).union(*(record for record in records if isinstance(record, dict)))
    return [
        replace(
            column, source=renamed.get(column.name) or renamed.get(column.wanted, column.source)
        )
        for column in monitor_columns(monitor, sorted(filter(_is_unicode, names)))
        # A label that echoes its score must not pass for a second, complete event.
        if not only_labels or column.name in _OF_LABELS
    ]


def _is_unicode(name: str) -> bool:
    """JSON can spell half a surrogate pair, which no column can be called."""
    return name.encode(errors="replace").decode() == name


def _with_times(table: pa.Table, messages: Sequence[Any], rows: npt.NDArray[np.intp]) -> pa.Table:
    """A record with no time of its own has Kafka's, which is the same whenever it is read."""
    if not table["timestamp"].null_count:
        return table
    millis = np.array([messages[row].timestamp()[1] for row in rows.tolist()], dtype=np.float64)
    now = now_micros()
    micros = np.where(millis > 0, np.minimum(millis * 1_000, now), now).astype(np.int64)
    filled = pc.coalesce(table["timestamp"], pa.array(micros, TIME_TYPE))
    return table.set_column(table.schema.get_field_index("timestamp"), "timestamp", filled)


def _feed(monitor: Monitor, table: pa.Table, columns: Sequence[Column]) -> list[Refusal]:
    sources: dict[str | None, str] = {column.name: column.wanted for column in columns}
    refused = feed_table(monitor, table) if len(table) else []
    return [replace(bad, column=sources.get(bad.column, bad.column)) for bad in refused]


def _keep_aside(monitor: Monitor, messages: Sequence[Any], reasons: Mapping[int, str]) -> None:
    records = monitor._records
    kept = records.get("kafka", "refused", 0)
    for row in sorted(reasons)[-MOST_KEPT:]:
        message = messages[row]
        record = {
            "topic": message.topic(),
            "partition": message.partition(),
            "offset": message.offset(),
            "time": format_time(now_micros()),
            "reason": reasons[row],
            "value": (message.value() or b"")[:_LONGEST_KEPT].decode(errors="backslashreplace"),
        }
        records.put(_SPACE, f"{kept:020}", record)
        kept += 1
    records.put("kafka", "refused", kept)
    records.clear(_SPACE, before=f"{max(0, kept - MOST_KEPT):020}")
