"""The alerts, each change to them, and which changes the user's callback has yet to hear."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from time import monotonic
from typing import Any

from streameval.alerts._detector import Change
from streameval.monitor._grid import Grid
from streameval.monitor._records import Records

_ALERTS = "alerts"
_CHANGES = "alert_changes"
_OUTBOX = "alert_outbox"
_NUMBERS = "watch", "numbers"  # of the next alert and the next change
_SECONDS_TO_RETRY = 10.0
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


class AlertLog:
    def __init__(self, records: Records, grid: Grid) -> None:
        self._records = records
        self._grid = grid
        self._alerts = {int(key): Alert(**saved) for key, saved in records.items(_ALERTS)}
        self.open = {one.source: one for one in self._alerts.values() if one.resolved is None}
        self._next_id, self._next_change = records.get(*_NUMBERS, [1, 1])
        self._former: dict[tuple[str, int], Alert] = {}
        self._undelivered = records.items(_OUTBOX)
        self._retry_at = 0.0
        self.on_alert: OnAlert | None = None

    def shown(self) -> list[dict[str, Any]]:
        alerts = sorted(self._alerts.values(), key=lambda one: (one.opened, one.id))
        return [self.show(alert) for alert in alerts]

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
            "message": alert.message,
        }

    def raise_or_escalate(self, alert: Alert) -> None:
        """`alert` tells how things stand at its `opened`."""
        if earlier := self.open.get(alert.source):
            alert = replace(alert, id=earlier.id, opened=earlier.opened, escalated=alert.opened)
        elif former := self._former.get((alert.source, alert.opened)):
            alert.id = former.id
        else:
            alert.id = self._next_id
            self._next_id += 1
        self.open[alert.source] = alert
        self._note("escalated" if earlier else "opened", alert)

    def resolve(self, source: str, at: int, accepted: bool = False) -> Alert:
        alert = self.open.pop(source)
        alert.resolved, alert.accepted = at, accepted
        self._note("resolved", alert)
        return alert

    def begin_recomputing(self) -> None:
        """Alerts that come out the same again keep their ids, and are not announced twice."""
        for alert in [one for one in self._alerts.values() if not one.from_events]:
            self._former[alert.source, alert.opened] = self._alerts.pop(alert.id)
            self.open.pop(alert.source, None)
            self._records.delete(_ALERTS, _key(alert.id))

    def end_recomputing(self, at: int) -> None:
        """Whoever heard of an alert that did not come out again hears that it is over."""
        former, self._former = self._former, {}
        for alert in former.values():
            now = self._alerts.get(alert.id)
            if now is None and alert.resolved is None:
                self._announce("resolved", replace(alert, resolved=max(at, alert.opened)))
            elif now is not None and now.resolved is None and alert.resolved is not None:
                self._announce("opened", now)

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
        return [(int(key), change, alert) for key, (change, alert) in found]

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
                warnings.warn(f"{failure}: {alert['message']}", stacklevel=1)
                return
            self._undelivered.pop(0)
            self._records.delete(_OUTBOX, key)

    def _note(self, change: Change, alert: Alert) -> None:
        self._alerts[alert.id] = alert
        self._records.put(_ALERTS, _key(alert.id), asdict(alert))
        former = self._former.get((alert.source, alert.opened))
        heard = former is not None and (
            change == "opened"
            or former.resolved is not None
            or (change == "escalated" and (former.escalated or 0) >= (alert.escalated or 0))
        )
        if not heard:
            self._announce(change, alert)

    def _announce(self, change: Change, alert: Alert) -> None:
        key, shown = _key(self._next_change), self.show(alert)
        self._next_change += 1
        self._records.put(_CHANGES, key, [change, shown])
        self._records.put(*_NUMBERS, [self._next_id, self._next_change])
        if self.on_alert is not None:
            self._records.put(_OUTBOX, key, shown)
            self._undelivered.append((key, shown))


def _key(number: int) -> str:
    return f"{number:012d}"
