"""Whether a series has left its baseline, got worse still, or come back."""

import math
from collections import deque
from dataclasses import asdict, dataclass
from operator import sub
from typing import Any, Literal, NamedTuple

from streameval.alerts._baseline import Baseline
from streameval.alerts._cusum import LOWEST_THRESHOLD, Evidence, threshold
from streameval.alerts._season import WEEK

Change = Literal["opened", "escalated", "resolved"]

FEWEST_REFERENCE_STEPS = 6
_REMEMBERED_STEPS = 60
_STEPS_TO_SETTLE = 20  # an alarm's own level is the mean of this many steps
# Shifts within so many standard errors of the normal level, or of an alarm's own, are tolerated.
_LEVEL_ERRORS = 3.0
_ALARM_ERRORS = 1.5
_STEPS_TO_ACCEPT = 30
_EVIDENCE_TO_RESOLVE = 4.0
_UNFAMILIAR_MARGIN = 2.5  # the first night or weekend may differ for no bad reason
_MOST_FREEDOM = 60
_START, _HOUR, _WEIGHT, _EXPECTED, _EXCESS = range(5)  # the fields of a remembered step


class Side(NamedTuple):
    """A direction in which one channel is watched, and the smallest move that matters."""

    channel: int
    sign: int
    margin: float
    relative_margin: float = 0.0  # a share of the expected value, added to `margin`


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
    recovery: float = 0.0


class Detector:
    """Watches the channels of one series as one alarm.

    A step is one observation of every channel: `values`, on scales where sampling variance is
    inversely proportional to `weight`. It begins at `start` on the caller's axis, and its `hour`
    counts local hours from a Monday midnight.
    """

    def __init__(self, channels: int, season: str) -> None:
        self.baseline = Baseline(channels, season)
        self.sides: list[Side] = []
        self.alarm: Alarm | None = None
        self._watched: list[tuple[Side, Evidence]] = []
        self._accepted_steps: int | None = None  # those that an accepted level is the mean of
        self._recent: deque[Any] = deque(maxlen=_REMEMBERED_STEPS)

    def learn(self, hour: int, weight: float, values: list[float]) -> None:
        """Add a step to the reference."""
        self.baseline.add_reference(hour, weight, values)

    def start(self, sampling_variances: list[float], sides: list[Side]) -> None:
        """End the reference, which must hold `FEWEST_REFERENCE_STEPS`."""
        self.baseline.close_reference(sampling_variances)
        self.sides = sides
        self._forget_evidence()

    def judge(
        self, start: int, hour: int, weight: float, values: list[float], risk: float
    ) -> Change | None:
        """Take the next step, allowing it a chance `risk` of a false alarm."""
        baseline, alarm = self.baseline, self.alarm
        capped = weight if weight < baseline.weight_cap else baseline.weight_cap
        expected = baseline.expected(hour)
        excess = [*map(sub, values, expected)]
        self._recent.append((start, hour, capped, expected, excess))

        widening = 1.0 if baseline.familiar[hour % WEEK] else _UNFAMILIAR_MARGIN
        strongest = 0.0
        for (channel, sign, margin, relative), evidence in self._watched:
            if relative:
                margin += relative * abs(expected[channel])
            margin *= widening
            moved = sign * excess[channel]
            if alarm is not None and sign * alarm.bar[channel] > 0:
                moved -= sign * alarm.bar[channel]
            if moved > margin or evidence.strongest:
                deviation = baseline.deviation(channel, capped)
                tolerance = math.hypot(margin / deviation, self._level_error())
                freedom = min(baseline.fitted_steps + 10, _MOST_FREEDOM)
                sharpness = baseline.normals[channel].sharpness
                found = evidence.add(moved / deviation, tolerance, sharpness, freedom)
                if found > strongest:
                    strongest = found

        change: Change | None = None
        if strongest > LOWEST_THRESHOLD and strongest > threshold(risk / len(self.sides)):
            change = "opened" if alarm is None else "escalated"
            self._raise_alarm(strongest)
        elif alarm is not None and self._follow(alarm, capped, expected, excess):
            change = "resolved"
            self.dismiss()
        elif (
            alarm is None
            and self._accepted_steps is not None
            and self._accepted_steps < _STEPS_TO_ACCEPT
        ):
            self._accepted_steps += 1
            baseline.shift([moved / self._accepted_steps for moved in excess])
        baseline.add(hour, weight, values, self.alarm.since_hour if self.alarm else None)
        return change

    def excess_since(self, start: int) -> tuple[float, float, float]:
        """The first channel's mean excess from `start` on, its standard error, and its weight."""
        steps = [step for step in self._recent if step[_START] >= start]
        if not steps:
            return 0.0, math.inf, 0.0
        weight = sum(step[_WEIGHT] for step in steps)
        error = self.baseline.deviation(0, weight / len(steps)) / math.sqrt(len(steps))
        return _weighted_means(steps, _EXCESS)[0], error, weight

    def accept(self, start: int) -> None:
        """Make the level since `start` the normal one."""
        steps = [step for step in self._recent if step[_START] >= start]
        if steps:
            self.baseline.shift(_weighted_means(steps, _EXCESS))
        self._accepted_steps = len(steps)
        self.alarm = None
        self._recent.clear()
        self._forget_evidence()

    def dismiss(self) -> None:
        """End the alarm. If the series is still astray, a new one will follow."""
        if self.alarm is not None:
            self.baseline.review_alarm(self.alarm.since_hour, self._recent[-1][_HOUR])
        self.alarm = None
        self._forget_evidence()

    def level_start(self) -> int:
        """Where the open alarm's present level began, as far back as steps are remembered."""
        assert self.alarm is not None
        return int(self._recent[-min(self.alarm.steps, len(self._recent))][_START])

    def _level_error(self) -> float:
        """The shift, in deviations, that could be an error in the level that steps are held to."""
        steps = self.baseline.level_steps if self._accepted_steps is None else self._accepted_steps
        error = _LEVEL_ERRORS / math.sqrt(steps) if steps else math.inf
        if self.alarm is None:
            return error
        return max(error, _ALARM_ERRORS / math.sqrt(min(self.alarm.steps, _STEPS_TO_SETTLE)))

    def _raise_alarm(self, strongest: float) -> None:
        strength = [evidence.strongest for _, evidence in self._watched]
        sides = [index for index, found in enumerate(strength) if found > 0.7 * strongest]
        sides.sort(key=lambda index: -strength[index])
        run = self._watched[sides[0]][1].run
        steps = _likeliest_shift(list(self._recent)[-run:], self.sides[sides[0]])
        since, since_hour = steps[0][_START], steps[0][_HOUR]
        if self.alarm is None:
            self.baseline.disown(run - 1)
        else:
            since, since_hour = self.alarm.since, self.alarm.since_hour
            sides += [index for index in self.alarm.sides if index not in sides]
        excess = _weighted_means(steps, _EXCESS)
        weight = sum(step[_WEIGHT] for step in steps)
        expected = _weighted_means(steps, _EXPECTED)
        self.alarm = Alarm(since, since_hour, sides, len(steps), weight, expected, excess, excess)
        self._forget_evidence()

    def _follow(
        self, alarm: Alarm, weight: float, expected: list[float], excess: list[float]
    ) -> bool:
        """Bring an open alarm up to date; true once the series is back."""
        alarm.steps += 1
        alarm.weight += weight
        share = weight / alarm.weight
        alarm.expected = [
            a + share * (b - a) for a, b in zip(alarm.expected, expected, strict=True)
        ]
        alarm.excess = [a + share * (b - a) for a, b in zip(alarm.excess, excess, strict=True)]
        if alarm.steps <= _STEPS_TO_SETTLE:
            alarm.bar = alarm.excess
        else:  # the bar may only come down, or a slow decline would never escalate
            alarm.bar = [min(pair, key=abs) for pair in zip(alarm.bar, alarm.excess, strict=True)]

        # Sides that are near their expected value anyway (no traffic at night) say nothing.
        support = math.inf
        for index in alarm.sides:
            channel, sign, margin, relative = self.sides[index]
            deviation = self.baseline.deviation(channel, weight)
            gap = sign * alarm.bar[channel]
            if relative:
                gap *= abs(expected[channel]) / (abs(alarm.expected[channel]) or 1.0)
            margin += relative * abs(expected[channel])
            shift = max(gap, margin) / deviation
            midpoint = min(shift / 2, margin / deviation + 1)
            z = sign * excess[channel] / deviation
            support = min(support, min(shift, 2.0) * (midpoint - z))
        alarm.recovery = max(0.0, alarm.recovery + min(support, _EVIDENCE_TO_RESOLVE / 2))
        return alarm.recovery > _EVIDENCE_TO_RESOLVE

    def _forget_evidence(self) -> None:
        self._watched = [(side, Evidence()) for side in self.sides]

    def to_json(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline.to_json(),
            "sides": self.sides,
            "alarm": None if self.alarm is None else asdict(self.alarm),
            "evidence": [[one.sums, one.runs, one.strongest, one.run] for _, one in self._watched],
            "accepted_steps": self._accepted_steps,
            "recent": list(self._recent),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Detector":
        self = cls(0, "none")
        self.baseline = Baseline.from_json(saved["baseline"])
        self.sides = [Side(*side) for side in saved["sides"]]
        self.alarm = None if saved["alarm"] is None else Alarm(**saved["alarm"])
        evidence = [Evidence(*one) for one in saved["evidence"]]
        self._watched = list(zip(self.sides, evidence, strict=True))
        self._accepted_steps = saved["accepted_steps"]
        self._recent.extend(saved["recent"])
        return self


def _weighted_means(steps: list[Any], column: int) -> list[float]:
    total = sum(step[_WEIGHT] for step in steps)
    channels = range(len(steps[0][column]))
    return [sum(step[_WEIGHT] * step[column][c] for step in steps) / total for c in channels]


def _likeliest_shift(steps: list[Any], side: Side) -> list[Any]:
    """The trailing steps that a single shift in the mean explains best."""
    best, best_length, total, weight = 0.0, len(steps), 0.0, 0.0
    for length, step in enumerate(reversed(steps), 1):
        weight += step[_WEIGHT]
        total += step[_WEIGHT] * side.sign * step[_EXCESS][side.channel]
        if total / math.sqrt(weight) > best:
            best, best_length = total / math.sqrt(weight), length
    return steps[-best_length:]
