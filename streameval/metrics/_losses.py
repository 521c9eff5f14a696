"""Metrics that are the mean of a loss."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

from streameval.accumulators._exact import divide, to_exact
from streameval.accumulators._spec import Spec
from streameval.accumulators._sums import SATURATED, Losses, Sums
from streameval.metrics import _arguments as arguments
from streameval.metrics._arguments import Label
from streameval.metrics._base import Metric
from streameval.metrics._intervals import log_interval, score_interval, student
from streameval.metrics._uncertainty import NAN, Summary, exact

__all__ = ["MAE", "MAPE", "MSE", "RMSE", "SMAPE", "Brier", "LogLoss", "MeanError"]


class MeanLoss(Metric):
    _family = "regression"
    _better = -1
    _range = (0.0, math.inf)
    _loss: ClassVar[str]

    def __init__(self, *, name: str | None = None) -> None:
        self._declare(Spec("losses", loss=self._loss), name)

    def _value(self, subject: Losses) -> float:
        return _mean(subject)

    def _summary(self, subject: Losses, z: float) -> Summary:
        mean, sums = _mean(subject), subject.sums
        weight, square = subject.totals.weight(0), subject.totals.square(0)
        trials = effective_events(subject)
        if not (trials > 1.001 and math.isfinite(mean)) or sums.value(1) >= SATURATED:
            return exact(mean)
        crossed = sums.value(0)
        if subject.totals.is_weighted():
            crossed = divide(sums.exact(0) - sums.exact(3) + sums.exact(4), to_exact(1))
        spread = max(sums.value(1) - 2 * mean * crossed + mean * mean * square, 0.0)
        error = math.sqrt(spread * trials / (trials - 1)) / weight
        return exact(mean, error, *self._limits(mean, error, trials, z))

    def _limits(self, mean: float, error: float, trials: float, z: float) -> tuple[float, float]:
        quantile = student(z, trials - 1)
        if self._range[0] < 0:
            return mean - quantile * error, mean + quantile * error
        # Losses are skewed, and an interval for their logarithm allows for that.
        low, high = log_interval(mean, error, quantile)
        return low, max(min(high, self._range[1]), mean)


class MeanShare(MeanLoss):
    """The mean of a number from 0 to 1, of which more is better."""

    _better = 1
    _range = (0.0, 1.0)

    def _limits(self, mean: float, error: float, trials: float, z: float) -> tuple[float, float]:
        return score_interval(mean, error * error * (trials - 1) / trials, trials, z)


class RootMeanLoss(MeanLoss):
    def _value(self, subject: Losses) -> float:
        return math.sqrt(_mean(subject))

    def _summary(self, subject: Losses, z: float) -> Summary:
        squared = super()._summary(subject, z)
        root = Summary(*map(math.sqrt, squared))
        return root._replace(standard_error=squared.standard_error / (2 * root.value or 1))


def effective_events(subject: Sums) -> float:
    """Kish's effective sample size."""
    weight, square = subject.totals.weight(0), subject.totals.square(0)
    return weight / square * weight if square > 1e-290 else NAN


def _mean(losses: Losses) -> float:
    if not losses.n or losses.sums.value(2):
        return NAN
    total, weight = losses.sums.value(0), losses.totals.weight(0)
    return divide(losses.sums.exact(0), to_exact(weight)) if math.isinf(total) else total / weight


class MAE(MeanLoss):
    """The mean absolute error.

    >>> import streameval as se
    >>> mae = se.MAE()
    >>> mae.update_many([3.0, 5.0], [2.5, 6.5])
    >>> mae.get()
    1.0
    """

    _loss = "absolute"


class MSE(MeanLoss):
    """The mean squared error."""

    _loss = "squared"


class RMSE(RootMeanLoss):
    """The root of the mean squared error."""

    _loss = "squared"


class MAPE(MeanLoss):
    """The mean of |error| / |truth|, as a fraction. NaN while any truth is 0."""

    _loss = "percent"


class SMAPE(MeanLoss):
    """The mean of 2 |error| / (|truth| + |prediction|), from 0 to 2. Predicting 0 for 0 costs 0."""

    _loss = "symmetric"
    _range = (0.0, 2.0)


class MeanError(MeanLoss):
    """The mean of prediction minus truth: above 0, the model predicts too much."""

    _loss = "signed"
    _better = 0
    _range = (-math.inf, math.inf)


class _ProbabilityLoss(MeanLoss):
    _family = "probability"

    def __init__(
        self,
        *,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        name: str | None = None,
    ) -> None:
        classes = probability_classes(pos_label, labels)
        self._declare(Spec("losses", loss=self._loss, **classes), name, **classes)


def probability_classes(pos_label: Any, labels: Any) -> dict[str, Any]:
    if pos_label is not None and labels is not None:
        raise ValueError(
            "pass pos_label= for one probability an event or labels= for a row, not both."
        )
    return {"pos_label": arguments.pos_label(pos_label), "labels": arguments.labels(labels)}


class LogLoss(_ProbabilityLoss):
    """The mean of -ln(p), where p is the probability given to the true class.

    p is clipped to stay 2.2e-16 away from 0 and 1.
    """

    _loss = "log"


class Brier(_ProbabilityLoss):
    """The mean squared error of probabilities: 0 to 1 for two classes, 0 to 2 for more."""

    _loss = "brier"
    _range = (0.0, 2.0)
