"""Alerts and the verdict, in plain words."""

from collections.abc import Sequence
from typing import Any

from streameval._time import DAY, MINUTE, to_datetime
from streameval.alerts._finding import Finding
from streameval.monitor._settings import Settings
from streameval.monitor._watch.log import Alert

_MOST_NAMED = 3
_UNNAMED = ("score", "prediction")


class Wording:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def when(self, position: int) -> str:
        every = self._settings.every
        if every is None:
            return f"event {position:,}"
        moment = to_datetime(position, self._settings.timezone)
        if every % DAY == 0:
            return f"{moment:%Y-%m-%d}"
        return f"{moment:%Y-%m-%d %H:%M %Z}" if every >= MINUTE else f"{moment:%Y-%m-%d %X %Z}"

    def subject(
        self, title: str, model: str | None, by: str | None, slice: str | None, label: Any = None
    ) -> str:
        parts = [title]
        if label is not None:
            parts.append(f"of class {label}")
        if model is not None and (len(self._settings.models or ()) > 1 or model not in _UNNAMED):
            parts.append(f"of {model}")
        if by is not None:
            parts.append(f"for {by}={slice}")
        return " ".join(parts)

    def message(self, subject: str, finding: Finding, slices: Sequence[str]) -> str:
        where = f", mostly in {_listed(slices)}" if slices else ""
        return f"{subject} {finding.words} since {self.when(finding.since)}{where}."

    def verdict(
        self, alerts: list[Alert], blind: list[tuple[str, str]], others: int, judged: int | None
    ) -> tuple[str, str]:
        """The state and its message.

        `blind` has a subject and a reason for each metric that cannot be judged on all traffic,
        `others` counts the slices' metrics that cannot, and `judged` is where judging has got to.
        """
        if worse := [alert for alert in alerts if alert.judges_quality]:
            what = _listed([self.subject(a.metric, a.model, None, None) for a in worse])
            slices = [name for a in worse for name in ([f"{a.by}={a.slice}"] if a.by else a.slices)]
            overall = [alert for alert in worse if alert.by is None]
            where = ""
            if slices and all(alert.slices for alert in overall):
                where = f", {'mostly' if overall else 'only'} in {_listed(slices)}"
            since = self.when(min(alert.since for alert in worse))
            return "degraded", f"Degraded since {since}: {what}{where}. {_open(alerts)}"
        names, reasons = [name for name, _ in blind], [reason for _, reason in blind]
        unknown = ""
        if judged is None:
            unknown = "Too little data to judge: no bucket is final yet."
        elif blind:
            unknown = f"Too little data to judge {_listed(names)}: {reasons[0]}."
        if alerts:
            since = self.when(min(alert.since for alert in alerts))
            changed = _listed([alert.metric for alert in alerts])
            quality = unknown or "No metric is in alert."
            return "warning", f"Warning since {since}: {changed}. {quality} {_open(alerts)}"
        if judged is None or blind:
            return "too_little_data", unknown
        rest = f" Too little data to judge {others:,} of the slices' metrics." if others else ""
        return "healthy", f"Healthy up to {self.when(judged)}: no alert is open.{rest}"


def _open(alerts: list[Alert]) -> str:
    return "1 alert is open." if len(alerts) == 1 else f"{len(alerts):,} alerts are open."


def _listed(names: Sequence[str]) -> str:
    shown = list(dict.fromkeys(names))
    if len(shown) > _MOST_NAMED + 1:
        shown[_MOST_NAMED:] = [f"{len(shown) - _MOST_NAMED:,} more"]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"
