"""Copies of the alert state at a few recent buckets, from which later ones can be judged again.

Judging starts up to 16 buckets back for events that are at most 8 buckets late, up to 256 back for
those at most 128 late, and otherwise from the first bucket. With `retain`, checkpoints are at most
a third of its first period apart.
"""

from dataclasses import asdict, dataclass
from typing import Any

from streameval._months import typical
from streameval.monitor._alerting.trackers import Trackers
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._core.settings import Settings
from streameval.monitor._storage.records import Records

_SPACE = "alert_checkpoints"
PINNED = 0  # the spacing of the one that set_reference leaves, which only the next one replaces
_NEAR, _FAR = 8, 128  # buckets between checkpoints. Of each spacing the last two are kept.


@dataclass
class Checkpoint:
    spacing: int
    until: int  # nothing from here on had been judged
    reads_from: int  # a replay needs the buckets from here on: earlier, if some were not final
    schedule: dict[str, Any]
    reference: list[int | None]
    open_alerts: list[dict[str, Any]]

    @property
    def space(self) -> str:
        """Where its trackers are."""
        return f"alert_checkpoint {self.spacing} {self.until}"


class Checkpoints:
    def __init__(self, records: Records, settings: Settings) -> None:
        self._records = records
        saved = [Checkpoint(**values) for _, values in records.items(_SPACE)]
        self._kept = sorted(saved, key=lambda one: one.until)
        self._retains = bool(settings.retain)
        self._spacings: list[int] = []
        if settings.buckets.by_time:  # buckets that count events take no late ones
            every, most = settings.buckets.typical, _FAR
            if settings.retain:  # a checkpoint is useless once the buckets after it are gone
                most = max(
                    1,
                    (typical(settings.retain[0].keep) - (settings.label_wait or 0)) // (3 * every),
                )
            self._spacings = sorted({every * min(size, most) for size in (_NEAR, _FAR)})

    @property
    def pinned(self) -> Checkpoint | None:
        return next((one for one in self._kept if one.spacing == PINNED), None)

    def pin(self, checkpoint: Checkpoint, trackers: Trackers) -> None:
        self._drop(list(self._kept))
        self.add(checkpoint, trackers)

    def usable(self, kept_since: int) -> list[Checkpoint]:
        """Those whose later buckets retention has not touched, oldest first."""
        return [one for one in self._kept if one.reads_from >= kept_since]

    def spacings_due(self, bucket: DueBucket, first: int, judged: int, goal: int) -> list[int]:
        """Those that want a checkpoint before this bucket, on the way from `judged` to `goal`."""
        return [
            spacing
            for spacing in self._spacings
            if bucket.start // spacing != (judged - 1) // spacing
            and goal - bucket.start <= 2 * spacing  # or it would be replaced at once
            and (self._retains or judged - first >= spacing)  # or starting afresh is as quick
        ]

    def add(self, checkpoint: Checkpoint, trackers: Trackers) -> None:
        alike = [one for one in self._kept if one.spacing == checkpoint.spacing]
        self._drop(alike[:-1] + [one for one in alike[-1:] if one.until == checkpoint.until])
        self._kept.append(checkpoint)
        self._records.put(_SPACE, checkpoint.space, asdict(checkpoint))
        self._records.put_many(checkpoint.space, ((one.source, one.to_json()) for one in trackers))

    def drop_after(self, checkpoint: Checkpoint | None) -> None:
        """Drop those that are later than one; with None, all but a pinned one."""
        later = [one for one in self._kept if not checkpoint or one.until > checkpoint.until]
        self._drop([one for one in later if one.spacing != PINNED])

    def forget(self, source: str) -> None:
        """Take out a tracker and its alert, so that no replay brings them back."""
        for one in self._kept:
            self._records.delete(one.space, source)
            others = [alert for alert in one.open_alerts if alert["source"] != source]
            if others != one.open_alerts:
                one.open_alerts = others
                self._records.put(_SPACE, one.space, asdict(one))

    def _drop(self, checkpoints: list[Checkpoint]) -> None:
        for one in checkpoints:
            self._kept.remove(one)
            self._records.clear(one.space)
            self._records.delete(_SPACE, one.space)
