"""A batch of events as columns of numbers: the one form that tables, cells and the join share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._time import MISSING
from streameval.features._counts import FeatureRows
from streameval.monitor._core.collections import Lookup

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# What a model can put out, and so what a metric can read.
LABEL = 0  # a predicted class; or a set, a list or an end of an interval
SCALAR = 1  # a score, or a regression's prediction
CLASSES = 2  # a score for each class
FEATURES = 3  # no output: the join numbers the fields that hold features among those of outputs

# Small cells keep and store a binary event as its score and its kind, which has these bits.
POSITIVE = 1
OUTCOME = 2  # it counts with its label
PREDICTION = 4  # it counts among all predictions
FLAGGED = 8  # its score reaches the monitor's threshold
MOST_RAW = 8_192  # such events in a cell; they take less memory than a full histogram

NO_SLICE = -1  # the code of an event that came before the monitor had this slice column


class Output(NamedTuple):
    model: str
    channel: int
    of_class: Any = None


class Refusal(NamedTuple):
    """A row that was left out, counted from 0."""

    row: int
    column: str
    reason: str


class BadRow(ValueError):
    """The first row of a table that cannot be used."""

    row: int
    column: str
    reason: str

    def __init__(self, row: int, column: str, reason: str) -> None:
        super().__init__(row, column, reason)
        self.row = row
        self.column = column
        self.reason = reason

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column!r}: {self.reason}"


@dataclass(frozen=True)
class Events:
    """An absent number is NaN, and an absent time MISSING."""

    time: Integers  # MISSING exactly where the row has no prediction
    label_time: Integers
    truth: Floats
    weight: Floats | None
    outputs: dict[Output, Floats]
    slices: list[Integers]  # for each slice column, indices into its `slice_names`
    slice_names: list[list[str]]
    texts: list[str]  # where classes are text, `truth` and LABEL outputs are indices into this
    ids: NDArray[np.object_] | None = None
    features: FeatureRows | None = None
    collections: Lookup | None = None  # where `truth` and LABEL outputs are codes of sets or lists

    def __len__(self) -> int:
        return len(self.time)

    @property
    def predicted(self) -> Mask:
        return np.not_equal(self.time, MISSING)

    @property
    def labelled(self) -> Mask:
        return ~np.isnan(self.truth)

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(output.model for output in self.outputs))

    def predicted_by(self, model: str) -> Mask:
        present = np.zeros(len(self), dtype=np.bool_)
        for output, values in self.outputs.items():
            if output.model == model:
                present |= ~np.isnan(values)
        return present

    def take(self, rows: Mask) -> Events:
        return self if rows.all() else self.at(np.flatnonzero(rows))

    def at(self, index: Integers | slice) -> Events:
        return replace(
            self,
            time=self.time[index],
            label_time=self.label_time[index],
            truth=self.truth[index],
            weight=None if self.weight is None else self.weight[index],
            outputs={output: values[index] for output, values in self.outputs.items()},
            slices=[codes[index] for codes in self.slices],
            ids=None if self.ids is None else self.ids[index],
            features=None if self.features is None else self.features.at(index),
        )

    def decode(self, labels: Floats) -> NDArray[Any]:
        """Labels, none of them absent, as their owner wrote them."""
        if self.collections is not None:
            return np.fromiter(self.collections.of(labels.tolist()), object, len(labels))
        return np.array(self.texts, dtype=object)[labels.astype(np.intp)] if self.texts else labels


def distinct(codes: Integers) -> list[int]:
    """Small codes, each once, in the order of their first appearance."""
    size, head = int(codes.max(initial=-1)) + 1, list(dict.fromkeys(codes[:200].tolist()))
    if len(head) == size - codes.min(initial=size):  # no other code lies between its ends
        return head
    first = np.full(size, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    used = np.flatnonzero(first < len(codes))
    return [int(code) for code in used[np.argsort(first[used])]]
