"""The entry point: which commands there are, and how a failure reaches the user."""

import atexit
import gc
import io
import os
import sqlite3
import sys
import traceback
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from streameval.cli._messages import printable_lines, say, warn
from streameval.cli._store import store

# Each is a function in a module of its own: `report` in _report.py.
COMMANDS = ("demo", "report", "check", "explain", "compare", "merge", "serve")
_OBJECTS_PER_COLLECTION = 50_000  # at the usual 700, collections keep walking imported modules
_SECONDS_A_TURN = 0.0005  # at the GIL: threads that come back from compiled work wait that long


def _show_version(wanted: bool) -> None:
    if wanted:
        from streameval._version import __version__

        print(f"streameval {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Evaluate machine-learning models from their prediction logs. Start with `demo`."""


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """typer's errors repeat the arguments, which may be the names of someone else's files."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = printable_lines(message)
            raise


@cache
def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in COMMANDS:
        app.command(name)(getattr(import_module(f"streameval.cli._{name}"), name))
    app.add_typer(store, name="store")
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Always ends in SystemExit: 0, 1 for an open alert, 2 for bad input, or 3 for a fault."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Files and pipes get UTF-8 in any locale; a terminal gets what it can show.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    if arguments is None:
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        sys.setswitchinterval(_SECONDS_A_TURN)
        atexit.register(gc.freeze)  # the last collections would walk every imported module
        _keep_pandas_out()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            try:
                build_app()(arguments, prog_name="streameval")
            except SystemExit as ending:
                if isinstance(ending.__context__, BrokenPipeError):  # typer makes that exit 1
                    raise ending.__context__ from None
                sys.stdout.flush()
                raise
    except BrokenPipeError:  # as after `| head`; end quietly, with the code of SIGPIPE
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(141)
    except (ValueError, TypeError, OSError, sqlite3.Error, ImportError) as error:
        if os.environ.get("STREAMEVAL_TRACEBACK"):
            raise
        say(f"streameval: {_described(error)}")
        sys.exit(2)
    except Exception:  # Python's own exit code would pass for an open alert
        sys.stderr.write(printable_lines(traceback.format_exc()))
        sys.exit(3)


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)


def _keep_pandas_out() -> None:
    """Arrow looks for pandas once, and importing it would double the time of a small report."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return str(error)
