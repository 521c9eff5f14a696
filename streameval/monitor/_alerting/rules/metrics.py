"""Rules on the monitor's metrics: a change from the reference, and a fixed limit."""

import math
from functools import partial
from typing import Any

from streameval.alerts._alarm import Alarm, Side
from streameval.alerts._finding import Finding, moved
from streameval.alerts._limits import Limit
from streameval.alerts._scale import Scale
from streameval.metrics._base import Metric
from streameval.metrics._confusion_counts import positive_counts
from streameval.monitor._alerting.rules.rule import Context, Rule
from streameval.monitor._alerting.sample import LazySample, Sample
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._cells.cell import Cell
from streameval.monitor._read.raw_cells import RawFormula

_FEWEST_OF_A_CLASS = 10
_FEWEST_EVENTS = 20
_INTERVAL_WIDTH = 2 * 1.959964  # in standard errors

# The default smallest change, on each scale. On the arcsine scale it narrows towards the bounds.
_AUC_MARGIN = 0.0163  # 0.01 at an AUC of 0.9
_MARGINS = {"arcsine": 0.03, "log": math.log(1.05)}  # 0.03 at 0.5; 5%
_SPREADS_OF_BIAS = 0.1  # an unbounded metric: this share of one event's standard deviation

# A reference that never varies must not make the first blemish an alarm.
_LEAST_VARIANCE = {"arcsine": 0.04, "log": 0.01, "linear": 1e-24}
_BINOMIAL_VARIANCE = 0.25
_NEAR_A_BOUND = 0.1

# What a binary metric's precision rests on, where that is not both classes.
_BASIS = {
    "Recall": "positives",
    "FNR": "positives",
    "Specificity": "negatives",
    "FPR": "negatives",
    "Precision": "flagged",
    "NPV": "unflagged",
    "Accuracy": "events",
}
_WHY_UNDEFINED = {
    "MAPE": "some truths are 0, and it divides by them (smape and mae do not)",
    "R2": "the truths are all the same",
    "WAPE": "the truths are all 0",
    "FromCounts": "its function gives no number, or is not at hand",
}


def _is_watched(metric: Metric) -> bool:
    """A table has no direction in which it gets worse, and a rate says nothing of quality."""
    return metric._family != "rates" and not (metric._family == "labels" and not metric._better)


class _MetricRule(Rule):
    judges_quality = True
    needs_final = True

    def __init__(self, context: Context, metric: Metric) -> None:
        self.name = metric.name
        super().__init__(context)
        self.metric = metric
        self._layout = context.layout
        self.formula = RawFormula(metric, context.layout)
        self._accumulator_of = partial(context.layout.accumulator, metric=metric)
        self._basis = "events"
        if context.layout.always_binary and metric._family in ("labels", "ranking", "counts"):
            counted = metric._spec.kind == "binary_counts"
            self._basis = _BASIS.get(type(metric).__name__, "both") if counted else "both"
        if self._basis != "events":
            self.why_thin = "too few events, or too few of one class"
        self.why_undefined = _WHY_UNDEFINED.get(type(metric).__name__, self.why_undefined)
        self.stays_undefined = type(metric).__name__ == "MAPE"

    def sample(self, cell: Cell | None, bucket: DueBucket) -> Sample | None:
        if cell is None or not cell.n:
            return None
        accumulator = self._layout.accumulator(cell, self.metric)
        if accumulator.n < cell.n:  # the metric was added after these events
            return None
        return Sample(cell.n, cell.n_positive or 0, accumulator)

    def sample_with(self, cell: Cell, value: float) -> Sample | None:
        return (
            LazySample(cell.n, cell.n_positive, value, cell, self._accumulator_of)
            if cell.n
            else None
        )

    def value(self, sample: Sample) -> Any:
        return self.metric._value(sample.accumulator) if sample.value is None else sample.value

    def weight(self, sample: Sample) -> float:
        basis, n, count = self._basis, sample.n, float(sample.hits)
        if basis == "events":
            return n if n >= _FEWEST_EVENTS else 0.0
        if basis == "both":
            return count * (n - count) / n if min(count, n - count) >= _FEWEST_OF_A_CLASS else 0.0
        if basis in ("flagged", "unflagged"):
            counts: Any = sample.accumulator
            tp, fp, fn, tn = positive_counts(counts)
            count = round(n * (tp + fp) / (tp + fp + fn + tn or 1.0))
        if basis in ("negatives", "unflagged"):
            count = n - count
        return count if count >= _FEWEST_OF_A_CLASS else 0.0


class MetricChange(_MetricRule):
    """A metric by class has a channel for each class that the reference can estimate."""

    def __init__(self, context: Context, metric: Metric) -> None:
        super().__init__(context, metric)
        self._scale = Scale(*metric._range)
        self._is_auc = type(metric).__name__ in ("ROCAUC", "Gini")
        # A mean over events or pairs is unbiased as it is; smoothing would tie it to their number.
        self._smoothed = not self._is_auc and metric._family in ("labels", "ranking")
        empty = context.layout.accumulator(context.layout.new_cell(), metric)
        self.needs_channels = isinstance(metric._value(empty), dict)

    @classmethod
    def for_monitor(cls, context: Context) -> list[Rule]:
        return [cls(context, metric) for metric in context.settings.metrics if _is_watched(metric)]

    @property
    def key(self) -> str:
        return f"metric {self.name}"  # the user names metrics, and could pick another rule's name

    @property
    def is_binary_auc(self) -> bool:
        """Whether it is the share of pairs, of a positive and a negative, that are in order."""
        is_whole = getattr(self.metric, "_max_fpr", None) == 1
        return self._is_auc and is_whole and self._basis == "both" and not self.needs_channels

    def smallest_fall(self, value: float) -> float:
        """That matters from this value, in the metric's units."""
        return value - self._scale.back(self._scale.forward(value) - self._margin(value, -1, 0.0))

    def smallest_change(self, value: float, sign: int, variance: float) -> float:
        """That matters from this value, in the metric's units. `variance` is of one event."""
        scale = self._scale
        return abs(
            scale.back(scale.forward(value) + sign * self._margin(value, sign, variance)) - value
        )

    def overall(self, reference: Sample) -> float | None:
        value = math.nan if self.needs_channels else self.value(reference)
        return value if math.isfinite(value) else None

    def channels(self, reference: Sample) -> list[list[Any]] | None:
        if not self.needs_channels:
            return None
        estimates = self.metric._estimates(reference.accumulator)
        return [[one.label, one.value] for one in estimates if math.isfinite(one.value)]

    def values(self, sample: Sample, weight: float, channels: Any) -> list[float] | None:
        value = self.value(sample)
        trials = weight if self._smoothed else math.inf
        if not self.needs_channels:
            return [self._scale.forward(value, trials)] if math.isfinite(value) else None
        found = [(value.get(label, math.nan), usual) for label, usual in channels]
        return [self._scale.forward(v if math.isfinite(v) else usual, trials) for v, usual in found]

    def calibrate(self, reference: Sample, channels: Any) -> tuple[list[float], list[Side]]:
        estimates = {one.label: one for one in self.metric._estimates(reference.accumulator)}
        chosen = [estimates[label] for label, _ in channels] if channels else estimates.values()
        signs = (-self.metric._better,) if self.metric._better else (1, -1)
        variances, sides = [], []
        for channel, estimate in enumerate(chosen):
            variance = self._variance(estimate, self.weight(reference))
            variances.append(variance)
            sides += [Side(channel, s, self._margin(estimate.value, s, variance)) for s in signs]
        return variances, sides

    def finding(self, alarm: Alarm, side: Side, channels: Any) -> Finding:
        trials = alarm.weight / alarm.steps if self._smoothed else math.inf
        usual = self._scale.back(alarm.expected[side.channel], trials)
        now = self._scale.back(alarm.expected[side.channel] + alarm.excess[side.channel], trials)
        label = channels[side.channel][0] if channels else None
        return Finding(alarm.since, usual, now, moved(usual, now), label)

    def _variance(self, estimate: Any, weight: float) -> float:
        scale = self._scale
        width = scale.forward(estimate.high) - scale.forward(estimate.low)
        if scale.kind == "log":  # the interval's other end may lie at the bound
            far = estimate.high if scale.highest == math.inf else estimate.low
            width = 2 * abs(scale.forward(far) - scale.forward(estimate.value))
        variance = weight * (width / _INTERVAL_WIDTH) ** 2
        least = _LEAST_VARIANCE[scale.kind]
        if scale.kind == "arcsine" and self.metric._family != "probability":
            x = scale.forward(estimate.value)
            if min(x, math.pi / 2 - x) < _NEAR_A_BOUND or not math.isfinite(variance):
                least = _BINOMIAL_VARIANCE
        return float(variance) if variance > least else least

    def _margin(self, value: float, sign: int, variance: float) -> float:
        scale = self._scale
        if self.min_change is not None and math.isfinite(value):
            return abs(scale.forward(value + sign * self.min_change) - scale.forward(value))
        if scale.kind == "linear":
            return _SPREADS_OF_BIAS * math.sqrt(variance)
        return _AUC_MARGIN if self._is_auc else _MARGINS[scale.kind]


class LimitRule(_MetricRule):
    kind = "limit"

    def __init__(self, context: Context, metric: Metric, limit: Limit) -> None:
        super().__init__(context, metric)
        self.limit = limit

    @classmethod
    def for_monitor(cls, context: Context) -> list[Rule]:
        metrics = {
            metric.name: metric for metric in context.settings.metrics if _is_watched(metric)
        }
        for limit in context.alerts.limits:
            if limit.metric not in metrics:
                raise ValueError(
                    f"the limit '{limit}' is on none of this monitor's metrics of labels "
                    f"({', '.join(metrics)}). Add the metric, or correct the name."
                )
        return [cls(context, metrics[limit.metric], limit) for limit in context.alerts.limits]

    @property
    def key(self) -> str:
        return f"limit {self.limit}"


RULES = (MetricChange, LimitRule)
