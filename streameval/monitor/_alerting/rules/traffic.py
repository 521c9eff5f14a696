"""Rules on counts alone: of predictions and of labels."""

import math
from typing import Any

from streameval.alerts._alarm import Alarm, Side
from streameval.alerts._finding import Finding, moved
from streameval.alerts._scale import SHARE
from streameval.monitor._alerting.rules.rule import Context, Rule
from streameval.monitor._alerting.sample import Sample
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._cells.cell import Cell

_FEWEST_FOR_A_SHARE = 30
_FEWEST_TO_MISS = 10


class _Relative(Rule):
    """Its smallest change is a share of the usual figure."""

    default_change = 1 / 3

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.change = self.default_change if self.min_change is None else self.min_change
        if self.change >= 1:
            raise ValueError(
                f"min_change for {self.name} is a share of the usual figure, so below 1; "
                f"it is {self.change!r}."
            )


class CountRule(_Relative):
    """A count, `Sample(n)`, that should not fall. Square roots steady its Poisson noise."""

    by_model = False
    sees_silence = True
    unit: str

    def weight(self, sample: Sample) -> float:
        return 1.0

    def values(self, sample: Sample, weight: float, channels: Any) -> list[float]:
        return [2 * math.sqrt(sample.n + 0.375)]

    def calibrate(self, reference: Sample, channels: Any) -> tuple[list[float], list[Side]]:
        return [1.0], [Side(0, -1, 0.0, 1 - math.sqrt(1 - self.change))]

    def finding(self, alarm: Alarm, side: Side, channels: Any) -> Finding:
        usual, now = (
            round(max(0.0, (max(x, 0.0) / 2) ** 2 - 0.375), 6)
            for x in (alarm.expected[0], alarm.expected[0] + alarm.excess[0])
        )
        return Finding(alarm.since, usual, now, moved(usual, now, self.unit))


class ShareRule(_Relative):
    """A share, `Sample(n, hits)`, that should neither rise nor fall."""

    signs: tuple[int, ...] = (1, -1)

    def weight(self, sample: Sample) -> float:
        return sample.n if sample.n >= _FEWEST_FOR_A_SHARE else 0.0

    def channels(self, reference: Sample) -> dict[str, bool]:
        return {"absent": not reference.hits}

    def values(self, sample: Sample, weight: float, channels: Any) -> list[float]:
        return [SHARE.forward(sample.hits / sample.n, sample.n)]

    def calibrate(self, reference: Sample, channels: Any) -> tuple[list[float], list[Side]]:
        usual = max(reference.hits, 1) / reference.n
        margin = SHARE.forward(usual) - SHARE.forward(usual * (1 - self.change))
        return [0.25], [Side(0, sign, margin) for sign in self.signs]

    def finding(self, alarm: Alarm, side: Side, channels: Any) -> Finding:
        usual, now = (
            round(SHARE.back(x, alarm.weight / alarm.steps), 9)
            for x in (alarm.expected[0], alarm.expected[0] + alarm.excess[0])
        )
        if channels and channels["absent"] and usual * alarm.weight / alarm.steps < 1:
            usual = 0.0  # the scale had drawn it in from the bound
        return Finding(alarm.since, usual, now, moved(usual, now, "%"), unit="%")


class Volume(CountRule):
    name, title, unit = "volume", "Traffic", "predictions a bucket"

    @classmethod
    def for_monitor(cls, context: Context) -> list[Rule]:
        return [cls(context)] if context.settings.buckets.by_time else []

    def begins(self, cell: Cell | None, bucket: DueBucket, age: int) -> bool:
        # The first bucket is seldom a whole one.
        return age > 0 and cell is not None and cell.n_predictions >= _FEWEST_TO_MISS

    def sample(self, cell: Cell | None, bucket: DueBucket) -> Sample:
        return Sample(0 if cell is None else cell.n_predictions)


class LabelArrivals(CountRule):
    """Sees labels stop at once, where `LabelShare` has to sit out the label wait."""

    name, title, unit = "label_rate", "The flow of labels", "a bucket"
    key = "label_arrivals"
    by_slice = False
    explained_by = ("volume", "label_rate")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._wait = context.settings.label_wait or 0

    @classmethod
    def for_monitor(cls, context: Context) -> list[Rule]:
        return [cls(context)] if context.settings.label_wait else []

    def begins(self, cell: Cell | None, bucket: DueBucket, age: int) -> bool:
        # At first labels trickle in, and that is no reference for their steady flow.
        flowing = cell is not None and 2 * bucket.labels_arrived >= cell.n_predictions
        return age > 0 and bucket.labels_arrived > 0 and (flowing or age >= self._wait)

    def sample(self, cell: Cell | None, bucket: DueBucket) -> Sample:
        return Sample(bucket.labels_arrived)


class LabelShare(ShareRule):
    name, title = "label_rate", "The labelled share"
    signs = (-1,)
    needs_final = True
    by_model = False
    explained_by = ("label_arrivals",)

    def sample(self, cell: Cell | None, bucket: DueBucket) -> Sample | None:
        return None if cell is None else Sample(cell.n_predictions, cell.n)


# A rule comes after those that it is explained by.
RULES = (Volume, LabelArrivals, LabelShare)
