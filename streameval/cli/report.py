"""`streameval report`: the rows of a log."""

from typing import Annotated

import typer

from streameval.cli.options import LogOptions, with_log_options


@with_log_options
def report(
    options: LogOptions,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Show only buckets that end after this.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Show only buckets that start before this.")
    ] = None,
) -> None:
    """Print metrics for the whole log, or for each bucket with --every."""
    from streameval.cli.session import fed_monitor
    from streameval.cli.showing import check_query, rows_query, show

    check_query(options, since, until)
    with fed_monitor(options) as monitor:
        query = rows_query(options, monitor, since, until)
        show(monitor, {"": monitor.iter_rows(**query)}, options)
