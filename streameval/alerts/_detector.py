"""Whether a series has left its baseline, got worse still, or come back."""

import math
from collections import deque
from dataclasses import asdict, dataclass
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


class Step(NamedTuple):
    """One observation of every channel, on scales where sampling variance is 1/weight."""

    start: int  # where it begins on the caller's axis
    hour: int  # local hours from a Monday midnight
    weight: float
    values: list[float]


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
    """Watches the channels of one series as one alarm."""

    def __init__(self, channels: int, season: str) -> None:
        self.baseline = Baseline(channels, season)
        self.sides: list[Side] = []
        self.alarm: Alarm | None = None
        self._evidence: list[Evidence] = []
        self._accepted_steps: int | None = None  # those that an accepted level is the mean of
        # Each is a step's start, hour and weight, the expected values, and the excess over them.
        self._recent: deque[Any] = deque(maxlen=_REMEMBERED_STEPS)

    @property
    def judging(self) -> bool:
        return bool(self.sides)

    def learn(self, step: Step) -> None:
        """Add a step to the reference."""
        self.baseline.add_reference(step.hour, step.weight, step.values)

    def start(self, sampling_variances: list[float], sides: list[Side]) -> None:
        """End the reference, which must hold `FEWEST_REFERENCE_STEPS`."""
        self.baseline.close_reference(sampling_variances)
        self.sides = sides
        self._forget_evidence()

    def judge(self, step: Step, risk: float) -> Change | None:
        """Take the next step, allowing it a chance `risk` of a false alarm."""
        start, hour, weight, values = step
        baseline, alarm = self.baseline, self.alarm
        normals = baseline.normals
        slot = hour % WEEK
        capped = weight if weight < baseline.weight_cap else baseline.weight_cap
        expected = [n.level + n.offsets[slot] if n.offsets else n.level for n in normals]
        excess = [value - usual for value, usual in zip(values, expected, strict=False)]
        self._recent.append((start, hour, capped, expected, excess))

        widening = 1.0 if baseline.familiar[slot] else _UNFAMILIAR_MARGIN
        strongest = 0.0
        for index, (channel, sign, margin, relative) in enumerate(self.sides):
            margin = widening * (margin + relative * abs(expected[channel]))
            moved = sign * excess[channel]
            if alarm is not None:
                moved -= max(0.0, sign * alarm.bar[channel])
            evidence = self._evidence[index]
            if moved > margin or evidence.strongest:
                deviation = baseline.deviation(channel, capped)
                tolerance = math.hypot(margin / deviation, self._level_error())
                sharpness, freedom = normals[channel].sharpness, min(baseline.fitted_steps + 10, 60)
                found = evidence.add(moved / deviation, tolerance, sharpness, freedom)
                strongest = max(strongest, found)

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
        steps = [step for step in self._recent if step[0] >= start]
        if not steps:
            return 0.0, math.inf, 0.0
        weight = sum(step[2] for step in steps)
        error = self.baseline.deviation(0, weight / len(steps)) / math.sqrt(len(steps))
        return _weighted_means(steps, 4)[0], error, weight

    def accept(self, start: int) -> None:
        """Make the level since `start` the normal one."""
        steps = [step for step in self._recent if step[0] >= start]
        if steps:
            self.baseline.shift(_weighted_means(steps, 4))
        self._accepted_steps = len(steps)
        self.alarm = None
        self._recent.clear()
        self._forget_evidence()

    def dismiss(self) -> None:
        """End the alarm. If the series is still astray, a new one will follow."""
        if self.alarm is not None:
            self.baseline.review_alarm(self.alarm.since_hour, self._recent[-1][1])
        self.alarm = None
        self._forget_evidence()

    def level_start(self) -> int:
        """Where the open alarm's present level began, as far back as steps are remembered."""
        assert self.alarm is not None
        return int(self._recent[-min(self.alarm.steps, len(self._recent))][0])

    def _level_error(self) -> float:
        """The shift, in deviations, that could be an error in the level that steps are held to."""
        steps = self.baseline.level_steps if self._accepted_steps is None else self._accepted_steps
        error = _LEVEL_ERRORS / math.sqrt(steps) if steps else math.inf
        if self.alarm is None:
            return error
        return max(error, _ALARM_ERRORS / math.sqrt(min(self.alarm.steps, _STEPS_TO_SETTLE)))

    def _raise_alarm(self, strongest: float) -> None:
        strength = [evidence.strongest for evidence in self._evidence]
        sides = [index for index, found in enumerate(strength) if found > 0.7 * strongest]
        sides.sort(key=lambda index: -strength[index])
        run = self._evidence[sides[0]].run
        steps = _likeliest_shift(list(self._recent)[-run:], self.sides[sides[0]])
        since, since_hour = steps[0][:2]
        if self.alarm is None:
            self.baseline.disown(run - 1)
        else:
            since, since_hour = self.alarm.since, self.alarm.since_hour
            sides += [index for index in self.alarm.sides if index not in sides]
        excess = _weighted_means(steps, 4)
        weight = sum(step[2] for step in steps)
        expected = _weighted_means(steps, 3)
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
        self._evidence = [Evidence() for _ in self.sides]

    def to_json(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline.to_json(),
            "sides": self.sides,
            "alarm": None if self.alarm is None else asdict(self.alarm),
            "evidence": [[one.sums, one.runs, one.strongest, one.run] for one in self._evidence],
            "accepted_steps": self._accepted_steps,
            "recent": list(self._recent),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Detector":
        self = cls(0, "none")
        self.baseline = Baseline.from_json(saved["baseline"])
        self.sides = [Side(*side) for side in saved["sides"]]
        self.alarm = None if saved["alarm"] is None else Alarm(**saved["alarm"])
        self._evidence = [Evidence(*evidence) for evidence in saved["evidence"]]
        self._accepted_steps = saved["accepted_steps"]
        self._recent.extend(saved["recent"])
        return self


def _weighted_means(steps: list[Any], column: int) -> list[float]:
    total = sum(step[2] for step in steps)
    channels = range(len(steps[0][column]))
    return [sum(step[2] * step[column][c] for step in steps) / total for c in channels]


def _likeliest_shift(steps: list[Any], side: Side) -> list[Any]:
    """The trailing steps that a single shift in the mean explains best."""
    best, best_length, total, weight = 0.0, len(steps), 0.0, 0.0
    for length, step in enumerate(reversed(steps), 1):
        weight += step[2]
        total += step[2] * side.sign * step[4][side.channel]
        if total / math.sqrt(weight) > best:
            best, best_length = total / math.sqrt(weight), length
    return steps[-best_length:]
