"""Whether probabilities mean what they say."""

import math
from collections.abc import Iterable

from streameval.accumulators._spec import Spec
from streameval.accumulators._sums import Calibration
from streameval.metrics import _arguments as arguments
from streameval.metrics._arguments import Label
from streameval.metrics._base import Metric
from streameval.metrics._losses import probability_classes
from streameval.metrics._uncertainty import NAN, Summary, exact

__all__ = ["CalibrationError"]


class CalibrationError(Metric):
    """The mean gap between probability and outcome rate, over `n_bins` even bins.

    Given a probability for each class, it judges that of the top class.
    """

    _family = "probability"
    _better = -1
    _first_argument = "n_bins"

    def __init__(
        self,
        n_bins: int = 10,
        *,
        pos_label: Label | None = None,
        labels: Iterable[Label] | None = None,
        name: str | None = None,
    ) -> None:
        settings = probability_classes(pos_label, labels)
        settings["n_bins"] = arguments.whole("n_bins", n_bins, 1, 1000)
        self._declare(Spec("calibration", **settings), name, **settings)

    def _value(self, subject: Calibration) -> float:
        if not subject.n:
            return NAN
        _, outcomes, probabilities = subject.sums.values()[:-1].reshape(-1, 3).T
        return min(float(abs(outcomes - probabilities).sum()) / subject.totals.weight(0), 1.0)

    def _summary(self, subject: Calibration, z: float) -> Summary:
        value = self._value(subject)
        if subject.n < 2:
            return exact(value)
        sums = subject.sums.values()
        error = math.sqrt(max(sums[-1], 0.0)) / subject.totals.weight(0)
        # Noise in each bin adds to the gaps, by at most this much on average.
        bias = error * math.sqrt(2 / math.pi * int((sums[:-1:3] > 0).sum()))
        return exact(value, error, max(value - bias - z * error, 0.0), min(value + z * error, 1.0))
