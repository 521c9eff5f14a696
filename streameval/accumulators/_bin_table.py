"""The bins of a score histogram, as a hash table that grows coarser to stay within its size."""

from __future__ import annotations

from array import array
from typing import Any

import cython
import numpy as np

from streameval.accumulators._exact import ExactSums
from streameval.accumulators._grid import block_table

if not cython.compiled:
    from math import inf as INFINITY
    from math import nextafter

    from streameval.accumulators._interpreted import (
        ALL_BITS,
        GOLDEN,
        GROUP,
        MANTISSA,
        MIXED,
        SIGN,
        VACANT,
        ByteColumn,
        DoubleColumn,
        Index,
        Int64,
        Int64Column,
        Word,
        Words,
        bit_length,
        bits_of,
        float_of,
        plain,
    )

BLOCKS = plain(block_table())
NO_SCORES = plain(np.zeros(0))


def position(score: float) -> Word:
    """Where the score lies on the grid. Masks stand in for branches, which would mispredict."""
    bits: Word = bits_of(score)
    mirrored: Word = ALL_BITS * (bits >> 52 == 1022)
    backwards: Word = mirrored | (ALL_BITS * (bits >> 63))
    bits ^= (bits ^ bits_of(1.0 - score)) & mirrored
    block: Word = BLOCKS[(bits >> 52) + (mirrored & 4096)]
    return ((block >> 6) << 6) + (((bits ^ backwards) & MANTISSA) >> (block & 63))


def bin_id(score: float, level: Index) -> Word:
    if level:
        return position(score) >> level
    bits: Word = bits_of(score)
    return bits ^ (SIGN | (ALL_BITS * (bits >> 63)))


def level_for(keys: Words, start: Index, stop: Index, max_bins: Index) -> Index:
    """How many bits some ascending keys must drop, for at most `max_bins` to stay distinct."""
    if not cython.compiled:
        joins = [0] * 65
    at: Index
    for at in range(65):
        joins[at] = 0
    # Neighbours fall together once the level passes the highest bit in which they differ.
    for at in range(start + 1, stop):
        joins[bit_length(keys[at] ^ keys[at - 1])] += 1
    count: Index = stop - start - joins[0]
    level: Index = 0
    while count > max_bins:
        level += 1
        count -= joins[level]
    return level


def whole_bins_below(bins: Any, edges: DoubleColumn) -> Any:
    """How many of a coarse histogram's bins lie below each edge. None if an edge cuts one."""
    ids: Int64Column = plain(bins.ids)
    scores: DoubleColumn = plain(bins.scores)
    level: Index = bins.level
    found = []
    edge: Index
    at: Index = 0
    for edge in range(len(edges)):
        key: Int64 = bin_id(edges[edge] + 0.0, level)
        if at and ids[at - 1] >= key:  # edges mostly ascend
            at = 0
        while at < len(ids) and ids[at] < key:
            at += 1
        is_shared: Index = at < len(ids) and ids[at] == key
        before: Int64 = bin_id(nextafter(edges[edge], -INFINITY) + 0.0, level)
        if is_shared and scores[at] != scores[at] and before == key:
            return None
        found.append(at + (1 if is_shared and scores[at] < edges[edge] else 0))
    return found


class BinTable:
    """At most `max_bins` bins, at the lowest level of the grid where the scores seen fit.

    That level depends on the set of scores alone, so order and sharding cannot change the state.
    At level 0 every distinct score has a bin.

    A bin is four words of `records`: its id, its score's bits (or MIXED, or VACANT once emptied),
    and its negatives and positives of weight 1. Other weights are summed in `weights`. `slots` is
    an open-addressing index of offsets into `records`. Offset 0 means none, and is no bin.
    """

    weights: Any
    order: Any

    def __init__(self, max_bins: Index, level: Index, capacity: Index) -> None:
        self.max_bins = max_bins
        self.level = level
        self.allocate(capacity)

    def allocate(self, capacity: Index) -> int:
        slot_bits: Index = 3
        one: Index = 1
        while one << slot_bits < 2 * capacity:
            slot_bits += 1
        self.records = array("Q", bytes(32 * (capacity + 1)))
        self.slots = array("i", bytes(one << (slot_bits + 2)))
        self.slot_mask: Index = (one << slot_bits) - 1
        self.hash_shift = 64 - slot_bits
        self.capacity = capacity
        self.used = self.occupied = 0
        self.weights = self.order = None
        return 0

    def home_of(self, key: Word) -> Index:
        return ((key * GOLDEN) & ALL_BITS) >> self.hash_shift

    def slot_of(self, key: Word) -> Index:
        slot: Index = self.home_of(key)
        while self.slots[slot] and self.records[self.slots[slot]] != key:
            slot = (slot + 1) & self.slot_mask
        return slot

    def claim(self, key: Word, score_bits: Word) -> Index:
        """The offset of the bin, which now knows that it holds this score."""
        at: Index = self.slots[self.slot_of(key)]
        if at == 0:
            return self.open_bin(key, score_bits)
        held: Word = self.records[at + 1]
        if (held != MIXED) & (held != score_bits):
            self.records[at + 1] = score_bits if held == VACANT else MIXED
            self.occupied += held == VACANT
        return at

    def open_bin(self, key: Word, score_bits: Word) -> Index:
        if self.used == self.capacity:
            # The slack past max_bins keeps a full histogram with vacant bins from thrashing.
            self.rebuild(self.level, min(2 * self.occupied, self.max_bins * 5 // 4) + 4)
        self.used += 1
        self.occupied += 1
        at: Index = 4 * self.used
        self.slots[self.slot_of(key)] = at
        self.records[at] = key
        self.records[at + 1] = score_bits
        return at

    def weight_sums(self) -> ExactSums:
        if self.weights is None:
            self.weights = ExactSums(2 * (self.capacity + 1))
        sums: ExactSums = self.weights
        return sums

    def rebuild(self, level: Index, capacity: Index) -> int:
        records: Words = self.records
        used: Index = self.used
        weights: ExactSums = self.weights
        before: Index = self.level
        self.allocate(capacity)
        self.level = level
        return self.pour(records, used, weights, before)

    def pour(self, records: Words, used: Index, weights: ExactSums | None, level: Index) -> int:
        """Add the bins of a histogram whose level is at most ours."""
        source: Index
        at: Index
        key: Word
        for source in range(4, 4 * used + 4, 4):
            if records[source + 1] == VACANT:
                continue
            if level:
                key = records[source] >> (self.level - level)
            else:
                key = bin_id(float_of(records[source + 1]), self.level)
            at = self.claim(key, records[source + 1])
            self.records[at + 2] += records[source + 2]
            self.records[at + 3] += records[source + 3]
            if weights is not None:
                sums: ExactSums = self.weight_sums()
                sums.add_from(at >> 1, weights, source >> 1)
                sums.add_from((at >> 1) + 1, weights, (source >> 1) + 1)
            if self.occupied > self.max_bins:
                self.coarsen()
        return 0

    def coarsen(self) -> int:
        return self.rebuild(max(self.level_with(NO_SCORES, 0), 1), self.capacity)

    def level_with(self, scores: DoubleColumn, start: Index) -> Index:
        """A level that our bins and the scores from `start`, or the first of them, will need."""
        stop: Index = min(len(scores), start + 4 * self.max_bins)
        found = np.empty(self.occupied + stop - start, dtype=np.uint64)
        keys: Words = plain(found)
        count: Index = 0
        at: Index
        for at in range(4, 4 * self.used + 4, 4):
            if self.records[at + 1] != VACANT:
                keys[count] = (
                    self.records[at] if self.level else position(float_of(self.records[at + 1]))
                )
                count += 1
        for at in range(start, stop):
            keys[count + at - start] = position(scores[at] + 0.0) >> self.level
        found.sort()
        return self.level + level_for(keys, 0, len(keys), self.max_bins)

    def make_way(self, scores: DoubleColumn) -> int:
        """Go to a level that these scores, all of which must then be counted, will need."""
        # Looking ahead takes a sort. Past the first coarsening, a few scores seldom repay it.
        is_worth_it = not self.level or len(scores) > self.max_bins // 4
        if is_worth_it and self.occupied + len(scores) > self.max_bins:
            level: Index = self.level_with(scores, 0)
            if level > self.level:
                self.rebuild(level, self.capacity)
        return 0

    def is_empty(self, at: Index) -> bool:
        if self.records[at + 2] or self.records[at + 3]:
            return False
        return self.weights is None or not (
            self.weights.value(at >> 1) or self.weights.value((at >> 1) + 1)
        )

    def count_group(self, scores: Any, sides: Any, size: Index) -> int:
        """Count up to GROUP events of weight 1.

        The passes are short and have no branch, so the processor works on many events at once.
        An event whose bin is not at home, or must change, counts at offset 0 and is then redone.
        """
        if not cython.compiled:
            keys, found = [0] * GROUP, [0] * GROUP
        level: Index = self.level
        missed: Word = 0
        is_missed: Word
        held: Word
        row: Index
        at: Index
        for row in range(size):
            keys[row] = bin_id(scores[row], level)
        for row in range(size):
            found[row] = self.slots[self.home_of(keys[row])]
        for row in range(size):
            at = found[row]
            held = self.records[at + 1]
            found[row] = at * (
                (self.records[at] == keys[row]) & ((held == MIXED) | (held == bits_of(scores[row])))
            )
        for row in range(size):
            at = found[row]
            self.records[at + 2 + sides[row]] += 1
            is_missed = at == 0
            missed |= is_missed << row
        while missed:
            row = bit_length(missed & ~(missed - 1)) - 1
            missed &= missed - 1
            at = self.claim(bin_id(scores[row], self.level), bits_of(scores[row]))
            self.records[at + 2 + sides[row]] += 1
            if self.occupied > self.max_bins:
                self.coarsen()
        return 0

    def count_columns(self, sides: ByteColumn, scores: DoubleColumn) -> int:
        """Count events of weight 1. Looking ahead spares most of the steps of coarsening."""
        row: Index = 0
        at: Index
        while row < len(scores):
            at = self.claim(bin_id(scores[row] + 0.0, self.level), bits_of(scores[row] + 0.0))
            self.records[at + 2 + (sides[row] != 0)] += 1
            if self.occupied > self.max_bins:
                self.rebuild(max(self.level_with(scores, row), 1), self.capacity)
            row = self.count_known(sides, scores, row + 1)
        return 0

    def count_known(self, sides: ByteColumn, scores: DoubleColumn, row: Index) -> Index:
        """Count rows for as long as their bins need no change, and return the first that does."""
        size: Index = len(scores)
        level: Index = self.level
        at: Index
        score: float
        held: Word
        while row < size:
            score = scores[row] + 0.0
            at = self.slots[self.slot_of(bin_id(score, level))]
            held = self.records[at + 1]
            if (at == 0) | ((held != MIXED) & (held != bits_of(score))):
                break
            self.records[at + 2 + (sides[row] != 0)] += 1
            row += 1
        return row

    def put(self, score: float, side: Index, weight: float, sign: Index) -> int:
        at: Index = self.claim(bin_id(score, self.level), bits_of(score))
        if weight == 1.0:
            self.records[at + 2 + side] += sign
        else:
            self.weight_sums().add((at >> 1) + side, sign * weight)
        if sign < 0 and self.is_empty(at):
            self.records[at + 1] = VACANT
            self.occupied -= 1
        elif self.occupied > self.max_bins:
            self.coarsen()
        return 0

    def has(self, score: float, side: Index, weight: float) -> bool:
        at: Index = self.slots[self.slot_of(bin_id(score, self.level))]
        if at == 0 or (self.records[at + 1] != MIXED and self.records[at + 1] != bits_of(score)):
            return False
        if weight == 1.0:
            return self.records[at + 2 + side] > 0
        return self.weight_sums().compare((at >> 1) + side, weight) >= 0

    def absorb(self, other: BinTable) -> int:
        if other.level > self.level:
            self.rebuild(other.level, max(self.room_with(other.occupied), self.occupied))
        return self.pour(other.records, other.used, other.weights, other.level)

    def room_with(self, bins: Index) -> Index:
        """The capacity that so many more bins could need."""
        return min(self.occupied + bins, self.max_bins + 1)

    def ordered(self) -> Any:
        """The numbers of the occupied records, lowest scores first."""
        table = np.asarray(self.records).reshape(-1, 4)
        # A record keeps its id and number until the next rebuild, so an order stays good.
        if self.order is None or len(self.order) != self.used:
            self.order = table[1 : self.used + 1, 0].argsort().astype(np.int64, copy=False) + 1
        return (
            self.order if self.occupied == self.used else self.order[table[self.order, 1] != VACANT]
        )

    def nbytes(self) -> Any:
        weights = 0 if self.weights is None else self.weights.nbytes()
        return 1200 + 40 * self.capacity + 4 * self.slot_mask + weights
