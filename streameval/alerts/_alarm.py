"""The directions in which a series is watched, and a departure in some of them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Change = Literal["opened", "escalated", "resolved"]


class Side(NamedTuple):
    """A direction in which one channel is watched, and the smallest move that matters."""

    channel: int
    sign: int
    margin: float
    relative_margin: float = 0.0  # a share of the expected value, added to `margin`

    def margin_at(self, expected: list[float]) -> float:
        return self.margin + self.relative_margin * abs(expected[self.channel])


@dataclass
class Alarm:
    """A departure from the baseline. Its means cover the steps since it last got worse."""

    since: int
    since_hour: int
    sides: list[int]  # those that have moved, the clearest first
    steps: int
    weight: float
    expected: list[float]
    excess: list[float]
    bar: list[float]  # the excess that an escalation must clear
    recovery: float = 0.0  # the evidence that it is over,
    recovery_steps: int = 0  # and the steps that this has been growing for
