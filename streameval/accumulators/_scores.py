"""What the score histogram and the exact ranks have in common."""

from __future__ import annotations

from typing import Any

import cython

from streameval.accumulators._binary import Binary, Cells
from streameval.accumulators._event import Event

if not cython.compiled:
    from streameval.accumulators._interpreted import Index


class Scores(Binary):
    """Scores by class. `totals` holds each side's weight."""

    def __init__(self, spec: Any) -> None:
        Binary.__init__(self, spec)
        self.totals = Cells(2)

    def put(self, score: float, side: Index, weight: float, sign: Index) -> int:
        """Count one score in or out, `n` and `totals` included. The weight is above 0."""
        raise NotImplementedError

    def has(self, score: float, side: Index, weight: float) -> bool:
        raise NotImplementedError

    def bins(self) -> Any:
        raise NotImplementedError

    def check(self, event: Event) -> int:
        self.true_side(event)
        if event.pred_object is not None:
            self.score_of(event)
        return 0

    def change(self, event: Event, sign: Index) -> int:
        return self.put(self.score_of(event), self.true_side(event), event.weight, sign)

    def contains(self, event: Event) -> bool:
        return self.has(self.score_of(event), self.true_side(event), event.weight)

    def prepare(self, batch: Any) -> Any:
        return self.sides(batch, batch.truth), self.scores(batch), batch.weights

    def typical_weights(self) -> Any:
        return tuple(
            [
                self.totals.square(side) / self.totals.weight(side)
                if self.totals.weight(side)
                else 1.0
                for side in (0, 1)
            ]
        )

    def counts_at(self, threshold: float) -> Any:
        """Confusion counts at a threshold asked after the fact, and the threshold they are for."""
        bins = self.bins()
        first, used = bins.split_at(threshold)
        counts = type(self.spec)("binary_counts", threshold=used, pos_label=self.pos_label).new()
        for side, weights in enumerate((bins.negative, bins.positive)):
            for flagged, weight in enumerate((weights[:first].sum(), weights[first:].sum())):
                if not bins.weighted:
                    counts.cells.put_units(2 * side + flagged, int(weight))
                elif weight:
                    # Bins do not keep squared weights or events, so share out the class's.
                    share = weight / self.totals.weight(side)
                    events = max(1, round(share * self.totals.events(side)))
                    square = share * self.totals.square(side)
                    counts.cells.put_total(2 * side + flagged, weight, square, events)
        counts.n = self.n
        return counts, used
