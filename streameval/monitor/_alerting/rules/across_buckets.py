"""The AUC of buckets taken together, for labels that come in clusters.

Where most of a bucket's labels are alike, its own AUC says little: nearly every pair of a positive
and a negative lies across two buckets. So each bucket's scores are ranked against the other class
in the reference. The mean of that over some buckets is, to first order, their AUC together.
"""

from typing import Any

import numpy as np

from streameval.alerts._alarm import Alarm, Side
from streameval.alerts._finding import Finding, moved
from streameval.monitor._alerting.rules.metrics import MetricChange
from streameval.monitor._alerting.rules.rule import Rule
from streameval.monitor._alerting.sample import Sample

_FEWEST_EVENTS = 15
_MOST_KNOTS = 100
_LEAST_VARIANCE = 0.01
_CLUSTERED = 0.15  # the correlation between two labels of one bucket


class AcrossBuckets(Rule):
    """A second view of `auc`, which raises the same alert."""

    needs_channels = True

    def __init__(self, auc: MetricChange) -> None:
        self.name, self.auc = auc.name, auc

    def weight(self, sample: Sample) -> float:
        return sample.n if sample.n >= _FEWEST_EVENTS else 0.0

    def channels(self, reference: Sample) -> dict[str, Any]:
        """At some scores, what one negative and one positive there add to the reference's AUC."""
        bins, auc = reference.accumulator.bins(), self.auc.value(reference)
        both, share = bins.negative + bins.positive, bins.positive.sum()
        share /= both.sum()
        negative = (1 - _midranks(bins.positive) - auc) / (1 - share)
        positive = (_midranks(bins.negative) - auc) / share
        variance = (bins.negative @ negative**2 + bins.positive @ positive**2) / both.sum()
        marks = np.linspace(0, 1, _MOST_KNOTS)
        knots = np.unique(_midranks(both).searchsorted(marks).clip(max=len(both) - 1))
        return {
            "auc": auc,
            "variance": max(float(variance), _LEAST_VARIANCE),
            "scores": _scores(bins)[knots].tolist(),
            "effects": [negative[knots].tolist(), positive[knots].tolist()],
        }

    def effects(self, sample: Sample, channels: Any) -> tuple[float, float]:
        """What its negatives, and its positives, add to the reference's AUC."""
        bins = sample.accumulator.bins()
        scores = _scores(bins)
        negative, positive = (np.interp(scores, channels["scores"], x) for x in channels["effects"])
        total = bins.negative.sum() + bins.positive.sum()
        return float(bins.negative @ negative / total), float(bins.positive @ positive / total)

    def values(self, sample: Sample, weight: float, channels: Any) -> list[float]:
        return [channels["auc"] + sum(self.effects(sample, channels))]

    def calibrate(self, reference: Sample, channels: Any) -> tuple[list[float], list[Side]]:
        return [channels["variance"]], [Side(0, -1, self.auc.smallest_fall(channels["auc"]))]

    def finding(self, alarm: Alarm, side: Side, channels: Any) -> Finding:
        usual, now = alarm.expected[0], alarm.expected[0] + alarm.excess[0]
        return Finding(alarm.since, usual, now, moved(usual, now))


def are_clustered(steps: list[Sample]) -> bool:
    """Whether the share of positives varies between steps much more than sampling explains."""
    sizes, hits = np.array([(step.n, step.hits) for step in steps], float).T
    share = hits.sum() / sizes.sum()
    between = sizes @ (hits / sizes - share) ** 2 - (len(steps) - 1) * share * (1 - share)
    return bool(between > _CLUSTERED * sizes.sum() * share * (1 - share))


def _midranks(counts: Any) -> Any:
    return (counts.cumsum() - counts / 2) / counts.sum()


def _scores(bins: Any) -> Any:
    return bins.thresholds.clip(-1e300, 1e300)
