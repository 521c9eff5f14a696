"""One rule's state for one series."""

import json
from collections.abc import Collection
from typing import Any

from streameval.alerts._alarm import Alarm, Change
from streameval.alerts._detector import FEWEST_REFERENCE_STEPS, Detector
from streameval.alerts._finding import Finding, figure
from streameval.alerts._limits import STEPS_TO_CLEAR
from streameval.monitor._alerting.rules.metrics import LimitRule
from streameval.monitor._alerting.rules.rule import Rule
from streameval.monitor._alerting.sample import Sample, pooled
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._storage.catalog import Series

# This much of a reference is enough to fix its sampling variance and its channels.
_ENOUGH_STEPS = 100
_ENOUGH_WEIGHT = 2_000
_MOST_REFERENCE_BYTES = 2**20  # only exact ranks grow this far
LEARNING = "still learning the reference"
# Buckets with traffic that a model must miss, beyond its longest pause so far, to count as retired.
_ABSENCE_TO_RETIRE, _LONGEST_PAUSE = 3, 200
_STEPS_OF_A_GAIN = 10


def source_of(rule: Rule, series: Series) -> str:
    """The key of a tracker in the store, and of its open alert."""
    return json.dumps([rule.key, *series])


class Tracker:
    """Pools a series' samples until they make a step."""

    learning = False
    is_late = False  # its series missed the reference, or most of it

    def __init__(self, rule: Rule, series: Series) -> None:
        self.rule = rule
        self.series = series
        self.source = source_of(rule, series)
        self.finding: Finding | None = None  # while it is in alarm
        self.ended: Finding | None = None  # the alarm that the last bucket ended, if it did
        self._pool: Sample | None = None
        self._pool_start = self._pool_hour = 0
        self._pooled = 0  # buckets in the pool
        self._usual_span = 0  # buckets in the last step judged; 0 before the first
        self._undefined = False  # the last pool was large enough, and still had no value
        self._end = 0  # of the bucket being added
        self.absence = 0  # buckets in a row in which only other models had traffic
        self._longest_pause = 0
        self._unlabelled = 0  # buckets in a row with predictions and no label
        self._most_unlabelled = 0  # in any earlier such run

    @property
    def is_retired(self) -> bool:
        return self.absence >= self._longest_pause + _ABSENCE_TO_RETIRE

    def note_presence(self, is_present: bool) -> bool:
        """Be told whether its model had traffic in a bucket. True if there is news to save."""
        former = self.absence
        if is_present:
            self.absence, self._longest_pause = 0, max(self._longest_pause, former)
        elif former < _LONGEST_PAUSE or not self.is_retired:
            self.absence += 1
        self._longest_pause = min(self._longest_pause, _LONGEST_PAUSE)
        return self.absence != former

    def add(self, sample: Sample | None, bucket: DueBucket, risk: float) -> Change | None:
        """Take a bucket, allowing it a chance `risk` of a false alarm."""
        self._pooled += 1
        self._end, self.ended = bucket.end, None
        if sample is None:
            self._unlabelled += self.rule.judges_quality
            return None
        self._most_unlabelled, self._unlabelled = max(self._most_unlabelled, self._unlabelled), 0
        if self._pool is None:
            self._pool_start, self._pool_hour = bucket.start, bucket.hour
        else:
            self._pool.merge(sample)
        step = self._pool or sample
        weight = self.rule.weight(step)
        if weight:
            hour = (self._pool_hour + bucket.hour + 1) // 2
            used, change = self._step(step, weight, hour, risk * self._pooled)
            self._undefined = not used
            if used:
                self._pool, self._pooled = None, 0
                return change
            if self.rule.stays_undefined or weight > _ENOUGH_WEIGHT or self._pooled > _ENOUGH_STEPS:
                self._pool = None  # what is undefined may stay so, whatever is added to it
                return None
        self._pool = self._pool or sample.copy()
        return None

    def _step(
        self, sample: Sample, weight: float, hour: int, risk: float
    ) -> tuple[bool, Change | None]:
        """Whether the sample's value was defined, and what it changed."""
        raise NotImplementedError

    def reach(self, progress: int, forced: bool = False) -> None:
        """Be told how far the monitor has got, in the unit of the reference's length."""

    def dismiss(self) -> None:
        """End its alarm, and forget the buckets not yet judged."""
        self.finding = None
        self.drop_pool()

    def drop_pool(self) -> None:
        self._pool, self._pooled = None, 0

    def why_unjudged(self) -> str | None:
        is_dry = self._unlabelled > self._most_unlabelled + 3 * self._usual_span
        if self.finding is None and self._usual_span and is_dry:
            return f"its last {self._unlabelled:,} buckets have no labels"
        if self.finding is None and (not self._usual_span or self._stalled()):
            return self._why_no_step()
        return None

    def _why_no_step(self) -> str:
        if self._undefined:
            return self.rule.why_undefined
        return self.rule.why_thin

    def _stalled(self) -> bool:
        return self._pooled > 3 * self._usual_span + (0 if self._undefined else 24)

    def to_json(self) -> dict[str, Any]:
        return {
            "finding": self.finding,
            "pool": self._pool and self._pool.to_json(),
            "pooling": [self._pool_start, self._pool_hour, self._pooled, self._usual_span],
            "undefined": self._undefined,
            "absence": [self.absence, self._longest_pause],
            "unlabelled": [self._unlabelled, self._most_unlabelled],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.finding = saved["finding"] and Finding(*saved["finding"])
        self._pool = saved["pool"] and Sample.from_json(saved["pool"])
        self._pool_start, self._pool_hour, self._pooled, self._usual_span = saved["pooling"]
        self._undefined = saved.get("undefined", False)
        self.absence, self._longest_pause = saved.get("absence", (0, 0))
        self._unlabelled, self._most_unlabelled = saved.get("unlabelled", (0, 0))


# The trackers that are, or just were, in alarm, each with what the last bucket changed.
Alarmed = list[tuple[Tracker, Change | None]]


class ChangeTracker(Tracker):
    """Learns a reference, then judges each step against it."""

    def __init__(self, rule: Rule, series: Series, season: str, reference_end: int) -> None:
        super().__init__(rule, series)
        self.detector: Detector | None = None if rule.needs_channels else Detector(1, season)
        self.learning = True
        self._season = season
        self._reference_end = reference_end
        self._reference: Sample | None = None
        self._held: list[tuple[int, float, Sample]] = []  # steps, until the channels are known
        self._channels: Any = None
        self._events_learnt = 0
        self._overall: float | None = None  # the value of all the reference's events together
        self._held_to: str | None = None  # the model whose normal level it has

    @property
    def judging(self) -> Detector | None:
        """The detector that its finding comes from, once the reference is learnt."""
        return None if self.learning else self.detector

    def _step(
        self, sample: Sample, weight: float, hour: int, risk: float
    ) -> tuple[bool, Change | None]:
        detector = self.detector
        if detector is None:
            self._add_to_reference(sample)
            self._held.append((hour, weight, sample.copy()))
            if len(self._held) >= _ENOUGH_STEPS:
                self._fix_channels()
            return True, None
        values = self.rule.values(sample, weight, self._channels)
        if values is None:
            return False, None
        if self.learning:
            detector.learn(hour, weight, values, not sample.n)
            self._add_to_reference(sample)
            return True, None
        self._usual_span = self._pooled
        former = detector.alarm
        change = detector.judge(self._pool_start, hour, weight, values, risk, not sample.n)
        alarm = detector.alarm
        if alarm is None:
            if former is not None and self.finding is not None:
                self.ended = self.finding._replace(current=self._present_level(former))
            self.finding = None
        elif change or self.finding is None:
            self.finding = self._describe(alarm, detector.level_start(alarm))
        else:
            self.finding = self.finding._replace(current=self._present_level(alarm))
        return True, change

    def _describe(self, alarm: Alarm, start: int) -> Finding:
        """What an alarm has found in the steps from `start` on."""
        assert self.detector is not None
        finding = self.rule.finding(alarm, self.detector.sides[alarm.sides[0]], self._channels)
        return finding._replace(
            start=start, until=self._end, overall=self._overall, held_to=self._held_to
        )

    def gain(self) -> Finding | None:
        """A lasting move for the better. Its `start` is where the latest steps at it begin."""
        detector = None if self.learning or self.finding else self.detector
        gain = detector and detector.gain
        if not detector or not gain or gain.steps < _STEPS_OF_A_GAIN or gain.recovery_steps > 2:
            return None
        finding = self.rule.finding(gain, detector.sides[0], self._channels)
        return finding._replace(start=detector.level_start(gain))

    def take_over(self, former: "ChangeTracker") -> None:
        """Judge this series by what is normal for another model's, or by its lasting gain."""
        gain = former.gain()
        self._copy_state(former)
        if gain is not None and gain.start is not None:
            self.accept(gain.start)
        self.is_late = True
        self._held_to = former.series.model if gain else former._held_to or former.series.model
        self._start_afresh()

    def as_taken_over(self, models: Collection[str]) -> dict[str, Any] | None:
        """Its state with no step judged, if it is held to a model that is not among these."""
        if self._held_to is None or self._held_to in models:
            return None
        fresh = type(self)(self.rule, self.series, self._season, 0)
        fresh._copy_state(self)
        fresh._start_afresh()
        return fresh.to_json()

    def _copy_state(self, other: "ChangeTracker") -> None:
        """Through text, so that the two share no list."""
        self.restore(json.loads(json.dumps(other.to_json())))

    def _start_afresh(self) -> None:
        """Keep what is normal, and nothing of the latest steps."""
        self.finding = self._pool = None
        self._pooled = self._usual_span = self.absence = self._longest_pause = 0
        self._unlabelled = 0
        self._undefined = False
        if self.judging is not None:
            self.judging.forget_steps()

    def _present_level(self, alarm: Alarm) -> float:
        assert self.detector is not None
        present = self.detector.present(alarm)
        return self._describe(present, present.since).value

    def _add_to_reference(self, sample: Sample) -> None:
        reference = self._reference
        self._events_learnt += sample.n
        if (
            reference is None
            or reference.accumulator is None
            or reference.accumulator.nbytes() < _MOST_REFERENCE_BYTES
            or self.rule.weight(reference) < _ENOUGH_WEIGHT
        ):
            self._reference = pooled(reference, sample)

    def reach(self, progress: int, forced: bool = False) -> None:
        if not self.learning or not (forced or progress >= self._reference_end):
            return
        if self._reference is None or self.reference_steps() < FEWEST_REFERENCE_STEPS:
            return
        if self.detector is None:
            self._fix_channels()
        if self.detector is not None:
            self._summarise(self._reference)
            self.detector.start(*self.rule.calibrate(self._reference, self._channels))
            self.learning, self._reference = False, None
            if forced:  # what is left over belongs to another log
                self._pool, self._pooled = None, 0

    def _summarise(self, reference: Sample) -> None:
        if not self.rule.needs_channels:
            self._channels = self.rule.channels(reference)
        if reference.n == self._events_learnt:
            self._overall = self.rule.overall(reference)

    def accept(self, since: int) -> None:
        """Make the level since then the normal one."""
        if not self.learning and self.detector is not None:
            self.detector.accept(since)
            self.finding = self._overall = self._held_to = None

    def dismiss(self) -> None:
        super().dismiss()
        if self.detector is not None:
            self.detector.dismiss()

    def why_unjudged(self) -> str | None:
        if not self.learning:
            return super().why_unjudged() if self._pooled or self._usual_span else LEARNING
        return self._why_no_step() if self._pooled > 1 + self.reference_steps() else LEARNING

    def reference_steps(self) -> int:
        return len(self._held) if self.detector is None else self.detector.baseline.reference_steps

    def _fix_channels(self) -> None:
        assert self._reference is not None
        self._channels = self.rule.channels(self._reference)
        held, self._held = self._held, []
        for hour, weight, sample in held:
            values = self.rule.values(sample, weight, self._channels)
            if values:
                self.detector = self.detector or Detector(len(values), self._season)
                self.detector.learn(hour, weight, values)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "detector": self.detector and self.detector.to_json(),
            "learning": self.learning,
            "reference_end": self._reference_end,
            "reference": self._reference and self._reference.to_json(),
            "held": [[*step, sample.to_json()] for *step, sample in self._held],
            "channels": self._channels,
            "overall": [self._events_learnt, self._overall],
            "late": [self.is_late, self._held_to],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.detector = saved["detector"] and Detector.from_json(saved["detector"])
        self.learning = saved["learning"]
        self._reference_end = saved["reference_end"]
        self._reference = saved["reference"] and Sample.from_json(saved["reference"])
        self._held = [(hour, weight, Sample.from_json(one)) for hour, weight, one in saved["held"]]
        self._channels = saved["channels"]
        self._events_learnt, self._overall = saved.get("overall", (0, None))
        self.is_late, self._held_to = saved.get("late", (False, None))


class LimitTracker(Tracker):
    """Opens when a whole interval is past the limit. It needs no reference."""

    rule: LimitRule
    _clear_steps = 0

    def _step(
        self, sample: Sample, weight: float, hour: int, risk: float
    ) -> tuple[bool, Change | None]:
        limit, metric = self.rule.limit, self.rule.metric
        value = self.rule.value(sample)
        values = [v for v in (value.values() if isinstance(value, dict) else [value]) if v == v]
        if not values:
            return False, None
        self._usual_span = self._pooled
        passed = any(map(limit.passed_by, values))
        self._clear_steps = 0 if passed else self._clear_steps + 1
        worst = min(values) if limit.below else max(values)
        if self.finding is not None:
            self.finding = self.finding._replace(current=worst)
        if passed == (self.finding is not None):
            return True, None
        estimates = [one for one in metric._estimates(sample.accumulator) if one.value == one.value]
        if passed:
            for one in estimates:
                if limit.surely_passed(one.low, one.high):
                    words = (
                        f"has been {'below' if limit.below else 'above'} its limit of "
                        f"{limit.bound:g}, at {figure(one.value)} "
                        f"({figure(one.low)} to {figure(one.high)}),"
                    )
                    self.finding = Finding(
                        self._pool_start, limit.bound, one.value, words, one.label, until=self._end
                    )
                    return True, "opened"
        elif self._clear_steps >= STEPS_TO_CLEAR or all(
            limit.surely_kept(one.low, one.high) for one in estimates
        ):
            self.finding, self.ended = None, self.finding
            return True, "resolved"
        return True, None

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"clear_steps": self._clear_steps}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self._clear_steps = saved["clear_steps"]
