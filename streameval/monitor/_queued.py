"""Single predictions and labels: checked at once, and queued so that they join as a batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streameval._time import MISSING
from streameval.accumulators._event import read_number
from streameval.monitor._catalog import Catalog
from streameval.monitor._events import CLASSES, LABEL, SCALAR, Events, Floats, Output
from streameval.monitor._reading import Reading
from streameval.monitor._values import class_value, shown

if TYPE_CHECKING:
    from streameval.monitor._engine import Engine


class Queued(NamedTuple):
    id: str
    time: int
    label_time: int
    truth: float
    weight: float
    slices: list[int]
    outputs: dict[tuple[str, int, Any], float]

    @staticmethod
    def prediction(
        engine: Engine, key: str, time: int, names: list[str], readings: Mapping[str, Reading]
    ) -> Queued:
        catalog = engine.catalog
        outputs: dict[tuple[str, int, Any], float] = {}
        for model, reading in readings.items():
            catalog.models.code(model)
            if reading.has_label:
                outputs[model, LABEL, None] = catalog.class_code(reading.predicted)
            if reading.has_scalar:
                outputs[model, SCALAR, None] = reading.value_event.pred
            if reading.has_class_scores:
                for label, score in reading.value_event.pred_object.items():
                    outputs[model, CLASSES, label] = score
        slices = [catalog.slice_code(column, name) for column, name in enumerate(names)]
        return Queued(key, time, MISSING, np.nan, reading.weight, slices, outputs)

    @staticmethod
    def label(engine: Engine, key: str, time: int, y_true: Any) -> Queued:
        if engine.layout.regression:
            truth = read_number(y_true, "truth")
        else:
            value = class_value(y_true)
            engine.layout.check_label(value, "truth")
            engine.catalog.check_class(value, ())
            truth = engine.catalog.class_code(value)
        return Queued(key, MISSING, time, truth, 1.0, [0] * len(engine.settings.by), {})

    @staticmethod
    def to_events(engine: Engine, queue: list[Queued]) -> Events:
        ids, time, label_time, truth, weight, slices, given = zip(*queue, strict=True)
        outputs: dict[Output, Floats] = {}
        for key in dict.fromkeys(key for row in given for key in row):
            outputs[Output(*key)] = np.array([row.get(key, np.nan) for row in given])
        return Events(
            time=np.array(time, dtype=np.int64),
            label_time=np.array(label_time, dtype=np.int64),
            truth=np.array(truth, dtype=np.float64),
            weight=np.array(weight, dtype=np.float64),
            outputs=outputs,
            slices=list(np.array(slices, dtype=np.int64).T),
            slice_names=[known.values for known in engine.catalog.slices],
            texts=engine.catalog.texts,
            ids=np.array(ids, dtype=object),
        )


def check_models(
    catalog: Catalog, default: str | None, y_pred: Any, prediction: Any, models: Any
) -> Mapping[str, Any]:
    """Each model's prediction, from the two ways of giving them."""
    if models is None:
        if default is None:
            raise ValueError("this monitor has several models. Give models={name: prediction}.")
        return {default: y_pred}
    if y_pred is not None or prediction is not None:
        raise ValueError("give y_pred for one model or models= for several, not both.")
    if not isinstance(models, Mapping) or not models:
        raise TypeError(f"models is {shown(models)}. Give a dict such as {{'champion': 0.9}}.")
    for at, model in enumerate(models):
        catalog.check_model(model, at)
    return models


def check_classes(catalog: Catalog, readings: Iterable[Reading], labelled: bool) -> None:
    arriving: set[Any] = set()
    for label in _classes(readings, labelled):
        if label not in catalog.classes.codes:
            catalog.check_class(class_value(label), arriving)
            arriving.add(label)


def note_classes(catalog: Catalog, readings: Iterable[Reading], labelled: bool) -> None:
    for label in _classes(readings, labelled):
        catalog.classes.code(label)


def _classes(readings: Iterable[Reading], labelled: bool) -> Iterator[Any]:
    for reading in readings:
        if labelled and reading.truth is not None:
            yield reading.truth
        if reading.predicted is not None:
            yield reading.predicted
        if reading.has_class_scores:
            yield from reading.value_event.pred_object
