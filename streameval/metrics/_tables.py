"""The two label metrics whose value is a table."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.accumulators._columns import Array
from streameval.metrics._arguments import Label
from streameval.metrics._base import Estimate
from streameval.metrics._confusion_counts import ConfusionCounts, confusion_counts
from streameval.metrics._intervals import wilson
from streameval.metrics._label_base import ClassMetric, LabelMetric, ratio
from streameval.metrics._labels import F1, IBA, GeometricMean, Precision, Recall, Specificity
from streameval.metrics._uncertainty import Summary, exact, z_for

__all__ = ["ClassificationReport", "ConfusionMatrix"]

_MOST_CLASSES_SHOWN = 30
_REPORTED = {
    "precision": Precision,
    "recall": Recall,
    "specificity": Specificity,
    "f1": F1,
    "geometric_mean": GeometricMean,
    "iba": IBA,
}


class _Table(LabelMetric):
    _better = 0
    # Whether, with a threshold, a class is listed before any event has it.
    _lists_both_sides = False

    def _rows(self, found: ConfusionCounts) -> list[list[str]]:
        """A header and then the body, as text."""
        raise NotImplementedError

    def _counts(self) -> ConfusionCounts:
        with self._lock:
            return confusion_counts(self._subject, self._lists_both_sides)

    def _count(self, found: ConfusionCounts, weight: float) -> float:
        count = weight * found.scale * self._unit
        return int(count) if count.is_integer() and count < 2**53 else count

    def __repr__(self) -> str:
        rows = self._rows(self._counts())
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in rows
        )

    def _repr_html_(self) -> str:
        from html import escape

        def line(row: Sequence[str], tag: str) -> str:
            cells = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row[1:])
            return f"<tr><th>{escape(row[0])}</th>{cells}</tr>"

        header, *body = self._rows(self._counts())
        lines = "".join(line(row, "td") for row in body)
        return f"<table><thead>{line(header, 'th')}</thead><tbody>{lines}</tbody></table>"


def _count_text(count: float) -> str:
    return f"{count:,}" if isinstance(count, int) else f"{count:,.6g}"


class ConfusionMatrix(_Table):
    """The number of events, or their total weight, for each true and predicted class.

    >>> import streameval as se
    >>> matrix = se.ConfusionMatrix()
    >>> matrix.update_many(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    >>> matrix.get()["cat"]["dog"]  # the true class, then the predicted one
    1
    """

    _range = (0.0, np.inf)
    _lists_both_sides = True

    @property
    def classes(self) -> list[Label]:
        """The classes seen, in the order of `to_numpy`. With a threshold, both."""
        return self._counts().classes

    def to_numpy(self) -> Array:
        """The matrix, with true classes as rows."""
        found = self._counts()
        matrix = np.zeros((len(found.classes),) * 2)
        for cell in found.cells:
            matrix[cell.true, cell.predicted] = self._count(found, cell.weight)
        return matrix

    def _value(self, subject: Any) -> dict[Any, Any]:
        found = confusion_counts(subject, both_sides=True)
        rows: dict[Any, Any] = {label: Counter() for label in found.classes}
        for true, predicted, weight, _ in found.cells:
            rows[found.classes[true]][found.classes[predicted]] = self._count(found, weight)
        return rows

    def _summary(self, subject: Any, z: float) -> dict[Any, dict[Any, Summary]]:
        found = confusion_counts(subject, both_sides=True)
        rows: dict[Any, dict[Any, Summary]] = {label: {} for label in found.classes}
        for true, predicted, weight, _ in found.cells:
            rows[found.classes[true]][found.classes[predicted]] = self._share(found, weight, z)
        return rows

    def _share(self, found: ConfusionCounts, weight: float, z: float) -> Summary:
        total = sum(found.counts[0])
        low, high = wilson(weight / total, ratio(total * total, sum(found.squares[0])), z)
        count, whole = self._count(found, weight), self._count(found, total)
        return exact(count, np.nan, min(low * whole, count), max(high * whole, count))

    def _estimates(self, accumulator: Any, level: float = 0.95) -> list[Estimate]:
        return [
            Estimate.of(self.name, f"{true} -> {predicted}", summary)
            for true, row in self._summary(accumulator, z_for(level)).items()
            for predicted, summary in row.items()
        ]

    def _rows(self, found: ConfusionCounts) -> list[list[str]]:
        names = [str(label) for label in found.classes[:_MOST_CLASSES_SHOWN]]
        body = [["0"] * len(names) for _ in names]
        for true, predicted, weight, _ in found.cells:
            if max(true, predicted) < len(names):
                body[true][predicted] = _count_text(self._count(found, weight))
        rows = [["true \\ predicted", *names]]
        rows += [[name, *row] for name, row in zip(names, body, strict=True)]
        if hidden := len(found.classes) - len(names):
            rows.append([f"({hidden:,} more classes)", *[""] * len(names)])
        return rows


class ClassificationReport(_Table):
    """The main metrics of each class, which print as a table.

    `get()[label]` is a dict of precision, recall, specificity, f1, geometric_mean, iba and support.
    """

    def _columns(self, average: Any = None) -> dict[str, ClassMetric]:
        return {
            name: metric(average=average, zero_division=self._zero_division)
            for name, metric in _REPORTED.items()
        }

    def _value(self, subject: Any) -> Any:
        found, columns = confusion_counts(subject), self._columns()
        return {
            label: {name: metric._of_class(*counts) for name, metric in columns.items()}
            | {"support": self._count(found, counts[0] + counts[2])}
            for label, counts in zip(found.classes, found.counts, strict=True)
        }

    def _summary(self, subject: Any, z: float) -> dict[Any, dict[str, Summary]]:
        found, columns = confusion_counts(subject), self._columns()
        return {
            label: {name: m._class_summary(counts, squares, z) for name, m in columns.items()}
            | {"support": exact(self._count(found, counts[0] + counts[2]))}
            for label, counts, squares in zip(
                found.classes, found.counts, found.squares, strict=True
            )
        }

    def _estimates(self, accumulator: Any, level: float = 0.95) -> list[Estimate]:
        return [
            Estimate.of(f"{self.name}.{column}", label, summary)
            for label, row in self._summary(accumulator, z_for(level)).items()
            for column, summary in row.items()
        ]

    def _rows(self, found: ConfusionCounts) -> list[list[str]]:
        def row(name: Any, values: list[float], support: float) -> list[str]:
            texts = [f"{value:.3f}" if value == value else "-" for value in values]
            return [str(name), *texts, _count_text(self._count(found, support))]

        columns = self._columns().values()
        rows = [["class", "precision", "recall", "specificity", "F1", "G-mean", "IBA", "support"]]
        for label, counts in zip(found.classes, found.counts, strict=True):
            rows.append(row(label, [m._of_class(*counts) for m in columns], counts[0] + counts[2]))
        for average in ("macro", "weighted") if found.classes else ():
            values = [metric._matrix_value(found) for metric in self._columns(average).values()]
            rows.append(row(f"({average})", values, sum(found.counts[0])))
        return rows
