"""Metrics of how scores rank positives above negatives."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from streameval.accumulators._columns import Array
from streameval.accumulators._lock import Lock
from streameval.accumulators._many_scores import ManyBins
from streameval.accumulators._scores import Scores
from streameval.accumulators._state import State
from streameval.metrics import _areas as areas
from streameval.metrics._arguments import DEFAULT_MAX_BINS, Average, Label, number, positive_share
from streameval.metrics._curves import rates, running, shares
from streameval.metrics._intervals import logit_interval
from streameval.metrics._ranking_base import (
    RankingMetric,
    effective_events,
    variance_of_mean,
    weighted_mean,
)
from streameval.metrics._uncertainty import Summary, z_for

__all__ = [
    "KS",
    "ROCAUC",
    "AveragePrecision",
    "PrecisionAtRecall",
    "PrecisionAtTop",
    "RecallAtFPR",
    "RecallAtPrecision",
]


class ROCAUC(RankingMetric):
    """The chance that a positive outscores a negative, ties counting half.

    This is the area under the ROC curve. With `max_fpr`, it is the area up to that false positive
    rate, rescaled so that chance is 0.5. `Metric` describes the other arguments.

    >>> import streameval as se
    >>> auc = se.ROCAUC()
    >>> auc.update(1, 0.9)
    >>> auc.update_many([0, 1, 0], [0.2, 0.4, 0.5])
    >>> auc.get()
    0.75
    """

    _stem = "roc_auc"
    _first_argument = "max_fpr"

    def __init__(
        self,
        max_fpr: float | None = None,
        *,
        average: Average = "binary",
        max_bins: int | None = DEFAULT_MAX_BINS,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        name: str | None = None,
    ) -> None:
        max_fpr = None if max_fpr is None else positive_share("max_fpr", max_fpr)
        self._max_fpr = max_fpr or 1.0
        self._start(average, max_bins, pos_label, labels, name, max_fpr=max_fpr)

    def _bind(self, state: State, owner: Lock | None) -> None:
        super()._bind(state, owner)
        if self._average == "binary" and self._max_fpr == 1:
            self._shortcut = areas.roc_auc

    def _binary_value(self, scores: Scores) -> float:
        return super()._binary_value(scores) if self._max_fpr < 1 else float(areas.roc_auc(scores))

    def _measure(self, scores: Scores) -> Any:
        return (
            super()._measure(scores) if self._max_fpr < 1 else areas.measure_roc_auc(scores.bins())
        )

    def _estimates_of_many(self, many: ManyBins, level: float) -> Any:
        if self._max_fpr < 1:
            return super()._estimates_of_many(many, level)
        return areas.estimates_of_many(many, True, self.name, z_for(level))

    def _values_of_many(self, many: ManyBins) -> Any:
        return super()._values_of_many(many) if self._max_fpr < 1 else areas.of_many(many, True)

    def _formula(self, tp: Array, fp: Array) -> Any:
        tpr, fpr, cap = rates(tp), rates(fp), self._max_fpr
        width = np.diff(np.minimum(fpr, cap))
        rise = np.diff(tpr) * shares(width, np.diff(fpr), 0.0)
        area = (width / cap * (tpr[..., :-1] + rise / 2)).sum(axis=-1) + 0 * (tpr + fpr)[..., -1]
        return np.minimum((1 + (area - cap / 2) / (1 - cap / 2)) / 2, 1.0)

    def _pivot(self, tp: Array, fp: Array) -> Any:
        return _last_within(fp, self._max_fpr)

    def _limits(
        self, value: float, variance: float, trials: float, z: float
    ) -> tuple[float, float]:
        return logit_interval(value, variance, trials, z)

    def _trials(self, scores: Scores) -> float:
        return min(effective_events(scores, 0), effective_events(scores, 1))


class AveragePrecision(RankingMetric):
    """The mean, over positives, of the precision at their score: the area under the PR curve."""

    def _bind(self, state: State, owner: Lock | None) -> None:
        super()._bind(state, owner)
        if self._average == "binary":
            self._shortcut = areas.average_precision

    def _binary_value(self, scores: Scores) -> float:
        return float(areas.average_precision(scores))

    def _measure(self, scores: Scores) -> Any:
        return areas.measure_average_precision(scores.bins())

    def _estimates_of_many(self, many: ManyBins, level: float) -> Any:
        return areas.estimates_of_many(many, False, self.name, z_for(level))

    def _values_of_many(self, many: ManyBins) -> Any:
        return areas.of_many(many, False)

    def _limits(
        self, value: float, variance: float, trials: float, z: float
    ) -> tuple[float, float]:
        return logit_interval(value, variance, trials, z)


class KS(RankingMetric):
    """The Kolmogorov-Smirnov distance between the scores of positives and of negatives."""

    def _formula(self, tp: Array, fp: Array) -> Any:
        return np.abs(rates(tp) - rates(fp)).max(axis=-1)

    def _pivot(self, tp: Array, fp: Array) -> Any:
        return np.abs(rates(tp) - rates(fp)).argmax()

    def _mean_summary(self, parts: list[tuple[float, Scores]], z: float) -> Summary:
        """The widest of many gaps reads high, so the interval reaches further down than up."""
        summary = super()._mean_summary(parts, z)
        if math.isnan(summary.value):
            return summary
        weights = [weight for weight, _ in parts]
        biases, variances = zip(*(self._noise(scores) for _, scores in parts), strict=True)
        variance = variance_of_mean(weights, variances) * (2 if self._average == "micro" else 1)
        reach = z * math.sqrt(variance)
        low = summary.value - weighted_mean(weights, biases) - reach
        return summary._replace(low=max(low, 0.0), high=min(summary.value + reach, 1.0))

    def _noise(self, scores: Scores) -> tuple[float, float]:
        """The bias of the widest gap, and its variance by Agresti and Coull."""
        bins = scores.bins()
        fpr, tpr = rates(running(bins.negative)), rates(running(bins.positive))
        widest = np.abs(tpr - fpr).argmax()
        variance = 0.0
        for side, rate in enumerate((fpr[widest], tpr[widest])):
            events = effective_events(scores, side)
            events = events if events > 1 else 1.0
            share = (float(rate) * events + 2) / (events + 4)
            variance += share * (1 - share) / events
        error, gap = math.sqrt(variance), float(abs(tpr[widest] - fpr[widest]))
        # The power is that of a maximum over a smooth curve; the factor is fitted to normal scores.
        return 1.5 * error * (error / max(gap, error)) ** (1 / 3), variance


class RecallAtFPR(RankingMetric):
    """The best recall of any threshold whose false positive rate is at most `fpr`."""

    _first_argument = "fpr"

    def __init__(
        self,
        fpr: float,
        *,
        average: Average = "binary",
        max_bins: int | None = DEFAULT_MAX_BINS,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        name: str | None = None,
    ) -> None:
        self._fpr = number("fpr", fpr, 0, 1)
        self._start(average, max_bins, pos_label, labels, name, fpr=self._fpr)

    def _formula(self, tp: Array, fp: Array) -> Any:
        return (rates(tp) * _one_where(self._fpr - rates(fp))).max(axis=-1)

    def _pivot(self, tp: Array, fp: Array) -> Any:
        return _last_within(fp, self._fpr)


class PrecisionAtRecall(RankingMetric):
    """The best precision of any threshold whose recall is at least `recall`."""

    _first_argument = "recall"

    def __init__(
        self,
        recall: float,
        *,
        average: Average = "binary",
        max_bins: int | None = DEFAULT_MAX_BINS,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        name: str | None = None,
    ) -> None:
        self._recall = positive_share("recall", recall)
        self._start(average, max_bins, pos_label, labels, name, recall=self._recall)

    def _allowed(self, tp: Array, fp: Array) -> Array:
        return np.asarray(shares(tp, tp + fp, 0.0) * _one_where(rates(tp) - self._recall))

    def _formula(self, tp: Array, fp: Array) -> Any:
        return self._allowed(tp, fp).max(axis=-1)

    def _pivot(self, tp: Array, fp: Array) -> Any:
        return self._allowed(tp, fp).argmax()


class RecallAtPrecision(RankingMetric):
    """The best recall of any threshold whose precision is at least `precision`; 0 if none is."""

    _first_argument = "precision"

    def __init__(
        self,
        precision: float,
        *,
        average: Average = "binary",
        max_bins: int | None = DEFAULT_MAX_BINS,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        name: str | None = None,
    ) -> None:
        self._precision = positive_share("precision", precision)
        self._start(average, max_bins, pos_label, labels, name, precision=self._precision)

    def _allowed(self, tp: Array, fp: Array) -> Array:
        return np.asarray(rates(tp) * _one_where(shares(tp, tp + fp, 0.0) - self._precision))

    def _formula(self, tp: Array, fp: Array) -> Any:
        return self._allowed(tp, fp).max(axis=-1)

    def _pivot(self, tp: Array, fp: Array) -> Any:
        return self._allowed(tp, fp).argmax()


class PrecisionAtTop(RankingMetric):
    """The precision within the highest-scoring `share` of events.

    Events at the cut count in part, so 1% of 250 events is two and a half of them.
    """

    _first_argument = "share"

    def __init__(
        self,
        share: float,
        *,
        average: Average = "binary",
        max_bins: int | None = DEFAULT_MAX_BINS,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        name: str | None = None,
    ) -> None:
        self._share = positive_share("share", share)
        self._start(average, max_bins, pos_label, labels, name, share=self._share)

    def _formula(self, tp: Array, fp: Array) -> Any:
        flagged = rates(tp + fp)
        taken = np.diff(np.minimum(flagged, self._share)) / self._share
        hits = np.diff(tp)
        precision = (taken * shares(hits, hits + np.diff(fp), 0.0)).sum(axis=-1)
        return np.minimum(precision + 0 * flagged[..., -1], 1.0)

    def _pivot(self, tp: Array, fp: Array) -> Any:
        return _last_within(tp + fp, self._share)

    def _trials(self, scores: Scores) -> float:
        return self._share * scores.n


def _one_where(margin: Array) -> Array:
    """1 where a limit is met, 0 where not, NaN where undefined. Rounding alone never fails it."""
    return np.asarray(np.heaviside(margin + 1e-14, 1.0))


def _last_within(totals: Array, share: float) -> Any:
    return np.searchsorted(totals, share * totals[-1], side="right") - 1
