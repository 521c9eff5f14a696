"""What every multiclass accumulator asks of its classes and of its class scores."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import cython
import numpy as np

from streameval.accumulators._batch import EventBatch
from streameval.accumulators._columns import Array, ScoreMatrix
from streameval.accumulators._errors import bad_value
from streameval.accumulators._event import Event, read_class

if not cython.compiled:
    from streameval.accumulators._interpreted import Index

MAX_CLASSES = 10_000
_FEW_CLASSES = MAX_CLASSES  # here, a C integer
# By the tuple's identity, since hashing it would cost each event as much as the set saves.
_SETS: dict[int, tuple[tuple[Any, ...], frozenset[Any]]] = {}


class ScoreTable(NamedTuple):
    """A batch's class scores. Each row has its classes in order, and its true class among them.

    `truth` is each row's true column. `places` runs beside `matrix` and indexes `classes`, with -1
    for padding; it is None where each class has a column of its own.
    """

    truth: Array
    matrix: Array
    places: Array | None
    classes: list[Any]

    def places_of(self, columns: Array) -> Array:
        """The class of one column in each row, as an index into `classes`."""
        return columns if self.places is None else self.places[np.arange(len(columns)), columns]


def in_order(classes: Iterable[Any]) -> list[Any]:
    return sorted(classes, key=lambda label: (isinstance(label, str), label))


def check_classes(known: Collection[Any], arriving: Collection[Any]) -> int:
    """Refuse text beside numbers, which could never match, and classes without end."""
    example = None
    new: Index = 0
    for label in arriving:
        if label not in known:
            if example is None:
                example = next(iter(known)) if known else label
            if isinstance(label, str) != isinstance(example, str):
                raise _never_equal(label, example)
            new += 1
    if new and len(known) + new > MAX_CLASSES:
        distinct = [label for label in dict.fromkeys(arriving) if label not in known]
        if len(known) + len(distinct) > MAX_CLASSES:
            raise bad_value(
                "class",
                distinct[len(distinct) - 1],
                f"would make more than {MAX_CLASSES:,} classes. "
                "Were scores or ids passed as labels?",
            )
    return 0


def are_alike(scores: dict[Any, float], example: Any) -> bool:
    """A quick way to tell that `check_classes` would pass these classes with the example."""
    for label in scores:
        if type(label) is not type(example):
            return False
    return len(scores) < _FEW_CLASSES


def _never_equal(label: Any, example: Any) -> Exception:
    remedy = "Give all as text or all as numbers."
    return bad_value("class", label, f"can never equal a class like {example!r}. {remedy}")


def _set_of(labels: tuple[Any, ...]) -> frozenset[Any]:
    held = _SETS.get(id(labels))
    if held is None:
        if len(_SETS) >= 64:
            _SETS.clear()
        held = _SETS[id(labels)] = labels, frozenset(labels)
    return held[1]


def scores_by_class(event: Event, labels: tuple[Any, ...] | None) -> dict[Any, float]:
    """The event's scores. A class that is left out has score 0."""
    scores = event.pred_object
    truth = event.truth_class()
    if isinstance(scores, tuple):
        if labels is None or len(labels) != len(scores):
            raise bad_value(
                "prediction", scores, f"needs labels= to name each of its {len(scores)} classes."
            )
        _check_among(labels, [truth], "truth")
        return dict(zip(labels, scores, strict=True))
    if not isinstance(scores, dict):
        raise bad_value(
            "prediction",
            event.pred if scores is None else scores,
            "is not a score for each class. Pass {class: probability}, or a row with labels=.",
        )
    if labels is None:
        if not are_alike(scores, truth):
            check_classes((), (*scores, truth))
    elif truth not in _set_of(labels) or not _set_of(labels).issuperset(scores):
        _check_among(labels, [truth], "truth")
        _check_among(labels, scores, "prediction")
    return scores


def _check_among(labels: tuple[Any, ...], classes: Collection[Any], role: str) -> None:
    known = _set_of(labels)
    if not known.issuperset(classes):
        stranger = next(label for label in classes if label not in known)
        raise bad_value(role, stranger, "is not among labels=. Add it there.")


def score_table(
    batch: EventBatch, labels: tuple[Any, ...] | None, judge: Any, absent: float = 0.0
) -> ScoreTable:
    """`absent` is the score of a class that a row leaves out."""
    column = batch.pred
    if not len(batch):
        return ScoreTable(np.zeros(0, dtype=np.intp), np.zeros((0, 1)), None, [0])
    if not isinstance(column, ScoreMatrix):
        batch.refuse(0, judge)
    named = column.classes or labels
    if column.headers is not None:
        named = classes_of_frame(column.headers, labels)
    if named is None or (column.places is None and len(named) != column.matrix.shape[1]):
        batch.refuse(0, judge)
    scored = [read_class(label, "prediction") for label in named]
    check_classes((), scored)
    batch.require(np.isfinite(column.matrix).all(axis=1), judge)
    codes, truths = batch.classes(batch.truth, judge)
    known = None if labels is None else _set_of(labels)
    fits = [
        isinstance(label, str) == isinstance(scored[0], str) and (known is None or label in known)
        for label in truths
    ]
    batch.require(np.array(fits)[codes], judge)
    if known is not None and not known.issuperset(scored):
        if column.places is not None:
            is_known = np.array([*(label in known for label in scored), True])
            batch.require(is_known[column.places].all(axis=1), judge)
        batch.refuse(0, judge)
    classes = in_order({*scored, *truths})
    check_classes((), classes)
    place = {label: at for at, label in enumerate(classes)}
    truth = np.array([place[label] for label in truths])[codes]
    moved = [place[label] for label in scored]
    if column.places is not None:
        places = np.array([*moved, -1], dtype=np.int32)[column.places]
        matrix = np.where(places < 0, absent, column.matrix) if absent else column.matrix
        return _padded_table(truth, matrix, places, classes, absent)
    matrix = column.matrix
    if classes != scored:
        matrix = np.full((len(batch), len(classes)), absent)
        matrix[:, moved] = column.matrix
    return ScoreTable(truth, matrix, None, classes)


def _padded_table(
    truth: Array, matrix: Array, places: Array, classes: list[Any], absent: float
) -> ScoreTable:
    is_scored = (places == truth[:, None]).any(axis=1)
    places = np.column_stack([places, np.where(is_scored, -1, truth).astype(np.int32)])
    order = places.argsort(axis=1)
    places = np.take_along_axis(places, order, axis=1)
    matrix = np.take_along_axis(
        np.column_stack([matrix, np.full(len(truth), absent)]), order, axis=1
    )
    return ScoreTable((places == truth[:, None]).argmax(axis=1), matrix, places, classes)


def best_class(scores: dict[Any, float]) -> Any:
    """Of equal scores the first class in order wins, as with numpy's argmax."""
    best = None
    highest: float = 0.0
    score: float
    for label, score in scores.items():
        if best is None or score > highest or (score == highest and label < best):
            best, highest = label, score
    return best


def top_class(scores: dict[Any, float]) -> Any:
    """Scores may be below 0, as log-probabilities are. Only a row of zeros has no top."""
    best = best_class(scores)
    if scores[best] == 0 and not any(scores.values()):
        raise bad_value("prediction", scores, "has no class above 0. Pass probabilities.")
    return best


def top_columns(batch: EventBatch, matrix: Array, judge: Any) -> Array:
    """`top_class` for each row of a `ScoreTable`'s matrix. An absent score may be -inf."""
    if not (matrix.max(axis=1) > 0).all():
        batch.require(((matrix != 0) & (matrix > -np.inf)).any(axis=1), judge)
    return np.asarray(matrix.argmax(axis=1))


def classes_of_frame(headers: Sequence[Any], labels: tuple[Any, ...] | None) -> Any:
    """The class of each column: the one that its header names, or else its place in `labels`."""
    if labels is None:
        return None
    by_name = {
        prefix + name: label for prefix in ("p_", "") for label in labels for name in _names(label)
    }
    names = [str(header) for header in headers]
    named = [by_name[name] for name in names if name in by_name]
    name_classes = len(set(named)) == len(names)
    # What pandas and polars call the columns of a bare matrix.
    are_positions = len(names) == len(labels) and all(
        name in (str(at), f"column_{at}") for at, name in enumerate(names)
    )
    if name_classes and not (are_positions and tuple(named) != labels):
        return named
    if are_positions and not name_classes:
        return labels
    fault = "could be classes or positions in" if name_classes else "do not each name one of"
    raise ValueError(
        f"the frame's columns {reprlib.repr(list(headers))} {fault} "
        f"labels={reprlib.repr(list(labels))}. Name each p_<class>, or pass frame.to_numpy() "
        "if they are in the order of labels=."
    )


def _names(label: Any) -> list[str]:
    """How a header may spell a class: True and 1.0 are both the class 1."""
    if isinstance(label, str):
        return [label]
    return [str(label), f"{label}.0", *([str(bool(label))] if label in (0, 1) else [])]
