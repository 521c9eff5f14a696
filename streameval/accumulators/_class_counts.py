"""Confusion counts over classes that are found as they arrive."""

from __future__ import annotations

from typing import Any, NamedTuple

import cython
import numpy as np

from streameval.accumulators._base import Accumulator
from streameval.accumulators._classes import (
    in_order,
    score_table,
    top_columns,
)
from streameval.accumulators._errors import checked_count, damaged
from streameval.accumulators._event import Event
from streameval.accumulators._exact import ExactSums
from streameval.accumulators._wire import ByteReader, ByteWriter

if not cython.compiled:
    from streameval.accumulators._classes import check_classes, scores_by_class, top_class
    from streameval.accumulators._interpreted import Index, Int64, Int64s, plain


_MANY_PAIRS = 1_000


class _PairCounts(NamedTuple):
    """A batch's distinct pairs, each as two codes into lists of classes."""

    classes: Any
    pred_classes: Any
    trues: Any
    guesses: Any
    counts: Any

    def repeats_a_class(self) -> Any:
        return len({*self.classes}) + len({*self.pred_classes}) < len(
            self.classes + self.pred_classes
        )

    def items(self) -> Any:
        trues = map(self.classes.__getitem__, self.trues.tolist())
        guesses = map(self.pred_classes.__getitem__, self.guesses.tolist())
        return zip(zip(trues, guesses, strict=True), self.counts.tolist(), strict=True)


class ClassCounts(Accumulator):
    """Only the (true, predicted) pairs that hold events take memory.

    `units` counts events of weight 1, `weighted` sums the others, and `uses` counts the entries
    that name each class, so that a class goes when its last event does.
    """

    def __init__(self, spec: Any) -> None:
        Accumulator.__init__(self, spec)
        self._units: dict[Any, Any] = {}
        self._waiting: Any = None  # a first, large batch: the value needs no dict of its pairs
        self.weighted: dict[Any, Any] = {}
        self.uses: dict[Any, Any] = {}
        self.takes_scores = spec.threshold == "top"

    @property
    def units(self) -> dict[Any, Any]:
        if (waiting := self._waiting) is not None:
            self._units = dict(waiting.items())
            self._waiting = None
        return self._units

    def pair_of(self, event: Event) -> tuple[Any, ...]:
        if self.takes_scores:
            return event.truth_class(), top_class(scores_by_class(event, self.spec.labels))
        return event.truth_class(), event.pred_class()

    def check(self, event: Event) -> int:
        if not (self.takes_scores or self.uses) and (
            type(event.truth_object) is str and type(event.pred_object) is str
        ):
            return 0  # the usual check of a monitor, whose checker holds nothing
        pair = self.pair_of(event)
        if self.uses or type(pair[0]) is not type(pair[1]):
            check_classes(self.uses, pair)
        return 0

    def use(self, pair: tuple[Any, ...], sign: Index) -> int:
        for label in pair:
            self.uses[label] = self.uses.get(label, 0) + sign
            if not self.uses[label]:
                del self.uses[label]
        return 0

    def put_units(self, pair: tuple[Any, ...], events: Any) -> int:
        units: dict[Any, Any] = self._units if self._waiting is None else self.units
        before = units.get(pair, 0)
        after = before + events
        if after:
            units[pair] = after
        else:
            del units[pair]
        if not (before and after):
            self.use(pair, 1 if after else -1)
        return 0

    def weights_of(self, pair: tuple[Any, ...]) -> ExactSums:
        if pair not in self.weighted:
            self.weighted[pair] = ExactSums(3)
            self.use(pair, 1)
        sums: ExactSums = self.weighted[pair]
        return sums

    def change(self, event: Event, sign: Index) -> int:
        pair = self.pair_of(event)
        self.n += sign
        if event.weight == 1.0:
            return self.put_units(pair, sign)
        sums: ExactSums = self.weights_of(pair)
        sums.add_weight(0, event.weight, sign)
        if sums.value(2) == 0.0:
            del self.weighted[pair]
            self.use(pair, -1)
        return 0

    def contains(self, event: Event) -> bool:
        pair = self.pair_of(event)
        if event.weight == 1.0:
            return pair in self.units
        return pair in self.weighted and self.weights_of(pair).holds_weight(0, event.weight)

    def prepare(self, batch: Any) -> Any:
        if self.takes_scores:
            table = score_table(batch, self.spec.labels, self, absent=-np.inf)
            truth, classes = table.places_of(table.truth), table.classes
            pred, pred_classes = table.places_of(top_columns(batch, table.matrix, self)), classes
        else:
            truth, classes = batch.classes(batch.truth, self)
            pred, pred_classes = batch.classes(batch.pred, self)
        if len(batch):
            example = next(iter(self.uses), classes[truth[0]])
            for codes, labels in ((truth, classes), (pred, pred_classes)):
                fits = [isinstance(label, str) == isinstance(example, str) for label in labels]
                batch.require(np.array(fits)[codes], self)
            check_classes(self.uses, [*classes, *pred_classes])
        cells = truth.astype(np.int64) * len(pred_classes) + pred
        return cells, batch.weights, list(classes), list(pred_classes)

    def add_many(self, prepared: Any) -> None:
        cells, weights, classes, pred_classes = prepared
        width = len(pred_classes)
        unit_cells = cells
        if weights is not None:
            unit_cells = cells[weights == 1]
            rows = np.flatnonzero((weights != 1) & (weights != 0))
            rows = rows[np.argsort(cells[rows])]
            distinct, starts = np.unique(cells[rows], return_index=True)
            for cell, group in zip(distinct.tolist(), np.split(rows, starts[1:]), strict=False):
                pair = classes[cell // width], pred_classes[cell % width]
                self.weights_of(pair).add_weights(0, weights[group])
            self.n += len(rows)
        distinct, counts = np.unique(unit_cells, return_counts=True)
        self.n += len(unit_cells)
        trues, guesses = np.divmod(distinct, width or 1)
        pairs = _PairCounts(classes, pred_classes, trues, guesses, counts)
        if self.units or len(distinct) < _MANY_PAIRS or pairs.repeats_a_class():
            for pair, count in pairs.items():
                self.put_units(pair, count)
            return
        self._waiting = pairs
        for labels, codes in ((classes, trues), (pred_classes, guesses)):
            for label, times in zip(labels, np.bincount(codes).tolist(), strict=False):
                if times:
                    self.uses[label] = self.uses.get(label, 0) + times

    def unit_counts(self) -> Any:
        """A copy of `units`, of which only `items()` may be read."""
        return self._waiting or self._units.copy()

    def margins(self, place: dict[Any, Any]) -> Any:
        """For each class by its `place`, its events of weight 1: hits, truths and predictions."""
        found = np.zeros((3, len(place)), np.int64)
        if (waiting := self._waiting) is not None:
            trues = np.array([place.get(label, 0) for label in waiting.classes])[waiting.trues]
            guesses = np.array([place.get(label, 0) for label in waiting.pred_classes])
            guesses = guesses[waiting.guesses]
            np.add.at(found[0], trues, waiting.counts * (trues == guesses))
            np.add.at(found[1], trues, waiting.counts)
            np.add.at(found[2], guesses, waiting.counts)
            return found
        sums: Int64s = plain(found.reshape(-1))
        size: Index = len(place)
        pair: tuple[Any, ...]
        events: Int64
        for pair, events in self._units.items():
            true: Index = place[pair[0]]
            predicted: Index = place[pair[1]]
            sums[true] += events * (true == predicted)
            sums[size + true] += events
            sums[2 * size + predicted] += events
        return found

    def check_merge(self, other: Any) -> None:
        Accumulator.check_merge(self, other)
        check_classes(self.uses, other.uses)

    def absorb(self, other: Any) -> None:
        for pair, count in other.units.items():
            self.put_units(pair, count)
        for pair, sums in other.weighted.items():
            self.weights_of(pair).absorb(sums)
        self.n += other.n

    def write(self, writer: ByteWriter) -> None:
        classes = in_order(self.uses)
        place = {label: at for at, label in enumerate(classes)}
        writer.count(len(classes))
        for label in classes:
            writer.label(label)
        for cells in (self.units, self.weighted):
            writer.count(len(cells))
            for row, column in sorted([(place[true], place[pred]) for true, pred in cells]):
                writer.count(row)
                writer.count(column)
                if cells is self.units:
                    writer.count(cells[classes[row], classes[column]])
                else:
                    cells[classes[row], classes[column]].write(writer)

    def read(self, reader: ByteReader) -> None:
        classes = [reader.label() for _ in range(reader.length(2))]
        check_classes((), classes)
        total: Any = 0
        for cells in (self.units, self.weighted):
            for _ in range(reader.length(3)):
                row, column = reader.count(), reader.count()
                if max(row, column) >= len(classes) or (classes[row], classes[column]) in cells:
                    raise damaged("a cell is out of place")
                pair = classes[row], classes[column]
                if cells is self.units:
                    events = reader.count()
                    if events:
                        self.put_units(pair, events)
                else:
                    self.weights_of(pair).read(reader)
                    events = self.weights_of(pair).events_in(0)
                total += events
                if not events:
                    raise damaged("a cell's count is impossible")
        self.n = checked_count(total)

    def nbytes(self) -> int:
        pairs = len(self._units if self._waiting is None else self._waiting.counts)
        return 400 + 130 * pairs + 750 * len(self.weighted) + 100 * len(self.uses)
