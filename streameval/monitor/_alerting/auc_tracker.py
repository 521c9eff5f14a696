"""The AUC of all traffic: bucket by bucket and, where labels come in clusters, across buckets."""

import math
from typing import Any

from streameval.alerts._alarm import Alarm, Change
from streameval.alerts._detector import Detector
from streameval.alerts._finding import Finding, moved
from streameval.monitor._alerting.rules.across_buckets import AcrossBuckets, are_clustered
from streameval.monitor._alerting.rules.metrics import MetricChange
from streameval.monitor._alerting.sample import Sample, pooled
from streameval.monitor._alerting.tracker import ChangeTracker
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._storage.catalog import Series

_MOST_BLOCKS = 10
_REMEMBERED_STEPS = 60
# Scores have shifted if the AUC of this many steps together lacks this share of their fall in rank.
_STEPS_TO_TELL, _UNEXPLAINED = 20, 2 / 3
_ROUGHNESS = 0.05  # what the two may differ by in any case


class AcrossTracker(ChangeTracker):
    """Keeps the latest steps' scores too, so that its figures are true AUCs of merged buckets.

    Scores that have only shifted also rank worse against the reference. Their AUC together tells
    that from a loss, and they become the new reference.
    """

    rule: AcrossBuckets
    is_needless = False  # the reference has shown that labels do not come in clusters
    has_shifted = False

    def __init__(self, rule: AcrossBuckets, series: Series, season: str) -> None:
        super().__init__(rule, series, season, 0)
        self._blocks: list[tuple[int, int, Sample]] = []  # each one's start, steps and scores

    def _fix_channels(self) -> None:
        self.is_needless = not are_clustered([sample for _, _, sample in self._held])
        if not self.is_needless:
            super()._fix_channels()

    def _step(
        self, sample: Sample, weight: float, hour: int, risk: float
    ) -> tuple[bool, Change | None]:
        if not self.learning:
            self._remember(sample)
        is_new = self.finding is None
        outcome = super()._step(sample, weight, hour, risk)
        if self.finding is not None and self.detector and self.detector.alarm:
            start = self.detector.level_start(self.detector.alarm)
            self.finding = self._confirm(self.finding, start, is_new)
        return outcome

    def reach(self, progress: int, forced: bool = False) -> None:
        was_learning = self.learning
        super().reach(progress, forced)
        if was_learning and self.judging is not None:
            self.judging.scan_ranks()

    def _summarise(self, reference: Sample) -> None:
        if reference.n == self._events_learnt:
            self._overall = self.rule.auc.overall(reference)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._blocks = []

    def _remember(self, sample: Sample) -> None:
        """Older steps are merged into ever longer blocks."""
        blocks = self._blocks
        blocks.append((self._pool_start, 1, sample.copy()))
        ages = [sum(steps for _, steps, _ in blocks[at:]) for at in range(len(blocks))]
        if ages[0] > _REMEMBERED_STEPS:
            del blocks[0]
        elif len(blocks) > _MOST_BLOCKS:
            at = max(range(len(blocks) - 2), key=lambda at: ages[at + 2] / ages[at])
            (start, steps, scores), (_, more, later) = blocks[at : at + 2]
            blocks[at : at + 2] = [(start, steps + more, pooled(scores, later))]

    def _describe(self, alarm: Alarm, start: int) -> Finding:
        estimate = super()._describe(alarm, start)
        first, _, merged = self._since(start)
        value = self.rule.auc.value(merged)
        if not math.isfinite(value):
            return estimate
        words = moved(estimate.baseline, value)
        return estimate._replace(value=value, words=words, start=max(first, alarm.since))

    def _since(self, start: int) -> tuple[int, int, Sample]:
        """The fewest blocks that reach back to `start` and hold both classes, as one."""
        total, merged = 0, None
        for first, steps, scores in reversed(self._blocks):
            total, merged = total + steps, pooled(merged, scores)
            if first <= start and self.rule.auc.weight(merged):
                break
        assert merged is not None
        return first, total, merged

    def _confirm(self, finding: Finding, start: int, is_new: bool) -> Finding | None:
        """Hold a finding back while a shift of the scores could explain it."""
        _, steps, merged = self._since(start)
        true = self.rule.auc.value(merged)
        (ranked,) = self.rule.values(merged, merged.n, self._channels)
        is_shift = true - ranked > max(_UNEXPLAINED * (finding.baseline - ranked), _ROUGHNESS)
        if steps >= _STEPS_TO_TELL:
            self.has_shifted = is_shift and finding.baseline - ranked > _ROUGHNESS
        else:
            is_shift = is_shift or max(self.rule.effects(merged, self._channels)) > 0
        return None if is_new and (is_shift or not true < finding.baseline) else finding

    def to_json(self) -> dict[str, Any]:
        blocks = [[*block, scores.to_json()] for *block, scores in self._blocks]
        return super().to_json() | {"blocks": blocks}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self._blocks = [(at, steps, Sample.from_json(one)) for at, steps, one in saved["blocks"]]


class AucTracker(ChangeTracker):
    """Two views of one metric raise one alert. The first to find a change tells of it."""

    def __init__(self, rule: MetricChange, series: Series, season: str, reference_end: int) -> None:
        super().__init__(rule, series, season, reference_end)
        self._across_rule = AcrossBuckets(rule)
        self._across: AcrossTracker | None = self._new_across()
        self._own_finding: Finding | None = None
        self._across_leads = False
        self._steps_to_relearn = 0

    def _new_across(self) -> AcrossTracker:
        return AcrossTracker(self._across_rule, self.series, self._season)

    def add(self, sample: Sample | None, bucket: DueBucket, risk: float) -> Change | None:
        across = self._across
        if across is None:
            return super().add(sample, bucket, risk)
        former, self.finding = self.finding, self._own_finding
        own_change = super().add(sample, bucket, risk)
        across_change = across.add(sample, bucket, risk)
        self._own_finding = self.finding
        found = None if across.has_shifted else across.finding
        self._across_leads = found is not None and (self._across_leads or self.finding is None)
        self.finding = found if self._across_leads else self.finding
        if across.has_shifted:
            self._steps_to_relearn, self._across = across.reference_steps(), self._new_across()
        elif across.learning and not self.learning:
            self._finish_across()
        if across.is_needless:
            self._across = None
        if self.finding is None:
            ended = self.ended or across.ended
            self.ended = former and ended and former._replace(current=ended.current)
            return None if former is None else "resolved"
        if former is None:
            return "opened"
        self.finding = self.finding._replace(since=former.since)
        return "escalated" if (across_change if self._across_leads else own_change) else None

    def reach(self, progress: int, forced: bool = False) -> None:
        super().reach(progress, forced)
        if not self.learning:
            self._finish_across()

    def _finish_across(self) -> None:
        across = self._across
        if across is not None and across.reference_steps() >= self._steps_to_relearn:
            across.reach(0, forced=True)
            if across.is_needless:
                self._across = None

    @property
    def judging(self) -> Detector | None:
        return self._across.judging if self._across and self._across_leads else super().judging

    def accept(self, since: int) -> None:
        super().accept(since)
        self._own_finding, self._across_leads = None, False
        if self._across is not None:
            self._across.accept(since)

    def _start_afresh(self) -> None:
        self._own_finding, self._across_leads = None, False
        super()._start_afresh()
        if self._across is not None:
            self._across._start_afresh()
            self._across._held_to = self._held_to

    def dismiss(self) -> None:
        super().dismiss()
        self._own_finding, self._across_leads = None, False
        if self._across is not None:
            self._across.dismiss()

    def to_json(self) -> dict[str, Any]:
        if self._across is None:
            return super().to_json()
        state = [self._own_finding, self._across_leads, self._steps_to_relearn]
        return super().to_json() | {"across": [self._across.to_json(), *state]}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self._across = None
        if "across" in saved:
            across, own, self._across_leads, self._steps_to_relearn = saved["across"]
            self._own_finding = own and Finding(*own)
            self._across = self._new_across()
            self._across.restore(across)
