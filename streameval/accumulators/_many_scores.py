"""The scores of many small groups of events, sorted and binned together.

A group has a few to a few thousand events of weight 1. It gets the bins and counts that its own
accumulators would hold, for far less than it costs to make those.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from streameval.accumulators._bins import Bins
from streameval.accumulators._fixed_scores import FixedScores

if not cython.compiled:
    from streameval.accumulators._bin_table import level_for, position
    from streameval.accumulators._interpreted import (
        Doubles,
        Index,
        Int64Column,
        Int64s,
        Word,
        Words,
        bit_length,
        plain,
    )

_INFINITY, _NAN = float("inf"), float("nan")


class ManyScores:
    """Side `2 * group` is a group's negatives, and the next side its positives.

    The caller writes each side's scores into `scores` from `starts[side]` on, and then calls
    `sort`. Sides are padded with infinity to a few widths, so that numpy sorts them as tables.
    """

    def __init__(self, sizes: Any) -> None:
        self.sizes: Int64Column = plain(sizes)
        self.starts: Int64s = plain(np.empty(len(sizes), np.int64))
        self._tables: list[Any] = []  # each one's start, end and width
        order: Int64Column = plain(sizes.argsort().astype(np.int64, copy=False))
        first: Index = 0
        end: Index = 0
        width: Index = 0
        shift: Index
        at: Index
        for at in range(len(order)):
            if self.sizes[order[at]] >= width:  # each side must end in infinity
                if width:
                    self._tables.append((first, end, width))
                shift = max(bit_length(self.sizes[order[at]]) - 3, 2)
                first, width = end, ((self.sizes[order[at]] >> shift) + 1) << shift
            self.starts[order[at]] = end
            end += width
        self._tables.append((first, end, max(width, 1)))
        self._scores = np.full(end, _INFINITY)
        self.scores: Doubles = plain(self._scores)

    def sort(self) -> int:
        for first, end, width in self._tables:
            self._scores[first:end].reshape(-1, width).sort()
        return 0

    def counts_at(self, threshold: float) -> list[tuple[int, int, int, int]]:
        """Each group's confusion counts, in the order of the cells of `BinaryCounts`."""
        found = []
        side: Index
        for side in range(0, len(self.sizes), 2):
            cleared: Index = self._count_below(side, threshold)
            missed: Index = self._count_below(side + 1, threshold)
            found.append(
                (cleared, self.sizes[side] - cleared, missed, self.sizes[side + 1] - missed)
            )
        return found

    def _count_below(self, side: Index, threshold: float) -> Index:
        low: Index = 0
        high: Index = self.sizes[side]
        middle: Index
        while low < high:
            middle = (low + high) >> 1
            if self.scores[self.starts[side] + middle] < threshold:
                low = middle + 1
            else:
                high = middle
        return low


class ManyBins:
    """Group n has the bins from `bounds[n]` up to `bounds[n + 1]` of three shared columns."""

    def __init__(self, source: ManyScores, spec: Any) -> None:
        self._spec = spec
        self.sizes: Int64Column = source.sizes
        self.groups: Index = len(self.sizes) // 2
        self._columns = np.empty((3, len(source.scores)))
        self.negative: Doubles = plain(self._columns[0])
        self.positive: Doubles = plain(self._columns[1])
        self.scores: Doubles = plain(self._columns[2])
        self._id_column = np.empty(len(source.scores), np.uint64)
        self._ids: Words = plain(self._id_column)
        self.bounds: Int64s = plain(np.zeros(self.groups + 1, np.int64))
        self._levels: Int64s = plain(np.zeros(self.groups, np.int64))
        max_bins: Index = spec.max_bins
        group: Index
        stop: Index
        with cython.nogil:
            for group in range(self.groups):
                stop = self._add_distinct(source, group, self.bounds[group])
                if stop - self.bounds[group] > max_bins:
                    stop = self._coarsen(group, self.bounds[group], stop, max_bins)
                self.bounds[group + 1] = stop

    def of_group(self, group: Index) -> Any:
        """One group's scores, for a formula to read."""
        span = slice(self.bounds[group], self.bounds[group + 1])
        bins = Bins(*self._columns[:, span])
        if self._levels[group]:
            bins.ids, bins.level = self._id_column[span].view(np.int64), self._levels[group]
        return FixedScores(self._spec, bins, self.sizes[2 * group], self.sizes[2 * group + 1])

    def _add_distinct(self, source: ManyScores, group: Index, start: Index) -> Index:
        """Merge a group's sides into a bin for each score. Gives where the bins end."""
        negative: Index = source.starts[2 * group]
        positive: Index = source.starts[2 * group + 1]
        at: Index = start - 1
        negatives: Index = 0
        positives: Index = 0
        last: float = _INFINITY
        score: float
        side: Index
        is_tie: Index
        _event: Index
        # There is no branch, since none could be predicted.
        for _event in range(self.sizes[2 * group] + self.sizes[2 * group + 1]):
            side = source.scores[positive] < source.scores[negative]
            score = min(source.scores[positive], source.scores[negative]) + 0.0
            is_tie = score == last
            at += 1 - is_tie
            negatives = negatives * is_tie + 1 - side
            positives = positives * is_tie + side
            self.negative[at], self.positive[at] = negatives, positives
            self.scores[at] = last = score
            negative += 1 - side
            positive += side
        return at + 1

    def _coarsen(self, group: Index, start: Index, stop: Index, max_bins: Index) -> Index:
        """Join bins as a histogram does when they are too many. Gives where they end now."""
        at: Index
        for at in range(start, stop):
            self._ids[at] = position(self.scores[at])
        level: Index = max(level_for(self._ids, start, stop, max_bins), 1)
        self._levels[group] = level
        kept: Index = start - 1
        negatives: Index = 0
        positives: Index = 0
        last: Word = (self._ids[start] >> level) + 1
        joins: Index
        for at in range(start, stop):
            joins = self._ids[at] >> level == last
            kept += 1 - joins
            negatives = negatives * joins + cython.cast(Index, self.negative[at])
            positives = positives * joins + cython.cast(Index, self.positive[at])
            self.negative[kept], self.positive[kept] = negatives, positives
            self.scores[kept] = _NAN if joins else self.scores[at]
            self._ids[kept] = last = self._ids[at] >> level
        return kept + 1
