"""What a model's decisions cost."""

import math
from typing import Any

from streameval.metrics import _arguments as arguments
from streameval.metrics._arguments import Label
from streameval.metrics._confusion_counts import positive_counts, positive_squares
from streameval.metrics._intervals import score_interval
from streameval.metrics._label_base import ClassMetric, ratio
from streameval.metrics._uncertainty import Summary, exact

__all__ = ["Cost"]

_LARGEST = 1e100


class Cost(ClassMetric):
    """The mean cost of an event, given what each outcome costs. A gain is a cost below 0.

    It is a weighted mean, so with amounts of money as weights it is the cost of a unit of money.
    As text it is "cost@5:120", or with all four "cost@5:120:-20:0", in the order fp, fn, tp, tn.

    >>> import streameval as se
    >>> cost = se.Cost(fp=5, fn=120, threshold=0.5)
    >>> cost.update_many([1, 0, 1, 0], [0.9, 0.6, 0.2, 0.1])
    >>> cost.get()
    31.25
    """

    _better = -1
    _follows_monitor = True
    _first_argument = "fp"
    _further_arguments = ("fn", "tp", "tn")

    def __init__(
        self,
        fp: float,
        fn: float,
        tp: float = 0,
        tn: float = 0,
        *,
        threshold: float | None = None,
        pos_label: Label | None = None,
        name: str | None = None,
    ) -> None:
        given = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
        costs = {key: arguments.number(key, given[key], -_LARGEST, _LARGEST) for key in given}
        if arguments.threshold(threshold) == "top":
            raise ValueError(
                'Cost is for two classes, and threshold="top" for many. Give a number.'
            )
        self._costs = tuple(costs.values())
        self._range = (0.0 if min(self._costs) >= 0 else -math.inf, math.inf)
        self._start(threshold, pos_label, None, None, name, average="binary")
        self._arguments = costs | {key: self._arguments[key] for key in ("threshold", "pos_label")}

    def _formula(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        total = tp + fp + fn + tn
        shares = (ratio(count, total) for count in (tp, fp, fn, tn))
        return sum(cost * share for cost, share in zip(self._costs, shares, strict=True))

    def _summary(self, subject: Any, z: float) -> Summary:
        """Wilson's interval between the least and the greatest cost, as errors are often rare."""
        counts, squares = positive_counts(subject), positive_squares(subject)
        value, least, total = self._formula(*counts), min(self._costs), sum(counts)
        span = max(self._costs) - least
        if value != value or not span:
            return exact(value, 0 * value, value, value)
        shares = [square / total / total for square in squares]
        pairs = zip(self._costs, shares, strict=True)
        variance = sum(share * ((cost - value) / span) ** 2 for cost, share in pairs)
        ends = score_interval((value - least) / span, variance, ratio(1.0, sum(shares)), z)
        low, high = (least + span * end for end in ends)
        return exact(value, span * math.sqrt(variance), min(low, value), max(high, value))
