"""Background sources: what feeds a monitor other than HTTP."""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from streameval.monitor import Monitor

_SECONDS_TO_RESTART = 5.0
_log = logging.getLogger("streameval.server")


class Health(Protocol):
    @property
    def problem(self) -> str | None:
        """One sentence with no secret in it, or None when all is well."""

    @property
    def lag(self) -> Mapping[str, int]:
        """How many records are yet to be read, by topic."""

    @property
    def records(self) -> int: ...

    @property
    def bad_records(self) -> int: ...


class Source(Protocol):
    @property
    def owns_clock(self) -> bool:
        """Whether the source moves the monitor's clock, so that the service must not."""

    def run(self, stop: threading.Event) -> None:
        """Feed the monitor until `stop` is set."""

    def health(self) -> Health:
        """Called from other threads, and must not block."""


OpenSource = Callable[[Monitor, str], Source]


def _kafka(table: Mapping[str, Any]) -> OpenSource:
    from streameval.sources.kafka._source import prepare  # needs an extra of its own

    return prepare(table)


# By the name of a table in a monitor's settings, the function that checks that table.
SOURCES: dict[str, Callable[[Mapping[str, Any]], OpenSource]] = {"kafka": _kafka}


class Supervised:
    """Runs a source again after it fails."""

    def __init__(self, name: str, source: Source) -> None:
        self.name = name
        self.source = source
        self._failure: str | None = None

    @property
    def problem(self) -> str | None:
        return self._failure or self.source.health().problem

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._failure = None
            try:
                self.source.run(stop)
            except Exception as error:
                self._failure = f"it failed and will start again: {error}"
                _log.error("source %s: %s", self.name, self._failure)
                stop.wait(_SECONDS_TO_RESTART)
            else:
                return
