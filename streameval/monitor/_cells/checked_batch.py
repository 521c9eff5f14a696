"""Turns events into what accumulators take, and finds the rows that they refuse."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streameval.accumulators._batch import Coded, EventBatch, ScoreMatrix, coded
from streameval.accumulators._columns import Collections, value_at
from streameval.accumulators._errors import EventError
from streameval.accumulators._event import Event
from streameval.monitor._cells.layout import Layout
from streameval.monitor._core.columns import ENDS
from streameval.monitor._core.events import (
    CLASSES,
    LABEL,
    SCALAR,
    Events,
    Floats,
    Integers,
    Mask,
    Output,
    Refusal,
)


class ModelRows(NamedTuple):
    """Some rows of one model, which all have the same channels. Unlabelled ones get a stand-in."""

    model: str
    rows: Integers
    truth: Any
    weight: Floats | None
    channels: tuple[Any, Any, Any]
    is_labelled: Mask

    def predicted_classes(self) -> Coded | None:
        labels, _, scores = self.channels
        if isinstance(labels, Collections | ScoreMatrix):
            return None
        if isinstance(labels, np.ndarray):
            codes, classes = coded(labels)
            return Coded(codes, [int(label) for label in classes])
        if labels is None and scores is not None:
            given = scores.matrix
            if scores.places is not None:  # a class left out must not outrank a score below 0
                given = np.where(scores.places < 0, -np.inf, given)
            return Coded(given.argmax(axis=1), scores.classes)
        return labels  # type: ignore[no-any-return]


class CheckedBatch(NamedTuple):
    inputs: ModelRows
    channels: tuple[Any, ...]
    positive: Mask | None


def split_inputs(layout: Layout, events: Events) -> Iterator[ModelRows]:
    for model in events.models:
        present = events.predicted_by(model)
        groups = [present]
        scalars = events.outputs.get(Output(model, SCALAR))
        if scalars is not None and layout.reads(CLASSES):
            groups = [~np.isnan(scalars), present & np.isnan(scalars)]
        for rows in groups:
            if rows.any():
                yield _inputs(layout, events.take(rows), model, np.flatnonzero(rows))


def prepare(layout: Layout, events: Events) -> list[CheckedBatch]:
    """Raises EventError if any row is bad."""
    prepared = []
    for inputs in split_inputs(layout, events):
        batches = [
            None if column is None else _batch_of(layout, inputs, column)
            for column in inputs.channels
        ]
        channels = tuple(
            None if batch is None or checker is None else checker.prepare(batch)
            for batch, checker in zip(batches, layout.checkers, strict=True)
        )
        positive = None
        if layout.always_binary or (layout.binary and batches[SCALAR] is not None):
            batch = next(batch for batch in batches if batch is not None)
            positive = layout.sides.sides(batch, batch.truth).view(np.bool_)
        prepared.append(CheckedBatch(inputs, channels, positive))
    return prepared


def _batch_of(layout: Layout, inputs: ModelRows, column: Any) -> EventBatch:
    batch = EventBatch(inputs.truth, column, inputs.weight, layout.form)
    batch.is_labelled = inputs.is_labelled
    return batch


def try_prepare(
    layout: Layout, events: Events, sources: Mapping[str, str], *, first_only: bool
) -> tuple[list[CheckedBatch], list[Refusal]]:
    """The prepared events or, if there are bad ones, those. `sources` has each model's column."""
    try:
        return prepare(layout, events), []
    except EventError:
        refusals = []
        for inputs in split_inputs(layout, events):
            for row, channel, error in _bad_rows(layout, inputs):
                own = "prediction" if channel == LABEL and any(layout.specs[1:]) else None
                columns = {"truth": "label", "weight": "weight"}
                column = columns.get(error.role) or own or sources.get(inputs.model, inputs.model)
                refusals.append(Refusal(int(inputs.rows[row]), column, error.reason))
                if first_only:
                    break
        if not refusals:
            raise
        return [], list({refusal.row: refusal for refusal in reversed(refusals)}.values())


def _bad_rows(layout: Layout, inputs: ModelRows) -> Iterator[tuple[int, int, EventError]]:
    event = Event(layout.form)
    for row in range(len(inputs.rows)):
        event.is_labelled = bool(inputs.is_labelled[row])
        weight = 1.0 if inputs.weight is None else inputs.weight[row]
        for channel, (column, checker) in enumerate(
            zip(inputs.channels, layout.checkers, strict=True)
        ):
            if column is not None and checker is not None:
                try:
                    event.read(value_at(inputs.truth, row), value_at(column, row), weight)
                    checker.check(event)
                except EventError as error:
                    yield row, channel, error
                    break


def _structured_inputs(events: Events, model: str, rows: Integers) -> ModelRows:
    labelled = events.labelled
    truth: Any
    column: Any
    if events.collections is None:
        truth = np.where(labelled, events.truth, 0.0)
        column = ScoreMatrix(
            np.column_stack([events.outputs[Output(model, LABEL, e)] for e in ENDS])
        )
    else:
        known = iter(events.collections.of(events.truth[labelled].tolist()))
        truth = Collections([next(known) if has else frozenset() for has in labelled.tolist()])
        column = Collections(events.collections.of(events.outputs[Output(model, LABEL)].tolist()))
    return ModelRows(model, rows, truth, events.weight, (column, None, None), labelled)


def _inputs(layout: Layout, events: Events, model: str, rows: Integers) -> ModelRows:
    if layout.structure is not None:
        return _structured_inputs(events, model, rows)
    outputs = {
        output: values
        for output, values in events.outputs.items()
        if output.model == model and not np.isnan(values).all()
    }
    labels: Any = outputs.get(Output(model, LABEL))
    if labels is not None and events.texts:
        labels = Coded(labels.astype(np.intp), events.texts)
    scores = None
    if classes := sorted(output.of_class for output in outputs if output.channel == CLASSES):
        matrix = np.column_stack([outputs[Output(model, CLASSES, name)] for name in classes])
        absent = np.isnan(matrix)
        matrix[absent] = 0.0
        places = np.where(absent, -1, np.arange(len(classes))) if absent.any() else None
        scores = ScoreMatrix(matrix, classes, places=places)

    truth: Any = events.truth
    unlabelled = np.isnan(truth)
    example = classes[0] if classes else None if labels is None else value_at(labels, 0)
    stand_in = layout.stand_in(example)
    if isinstance(stand_in, str) or (events.texts and not unlabelled.all()):
        texts = list(dict.fromkeys([*events.texts, stand_in]))
        truth = Coded(np.where(unlabelled, texts.index(stand_in), truth).astype(np.intp), texts)
    elif unlabelled.any():
        truth = np.where(unlabelled, stand_in, truth)
    channels = labels, outputs.get(Output(model, SCALAR)), scores
    return ModelRows(model, rows, truth, events.weight, channels, ~unlabelled)
