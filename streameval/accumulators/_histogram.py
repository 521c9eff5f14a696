"""The bounded score histogram behind ROC and PR curves."""

from __future__ import annotations

from array import array
from typing import Any

import cython
import numpy as np

from streameval.accumulators._bins import Bins
from streameval.accumulators._errors import damaged
from streameval.accumulators._exact import ExactSums
from streameval.accumulators._grid import block_table
from streameval.accumulators._scores import Scores
from streameval.accumulators._wire import Reader, Writer

if not cython.compiled:
    from streameval.accumulators._interpreted import (
        ByteColumn,
        DoubleColumn,
        Doubles,
        Index,
        Int64,
        Int64Column,
        Int64s,
        Word,
        Words,
        bit_length,
        bits_of,
        float_of,
        is_bit,
        plain,
    )

    # histogram.pxd repeats these as C literals, which the compiler can fold.
    ALL_BITS = 0xFFFFFFFFFFFFFFFF
    SIGN = 0x8000000000000000
    MANTISSA = 0x000FFFFFFFFFFFFF
    GOLDEN = 0x9E3779B97F4A7C15
    # Two NaN patterns, which no score has.
    MIXED = 0x7FF8000000000001
    VACANT = 0x7FF8000000000002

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


class ScoreHistogram(Scores):
    """At most `max_bins` bins, at the lowest level of the grid where the scores seen fit.

    That level depends on the set of scores alone, so order and sharding cannot change the state.
    At level 0 every distinct score has a bin.

    A bin is four words of `records`: its id, its score's bits (or MIXED, or VACANT once emptied),
    and its negatives and positives of weight 1. Other weights are summed in `weights`. `slots` is
    an open-addressing index of offsets into `records`, where 0 means none.
    """

    weights: Any
    order: Any

    def __init__(self, spec: Any) -> None:
        Scores.__init__(self, spec)
        self.max_bins: Index = spec.max_bins
        self.level = 0
        self.allocate(4)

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

    def slot_of(self, key: Word) -> Index:
        slot: Index = ((key * GOLDEN) & ALL_BITS) >> self.hash_shift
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
                self.weight_sums().add_from(at >> 1, weights, source >> 1)
                self.weight_sums().add_from((at >> 1) + 1, weights, (source >> 1) + 1)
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
        # Neighbours fall together once the level passes the highest bit in which they differ.
        joins: Int64s = array("q", bytes(8 * 65))
        length: Index
        for at in range(1, len(keys)):
            joins[bit_length(keys[at] ^ keys[at - 1])] += 1
        count = len(keys) - joins[0]
        length = 0
        while count > self.max_bins:
            length += 1
            count -= joins[length]
        return self.level + length

    def is_empty(self, at: Index) -> bool:
        if self.records[at + 2] or self.records[at + 3]:
            return False
        return self.weights is None or not (
            self.weights.value(at >> 1) or self.weights.value((at >> 1) + 1)
        )

    def put(self, score: float, side: Index, weight: float, sign: Index) -> int:
        at: Index = self.claim(bin_id(score, self.level), bits_of(score))
        if weight == 1.0:
            self.records[at + 2 + side] += sign
            self.totals.units[side] += sign
        else:
            self.weight_sums().add((at >> 1) + side, sign * weight)
            self.totals.put(side, weight, sign)
        self.n += sign
        if sign < 0:
            if self.n == 0:
                self.level = 0
                self.allocate(4)
            elif self.is_empty(at):
                self.records[at + 1] = VACANT
                self.occupied -= 1
        elif self.occupied > self.max_bins:
            self.coarsen()
        return 0

    def add_usual(self, truth: float, pred: float) -> bool:
        if not (self.pos_label is None and is_bit(truth) and pred - pred == 0.0):
            return False
        side: Index = truth > 0.5
        at: Index = self.claim(bin_id(pred + 0.0, self.level), bits_of(pred + 0.0))
        self.records[at + 2 + side] += 1
        self.totals.units[side] += 1
        self.n += 1
        if self.occupied > self.max_bins:
            self.coarsen()
        return True

    def has(self, score: float, side: Index, weight: float) -> bool:
        at: Index = self.slots[self.slot_of(bin_id(score, self.level))]
        if at == 0 or (self.records[at + 1] != MIXED and self.records[at + 1] != bits_of(score)):
            return False
        if weight == 1.0:
            return self.records[at + 2 + side] > 0
        return (
            self.totals.has(side, weight)
            and self.weight_sums().compare((at >> 1) + side, weight) >= 0
        )

    def add_known(self, sides: ByteColumn, scores: DoubleColumn, row: Index) -> Index:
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

    def add_many(self, prepared: Any) -> None:
        sides: ByteColumn = plain(prepared[0])
        scores: DoubleColumn = plain(prepared[1])
        weights: DoubleColumn
        size: Index = len(scores)
        row: Index = 0
        at: Index
        wanted: Index = min(self.occupied + size, self.max_bins + 1, self.occupied + 8192)
        level: Index = self.level
        if self.n == 0 and size > self.max_bins and prepared[2] is None:
            level = self.level_with(scores, 0)
        if wanted > self.capacity or level > self.level:
            self.rebuild(level, max(wanted, min(self.capacity * 3 // 2, self.max_bins + 1)))
        if prepared[2] is not None:
            weights = plain(prepared[2])
            for row in range(size):
                if weights[row] != 0.0:
                    self.put(scores[row] + 0.0, sides[row] != 0, weights[row], 1)
        else:
            while row < size:
                at = self.claim(bin_id(scores[row] + 0.0, self.level), bits_of(scores[row] + 0.0))
                self.records[at + 2 + (sides[row] != 0)] += 1
                if self.occupied > self.max_bins:
                    self.rebuild(max(self.level_with(scores, row), 1), self.capacity)
                row = self.add_known(sides, scores, row + 1)
            at = int(np.count_nonzero(prepared[0]))
            self.totals.units[0] += size - at
            self.totals.units[1] += at
            self.n += size
        if self.capacity > 4 * self.occupied + 16:
            self.rebuild(self.level, 2 * self.occupied + 4)

    def absorb(self, other: Any) -> None:
        source: ScoreHistogram = other
        wanted: Index = min(self.occupied + source.occupied, self.max_bins + 1)
        if source.level > self.level or (self.n == 0 and wanted > self.capacity):
            self.rebuild(max(self.level, source.level), max(wanted, self.occupied, 4))
        self.pour(source.records, source.used, source.weights, source.level)
        self.totals.absorb(source.totals)
        self.n += source.n

    def ordered(self) -> Any:
        """The numbers of the occupied records, lowest scores first."""
        table = np.asarray(self.records).reshape(-1, 4)
        # A record keeps its id and number until the next rebuild, so an order stays good.
        if self.order is None or len(self.order) != self.used:
            self.order = table[1 : self.used + 1, 0].argsort().astype(np.int64, copy=False) + 1
        return (
            self.order if self.occupied == self.used else self.order[table[self.order, 1] != VACANT]
        )

    def bins(self) -> Any:
        numbers = self.ordered()
        order: Int64Column = plain(numbers)
        size: Index = len(order)
        columns = np.empty(3 * size)
        out: Doubles = plain(columns)
        row: Index
        at: Index
        for row in range(size):
            at = 4 * order[row]
            out[row] = self.records[at + 2] + 0.0
            out[size + row] = self.records[at + 3] + 0.0
            out[2 * size + row] = float_of(self.records[at + 1])
        negative, positive = columns[:size], columns[size : 2 * size]
        if self.weights is not None:
            weights = self.weights.values()
            negative += weights[2 * numbers]
            positive += weights[2 * numbers + 1]
        return Bins(
            negative,
            positive,
            columns[2 * size :],
            self.typical_weights(),
            self.totals.is_weighted(),
            np.asarray(self.records)[4 * numbers].astype(np.int64) if self.level else None,
            self.level,
        )

    def write(self, writer: Writer) -> None:
        """Each bin: its id as a step from the last, its counts, and its score if it has one."""
        order: Int64Column = plain(self.ordered())
        weighted: Index = self.totals.is_weighted()
        last: Word = 0
        row: Index
        at: Index
        self.totals.write(writer)
        writer.count(self.level)
        writer.count(len(order))
        for row in range(len(order)):
            at = 4 * order[row]
            writer.count(self.records[at] - last)
            last = self.records[at]
            writer.count(2 * self.records[at + 2] + (self.records[at + 1] == MIXED))
            writer.count(self.records[at + 3])
            if self.level and self.records[at + 1] != MIXED:
                writer.number(float_of(self.records[at + 1]))
            if weighted:
                self.weight_sums().write_one(writer, at >> 1)
                self.weight_sums().write_one(writer, (at >> 1) + 1)

    def read(self, reader: Reader) -> None:
        self.n = self.totals.read(reader)
        weighted: Index = self.totals.is_weighted()
        level: Int64 = reader.count()
        size: Index = reader.length(3)
        if level > 60 or size > self.max_bins:
            raise damaged("the histogram is out of range")
        self.level = level
        self.allocate(max(size, 4))
        negatives: Int64 = self.totals.units[0]
        positives: Int64 = self.totals.units[1]
        key: Word = 0
        step: Word
        bits: Word
        packed: Int64
        row: Index
        at: Index
        for row in range(size):
            step = reader.word()
            if (row and not step) or step > ALL_BITS - key:
                raise damaged("bins are out of order")
            key += step
            packed = reader.count()
            count: Int64 = reader.count()
            if packed & 1:
                bits = MIXED
                if not level or key >> (60 - level):
                    raise damaged("a bin is off the grid")
            else:
                if level:
                    bits = bits_of(reader.number())
                else:
                    bits = key ^ (SIGN if key >> 63 else ALL_BITS)
                if (bits >> 52) & 2047 == 2047 or bin_id(float_of(bits) + 0.0, level) != key:
                    raise damaged("a score is outside its bin")
            at = self.open_bin(key, bits)
            self.records[at + 2] = packed >> 1
            self.records[at + 3] = count
            negatives -= packed >> 1
            positives -= count
            if weighted:
                self.weight_sums().read_one(reader, at >> 1)
                self.weight_sums().read_one(reader, (at >> 1) + 1)
            if self.is_empty(at) or negatives < 0 or positives < 0:
                raise damaged("bins do not add up")
        if negatives or positives or (weighted and not self.weights_add_up()):
            raise damaged("bins do not add up")
        self.order = np.arange(1, size + 1, dtype=np.int64)

    def weights_add_up(self) -> Any:
        sums = self.weight_sums().values().reshape(-1, 2)
        totals = [self.totals.weighted.value(0), self.totals.weighted.value(3)]
        in_range = ((sums >= 0) & (sums < 1e160)).all()
        return in_range and np.allclose(sums.sum(axis=0), totals, rtol=1e-9, atol=0)

    def nbytes(self) -> Any:
        weights = 0 if self.weights is None else self.weights.nbytes()
        return 1300 + 40 * self.capacity + 4 * self.slot_mask + weights
