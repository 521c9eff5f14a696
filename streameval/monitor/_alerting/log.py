"""The alerts, each change to them, and which changes the user's callback has yet to hear."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any

from streameval.alerts._alarm import Change
from streameval.monitor._alerting.mutes import Mutes
from streameval.monitor._core.buckets import Buckets
from streameval.monitor._storage.records import Records

_ALERTS = "alerts"
_CHANGES = "alert_changes"
_OUTBOX = "alert_outbox"
_WITHHELD = "alert_withheld"
_NUMBERS = "watch", "numbers"  # of the next alert and the next change
_FORMAT_1_WARNINGS = ("score_drift", "flag_rate", "volume", "label_rate")
_SECONDS_TO_RETRY = 10.0
EARLY = "nowcast"  # the rule of an alert that rests on an estimate
RESOLVED_KEPT = 1_000
CHANGES_KEPT = 10_000

OnAlert = Callable[[dict[str, Any]], object]


@dataclass
class Alert:
    source: str  # the key of what raised it
    model: str | None
    by: str | None
    slice: str | None
    metric: str
    rule: str
    judges_quality: bool
    opened: int
    since: int
    baseline: float
    value: float
    message: str
    label: Any = None
    slices: list[str] = field(default_factory=list)
    escalated: int | None = None
    resolved: int | None = None
    accepted: bool = False
    from_events: bool = False  # so it cannot be recomputed from the buckets
    id: int = 0
    features: list[str] = field(default_factory=list)  # those blamed, the likeliest first
    finding: dict[str, Any] | None = None  # the first of `explain`, when it was last told
    reason: str = ""  # what the features say of it; this follows the message
    until: int | None = None  # the end of the span that `value` covers, if not when it was told
    current: float | None = None  # the level now, if that is not `value`
    began_early: bool = False  # so `opened` is the end of a bucket that was not final


class AlertLog:
    def __init__(self, records: Records, grid: Buckets) -> None:
        self._records = records
        self._grid = grid
        self._alerts = {int(key): Alert(**saved) for key, saved in records.items(_ALERTS)}
        self.open = {one.source: one for one in self._alerts.values() if one.resolved is None}
        self._next_id, self._next_change = records.get(*_NUMBERS, [1, 1])
        self._former: list[Alert] = []  # while recomputing, the alerts as they were before,
        self._replayed: list[tuple[Change, Alert]] | None = None  # and each change made since
        self._undelivered = [(key, _completed(shown)) for key, shown in records.items(_OUTBOX)]
        self.mutes = Mutes(records)
        # By a muted alert's id: the first change kept back, and whether on_alert is owed it.
        self._withheld = {int(key): saved for key, saved in records.items(_WITHHELD)}
        self._revised: set[int] | None = None  # their ids, while `revising`
        self._retry_at = 0.0
        self.on_alert: OnAlert | None = None
        self.annotate: Callable[[Alert], None] | None = None  # adds what the features say

    def all(self) -> list[Alert]:
        return sorted(self._alerts.values(), key=lambda one: (one.opened, one.id))

    def shown(self) -> list[dict[str, Any]]:
        return [self.show(alert) for alert in self.all()]

    def show(self, alert: Alert) -> dict[str, Any]:
        times = {
            name: None if (at := getattr(alert, name)) is None else self._grid.show(at)
            for name in ("opened", "since", "escalated", "resolved")
        }
        return {
            "id": alert.id,
            "model": alert.model,
            "by": alert.by,
            "slice": alert.slice,
            "metric": alert.metric,
            "class": alert.label,
            "rule": alert.rule,
            **times,
            "accepted": alert.accepted,
            "baseline": alert.baseline,
            "value": alert.value,
            "slices": list(alert.slices),
            "message": f"{alert.message} {alert.reason}" if alert.reason else alert.message,
            "severity": _severity(alert.judges_quality, alert.by, alert.rule),
            "muted": alert.resolved is None and self.mutes.cover(alert),
            "features": list(alert.features),
            "finding": alert.finding and dict(alert.finding),
            "until": self._grid.show(alert.until or alert.escalated or alert.opened),
            "current": alert.value if alert.current is None else alert.current,
        }

    def raise_or_escalate(self, alert: Alert) -> None:
        """`alert` tells how things stand at its `opened`."""
        if self.annotate is not None and not alert.id:  # one with an id has been told before
            self.annotate(alert)
        if earlier := self.open.get(alert.source):
            alert = replace(alert, id=earlier.id, began_early=earlier.began_early)
            alert.opened, alert.escalated = earlier.opened, max(alert.opened, earlier.opened)
        elif self._replayed is not None:
            alert.id = -1 - len(self._replayed)  # until it is known which alert this was before
        else:
            alert.id = self._new_id()
        self.open[alert.source] = alert
        self._note("escalated" if earlier else "opened", alert)

    def revise(self, alert: Alert) -> None:
        """Bring the open alert of its source up to date. That is no news, so nobody is told."""
        kept = self.open[alert.source]
        for name in ("baseline", "value", "until", "current", "slices", "message"):
            setattr(kept, name, getattr(alert, name))
        if self._replayed is not None:
            return
        if self._revised is None:
            self.keep(kept)
        else:
            self._revised.add(kept.id)

    @contextmanager
    def revising(self) -> Iterator[None]:
        """While many buckets are judged, store each alert's revisions only once, at the end."""
        revised: set[int] = set()
        self._revised = revised
        try:
            yield
        finally:
            self._revised = None
            for number in revised:
                self.keep(self._alerts[number])

    def resolve(self, source: str, at: int, accepted: bool = False) -> Alert:
        alert = self.open.pop(source)
        alert.resolved, alert.accepted = (
            max(at, alert.opened) if alert.began_early else at,
            accepted,
        )
        self._note("resolved", alert)
        return alert

    def was_accepted(self, source: str, since: int) -> bool:
        return any(
            alert.accepted and alert.source == source and (alert.resolved or 0) >= since
            for alert in self._alerts.values()
        )

    def last_accepted(self, source: str) -> Alert | None:
        found = [one for one in self._alerts.values() if one.accepted and one.source == source]
        return max(found, key=lambda one: one.resolved or 0, default=None)

    def begin_recomputing(self, is_redone: Callable[[Alert], bool], then_open: list[Alert]) -> None:
        """Go back to a time when only `then_open` were open. Nothing is announced until the end."""
        reopened = {(alert.source, alert.opened) for alert in then_open}
        for alert in list(self._alerts.values()):
            if not alert.from_events and (
                is_redone(alert) or (alert.source, alert.opened) in reopened
            ):
                self._former.append(self._alerts.pop(alert.id))
                self._records.delete(_ALERTS, _key(alert.id))
                if alert.resolved is None:
                    del self.open[alert.source]
        self._replayed = []
        for alert in then_open:
            self.raise_or_escalate(alert)

    def end_recomputing(self, at: int) -> None:
        """Alerts that came out again keep their ids, and only what is new in them is announced.

        Whoever heard of an alert that did not come out again hears that it is over.
        """
        former, replayed = self._former, self._replayed or []
        self._former, self._replayed = [], None
        fresh = {one.id: self._alerts.pop(one.id) for change, one in replayed if change == "opened"}
        before = _same_alerts(list(fresh.values()), former)
        kept = {alert.id for alert in before.values()}
        for alert in former:
            if alert.id not in kept and alert.resolved is None:
                self._announce("resolved", replace(alert, resolved=max(at, alert.opened)))
        for number, alert in fresh.items():
            alert.id = before[number].id if number in before else self._new_id()
            self.keep(alert)
        for change, then in replayed:
            now, heard = fresh[then.id], before.get(then.id)
            if heard is None or _is_news(change, then, heard):
                self._announce(change, replace(then, id=now.id))
            elif change == "opened" and heard.resolved is not None and now.resolved is None:
                self._announce(change, now)

    def trim(self, before: int) -> None:
        """Forget the oldest changes, and the oldest alerts that were resolved before a time."""
        surplus = len(self._alerts) - len(self.open) - RESOLVED_KEPT
        if surplus > 0:
            old = [a.id for a in self._alerts.values() if a.resolved and a.resolved < before]
            for number in sorted(old)[:surplus]:
                del self._alerts[number]
                self._records.delete(_ALERTS, _key(number))
        if self._next_change > CHANGES_KEPT:
            self._records.clear(_CHANGES, before=_key(self._next_change - CHANGES_KEPT))

    def changes(self, after: int) -> list[tuple[int, str, dict[str, Any]]]:
        found = self._records.items(_CHANGES, _key(after))
        return [(int(key), change, _completed(alert)) for key, (change, alert) in found]

    @property
    def changes_made(self) -> int:
        return int(self._next_change - 1)

    @property
    def owes_calls(self) -> bool:
        return (
            bool(self._undelivered) and self.on_alert is not None and monotonic() > self._retry_at
        )

    def deliver(self) -> None:
        """A call that fails is tried again later, and those after it wait their turn."""
        while self._undelivered and self.on_alert is not None:
            key, alert = self._undelivered[0]
            try:
                self.on_alert(dict(alert))
            except Exception as error:
                self._retry_at = monotonic() + _SECONDS_TO_RETRY
                failure = f"on_alert failed ({error!r}) and will be called again for"
                warnings.warn(f"{failure}: {alert['message']!r}", stacklevel=1)
                return
            self._undelivered.pop(0)
            self._records.delete(_OUTBOX, key)

    def announce_unmuted(self) -> None:
        """A mute has ended: tell what it kept back of the alerts that are still open."""
        for alert in sorted(self.open.values(), key=lambda one: one.id):
            if alert.id in self._withheld and not self.mutes.cover(alert):
                self._send(alert, *self._take_withheld(alert))

    def _new_id(self) -> int:
        self._next_id += 1
        return int(self._next_id - 1)

    def keep(self, alert: Alert) -> None:
        """Store an alert as it now is, and tell nobody."""
        self._alerts[alert.id] = alert
        self._records.put(_ALERTS, _key(alert.id), vars(alert))

    def _note(self, change: Change, alert: Alert) -> None:
        if self._replayed is None:
            self.keep(alert)
            self._announce(change, alert)
        else:
            self._alerts[alert.id] = alert
            self._replayed.append((change, replace(alert)))

    def _announce(self, change: Change, alert: Alert) -> None:
        """Whoever heard that an alert opened hears it resolve. A mute keeps all else back."""
        at = max(t for t in (alert.opened, alert.escalated, alert.resolved) if t is not None)
        muted = self.mutes.cover(alert, at)
        first, owed = self._take_withheld(alert) if alert.id in self._withheld else (None, False)
        owed = owed or self.on_alert is not None
        if change != "resolved" and muted:
            self._withheld[alert.id] = [first or change, owed]
            self._records.put(_WITHHELD, _key(alert.id), self._withheld[alert.id])
        elif change != "resolved":
            self._send(alert, first or change, owed)
        elif first != "opened":
            self._send(alert, change, owed)
        elif not muted:  # one batch held both the mute's end and, later, the alert's
            self._send(replace(alert, resolved=None, accepted=False), "opened", owed)
            self._send(alert, change, owed)
        self._records.put(*_NUMBERS, [self._next_id, self._next_change])

    def _take_withheld(self, alert: Alert) -> tuple[Change, bool]:
        self._records.delete(_WITHHELD, _key(alert.id))
        change, owed = self._withheld.pop(alert.id)
        return change, owed

    def _send(self, alert: Alert, change: Change, owed: bool) -> None:
        key, shown = _key(self._next_change), self.show(alert) | {"muted": False}
        self._next_change += 1
        self._records.put(_CHANGES, key, [change, shown])
        self._records.put(*_NUMBERS, [self._next_id, self._next_change])
        if owed or self.on_alert is not None:
            self._records.put(_OUTBOX, key, shown)
            self._undelivered.append((key, shown))


def _severity(judges_quality: bool, by: str | None, rule: str) -> str:
    return "critical" if rule == "limit" or (judges_quality and by is None) else "warning"


def _completed(shown: dict[str, Any]) -> dict[str, Any]:
    """A stored change, with the keys that format 1 lacked."""
    severity = _severity(shown["metric"] not in _FORMAT_1_WARNINGS, shown["by"], shown["rule"])
    added = {"severity": severity, "muted": False, "features": [], "finding": None}
    added |= {"until": shown["escalated"] or shown["opened"], "current": shown["value"]}
    return shown | {key: value for key, value in added.items() if key not in shown}


def _same_alerts(fresh: list[Alert], former: list[Alert]) -> dict[int, Alert]:
    """By a fresh alert's id, the former one of its source that opened with it or overlaps it."""
    unpaired: dict[str, list[Alert]] = defaultdict(list)
    for alert in former:
        unpaired[alert.source].append(alert)
    pairs: dict[int, Alert] = {}
    for is_same in (_open_together, _overlap):
        for alert in fresh:
            others = unpaired[alert.source]
            if alert.id not in pairs and (same := [one for one in others if is_same(alert, one)]):
                pairs[alert.id] = same[0]
                others.remove(same[0])
    return pairs


def _open_together(one: Alert, other: Alert) -> bool:
    return one.opened == other.opened


def _overlap(one: Alert, other: Alert) -> bool:
    ends = [alert.resolved for alert in (one, other) if alert.resolved is not None]
    return all(max(one.since, other.since) <= end for end in ends)


def _is_news(change: Change, alert: Alert, heard: Alert) -> bool:
    """Whether a change tells something to a listener who last knew the alert as `heard`."""
    if change == "opened" or heard.resolved is not None:
        return False
    if heard.rule == EARLY and alert.rule != EARLY:
        return True
    return change == "resolved" or (alert.escalated or 0) > (heard.escalated or heard.opened)


def _key(number: int) -> str:
    return f"{number:012d}"
