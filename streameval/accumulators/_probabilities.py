"""Class probabilities, reduced to the one (outcome, probability) pair that a metric needs."""

from typing import Any

import numpy as np

from streameval.accumulators._batch import Batch
from streameval.accumulators._classes import score_matrix, scores_by_class, top_class, top_columns
from streameval.accumulators._columns import Array, ClassScores
from streameval.accumulators._errors import EventError, bad_value
from streameval.accumulators._event import Event

# As an outcome: the "probability" beside it is the finished loss.
FINISHED = -1.0


def not_a_probability(value: float) -> EventError:
    return bad_value(
        "prediction",
        value,
        "is not a probability in [0, 1]. If the model gives logits, apply a sigmoid first.",
    )


def reduce_event(event: Event, spec: Any) -> tuple[float, float]:
    scores = scores_by_class(event, spec.labels)
    for score in scores.values():
        if not 0 <= score <= 1:
            raise not_a_probability(score)
    truth = event.truth_class()
    if spec.kind == "calibration":
        top = top_class(scores)
        return float(top == truth), scores[top]
    if spec.loss == "log":
        return 1.0, scores.get(truth, 0.0)
    total = 0.0
    for label in sorted({truth, *scores}):
        miss = scores.get(label, 0.0) - (label == truth)
        total += miss * miss
    # scikit-learn halves the Brier score of two classes, to match its one-column form.
    named = {truth, *(label for label, score in scores.items() if score)}
    width = len(spec.labels) if spec.labels else max(len(scores), len(named))
    return FINISHED, total / 2 if width <= 2 else total


def reduce_batch(batch: Batch, spec: Any, judge: Any) -> tuple[Array, Array]:
    """`reduce_event` for every row, to the last bit."""
    truth, matrix, classes = score_matrix(batch, spec.labels, judge)
    batch.require(((matrix >= 0) & (matrix <= 1)).all(axis=1), judge)
    rows = np.arange(len(batch))
    if spec.kind == "calibration":
        top = top_columns(batch, matrix, judge)
        return (top == truth).astype(np.float64), matrix[rows, top]
    if spec.loss == "log":
        return np.ones(len(batch)), matrix[rows, truth]
    total = np.zeros(len(batch))
    for column in range(len(classes)):
        miss = matrix[:, column] - (truth == column)
        total += miss * miss
    assert isinstance(batch.pred, ClassScores)
    scored = batch.pred.matrix.shape[1] if batch.pred.widths is None else batch.pred.widths
    named = np.count_nonzero(matrix, axis=1) + (matrix[rows, truth] == 0)
    widths = len(spec.labels) if spec.labels else np.maximum(scored, named)
    return np.full(len(batch), FINISHED), np.where(widths <= 2, total / 2, total)
