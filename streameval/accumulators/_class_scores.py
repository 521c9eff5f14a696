"""One-against-the-rest scores for each class."""

from typing import Any

import numpy as np

from streameval.accumulators._base import Accumulator
from streameval.accumulators._batch import Batch, Prepared
from streameval.accumulators._classes import check_classes, in_order, score_matrix, scores_by_class
from streameval.accumulators._errors import damaged
from streameval.accumulators._event import Event
from streameval.accumulators._scores import Scores
from streameval.accumulators._wire import Reader, Writer


class ScoresByClass(Accumulator):
    """A class is held while some event names it: as its truth, or with a score other than 0.

    To every other class an event is a negative with score 0. `unnamed` holds all events in that
    form, and a class that arrives late starts as a copy of it.
    """

    def __init__(self, spec: Any) -> None:
        super().__init__(spec)
        self.unnamed: Scores = type(spec)("scores", max_bins=spec.max_bins).new()
        self.by_class: dict[Any, Scores] = {}
        self.mentions: dict[Any, int] = {}

    def _mention(self, label: Any, times: int) -> None:
        if label not in self.by_class:
            self.by_class[label] = self.unnamed.copy()
        self.mentions[label] = self.mentions.get(label, 0) + times
        if not self.mentions[label]:
            del self.by_class[label], self.mentions[label]

    def _read(self, event: Event) -> tuple[Any, dict[Any, float], set[Any]]:
        scores = scores_by_class(event, self.spec.labels)
        truth = event.truth_class()
        return truth, scores, {truth, *(label for label, score in scores.items() if score)}

    def check(self, event: Event) -> int:
        check_classes(self.by_class, self._read(event)[2])
        return 0

    def change(self, event: Event, sign: int) -> int:
        truth, scores, named = self._read(event)
        for label in named:
            self._mention(label, sign)
        for label, held in self.by_class.items():
            held.put(scores.get(label, 0.0) + 0.0, label == truth, event.weight, sign)
        self.unnamed.put(0.0, 0, event.weight, sign)
        self.n += sign
        return 0

    def contains(self, event: Event) -> bool:
        truth, scores, named = self._read(event)
        return named <= self.by_class.keys() and all(
            held.has(scores.get(label, 0.0) + 0.0, label == truth, event.weight)
            for label, held in self.by_class.items()
        )

    def prepare(self, batch: Batch) -> Prepared:
        truth, matrix, classes = score_matrix(batch, self.spec.labels, self)
        if len(batch):
            check_classes(self.by_class, classes)
        return truth, matrix, batch.weights, classes

    def add_many(self, prepared: Prepared) -> None:
        truth, matrix, weights, classes = prepared
        counted = True if weights is None else weights != 0
        as_unnamed = (np.zeros(len(truth), dtype=np.uint8), np.zeros(len(truth)), weights)
        for label in self.by_class.keys() - set(classes):
            self.by_class[label].add_many(as_unnamed)
        for column, label in enumerate(classes):
            is_true, scores = truth == column, np.ascontiguousarray(matrix[:, column])
            if mentions := int(np.count_nonzero((is_true | (scores != 0)) & counted)):
                self._mention(label, mentions)
            if label in self.by_class:
                self.by_class[label].add_many((is_true.view(np.uint8), scores, weights))
        self.unnamed.add_many(as_unnamed)
        self.n = self.unnamed.n

    def check_merge(self, other: Any) -> None:
        super().check_merge(other)
        check_classes(self.by_class, other.by_class)

    def absorb(self, other: Any) -> None:
        for label, times in other.mentions.items():
            self._mention(label, times)
        for label, held in self.by_class.items():
            held.absorb(other.by_class.get(label, other.unnamed))
        self.unnamed.absorb(other.unnamed)
        self.n += other.n

    def write(self, writer: Writer) -> None:
        self.unnamed.write(writer)
        writer.count(len(self.by_class))
        for label in in_order(self.by_class):
            writer.label(label)
            writer.count(self.mentions[label])
            self.by_class[label].write(writer)

    def read(self, reader: Reader) -> None:
        self.unnamed.read(reader)
        self.n = self.unnamed.n
        for _ in range(reader.length(7)):
            label = reader.label()
            self.mentions[label] = reader.count()
            held = self.by_class[label] = self.unnamed.spec.new()
            held.read(reader)
            if held.n != self.n or not 0 < self.mentions[label] <= self.n:
                raise damaged("classes do not add up")

    def nbytes(self) -> int:
        return self.unnamed.nbytes() + sum(held.nbytes() for held in self.by_class.values())
