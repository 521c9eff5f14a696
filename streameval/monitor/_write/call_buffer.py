"""With `background=True`, checked calls wait here for the monitor's thread."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Mapping, Sequence, Set
from typing import Any

import cython

from streameval._plain import plain_value
from streameval.monitor._cells.checked_event import CheckedEvent
from streameval.monitor._core.lock import MonitorLock
from streameval.monitor._write.event_checker import EventChecker
from streameval.monitor._write.single_events import SingleEvents

if not cython.compiled:
    from streameval.accumulators._interpreted import Index, Int64

ROOM = 100_000  # plain calls. One with many features or class scores takes the room of several.
UPDATE, PREDICT, LABEL = 0, 1, 2
_FIELDS = 11  # of a call; the names of its slices follow
_MOST_ERRORS = 8
_ON_THE_THREAD = "This happened in the background. The call that raises it has done its own work."


class CallBuffer:
    """Callers hold `lock`, which is not the monitor's, so they never wait for a commit.

    The calls' fields are in one flat queue: an object for each call would set off the garbage
    collector in the caller's thread.
    """

    lock: MonitorLock

    def __init__(self, engine: Any) -> None:
        self.lock = MonitorLock()
        self.is_open = True
        self.waits: Int64 = 0
        self.has_work = threading.Event()
        self._has_room = threading.Event()
        self._fields: Any = deque()
        self._room_given: Int64 = 0
        self._room_freed: Int64 = 0
        self._errors: list[Any] = []
        self.load(engine)

    def load(self, engine: Any) -> None:
        """The settings may only have changed while the buffer was empty, and `lock` held."""
        self._checker: EventChecker = EventChecker(engine)
        self._slices: Index = len(engine.settings.by)
        self._takes_items = engine.layout.takes_items

    def put(
        self,
        verb: Index,
        id: Any,
        y_true: Any,
        y_pred: Any,
        prediction: Any,
        w: Any,
        t: Any,
        by: Any,
        models: Any,
        features: Any,
    ) -> bool:
        """Check a call, and keep it. False if the buffer is closed, and has done neither."""
        if self._room_given - self._room_freed >= ROOM:
            self._wait_for_room()
        self.lock.enter()
        try:
            if not self.is_open:
                return False
            checker: EventChecker = self._checker
            if verb != UPDATE:
                id = checker.read_id("label" if verb == LABEL else "predict", id)
            room: Index = 1
            items = self._takes_items
            if verb == LABEL:
                micros = checker.read_time(t)
                checker.read_label(y_true)
                model, names = None, [None] * self._slices
            else:
                checker.read_context(t, by, models, features)
                micros, names = checker.micros, checker.names
                model, features = checker.model, checker.features
                checker.read_outputs(y_true, y_pred, prediction, w, models, verb == UPDATE)
                room += _values_in(checker) // 8
                y_pred, prediction = _unshared(y_pred, items), _unshared(prediction, items)
                w = _unshared(w, False)
                if models is not None:
                    models = {name: _unshared(output, items) for name, output in models.items()}
            call = [room, verb, id, _unshared(y_true, items), y_pred, prediction, w, models]
            call += [micros, model, features]
            call += names
            if cython.compiled:  # `extend` makes an iterator, which can set off the collector
                for field in call:
                    self._fields.append(field)
            else:  # here a signal's handler could run between two fields
                self._fields.extend(call)
            self._room_given += room
        finally:
            self.lock.leave()
        if self._errors:
            self.raise_error()
        return True

    def size(self) -> Any:
        """How many calls are waiting."""
        return len(self._fields) // (_FIELDS + self._slices)

    def pass_on(self, events: SingleEvents, calls: Index) -> None:
        """Make the oldest calls on the monitor itself, whose lock the caller holds."""
        room: Index
        verb: Index
        take = self._fields.popleft
        for _ in range(calls):
            if not self._fields:  # a callback has closed the monitor, which took the rest
                break
            room, verb, id, y_true = take(), take(), take(), take()
            y_pred, prediction, w, models = take(), take(), take(), take()
            checker: EventChecker = events.checker
            checker.micros, checker.model, checker.features = take(), take(), take()
            checker.names = [take() for _ in range(self._slices)]
            self._room_freed += room
            try:
                if verb == UPDATE:
                    events.add_complete(y_true, y_pred, prediction, w, models)
                elif verb == PREDICT:
                    events.add_prediction(id, y_pred, prediction, w, models)
                else:
                    events.add_label(id, y_true, checker.micros)
            except Exception as error:
                self.keep_error(error)
        self._has_room.set()

    def keep_error(self, error: Any) -> None:
        if len(self._errors) < _MOST_ERRORS:
            self._errors.append(error)

    def raise_error(self) -> None:
        """Raise the first error that no caller has heard of. Its notes tell of any others."""
        errors, self._errors = self._errors, []
        if errors:
            errors[0].add_note(_ON_THE_THREAD)
            for later in errors[1:]:
                errors[0].add_note(
                    f"After it: {later!r} {' '.join(getattr(later, '__notes__', ()))}"
                )
            raise errors[0]

    def after_fork(self) -> None:
        self.lock.after_fork()
        self.has_work, self._has_room, self._errors = threading.Event(), threading.Event(), []

    def _wait_for_room(self) -> None:
        self.waits += 1
        while self.is_open and self._room_given - self._room_freed >= ROOM:
            self._has_room.clear()
            self.has_work.set()
            self._has_room.wait(0.05)


def _values_in(checker: EventChecker) -> Index:
    first: CheckedEvent = checker.checked[0]
    output = first.value_event.pred_object
    each: Index = len(output) if isinstance(output, (dict, tuple)) else 1
    if isinstance(first.label_event.pred_object, (list, frozenset)):
        each = len(first.label_event.pred_object)
    return checker.size * each + (0 if checker.features is None else len(checker.features))


def _unshared(value: Any, is_items: bool) -> Any:
    """A checked argument that reads the same, and no part of which the caller can change.

    An array of one value is that value, unless it `is_items`: a set or a ranked list.
    """
    if value is None or isinstance(value, (float, int, str)):
        return value
    if type(value) is not list and type(value) is not tuple:
        if isinstance(value, (dict, Mapping)):
            return {key: _unshared(part, False) for key, part in value.items()}
        if isinstance(value, (set, frozenset, Set)):
            return frozenset([_unshared(part, False) for part in value])
        value = value.tolist() if hasattr(value, "iloc") else plain_value(value, nested=is_items)
        if isinstance(value, (str, bytes)) or not isinstance(value, (list, Sequence)):
            return value
    parts = [_unshared(part, False) for part in value]
    return tuple(parts) if type(value) is tuple else parts
