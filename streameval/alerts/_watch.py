# cython: boundscheck=True, wraparound=True, cdivision=False
"""The evidence that a series has left its baseline in given directions, and the alarm it raises."""

from __future__ import annotations

import math
import statistics
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import cython

from streameval.alerts._alarm import Alarm, Change, Side
from streameval.alerts._cusum import LOWEST_THRESHOLD, Evidence, threshold
from streameval.alerts._expectation import Expectation
from streameval.alerts._season import WEEK
from streameval.alerts._steps import RecentSteps

if not cython.compiled:
    from math import hypot, log

    from streameval.accumulators._interpreted import Index

_LOWEST_THRESHOLD, _WEEK = LOWEST_THRESHOLD, WEEK  # here, C numbers
_STEPS_TO_SETTLE = 20  # an alarm's own level is the mean of this many steps
_ALARM_ERRORS = 1.5  # shifts within so many standard errors of that level are tolerated
_EVIDENCE_TO_RESOLVE = 6.0
_MOST_RECOVERY_A_STEP = 2.1
_ERRORS_TO_RESOLVE = 6.0  # by which the latest steps must differ from the alarm's earlier ones
_UNFAMILIAR_MARGIN = 2.5  # the first night or weekend may differ for no bad reason
_MOST_FREEDOM = 60
_NEARLY_ALL = 0.8  # of a count's root, so 96% of the count
_MOST_FOR_A_COUNT = 0.8  # of the surprise that would open an alarm


class Watch:
    """`recent` is its detector's latest steps. The newest is the one being judged."""

    def __init__(self, baseline: Expectation, recent: RecentSteps, sides: list[Side]) -> None:
        self.sides = sides
        self.alarm: Alarm | None = None
        self.run: Index = 0  # the steps whose evidence last opened or escalated the alarm
        self._baseline = baseline
        self._recent = recent
        self._forget_evidence()

    def judge(self, risk: float, level_error: float) -> Change | None:
        """`level_error` is the shift, in deviations, that could be an error in the normal level."""
        baseline: Expectation = self._baseline
        recent: RecentSteps = self._recent
        alarm = self.alarm
        is_familiar: Index = baseline.familiar[recent.hour(0) % _WEEK]
        error: float = level_error
        if alarm is not None:
            error = max(error, _ALARM_ERRORS / math.sqrt(min(alarm.steps, _STEPS_TO_SETTLE)))
        strongest: float = 0.0
        evidence: Evidence
        for evidence in self._evidence:
            channel: Index = evidence.channel
            expected: float = recent.expected(0, channel)
            margin: float = evidence.margin + evidence.relative_margin * abs(expected)
            margin *= 1.0 if is_familiar else _UNFAMILIAR_MARGIN
            moved: float = evidence.sign * recent.excess(0, channel)
            if alarm is not None:
                moved -= max(0.0, evidence.sign * alarm.bar[channel])
            if not (moved > margin or evidence.strongest):
                continue
            deviation: float = baseline.deviation(channel, recent.weight(0))
            z: float = moved / deviation
            tolerance: float = hypot(margin / deviation, error)
            sharpness: float = baseline.sharpness(channel)
            if evidence.is_idle(z, tolerance, sharpness):
                continue
            surprise: float = baseline.tails.surprise(channel, evidence.sign, z * sharpness)
            if (
                evidence.relative_margin
                and moved < _NEARLY_ALL * expected
                and not baseline.tails.is_silent()
            ):
                # One thin bucket is most often a gap in the log, so wait for a second.
                surprise = min(surprise, -_MOST_FOR_A_COUNT * log(min(risk, 0.01)))
            freedom: float = min(baseline.fitted_steps + 10, _MOST_FREEDOM)
            strongest = max(strongest, evidence.add(z, tolerance, sharpness, freedom, surprise))

        if strongest > _LOWEST_THRESHOLD and strongest > threshold(risk / len(self.sides)):
            return self._raise_alarm(strongest)
        if alarm is not None:
            self._follow(alarm)
            if alarm.recovery > _EVIDENCE_TO_RESOLVE and self._is_back(alarm, level_error):
                return "resolved"
        return None

    def open_for(self, steps: Index) -> Change | None:
        """Another test has found a shift in the last steps. Open an alarm if it matters."""
        alarm, side = self._recent.summary(steps, [0]), self.sides[0]
        if side.sign * alarm.excess[side.channel] <= side.margin_at(alarm.expected):
            return None
        self.alarm, self.run = alarm, steps
        self._forget_evidence()
        return "opened"

    def dismiss(self) -> None:
        self.alarm = None
        self._forget_evidence()

    def _raise_alarm(self, strongest: float) -> Change:
        evidence: Evidence
        sides = []
        for index, evidence in enumerate(self._evidence):
            if evidence.strongest > 0.7 * strongest:
                sides.append(index)
        sides.sort(key=self._clarity, reverse=True)
        evidence, former = self._evidence[sides[0]], self.alarm
        self.run = evidence.run
        alarm = self.alarm = self._recent.summary(self._likeliest_shift(evidence), sides)
        self._forget_evidence()
        # A fall that turns into a rise is another change, with its own date.
        if former is None or all(
            side.sign * alarm.excess[side.channel] <= side.margin_at(alarm.expected)
            for side in map(self.sides.__getitem__, former.sides)
        ):
            return "opened"
        alarm.since, alarm.since_hour = former.since, former.since_hour
        alarm.sides += [index for index in former.sides if index not in sides]
        return "escalated"

    def _clarity(self, index: int) -> float:
        """How many standard errors a side has moved while its evidence grew."""
        evidence: Evidence = self._evidence[index]
        channel, sign = evidence.channel, evidence.sign
        run = self._recent.summary(evidence.run, [])
        moved = sign * run.excess[channel]
        if self.alarm is not None:
            moved -= max(0.0, sign * self.alarm.bar[channel])
        error = self._baseline.deviation(channel, run.weight / run.steps) / math.sqrt(run.steps)
        return float(moved / error)

    def _likeliest_shift(self, evidence: Evidence) -> Index:
        """How many of its steps a single shift, from normal or from the alarm, explains best."""
        channel, sign = evidence.channel, evidence.sign
        level = 0.0 if self.alarm is None else max(0.0, sign * self.alarm.bar[channel])
        best, best_length, total, weight = 0.0, evidence.run, 0.0, 0.0
        for back in range(min(evidence.run, self._recent.size)):
            weight += self._recent.weight(back)
            total += self._recent.weight(back) * (sign * self._recent.excess(back, channel) - level)
            if total / math.sqrt(weight) > best:
                best, best_length = total / math.sqrt(weight), back + 1
        return best_length

    def _follow(self, alarm: Alarm) -> None:
        """Bring an open alarm up to date."""
        recent: RecentSteps = self._recent
        weight, expected, excess = recent.weight(0), recent.expectations(0), recent.excesses(0)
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
        support = _MOST_RECOVERY_A_STEP
        for side in map(self.sides.__getitem__, alarm.sides):
            channel, margin = side.channel, side.margin_at(expected)
            deviation = self._baseline.deviation(channel, weight)
            gap = side.sign * alarm.bar[channel]
            if side.relative_margin:
                gap *= abs(expected[channel]) / (abs(alarm.expected[channel]) or 1.0)
            shift = max(gap, margin) / deviation
            midpoint = min(shift / 2, margin / deviation + 1)
            z = side.sign * excess[channel] / deviation
            support = min(support, min(shift, 2.0) * (midpoint - z))
        alarm.recovery = max(0.0, alarm.recovery + support)
        alarm.recovery_steps = alarm.recovery_steps + 1 if alarm.recovery else 0

    def _is_back(self, alarm: Alarm, level_error: float) -> bool:
        """Whether the latest steps are at the normal level, and no mere lull in a noisy alarm."""
        length = min(alarm.recovery_steps, _STEPS_TO_SETTLE)
        steps = min(length + _STEPS_TO_SETTLE, self._recent.count_since(alarm.since))
        now = self._recent.summary(min(length, steps), alarm.sides)
        for side in map(self.sides.__getitem__, alarm.sides):
            deviation = self._baseline.deviation(side.channel, now.weight / now.steps)
            tolerance = math.hypot(side.margin_at(now.expected), level_error * deviation)
            if side.sign * now.excess[side.channel] > tolerance:
                return False
        side = self.sides[alarm.sides[0]]
        if length == _STEPS_TO_SETTLE or steps - length < 3 or side.relative_margin:
            return True  # a count's shortfall swings with its cycle, and that is no noise
        before = range(steps - 1, length - 1, -1)
        earlier = [side.sign * self._recent.excess(back, side.channel) for back in before]
        variance = statistics.fmean((a - b) ** 2 for a, b in pairwise(earlier)) / 2
        error = math.sqrt(variance / length)
        return bool(
            statistics.fmean(earlier) - side.sign * now.excess[side.channel]
            > _ERRORS_TO_RESOLVE * error
        )

    def _forget_evidence(self) -> None:
        self._evidence: list[Any] = [Evidence(side) for side in self.sides]

    def to_json(self) -> dict[str, Any]:
        return {
            "sides": self.sides,
            "alarm": None if self.alarm is None else asdict(self.alarm),
            "evidence": [one.to_json() for one in self._evidence],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.alarm = None if saved["alarm"] is None else Alarm(**saved["alarm"])
        for evidence, one in zip(self._evidence, saved["evidence"], strict=True):
            evidence.restore(one)
