"""The rules on features: a break in any, and lasting drift in those declared steady."""

import math
from typing import Any

import numpy as np

from streameval.alerts._alarm import Alarm, Side
from streameval.alerts._finding import Finding, figure
from streameval.alerts._scale import SHARE
from streameval.features._counts import CATEGORY, KEY_BITS, NUMBER, kinds_of
from streameval.features._distribution import Distribution, Ranges
from streameval.monitor._alerting.rules.rule import Context, Rule
from streameval.monitor._alerting.sample import Sample
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._cells.cell import Cell
from streameval.monitor._cells.features import INPUTS, counts_of

_DEFAULT_PSI = 0.05
_FEWEST_EVENTS = 30


class FeatureBreaks(Rule):
    """It stands outside the budget, and takes no samples: its tracker is given whole buckets."""

    name, kind = "feature_break", "break"
    by_slice = by_model = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.features = context.settings.features
        self.by_time = context.settings.buckets.by_time
        if self.min_change is not None:
            raise ValueError(f"min_change does not apply to {self.name}. Mute the feature instead.")

    @classmethod
    def for_monitor(cls, context: Context) -> list[Rule]:
        return [cls(context)] if context.settings.features else []

    def begins(self, cell: Cell | None, bucket: DueBucket, age: int) -> bool:
        return False

    def sample(self, cell: Cell | None, bucket: DueBucket) -> Sample | None:
        return None


class FeatureDrift(Rule):
    """Watches the share of each of the reference's ranges.

    Numbers have two more channels: the mean and the spread of the range's number, which add up a
    shift that is too small to see in any one range. A sample's classes are "level key text".
    """

    name = "feature_drift"
    by_slice = by_model = False
    needs_channels = relearns = True

    def __init__(self, context: Context, feature: str) -> None:
        super().__init__(context)
        self.feature, self.title = feature, f"The feature {feature}"
        self.blames = (feature,)

    @classmethod
    def for_monitor(cls, context: Context) -> list[Rule]:
        return [cls(context, feature) for feature in context.settings.steady_features]

    @property
    def key(self) -> str:
        return f"{self.name} {self.feature}"

    def begins(self, cell: Cell | None, bucket: DueBucket, age: int) -> bool:
        return self.sample(cell, bucket) is not None

    def sample(self, cell: Cell | None, bucket: DueBucket) -> Sample | None:
        counts = counts_of([] if cell is None else [cell], INPUTS, (self.feature,))
        levels = counts.levels[0, kinds_of(counts.places)].tolist()
        bins = zip(levels, (counts.places & KEY_BITS).tolist(), counts.counts.tolist(), strict=True)
        classes = {f"{level} {key} {counts.texts.get(key, '')}": n for level, key, n in bins}
        return Sample(sum(classes.values()), 0, None, classes) if classes else None

    def weight(self, sample: Sample) -> float:
        return sample.n if sample.n >= _FEWEST_EVENTS else 0.0

    def channels(self, reference: Sample) -> dict[str, Any]:
        levels, keys, counts, texts = _bins(reference)
        kinds = kinds_of(keys)
        kind = max((NUMBER, CATEGORY), key=lambda kind: counts[kinds == kind].sum())
        own = kinds == kind
        usual = Distribution(
            kind, int(levels[own].max(initial=0)), keys[own], counts[own], 0, 0, {}
        )
        ranges = Ranges.of(usual)
        channels = {"ranges": [kind, ranges.level, ranges.keys.tolist()], "contrasts": []}
        channels["words"] = [ranges.in_words(at, at, texts) for at in range(len(ranges))]
        shares = _counts(reference, ranges) / reference.n
        scores = np.arange(len(ranges) - 2, dtype=float)
        for _ in range(2 if kind == NUMBER and shares[:-2].any() else 0):
            scores -= np.average(scores, weights=shares[:-2])
            if (deviation := math.sqrt(shares[:-2] @ scores**2)) > 0.1:
                channels["contrasts"].append([*(scores / deviation).tolist(), 0.0, 0.0])
            scores = scores**2
        return channels

    def values(self, sample: Sample, weight: float, channels: Any) -> list[float]:
        kind, level, keys = channels["ranges"]
        counts = _counts(sample, Ranges(kind, level, np.array(keys, dtype=np.int64)))
        shares = [SHARE.forward(count / sample.n, sample.n) for count in counts.tolist()]
        # Halved, a contrast has the variance of an arcsine share.
        return shares + [float(counts @ one) / sample.n / 2 for one in channels["contrasts"]]

    def calibrate(self, reference: Sample, channels: Any) -> tuple[list[float], list[Side]]:
        margin = math.sqrt(_DEFAULT_PSI if self.min_change is None else self.min_change) / 2
        size = len(channels["words"]) + len(channels["contrasts"])
        return [0.25] * size, [Side(at, sign, margin) for at in range(size) for sign in (1, -1)]

    def finding(self, alarm: Alarm, side: Side, channels: Any) -> Finding:
        trials, parts = alarm.weight / alarm.steps, len(channels["words"])
        usual, now = (
            np.array([SHARE.back(x, trials) for x in levels[:parts]])
            for levels in (alarm.expected, np.add(alarm.expected, alarm.excess).tolist())
        )
        most, distance = int(np.abs(now - usual).argmax()), float(np.abs(now - usual).sum() / 2)
        how = f"it is {channels['words'][most]} in {now[most]:.0%}, against {usual[most]:.0%}"
        words = f"drifted (distance {figure(distance, 2)}; {how})"
        return Finding(alarm.since, 0.0, distance, words)


RULES = (FeatureBreaks, FeatureDrift)


def _bins(sample: Sample) -> tuple[Any, Any, Any, dict[int, str]]:
    """Each bin's level, key and count; and the texts of the categories."""
    parts = [name.split(" ", 2) for name in sample.classes or {}]
    levels, keys = np.array([(int(level), int(key)) for level, key, _ in parts]).T
    texts = {int(key): text for _, key, text in parts if text}
    return levels, keys, np.array(list((sample.classes or {}).values())), texts


def _counts(sample: Sample, ranges: Ranges) -> Any:
    """A bin of numbers that is wider than the reference's is shared out among those."""
    levels, keys, counts, _ = _bins(sample)
    finer = np.where(kinds_of(keys) == NUMBER, np.clip(levels - ranges.level, 0, 4), 0)
    steps = (np.arange(16) >> (4 - finer[:, None])) << (levels - finer)[:, None]
    places = ranges.index((keys[:, None] + steps).ravel())
    return np.bincount(places, np.repeat(counts / 16, 16), len(ranges))
