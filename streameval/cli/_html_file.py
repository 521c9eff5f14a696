"""The --html flag of `report` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from streameval.cli._options import LogOptions

Html = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Write the report as one HTML file that works offline."),
]


def check_destination(path: str, options: LogOptions) -> None:
    """Refuse now, rather than after a long read, and never write over an input."""
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir():
        raise ValueError(f"--html {path} cannot be written. Name a file in a folder that exists.")
    inputs = [*options.logs, *options.labels, options.store, options.refused, options.reference]
    is_input = any(name and Path(name).resolve() == target.resolve() for name in inputs)
    if is_input or (target.exists() and target.suffix.lower() not in (".html", ".htm")):
        raise ValueError(f"--html {path} would overwrite that file. Give a name ending in .html.")


def title_of(options: LogOptions) -> str:
    """The logs' names, without the folders, which a reader of the report need not learn."""
    names = ["standard input" if log == "-" else Path(log).resolve().name for log in options.logs]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more logs"


def refuse_views_of_a_store(options: LogOptions) -> None:
    """The page shows a store as it is, so flags that ask for another view would be ignored."""
    for name in ("metrics", "threshold", "score", "prediction", "by"):
        if getattr(options, name) not in (None, []):
            raise ValueError(f"--html shows all that a store holds, as it is. Leave out --{name}.")
