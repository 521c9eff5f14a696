"""How far each partition has been read, and how far that lets the monitor's clock go."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from streameval._time import SECOND

FORMAT_VERSION = 1


@dataclass
class Partition:
    topic: str
    number: int
    offset: int | None = None  # of the next record; None until the first start is settled
    time: int | None = None  # the latest event time read, in microseconds
    heard: float = 0.0  # the wall clock when the last good record was read
    overrun: bool = False  # the log was once shorter than `offset`, so it is another log
    end: int | None = None  # the offset past the last record, when the broker was last asked
    assigned: bool = False

    @property
    def name(self) -> str:
        """Its name among the store's positions."""
        return f"kafka:{self.topic}:{self.number}"

    @property
    def lag(self) -> int:
        return 0 if self.end is None or self.offset is None else max(0, self.end - self.offset)

    def position(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "offset": self.offset,
            "time": self.time,
            "heard": self.heard,
            "overrun": self.overrun,
        }

    def restore(self, position: dict[str, Any]) -> None:
        if position["format"] != FORMAT_VERSION:
            raise ValueError(
                f"the stored position of {self} has format {position['format']}, and this "
                f"streameval reads {FORMAT_VERSION}. Upgrade streameval."
            )
        self.offset, self.time = position["offset"], position["time"]
        self.heard, self.overrun = position["heard"], position["overrun"]

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


def watermark(
    partitions: Collection[Partition], now: float, connected_since: float, idle: float
) -> int | None:
    """The event time that every partition has reached; None while one has yet to show its own.

    A partition is left out once it has been read to its end and silent for `idle` seconds. An
    outage is no silence: producers could not deliver either. The ends must be fresh.
    """

    def is_idle(partition: Partition) -> bool:
        caught_up = partition.assigned and partition.end is not None and not partition.lag
        return caught_up and now - max(partition.heard, connected_since) >= idle

    holding = [partition for partition in partitions if not is_idle(partition)]
    times = [partition.time for partition in holding or partitions if partition.time is not None]
    if holding:
        return min(times) if len(times) == len(holding) else None
    if not times:
        return None
    # Time runs on from the last event. A jump to the wall clock would ruin a paused replay.
    silence = now - max(partition.heard for partition in partitions) - idle
    return max(times) + round(silence * SECOND)
