"""The ranking metrics of credit scoring and of marketing."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streameval.accumulators._columns import Array
from streameval.accumulators._scores import Scores
from streameval.metrics import _areas as areas
from streameval.metrics._arguments import DEFAULT_MAX_BINS, Average, Label
from streameval.metrics._curves import rates, shares
from streameval.metrics._intervals import logit_interval
from streameval.metrics._ranking import PrecisionAtTop
from streameval.metrics._ranking_base import RankingMetric, effective_events

__all__ = ["Gain", "Gini", "Lift"]


class Gini(RankingMetric):
    """Twice the ROC AUC, less 1: 0 by chance, and 1 for a perfect ranking."""

    _range = (-1.0, 1.0)

    def _binary_value(self, scores: Scores) -> float:
        return float(areas.roc_auc(scores))

    def _measure(self, scores: Scores) -> Any:
        return areas.measure_roc_auc(scores.bins())

    def _formula(self, tp: Array, fp: Array) -> Any:
        return (np.diff(rates(fp)) * (rates(tp)[..., 1:] + rates(tp)[..., :-1]) / 2).sum(axis=-1)

    def _limits(
        self, value: float, variance: float, trials: float, z: float
    ) -> tuple[float, float]:
        return logit_interval(value, variance, trials, z)

    def _trials(self, scores: Scores) -> float:
        return min(effective_events(scores, 0), effective_events(scores, 1))


class Gain(PrecisionAtTop):
    """The share of all positives that are within the highest-scoring `share` of events.

    Events at the cut count in part.

    >>> import streameval as se
    >>> gain = se.Gain(0.25)
    >>> gain.update_many([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1])
    >>> gain
    gain@0.25: 0.5
    """

    def _formula(self, tp: Array, fp: Array) -> Any:
        flagged = rates(tp + fp)
        taken = shares(np.diff(np.minimum(flagged, self._share)), np.diff(flagged), 0.0)
        # An event too light to widen the flagged share is inside if it lies before the cut.
        taken = np.where(flagged[..., 1:] <= self._share, 1.0, taken)
        return np.minimum((taken * np.diff(rates(tp))).sum(axis=-1) + 0 * rates(tp)[..., -1], 1.0)

    def _trials(self, scores: Scores) -> float:
        return effective_events(scores, 1)


class Lift(Gain):
    """The precision within the highest-scoring `share` of events, over the share of positives."""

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
        super().__init__(
            share, average=average, max_bins=max_bins, pos_label=pos_label, labels=labels, name=name
        )
        self._range = (0.0, 1 / self._share)
