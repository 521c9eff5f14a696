"""Scores whose bins are already worked out, for formulas to read."""

from typing import Any

from streameval.accumulators._bins import Bins
from streameval.accumulators._scores import Scores


class FixedScores(Scores):
    """Of events of weight 1. It takes no more."""

    def __init__(self, spec: Any, bins: Bins, negatives: int, positives: int) -> None:
        super().__init__(spec)
        self._bins, self.n = bins, negatives + positives
        self.totals.put_units(0, negatives)
        self.totals.put_units(1, positives)

    def bins(self) -> Bins:
        return self._bins
