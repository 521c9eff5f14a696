"""Every rule's tracker for every series, and how they share the false-alarm budget."""

import json
from collections.abc import Iterator
from typing import Any

from streameval.monitor._alerting import rollouts
from streameval.monitor._alerting.auc_tracker import AucTracker
from streameval.monitor._alerting.breaks import EVERY_MODEL, BreakTracker
from streameval.monitor._alerting.bucket_cells import BucketCells
from streameval.monitor._alerting.reference_length import ReferenceLength
from streameval.monitor._alerting.rules.features import FeatureBreaks
from streameval.monitor._alerting.rules.metrics import LimitRule, MetricChange
from streameval.monitor._alerting.rules.rule import Context, Rule
from streameval.monitor._alerting.rules.traffic import LabelShare, Volume
from streameval.monitor._alerting.sample import Sample
from streameval.monitor._alerting.tracker import Alarmed, ChangeTracker, LimitTracker, Tracker
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._alerting.volume_tracker import VolumeTracker
from streameval.monitor._storage.catalog import Series
from streameval.monitor._storage.records import Records

# Shares of the budget: on all traffic, the first metric, the other metrics and the warnings; and
# everything by slice. The rest is a reserve for traffic that is less tidy than its model.
_HEADLINE, _METRICS, _WARNINGS, _SLICES = range(4)
_SHARES = (0.3, 0.2, 0.15, 0.15)


class Trackers:
    def __init__(self, context: Context, rules: list[Rule]) -> None:
        buckets = context.settings.buckets
        self.rules = rules
        self.of: dict[Rule, dict[Series, Tracker]] = {rule: {} for rule in rules}
        self._season = context.alerts.season if buckets.has_hours else "none"
        self._risk = context.alerts.risk_per_bucket(buckets.typical if buckets.by_time else None)
        self._length = ReferenceLength(context.alerts, buckets).total
        self._headline = next((rule for rule in rules if rule.judges_quality), None)
        self._break_rule = next((one for one in rules if isinstance(one, FeatureBreaks)), None)
        self._sharing = [0] * len(_SHARES)
        self._is_split = context.settings.model_column is not None
        self._models: set[str] = set()  # that have trackers
        self._unsaved: set[Tracker] = set()

    def __iter__(self) -> Iterator[Tracker]:
        return (tracker for trackers in self.of.values() for tracker in trackers.values())

    def feed(
        self, rule: Rule, cells: BucketCells, bucket: DueBucket, age: int, progress: tuple[int, int]
    ) -> Alarmed:
        """Judge a bucket; return the trackers that are, or just were, in alarm.

        `progress` is the monitor's, before and after the bucket.
        """
        if rule.sees_silence and not bucket.whole:
            return []
        trackers, found = self.of[rule], cells.seen_by(rule)
        before, after = progress
        if not found.keys() <= trackers.keys():
            # A series that missed most of the reference period gets one of its own.
            reference_end = self._length + (before if 2 * before > self._length else 0)
            is_late = reference_end > self._length or self._has_learnt(rule)
            for series, cell in found.items():
                if series not in trackers and rule.begins(cell, bucket, age):
                    is_new = all(of[series].is_late for of in self.of.values() if series in of)
                    self.start(rule, series, reference_end).is_late = is_late and is_new
        alarmed: Alarmed = []
        if rule.by_model and len(self._models) > 1 and cells.models:
            alarmed += self._follow_models(rule, cells, before)
        whole, part = self._risk_of(self._group(rule)), self._risk_of(_SLICES)
        known = cells.worked_out(rule)
        is_shared = isinstance(rule, LabelShare) and len(cells.models) > 1
        for series in trackers if rule.sees_silence else found:
            tracker = trackers.get(series)
            if tracker is None:
                continue
            if tracker.learning:
                tracker.reach(before)
            sample: Sample | None
            if isinstance(tracker, VolumeTracker):
                sample = tracker.read(cells.counts(series, self._is_split), bucket)
            elif is_shared:
                sample = cells.labelled(series)
            elif known and (value := known[series]) is not None:
                sample = rule.sample_with(found[series], value)
            else:
                sample = rule.sample(found.get(series), bucket)
            change = tracker.add(sample, bucket, part if series.by else whole)
            if tracker.learning:
                tracker.reach(after)
            if change or tracker.finding:
                alarmed.append((tracker, change))
            self._unsaved.add(tracker)
        if isinstance(rule, Volume) and rollouts.follow_slices(trackers):
            self._relearn_predictions(before)
        return alarmed

    def _has_learnt(self, rule: Rule) -> bool:
        return any(not one.learning for one in self.of[rule].values() if one.series.by is None)

    def _follow_models(self, rule: Rule, cells: BucketCells, progress: int) -> Alarmed:
        """Hold new models to old ones. Returns the alarms that end as their model has retired."""
        ended: Alarmed = []
        for tracker in self.of[rule].values():
            is_present = tracker.series.model in cells.models
            if is_present and not tracker.absence:
                continue
            self._share(tracker, -1)
            if tracker.note_presence(is_present):
                self._unsaved.add(tracker)
                tracker.reach(progress, forced=tracker.is_retired and not tracker.is_late)
            self._share(tracker, 1)
            if tracker.is_retired and tracker.finding:
                tracker.finding = None
                ended.append((tracker, "resolved"))
        if rule.judges_quality:
            self._unsaved.update(rollouts.hold_new_models(self.of[rule], cells.models))
        return ended

    def _relearn_predictions(self, progress: int) -> None:
        """A slice that takes over traffic brings its own scores, as a new model would."""
        for tracker in list(self):
            if tracker.rule.watches_predictions and tracker.finding is None:
                self.start(tracker.rule, tracker.series, progress + self._length).is_late = True

    def _share(self, tracker: Tracker, count: int) -> None:
        """Count a tracker in or out of those that share the budget."""
        if isinstance(tracker, ChangeTracker) and not tracker.is_retired:
            self._sharing[_SLICES if tracker.series.by else self._group(tracker.rule)] += count

    @property
    def breaks(self) -> BreakTracker | None:
        """That of the features, once a bucket has had some."""
        tracker = self.of[self._break_rule].get(EVERY_MODEL) if self._break_rule else None
        return tracker if isinstance(tracker, BreakTracker) else None

    def feed_breaks(self, cells: BucketCells, bucket: DueBucket) -> BreakTracker | None:
        """Give the features' tracker a bucket; return it if it has judged them."""
        if self._break_rule is None or not cells.all:
            return None
        tracker = self.breaks or self.start(self._break_rule, EVERY_MODEL, 0)
        assert isinstance(tracker, BreakTracker)
        self._unsaved.add(tracker)
        return tracker if tracker.read(cells.all, bucket) else None

    def _risk_of(self, group: int) -> float:
        """The chance of a false alarm that each tracker of a group is allowed in a bucket."""
        return self._risk * _SHARES[group] / (self._sharing[group] or 1)

    def start(
        self, rule: Rule, series: Series, reference_end: int, saved: dict[str, Any] | None = None
    ) -> Tracker:
        """A new tracker or a saved one, in place of any that the series had."""
        tracker: Tracker
        if isinstance(rule, FeatureBreaks):
            tracker = BreakTracker(rule, series)
        elif isinstance(rule, LimitRule):
            tracker = LimitTracker(rule, series)
        elif isinstance(rule, MetricChange) and rule.is_binary_auc and series.by is None:
            tracker = AucTracker(rule, series, self._season, reference_end)
        elif isinstance(rule, Volume):
            tracker = VolumeTracker(rule, series, self._season, reference_end)
        else:
            tracker = ChangeTracker(rule, series, self._season, reference_end)
        if saved is not None:
            tracker.restore(saved)
            if "late" not in saved:  # format 1 tells it only by where the reference ends
                tracker.is_late = saved.get("reference_end", 0) > self._length
        self._share(tracker, 1)
        if rule.by_model:
            self._models.add(series.model)
        if series in self.of[rule]:
            self.remove(self.of[rule][series])
        self.of[rule][series] = tracker
        self._unsaved.add(tracker)
        return tracker

    def remove(self, tracker: Tracker) -> None:
        rule, series = tracker.rule, tracker.series
        del self.of[rule][series]
        self._unsaved.discard(tracker)
        self._share(tracker, -1)

    def _group(self, rule: Rule) -> int:
        if rule is self._headline:
            return _HEADLINE
        return _METRICS if rule.judges_quality else _WARNINGS

    def start_over(self, tracker: Tracker, progress: int) -> None:
        self.start(tracker.rule, tracker.series, progress + self._length)

    def touch(self, tracker: Tracker) -> None:
        self._unsaved.add(tracker)

    def save(self, records: Records, space: str) -> None:
        records.put_many(space, ((one.source, one.to_json()) for one in self._unsaved))
        self._unsaved.clear()

    def load(self, records: Records, space: str, saved_there: bool = True) -> None:
        rules = {rule.key: rule for rule in self.rules}
        for source, saved in records.items(space):
            key, *series = json.loads(source)
            if key in rules:
                self.start(rules[key], Series(*series), 0, saved)
        if saved_there:
            self._unsaved.clear()
