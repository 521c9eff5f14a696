# cython: boundscheck=True, wraparound=True, cdivision=False
"""A series' latest steps."""

from __future__ import annotations

import base64
from array import array
from typing import Any

import cython
import numpy as np

from streameval.alerts._alarm import Alarm

if not cython.compiled:
    from streameval.accumulators._interpreted import Doubles, Index, Int64, Int64s, plain

_ROOM = 60


class RecentSteps:
    """A ring of numbers: an object for each step would make garbage collections long.

    A step is found by how far `back` it lies; the newest is at 0. It has a start, an hour and a
    weight, and for each channel the value expected and the excess over that.
    """

    def __init__(self, channels: Index) -> None:
        self._channels = channels
        self._width: Index = 1 + 2 * channels
        self._times: Int64s = plain(array("q", bytes(16 * _ROOM)))
        self._numbers: Doubles = plain(array("d", bytes(8 * self._width * _ROOM)))
        self.clear()

    def clear(self) -> None:
        self.size: Index = 0
        self._newest: Index = _ROOM - 1

    def append(self, start: Int64, hour: Int64, weight: float) -> int:
        """Begin a step, in place of the oldest. `put` gives it its channels."""
        self._newest = (self._newest + 1) % _ROOM
        self.size = min(self.size + 1, _ROOM)
        self._times[2 * self._newest], self._times[2 * self._newest + 1] = start, hour
        self._numbers[self._width * self._newest] = weight
        return 0

    def put(self, channel: Index, expected: float, excess: float) -> int:
        at: Index = self._width * self._newest + 1 + channel
        self._numbers[at], self._numbers[at + self._channels] = expected, excess
        return 0

    def start(self, back: Index) -> Int64:
        return self._times[2 * self._place(back)]  # type: ignore[no-any-return]

    def hour(self, back: Index) -> Int64:
        return self._times[2 * self._place(back) + 1]  # type: ignore[no-any-return]

    def weight(self, back: Index) -> float:
        return self._number(back, 0)

    def expected(self, back: Index, channel: Index) -> float:
        return self._number(back, 1 + channel)

    def excess(self, back: Index, channel: Index) -> float:
        return self._number(back, 1 + self._channels + channel)

    def expectations(self, back: Index) -> list[float]:
        return [self.expected(back, channel) for channel in range(self._channels)]

    def excesses(self, back: Index) -> list[float]:
        return [self.excess(back, channel) for channel in range(self._channels)]

    def count_since(self, start: Int64) -> Index:
        steps: Index = 0
        while steps < self.size and self.start(steps) >= start:
            steps += 1
        return steps

    def total_weight(self, steps: Index) -> float:
        total: float = 0.0
        back: Index
        for back in range(steps - 1, -1, -1):
            total += self.weight(back)
        return total

    def mean_excess(self, steps: Index, channel: Index) -> float:
        return self._mean(steps, 1 + self._channels + channel, self.total_weight(steps))

    def summary(self, steps: Index, sides: Any) -> Any:
        """An Alarm that covers just the latest steps, as many of them as are remembered."""
        steps = min(steps, self.size)
        total: float = self.total_weight(steps)
        means = [self._mean(steps, column, total) for column in range(1, self._width)]
        expected, excess = means[: self._channels], means[self._channels :]
        since = self.start(steps - 1), self.hour(steps - 1)
        return Alarm(*since, sides, steps, total, expected, excess, excess)

    def to_json(self) -> list[str]:
        """The times and the numbers, each packed, with the oldest step first."""
        packed = []
        for view, kind in ((self._times, "<i8"), (self._numbers, "<f8")):
            data = np.asarray(view, kind).tobytes()
            step = len(data) // _ROOM
            end = (_ROOM + self._newest + 1) * step
            packed.append(base64.b64encode((2 * data)[end - self.size * step : end]).decode())
        return packed

    def restore(self, saved: list[Any]) -> None:
        if saved and isinstance(saved[0], str):
            times = np.frombuffer(base64.b64decode(saved[0]), "<i8").reshape(-1, 2).tolist()
            numbers = np.frombuffer(base64.b64decode(saved[1]), "<f8").reshape(-1, self._width)
            steps = [[*a, *b] for a, b in zip(times, numbers.tolist(), strict=True)]
        else:  # format 1 has a list for each step
            steps = [[*step[:3], *step[3], *step[4]] for step in saved]
        channel: Index
        for step in steps:
            self.append(step[0], step[1], step[2])
            for channel in range(self._channels):
                self.put(channel, step[3 + channel], step[3 + self._channels + channel])

    def _place(self, back: Index) -> Index:
        if not 0 <= back < self.size:
            raise IndexError(f"there is no step {back} back, among {self.size}.")
        return self._newest - back + (_ROOM if back > self._newest else 0)

    def _number(self, back: Index, column: Index) -> float:
        number: float = self._numbers[self._width * self._place(back) + column]
        return number

    def _mean(self, steps: Index, column: Index, total: float) -> float:
        summed: float = 0.0
        back: Index
        for back in range(steps - 1, -1, -1):
            summed += self.weight(back) * self._number(back, column)
        return summed / total
