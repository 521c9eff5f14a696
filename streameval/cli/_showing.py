"""A monitor as a report: the verdict, the rows, and what became of every event."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from streameval._months import parse_length
from streameval._time import format_time
from streameval.cli._messages import say, standing, warn
from streameval.cli._options import LogOptions
from streameval.monitor import Monitor
from streameval.monitor._adapters import Selection, parse_metrics, reader_of
from streameval.reports._load import conventions_of, names_a_store
from streameval.sources._values.times import read_time
from streameval.views._terminal.output import describe_counts, write_rows
from streameval.views._terminal.tables import Record, wrapped

_SHOWN_ALERTS = 5


def check_query(options: LogOptions, since: str | None, until: str | None) -> None:
    """Refuse a mistyped flag now, rather than after a long read."""
    if options.window not in (None, "all") and not options.window.isdecimal():
        parse_length(options.window)
    counts_time = options.every and not options.every.isdecimal()
    for name, text in (("since", since), ("until", until)):
        if text is not None and (counts_time or not text.isdecimal()):
            _bound(name, text, options)
    has_buckets = options.every or options.store or names_a_store(options)
    if (options.window or since or until) and not has_buckets:
        raise ValueError("--window, --since and --until pick among buckets. Add, say, --every 1d.")


def _bound(name: str, text: str, options: LogOptions) -> str:
    try:
        return format_time(read_time(text, conventions_of(options)))
    except ValueError as error:
        raise ValueError(f"--{name} {error}") from None


def rows_query(
    options: LogOptions, monitor: Monitor, since: str | None = None, until: str | None = None
) -> dict[str, Any]:
    """The arguments of `Monitor.rows`. Of a store, the flags ask for a view of what it holds."""
    query: dict[str, Any] = {"window": options.window, "since": since, "until": until}
    if names_a_store(options):
        settings = reader_of(monitor).settings
        query |= {"every": options.every, "metric": options.metrics or None}
        query |= {"model": options.score + options.prediction or None}
        query |= {"by": ["", *options.by] if options.by else None}
        if options.threshold is not None:
            names = options.metrics or [metric.name for metric in settings.metrics]
            metrics, distances = parse_metrics(
                names,
                threshold=options.threshold,
                pos_label=settings.pos_label,
                max_bins=settings.max_bins,
            )
            query["metric"] = [*metrics, *distances]
    for name in ("window", "every", "since", "until"):
        text = query.get(name) or ""
        if text and name in ("since", "until") and reader_of(monitor).settings.buckets.by_time:
            query[name] = _bound(
                name, text, replace(options, timezone=reader_of(monitor).settings.timezone)
            )
        elif text.isdecimal():
            query[name] = int(text)
    return query


def rows_of(monitor: Monitor, query: Mapping[str, Any]) -> Iterable[Record]:
    """As `Monitor.iter_rows`, on a second core too. A third would only wait for the GIL."""
    threads = 2 if pa.cpu_count() > 1 else 0
    return reader_of(monitor).rows(Selection(**query), remember=False, threads=threads)


def show(
    monitor: Monitor,
    tables: Mapping[str, Iterable[Record]],
    options: LogOptions,
    nowcast: bool = False,
) -> None:
    """`tables` are rows by title. Beside JSON or CSV, words go to standard error."""
    format, threshold = options.format, options.threshold
    is_table = format == "table"
    tell = (lambda text: print(wrapped(text))) if is_table else say
    verdict = _verdict(monitor) if is_table or _asks_about_alerts(options) else []
    for sentence in verdict:
        tell(sentence)
    counts = monitor.counts()
    for number, (title, rows) in enumerate(tables.items()):
        if is_table and (number or verdict):
            print()
        if title:
            tell(title)
        write_rows(rows, format, nowcast=nowcast)
    if is_table and counts["predictions"]:
        print()
        used = reader_of(monitor).settings.threshold if threshold is None else threshold
        if isinstance(used, float):
            tell(f"Unless a metric names its own, the threshold is {used:g}.")
    tell(describe_counts(counts))
    if counts["unmatched"] and not counts["joined"]:
        warn(
            "no label matched a prediction. Check that both sides write their ids alike, "
            "and that --label-wait is long enough."
        )
    if counts["waiting"] and reader_of(monitor).settings.missing_label == "negative":
        remedy = (
            "Go by the final buckets."
            if reader_of(monitor).settings.buckets.by_time
            else "Add, say, --every 1d."
        )
        warn(
            "waiting predictions turn negative only when their bucket is final, so provisional "
            f"rows lack those negatives and overstate precision. {remedy}"
        )


def _asks_about_alerts(options: LogOptions) -> bool:
    """Judging every bucket can take as long as the rows do, and a program wants only those."""
    settings = (options.reference, options.false_alarms, options.min_change, options.season)
    return any((*settings, options.limits, options.store))


def _verdict(monitor: Monitor) -> list[str]:
    verdict = monitor.verdict()
    if verdict["state"] == "off":
        return []
    alerts = [
        f"{alert['message']} ({standing(alert)})"
        for alert in monitor.alerts()
        if alert["resolved"] is None and alert["message"] not in verdict["message"]
    ]
    sentences = [verdict["message"], *(f"- {message}" for message in alerts[:_SHOWN_ALERTS])]
    if len(alerts) > _SHOWN_ALERTS:
        sentences.append(f"- And {len(alerts) - _SHOWN_ALERTS} more: see `streameval check`.")
    return sentences
