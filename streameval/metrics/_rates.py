"""What the predictions and the labels are like, whether or not they agree."""

import math
from typing import Any, Self

from streameval.accumulators._binary import BinaryCounts
from streameval.accumulators._spec import Spec
from streameval.metrics import _arguments as arguments
from streameval.metrics._arguments import DEFAULT_MAX_BINS, Label
from streameval.metrics._base import Metric
from streameval.metrics._intervals import score_interval
from streameval.metrics._label_base import ratio
from streameval.metrics._losses import MeanLoss
from streameval.metrics._uncertainty import Summary, exact

__all__ = ["FlagRate", "MeanScore", "PositiveRate"]


class _Rate(Metric):
    _family = "rates"
    _better = 0
    _follows_monitor = True

    def _sides(self, subject: Any) -> list[tuple[float, float]]:
        """The weight and the squared weights of the other events, and of those that it counts."""
        raise NotImplementedError

    def _value(self, subject: Any) -> float:
        (others, _), (counted, _) = self._sides(subject)
        return float(ratio(counted, others + counted))

    def _summary(self, subject: Any, z: float) -> Summary:
        value = self._value(subject)
        if value != value:
            return exact(value)
        (others, of_others), (counted, of_counted) = self._sides(subject)
        total = others + counted
        variance = (of_others * value**2 + of_counted * (1 - value) ** 2) / total / total
        trials = ratio(total * total, of_others + of_counted)
        return exact(value, math.sqrt(variance), *score_interval(value, variance, trials, z))


def _pooled(counts: BinaryCounts, *groups: tuple[int, int]) -> list[tuple[float, float]]:
    weight, square = counts.cells.weight, counts.cells.square
    return [(weight(a) + weight(b), square(a) + square(b)) for a, b in groups]


class FlagRate(_Rate):
    """The share of events that are predicted positive. A monitor counts unlabelled ones too."""

    _first_argument = "threshold"
    _needs_label = False

    def __init__(
        self,
        threshold: float | None = None,
        *,
        pos_label: Label | None = None,
        name: str | None = None,
    ) -> None:
        given: dict[str, Any] = {
            "threshold": None if threshold is None else arguments.number("threshold", threshold),
            "pos_label": arguments.pos_label(pos_label),
        }
        self._declare(Spec("binary_counts", **given), name, **given)

    def _sides(self, subject: BinaryCounts) -> list[tuple[float, float]]:
        return _pooled(subject, (0, 2), (1, 3))


class PositiveRate(_Rate):
    """The share of events whose label is positive. It takes scores, and does not read them."""

    _is_flexible = True

    def __init__(self, *, pos_label: Label | None = None, name: str | None = None) -> None:
        positive = arguments.pos_label(pos_label)
        spec = Spec("scores", pos_label=positive, max_bins=DEFAULT_MAX_BINS)
        self._declare(spec, name, pos_label=positive)

    def _fitted(self, takes: str, max_bins: int | None) -> Self:
        counts = Spec("binary_counts", pos_label=self._spec.pos_label)
        return self._with_spec(
            counts if takes == "label" else self._spec._replace(max_bins=max_bins)
        )

    def _exact(self) -> Self:
        return self._blank()

    def _sides(self, subject: Any) -> list[tuple[float, float]]:
        if isinstance(subject, BinaryCounts):
            return _pooled(subject, (0, 1), (2, 3))
        return [(subject.totals.weight(side), subject.totals.square(side)) for side in (0, 1)]


class MeanScore(MeanLoss):
    """The mean score, or predicted number. A monitor counts unlabelled events too."""

    _family = "rates"
    _better = 0
    _range = (-math.inf, math.inf)
    _needs_label = False
    _is_flexible = True
    _follows_monitor = True

    def __init__(self, *, pos_label: Label | None = None, name: str | None = None) -> None:
        positive = arguments.pos_label(pos_label)
        spec = Spec("losses", loss="score", pos_label=positive, reads="score")
        self._declare(spec, name, pos_label=positive)

    def _fitted(self, takes: str, max_bins: int | None) -> Self:
        return self._with_spec(self._spec._replace(reads=takes)) if takes == "number" else self
