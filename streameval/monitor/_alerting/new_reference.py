"""References other than the first buckets: another log, or a span that `set_reference` names.

`set_reference` pins a checkpoint. No recomputing goes back beyond it, so earlier alerts stay.
"""

from __future__ import annotations

import json
import warnings
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple

from streameval.alerts._detector import FEWEST_REFERENCE_STEPS
from streameval.monitor._alerting.bucket_cells import BucketCells
from streameval.monitor._alerting.checkpoints import PINNED
from streameval.monitor._alerting.draft_records import DraftRecords
from streameval.monitor._alerting.early import EarlyAlerts
from streameval.monitor._alerting.grouping import Grouping
from streameval.monitor._alerting.log import Alert, AlertLog
from streameval.monitor._alerting.schedule import Stage
from streameval.monitor._alerting.state import SEED, TRACKERS, AlertState
from streameval.monitor._alerting.trackers import Trackers
from streameval.monitor._alerting.unread_buckets import unread_buckets
from streameval.monitor._alerting.wording import counted, listed
from streameval.monitor._read.history import History


class LearntSpan(NamedTuple):
    """A span, and the trackers that have learnt it."""

    since: int
    until: int
    trackers: Trackers
    late_models: set[str]  # they missed over half of it, and have learnt nothing


def learn_from(state: AlertState, other: History) -> bool:
    """Take the whole of another log as the reference. True if alerts must be recomputed."""
    buckets = other.buckets()
    if not buckets:
        raise ValueError("the reference log has no events. Feed that monitor first.")
    first = buckets[0][0]
    trackers = _learn(state, other, first, buckets[-1][1], first, buckets[-1][0]).trackers
    state.records.clear(SEED)
    trackers.save(state.records, SEED)
    digest = sha256(json.dumps(state.records.items(SEED)).encode()).hexdigest()
    former, state.seed = state.seed, digest
    if state.chosen_span():
        state.unsaved = True
        if former not in (None, digest):
            warn_of_unused_settings(state, {"reference"})
        return False
    state.references.replace(other.read())
    if any(t.learning and t.rule.judges_quality and t.series.by is None for t in trackers):
        warnings.warn(
            "the reference log is too short to judge every metric by, so the first "
            f"{state.reference_length.total} buckets of this one will be added to it. Alerts need "
            f"{FEWEST_REFERENCE_STEPS} buckets with enough labels, and a log with no times is one.",
            stacklevel=2,
        )
    return digest != former


def learn_span(state: AlertState, since: int, until: int) -> LearntSpan:
    """Learn the buckets that a span overlaps, or say why they cannot be the reference."""
    history, schedule, when = state.history, state.schedule, state.wording.when
    grid = history.settings.buckets
    if since >= until:
        raise ValueError(
            f"the span from {grid.show(since)} to {grid.show(until)} is empty. "
            "Give a `since` that is before `until`."
        )
    since, until = grid.bucket(since)[0], grid.bucket(until - 1)[1]
    span = f"the span from {when(since)} to {when(until)}"
    if not state.keeps_buckets(since):
        raise ValueError(
            f"retain has rolled up or dropped buckets of {span}. "
            f"Start it at {when(state.detailed_since())} or later."
        )
    filled = len(history.buckets(since, until))
    if not filled:
        raise ValueError(f"{span} holds no events. Check its dates and time zone.")
    first, final = schedule.first, schedule.final.until
    if first is None or final is None:
        raise ValueError(f"{span} is not final: no bucket is yet. Wait until it is.")
    if until > final:
        raise ValueError(
            f"{span} is not final, so events or labels may be missing. "
            f"End it at {when(final)} or earlier, or wait."
        )
    if filled < FEWEST_REFERENCE_STEPS:
        raise ValueError(
            f"{span} is too short: it has {counted(filled, 'bucket')} with events, and a "
            f"reference needs {FEWEST_REFERENCE_STEPS}. Give a longer one."
        )
    since = max(since, first)
    learnt_span = _learn(state, history, since, until, first, schedule.traffic_until)
    if lost := sorted(_judged_metrics(state.trackers) - _judged_metrics(learnt_span.trackers)):
        raise ValueError(
            f"{span} is too short to judge {listed(lost)} by: it has too few labels, or too "
            "few of one class. Give a longer one."
        )
    return learnt_span


def set_reference(
    state: AlertState, early: EarlyAlerts, learnt_span: LearntSpan
) -> list[dict[str, Any]]:
    """Returns the alerts that this resolves."""
    state.accepted = []
    return [state.log.show(alert) for alert in _adopt(state, early, learnt_span)]


def learn_again(state: AlertState, early: EarlyAlerts) -> None:
    """Back at the pinned checkpoint, let late events and new settings count in the span."""
    span = state.chosen_span()
    assert span is not None
    try:
        learnt_span = learn_span(state, *span)
    except ValueError:
        return  # the checkpoint holds what was learnt before
    _adopt(state, early, learnt_span)


def take_span_of(state: AlertState, early: EarlyAlerts, others: list[AlertState]) -> None:
    """After a merge into a monitor that has chosen no span, the latest of the others' holds."""
    spans = [span for other in others if (span := other.chosen_span())]
    if spans and not state.chosen_span():
        try:
            learnt_span = learn_span(state, *max(spans))
        except ValueError as error:
            warnings.warn(f"set_reference does not hold after this merge: {error}", stacklevel=1)
        else:
            set_reference(state, early, learnt_span)


def can_learn_again(state: AlertState) -> bool:
    """Whether the reference's own buckets are at hand."""
    if span := state.chosen_span():
        return state.keeps_buckets(span[0])
    return not state.seed and state.schedule.has_first_bucket()


def warn_of_unused_settings(state: AlertState, changed: set[str]) -> None:
    if (chosen := state.chosen_span()) is None:
        return
    since, until = chosen
    span = f"{state.wording.when(since)} to {state.wording.when(until)}"
    if "reference" in changed:
        warnings.warn(
            f"the reference stays {span}, as set_reference chose. Call that again to move it.",
            stacklevel=1,
        )
    if (unused := sorted(changed - {"reference"})) and not state.keeps_buckets(since):
        warnings.warn(
            f"the buckets of the reference, {span}, are no longer kept, so the change of "
            f"{listed(unused)} waits for the next set_reference.",
            stacklevel=1,
        )


def _learn(
    state: AlertState,
    history: History,
    since: int,
    until: int,
    first: int,
    traffic_until: int,
) -> LearntSpan:
    trackers = Trackers(state.context, state.rules)
    filled = history.buckets(since, until)
    halfway = filled[len(filled) // 2][0]
    early: set[str] = set()  # the models that have had traffic by then
    late: set[str] = set()
    for bucket in unread_buckets(history, since, until, 0, lambda: True, traffic_until):
        found = {} if bucket.empty else history.read(bucket.start, bucket.end)
        (early if bucket.start <= halfway else late).update({one.model for one in found} - early)
        cells = BucketCells(found, hidden=late)
        if history is not state.history:  # a span of its own leaves the breaks as they are
            trackers.feed_breaks(cells, bucket)
        for rule in state.rules:
            if rule.kind == "change":
                trackers.feed(rule, cells, bucket, bucket.start - first, (0, 0))
    for tracker in trackers:
        tracker.reach(0, forced=True)
    return LearntSpan(since, until, trackers, late)


def _adopt(state: AlertState, early: EarlyAlerts, learnt_span: LearntSpan) -> list[Alert]:
    """Put the learnt trackers in place, bring the open alerts into line, and pin that."""
    found = _judge_since(state, learnt_span)
    _replace_trackers(state, learnt_span.trackers)
    when, resolved = state.wording.when, []
    reason = (
        f"Resolved by the new reference, {when(learnt_span.since)} to {when(learnt_span.until)}."
    )
    alarmed = {tracker.source for tracker in state.trackers if tracker.finding}
    for source, alert in list(state.log.open.items()):
        if alert.rule == "change" and source not in alarmed:
            alert.message += f" {reason}"
            resolved.append(state.log.resolve(source, _judged_until(state, source), accepted=True))
    for source, alert in found.items():
        if source not in state.log.open:
            now = _judged_until(state, source)
            state.log.raise_or_escalate(replace(alert, opened=now, escalated=None))
    state.choose_span(learnt_span.since, learnt_span.until)
    resolved += early.judge_again(reason)
    state.checkpoints.pin(state.checkpoint(PINNED), state.trackers)
    return resolved


def _judge_since(state: AlertState, learnt_span: LearntSpan) -> dict[str, Alert]:
    """Judge the buckets since the span's end, and tell nobody. Returns what is open.

    A model that came late in the span is judged in it too.
    """
    history, schedule, trackers = state.history, state.schedule, learnt_span.trackers
    first, now = schedule.first, schedule.ended.until
    assert first is not None
    assert now is not None
    records = DraftRecords(state.records)
    log = AlertLog(records, history.settings.buckets)
    log.open.clear()
    grouping = Grouping(trackers, log, state.wording)
    start = learnt_span.since if learnt_span.late_models else learnt_span.until
    due = [*unread_buckets(history, start, now, 0, lambda: False, schedule.traffic_until)]
    stages = []  # each as it stood at that start, and how far it has got since
    for stage in (schedule.ended, schedule.final):
        limit = stage.until or first
        gain = sum(
            state.reference_length.gain(bucket, first) for bucket in due if bucket.end <= limit
        )
        stages.append((Stage(start, stage.progress - gain), limit))
    for bucket in due:
        found = {} if bucket.empty else history.read(bucket.start, bucket.end)
        is_learnt = bucket.end <= learnt_span.until
        learnt = {one.model for one in found} - learnt_span.late_models if is_learnt else ()
        cells = BucketCells(found, hidden=learnt)
        rules = [rule for rule in state.rules if rule.by_model or not is_learnt]
        for final, (stage, limit) in enumerate(stages):
            if bucket.end > limit:
                continue
            progress = stage.pass_over(bucket, state.reference_length.gain(bucket, first))
            for rule in rules:
                if rule.kind == "change" and rule.needs_final == final:
                    alarmed = trackers.feed(rule, cells, bucket, bucket.start - first, progress)
                    grouping.report(alarmed, bucket.end)
    return log.open


def _replace_trackers(state: AlertState, trackers: Trackers) -> None:
    """Limits go on as they were. So does an open alert on a series too thin to be learnt."""
    records = DraftRecords(state.records)
    records.clear(TRACKERS)
    trackers.save(records, TRACKERS)
    thin = {tracker.source for tracker in trackers if tracker.learning} & state.log.open.keys()
    for tracker in state.trackers:
        if tracker.rule.kind != "change" or tracker.source in thin:
            records.put(TRACKERS, tracker.source, tracker.to_json())
    state.replace_trackers(records)


def _judged_until(state: AlertState, source: str) -> int:
    key = json.loads(source)[0]
    final = any(rule.needs_final for rule in state.rules if rule.key == key)
    return (state.schedule.final if final else state.schedule.ended).until or 0


def _judged_metrics(trackers: Trackers) -> set[str]:
    """Those whose changes can be seen on all traffic, for some model."""
    return {
        one.rule.name
        for one in trackers
        if one.rule.judges_quality and one.rule.kind == "change"
        if one.series.by is None and not one.learning
    }
