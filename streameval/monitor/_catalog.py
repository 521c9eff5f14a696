"""The models, slices and classes that a monitor has met, and the codes that stand for them."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streameval.monitor._events import CLASSES, LABEL, Events, Floats, Output, distinct
from streameval.monitor._settings import Settings
from streameval.monitor._store import Store
from streameval.monitor._values import OTHER_SLICE, shown, slice_name

MOST_MODELS = 1_000
MOST_CLASSES = 10_000
_COLUMN_SHIFT = 24
_MODEL_SHIFT = 32

Names = str | Iterable[str] | None


class Series(NamedTuple):
    """A model's traffic in one slice; in all of them where `by` and `slice` are None."""

    model: str
    by: str | None
    slice: str | None


class Vocabulary:
    """Values, numbered in the order of their arrival."""

    def __init__(self, store: Store, kind: str) -> None:
        self._store = store
        self._kind = kind
        found = store.query("SELECT value FROM names WHERE kind = ? ORDER BY code", kind)
        loaded = [json.loads(store.unseal(value)) for (value,) in found]
        self.values: list[Any] = [Output(*v) if isinstance(v, list) else v for v in loaded]
        self.codes = {value: code for code, value in enumerate(self.values)}
        self._saved = len(self.values)

    def code(self, value: Any) -> int:
        if value not in self.codes:
            self.codes[value] = len(self.values)
            self.values.append(value)
        return self.codes[value]

    def save(self) -> None:
        for code in range(self._saved, len(self.values)):
            sealed = self._store.seal(json.dumps(self.values[code]).encode())
            self._store.query("INSERT INTO names VALUES (?, ?, ?)", self._kind, code, sealed)
        self._saved = len(self.values)


class Catalog:
    def __init__(self, store: Store, settings: Settings, regression: bool) -> None:
        self._settings = settings
        self._regression = regression
        self.models = Vocabulary(store, "model")
        self.outputs = Vocabulary(store, "output")
        self.classes = Vocabulary(store, "class")
        self.slices = [Vocabulary(store, f"slice:{column}") for column in settings.by]
        self.warnings: list[str] = []  # raised by the monitor once its state is whole again
        self._pooled: set[int] = set()
        for model in settings.models or ():
            self.models.code(model)

    def save(self) -> None:
        for vocabulary in (self.models, self.outputs, self.classes, *self.slices):
            vocabulary.save()

    @property
    def texts(self) -> list[str]:
        """The classes if they are text; else nothing, as numbers stand for themselves."""
        classes = self.classes.values
        return classes if classes and isinstance(classes[0], str) else []

    def check_model(self, model: object, others: int = 0) -> None:
        if model in self.models.codes:
            return
        if self._settings.models:
            raise ValueError(
                f"the model {shown(model)} is not one of {', '.join(self._settings.models)}."
            )
        if not isinstance(model, str) or not model:
            raise TypeError(f"a model's name is text, not {shown(model)}.")
        if len(self.models.values) + others >= MOST_MODELS:
            raise ValueError(f"{shown(model)} is one model too many: the most is {MOST_MODELS:,}.")

    def check_class(self, value: Any, arriving: Collection[Any]) -> None:
        """Refuse a class that does not go with those known and those `arriving` with it."""
        if value in self.classes.codes or value in arriving:
            return
        like = next(iter(self.classes.values or arriving), value)
        if isinstance(like, str) != isinstance(value, str):
            raise TypeError(
                f"the class {shown(value)} comes after {shown(like)}, and text never equals a "
                "number. Give labels and predictions the same type."
            )
        if len(self.classes.values) + len(arriving) >= MOST_CLASSES:
            raise ValueError(
                f"{shown(value)} is one class too many: the most is {MOST_CLASSES:,}. "
                "Were scores or ids passed as labels?"
            )

    def slice_code(self, column: int, name: str) -> int:
        known = self.slices[column]
        if name not in known.codes:
            own = len(known.values) - (OTHER_SLICE in known.codes)
            if own >= self._settings.max_slices:
                self._warn_of_pooling(column)
                name = OTHER_SLICE
        return known.code(name)

    def class_code(self, value: Any) -> float:
        code = self.classes.code(value)
        return float(code if isinstance(value, str) else value)

    def adopt(self, events: Events) -> Events:
        """The same events in this catalog's codes. Only the names that they use are noted."""
        predicted = events.predicted
        slices = []
        for column, (codes, names) in enumerate(
            zip(events.slices, events.slice_names, strict=True)
        ):
            own = np.zeros(max(len(names), 1), dtype=np.int64)
            for code in distinct(codes[predicted]):
                own[code] = self.slice_code(column, names[code])
            slices.append(own[np.where(predicted, codes, 0)])
        truth = events.truth if self._regression else self._adopt_classes(events.truth, events)
        outputs = {}
        for output, values in events.outputs.items():
            if np.isnan(values).all():
                continue
            self.models.code(output.model)
            if output.channel == CLASSES:
                self.classes.code(output.of_class)
            outputs[output] = (
                self._adopt_classes(values, events) if output.channel == LABEL else values
            )
        return replace(
            events,
            truth=truth,
            outputs=outputs,
            slices=slices,
            slice_names=[known.values for known in self.slices],
            texts=self.texts,
        )

    def series_code(self, model: str, column: int = -1, slice_code: int = 0) -> int:
        """Column -1 is all traffic. Within a column, codes follow the slices' own."""
        return self.models.code(model) << _MODEL_SHIFT | (column + 1) << _COLUMN_SHIFT | slice_code

    def code_of(self, series: Series) -> int:
        if series.by is None or series.slice is None:
            return self.series_code(series.model)
        column = self._settings.by.index(series.by)
        return self.series_code(series.model, column, self.slice_code(column, series.slice))

    def series_of(self, code: int) -> Series:
        model, rest = divmod(code, 1 << _MODEL_SHIFT)
        column, slice_code = divmod(rest, 1 << _COLUMN_SHIFT)
        if column == 0:
            return Series(self.models.values[model], None, None)
        name = self.slices[column - 1].values[slice_code]
        return Series(self.models.values[model], self._settings.by[column - 1], name)

    def select(self, model: Names = None, by: Names = None, slice: Names = None) -> list[int]:
        """The codes of the series that match, in the order of rows. By "" is all traffic."""
        columns, wanted, models = name_set(by), name_set(slice), name_set(model)
        if unknown := (columns or set()) - {"", *self._settings.by}:
            known = ", ".join(self._settings.by) or "nothing"
            raise ValueError(f"by={min(unknown)!r} is no slice column: this monitor has {known}.")
        if self.models.values and (unknown := (models or set()) - self.models.codes.keys()):
            raise ValueError(
                f"the model {shown(min(unknown))} is not one of {', '.join(self.models.values)}"
                f"{'' if self._settings.models else ', which are all that have come so far'}."
            )
        codes = []
        for name in self._settings.models or sorted(self.models.values):
            if models is not None and name not in models:
                continue
            if (wanted is None and columns is None) or "" in (columns or ()):
                codes.append(self.series_code(name))
            for column, known_slices in enumerate(self.slices):
                if columns is None or self._settings.by[column] in columns:
                    first = self.series_code(name, column)
                    names = known_slices.codes.keys()
                    chosen = sorted(names if wanted is None else names & wanted)
                    codes += [first + known_slices.codes[value] for value in chosen]
        return codes

    def _adopt_classes(self, labels: Floats, events: Events) -> Floats:
        present = ~np.isnan(labels)
        if not events.texts:
            for value in np.unique(labels[present]).tolist():
                self.classes.code(int(value) if value.is_integer() else value)
            return labels
        codes = np.where(present, labels, -1).astype(np.int64)
        own = np.full(len(events.texts) + 1, np.nan)
        for code in distinct(codes[present]):
            own[code] = self.classes.code(events.texts[code])
        return own[codes]

    def _warn_of_pooling(self, column: int) -> None:
        if column not in self._pooled:
            self._pooled.add(column)
            self.warnings.append(
                f"{self._settings.by[column]!r} has over {self._settings.max_slices:,} values. "
                f"Those that came later are pooled in the slice {OTHER_SLICE!r}; raise max_slices "
                "to keep them apart."
            )


def name_set(names: Names) -> set[str] | None:
    if names is None:
        return None
    many = isinstance(names, Iterable) and not isinstance(names, str)
    given: Iterable[object] = names if many else [names]
    # True and 7.0 name the slices that they were counted in.
    return {name if isinstance(name, str) else slice_name(name) for name in given}
