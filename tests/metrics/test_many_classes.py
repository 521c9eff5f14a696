"""Class scores that name a few of many classes cost what they name, and change no answer."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import streameval as se

CLASSES = list(range(30))
ROWS = st.dictionaries(
    st.sampled_from(CLASSES), st.sampled_from([0.0, 0.1, 0.3, 0.7]), min_size=1, max_size=4
).filter(lambda row: any(row.values()))
EVENTS = st.lists(
    st.tuples(st.sampled_from(CLASSES), ROWS, st.sampled_from([1.0] * 12 + [0.0, 2.5])), max_size=12
)


def panel(max_bins=4096):
    return se.Metrics(
        [
            se.ROCAUC(average=None, labels=CLASSES, max_bins=max_bins),
            se.ConfusionMatrix("top", labels=CLASSES),
            se.Brier(labels=CLASSES),
            se.LogLoss(labels=CLASSES),
            se.CalibrationError(labels=CLASSES),
        ]
    )


def as_matrix(rows, classes=CLASSES):
    return np.array([[row.get(label, 0.0) for label in classes] for row in rows])


def columns(events):
    return [[event[at] for event in events] for at in range(3)]


@pytest.mark.laws
@pytest.mark.parametrize("max_bins", [4096, None])
@given(steps=st.lists(st.tuples(st.integers(0, 4), EVENTS), min_size=3, max_size=6))
def test_short_dicts_in_any_mix_of_calls_equal_full_rows(max_bins, steps):
    metric, kept = panel(max_bins), []
    for how, events in steps:
        if how == 0:
            metric.update_many(*columns(events))
        elif how == 1:
            shard = panel(max_bins)
            shard.update_many(*columns(events))
            metric.merge(shard)
        else:
            for event in events:
                metric.update(*event)
        kept += events
        if how == 3 and kept:
            metric.revert(*kept.pop(0))
    full = panel(max_bins)
    for truth, row, weight in kept:
        full.update(truth, as_matrix([row])[0], weight)
    assert metric.to_bytes() == full.to_bytes()


def top_three(size, classes):
    rng = np.random.default_rng(0)
    named = (rng.integers(classes, size=(size, 1)) + np.arange(3)) % classes
    shares = rng.dirichlet(np.ones(3), size).tolist()
    rows = [dict(zip(*row, strict=True)) for row in zip(named.tolist(), shares, strict=True)]
    return (named[:, 0] + rng.integers(4, size=size)) % classes, rows


@pytest.mark.parametrize("size", [None, 150])
def test_short_dicts_give_scikit_learns_answers(size):
    truth, rows = top_three(400, len(CLASSES))
    metric = se.ROCAUC(average=None) + se.Brier() + se.Accuracy("top")
    metric = se.Rolling(metric, size) if size else metric
    metric.update_many(truth[:200], rows[:200])
    for event in zip(truth[200:], rows[200:], strict=True):
        metric.update(*event)
    truth, matrix = truth[-(size or 400) :], as_matrix(rows[-(size or 400) :])
    found = metric.get()
    for label in set(truth.tolist()):
        expected = sk.roc_auc_score(truth == label, matrix[:, label])
        assert found["roc_auc_by_class"][label] == pytest.approx(expected)
    assert found["brier"] == pytest.approx(sk.brier_score_loss(truth, matrix, labels=CLASSES))
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(truth, matrix.argmax(axis=1)))


def test_a_batch_of_short_dicts_makes_no_matrix_of_rows_by_classes():
    truth, rows = top_three(3000, 3000)
    metric = se.ROCAUC(average="macro") + se.Brier() + se.Accuracy("top")
    tracemalloc.start()
    try:
        metric.update_many(truth, rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3000 * 3000 * 8 / 4


def test_a_stranger_among_short_dicts_is_refused_in_its_own_row():
    with pytest.raises(ValueError, match="row 1: prediction 99 is not among labels="):
        panel().update_many([0, 0], [{0: 0.5}, {0: 0.5, 99: 0.5}])


@pytest.mark.parametrize(
    ("truth", "row"),
    [("a", {"a": 0.6, "b": 0.4}), ("a", {"b": 1.0}), (2, {1: 0.5, 2: 0.5}), (0, {-1: 0.5, 0: 0.5})],
)
def test_brier_does_not_guess_that_a_short_dict_is_of_two_classes(truth, row):
    wide = dict.fromkeys("abc" if isinstance(truth, str) else (0, 1, 2), 1 / 3)
    with pytest.raises(ValueError, match=r"labels=.*pos_label="):
        se.Brier().update(truth, row)
    with pytest.raises(ValueError, match=r"row 1: .*labels=.*pos_label="):
        se.Brier().update_many([truth] * 2, [wide, row])


@pytest.mark.parametrize(
    ("pair", "settings"),
    [
        ((False, True), {}),
        ((-1, 1), {}),
        ("ab", {"pos_label": "b"}),
        ("ab", {"labels": ["a", "b"]}),
    ],
)
def test_brier_of_two_classes_is_that_of_one_column(pair, settings):
    truth, scores = [0, 1, 1], [0.25, 0.5, 1.0]
    rows = [{pair[0]: 0.75, pair[1]: 0.25}, {pair[1]: 0.5, pair[0]: 0.5}, {pair[1]: 1.0}]
    metric = se.Brier(**settings)
    metric.update_many([pair[side] for side in truth], rows)
    metric.update(pair[0], rows[0])
    assert metric.get() == pytest.approx(sk.brier_score_loss([*truth, 0], [*scores, 0.25]))


@pytest.mark.parametrize("wrap", [lambda metric: metric, lambda metric: se.Rolling(metric, 9)])
@pytest.mark.parametrize(
    ("labels", "headers"),
    [
        (["a", "b"], ["prob_b", "prob_a"]),
        (["a", "b"], ["B", "A"]),
        (["a", "b"], ["b", "other"]),
        (["a", "b"], ["a", "p_a"]),
        (["a", "b"], [1, 0]),
        ([1, 0], [0, 1]),
    ],
)
def test_a_frame_whose_headers_do_not_settle_its_classes_is_refused(wrap, labels, headers):
    metric = wrap(se.LogLoss(labels=labels))
    with pytest.raises(ValueError, match=r"p_<class>.*to_numpy"):
        metric.update_many(labels, pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=headers))
    assert metric.n == 0


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("labels", [["b", "a"], [0, 1], [2, 1]])
def test_a_frame_made_from_a_bare_matrix_is_read_by_position(frame, labels):
    metric = se.LogLoss(labels=labels)
    metric.update_many(labels, frame(np.array([[0.9, 0.1], [0.2, 0.8]])))
    assert metric.get() == pytest.approx(-np.log(0.9 * 0.8) / 2)


def test_a_monitor_joins_short_dicts_with_their_labels():
    truth, rows = top_three(60, 6)
    monitor = se.Monitor(["brier", "roc_auc_macro"], every="1h", label_wait="1h")
    for at, row in enumerate(rows):
        monitor.predict(at, row, t=0)
    for at, label in enumerate(truth.tolist()):
        monitor.label(at, label, t=1)
    with pytest.raises(ValueError, match="pos_label="):
        monitor.update(2, {2: 0.5, 3: 0.5}, t=2)
    matrix = as_matrix(rows, range(6))
    assert {row["metric"]: row["value"] for row in monitor.rows()} == pytest.approx(
        {
            "brier": sk.brier_score_loss(truth, matrix),
            "roc_auc_macro": sk.roc_auc_score(truth, matrix, multi_class="ovr"),
        }
    )
