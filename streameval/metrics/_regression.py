"""Regression metrics that are more than a mean loss."""

import math
from typing import Any

import numpy as np

from streameval.accumulators._bins import Bins
from streameval.accumulators._error_sizes import ErrorSizes
from streameval.accumulators._exact import UNIT, divide
from streameval.accumulators._spec import Spec
from streameval.accumulators._sums import SATURATED, Moments
from streameval.metrics import _arguments as arguments
from streameval.metrics._arguments import DEFAULT_MAX_BINS
from streameval.metrics._base import Metric
from streameval.metrics._intervals import log_interval, student, wilson
from streameval.metrics._ranking_base import effective_events
from streameval.metrics._uncertainty import NAN, UNDEFINED, Summary, exact

__all__ = ["R2", "ErrorQuantile"]


class R2(Metric):
    """The share of the truth's variance that the predictions explain. NaN for a constant truth."""

    _family = "regression"
    _range = (-math.inf, 1.0)

    def __init__(self, *, name: str | None = None) -> None:
        self._declare(Spec("moments"), name)

    def _value(self, subject: Moments) -> float:
        return 1 - _unexplained(subject)[0]

    def _summary(self, subject: Moments, z: float) -> Summary:
        share, scatter = _unexplained(subject)
        weight, square = subject.totals.weight(0), subject.totals.square(0)
        trials = weight / square * weight if square > 1e-290 else NAN
        if not (math.isfinite(share) and trials > 2):
            return exact(1 - share)
        sums = subject.sums.values().tolist()
        mean = sums[0] / weight
        y1, y2, y3, y4, s0, s1, s2, ss = sums[3:]
        if mean * mean * weight > 1e6 * scatter or not 1e-280 < max(y4, ss) < SATURATED:
            # Fourth powers have lost the spread; this is the most that normal errors give.
            error = 2 * share / math.sqrt(trials)
        else:
            fourth = y4 + mean * (-4 * y3 + mean * (6 * y2 + mean * (-4 * y1 + mean * square)))
            crossed = s2 + mean * (-2 * s1 + mean * s0)
            error = math.sqrt(max(ss - 2 * share * crossed + share * share * fourth, 0.0)) / scatter
        low, high = log_interval(share, error, student(z, trials - 2))
        return exact(1 - share, error, 1 - high, 1 - low)


def _unexplained(moments: Moments) -> tuple[float, float]:
    """The squared error as a share of the truth's scatter about its mean, and that scatter."""
    sums, totals = moments.sums, moments.totals
    weight = totals.unit_events(0) * UNIT + (totals.weighted.exact(0) if totals.weighted else 0)
    scatter = weight * sums.exact(1) - sums.exact(0) ** 2
    size = divide(scatter, weight * UNIT)
    # Below this, products underflow and are no longer exact.
    if not size > 1e-280:
        return NAN, NAN
    return divide(weight * sums.exact(2), scatter), size


class ErrorQuantile(Metric):
    """The `q` quantile of the absolute error.

    Unweighted it is numpy's default quantile; weighted, the averaged inverted CDF. At 0.5 both
    are scikit-learn's median absolute error.
    """

    _family = "regression"
    _better = -1
    _range = (0.0, math.inf)
    _first_argument = "q"

    def __init__(
        self, q: float, *, max_bins: int | None = DEFAULT_MAX_BINS, name: str | None = None
    ) -> None:
        self._q = arguments.number("q", q, 0, 1)
        max_bins = arguments.max_bins(max_bins)
        self._declare(Spec("error_sizes", max_bins=max_bins), name, q=self._q, max_bins=max_bins)

    def _value(self, subject: ErrorSizes) -> float:
        return _quantile(subject.sizes.bins(), self._q)[0] if subject.n else NAN

    def _summary(self, subject: ErrorSizes, z: float) -> Summary:
        if not subject.n:
            return UNDEFINED
        bins = subject.sizes.bins()
        value, least, most = _quantile(bins, self._q)
        trials = effective_events(subject.sizes, 0)
        if not trials > 1.001:
            return Summary(value, least, most, NAN, NAN, NAN)
        # Woodruff's method: the quantiles at the ends of the interval for the share itself.
        low, high = (_quantile(bins, share)[0] for share in wilson(self._q, trials, z))
        return Summary(
            value, least, most, (high - low) / (2 * z), min(low, value), max(high, value)
        )


def _quantile(bins: Bins, q: float) -> tuple[float, float, float]:
    """The estimate, with events spread evenly in each mixed bin, and its least and most."""
    reached = np.cumsum(bins.negative)
    places: Any
    if bins.weighted:
        places, part = q * reached[-1] * np.array([1 - 1e-14, 1 + 1e-14]), 0.5
    else:
        below, part = divmod(q * (reached[-1] - 1), 1)
        places = below + np.array([0.5, 1.5])
    at = np.minimum(np.searchsorted(reached, places), len(bins) - 1)
    least, most = np.maximum(bins.thresholds[at], 0.0), bins.ceilings[at]
    inside = 1 - np.clip(reached[at] - places, 0, bins.negative[at]) / bins.negative[at]
    value, least, most = (
        float(first + part * (second - first))
        for first, second in (least + inside * (most - least), least, most)
    )
    return value, min(least, value), max(most, value)
