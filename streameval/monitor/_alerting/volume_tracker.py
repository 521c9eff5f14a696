"""The count of predictions, when traffic moves between models or to a new slice."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from streameval.alerts._alarm import Alarm, Change
from streameval.alerts._finding import Finding, moved
from streameval.monitor._alerting.rules.traffic import Volume
from streameval.monitor._alerting.sample import Sample
from streameval.monitor._alerting.tracker import ChangeTracker
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._storage.catalog import Series

_NEW_MIX = 0.1  # by which the total, as a multiple of the busiest model's count, must change
_BUCKETS_TO_DECIDE = 8
# The busiest model falls short below this share of the usual count; lower where counts are equal.
_SHORT, _SHORT_IF_EQUAL = 0.85, 0.7
# Below these shares of the busiest model's count, the next model's is unequal; is far less.
_UNEQUAL, _FAR_LESS = 0.9, 0.6
_CLEAR_LEAD = 0.5  # in standard deviations of a random, even split
_NEW_SHARE = 0.04  # of the usual traffic, by which a new slice must pass its highest share so far


class Counts(NamedTuple):
    """A slice's predictions in a bucket."""

    busiest: int  # of the model with the most
    total: int  # of all models
    models: dict[str, int]  # each one's, on all traffic


@dataclass
class Opening:
    """A series' first buckets, for as long as its models have about equal counts.

    They may score the same events, or split them evenly.
    """

    buckets: int = 0
    busiest: int = 0  # summed over those
    total: int = 0
    leaders: list[str] = field(default_factory=list)  # the models that have been clearly ahead

    def is_split(self, counts: Counts, usual: float) -> bool | None:
        """Take a bucket, in which the busiest model usually has `usual`. None if it cannot tell."""
        (most, leader), (second, _), *_ = sorted(
            [(0, ""), *((count, model) for model, count in counts.models.items())], reverse=True
        )
        if not self.buckets and second < _UNEQUAL * most:
            return second > 0
        if second < _FAR_LESS * most:  # a split if the busiest gained what the others lost
            busiest = counts.busiest / usual if usual else 0.0
            total = busiest * (counts.total / counts.busiest) / (self.total / self.busiest)
            return busiest * _SHORT > 1 and busiest * total > 1
        if most - second > _CLEAR_LEAD * math.sqrt(most + second) and leader not in self.leaders:
            self.leaders.append(leader)
        self.buckets += 1
        self.busiest += counts.busiest
        self.total += counts.total
        return True if len(self.leaders) > 1 else None


class VolumeTracker(ChangeTracker):
    """Cells do not tell whether models score the same events or split them.

    So traffic is either the busiest model's count or the total. It is the total if, in the first
    buckets after the mix of models last changed, the busiest model fell short of the usual count.
    Models that are there from the start have no usual count to go by: see `Opening`.
    """

    rule: Volume

    def __init__(self, rule: Volume, series: Series, season: str, reference_end: int) -> None:
        super().__init__(rule, series, season, reference_end)
        self.count = 0  # in the last bucket
        self.usual = 0.0  # for that bucket; while learning, the count before it
        self.gives_way = False  # it was losing traffic when a late slice last took some over
        self.is_replaced = False  # and has lost so much that it is no longer watched
        self._highest_share = 0.0
        self._mix = 0.0  # the total over the busiest model's count, when that last changed
        self._shortfalls: list[float] = []  # the busiest model's, in the first buckets since
        self._was_split = False  # before that change
        self._opening: Opening | None = Opening()
        self._scale = 1.0  # events for each that the detector counts, if it began with one model's

    def read(self, counts: Counts, bucket: DueBucket) -> Sample:
        busiest, total, _ = counts
        self.usual = self.count
        if self.judging is not None:
            self.usual = self._scale * (self.judging.baseline.usual(0, bucket.hour) / 2) ** 2
        if busiest and self._opening is not None:
            self._read_opening(self._opening, counts)
        if busiest and self._is_new_mix(mix := total / busiest):
            self._mix, self._was_split, self._shortfalls = mix, self._is_split, []
        if total > busiest and len(self._shortfalls) < _BUCKETS_TO_DECIDE:
            short = _SHORT if total % busiest else _SHORT_IF_EQUAL
            shortfall = short * self.usual - busiest
            if self._was_split:  # it stays one unless the total is too much
                shortfall = max(shortfall, self.usual / _SHORT - total)
            self._shortfalls.append(shortfall)
        self.count = total if self._is_split else busiest
        return Sample(round(self.count / self._scale))

    @property
    def _is_split(self) -> bool:
        return sum(self._shortfalls) > 0

    def _read_opening(self, opening: Opening, counts: Counts) -> None:
        usual = opening.busiest / (opening.buckets or 1) if self.learning else self.usual
        is_split = opening.is_split(counts, usual)
        if is_split is not None:
            self._opening = None
        if is_split:
            self._scale = opening.total / opening.busiest if opening.buckets else 1.0
            self.usual *= self._scale
            self._mix, self._shortfalls = counts.total / counts.busiest, [1.0] * _BUCKETS_TO_DECIDE

    def _describe(self, alarm: Alarm, start: int) -> Finding:
        finding = super()._describe(alarm, start)
        usual, now = self._scale * finding.baseline, self._scale * finding.value
        return finding._replace(baseline=usual, value=now, words=moved(usual, now, self.rule.unit))

    def _is_new_mix(self, mix: float) -> bool:
        were_equal = self._mix.is_integer()  # so an even split that follows a shadow run is new
        return abs(mix - self._mix) > (0 if were_equal else _NEW_MIX * self._mix)

    def add(self, sample: Sample | None, bucket: DueBucket, risk: float) -> Change | None:
        return None if self.is_replaced else super().add(sample, bucket, risk)

    def why_unjudged(self) -> str | None:
        return None if self.is_replaced else super().why_unjudged()

    def takes_more(self, whole: "VolumeTracker") -> bool:
        """Whether this late slice has just reached a new share of traffic that has not grown."""
        share = min(self.count / (whole.usual or 1), 1.0)
        if share < self._highest_share + _NEW_SHARE:
            return False
        self._highest_share = share
        return -whole.shortfall < self.count / 2

    @property
    def shortfall(self) -> float:
        return self.usual - self.count

    def to_json(self) -> dict[str, Any]:
        models = [self.count, self._mix, self._shortfalls]
        slices = [self.gives_way, self.is_replaced, self._highest_share]
        split = [self._was_split, self._scale, self._opening and asdict(self._opening)]
        return super().to_json() | {"moves": [models, slices], "split": split}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        if "moves" in saved:  # format 1 has none
            models, slices = saved["moves"]
            self.count, self._mix, self._shortfalls = models
            self.gives_way, self.is_replaced, self._highest_share = slices
        self._was_split, self._scale, opening = saved.get("split", (False, 1.0, None))
        self._opening = opening and Opening(**opening)
