"""What ranking metrics share: curves, thresholds, and averages over classes."""

import math
from collections.abc import Iterable
from typing import Any

from streameval.accumulators._bins import Bins
from streameval.accumulators._classes import in_order
from streameval.accumulators._columns import Array
from streameval.accumulators._event import read_class
from streameval.accumulators._scores import Scores
from streameval.accumulators._spec import Spec
from streameval.metrics import _arguments as arguments
from streameval.metrics import _curves as curves
from streameval.metrics._arguments import DEFAULT_MAX_BINS, Average, Label
from streameval.metrics._base import Metric
from streameval.metrics._curves import OperatingPoint, PRCurve, ROCCurve, running
from streameval.metrics._intervals import score_interval
from streameval.metrics._label_base import ratio
from streameval.metrics._resampling import measure_curve
from streameval.metrics._uncertainty import NAN, UNDEFINED, Summary


class RankingMetric(Metric):
    """A subclass gives `_formula` over running counts, and the `_pivot` point that decides it.

    The formula gives a share, from 0 to 1, which is then stretched over the metric's `_range`.
    """

    _family = "ranking"

    def __init__(
        self,
        *,
        average: Average = "binary",
        max_bins: int | None = DEFAULT_MAX_BINS,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        name: str | None = None,
    ) -> None:
        self._start(average, max_bins, pos_label, labels, name)

    def _start(
        self, average: Any, max_bins: Any, pos_label: Any, labels: Any, name: Any, **more: Any
    ) -> None:
        self._average = arguments.average(average)
        max_bins = arguments.max_bins(max_bins)
        pos_label, labels = arguments.pos_label(pos_label), arguments.labels(labels)
        if average != "binary":
            spec = Spec("class_scores", labels=labels, max_bins=max_bins)
        elif labels is None:
            spec = Spec("scores", pos_label=pos_label, max_bins=max_bins)
        else:
            raise ValueError('labels= is for many classes. Set average= too, as "macro".')
        self._declare(
            spec,
            name,
            **more,
            average=average,
            max_bins=max_bins,
            pos_label=pos_label,
            labels=labels,
        )

    def _formula(self, tp: Array, fp: Array) -> Any:
        raise NotImplementedError

    def _pivot(self, tp: Array, fp: Array) -> Any:
        raise NotImplementedError

    def _binary_value(self, scores: Scores) -> float:
        bins = scores.bins()
        return float(self._formula(running(bins.positive), running(bins.negative)))

    def _measure(self, scores: Scores) -> tuple[float, float, float, float]:
        """The value, its least and most, and its variance."""
        return measure_curve(self._formula, scores.bins(), self._pivot)

    def _limits(
        self, value: float, variance: float, trials: float, z: float
    ) -> tuple[float, float]:
        return score_interval(value, variance, trials, z)

    def _trials(self, scores: Scores) -> float:
        """The effective sample size, for when the sample shows no variance."""
        return effective_events(scores, 1)

    def _parts(self, subject: Any) -> list[tuple[float, Scores]]:
        """The binary problems to average, with their weights."""
        if self._average == "binary":
            return [(1.0, subject)]
        if self._average == "micro":
            return [(1.0, _pooled(subject))]
        held = [subject.by_class[label] for label in in_order(subject.by_class)]
        supports = [(scores.totals.weight(1), scores) for scores in held]
        return [(1.0 if self._average == "macro" else w, scores) for w, scores in supports if w]

    @property
    def _span(self) -> float:
        return self._range[1] - self._range[0]

    def _stretched(self, share: Any) -> Any:
        return self._range[0] + self._span * share

    def _value(self, subject: Any) -> Any:
        if self._average is None:
            held = subject.by_class
            return {c: self._stretched(self._binary_value(held[c])) for c in in_order(held)}
        parts = self._parts(subject)
        values = [self._binary_value(scores) for _, scores in parts]
        return self._stretched(weighted_mean([w for w, _ in parts], values))

    def _summary(self, subject: Any, z: float) -> Any:
        if self._average is None:
            classes = in_order(subject.by_class)
            return {
                label: self._mean_summary([(1.0, subject.by_class[label])], z) for label in classes
            }
        return self._mean_summary(self._parts(subject), z)

    def _mean_summary(self, parts: list[tuple[float, Scores]], z: float) -> Summary:
        if len(parts) == 1:
            value, least, most, variance = self._measure(parts[0][1])
        elif parts:
            weights = [weight for weight, _ in parts]
            *ends, variances = zip(*(self._measure(scores) for _, scores in parts), strict=True)
            value, least, most = (weighted_mean(weights, column) for column in ends)
            variance = variance_of_mean(weights, variances)
        if not parts or value != value:
            return UNDEFINED
        if self._average == "micro":
            variance *= 2  # an event enters once for each class
        low, high = self._limits(value, variance, sum(self._trials(s) for _, s in parts), z)
        shares = value, least, most, min(low, value), max(high, value)
        value, least, most, low, high = map(self._stretched, shares)
        return Summary(value, least, most, self._span * math.sqrt(variance), low, high)

    def _bins(self, label: Any) -> Bins:
        with self._lock:
            subject = self._subject
            if self._average == "binary":
                if label is not None:
                    raise ValueError(f"label={label!r} is for many classes. Leave it out.")
            elif label is None and self._average == "micro":
                subject = _pooled(subject)
            elif label is not None and read_class(label, "label") in subject.by_class:
                subject = subject.by_class[read_class(label, "label")]
            else:
                raise ValueError(
                    f"label={label!r} is not among the classes, {in_order(subject.by_class)}."
                )
            bins: Bins = subject.bins()
        return bins

    def roc_curve(self, *, label: Label | None = None) -> ROCCurve:
        """Return the ROC curve: `(fpr, tpr, thresholds)`.

        With many classes, `label` is the class to take as positive, against all the others.
        """
        return curves.roc_curve(self._bins(label))

    def pr_curve(self, *, label: Label | None = None) -> PRCurve:
        """Return the precision-recall curve: `(precision, recall, thresholds)`.

        With many classes, `label` is the class to take as positive, against all the others.
        """
        return curves.pr_curve(self._bins(label))

    def at_threshold(self, threshold: float, *, label: Label | None = None) -> OperatingPoint:
        """Return the confusion counts when `score >= threshold` is predicted positive.

        If the threshold falls inside a bin that holds different scores, it is moved down to the
        bin's edge, so that the counts are exact. The result has the threshold that was used.
        """
        bins = self._bins(label)
        first, used = bins.split_at(arguments.number("threshold", threshold))
        return curves.point(bins, first, used, self._unit)

    def best_threshold(
        self,
        *,
        beta: float | None = None,
        cost_fp: float | None = None,
        cost_fn: float | None = None,
        max_fpr: float | None = None,
        label: Label | None = None,
    ) -> OperatingPoint:
        """Find the best threshold by one criterion, and return it with its confusion counts.

        With no criterion, it maximises recall minus the false positive rate (Youden's J).

        Args:
            beta: Maximise the F-beta score.
            cost_fp, cost_fn: Minimise the total cost of false positives and false negatives.
            max_fpr: Maximise recall, with a false positive rate of at most this.
            label: With many classes, the class to take as positive.
        """
        costs = None if cost_fp is None and cost_fn is None else (cost_fp, cost_fn)
        return curves.best_point(self._bins(label), self._unit, beta, costs, max_fpr)


def effective_events(scores: Scores, side: int) -> float:
    """Kish's effective sample size of one class."""
    weight = scores.totals.weight(side)
    return float(weight * ratio(weight, scores.totals.square(side)))


def _pooled(subject: Any) -> Scores:
    pooled: Scores = subject.unnamed.spec.new()
    for label in subject.spec.labels or subject.by_class:
        pooled.absorb(subject.by_class.get(label, subject.unnamed))
    return pooled


def weighted_mean(weights: list[float], values: Iterable[float]) -> float:
    total = math.fsum(weights)
    terms = [weight / total * value for weight, value in zip(weights, values, strict=True)]
    return min(math.fsum(terms), 1.0) if terms else NAN


def variance_of_mean(weights: list[float], variances: Iterable[float]) -> float:
    """The state does not show how classes covary, so take each as tied to one rival class."""
    total = math.fsum(weights)
    # A class of one event has no variance estimate; a share's cannot pass a quarter.
    errors = [
        weight / total * math.sqrt(variance if variance == variance else 0.25)
        for weight, variance in zip(weights, variances, strict=True)
    ]
    return min(sum(errors) ** 2, 2 * sum(error * error for error in errors))
