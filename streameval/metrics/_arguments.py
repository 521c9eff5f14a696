"""Checks of the arguments that metrics share. Each returns the value as it is saved."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

from streameval.accumulators._classes import check_classes
from streameval.accumulators._event import read_class

Label: TypeAlias = int | str
Average: TypeAlias = Literal["binary", "macro", "micro", "weighted"] | None
DEFAULT_MAX_BINS = 4096


def number(name: str, value: Any, lowest: float = -math.inf, highest: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name}={value!r} is not a number.")
    if not lowest <= float(value) <= highest:
        raise ValueError(f"{name}={value!r} is out of range. Pass {lowest:g} to {highest:g}.")
    return float(value)


def positive_share(name: str, value: Any) -> float:
    if number(name, value, 0, 1) == 0:
        raise ValueError(f"{name}=0 leaves nothing to measure. Pass more than 0, up to 1.")
    return float(value)


def whole(name: str, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name}={value!r} is not a whole number. Pass an int.")
    if not lowest <= int(value) <= highest:
        raise ValueError(f"{name}={value!r} is out of range. Pass {lowest:,} to {highest:,}.")
    return int(value)


def max_bins(value: Any) -> int | None:
    return None if value is None else whole("max_bins", value, 2, 2**24)


def threshold(value: Any) -> float | str | None:
    if value is None or (isinstance(value, str) and value == "top"):
        return value
    return number("threshold", value)


def average(value: Any) -> Any:
    if value not in ("binary", "macro", "micro", "weighted", None):
        raise ValueError(
            f'average={value!r} is unknown. Pass "binary", "macro", "micro", "weighted" or None.'
        )
    return value


def zero_division(value: Any) -> float | None:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return value
    return number("zero_division", value, 0, 1)


def pos_label(value: Any) -> Label | None:
    return None if value is None else _label(value, "pos_label")


def labels(values: Iterable[Any] | None) -> tuple[Label, ...] | None:
    if values is None:
        return None
    if isinstance(values, str | set | frozenset):
        raise TypeError(f"labels={values!r} has no order. Pass a list, in column order.")
    classes = tuple(_label(value, "label") for value in values)
    if len(classes) < 2 or len(set(classes)) < len(classes):
        raise ValueError(f"labels={list(classes)!r} must name two or more distinct classes.")
    check_classes((), classes)
    return classes


def _label(value: Any, role: str) -> Label:
    label: Label = read_class(value, role)
    return label
