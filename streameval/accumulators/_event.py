"""One event, turned from whatever the user passed into what accumulators read."""

from collections.abc import Mapping, Set
from typing import Any

import cython
import numpy as np

from streameval._plain import is_one_value, plain_value
from streameval.accumulators._errors import bad_value
from streameval.accumulators._items import (
    check_same_type,
    is_collection,
    read_predicted,
    read_relevant,
)

if not cython.compiled:
    from math import isfinite

    from streameval.accumulators._interpreted import Int64, is_plain_number, plain_number

# Squares of weights, which intervals need, must stay finite.
MAX_WEIGHT = 1e100
LARGEST_WEIGHT = MAX_WEIGHT
_NAN = float("nan")
_MISSING = "is missing or not finite. Leave the event out, or fix it at its source."

# The forms of events: single values; sets and lists of items; whichever of those the truth shows.
VALUES, ITEMS, EITHER = range(3)


class Event:
    """A number sits in `truth` or `pred`; anything else in `truth_object` or `pred_object`.

    An object is a text class, an integer too large for a double, a `{class: score}` dict or a
    tuple of scores, and is never shared with the caller. In the form ITEMS, the objects are those
    that `_items` describes. `is_labelled` is False where the truth only stands in for one to come.
    """

    truth_object: Any
    pred_object: Any

    def __init__(self, form: Any = VALUES) -> None:
        self.form = form
        self.is_labelled = True
        self.truth = self.pred = 0.0
        self.weight = 1.0
        self.truth_object = self.pred_object = None

    def read(self, y_true: Any, y_pred: Any, w: Any) -> int:
        if self.form and (self.form == ITEMS or is_collection(y_true)):
            self.truth = self.pred = _NAN
            self.truth_object, self.pred_object = read_relevant(y_true), read_predicted(y_pred)
            check_same_type(self.truth_object, self.pred_object)
            return self.read_weight(w)
        if self.truth_object is not None:
            self.truth_object = None
        if self.pred_object is not None:
            self.pred_object = None
        if is_plain_number(y_true):
            self.truth = plain_number(y_true)
            if not isfinite(self.truth):
                raise bad_value("truth", y_true, _MISSING)
        elif type(y_true) is str:
            self.truth, self.truth_object = _NAN, y_true
        else:
            self.truth, self.truth_object = read_scalar(y_true, "truth")
        if is_plain_number(y_pred):
            self.pred = plain_number(y_pred)
            if not isfinite(self.pred):
                raise bad_value("prediction", y_pred, _MISSING)
        elif type(y_pred) is str:
            self.pred, self.pred_object = _NAN, y_pred
        else:
            self.pred, self.pred_object = read_prediction(y_pred)
        return self.read_weight(w)

    def read_weight(self, w: Any) -> int:
        self.weight = w if type(w) is float else read_number(w, "weight")
        if not 0.0 <= self.weight <= LARGEST_WEIGHT:
            raise bad_value("weight", w, "is out of range. Pass a weight from 0 to 1e100.")
        return 0

    def truth_class(self) -> Any:
        return class_of(self.truth, self.truth_object, "truth")

    def pred_class(self) -> Any:
        return class_of(self.pred, self.pred_object, "prediction")


def class_of(number: float, value: Any, role: str) -> Any:
    whole: Int64
    if value is None:
        if abs(number) <= 9007199254740992.0:
            whole = int(number)
            if whole == number:
                return whole
        value = number
    elif isinstance(value, (str, int)):
        return value
    if role == "truth":
        raise bad_value(role, value, "is not a class. Pass (y_true, y_pred), in that order.")
    remedy = "threshold=0.5" if isinstance(value, float) else 'threshold="top"'
    raise bad_value(
        role, value, f"is a score where a label belongs. Pass a label, or set {remedy}."
    )


def read_class(value: Any, role: str) -> Any:
    """A class as it is stored: text or an integer."""
    if type(value) is str or (type(value) is int and -99999 < value < 99999):
        return value
    number, kept = read_scalar(value, role)
    if kept is None and not number.is_integer():
        raise bad_value(role, value, "is not a class. Classes are text or whole numbers.")
    return int(number) if kept is None else kept


def read_number(value: Any, role: str) -> Any:
    if type(value) is float and isfinite(value):
        return value
    if value is None:
        raise bad_value(role, value, _MISSING)
    try:
        plain = value if isinstance(value, _ALREADY_PLAIN) else plain_value(value)
        if not hasattr(plain, "__float__") or isinstance(plain, _NOT_NUMBERS):
            raise TypeError
        if getattr(plain, "ndim", 0) > 0:
            raise TypeError
        number = float(plain)
    except (TypeError, ValueError, OverflowError):
        raise bad_value(
            role, value, "is not a number. Convert it, or use update_many for a batch."
        ) from None
    if not isfinite(number):
        raise bad_value(role, value, _MISSING)
    return number


def read_scalar(value: Any, role: str) -> Any:
    if type(value) is str:
        return _NAN, value
    if not isinstance(value, _ALREADY_PLAIN) and (
        getattr(value, "ndim", 0) == 0 or is_one_value(value)
    ):
        value = plain_value(value)
    if isinstance(value, str):
        return _NAN, str.__str__(value)
    if type(value) is np.bool_:
        return (1.0 if value else 0.0), None
    number = read_number(value, role)
    is_huge = abs(number) >= 9007199254740992.0 and isinstance(value, (int, np.integer))
    return number, (int(value) if is_huge else None)


def are_plain_scores(scores: dict[Any, Any]) -> bool:
    """Whether reading each class and each score would change none."""
    for label, score in scores.items():
        is_class = type(label) is str or (type(label) is int and is_plain_number(label))
        if not (is_class and type(score) is float and isfinite(plain_number(score))):
            return False
    return True


def read_prediction(value: Any) -> Any:
    if type(value) is str:
        return _NAN, value
    if type(value) is not dict and isinstance(value, (str, np.generic)):
        return read_scalar(value, "prediction")
    if type(value) is dict or isinstance(value, Mapping):
        if not value:
            raise bad_value("prediction", value, "scores no class. Leave the event out.")
        if type(value) is dict and are_plain_scores(value):
            return _NAN, value.copy()
        return _NAN, {
            read_class(label, "prediction"): read_number(score, "prediction")
            for label, score in value.items()
        }
    is_row = isinstance(value, (list, tuple))
    if is_row or (is_collection(value) and not is_one_value(value) and not isinstance(value, Set)):
        if hasattr(value, "iloc") and type(value.index).__name__ != "RangeIndex":
            raise bad_value(
                "prediction",
                value.to_dict(),
                "is a Series, whose index may or may not name the classes. "
                "Pass row.to_dict() if it does, or else row.to_numpy().",
            )
        return _NAN, tuple([read_number(score, "prediction") for score in value])
    return read_scalar(value, "prediction")


_ALREADY_PLAIN = (float, int, str, np.number, np.bool_)
_NOT_NUMBERS = (str, bytes, np.complexfloating, np.datetime64, np.timedelta64)
