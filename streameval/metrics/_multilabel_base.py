"""How formulas over confusion counts apply to events whose truth and prediction are sets."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal

from streameval.accumulators._classes import in_order
from streameval.accumulators._set_counts import SetCounts, counts_in
from streameval.accumulators._spec import Spec
from streameval.metrics import _arguments as arguments
from streameval.metrics._arguments import Average, Label
from streameval.metrics._confusion_counts import Counts, slopes_by_count, summed
from streameval.metrics._intervals import score_interval
from streameval.metrics._label_base import ClassMetric, ratio
from streameval.metrics._uncertainty import NAN, Summary, exact

# The events that have one shape: their numbers of right, wrong and missed labels, their share of
# all weight, and the sum of the squares of their own shares.
Shape = tuple[tuple[int, int, int], float, float]


def shapes_of(subject: SetCounts) -> list[Shape]:
    total = _total(subject)
    return [
        (counts_in(key), cells.weight(0) / total, cells.square(0) / total / total)
        for key, cells in sorted(subject.shapes.items())
    ]


def _total(subject: SetCounts) -> float:
    return math.fsum(cells.weight(0) for cells in subject.shapes.values())


def _trials(shapes: list[Shape]) -> float:
    weight = math.fsum(share for _, share, _ in shapes)
    return float(ratio(weight * weight, math.fsum(square for _, _, square in shapes)))


def mean_over_events(
    subject: SetCounts, function: Callable[[int, int, int], float], z: float
) -> Summary:
    """The mean of a share. The events for which it is NaN are left out."""
    found = [(function(*shape[0]), shape) for shape in shapes_of(subject)]
    found = [(value, shape) for value, shape in found if value == value]
    total = math.fsum(share for _, (_, share, _) in found)
    if not total:
        return exact(NAN)
    mean = min(math.fsum(value * share for value, (_, share, _) in found) / total, 1.0)
    variance = math.fsum(square * (value - mean) ** 2 for value, (_, _, square) in found)
    variance = variance / total / total
    ends = score_interval(mean, variance, _trials([shape for _, shape in found]), z)
    return exact(mean, math.sqrt(variance), *ends)


class OverlapMetric(ClassMetric):
    """A formula that needs no true negatives, and so can also take sets of labels."""

    def __init__(
        self,
        threshold: float | str | None = None,
        *,
        average: Average | Literal["samples"] = "binary",
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        zero_division: float | None = None,
        multilabel: bool = False,
        name: str | None = None,
    ) -> None:
        given = threshold, pos_label, labels, zero_division, name
        self._start_either(multilabel, *given, average=average)

    def _start_either(self, multilabel: Any, *given: Any, **more: Any) -> None:
        if multilabel not in (True, False):
            raise TypeError(f"multilabel={multilabel!r} is not True or False.")
        if not multilabel:
            if more["average"] == "samples":
                raise ValueError('average="samples" is for sets of labels. Set multilabel=True.')
            return self._start(*given, **more)
        threshold, pos_label, labels, zero_division, name = given
        if threshold is not None or pos_label is not None:
            raise ValueError(
                "multilabel=True takes the set of labels that the model chose, so it has no use "
                "for threshold= or pos_label=. Leave them out."
            )
        average = "micro" if more["average"] == "binary" else more["average"]
        self._average = average if average == "samples" else arguments.average(average)
        self._family, self._zero_division = "sets", arguments.zero_division(zero_division)
        kind = "set_counts" if average in ("micro", "samples") else "label_counts"
        spec = Spec(kind, labels=arguments.labels(labels), reads="set")
        more |= {"average": average, "labels": spec.labels, "zero_division": self._zero_division}
        return self._declare(spec, name, **more, multilabel=True)

    def _value(self, subject: Any) -> Any:
        if self._family != "sets":
            return super()._value(subject)
        summary = self._summary(subject, 1.0)
        if isinstance(summary, dict):
            return {label: found.value for label, found in summary.items()}
        return summary.value

    def _summary(self, subject: Any, z: float) -> Any:
        if self._family != "sets":
            return super()._summary(subject, z)
        if not subject.n:
            return {} if self._average is None else exact(self._filled(NAN))
        if self._average == "samples":
            return mean_over_events(subject, self._of_event, z)
        shapes = shapes_of(subject)
        if self._average == "micro":
            value, variance, _ = self._pooled(shapes)
            return self._with_interval_if_defined(value, variance, shapes, z)
        counts, squares = _by_label(subject)
        if self._average is None:
            return {c: self._class_summary(counts[c], squares[c], z) for c in counts}
        return self._averaged(list(counts.values()), list(squares.values()), shapes, z)

    def _of_event(self, tp: int, fp: int, fn: int) -> float:
        value = self._of_class(tp, fp, fn, 0)
        return float(value if value == value or self._zero_division is not None else 0.0)

    def _pooled(self, shapes: list[Shape]) -> tuple[float, float, float]:
        """The micro average, its variance, and its variance if each label were its own event."""
        tp, fp, fn = (math.fsum(c[at] * share for c, share, _ in shapes) for at in range(3))
        (slopes,) = slopes_by_count(lambda *four: four, self._formula, [(tp, fp, fn, 0.0)])
        together = apart = 0.0
        for counts, _, square in shapes:
            pairs = list(zip(counts, slopes, strict=False))
            pull = sum(count * slope for count, slope in pairs)
            together += square * pull * pull
            apart += square * sum(count * slope * slope for count, slope in pairs)
        return self._of_class(tp, fp, fn, 0.0), together, apart

    def _averaged(
        self, counts: list[Counts], squares: list[Counts], shapes: list[Shape], z: float
    ) -> Summary:
        """The state does not show how labels covary, so take it from the micro average."""
        if not counts:
            return exact(self._filled(NAN))
        value = min(self._filled(self._combine(*summed(self._terms, counts))), 1.0)
        variance = math.fsum(
            square * slope * slope
            for slopes, four in zip(
                slopes_by_count(self._terms, self._combine, counts), squares, strict=True
            )
            for slope, square in zip(slopes, four, strict=True)
        )
        _, together, apart = self._pooled(shapes)
        variance *= together / apart if together > apart > 0 else 1.0
        return self._with_interval_if_defined(value, variance, shapes, z)

    def _with_interval_if_defined(
        self, value: float, variance: float, shapes: list[Shape], z: float
    ) -> Summary:
        if value != value or variance != variance:
            return exact(value)
        counted = [shape for shape in shapes if not math.isnan(self._formula(*shape[0], 0))]
        return self._with_interval(value, variance, _trials(counted), z)


def _by_label(subject: SetCounts) -> tuple[dict[Any, Counts], dict[Any, Counts]]:
    """Each label's counts as shares of all weight, and their squares. True negatives are left 0."""
    total = _total(subject)
    counts: dict[Any, Any] = {}
    squares: dict[Any, Any] = {}
    for label in in_order(subject.spec.labels or subject.by_label):
        cells = subject.by_label.get(label)
        counts[label] = *(cells.weight(at) / total if cells else 0.0 for at in range(3)), 0.0
        squares[label] = (
            *(cells.square(at) / total / total if cells else 0.0 for at in range(3)),
            0.0,
        )
    return counts, squares
