"""Metrics of forecasts: of a number, a quantile or an interval."""

import math

from streameval.accumulators._exact import divide
from streameval.accumulators._spec import Spec
from streameval.accumulators._sums import SATURATED, Ratios
from streameval.metrics import _arguments as arguments
from streameval.metrics._base import Metric
from streameval.metrics._intervals import log_interval, student
from streameval.metrics._losses import MeanLoss, MeanShare, RootMeanLoss, effective_events
from streameval.metrics._uncertainty import Summary, exact

__all__ = ["RMSLE", "WAPE", "Coverage", "IntervalWidth", "Pinball"]


class WAPE(Metric):
    """The sum of |error| over the sum of |truth|, as a fraction. NaN while every truth is 0."""

    _family = "regression"
    _better = -1
    _range = (0.0, math.inf)

    def __init__(self, *, name: str | None = None) -> None:
        self._declare(Spec("ratios"), name)

    def _value(self, subject: Ratios) -> float:
        return divide(subject.sums.exact(0), subject.sums.exact(1))

    def _summary(self, subject: Ratios, z: float) -> Summary:
        value, trials = self._value(subject), effective_events(subject)
        _, size, errors, crossed, sizes = subject.sums.values().tolist()
        if not (trials > 1.001 and math.isfinite(value)) or max(errors, sizes) >= SATURATED:
            return exact(value)
        spread = max(errors - 2 * value * crossed + value * value * sizes, 0.0)
        error = math.sqrt(spread * trials / (trials - 1)) / size
        return exact(value, error, *log_interval(value, error, student(z, trials - 1)))


class RMSLE(RootMeanLoss):
    """The root mean squared error of ln(1 + x). Truths and predictions must be above -1."""

    _loss = "squared_log"


class Pinball(MeanLoss):
    """The mean loss of a forecast of the `q` quantile.

    Each unit that it is too low costs `q`, and each that it is too high `1 - q`.

    >>> import streameval as se
    >>> pinball = se.Pinball(0.75)
    >>> pinball.update_many([10, 10], [6, 14])
    >>> pinball
    pinball@0.75: 2
    """

    _first_argument = "q"

    def __init__(self, q: float, *, name: str | None = None) -> None:
        q = arguments.number("q", q, 0, 1)
        self._declare(Spec("losses", loss="pinball", argument=q), name, q=q)


class Coverage(MeanShare):
    """The share of truths inside their predicted interval `(low, high)`, ends included."""

    _family = "regression"

    def __init__(self, *, name: str | None = None) -> None:
        self._declare(Spec("losses", loss="coverage", reads="interval"), name)


class IntervalWidth(MeanLoss):
    """The mean width of the predicted intervals `(low, high)`."""

    def __init__(self, *, name: str | None = None) -> None:
        self._declare(Spec("losses", loss="width", reads="interval"), name)
