"""Feeds a monitor's buckets to its alert rules, each bucket once."""

import copy
import json
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from streameval.alerts._settings import ANOTHER_LOG, AlertSettings
from streameval.monitor._alerting import new_reference, reference_period
from streameval.monitor._alerting.bucket_cells import BucketCells, ReadAhead
from streameval.monitor._alerting.checkpoints import Checkpoint
from streameval.monitor._alerting.early import EarlyAlerts
from streameval.monitor._alerting.explanations import Explanations
from streameval.monitor._alerting.log import Alert, OnAlert
from streameval.monitor._alerting.rules.detectors import EventRules
from streameval.monitor._alerting.rules.features import FeatureBreaks
from streameval.monitor._alerting.schedule import Stage
from streameval.monitor._alerting.stalls import Stalls
from streameval.monitor._alerting.state import TRACKERS, Acceptance, AlertState, stored_state
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._alerting.verdict import Verdict, verdict_on
from streameval.monitor._nowcast.nowcasts import Nowcasts
from streameval.monitor._nowcast.reference import PERIOD_SPACE
from streameval.monitor._read.history import History
from streameval.monitor._storage.additions import Additions
from streameval.monitor._storage.records import Records


class AlertRunner:
    """The caller holds the monitor's lock, and saves `state` before each commit."""

    def __init__(
        self,
        history: History,
        nowcasts: Nowcasts,
        records: Records,
        settings: AlertSettings,
        mid_feed: Callable[[], bool],
        additions: Additions,
        on_alert: OnAlert | None = None,
        detectors: Mapping[str, Any] | None = None,
    ) -> None:
        self.state = state = AlertState(history, records, settings, mid_feed)
        self._nowcasts = nowcasts
        self._additions = additions
        self._is_draft = False
        state.log.on_alert = on_alert
        self.events = EventRules(state.context, detectors or {}, state.log, state.wording)
        self._begin()
        if saved := stored_state(records):
            if saved["settings"] != settings.to_json():
                self._adopt_settings(saved["settings"])
            self._resolve_orphans()
        else:
            state.save()
        additions.judged_until = state.schedule.judged_until()

    def _adopt_settings(self, former: dict[str, Any]) -> None:
        state = self.state
        if state.settings.reference != ANOTHER_LOG:
            state.seed = None
        now = state.settings.to_json()
        relearn = {key for key in ("reference", "min_change", "season") if former[key] != now[key]}
        new_reference.warn_of_unused_settings(state, relearn)
        if state.can_start_over():
            self.recompute()
        elif relearn and not state.chosen_span():
            if not state.seed:
                warnings.warn(
                    "the reference's buckets are no longer kept, so with these new alert settings "
                    "the oldest that are have become the reference.",
                    stacklevel=1,
                )
            self.recompute()
        else:  # a new budget or new limits can do without the past
            self._drop_checkpoints()
            for tracker in state.trackers:
                state.trackers.touch(tracker)
            state.records.clear(TRACKERS)
            state.unsaved = True

    def _drop_checkpoints(self) -> None:
        """The checkpoints no longer hold, and without them late events cannot be judged."""
        state = self.state
        state.checkpoints.drop_after(None)
        if state.waiting:
            state.note_unjudged(state.history.settings.buckets.bucket(state.now - 1)[0])
            state.waiting = None

    def _resolve_orphans(self) -> None:
        """An alert whose rule is gone, such as a limit that was taken out, could never end."""
        state = self.state
        keys = {rule.key for rule in state.rules}
        for source, alert in list(state.log.open.items()):
            if not alert.from_events and json.loads(source)[0] not in keys:
                state.log.resolve(source, state.now)

    def merged(self, states: list[AlertState]) -> None:
        """The cells of the monitors with these states have been added to this one's."""
        state = self.state
        self._additions.take()
        for other in states:
            self.note_traffic(other.schedule.traffic_until)
        if state.can_start_over():
            self.recompute()
            new_reference.take_span_of(state, self.early, states)
            is_own = not (state.seed or state.chosen_span())
            if is_own and not all(one.keeps_buckets(one.schedule.first) for one in states):
                warnings.warn(
                    "retain has removed the first buckets of a merged monitor, so the oldest that "
                    "are kept have become the reference, and a fault in them counts as normal. "
                    "Compare with that monitor's alerts, and name a good span with set_reference.",
                    stacklevel=1,
                )
        else:
            warnings.warn(
                "the first buckets are no longer kept, so alerts were not recomputed. They go on "
                "from the next bucket, against the same reference.",
                stacklevel=1,
            )

    def learn_from(self, other: History) -> None:
        """Take the whole of another log as the reference."""
        if new_reference.learn_from(self.state, other):
            self.recompute()

    def require_reference(self) -> None:
        if self.state.settings.reference == ANOTHER_LOG and not self.state.seed:
            raise ValueError("reference='log' names no log. Give a monitor that has read it.")

    def _begin(self) -> None:
        state = self.state
        self.early = EarlyAlerts(state, self._nowcasts)
        state.log.annotate = self._annotate if state.history.settings.features else None

    def _annotate(self, alert: Alert) -> None:
        state = self.state
        span = reference_period.judged_span(state)
        Explanations(state.history, span, lambda: state.references, state.log.all()).annotate(alert)
        if alert.metric == FeatureBreaks.name:
            self.early.add_cost(alert)

    def catch_up(self, stops: Callable[[], bool] | None = None) -> None:
        """Judge the buckets that have ended or become final since the last call.

        After each bucket, `stops` may leave the rest for the next call.
        """
        state = self.state
        if state.waiting and state.schedule.first is None:
            return  # the first buckets of a backfill would be judged with its gap as an outage
        marks = state.schedule.marks()
        self.early.begin_round()
        with state.log.revising():
            self._judge_due(stops)
        if state.schedule.marks() != marks:
            state.unsaved = True
            state.trim()
        self._additions.judged_until = state.schedule.judged_until()

    def _judge_due(self, stops: Callable[[], bool] | None) -> None:
        state = self.state
        ahead = ReadAhead(state.history, state.rules)
        for bucket, stages in state.schedule.due(state.is_learning):
            state.unsaved = True
            if stages[0] is state.schedule.ended and not (state.waiting or self._is_draft):
                self._take_checkpoints(bucket)
            cells = ahead.cells_of(bucket, state.schedule.goal)
            for stage in stages:
                self._judge_bucket(bucket, cells, stage)
            if stops is not None and stops():
                return
        if state.schedule.ended.until is not None:
            self.early.advance(state.schedule.ended.until)
            self.early.resolve_unconfirmed()

    def _take_checkpoints(self, bucket: DueBucket) -> None:
        state = self.state
        schedule, first, until = state.schedule, state.schedule.first, state.schedule.ended.until
        if first is None or until is None:
            return
        for spacing in state.checkpoints.spacings_due(bucket, first, until, schedule.goal):
            state.checkpoints.add(state.checkpoint(spacing), state.trackers)

    def note_traffic(self, time: int) -> bool:
        state = self.state
        news = state.schedule.note_traffic(time)
        state.unsaved |= news
        self._additions.judged_until = state.schedule.judged_until()
        return news

    def _judge_bucket(self, bucket: DueBucket, cells: BucketCells, stage: Stage) -> None:
        state = self.state
        first, final = state.schedule.first, stage is state.schedule.final
        assert first is not None
        if final:
            final_at = bucket.end + (state.history.settings.label_wait or 0)
            self.early.advance(min(final_at - 1, state.schedule.goal))
        progress = stage.pass_over(bucket, state.reference_length.gain(bucket, first))
        if not final and (breaks := state.trackers.feed_breaks(cells, bucket)):
            breaks.report(state.log, state.wording, bucket.end)
        stalls = Stalls(self._nowcasts, state.trackers, state.log, state.wording, bucket.end)
        for rule in state.rules:
            if rule.needs_final == final:
                alarmed = state.trackers.feed(rule, cells, bucket, bucket.start - first, progress)
                if not alarmed:
                    continue
                if final:
                    alarmed = self.early.hand_over(alarmed, bucket.end, stage.progress)
                    alarmed = stalls.sift(alarmed, self.early.round)
                state.grouping.report(alarmed, bucket.end)
        if final and cells.all:
            stalls.report()
        if not final and state.is_learning() and stage.progress >= state.reference_length.total:
            reference_period.close(state, first, bucket.end)
        self._repeat_acceptances()

    def _repeat_acceptances(self) -> None:
        """When recomputing, accept again each alert that had begun when it was accepted.

        Late events can put off its opening until after that time.
        """
        state = self.state
        for source, at, needs_final in state.accepted:
            alert = None if needs_final is None else state.log.open.get(source)  # None: early
            until = (state.schedule.final if needs_final else state.schedule.ended).until
            is_due = alert is not None and until is not None and alert.since <= at <= until
            if is_due and not state.log.was_accepted(source, at):
                self.accept({source}, record=False)

    def recompute(self, checkpoint: Checkpoint | None = None) -> None:
        """Judge afresh the buckets after a checkpoint, or all since the last `set_reference`."""
        state = self.state
        relearn = checkpoint is None and state.chosen_span()
        checkpoint = checkpoint or state.checkpoints.pinned
        self._begin()
        state.go_back_to(checkpoint)
        if relearn:
            new_reference.learn_again(state, self.early)
        if state.is_learning():
            state.references.clear()
            state.records.clear(PERIOD_SPACE)
        self._repeat_acceptances()
        self.catch_up()
        state.log.end_recomputing(state.now)

    def draft(self, checkpoint: Checkpoint | None) -> "AlertRunner":
        """A recomputed copy, to be read. This runner, its store and its listeners are untouched."""
        draft = copy.copy(self)
        draft.state, draft._is_draft, draft._additions = self.state.draft(), True, Additions()
        draft.recompute(checkpoint)
        return draft

    def alerts(self) -> list[dict[str, Any]]:
        self.catch_up()
        return self.state.log.shown()

    def explanations(self) -> Explanations:
        """With alerts off, no bucket has been judged, so this looks ahead for the reference."""
        state = self.state
        find = (
            reference_period.expected_span if state.is_learning() else reference_period.judged_span
        )
        references = partial(reference_period.references, state)
        return Explanations(state.history, find(state), references, state.log.all())

    def matching(self, wanted: Mapping[str, str | None]) -> set[str]:
        """The sources of the open alerts with that metric, model, by and slice; None is any."""
        state = self.state
        self.catch_up()
        names = [rule.name for rule in state.rules] + [a.metric for a in state.log.open.values()]
        if wanted["metric"] is not None and wanted["metric"] not in names:
            raise ValueError(
                f"there are no alerts on {wanted['metric']!r}. This monitor watches: "
                f"{', '.join(dict.fromkeys(names))}."
            )
        return {
            source
            for source, alert in state.log.open.items()
            if all(value in (None, getattr(alert, name) or "") for name, value in wanted.items())
        }

    def accept(self, sources: set[str], record: bool = True) -> list[dict[str, Any]]:
        state = self.state
        resolved = self.events.accept(sources, state.now) + self.early.accept(sources, record)
        state.unsaved |= bool(resolved)
        if breaks := state.trackers.breaks:
            for alert in breaks.accept(state.log, sources, state.now):
                resolved.append(alert)
                state.accepted += [Acceptance(alert.source, state.now, False)] * record
                state.trackers.touch(breaks)
                state.unsaved = True
        for tracker in list(state.trackers):
            stage = state.schedule.final if tracker.rule.needs_final else state.schedule.ended
            if tracker.finding and tracker.source in sources and stage.until is not None:
                accepted = state.grouping.accept(tracker, stage.until, stage.progress)
                resolved += accepted
                if accepted and record:
                    state.accepted.append(
                        Acceptance(tracker.source, stage.until, tracker.rule.needs_final)
                    )
                state.unsaved = True
        return [state.log.show(alert) for alert in resolved]

    def verdict(self) -> Verdict:
        state = self.state
        self.catch_up()
        return verdict_on(
            list(state.log.open.values()),
            state.trackers,
            state.schedule.final.until if state.schedule.final.progress else None,
            reference_period.judged_span(state),
            state.wording,
            state.history.settings.buckets.show,
            reference_period.learnt_so_far(state),
            state.history.engine.counts["labels"] > 0,
        )
