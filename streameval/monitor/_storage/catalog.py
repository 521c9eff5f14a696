"""The models, slices and classes that a monitor has met, and the codes that stand for them."""

from __future__ import annotations

import heapq
import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streameval.monitor._core.events import (
    CLASSES,
    LABEL,
    NO_SLICE,
    Events,
    Floats,
    Mask,
    Output,
    distinct,
)
from streameval.monitor._core.settings import MOST_SLICES, Settings, check_unicode
from streameval.monitor._core.values import (
    MISSING_SLICE,
    OTHER_SLICE,
    class_name,
    shown,
    slice_name,
)
from streameval.monitor._storage.checked_table import CheckedTable
from streameval.monitor._storage.held_collections import HeldCollections
from streameval.monitor._storage.store import Store

MOST_MODELS = 1_000
MOST_CLASSES = 10_000
_COLUMN_SHIFT = 24
_MODEL_SHIFT = 32

Names = str | Iterable[str] | None
Place = tuple[int, int]  # the number of a slice column, and the code of a slice in it


class Series(NamedTuple):
    """A model's traffic in one slice; in all of them where `by` and `slice` are None."""

    model: str
    by: str | None
    slice: str | None


class Vocabulary:
    """Values and their codes. A new value takes the lowest code that is free."""

    def __init__(self, store: Store, kind: str) -> None:
        self._store = store
        self._table = CheckedTable(store, "names")
        self._kind = kind
        self.codes: dict[Any, int] = {}
        for code, sealed in self._table.select("code, value", "WHERE kind = ? ORDER BY code", kind):
            value = json.loads(store.unseal(sealed))
            self.codes[Output(*value) if isinstance(value, list) else value] = code
        by_code = {code: value for value, code in self.codes.items()}
        size = max(by_code, default=-1) + 1
        if size > MOST_SLICES + 1:
            raise store.damaged(f"a name has the code {size - 1}")
        # Only slices are ever freed. Where one was, this list has some other slice's name.
        self.values: list[Any] = [by_code.get(code, MISSING_SLICE) for code in range(size)]
        self._free = [code for code in range(size) if code not in by_code]  # a heap
        self._unsaved: set[int] = set()

    def code(self, value: Any) -> int:
        if value not in self.codes:
            code = heapq.heappop(self._free) if self._free else len(self.values)
            self.values[code : code + 1] = [value]
            self.codes[value] = code
            self._unsaved.add(code)
        return self.codes[value]

    def free(self, code: int) -> None:
        del self.codes[self.values[code]]
        heapq.heappush(self._free, code)
        self._unsaved.discard(code)
        self._table.change("DELETE FROM {table} WHERE kind = ? AND code = ?", self._kind, code)

    def save(self) -> None:
        names = [(code, json.dumps(self.values[code]).encode()) for code in sorted(self._unsaved)]
        self._table.insert([(self._kind, code, self._store.seal(name)) for code, name in names])
        self._unsaved.clear()


class Catalog:
    def __init__(self, store: Store, settings: Settings, has_classes: bool) -> None:
        self._settings = settings
        self._has_classes = has_classes
        self._table = CheckedTable(store, "names")
        self.models = Vocabulary(store, "model")
        self.outputs = Vocabulary(store, "output")
        self.classes = Vocabulary(store, "class")
        self.logged_classes = Vocabulary(store, "logged_class")  # those that a log named first
        self.slices = [Vocabulary(store, f"slice:{column}") for column in settings.by]
        takes_items = settings.log_columns.structure in ("set", "list")
        self.collections = HeldCollections(store, settings) if takes_items else None
        self.warnings: list[str] = []  # raised by the monitor once its state is whole again
        self._pooled: set[int] = set()
        for model in settings.models or ():
            self.models.code(model)

    def save(self) -> None:
        for vocabulary in (
            self.models,
            self.outputs,
            self.classes,
            self.logged_classes,
            *self.slices,
        ):
            vocabulary.save()

    def clear(self) -> None:
        """Delete all stored names. This catalog is then of no more use."""
        self._table.change("DELETE FROM {table}")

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
        check_unicode("model", model)
        if len(self.models.values) + others >= MOST_MODELS:
            raise ValueError(f"{shown(model)} is one model too many: the most is {MOST_MODELS:,}.")

    def note_logged(self, classes: Iterable[Any]) -> None:
        for value in classes:
            if isinstance(value, str):
                self.logged_classes.code(value)

    def known_as(self, value: Any) -> Any:
        """The class that a log made of this value, as "1" of "true"; else the value itself.

        Classes that Python named are left alone: there, "cat" and " cat" are two.
        """
        logged = self.logged_classes.codes
        if not logged or not isinstance(value, str | int | float | np.generic):
            return value
        if value in self.classes.codes:
            return value
        return name if (name := class_name(value)) in logged else value

    def check_class(self, value: Any, arriving: Collection[Any]) -> None:
        """Refuse a class that does not go with those known and those `arriving` with it."""
        if value in self.classes.codes or value in arriving:
            return
        if isinstance(value, str):
            check_unicode("class", value)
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
        if name not in known.codes and (name := _escaped(name)) not in known.codes:
            own = len(known.codes) - (OTHER_SLICE in known.codes)
            if own >= self._settings.max_slices:
                self._warn_of_pooling(column)
                name = OTHER_SLICE
        return known.code(name)

    def slice_places(self) -> set[Place]:
        return {(n, code) for n, known in enumerate(self.slices) for code in known.codes.values()}

    def free_slices(self, places: Iterable[Place]) -> list[tuple[str, str]]:
        """Forget slices that no cell has any more. Gives the column and the value of each."""
        gone = []
        for column, code in sorted(places):
            gone.append((self._settings.by[column], self.slices[column].values[code]))
            self.slices[column].free(code)
        return gone

    def class_code(self, value: Any) -> float:
        code = self.classes.code(value)
        return float(code if isinstance(value, str) else value)

    def adopt(self, events: Events, sliced: Mask | None = None) -> Events:
        """The same events in this catalog's codes. Only the names that they use are noted.

        Rows outside `sliced` must reach no cell: they take no slice, and their codes mean nothing.
        """
        predicted = events.predicted if sliced is None else events.predicted & sliced
        slices = []
        for column, (codes, names) in enumerate(
            zip(events.slices, events.slice_names, strict=True)
        ):
            own = np.zeros(max(len(names), 1) + 1, dtype=np.int64)
            own[NO_SLICE] = NO_SLICE
            for code in distinct(codes[predicted & (codes != NO_SLICE)]):
                own[code] = self.slice_code(column, names[code])
            slices.append(own[np.where(predicted, codes, 0)])
        truth = self._adopt_classes(events.truth, events)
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

    def keep_collections(self, events: Events, now: int) -> Events:
        """Store the sets and lists, if any, of events that are about to enter the join."""
        if self.collections is not None:
            self.collections.keep(events, now)
        return events

    def series_code(self, model: str, column: int = -1, slice_code: int = 0) -> int:
        """Column -1 is all traffic. Within a column, codes follow the slices' own."""
        return self.models.code(model) << _MODEL_SHIFT | (column + 1) << _COLUMN_SHIFT | slice_code

    def code_of(self, series: Series) -> int:
        if series.by is None or series.slice is None:
            return self.series_code(series.model)
        column = self._settings.by.index(series.by)
        return self.series_code(series.model, column, self.slice_code(column, series.slice))

    def series_of(self, code: int) -> Series:
        model, (column, slice_code) = self.models.values[code >> _MODEL_SHIFT], place_of(code)
        if column < 0:
            return Series(model, None, None)
        return Series(model, self._settings.by[column], self.slices[column].values[slice_code])

    def has_series(self, code: int) -> bool:
        """Whether the model and the slice that a code stands for both have names."""
        column, slice_code = place_of(code)
        if column >= 0:
            known = self.slices[column]
            if known.codes.get(known.values[slice_code]) != slice_code:
                return False
        return code >> _MODEL_SHIFT < len(self.models.values)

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
        if not self._has_classes:
            return labels
        present = ~np.isnan(labels)
        if not events.texts:
            for known in self.classes.values[:2]:  # most labels are one of these
                present &= labels != known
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


def place_of(series: int) -> Place:
    """The column of all traffic is -1."""
    column, slice_code = divmod(series % (1 << _MODEL_SHIFT), 1 << _COLUMN_SHIFT)
    return column - 1, slice_code


def name_set(names: Names) -> set[str] | None:
    if names is None:
        return None
    many = isinstance(names, Iterable) and not isinstance(names, str)
    given: Iterable[object] = names if many else [names]
    # True and 7.0 name the slices that they were counted in.
    return {_escaped(name) if isinstance(name, str) else slice_name(name) for name in given}


def _escaped(name: str) -> str:
    """No output format can hold a lone surrogate, and a stray one must not cost the event."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()
