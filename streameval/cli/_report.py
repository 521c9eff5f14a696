"""`streameval report`: the rows of a log."""

from typing import Annotated

import typer

from streameval.cli._html_file import Html
from streameval.cli._options import LogOptions, OutputFormat, with_log_options


@with_log_options()
def report(
    options: LogOptions,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Show only buckets that end after this.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Show only buckets that start before this.")
    ] = None,
    nowcast: Annotated[
        bool, typer.Option("--nowcast", help="Add the estimates' columns to JSON and CSV.")
    ] = False,
    html: Html = None,
) -> None:
    """Print metrics for the whole log, or for each bucket with --every."""
    from streameval.cli._messages import say
    from streameval.cli._showing import check_query, rows_of, rows_query, show
    from streameval.monitor._adapters import reader_of
    from streameval.reports._destination import check_destination, refuse_views_of_a_store, title_of
    from streameval.reports._load import fed_monitor, names_a_store

    check_query(options, since, until)
    if nowcast and options.no_nowcast:
        raise ValueError("--nowcast asks for what --no-nowcast switches off. Give one of them.")
    if html is not None:
        check_destination(html, options)
        if names_a_store(options):
            refuse_views_of_a_store(options, "--html")
    with fed_monitor(options) as monitor:
        query = rows_query(options, monitor, since, until)
        prints_rows = html is None or options.format != OutputFormat.TABLE
        is_table = options.format == OutputFormat.TABLE
        estimates = is_table and not options.no_nowcast and reader_of(monitor).has_nowcasts()
        query["nowcast"] = nowcast or estimates
        rows = rows_of(monitor, query)
        show(monitor, {"": rows} if prints_rows else {}, options, nowcast)
        if html is not None:
            view = {name: query.get(name) for name in ("window", "every", "since", "until")}
            monitor.to_html(html, title=title_of(options), **view)
            say(f"The report is in {html}.")
