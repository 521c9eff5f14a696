"""Events of two classes: which side a label is on, and the four confusion counts."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from streameval.accumulators._base import Accumulator
from streameval.accumulators._columns import ScoreMatrix
from streameval.accumulators._errors import EventError, bad_value, checked_count
from streameval.accumulators._event import Event
from streameval.accumulators._exact import ExactSums
from streameval.accumulators._wire import ByteReader, ByteWriter

if not cython.compiled:
    from streameval.accumulators._interpreted import (
        ByteColumn,
        DoubleColumn,
        Index,
        Int64,
        is_bit,
        plain,
    )


class Binary(Accumulator):
    """Reads labels as a side: 1 for positive, 0 for negative."""

    def __init__(self, spec: Any) -> None:
        Accumulator.__init__(self, spec)
        self.pos_label = spec.pos_label

    def true_side(self, event: Event) -> int:
        truth: float = event.truth
        if self.pos_label is None and (is_bit(truth) or truth == -1.0):
            return truth > 0.5
        return self.side_of(event.truth_class(), "truth")

    def side_of(self, label: Any, role: str) -> int:
        if self.pos_label is None:
            if label not in (1, 0, -1):
                raise bad_value(
                    role,
                    label,
                    "is not a binary label (True, False, 1, 0 or -1). Name the positive class "
                    'with pos_label=, or set average="macro" for many classes.',
                )
            return 1 if label == 1 else 0
        if isinstance(label, str) != isinstance(self.pos_label, str):
            raise bad_value(
                role,
                label,
                f"can never equal pos_label={self.pos_label!r}. Give both as text or as numbers.",
            )
        return 1 if label == self.pos_label else 0

    def score_of(self, event: Event) -> float:
        """The score itself, or the positive class's share of a `{class: score}` dict."""
        scores = event.pred_object
        if scores is None or isinstance(scores, int):
            return event.pred + 0.0  # adding 0 turns -0.0 into 0.0
        if not isinstance(scores, dict):
            raise bad_value(
                "prediction", scores, "is not a score. Pass the positive class's score, a number."
            )
        score: float = 0.0
        for label in scores:
            if self.side_of(label, "prediction"):
                score = scores[label]
        return score + 0.0

    def sides(self, batch: Any, column: Any) -> Any:
        """A column of labels as one byte a row."""
        if self.pos_label is None and isinstance(column, np.ndarray):
            if column.dtype.kind == "b":
                # A true byte need not be 1, and sides are used as indexes.
                return (column.view(np.uint8) != 0).view(np.uint8)
            positive = column == 1
            if np.count_nonzero(column) != np.count_nonzero(positive):
                batch.require(positive | (column == 0) | (column == -1), self)
            return positive.view(np.uint8)
        codes, classes = batch.classes(column, self)
        sides = np.array([self.side_or_two(label) for label in classes], dtype=np.uint8)[codes]
        batch.require(sides < 2, self)
        return sides

    def side_or_two(self, label: Any) -> Any:
        try:
            return self.side_of(label, "truth")
        except EventError:
            return 2

    def scores(self, batch: Any) -> Any:
        column = batch.pred
        if isinstance(column, ScoreMatrix) and column.classes is not None and len(batch):
            sides = [self.side_or_two(label) for label in column.classes]
            if 2 in sides:
                batch.refuse(0, self)
            batch.require(np.isfinite(column.matrix).all(axis=1), self)
            column = column.of_class(sides.index(1)) if 1 in sides else np.zeros(len(batch))
        return batch.numbers(column, self)


class Cells:
    """The weight in each of up to four cells. Events of weight 1 cost one integer addition."""

    weighted: Any

    def __init__(self, size: Index) -> None:
        self.size = size
        self.units = [0, 0, 0, 0]
        self.weighted = None

    def put(self, cell: Index, weight: float, sign: Index) -> int:
        if weight == 1.0:
            self.units[cell] += sign
            return 0
        if self.weighted is None:
            self.weighted = ExactSums(3 * self.size)
        self.weighted.add_weight(3 * cell, weight, sign)
        return 0

    def put_many(self, cell_column: Any, weight_column: Any) -> Any:
        """Returns how many events had weight."""
        row: Index
        counted: Index = 0
        cells: ByteColumn = plain(cell_column)
        if weight_column is None:
            for row in range(len(cells)):
                self.units[cells[row]] += 1
            return len(cells)
        weights: DoubleColumn = plain(weight_column)
        for row in range(len(cells)):
            if weights[row] != 0.0:
                self.put(cells[row], weights[row], 1)
                counted += 1
        return counted

    def put_total(self, cell: Index, weight: float, square: float, events: Any) -> None:
        """Add many weighted events by their totals."""
        if self.weighted is None:
            self.weighted = ExactSums(3 * self.size)
        self.weighted.add(3 * cell, weight)
        self.weighted.add(3 * cell + 1, square)
        self.weighted.add(3 * cell + 2, events)

    def put_units(self, cell: Index, events: Int64) -> None:
        self.units[cell] += events

    def unit_events(self, cell: Index) -> Int64:
        return self.units[cell]

    def has(self, cell: Index, weight: float) -> bool:
        if weight == 1.0:
            return self.units[cell] > 0
        return self.weighted is not None and bool(self.weighted.holds_weight(3 * cell, weight))

    def weight(self, cell: Index) -> float:
        return self.units[cell] + (0.0 if self.weighted is None else self.weighted.value(3 * cell))

    def square(self, cell: Index) -> float:
        """The sum of squared weights."""
        if self.weighted is None:
            return self.units[cell]
        return self.units[cell] + float(self.weighted.value(3 * cell + 1))

    def events(self, cell: Index) -> Int64:
        if self.weighted is None:
            return self.units[cell]
        return self.units[cell] + int(self.weighted.value(3 * cell + 2))

    def is_weighted(self) -> bool:
        cell: Index
        if self.weighted is not None:
            for cell in range(self.size):
                if self.weighted.value(3 * cell + 2) != 0.0:
                    return True
        return False

    def absorb(self, other: Cells) -> None:
        cell: Index
        for cell in range(self.size):
            self.units[cell] += other.units[cell]
        if other.weighted is not None:
            if self.weighted is None:
                self.weighted = ExactSums(3 * self.size)
            self.weighted.absorb(other.weighted)

    def write(self, writer: ByteWriter) -> None:
        cell: Index
        for cell in range(self.size):
            writer.count(self.units[cell])
        writer.count(self.is_weighted())
        if self.is_weighted():
            self.weighted.write(writer)

    def read(self, reader: ByteReader) -> Any:
        """Returns the number of events."""
        cell: Index
        events = 0
        for cell in range(self.size):
            self.units[cell] = reader.count()
            events += self.units[cell]
        if reader.count():
            self.weighted = ExactSums(3 * self.size)
            self.weighted.read(reader)
            for cell in range(self.size):
                events += self.weighted.events_in(3 * cell)
        return checked_count(events)

    def nbytes(self) -> Any:
        return 100 + (0 if self.weighted is None else self.weighted.nbytes())


class BinaryCounts(Binary):
    """Cell `2 * true side + predicted side`: true negative, false positive, false negative, hit."""

    def __init__(self, spec: Any) -> None:
        Binary.__init__(self, spec)
        self.cells = Cells(4)
        self.takes_scores = spec.threshold is not None
        self.threshold = spec.threshold if self.takes_scores else 0.5

    def cell_of(self, event: Event) -> Index:
        pred: float = event.pred
        flagged: Index
        if self.takes_scores:
            flagged = (
                pred if event.pred_object is None else self.score_of(event)
            ) >= self.threshold
        elif self.pos_label is None and is_bit(pred):
            flagged = pred > 0.5
        else:
            flagged = self.side_of(event.pred_class(), "prediction")
        truth: float = event.truth
        if self.pos_label is None and is_bit(truth):
            return 2 * (truth > 0.5) + flagged
        return 2 * self.true_side(event) + flagged

    def check(self, event: Event) -> int:
        self.cell_of(event)
        return 0

    def add_usual(self, truth: float, pred: float) -> bool:
        return self.count_usual(truth, pred, 1)

    def remove_usual(self, truth: float, pred: float) -> bool:
        return self.count_usual(truth, pred, -1)

    def count_usual(self, truth: float, pred: float, sign: Index) -> bool:
        if not (self.pos_label is None and is_bit(truth)):
            return False
        if not (pred - pred == 0.0 if self.takes_scores else is_bit(pred)):
            return False
        flagged: Index = pred >= self.threshold
        self.cells.units[2 * (truth > 0.5) + flagged] += sign
        self.n += sign
        return True

    def change(self, event: Event, sign: Index) -> int:
        self.cells.put(self.cell_of(event), event.weight, sign)
        self.n += sign
        return 0

    def contains(self, event: Event) -> bool:
        return self.cells.has(self.cell_of(event), event.weight)

    def prepare(self, batch: Any) -> Any:
        truth = self.sides(batch, batch.truth)
        if self.takes_scores:
            flagged = (self.scores(batch) >= self.threshold).view(np.uint8)
        else:
            flagged = self.sides(batch, batch.pred)
        return truth + truth + flagged, batch.weights

    def add_units(self, counts: Any) -> None:
        """Add so many events of weight 1 to each of the four cells."""
        cell: Index
        for cell in range(4):
            events: Int64 = counts[cell]
            self.cells.units[cell] += events
            self.n += events

    def add_many(self, prepared: Any) -> None:
        self.n += self.cells.put_many(prepared[0], prepared[1])

    def absorb(self, other: Any) -> None:
        self.cells.absorb(other.cells)
        self.n += other.n

    def write(self, writer: ByteWriter) -> None:
        self.cells.write(writer)

    def read(self, reader: ByteReader) -> None:
        self.n = self.cells.read(reader)

    def nbytes(self) -> Any:
        return 80 + self.cells.nbytes()
