"""Keeps a monitor's clock running when no events come."""

from time import monotonic

from streameval._time import MISSING, SECOND, now_micros, to_datetime
from streameval.monitor import Monitor

_SECONDS_BETWEEN_MOVES = 60.0


class Ticker:
    """The clock runs on from the latest event, at the pace of the wall clock.

    With live traffic that is the wall clock. Jumping to it instead would make the rest of a
    backfill late, and so too what clients held back while the service was down.
    """

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._offset: int | None = None  # the monitor's time less the monotonic clock's
        self._moved_at = monotonic()

    def tick(self, *, always: bool = False) -> None:
        """Each move is a write, so unless a bucket depends on it, moves are few."""
        with self._monitor._reading():
            clock, elapsed = self._monitor._engine.clock, round(monotonic() * SECOND)
            if clock.now == MISSING or self._monitor._settings.every_events:
                return
            if self._offset is None or clock.now - elapsed > self._offset:
                self._offset = clock.now - elapsed
            target = min(elapsed + self._offset, now_micros())
            overdue = monotonic() - self._moved_at > _SECONDS_BETWEEN_MOVES
            if always or overdue or target >= clock.boundary:
                self._moved_at = monotonic()
                self._monitor.advance(to_datetime(target))
                self._monitor.flush()
