"""Many events at once, checked as a whole before any is counted."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from streameval.accumulators._columns import (
    Array,
    Coded,
    Collections,
    Column,
    ScoreMatrix,
    length,
    read_collections,
    read_column,
    value_at,
    values_in,
)
from streameval.accumulators._errors import EventError, RowError
from streameval.accumulators._event import EITHER, ITEMS, MAX_WEIGHT, VALUES, Event
from streameval.accumulators._items import is_collection

__all__ = ["Coded", "EventBatch", "Prepared", "RowError", "ScoreMatrix", "coded", "take"]

# Row-aligned arrays, beside whatever else an accumulator wants; a State nests one for each part.
Prepared: TypeAlias = tuple[Any, ...]


def take(prepared: Prepared, rows: Any) -> Prepared:
    """The given rows (indexes, a mask or a slice with step 1) of a prepared batch."""
    return tuple(
        [
            part[rows]
            if type(part) is np.ndarray
            else take(part, rows)
            if type(part) is tuple
            else part
            for part in prepared
        ]
    )


class EventBatch:
    """Columns of equal length. `weights` is None when every weight is 1.

    The readers take `judge`, the accumulator that asks, so that a bad row is refused in the same
    words as a single event. `form` is that of `Event`; `is_labelled` is too, by row, or None.
    """

    def __init__(self, y_true: Any, y_pred: Any, w: Any = None, form: int = VALUES) -> None:
        if form == EITHER:
            y_true = list(y_true) if hasattr(y_true, "__next__") else y_true
            form = ITEMS if _starts_with_collection(y_true) else VALUES
        read = read_collections if form == ITEMS else read_column
        self.form = form
        self.is_labelled: Array | None = None
        self.truth: Column = read(y_true, "truth")
        self.pred: Column = read(y_pred, "prediction")
        self.size = length(self.truth)
        self.weights: Array | None = None
        self._same_length(self.pred, "y_pred")
        if w is not None:
            column = read_column(np.full(self.size, w) if np.isscalar(w) else w, "weight")
            self._same_length(column, "w")
            weights = _as_floats(column)
            bad = ~((weights >= 0) & (weights <= MAX_WEIGHT))
            if bad.any():
                row = int(bad.argmax())
                self._replay(row, None, (0, [] if form else 0, value_at(column, row)))
            self.weights = None if (weights == 1).all() else weights

    def __len__(self) -> int:
        return self.size

    def each(self, function: Callable[[Event], Any]) -> list[Any]:
        """`function` of each row, as a single event of weight 1."""
        event, results = Event(self.form), list[Any]()
        labelled = [True] * self.size if self.is_labelled is None else self.is_labelled.tolist()
        try:
            rows = zip(values_in(self.truth), values_in(self.pred), labelled, strict=True)
            for y_true, y_pred, event.is_labelled in rows:
                event.read(y_true, y_pred, 1.0)
                results.append(function(event))
        except EventError as error:
            raise RowError(len(results), error.role, error.reason) from error.__cause__
        return results

    def numbers(self, column: Column, judge: Any) -> Array:
        """The column as finite doubles."""
        values = _as_floats(column)
        # One pass with no temporary: the sum is finite whenever all are, overflow aside.
        with np.errstate(over="ignore", invalid="ignore"):
            if not np.isfinite(values.sum()):
                self.require(np.isfinite(values), judge)
        return values

    def classes(self, column: Column, judge: Any) -> Coded:
        """The column as codes into the classes that it holds."""
        if isinstance(column, ScoreMatrix):
            self.require(np.zeros(self.size, dtype=bool), judge)
            return Coded(np.zeros(0, dtype=np.intp), [])
        if not isinstance(column, Coded):
            column = coded(column)
        if set(map(type, column.classes)) in ({int}, {str}):
            return column
        good = [
            not isinstance(label, float) or (label.is_integer() and abs(label) <= 2**53)
            for label in column.classes
        ]
        if not all(good):
            self.require(np.array(good)[column.codes], judge)
        return Coded(column.codes, [c if isinstance(c, str) else int(c) for c in column.classes])

    def require(self, good: Any, judge: Any) -> None:
        if not good.all():
            self.refuse(int(good.argmin()), judge)

    def refuse(self, row: int, judge: Any) -> NoReturn:
        weight = 1.0 if self.weights is None else self.weights[row]
        self._replay(row, judge, (value_at(self.truth, row), value_at(self.pred, row), weight))

    def _replay(self, row: int, judge: Any, values: tuple[Any, Any, Any]) -> NoReturn:
        event = Event(self.form)
        try:
            event.read(*values)
            judge.check(event)
        except EventError as error:
            raise RowError(row, error.role, error.reason) from None
        raise RowError(
            row,
            "truth",
            f"the event {values[:2]!r} does not go with the rest of its batch. "
            "Give all classes as text, or all as numbers.",
        )

    def _same_length(self, column: Column, name: str) -> None:
        if length(column) != self.size:
            raise ValueError(
                f"y_true has {self.size} values but {name} has {length(column)}. "
                "Pass one of each for every event."
            )


def coded(column: Any) -> Coded:
    """Numbers as codes into their distinct values, which ascend."""
    if len(column) > 500 and 0 <= column.min() <= column.max().item() < 4 * len(column):
        whole = column.astype(np.intp, copy=False)
        if column.dtype.kind != "f" or (whole == column).all():  # counting is quicker than sorting
            is_used = np.bincount(whole) > 0
            distinct = np.flatnonzero(is_used).astype(column.dtype)
            return Coded((is_used.cumsum() - 1)[whole], distinct.tolist())
    distinct, codes = np.unique(column, return_inverse=True)
    return Coded(codes, distinct.tolist())


def _starts_with_collection(column: Any) -> bool:
    if isinstance(column, Collections):
        return True
    if isinstance(column, Coded | np.ndarray) and getattr(column, "dtype", None) != np.dtype(
        object
    ):
        return False
    first = next(iter(column), None) if hasattr(column, "__iter__") else None
    return is_collection(first.as_py() if hasattr(first, "as_py") else first)  # type: ignore[union-attr]


def _as_floats(column: Column) -> Array:
    """NaN stands for whatever is not a number."""
    if isinstance(column, ScoreMatrix):
        return np.full(length(column), np.nan)
    if isinstance(column, Coded):
        values = [np.nan if isinstance(value, str) else float(value) for value in column.classes]
        return np.asarray(np.array(values)[column.codes])
    return np.ascontiguousarray(column, dtype=np.float64)
