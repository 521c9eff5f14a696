"""A snapshot of scores by class, in order: what every ranking formula reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streameval.accumulators._columns import Array
from streameval.accumulators._grid import lowest_scores


@dataclass
class Bins:
    """The occupied bins, lowest scores first, with the weight of each class in them.

    `scores` is NaN for a mixed bin, one that has held more than one distinct score. `typical` is
    each class's weighted mean weight (sum of squares over sum), which scales sampling variance.
    """

    negative: Array
    positive: Array
    scores: Array
    typical: tuple[float, float] = (1.0, 1.0)
    weighted: bool = False
    ids: Array | None = None
    level: int = 0

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def mixed(self) -> Array:
        return np.asarray(np.isnan(self.scores))

    @cached_property
    def thresholds(self) -> Array:
        """Exactly the events of a bin and of those above it score at least this."""
        if self.ids is None or not self.level:
            return self.scores
        return np.where(self.mixed, lowest_scores(self.ids << self.level), self.scores)

    @cached_property
    def ceilings(self) -> Array:
        """No event of a bin scores more than this."""
        if self.ids is None or not self.level:
            return self.scores
        beyond = lowest_scores((self.ids + 1) << self.level)
        return np.where(self.mixed, np.nextafter(beyond, -np.inf), self.scores)

    def split_at(self, threshold: float) -> tuple[int, float]:
        """The first bin that `threshold` flags, and the threshold moved out of any mixed bin."""
        first = int(np.searchsorted(self.ceilings, threshold))
        inside = first < len(self) and self.thresholds[first] < threshold
        return first, float(self.thresholds[first]) if inside else threshold
