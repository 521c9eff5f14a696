"""The bounded score histogram behind ROC and PR curves."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from streameval.accumulators._bin_table import BinTable
from streameval.accumulators._bins import Bins
from streameval.accumulators._errors import damaged
from streameval.accumulators._exact import ExactSums
from streameval.accumulators._scores import Scores
from streameval.accumulators._wire import ByteReader, ByteWriter

if not cython.compiled:
    from streameval.accumulators._bin_table import bin_id
    from streameval.accumulators._interpreted import (
        ALL_BITS,
        GROUP,
        MIXED,
        SIGN,
        ByteColumn,
        DoubleColumn,
        Doubles,
        Index,
        Int64,
        Int64Column,
        Word,
        bits_of,
        float_of,
        is_bit,
        plain,
    )


class ScoreHistogram(Scores):
    """Events of weight 1 wait here, and go into the table a GROUP at a time, which is quicker.

    `n` and `totals` count them at once. Order cannot change a table, so only a read or a removal
    needs them in it. A histogram of a few such events has no table at all.
    """

    table: Any

    def __init__(self, spec: Any) -> None:
        Scores.__init__(self, spec)
        self.max_bins: Index = spec.max_bins
        self.table = None
        self.waiting: Index = 0
        if not cython.compiled:
            self.waiting_scores = [0.0] * GROUP
            self.waiting_sides = [0] * GROUP

    def wait(self, score: float, side: Index) -> int:
        at: Index = self.waiting
        self.waiting = at + 1
        self.waiting_scores[at] = score
        self.waiting_sides[at] = side
        if at + 1 == GROUP:
            self.settled()
        return 0

    def settled(self) -> BinTable:
        """The table, with every event in it."""
        size: Index = self.waiting
        self.waiting = 0
        table: BinTable = self.with_room(2 * size + 4) if self.table is None else self.table
        table.count_group(self.waiting_scores, self.waiting_sides, size)
        return table

    def readable(self) -> BinTable:
        """As `settled`, but a histogram with no table does not grow by being read."""
        if self.table is not None:
            return self.settled()
        table: BinTable = BinTable(self.max_bins, 0, self.waiting)
        table.count_group(self.waiting_scores, self.waiting_sides, self.waiting)
        return table

    def put(self, score: float, side: Index, weight: float, sign: Index) -> int:
        self.n += sign
        if weight == 1.0 and sign > 0:
            self.totals.units[side] += 1
            return self.wait(score, side)
        self.totals.put(side, weight, sign)
        self.settled().put(score, side, weight, sign)
        if self.n == 0:
            self.table = None
        return 0

    def add_usual(self, truth: float, pred: float) -> bool:
        if not (self.pos_label is None and is_bit(truth) and pred - pred == 0.0):
            return False
        side: Index = truth > 0.5
        self.n += 1
        self.totals.units[0] += 1 - side
        self.totals.units[1] += side
        self.wait(pred + 0.0, side)
        return True

    def has(self, score: float, side: Index, weight: float) -> bool:
        return self.totals.has(side, weight) and self.settled().has(score, side, weight)

    def add_many(self, prepared: Any) -> None:
        sides: ByteColumn = plain(prepared[0])
        scores: DoubleColumn = plain(prepared[1])
        weights: DoubleColumn
        size: Index = len(scores)
        row: Index
        if size < GROUP and prepared[2] is None:
            for row in range(size):
                self.put(scores[row] + 0.0, sides[row] != 0, 1.0, 1)
            return
        table: BinTable = self.with_room(min(size, 8192))
        if prepared[2] is not None:
            weights = plain(prepared[2])
            if size >= GROUP and prepared[2].all():  # this spares most of the steps of coarsening
                self.settled().make_way(scores)
            for row in range(size):
                if weights[row] != 0.0:
                    self.put(scores[row] + 0.0, sides[row] != 0, weights[row], 1)
        else:
            if self.n == 0 and size > self.max_bins:
                table.level = table.level_with(scores, 0)
            table.count_columns(sides, scores)
            positives: Index = int(np.count_nonzero(prepared[0]))
            self.totals.units[0] += size - positives
            self.totals.units[1] += positives
            self.n += size
        if table.capacity > 4 * table.occupied + 16:
            table.rebuild(table.level, 2 * table.occupied + 4)

    def with_room(self, bins: Index) -> BinTable:
        """The table, grown in one step to take so many more bins."""
        if self.table is None:
            self.table = BinTable(self.max_bins, 0, min(self.waiting + bins, self.max_bins + 1))
        table: BinTable = self.table
        wanted: Index = table.room_with(bins)
        if wanted > table.capacity:
            table.rebuild(table.level, max(wanted, min(table.capacity * 3 // 2, self.max_bins + 1)))
        return table

    def absorb(self, other: Any) -> None:
        source: ScoreHistogram = other
        row: Index
        if source.table is not None:
            if self.table is None:
                self.table = BinTable(self.max_bins, source.table.level, source.table.occupied)
            self.table.absorb(source.table)
        for row in range(source.waiting):
            self.wait(source.waiting_scores[row], source.waiting_sides[row])
        self.totals.absorb(source.totals)
        self.n += source.n

    def waiting_bins(self) -> Any:
        """The bins of events that all wait and fit, which takes neither a table nor a sort."""
        columns = np.zeros(3 * GROUP)
        out: Doubles = plain(columns)
        size: Index = 0
        score: float
        row: Index
        at: Index
        moved: Index
        column: Index
        for row in range(self.waiting):
            score, at = self.waiting_scores[row], 0
            while at < size and out[at] < score:
                at += 1
            if at == size or out[at] != score:
                for column in range(3):
                    for moved in range(column * GROUP + size, column * GROUP + at, -1):
                        out[moved] = out[moved - 1]
                out[at], out[GROUP + at], out[2 * GROUP + at] = score, 0.0, 0.0
                size += 1
            out[(1 + self.waiting_sides[row]) * GROUP + at] += 1.0
        negative, positive = columns[GROUP : GROUP + size], columns[2 * GROUP : 2 * GROUP + size]
        return Bins(negative, positive, columns[:size])

    def bins(self) -> Any:
        if self.table is None and self.waiting <= self.max_bins:
            return self.waiting_bins()
        table: BinTable = self.readable()
        numbers = table.ordered()
        order: Int64Column = plain(numbers)
        size: Index = len(order)
        columns = np.empty(3 * size)
        out: Doubles = plain(columns)
        row: Index
        at: Index
        for row in range(size):
            at = 4 * order[row]
            out[row] = table.records[at + 2] + 0.0
            out[size + row] = table.records[at + 3] + 0.0
            out[2 * size + row] = float_of(table.records[at + 1])
        negative, positive = columns[:size], columns[size : 2 * size]
        if table.weights is not None:
            weights = table.weights.values()
            negative += weights[2 * numbers]
            positive += weights[2 * numbers + 1]
        return Bins(
            negative,
            positive,
            columns[2 * size :],
            self.typical_weights(),
            self.totals.is_weighted(),
            np.asarray(table.records)[4 * numbers].astype(np.int64) if table.level else None,
            table.level,
        )

    def write(self, writer: ByteWriter) -> None:
        """Each bin: its id as a step from the last, its counts, and its score if it has one."""
        table: BinTable = self.readable()
        order: Int64Column = plain(table.ordered())
        weighted: Index = self.totals.is_weighted()
        last: Word = 0
        row: Index
        at: Index
        self.totals.write(writer)
        writer.count(table.level)
        writer.count(len(order))
        for row in range(len(order)):
            at = 4 * order[row]
            writer.count(table.records[at] - last)
            last = table.records[at]
            writer.count(2 * table.records[at + 2] + (table.records[at + 1] == MIXED))
            writer.count(table.records[at + 3])
            if table.level and table.records[at + 1] != MIXED:
                writer.number(float_of(table.records[at + 1]))
            if weighted:
                table.weight_sums().write_one(writer, at >> 1)
                table.weight_sums().write_one(writer, (at >> 1) + 1)

    def read(self, reader: ByteReader) -> None:
        self.n = self.totals.read(reader)
        weighted: Index = self.totals.is_weighted()
        level: Int64 = reader.count()
        size: Index = reader.length(3)
        if level > 60 or size > self.max_bins or (level and not size):
            raise damaged("the histogram is out of range")
        table: BinTable = BinTable(self.max_bins, level, size)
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
                # SIGN alone is -0.0, which is counted as 0.0.
                if (
                    (bits >> 52) & 2047 == 2047
                    or bits == SIGN
                    or bin_id(float_of(bits), level) != key
                ):
                    raise damaged("a score is outside its bin")
            at = table.open_bin(key, bits)
            table.records[at + 2] = packed >> 1
            table.records[at + 3] = count
            negatives -= packed >> 1
            positives -= count
            if weighted:
                table.weight_sums().read_one(reader, at >> 1)
                table.weight_sums().read_one(reader, (at >> 1) + 1)
            if table.is_empty(at) or negatives < 0 or positives < 0:
                raise damaged("bins do not add up")
        if negatives or positives or (weighted and not self.weights_add_up(table)):
            raise damaged("bins do not add up")
        table.order = np.arange(1, size + 1, dtype=np.int64)
        self.table = table if size else None

    def weights_add_up(self, table: BinTable) -> bool:
        weights: ExactSums = table.weight_sums()
        sides: ExactSums = ExactSums(2)
        at: Index
        for at in range(weights.size):
            if weights.value(at) < 0.0:
                return False
            sides.add_from(at & 1, weights, at)
        totals: ExactSums = self.totals.weighted
        return bool(sides.exact(0) == totals.exact(0) and sides.exact(1) == totals.exact(3))

    def nbytes(self) -> Any:
        return 400 + self.totals.nbytes() + (0 if self.table is None else self.table.nbytes())
