"""One request's rows: typed outside the monitor's lock, then counted inside it."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streameval._time import now_micros
from streameval.monitor import Monitor
from streameval.server.bodies import Decoded
from streameval.sources.columns import Conventions, fold_name
from streameval.sources.layout import monitor_columns
from streameval.sources.records import convert_records

_MOST_NAMES_SHOWN = 20


class Batch:
    def __init__(self, monitor: Monitor, decoded: Decoded) -> None:
        self._monitor = monitor
        objects = [record for record in decoded.records if type(record) is dict]
        if monitor._history.layout.accepts_classes:
            _spread_class_scores(objects, monitor)
        names = sorted(set().union(*objects))
        columns = monitor_columns(monitor, names)
        conventions = Conventions(timezone=monitor.settings.timezone)
        converted = convert_records(decoded.records, columns, conventions)
        self.size = len(decoded.records)
        self._table = _timed(converted.table)
        self._rows = converted.rows
        self._refused = [
            _refusal(each.row, each.column, decoded.unreadable.get(each.row, each.reason))
            for each in converted.refusals
        ]
        read = {fold_name(part) for column in columns for part in _spellings(column.wanted)}
        self._ignored = [name[:100] for name in names if fold_name(name) not in read]

    def count(self) -> dict[str, Any]:
        """Give the rows to the monitor, and return the reply."""
        monitor, refused = self._monitor, list(self._refused)
        late = monitor.counts()["late"]
        if refused:
            monitor._refuse(len(refused))
        if len(self._table):
            for each in monitor.update_many(self._table, on_error="skip"):
                refused.append(_refusal(int(self._rows[each.row]), each.column, each.reason))
        return {
            "accepted": self.size - len(refused),
            "late": monitor.counts()["late"] - late,
            "refused": sorted(refused, key=lambda refusal: refusal["row"]),
            "ignored_columns": self._ignored[:_MOST_NAMES_SHOWN],
        }


def _refusal(row: int, column: str | None, reason: str) -> dict[str, Any]:
    return {"row": row, "column": column or None, "reason": reason}


def _spellings(name: str) -> tuple[str, str]:
    """A column such as user.country may come as an object under the key user."""
    return name, name.partition(".")[0]


def _timed(table: pa.Table) -> pa.Table:
    """A row with no time of its own has that of its arrival, a label as much as a prediction."""
    times = table["timestamp"]
    if not times.null_count:
        return table
    filled = pc.fill_null(times, pa.scalar(now_micros(), times.type))
    return table.set_column(table.column_names.index("timestamp"), "timestamp", filled)


def _spread_class_scores(records: list[dict[str, Any]], monitor: Monitor) -> None:
    """Turn a score of {class: score}, or a list in the order of `labels`, into p_ columns."""
    labels, models = monitor.settings.labels or (), monitor.settings.models or ()
    if len(models) > 1:
        return
    for name in ("score", *models):
        for record in records:
            scores = record.get(name)
            if type(scores) is list and labels and len(scores) == len(labels):
                scores = dict(zip(labels, scores, strict=True))
            if type(scores) is dict:
                del record[name]
                record |= {f"p_{label}": score for label, score in scores.items()}
