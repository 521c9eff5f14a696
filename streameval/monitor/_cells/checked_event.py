"""One model's output for one event, checked and ready for any cell of the layout."""

from __future__ import annotations

from typing import Any

import cython

from streameval.accumulators._binary import Binary
from streameval.accumulators._event import Event
from streameval.accumulators._state import State

if not cython.compiled:
    from streameval.accumulators._classes import are_alike, best_class, check_classes

BITS = (0, 1)


class CheckedEvent:
    """Reusable. `truth` and `predicted` are the event's classes, or None where it has none."""

    truth: Any
    predicted: Any

    def __init__(self, layout: Any) -> None:
        self.layout = layout
        self.label_checker: State | None = layout.checkers[0]
        self.scalar_checker: State | None = layout.checkers[1]
        self.class_checker: State | None = layout.checkers[2]
        self.sides: Binary = layout.sides
        self.regression = layout.regression
        self.always_binary = layout.always_binary
        self.keeps_raw = layout.keeps_raw
        self.takes_bits = layout.keeps_raw and layout.pos_label is None
        self.threshold = float("inf") if layout.threshold is None else layout.threshold
        self.is_structured = layout.structure is not None
        self.label_event = Event(layout.form)
        self.value_event = Event()
        self.has_label = self.label_checker is not None

    def read(self, y_true: Any, y_pred: Any, prediction: Any, w: Any) -> int:
        """`prediction` is the predicted class, where `y_pred` is a score and both are needed."""
        if self.is_structured:
            return self.read_structured(y_true, prediction if y_pred is None else y_pred, w)
        event: Event = self.value_event
        event.read(y_true, y_pred, w)
        self.weight = event.weight
        self.has_scalar = self.scalar_checker is not None
        self.has_class_scores = False
        self.predicted = None
        if self.takes_bits and event.truth in (0.0, 1.0) and 0.0 <= event.pred <= 1.0:
            # No accumulator of such a layout refuses a bit with a probability.
            self.flagged = event.pred >= self.threshold
            self.positive = event.truth == 1.0
            self.truth = BITS[self.positive]
            self.may_stay_raw = self.weight == 1.0
            return 0
        if event.pred_object is not None and isinstance(event.pred_object, (dict, tuple)):
            self.read_scores(y_true, w)
        elif self.class_checker is not None and not self.has_scalar:
            self.class_checker.check(event)  # raises, in the accumulator's own words
        if self.scalar_checker is not None and self.has_scalar:
            self.scalar_checker.check(event)
        if self.label_checker is not None:
            if prediction is None:
                prediction = y_pred if self.predicted is None else self.predicted
            self.label_event.read(y_true, prediction, w)
            self.label_checker.check(self.label_event)
            self.predicted = self.label_event.pred_class()
        elif self.has_scalar:
            self.predicted = None
        self.flagged = self.has_scalar and event.pred >= self.threshold
        binary = self.always_binary or (self.has_scalar and not self.regression)
        self.positive = binary and self.sides.true_side(event) == 1
        self.truth = None if self.regression else event.truth_class()
        self.may_stay_raw = (
            self.keeps_raw and self.has_scalar and self.weight == 1.0 and self.predicted is None
        ) and event.pred_object is None
        return 0

    def read_unlabelled(self, stand_in: Any, y_pred: Any, prediction: Any, w: Any) -> int:
        """The user's own functions are not called on a label that only stands in."""
        self.label_event.is_labelled = self.value_event.is_labelled = False
        try:
            return self.read(stand_in, y_pred, prediction, w)
        finally:
            self.label_event.is_labelled = self.value_event.is_labelled = True

    def read_structured(self, y_true: Any, y_pred: Any, w: Any) -> int:
        """A set, a list or an interval is no class and no score: only its metrics read it."""
        self.label_event.read(self.layout.read_truth(y_true), self.layout.read_output(y_pred), w)
        if self.label_checker is not None:
            self.label_checker.check(self.label_event)
        self.weight = self.label_event.weight
        self.truth = self.predicted = None
        self.has_scalar = self.has_class_scores = False
        self.positive = self.flagged = self.may_stay_raw = False
        return 0

    def read_scores(self, y_true: Any, w: Any) -> int:
        event: Event = self.value_event
        if isinstance(event.pred_object, tuple):
            event.pred_object = self.layout.named_scores(event.pred_object)
        if not are_alike(event.pred_object, y_true):
            check_classes((), event.pred_object)
        self.predicted = best_class(event.pred_object)
        if self.class_checker is not None:
            self.class_checker.check(event)
            self.has_class_scores = True
            self.has_scalar = False
        elif self.has_scalar and not self.regression:
            event.read(y_true, self.sides.score_of(event), w)
        return 0
