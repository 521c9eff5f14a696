# cython: boundscheck=True, wraparound=True, cdivision=False
"""Whether a series has left its baseline, got worse still, or come back."""

from __future__ import annotations

import math
import statistics
from typing import Any

import cython

from streameval.alerts._alarm import Alarm, Change, Side
from streameval.alerts._baseline import STEPS_IN_DOUBT, Baseline
from streameval.alerts._expectation import Expectation
from streameval.alerts._rank_scan import MOST_STEPS, shifted_steps
from streameval.alerts._season import DAY
from streameval.alerts._steps import RecentSteps
from streameval.alerts._tails import FAR
from streameval.alerts._watch import Watch

if not cython.compiled:
    from math import sqrt

    from streameval.accumulators._interpreted import Index, Int64

FEWEST_REFERENCE_STEPS = 6
_STEPS_IN_DOUBT, _INFINITY = STEPS_IN_DOUBT, math.inf  # here, C numbers
_LEVEL_ERRORS = 3.0  # shifts within so many standard errors of the normal level are tolerated
_STEPS_TO_ACCEPT = 30
# An alarm that has ended was only odd steps if few were far, or if its median step was near.
_MOST_ODD_STEPS, _NEAR = 4, 1.5
_LONGEST_CYCLIC_ALARM, _LONGEST_CYCLIC_GAIN = 3 * DAY, 6 * DAY  # a weekend; the days between two
_CUSUM_SHARE = 0.1  # of the risk, where ranks are scanned too
_MOST_PRESENT_STEPS = 30
_PRESENT_PRECISION = 0.1  # the present level's standard error, as a share of the alarm's size


class Detector:
    """Watches the channels of one series as one alarm.

    A step is one observation of every channel: `values`, on scales where sampling variance is
    inversely proportional to `weight`. It begins at `start` on the caller's axis, and its `hour`
    counts local hours from a Monday midnight.

    A series with one side is also watched the other way. That raises no alarm, but a gain must not
    be learnt as noise, which would hide a later loss.
    """

    def __init__(self, channels: Index, season: str) -> None:
        self._begin(Baseline(channels, season))

    def _begin(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self._expectation: Expectation = baseline  # the same, as compiled code reaches it
        self._accepted_steps: int | None = None  # those that an accepted level is the mean of
        self._recent = RecentSteps(baseline.channels)
        self._calm_steps: Int64 = 0  # in a row
        self._ranked: list[float] | None = None  # the latest calm values, less their cycles
        self._watch([])

    def _watch(self, sides: list[Side]) -> None:
        self.sides = sides
        opposite = [sides[0]._replace(sign=-sides[0].sign)] if len(sides) == 1 else []
        self._worse = Watch(self.baseline, self._recent, sides)
        self._better = Watch(self.baseline, self._recent, opposite)

    @property
    def alarm(self) -> Alarm | None:
        return self._worse.alarm

    @property
    def gain(self) -> Alarm | None:
        return self._better.alarm

    def learn(self, hour: Int64, weight: float, values: list[float], silent: bool = False) -> None:
        """Add a step to the reference."""
        self._expectation.tails.note_silence(silent)
        self.baseline.add_reference(hour, weight, values)

    def start(self, sampling_variances: list[float], sides: list[Side]) -> None:
        """End the reference, which must hold `FEWEST_REFERENCE_STEPS`."""
        self.baseline.close_reference(sampling_variances)
        self._watch(sides)

    def scan_ranks(self) -> None:
        """Look for small shifts by ranks too. Call it after `start`, on a series with one side."""
        reference = self.baseline.learnt_values()
        self._ranked = [self.sides[0].sign * value for value in reference]

    def judge(
        self,
        start: Int64,
        hour: Int64,
        weight: float,
        values: list[float],
        risk: float,
        silent: bool = False,
    ) -> Change | None:
        """Take the next step, allowing it a chance `risk` of a false alarm.

        A `silent` step is a count of nothing at all. An alarm that is "opened" replaces any other.
        """
        baseline: Expectation = self._expectation
        recent: RecentSteps = self._recent
        channel: Index
        recent.append(start, hour, min(weight, baseline.weight_cap))
        for channel in range(baseline.channels):
            value: float = values[channel]
            expected: float = baseline.usual(channel, hour)
            recent.put(channel, expected, value - expected)
        baseline.tails.note_silence(silent)

        steps: Int64 = baseline.level_steps
        if self._accepted_steps is not None:
            steps = self._accepted_steps
        level_error: float = _LEVEL_ERRORS / sqrt(steps) if steps else _INFINITY
        if self._ranked is None:
            change = self._worse.judge(risk, level_error)
        else:
            change = self._worse.judge(risk * _CUSUM_SHARE, level_error)
            change = change or self._scan(self._ranked, risk * (1 - _CUSUM_SHARE))
        if change:
            self._apply(change, self._worse)
        if self._better.sides and (gained := self._better.judge(risk, level_error)):
            self._apply(gained, self._better)

        astray = self._worse.alarm or self._better.alarm
        self._calm_steps = 0 if astray else self._calm_steps + 1
        if self._calm_steps > _STEPS_IN_DOUBT:
            baseline.record(recent.weight(_STEPS_IN_DOUBT), recent.excesses(_STEPS_IN_DOUBT))
        settling = self._accepted_steps is not None and self._accepted_steps < _STEPS_TO_ACCEPT
        if settling and not astray and not change:
            self._accepted_steps = steps + 1
            self.baseline.shift([moved / (steps + 1) for moved in recent.excesses(0)])
        if baseline.is_learning:
            self.baseline.add(hour, weight, values, astray.since_hour if astray else None)
        return change

    def _scan(self, ranked: list[float], risk: float) -> Change | None:
        if self.alarm is not None or self.gain is not None:
            return None
        value = self.baseline.normals[0].level + self._recent.excess(0, 0)
        ranked.append(self.sides[0].sign * value)
        del ranked[:-MOST_STEPS]
        steps = shifted_steps(ranked, risk)
        return self._worse.open_for(steps) if 0 < steps <= self._calm_steps + 1 else None

    def _apply(self, change: Change, watch: Watch) -> None:
        if change == "resolved":
            self._end(watch)
        elif change == "opened" and watch.alarm is not None:
            self.baseline.disown(watch.alarm.steps - 1, watch.run - 1)
            if watch is self._worse:
                self._better.dismiss()
            if self._ranked is not None:
                del self._ranked[-watch.run :]

    def _end(self, watch: Watch) -> None:
        """End an alarm, and learn from it if it was a cycle or a few odd steps."""
        alarm, baseline = watch.alarm, self.baseline
        watch.dismiss()
        if alarm is None or not self._recent.size:
            return
        channel, sign, *_ = watch.sides[alarm.sides[0]]
        longest = _LONGEST_CYCLIC_ALARM if watch is self._worse else _LONGEST_CYCLIC_GAIN
        if baseline.review_alarm(alarm.since_hour, self._recent.hour(0), channel, longest):
            return
        recent: RecentSteps = self._recent
        steps = range(recent.count_since(alarm.since) - 1, -1, -1)
        scale = sign * baseline.normals[channel].sharpness
        distances = [
            scale * recent.excess(back, channel) / baseline.deviation(channel, recent.weight(back))
            for back in steps
        ]
        far = [distance >= FAR for distance in distances]
        before_recovery = distances[: len(steps) - alarm.recovery_steps]
        is_scattered = bool(before_recovery) and statistics.median(before_recovery) < _NEAR
        if is_scattered or sum(far) <= _MOST_ODD_STEPS:
            for back, is_far, follows_one in zip(steps, far, [False, *far], strict=False):
                if is_far and (is_scattered or not follows_one):
                    baseline.record_odd(
                        recent.hour(back), recent.weight(back), recent.excesses(back)
                    )

    def excess_since(self, start: Int64) -> tuple[float, float, float]:
        """The first channel's mean excess from `start` on, its standard error, and its weight."""
        steps: Index = self._recent.count_since(start)
        if not steps:
            return 0.0, math.inf, 0.0
        weight: float = self._recent.total_weight(steps)
        error: float = self._expectation.deviation(0, weight / steps) / sqrt(steps)
        return self._recent.mean_excess(steps, 0), error, weight

    def present(self, alarm: Alarm, fewest: Index = 1) -> Any:
        """The latest steps of the open alarm or gain: just enough of them to tell their level."""
        if alarm.recovery_steps > 2:
            alarm = self._recent.summary(alarm.recovery_steps, alarm.sides)
        channel = self.sides[alarm.sides[0]].channel
        deviation = self.baseline.deviation(channel, alarm.weight / alarm.steps)
        wanted = _PRESENT_PRECISION * abs(alarm.excess[channel])
        enough = min(deviation / wanted, _MOST_PRESENT_STEPS) ** 2 if wanted else math.inf
        steps = math.ceil(min(max(enough, fewest), alarm.steps, _MOST_PRESENT_STEPS))
        return self._recent.summary(steps, alarm.sides)

    def accept(self, start: Int64) -> None:
        """Make the level since `start` the normal one."""
        steps: Index = self._recent.count_since(start)
        if steps:
            changes = self._recent.summary(steps, []).excess
            self.baseline.shift(changes)
            if self._ranked is not None:
                self._ranked = [value + self.sides[0].sign * changes[0] for value in self._ranked]
        self._accepted_steps = steps
        self.forget_steps()

    def forget_steps(self) -> None:
        """Keep what is normal, and drop the latest steps with all that they showed."""
        self._recent.clear()
        self._calm_steps = 0
        self._watch(self.sides)

    def dismiss(self) -> None:
        """End the alarm. If the series is still astray, a new one will follow."""
        self._end(self._worse)

    def level_start(self, alarm: Alarm) -> int:
        """Where the open alarm's or gain's level began, as far back as steps are remembered."""
        return self._recent.start(min(alarm.steps, self._recent.size) - 1)

    def to_json(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline.to_json(),
            **self._worse.to_json(),
            "gain": self._better.to_json(),
            "accepted_steps": self._accepted_steps,
            "calm_steps": self._calm_steps,
            "ranked": self._ranked,
            "recent": self._recent.to_json(),
        }

    @staticmethod
    def from_json(saved: dict[str, Any]) -> Detector:
        self: Detector = Detector.__new__(Detector)
        self._begin(Baseline.from_json(saved["baseline"]))
        self._watch([Side(*side) for side in saved["sides"]])
        self._worse.restore(saved)
        if "gain" in saved:  # format 1 has none of these
            self._better.restore(saved["gain"])
            self._calm_steps, self._ranked = saved["calm_steps"], saved["ranked"]
        self._accepted_steps = saved["accepted_steps"]
        self._recent.restore(saved["recent"])
        return self
