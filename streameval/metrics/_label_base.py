"""How formulas over confusion counts are averaged and given intervals."""

import math
from collections.abc import Iterable
from typing import Any

from streameval.accumulators._spec import Spec
from streameval.metrics import _arguments as arguments
from streameval.metrics._arguments import Average, Label
from streameval.metrics._base import Metric
from streameval.metrics._confusion_counts import (
    ConfusionCounts,
    Counts,
    class_variance,
    confusion_counts,
    matrix_variance,
    positive_counts,
    positive_squares,
    summed,
)
from streameval.metrics._intervals import score_interval
from streameval.metrics._uncertainty import NAN, Summary, exact


def ratio(part: Any, whole: Any) -> Any:
    return part / whole if whole.real else NAN


class LabelMetric(Metric):
    """`_combine` of the sums, over classes, of `_terms`. Both must accept complex numbers."""

    _family = "labels"
    _first_argument = "threshold"

    def __init__(
        self,
        threshold: float | str | None = None,
        *,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
        name: str | None = None,
    ) -> None:
        self._start(threshold, pos_label, labels, zero_division, name)

    def _start(
        self,
        threshold: Any,
        pos_label: Any,
        labels: Any,
        zero_division: Any,
        name: Any,
        **more: Any,
    ) -> None:
        threshold = arguments.threshold(threshold)
        pos_label, labels = arguments.pos_label(pos_label), arguments.labels(labels)
        self._zero_division = arguments.zero_division(zero_division)
        is_binary = more.get("average") == "binary"
        if threshold == "top" and is_binary:
            raise ValueError('threshold="top" is for many classes. Set average=, as "macro".')
        if labels is not None and threshold != "top":
            raise ValueError(
                'labels= names the columns of class scores, so it needs threshold="top". '
                "Predicted labels need no list: classes are found as they arrive."
            )
        if is_binary or isinstance(threshold, float):
            spec = Spec("binary_counts", threshold=threshold, pos_label=pos_label)
        else:
            spec = Spec("class_counts", threshold=threshold, labels=labels)
        self._declare(
            spec,
            name,
            **more,
            threshold=threshold,
            pos_label=pos_label,
            labels=labels,
            zero_division=self._zero_division,
        )

    def _terms(self, tp: Any, fp: Any, fn: Any, tn: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def _combine(self, *sums: Any) -> Any:
        raise NotImplementedError

    def _filled(self, value: Any) -> Any:
        return value if value == value or self._zero_division is None else self._zero_division

    def _value(self, subject: Any) -> Any:
        return self._matrix_value(confusion_counts(subject))

    def _matrix_value(self, found: ConfusionCounts) -> float:
        value = self._combine(*summed(self._terms, found.counts)) if found.classes else NAN
        lowest, highest = self._range
        return float(self._filled(min(max(value, lowest), highest)))

    def _summary(self, subject: Any, z: float) -> Any:
        found = confusion_counts(subject)
        value = self._matrix_value(found)
        if value != value or not found.classes:
            return exact(value)
        trials = ratio(sum(found.counts[0]) ** 2, sum(found.squares[0]))
        variance = matrix_variance(self._terms, self._combine, found)
        return self._with_interval(value, variance, trials, z)

    def _with_interval(self, value: float, variance: float, trials: float, z: float) -> Summary:
        lowest, highest = self._range
        span = highest - lowest
        low, high = score_interval((value - lowest) / span, variance / span**2, trials, z)
        low, high = min(lowest + span * low, value), max(lowest + span * high, value)
        return exact(value, math.sqrt(variance), low, high)


class ClassMetric(LabelMetric):
    """A formula over one class's counts: `_join` of its `_rates`. Averages apply to the rates."""

    _more_averages: tuple[str, ...] = ()

    def __init__(
        self,
        threshold: float | str | None = None,
        *,
        average: Average = "binary",
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
        name: str | None = None,
    ) -> None:
        self._start(threshold, pos_label, labels, zero_division, name, average=average)

    def _start(self, *given: Any, **more: Any) -> None:
        average = more["average"]
        self._average = average if average in self._more_averages else arguments.average(average)
        super()._start(*given, **more)

    def _formula(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        raise NotImplementedError

    def _rates(self, tp: Any, fp: Any, fn: Any, tn: Any) -> tuple[Any, ...]:
        return (self._formula(tp, fp, fn, tn),)

    def _join(self, *rates: Any) -> Any:
        return rates[0]

    def _of_class(self, *counts: Any) -> Any:
        rates = self._rates(*counts)
        return self._join(*(rates if self._zero_division is None else map(self._filled, rates)))

    def _terms(self, tp: Any, fp: Any, fn: Any, tn: Any) -> tuple[Any, ...]:
        if self._average == "micro":
            return tp, fp, fn, tn
        weight = tp + fn if self._average == "weighted" else 1.0
        terms: list[Any] = []
        for rate in self._rates(tp, fp, fn, tn):
            if rate != rate:
                rate = self._zero_division or 0.0
            # With zero_division=NaN an undefined class is left out, as in scikit-learn.
            terms += (rate * weight, weight) if rate == rate else (0.0, 0.0)
        return tuple(terms)

    def _combine(self, *sums: Any) -> Any:
        if self._average == "micro":
            return self._of_class(*sums)
        return self._join(*map(ratio, sums[0::2], sums[1::2]))

    def _value(self, subject: Any) -> Any:
        if self._average == "binary":
            return self._of_class(*positive_counts(subject))
        found = confusion_counts(subject)
        if self._average is not None:
            return self._matrix_value(found)
        return {
            label: self._of_class(*counts)
            for label, counts in zip(found.classes, found.counts, strict=True)
        }

    def _summary(self, subject: Any, z: float) -> Any:
        if self._average == "binary":
            return self._class_summary(positive_counts(subject), positive_squares(subject), z)
        if self._average is not None:
            return super()._summary(subject, z)
        found = confusion_counts(subject)
        return {
            label: self._class_summary(counts, squares, z)
            for label, counts, squares in zip(
                found.classes, found.counts, found.squares, strict=True
            )
        }

    def _class_summary(self, counts: Counts, squares: Counts, z: float) -> Summary:
        value = self._of_class(*counts)
        rates = self._rates(*counts)
        if any(rate != rate for rate in rates):
            return exact(value)
        variance = class_variance(self._of_class, counts, squares) if 0 < value < 1 else 0.0
        if variance > 0:
            return self._with_interval(value, variance, NAN, z)
        # At 0 or 1 the sample shows no variance. A sliver of an event in each cell shows the limit.
        (tp, fp, fn, tn), (tp2, fp2, fn2, tn2) = counts, squares
        typical = sum(squares) / sum(counts)
        of_positive = (tp2 + fn2) / (tp + fn) if tp + fn else typical
        of_negative = (fp2 + tn2) / (fp + tn) if fp + tn else typical
        weights = (of_positive, of_negative, of_positive, of_negative)
        near: Any = [count + 1e-4 * w for count, w in zip(counts, weights, strict=True)]
        near_squares: Any = [s + 1e-4 * w * w for s, w in zip(squares, weights, strict=True)]
        share = self._of_class(*near)
        trials = ratio(share * (1 - share), class_variance(self._of_class, near, near_squares))
        return self._with_interval(value, 0.0, trials, z)
