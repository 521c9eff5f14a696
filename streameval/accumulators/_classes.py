"""What every multiclass accumulator asks of its classes and of its class scores."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from streameval.accumulators._batch import Batch
from streameval.accumulators._columns import Array, ClassScores
from streameval.accumulators._errors import bad_value
from streameval.accumulators._event import Event, read_class

MAX_CLASSES = 10_000


def in_order(classes: Iterable[Any]) -> list[Any]:
    return sorted(classes, key=lambda label: (isinstance(label, str), label))


def check_classes(known: Collection[Any], arriving: Iterable[Any]) -> None:
    """Refuse text beside numbers, which could never match, and classes without end."""
    new = [label for label in dict.fromkeys(arriving) if label not in known]
    if not new:
        return
    example = next(iter(known), new[0])
    for label in new:
        if isinstance(label, str) != isinstance(example, str):
            raise bad_value(
                "class",
                label,
                f"can never equal a class like {example!r}. Give all as text or all as numbers.",
            )
    if len(known) + len(new) > MAX_CLASSES:
        raise bad_value(
            "class",
            new[-1],
            f"would make more than {MAX_CLASSES:,} classes. Were scores or ids passed as labels?",
        )


def scores_by_class(event: Event, labels: tuple[Any, ...] | None) -> dict[Any, float]:
    """The event's scores. A class that is left out has score 0."""
    scores = event.pred_object
    truth = event.truth_class()
    if isinstance(scores, tuple):
        if labels is None or len(labels) != len(scores):
            raise bad_value(
                "prediction", scores, f"needs labels= to name each of its {len(scores)} classes."
            )
        scores = dict(zip(labels, scores, strict=True))
    if not isinstance(scores, dict):
        raise bad_value(
            "prediction",
            event.pred if scores is None else scores,
            "is not a score for each class. Pass {class: probability}, or a row with labels=.",
        )
    if labels is not None and not {truth, *scores} <= set(labels):
        stranger = next(label for label in (truth, *scores) if label not in labels)
        role = "truth" if stranger == truth else "prediction"
        raise bad_value(role, stranger, "is not among labels=. Add it there.")
    check_classes((), (*scores, truth))
    return scores


def score_matrix(
    batch: Batch, labels: tuple[Any, ...] | None, judge: Any
) -> tuple[Array, Array, list[Any]]:
    """The batch's true columns, its scores, and the classes of the columns, in order."""
    column = batch.pred
    if not len(batch):
        return np.zeros(0, dtype=np.intp), np.zeros((0, 1)), [0]
    if not isinstance(column, ClassScores):
        batch.refuse(0, judge)
    named = column.classes or labels
    if column.headers is not None:
        named = classes_of_frame(column.headers, labels)
    if named is None or len(named) != column.matrix.shape[1]:
        batch.refuse(0, judge)
    scored = [read_class(label, "prediction") for label in named]
    check_classes((), scored)
    batch.require(np.isfinite(column.matrix).all(axis=1), judge)
    codes, truths = batch.classes(batch.truth, judge)
    fits = [
        isinstance(label, str) == isinstance(scored[0], str) and (labels is None or label in labels)
        for label in truths
    ]
    batch.require(np.array(fits)[codes], judge)
    if labels is not None and not set(scored) <= set(labels):
        batch.refuse(0, judge)
    classes = in_order({*scored, *truths})
    check_classes((), classes)
    place = {label: at for at, label in enumerate(classes)}
    matrix = column.matrix
    if classes != scored:
        matrix = np.zeros((len(batch), len(classes)))
        matrix[:, [place[label] for label in scored]] = column.matrix
    return np.array([place[label] for label in truths])[codes], matrix, classes


def top_class(scores: dict[Any, float]) -> Any:
    """Of equal scores the first class in order wins, as with numpy's argmax."""
    best = max(scores.values())
    if best <= 0:
        raise bad_value("prediction", scores, "has no class above 0. Pass probabilities.")
    return min(label for label, score in scores.items() if score == best)


def top_columns(batch: Batch, matrix: Array, judge: Any) -> Array:
    """`top_class` for each row of `score_matrix`."""
    batch.require(matrix.max(axis=1) > 0, judge)
    return np.asarray(matrix.argmax(axis=1))


def classes_of_frame(headers: Sequence[Any], labels: tuple[Any, ...] | None) -> Any:
    """A frame's columns are `labels` in order, unless its headers name them in another."""
    if labels is None:
        return None
    by_name = {
        prefix + name: label for prefix in ("p_", "") for label in labels for name in _names(label)
    }
    are_numbered = all(type(name) is int and name == at for at, name in enumerate(headers))
    if are_numbered or not set(map(str, headers)) <= set(by_name):
        return labels
    return [by_name[str(name)] for name in headers]


def _names(label: Any) -> list[str]:
    """How a header may spell a class: True and 1.0 are both the class 1."""
    if isinstance(label, str):
        return [label]
    return [str(label), f"{label}.0", *([str(bool(label))] if label in (0, 1) else [])]
