"""One request's rows: typed outside the monitor's lock, then counted inside it."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streameval._time import now_micros
from streameval.monitor import Monitor, Refusal
from streameval.server._bodies import Decoded
from streameval.sources._columns import Conventions, fold_name
from streameval.sources._layout import monitor_columns
from streameval.sources._records import convert_records
from streameval.sources._words import MAX_TEXT, class_name, truth_of

Reply = dict[str, Any]

_MOST_NAMES_SHOWN = 20
_SELDOM_GIVEN = ("id", "label_time", "weight")  # an empty column costs as much as a short one
# The readers of logs advise flags of the command line, which the service does not have.
_REMEDIES = {
    r"(?<=\. )[^.]* --(date-order|time-unit) [^.]*\.$": "Write it like 2025-12-31T23:59:00Z.",
    r"(?<=\. )[^.]* --decimal\b.*$": "Send it as a JSON number.",
    r" --pos-label\b": " the setting pos_label",
    r" --score\b": " the key score",
    r" --(metrics|timezone)\b": r" the monitor's \1",
}


class Batch:
    def __init__(self, monitor: Monitor, decoded: Decoded) -> None:
        objects = [record for record in decoded.records if type(record) is dict]
        layout = monitor._history.layout
        if layout.accepts_classes:
            _spread_class_scores(objects, monitor)
        elif layout.binary:
            _keep_positive_scores(objects, monitor)
        names = sorted(set().union(*objects))
        given = set(map(fold_name, names))
        columns = [
            column
            for column in monitor_columns(monitor, names)
            if column.name not in _SELDOM_GIVEN or fold_name(column.name) in given
        ]
        conventions = Conventions(timezone=monitor._settings.timezone)
        converted = convert_records(decoded.records, columns, conventions)
        self.table = _timed(converted.table)
        self._size = len(decoded.records)
        self._rows = converted.rows
        self._refused = [
            _refusal(each.row, each.column, decoded.unreadable.get(each.row, each.reason))
            for each in converted.refusals
        ]
        read = {fold_name(part) for column in columns for part in _spellings(column.wanted)}
        self._ignored = [name[:100] for name in names if fold_name(name) not in read]

    @property
    def unreadable(self) -> int:
        return len(self._refused)

    def may_be_late(self, final_until: int | None) -> bool:
        table = self.table
        if {"id", "label_time"} & set(table.column_names) and table["label"].null_count < len(
            table
        ):
            return True
        oldest = pc.min(table["timestamp"]).value
        return not (oldest is None or final_until is None or oldest >= final_until)

    def reply(self, refusals: list[Refusal], late: int) -> Reply:
        refused = self._refused + [
            _refusal(int(self._rows[each.row]), each.column, each.reason) for each in refusals
        ]
        return {
            "accepted": self._size - len(refused),
            "late": late,
            "refused": sorted(refused, key=lambda refusal: refusal["row"]),
            "ignored_columns": self._ignored[:_MOST_NAMES_SHOWN],
        }


def count(monitor: Monitor, batches: Iterable[Batch]) -> Iterator[Reply]:
    """Give the batches to the monitor, in order, and yield the reply to each.

    Much of the cost is by the call, so like batches go in together. One that may have late rows
    goes alone: the monitor says how many rows were late, not which.
    """
    together: list[Batch] = []
    waits = monitor._settings.label_wait is not None
    final_until = monitor._history.final_until
    for batch in batches:
        alone = waits and batch.may_be_late(final_until)
        if together and (alone or batch.table.schema != together[0].table.schema):
            yield from _count_together(monitor, together)
            together, final_until = [], monitor._history.final_until
            alone = waits and batch.may_be_late(final_until)
        if alone:
            yield from _count_together(monitor, [batch])
            final_until = monitor._history.final_until
        else:
            together.append(batch)
    if together:
        yield from _count_together(monitor, together)


def _count_together(monitor: Monitor, batches: list[Batch]) -> Iterator[Reply]:
    late = monitor.counts()["late"]
    if unreadable := sum(batch.unreadable for batch in batches):
        monitor._refuse(unreadable)
    table = pa.concat_tables(batch.table for batch in batches).combine_chunks()
    refusals = monitor.update_many(table, on_error="skip") if len(table) else []
    late = monitor.counts()["late"] - late if len(batches) == 1 else 0
    start = 0
    for batch in batches:
        end = start + len(batch.table)
        own = refusals[bisect_left(refusals, (start,)) : bisect_left(refusals, (end,))]
        yield batch.reply([each._replace(row=each.row - start) for each in own], late)
        start = end


def _refusal(row: int, column: str | None, reason: str) -> dict[str, Any]:
    for flags, remedy in _REMEDIES.items():
        reason = re.sub(flags, remedy, reason)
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
    labels, models = monitor._settings.labels or (), monitor._settings.models or ()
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


def _keep_positive_scores(records: list[dict[str, Any]], monitor: Monitor) -> None:
    """Of river's {False: 0.2, True: 0.8}, a binary monitor takes the positive class's score."""
    positive = monitor._history.layout.pos_label
    for name in ("score", *(monitor._settings.models or ())):
        for record in [each for each in records if type(each.get(name)) is dict]:
            scores = record[name]
            sides = [_side(label, positive) for label in scores]
            if sides and None not in sides and sides.count(1) <= 1:
                record[name] = list(scores.values())[sides.index(1)] if 1 in sides else 0.0


def _side(label: str, positive: object) -> int | None:
    if len(label) > MAX_TEXT:
        return None
    if positive is None:
        return truth_of(label)
    return int(fold_name(class_name(label)) == fold_name(class_name(positive)))
