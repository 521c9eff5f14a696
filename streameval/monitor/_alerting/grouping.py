"""Turns what the trackers find into alerts, one for each cause."""

from streameval.alerts._detector import Detector
from streameval.alerts._finding import Finding
from streameval.monitor._alerting import blame
from streameval.monitor._alerting.log import Alert, AlertLog
from streameval.monitor._alerting.rules.rule import Rule
from streameval.monitor._alerting.tracker import Alarmed, ChangeTracker, Tracker
from streameval.monitor._alerting.trackers import Trackers
from streameval.monitor._alerting.wording import Wording
from streameval.monitor._storage.catalog import Series


class Grouping:
    def __init__(self, trackers: Trackers, log: AlertLog, wording: Wording) -> None:
        self._trackers = trackers
        self._log = log
        self._wording = wording

    def report(self, alarmed: Alarmed, at: int) -> None:
        """An alarm that another explains stays silent, and is reconsidered at each bucket."""
        for tracker, change in sorted(alarmed, key=_all_traffic_first):
            finding, alert = tracker.finding, self._log.open.get(tracker.source)
            if alert is not None and (finding is None or change == "opened"):
                self._resolve(tracker, alert, at)
                alert = None
            if finding is None:
                continue
            if change if alert else not self._explained(tracker):
                self._log.raise_or_escalate(self._alert(tracker, finding, at))
            elif alert is not None:
                self._log.revise(self._alert(tracker, finding, at))

    def _resolve(self, tracker: Tracker, alert: Alert, at: int) -> None:
        if tracker.is_retired:
            alert.message += f" Resolved because {alert.model} no longer has traffic."
        elif tracker.ended is not None:
            ended = self._alert(tracker, tracker.ended, at, is_over=True)
            self._log.revise(ended)
        self._log.resolve(alert.source, at)
        self._dismiss_explained(tracker)

    def accept(self, tracker: Tracker, at: int, progress: int) -> list[Alert]:
        """Make an alarm's level normal. What holds for all traffic holds for its slices too."""
        detector = _detector(tracker)
        if detector is None or detector.alarm is None:
            return []
        since, rule = detector.level_start(detector.alarm), tracker.rule
        affected = [tracker]
        if tracker.series.by is None:
            affected += [part for part, _ in self._parts(rule, tracker.series.model)]
        resolved = []
        for one in affected:
            if rule.relearns:
                self._trackers.start_over(one, progress)
            elif isinstance(one, ChangeTracker):
                one.accept(since)
                self._trackers.touch(one)
            if one.source in self._log.open:
                resolved.append(self._log.resolve(one.source, at, accepted=True))
        return resolved

    def _dismiss_explained(self, ended: Tracker) -> None:
        """Silent alarms end with their cause, or the slowest to recover would open in its wake."""
        if ended.series.by is not None:
            return
        for rule, trackers in self._trackers.of.items():
            if rule is ended.rule or ended.rule.key in rule.explained_by:
                for series, tracker in trackers.items():
                    silent = tracker.finding and tracker.source not in self._log.open
                    if silent and tracker is not ended and series.model == ended.series.model:
                        tracker.dismiss()
                        self._trackers.touch(tracker)

    def _explained(self, tracker: Tracker) -> bool:
        rule, series = tracker.rule, tracker.series
        overall = Series(series.model, None, None)
        for other in self._trackers.rules if rule.explained_by else ():
            cause = self._trackers.of[other].get(overall)
            if cause and other.key in rule.explained_by and cause.source in self._log.open:
                return True
        whole = self._trackers.of[rule].get(overall)
        if series.by is None or whole is None or whole.finding is None:
            return False
        detectors = _detector(tracker), _detector(whole)
        if detectors[0] is None or detectors[1] is None:
            return True
        return not blame.stands_out(detectors[0], detectors[1])

    def _blamed(self, tracker: Tracker, is_over: bool) -> list[str]:
        """While a series recovers there is nothing new to blame, so its alert's slices stay."""
        whole, alert = _detector(tracker), self._log.open.get(tracker.source)
        if tracker.series.by is not None or whole is None:
            return []
        if alert is not None and (is_over or whole.alarm is None or whole.alarm.recovery):
            return alert.slices
        parts = self._parts(tracker.rule, tracker.series.model)
        return blame.culprits(whole, [(part.series, detector) for part, detector in parts])

    def _alert(self, tracker: Tracker, finding: Finding, at: int, is_over: bool = False) -> Alert:
        rule, (model, by, slice) = tracker.rule, tracker.series
        slices = self._blamed(tracker, is_over)
        subject = self._wording.subject(
            rule.title or rule.name, model or None, by, slice, finding.label
        )
        return Alert(
            source=tracker.source,
            model=model or None,
            by=by,
            slice=slice,
            metric=rule.name,
            rule=rule.kind,
            judges_quality=rule.judges_quality,
            opened=at,
            since=finding.since,
            baseline=finding.baseline,
            value=finding.value,
            until=finding.until,
            current=finding.current,
            message=self._wording.message(subject, finding, slices, at if is_over else None),
            label=finding.label,
            slices=slices,
            features=list(rule.blames),
        )

    def _parts(self, rule: Rule, model: str) -> list[tuple[Tracker, Detector]]:
        return [
            (tracker, detector)
            for series, tracker in sorted(self._trackers.of[rule].items(), key=_by_name)
            if series.by and series.model == model and (detector := _detector(tracker))
        ]


def _detector(tracker: Tracker) -> Detector | None:
    """Its detector, once that is judging."""
    return tracker.judging if isinstance(tracker, ChangeTracker) else None


def _all_traffic_first(alarmed: tuple[Tracker, object]) -> tuple[str, ...]:
    return _by_name((alarmed[0].series, None))


def _by_name(item: tuple[Series, object]) -> tuple[str, ...]:
    model, by, slice = item[0]
    return by or "", slice or "", model
