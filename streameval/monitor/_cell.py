"""What is kept of one model's events in one bucket and slice."""

from __future__ import annotations

from typing import Any

import cython

from streameval.accumulators._errors import damaged
from streameval.accumulators._scores import Scores
from streameval.accumulators._spec import Spec
from streameval.accumulators._state import State
from streameval.accumulators._wire import Reader, Writer
from streameval.monitor import _events as events
from streameval.monitor._reading import Reading

if not cython.compiled:
    from streameval.accumulators._interpreted import Index, Int64

SUMMARY = Spec("scores", max_bins=256)
_FORMAT = 1
LABEL, SCALAR, CLASSES = events.LABEL, events.SCALAR, events.CLASSES  # here, C integers


class Cell:
    """Outcomes are predictions with their labels; `states` holds them, one for each channel.

    Every prediction, labelled or not, is also summarised without its weight: in `scores` (all on
    the negative side), in `classes` and in `flagged`. An event of weight 0 is in neither.
    """

    def __init__(self, specs: tuple[Any, ...]) -> None:
        self.specs = specs
        self.states: list[Any] = [None, None, None]
        self.scores: Scores | None = None
        self.classes: dict[Any, Any] = {}
        self.n: Int64 = 0
        self.n_positive: Int64 = 0
        self.n_predictions: Int64 = 0
        self.flagged: Int64 = 0
        self.changes: Int64 = 0

    def state(self, channel: Index) -> State:
        if self.states[channel] is None:
            self.states[channel] = State(self.specs[channel])
        state: State = self.states[channel]
        return state

    def summary(self) -> Scores:
        if self.scores is None:
            self.scores = SUMMARY.new()
        return self.scores

    def add_prediction(self, reading: Reading) -> int:
        if reading.weight != 0.0:
            self.n_predictions += 1
            self.changes += 1
            self.flagged += reading.flagged
            if reading.has_scalar:
                self.summary().put(reading.value_event.pred + 0.0, 0, 1.0, 1)
            if reading.predicted is not None:
                self.classes[reading.predicted] = self.classes.get(reading.predicted, 0) + 1
        return 0

    def add_outcome(self, reading: Reading) -> int:
        if reading.weight != 0.0:
            self.n += 1
            self.changes += 1
            self.n_positive += reading.positive
            if reading.has_label:
                self.state(LABEL).add(reading.label_event)
            if reading.has_scalar:
                self.state(SCALAR).add(reading.value_event)
            if reading.has_class_scores:
                self.state(CLASSES).add(reading.value_event)
        return 0

    def remove_outcome(self, reading: Reading) -> int:
        if reading.weight != 0.0:
            self.n -= 1
            self.changes += 1
            self.n_positive -= reading.positive
            if reading.has_label:
                self.state(LABEL).remove(reading.label_event)
            if reading.has_scalar:
                self.state(SCALAR).remove(reading.value_event)
            if reading.has_class_scores:
                self.state(CLASSES).remove(reading.value_event)
        return 0

    def add_predictions(self, size: Int64, flagged: Int64, scores: Any, classes: Any) -> None:
        """`scores` is prepared for SUMMARY, or None; `classes` is pairs of a class and a count."""
        self.n_predictions += size
        self.changes += size
        self.flagged += flagged
        if scores is not None:
            self.summary().add_many(scores)
        for label, count in classes:
            self.classes[label] = self.classes.get(label, 0) + count

    def add_outcomes(self, size: Int64, positives: Int64, prepared: Any) -> None:
        """`prepared` has, for each channel, what its state prepared, or None."""
        channel: Index
        self.n += size
        self.changes += size
        self.n_positive += positives
        for channel in range(3):
            if prepared[channel] is not None:
                self.state(channel).add_many(prepared[channel])

    def merge(self, other: Cell) -> None:
        channel: Index
        for channel in range(3):
            if other.states[channel] is not None:
                self.state(channel).merge(other.states[channel])
        if other.scores is not None:
            self.summary().merge(other.scores)
        self.add_predictions(other.n_predictions, other.flagged, None, list(other.classes.items()))
        self.add_outcomes(other.n, other.n_positive, (None, None, None))

    def copy(self) -> Cell:
        twin = Cell(self.specs)
        twin.merge(self)
        return twin

    def nbytes(self) -> Any:
        parts = [part.nbytes() for part in (*self.states, self.scores) if part is not None]
        return sum(parts) + 100 * len(self.classes)

    def dump(self) -> bytes:
        writer = Writer()
        for number in (_FORMAT, self.n, self.n_positive, self.n_predictions, self.flagged):
            writer.count(number)
        writer.count(len(self.classes))
        for label in sorted(self.classes):
            writer.label(label)
            writer.count(self.classes[label])
        for part in (*self.states, self.scores):
            writer.blob(b"" if part is None else part.dump())
        return writer.finish()

    @staticmethod
    def load(specs: tuple[Any, ...], data: Any) -> Cell:
        channel: Index
        cell, reader = Cell(specs), Reader(data)
        if reader.count() != _FORMAT:
            raise damaged("the cell's format is unknown")
        cell.n = reader.count()
        cell.n_positive = reader.count()
        cell.n_predictions = reader.count()
        cell.flagged = reader.count()
        for _ in range(reader.length(3)):
            label = reader.label()
            cell.classes[label] = reader.count()
        for channel in range(3):
            if blob := reader.blob():
                cell.states[channel] = State.load(specs[channel], blob)
        if blob := reader.blob():
            cell.scores = SUMMARY.load(blob)
        reader.finish()
        return cell
