"""Checked single events, queued as columns so that the engine takes them as one batch."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from streameval._time import MISSING
from streameval.monitor._cells.checked_event import CheckedEvent
from streameval.monitor._core.collections import BatchCollections
from streameval.monitor._core.columns import ENDS
from streameval.monitor._core.events import CLASSES, LABEL, SCALAR, Events, Output
from streameval.monitor._write.event_checker import EventChecker

if not cython.compiled:
    from streameval.accumulators._interpreted import Doubles, Index, Int64, Int64s, plain

_NAN = float("nan")
_NO_TIME = MISSING  # here, a C integer
_LABEL, _SCALAR = object(), object()  # beside the classes, as keys of a model's columns


class Rows:
    """A table that grows by a row at a time. Each row has some integers and some floats."""

    def __init__(self, integers: Index, floats: Index) -> None:
        self.integers_wide, self.floats_wide = integers, floats
        self.size: Index = 0
        self.room: Index = 0
        self._integers, self._floats = np.empty(0, np.int64), np.empty(0)

    def make_room(self, rows: Index) -> int:
        if rows > self.room:
            room: Index = 4 * rows + 60
            integers = np.empty(room * self.integers_wide, np.int64)
            floats = np.empty(room * self.floats_wide)
            integers[: len(self._integers)] = self._integers
            floats[: len(self._floats)] = self._floats
            self.integers: Int64s = plain(integers)
            self.floats: Doubles = plain(floats)
            self._integers, self._floats, self.room = integers, floats, room
        return 0

    def columns(self) -> Any:
        """The columns of integers, and those of floats."""
        integers = self._integers.reshape(-1, self.integers_wide)[: self.size]
        return integers.T.copy(), self._floats.reshape(-1, self.floats_wide)[: self.size].T.copy()


class EventQueue:
    """An event is written past the end, and then counted in: an interruption leaves no half."""

    def __init__(self, engine: Any, checker: EventChecker) -> None:
        self._catalog = engine.catalog
        self._checker = checker
        self._has_classes = engine.layout.has_classes
        self._is_structured = engine.layout.structure is not None
        self._collections = BatchCollections(hashed=True) if engine.layout.takes_items else None
        self._slice_codes: list[Any] = [known.codes for known in engine.catalog.slices]
        self.events = Rows(2 + len(self._slice_codes), 2)  # both times and slices; truth, weight
        self._values = Rows(2, 1)  # the event and the output; its value
        self._outputs: dict[Any, Any] = {}  # by model, and then by key: a number for each output
        self._output_names: list[Any] = []
        self._class_codes: dict[Any, Any] = {}
        self._ids: list[Any] = []
        self._features: list[Any] = []

    def add_prediction(self, id: Any, labelled: bool, is_late: bool) -> int:
        """Queue the checker's event. A late one is in no row, so it takes no slice's place."""
        at: Index
        checker: EventChecker = self._checker
        checked: CheckedEvent = checker.checked[0]
        truth: float = _NAN
        if labelled:
            truth = self._truth_of(checked)
        first: Index = self._begin(checker.micros, _NO_TIME, truth, checked.weight)
        for at in range(0 if is_late else len(self._slice_codes)):
            codes: dict[Any, Any] = self._slice_codes[at]
            code = codes.get(checker.names[at])
            if code is None:
                code = self._catalog.slice_code(at, checker.names[at])
            self.events.integers[first + at] = code
        values: Index = self._values.size
        for at in range(checker.size):
            values = self._put_outputs(values, checker.models[at], checker.checked[at])
        self._end(id, checker.features)
        self._values.size = values
        return 0

    def add_label(self, id: Any, time: Int64, label: Any) -> int:
        is_number = not self._has_classes and self._collections is None
        self._begin(_NO_TIME, time, label if is_number else self._code(label), 1.0)
        return self._end(id, None)

    def to_events(self) -> Any:
        (time, label_time, *slices), (truth, weight) = self.events.columns()
        outputs = np.full((len(self._output_names), len(time)), np.nan)
        cells: Doubles = plain(outputs.reshape(-1))
        values: Rows = self._values
        at: Index
        for at in range(values.size):
            row: Index = values.integers[2 * at]
            cells[values.integers[2 * at + 1] * self.events.size + row] = values.floats[at]
        checker: EventChecker = self._checker
        return Events(
            time=time,
            label_time=label_time,
            truth=truth,
            weight=None if (weight == 1).all() else weight,
            outputs=dict(zip(self._output_names, outputs, strict=True)),
            slices=slices,
            slice_names=[known.values for known in self._catalog.slices],
            texts=self._catalog.texts,
            ids=np.fromiter(self._ids, object, len(time)) if any(self._ids) else None,
            collections=self._collections,
            features=(
                checker.feature_values.of_queue(self._features)
                if checker.watches_features
                else None
            ),
        )

    def _truth_of(self, checked: CheckedEvent) -> float:
        if self._has_classes:
            return self._code(checked.truth)
        if self._collections is not None:
            return self._code(checked.label_event.truth_object)
        return checked.label_event.truth if self._is_structured else checked.value_event.truth

    def _begin(self, time: Int64, label_time: Int64, truth: float, weight: float) -> Index:
        """Gives the place of the event's first slice."""
        at: Index
        events: Rows = self.events
        events.make_room(events.size + 1)
        first: Index = events.size * events.integers_wide
        events.integers[first], events.integers[first + 1] = time, label_time
        for at in range(2, events.integers_wide):
            events.integers[first + at] = 0
        events.floats[2 * events.size], events.floats[2 * events.size + 1] = truth, weight
        return first + 2

    def _end(self, id: Any, features: Any) -> int:
        self._ids.append(id)
        if self._checker.watches_features:
            self._features.append(features)
        self.events.size += 1
        return 0

    def _put_outputs(self, at: Index, model: Any, checked: CheckedEvent) -> Index:
        """Write one model's values from `at` on. Gives where they end."""
        places = self._outputs.get(model)
        if places is None:
            self._catalog.models.code(model)
            places = self._outputs[model] = {}
        if self._collections is not None:
            at = self._put(at, model, places, _LABEL, self._code(checked.label_event.pred_object))
        elif self._is_structured:
            for end, value in zip(ENDS, checked.label_event.pred_object, strict=True):
                at = self._put(at, model, places, end, value)
        elif checked.has_label:
            at = self._put(at, model, places, _LABEL, self._code(checked.predicted))
        if checked.has_scalar:
            at = self._put(at, model, places, _SCALAR, checked.value_event.pred)
        if checked.has_class_scores:
            scores: dict[Any, Any] = checked.value_event.pred_object
            for label, score in scores.items():
                at = self._put(at, model, places, label, score)
        return at

    def _put(self, at: Index, model: Any, places: dict[Any, Any], key: Any, value: float) -> Index:
        place = places.get(key)
        if place is None:
            channel = LABEL if key is _LABEL else SCALAR if key is _SCALAR else CLASSES
            part = key if channel == CLASSES else None  # a class, or an end of an interval
            self._output_names.append(
                Output(model, LABEL if self._is_structured else channel, part)
            )
            place = places[key] = len(self._output_names) - 1
        values: Rows = self._values
        if at >= values.room:
            values.make_room(at + 1)
        values.integers[2 * at], values.integers[2 * at + 1] = self.events.size, place
        values.floats[at] = value
        return at + 1

    def _code(self, label: Any) -> float:
        if self._collections is not None:
            return self._collections.code(label)
        code = self._class_codes.get(label)
        if code is None:
            code = self._class_codes[label] = self._catalog.class_code(label)
        return code  # type: ignore[no-any-return]
