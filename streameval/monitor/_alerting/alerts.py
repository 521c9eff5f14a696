"""A monitor's alerts as one part: what maintenance asks of them, and what readers get."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from streameval._time import MISSING, format_time
from streameval.alerts._settings import ANOTHER_LOG
from streameval.monitor._alerting import new_reference, reference_period
from streameval.monitor._alerting.explanations import Explanations
from streameval.monitor._alerting.late_events import LateEvents
from streameval.monitor._alerting.left_out import LeftOut
from streameval.monitor._alerting.mutes import Mute, Scope, check_names, read_mute
from streameval.monitor._alerting.new_reference import LearntSpan
from streameval.monitor._alerting.options import AlertOptions
from streameval.monitor._alerting.references import NoReferences, References
from streameval.monitor._alerting.rules.detectors import METRIC as DETECTORS_METRIC
from streameval.monitor._alerting.rules.registry import rules_for
from streameval.monitor._alerting.rules.rule import Context
from streameval.monitor._alerting.runner import AlertRunner
from streameval.monitor._alerting.stalls import silence_caveats
from streameval.monitor._alerting.state import stored_state
from streameval.monitor._alerting.verdict import (
    WITHOUT_LABELS,
    Caveat,
    Verdict,
    qualified,
    verdict_when_off,
    with_mutes,
    with_nowcasts,
)
from streameval.monitor._nowcast.nowcasts import Nowcasts
from streameval.monitor._nowcast.rows import newest_nowcasts
from streameval.monitor._read.history import History
from streameval.monitor._write.engine import Engine

_SECONDS_BETWEEN_WARNINGS = 3_600  # of one kind


class Alerts:
    """The caller holds the monitor's lock. Until `start`, there are none.

    With no store, callback or retention, buckets are only judged once somebody asks.
    """

    _late_events: LateEvents  # if there is a runner

    def __init__(
        self, engine: Engine, history: History, nowcasts: Nowcasts, options: AlertOptions
    ) -> None:
        self._engine = engine
        self._history = history
        self._nowcasts = nowcasts
        self.options = options
        self.runner: AlertRunner | None = None  # a monitor with no buckets has none
        self._left_out: LeftOut | None = None
        self.log_warning: Callable[[str], None] | None = None  # in place of Python's warnings

    def start(self) -> None:
        self.load()
        if not self._engine.store.read_only:  # the store now has what was learnt from it
            self.options = self.options._replace(reference=None)

    def load(self) -> None:
        """Start over from what the store holds."""
        engine, options, other = self._engine, self.options, self.options.reference_log
        self._left_out = LeftOut(engine, self._warn)
        if other is not None:
            other.check_alike(engine.settings)
            with other.reading():
                self._nowcasts.keep_reference(other.history)
        if not engine.settings.buckets.divided:
            options.refuse_without_buckets()
            if other is not None:
                with other.reading():
                    References(engine.records).replace(other.history.read())
            return
        settings = options.settings(dict(stored_state(engine.records).get("settings", {})))
        if settings.reference != ANOTHER_LOG:
            self._nowcasts.keep_reference(None)
        runner = AlertRunner(
            self._history,
            self._nowcasts,
            engine.records,
            settings,
            lambda: engine.clock.pending != MISSING,
            engine.cell_store.additions,
            options.on_alert,
            options.detectors,
        )
        if other is not None:
            with other.reading():
                runner.learn_from(other.history)
        runner.require_reference()
        self.runner, self._late_events = runner, LateEvents(runner, engine, self._warn)
        if options.alerts and options.detectors:
            engine.cell_writer.observer = runner.events.observe

    def inherit(self, source: Alerts) -> None:
        """Take the alert settings of the monitor that this is an empty copy of."""
        self._nowcasts.copy_reference(source._nowcasts)
        if source.runner is not None and self.runner is not None:
            self.runner.state.inherit(source.runner.state)
            self.options = AlertOptions(alerts=source.options.alerts)
            self.load()

    @property
    def _active(self) -> AlertRunner | None:
        return self.runner if self.options.alerts else None

    # What maintenance and the feed call.

    def take_late_events(self) -> None:
        """Note the events that came for judged buckets, and judge those again if it is time."""
        if self.runner is not None:
            self._late_events.collect()
            if self._active and self._late_events.are_due():
                self._late_events.judge()

    def judge_late_events(self) -> None:
        """Judge them now, with no wait to see whether more are coming."""
        if self._active:
            self._late_events.judge()

    def judge_closed_buckets(self) -> None:
        retains = bool(self._engine.settings.retain)
        if self._active and (self._engine.store.durable or retains or self.has_listener):
            self._late_events.collect()
            self._active.catch_up()
        elif self.runner is not None and retains:
            reference_period.keep_references(self.runner.state)

    def after_retention(self, freed_slices: list[tuple[str, str]]) -> None:
        """The slices, each a column and a value, are those whose last cell has been dropped."""
        if self.runner is not None:
            if freed_slices:
                self.runner.state.forget_slices(set(freed_slices))
            self._late_events.note_retention()

    def end_mutes(self) -> None:
        if self.runner is not None and self.runner.state.log.mutes.expire(self._engine.clock.now):
            self.runner.state.log.announce_unmuted()

    def warn_of_lost_events(self, time_ahead: int | None) -> None:
        if self._left_out is not None:
            self._left_out.collect()
        if time_ahead is not None:
            moment = format_time(time_ahead, self._engine.settings.timezone)
            self._warn(
                "stray time",
                f"an event or label is dated {moment}, which is ahead of this machine's clock. "
                "Check its sender's clock and time zone.",
            )

    def note_traffic(self, until: int) -> None:
        """Traffic is in up to `until`, so silence before it is an outage."""
        if self.runner is not None and self.runner.note_traffic(min(until, self._engine.clock.now)):
            self._engine.note_buckets_due()  # even if labels had moved the clock there already

    def merged(self, others: Iterable[Alerts]) -> None:
        if self.runner is not None:
            self._engine.expire()
            states = [other.runner.state for other in others if other.runner is not None]
            for state in states:
                self.runner.state.log.mutes.merge(state.log.mutes)
            self.runner.merged(states)

    def save(self) -> None:
        if self.runner is not None:
            self.runner.state.save()
        if self._left_out is not None:
            self._left_out.save()

    # The user's callback.

    @property
    def has_listener(self) -> bool:
        return self.options.on_alert is not None

    @property
    def owes_calls(self) -> bool:
        return self.runner is not None and self.runner.state.log.owes_calls

    def deliver(self) -> None:
        if self.runner is not None:
            self.runner.state.log.deliver()

    # What readers and the monitor's verbs call.

    def judge_due_buckets(self) -> None:
        if self._active:
            self._active.catch_up()

    def judge_until(self, goal: int, stops: Callable[[], bool]) -> bool:
        """Judge due buckets until `stops` says so. True if it did, with some before `goal` left."""
        runner, has_stopped = self._active, False

        def is_time() -> bool:
            nonlocal has_stopped
            has_stopped = (
                runner is not None and stops() and runner.state.schedule.judged_until() < goal
            )
            return has_stopped

        if runner is not None:
            runner.catch_up(stops=is_time)
        return has_stopped

    def listed(self, *, quick: bool = False) -> list[dict[str, Any]]:
        return self._late_events.view(quick=quick).alerts() if self._active else []

    def changes(self, after: int) -> list[tuple[int, str, dict[str, Any]]]:
        self.judge_due_buckets()
        return self._active.state.log.changes(after) if self._active else []

    def verdict(self, *, quick: bool = False) -> Verdict:
        caveats = self._left_out.caveats() if self._left_out else []
        if not self._active:
            return self._with_nowcasts(qualified(verdict_when_off(), caveats) | {"mutes": []})
        view = self._late_events.view(quick=quick)
        verdict = view.verdict()
        if self._nowcasts.has_no_labels and verdict["state"] == "too_little_data":
            verdict["message"] = WITHOUT_LABELS
        if verdict["state"] == "healthy":
            caveats += silence_caveats(self._nowcasts.history)
        caveats += self._late_events.caveats(view) + self._stray_caveats()
        mutes, settings = self._active.state.log.mutes, self._engine.settings
        verdict = with_mutes(qualified(verdict, caveats), mutes.in_words(settings))
        return self._with_nowcasts(verdict | {"mutes": [mute.show(settings) for mute in mutes]})

    def _with_nowcasts(self, verdict: Verdict) -> Verdict:
        found = newest_nowcasts(self._nowcasts)
        return with_nowcasts(verdict, found, self._engine.settings)

    def references(self) -> References:
        """What distances are measured from. Finding it judges and stores nothing."""
        if self.runner is None:
            return References(self._engine.records) or NoReferences(self._engine.records)
        return reference_period.references(self.runner.state)

    def explanations(self) -> Explanations:
        if self.runner is None:
            raise ValueError("explain compares spans of buckets. Give every, as '1d'.")
        runner = self._late_events.view(quick=False) if self._active else self.runner
        if self._active:
            runner.catch_up()
        return runner.explanations()

    def matching(self, wanted: Mapping[str, str | None]) -> set[str]:
        """The sources of the open alerts with that metric, model, by and slice; None is any."""
        return self._active.matching(wanted) if self._active else set()

    def accept(self, sources: set[str]) -> list[dict[str, Any]]:
        return self._active.accept(sources) if self._active else []

    def require_on(self) -> AlertRunner:
        if self._active is None:
            remedy = "Leave out alerts=False." if self.runner else "They need `every`, as '1h'."
            raise ValueError(f"this monitor's alerts are off. {remedy}")
        return self._active

    def learn_span(self, since: object, until: object) -> LearntSpan:
        runner, position = self.require_on(), self._engine.settings.buckets.position
        if since is None or until is None:
            raise ValueError("a reference has two ends. Give both since and until.")
        runner.catch_up()
        return new_reference.learn_span(runner.state, position(since), position(until))

    def set_reference(self, learnt_span: LearntSpan) -> list[dict[str, Any]]:
        runner = self.require_on()
        return new_reference.set_reference(runner.state, runner.early, learnt_span)

    def read_mute(self, until: object, scope: Scope, note: str | None) -> Mute:
        runner, settings = self.require_on(), self._engine.settings
        mute = read_mute(until, scope, note, settings, self._engine.clock.now)
        rules = rules_for(Context(settings, runner.state.settings, self._engine.layout))
        check_names(scope, [*(rule.name for rule in rules), DETECTORS_METRIC], settings)
        runner.state.log.mutes.check_room(mute)
        return mute

    def mute(self, mute: Mute) -> dict[str, Any]:
        """What was due before the mute is announced first."""
        self.judge_late_events()
        self.judge_due_buckets()
        self.require_on().state.log.mutes.add(mute)
        return mute.show(self._engine.settings)

    def unmute(self, scope: Scope) -> list[dict[str, Any]]:
        if self.runner is None:
            return []
        self.judge_late_events()
        self.judge_due_buckets()
        ended = self.runner.state.log.mutes.remove(scope)
        self.runner.state.log.announce_unmuted()
        return [mute.show(self._engine.settings) for mute in ended]

    def _stray_caveats(self) -> list[Caveat]:
        buckets = self._engine.cell_store.buckets()
        strays = buckets[len(self._engine.stray_times.without_end(buckets)) :]
        if not strays:
            return []
        sentence = (
            f"Events dated {self._engine.settings.buckets.in_words(strays[-1].start)} are ahead of "
            "the rest: if that time is wrong, check their sender's clock and time zone."
        )
        return [Caveat(sentence, blinding=False)]

    def _warn(self, kind: str, text: str) -> None:
        """At most once an hour for each kind, over restarts too."""
        records, key, now = self._engine.records, f"warned of {kind}", time.time()
        if abs(now - records.get("watch", key, 0.0)) >= _SECONDS_BETWEEN_WARNINGS:
            records.put("watch", key, now)
            (self.log_warning or self._engine.warnings.append)(text)
