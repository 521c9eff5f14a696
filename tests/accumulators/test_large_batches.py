"""Large batches take short cuts. They must end in the state that small ones do."""

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from benchmarks import sketch


def in_pieces(metric, *columns):
    for at in range(0, len(columns[0]), 25):
        metric.update_many(*(column[at : at + 25] for column in columns))
    return metric


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_that_spread_out_late_in_a_batch(weighted):
    labels, scores = sketch.synthetic(next(iter(sketch.SHAPES)), 40_007)
    scores[:35_000], scores[-3] = scores[:35_000].round(2), -0.0
    columns = (labels, scores, *[np.linspace(0.5, 3, len(scores))] * weighted)
    whole = se.ROCAUC(max_bins=300)
    whole.update_many(*(column[::-1] if weighted else column for column in columns))
    assert whole.to_bytes() == in_pieces(se.ROCAUC(max_bins=300), *columns).to_bytes()


@pytest.mark.laws
@pytest.mark.parametrize("kind", [int, float, str])
def test_thousands_of_pairs_of_classes(kind):
    rng = np.random.default_rng(0)
    truth, guess = 2 * rng.integers(60, size=2_500), 2 * rng.integers(5, 70, size=2_500)
    guess[::4] = truth[::4]
    expected = sk.f1_score(truth, guess, average="macro")
    truth, guess = truth.astype(kind), guess.astype(kind)
    whole, pieces = se.F1(average="macro"), in_pieces(se.F1(average="macro"), truth, guess)
    whole.update_many(truth, guess)
    assert whole.get() == pieces.get() == pytest.approx(expected)
    assert whole.interval() == pieces.interval()
    for metric in (whole, pieces):
        metric.revert(truth[0], guess[0])
        metric.update_many(truth[:9], truth[:9])
    assert whole.to_bytes() == pieces.to_bytes()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float16", "int8", "uint8", "uint64", "bool"])
def test_more_labels_than_their_type_can_count(dtype):
    truth, guess = ((np.arange(70_000) % period).astype(dtype) for period in (3, 2))
    accuracy = se.Accuracy()
    accuracy.update_many(truth, guess)
    assert accuracy.get() == pytest.approx((truth == guess).mean())
