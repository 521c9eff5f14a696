"""The monitor's clock, and what it says of buckets."""

from __future__ import annotations

from typing import Any

from streameval._time import EARLIEST, MISSING, now_micros
from streameval.monitor._grid import Positions
from streameval.monitor._settings import Settings

NEVER = 2**63 - 1


class Clock:
    """`now` is the greatest event time seen or, where buckets count events, their number.

    Buckets whose end is at most `ended` have ended, and those at most `horizon` are final.
    MISSING, which is below every time, stands for "not yet".
    """

    def __init__(self, settings: Settings, stored: dict[str, Any]) -> None:
        self.grid = settings.grid()
        self._timed = settings.every is not None
        self._counting = settings.every_events is not None
        self._wait = settings.label_wait or 0
        self.now: int = stored.get("now", 0 if self._counting else MISSING)
        self.pending: int = stored.get("pending", MISSING)  # seen in a feed that is not over
        self.sealed: int = stored.get("sealed", MISSING)  # declared final by finish()
        self.ended = self.horizon = self.boundary = MISSING
        self._derive()

    def to_json(self) -> dict[str, int]:
        return {"now": self.now, "pending": self.pending, "sealed": self.sealed}

    def move(self, position: int) -> None:
        self.now = max(self.now, position if self._counting else min(position, now_micros()))
        if self.now >= self.boundary:
            self._derive()

    def seal(self, end: int) -> None:
        self.sealed = max(self.sealed, end)
        self._derive()

    def deadlines(self, times: Positions, ends: Positions) -> Positions:
        """From when on the label of each prediction is late."""
        return (ends if self._timed else times + 1) + self._wait

    def _derive(self) -> None:
        """Also find `boundary`: where `now` must get to for `ended` or `horizon` to change."""
        self.ended = self.horizon = self.sealed
        if not (self._timed or self._counting):
            self.boundary = NEVER
        elif self.now != MISSING:
            running = self.grid.bucket(self.now)
            oldest_open = self.grid.bucket(max(self.now - self._wait, EARLIEST))
            self.ended = max(self.sealed, running[0])
            self.horizon = max(self.sealed, oldest_open[0])
            self.boundary = min(running[1], oldest_open[1] + self._wait)
