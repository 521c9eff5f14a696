"""The forms in which events and settings arrive, good and bad."""

import decimal
import enum
import fractions
import math
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.metrics._names import parse_metric

CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "numpy": np.array,
    "numpy objects": lambda values: np.array(values, dtype=object),
    "numpy strided": lambda values: np.repeat(values, 2)[::2],
    "numpy column": lambda values: np.array(values)[:, None],
    "pandas": lambda values: pd.Series(values, index=range(9, 9 + len(values))),
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([values[:1], values[1:]]),
    "arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_every_kind_of_column(make):
    scores, weights = [0.9, 0.8, 0.3, 0.1], [1.0, 2.0, 0.5, 1.0]
    expected = sk.roc_auc_score([1, 0, 1, 0], scores, sample_weight=weights)
    for pair, pos_label in [
        ((1, 0), None),
        ((True, False), None),
        ((1.0, -1.0), None),
        ("yn", "y"),
    ]:
        metric = se.ROCAUC(pos_label=pos_label)
        metric.update_many(make([*pair, *pair]), make(scores), make(weights))
        assert metric.get() == pytest.approx(expected)


def test_polars_categories():
    metric = se.Accuracy()
    metric.update_many(pl.Series(list("abc"), dtype=pl.Categorical), pl.Series(list("abb")))
    assert metric.get() == 2 / 3


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1, None]),
        pl.Series([1, None]),
        pd.Series([1, None], dtype="Int64"),
        pd.Series([1, pd.NA], dtype=object),
        np.ma.array([1, 0], mask=[False, True]),
        np.array([1, np.nan]),
    ],
)
@pytest.mark.parametrize("name", ["accuracy", "f1", "roc_auc", "mae", "log_loss"])
def test_a_missing_value_in_any_column_is_refused(name, column):
    for columns in ((column, [1, 0]), ([1, 0], column)):
        with pytest.raises(ValueError, match="row 1: "):
            parse_metric(name).update_many(*columns)


def test_every_kind_of_scalar():
    class Colour(enum.StrEnum):
        RED = "red"

    metric = se.MAE()
    halves = [np.float32(0.5), np.array(0.5), decimal.Decimal("0.5"), fractions.Fraction(1, 2)]
    for truth, half in zip([np.True_, np.int8(1), 1, True], halves, strict=True):
        metric.update(truth, half, w=half)
    assert (metric.get(), metric.n) == (0.5, 4)
    matrix = se.ConfusionMatrix()
    matrix.update(Colour.RED, np.str_("red"))
    assert matrix.get() == {"red": {"red": 1}}


def test_class_scores_as_dicts_rows_and_matrices():
    rng = np.random.default_rng(0)
    classes, matrix = ["b", "c", "a"], rng.dirichlet([1, 1, 1], 40)
    truth = rng.choice(classes, 40)
    in_order = matrix[:, [2, 0, 1]]
    expected = [sk.roc_auc_score(truth, in_order, multi_class="ovr"), sk.log_loss(truth, in_order)]
    dicts = [dict(zip(classes, row, strict=True)) for row in matrix]
    for labels, scores in [(None, dicts), (classes, matrix), (classes, matrix.tolist())]:
        batched, single = (
            se.ROCAUC(average="macro", labels=labels) + se.LogLoss(labels=labels) for _ in "ab"
        )
        batched.update_many(truth, scores)
        for event in zip(truth, scores, strict=True):
            single.update(*event)
        assert list(batched.get().values()) == pytest.approx(expected)
        assert batched.to_bytes() == single.to_bytes()


def test_a_frame_of_class_scores_is_read_by_its_column_names():
    columns = {"b": [0.9, 0.2], "a": [0.1, 0.8]}
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns)):
        for labels in (["b", "a"], ["a", "b"]):
            metric = se.ROCAUC(average="macro", labels=labels)
            metric.update_many(["b", "a"], frame)
            assert metric.get() == 1
    metric = se.ROCAUC(average="macro", labels=["b", "a"])
    metric.update_many(["b", "a"], pd.DataFrame(columns).add_prefix("p_"))
    assert metric.get() == 1


def test_a_class_that_arrives_late_scored_zero_until_then():
    metric = se.ROCAUC(average=None)
    for event in [("a", {"a": 1.0}), ("b", {"a": 1.0}), ("b", {"a": 0.4, "b": 0.6})]:
        metric.update(*event)
    assert metric.get() == {"a": 0.75, "b": 0.75}


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: se.F1().update(1, 0.7), r"0\.7 is a score .* threshold=0\.5"),
        (lambda: se.Accuracy().update_many([1, 0], [1, 0.7]), r"row 1: .*0\.7 is a score"),
        (lambda: se.ROCAUC().update(0.7, 1), r"\(y_true, y_pred\), in that order"),
        (lambda: se.F1().update(2, 1), r"truth 2 is not a binary label"),
        (lambda: se.ROCAUC().update(1, "0.5"), r"'0\.5' is not a score"),
        (lambda: se.ROCAUC().update_many([1], [[0.3, 0.7]]), r"positive class's score"),
        (lambda: se.LogLoss().update(1, 2.5), r"2\.5 is not a probability.*sigmoid"),
        (lambda: se.Brier().update_many([1, 1], [1, -0.1]), r"row 1: .*-0\.1 is not a prob"),
        (lambda: se.MAE().update("3", 1), r"'3' is not a number"),
        (lambda: se.MAE().update([1, 2], [1, 2]), r"update_many"),
        (lambda: se.MAE().update_many(1, 2), r"use update for one event"),
        (lambda: se.MAE().update_many([1, 2], [1]), r"2 values but y_pred has 1"),
        (lambda: se.MAE().update(1, 1, w=-2), r"weight -2 is out of range"),
        (lambda: se.LogLoss().update("a", [0.5, 0.5]), r"needs labels="),
        (lambda: se.LogLoss(labels=["a", "b"]).update("c", [0.5, 0.5]), r"'c' is not among"),
        (lambda: se.LogLoss().update(1, {"1": 0.5, "0": 0.5}), r"never equal"),
        (lambda: se.ROCAUC(average="macro").update("a", 0.5), r"score for each class"),
        (lambda: se.F1().merge(se.Recall()), r"cannot merge a Recall into a F1"),
        (lambda: se.F1(0.5).merge(se.F1(0.6)), r"threshold=0\.6"),
        (lambda: se.ROCAUC().merge(se.ROCAUC(max_bins=8)), r"max_bins=8"),
        (lambda: se.F1() + se.F1(), r"two metrics are called 'f1'"),
        (lambda: (se.F1() + se.MCC())["f1"].update(1, 1), r"view"),
        (lambda: se.F1(threshold=math.nan), r"threshold=nan"),
        (lambda: se.F1(average="mean"), r"average='mean'"),
        (lambda: se.ROCAUC(max_bins=1), r"max_bins=1"),
        (lambda: se.RecallAtFPR(5), r"fpr=5"),
        (lambda: se.F1().interval(95), r"0\.95 for 95%"),
        (lambda: parse_metric("auc"), r"Did you mean 'roc_auc'"),
        (lambda: parse_metric("fbeta"), r"needs its beta"),
        (lambda: parse_metric("mae@2"), r"takes no argument"),
        (lambda: parse_metric("mae_macro"), r"has no average"),
        (lambda: parse_metric("recall@high"), r"'high' is not a threshold"),
        (lambda: se.Metrics([se.F1]), r"^F1 is a class\. Call it"),
        (lambda: se.F1() + pd.Series([1]), r"pandas's Series is not a metric"),
        (lambda: se.F1() + 3, r"3 is not a metric"),
        (lambda: se.from_bytes("text"), r"not a str"),
    ],
)
def test_a_refusal_names_the_value_and_the_remedy(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


def test_what_one_member_of_a_bundle_refuses_none_counts():
    panel = se.ROCAUC() + se.LogLoss()
    with pytest.raises(ValueError, match="probability"):
        panel.update(1, 7.0)
    with pytest.raises(ValueError, match="probability"):
        panel.update_many([0, 1], [0.5, 7.0])
    assert [metric.n for metric in panel] == [0, 0]


def test_a_bundle_holds_equal_state_once_and_survives_bytes():
    panel = se.F1(0.5) + se.Recall(0.5, name="caught") + se.ROCAUC() + se.AveragePrecision()
    view = panel["caught"]
    panel.update_many([1, 1, 0], [0.9, 0.2, 0.4])
    assert len(panel._state.parts) == 2
    assert (view.get(), panel.n) == (0.5, 3)
    assert se.from_bytes(panel.to_bytes()).merge(panel).get() == panel.get()
    with pytest.raises(ValueError, match="other events"):
        panel + se.Brier()


@pytest.mark.laws
@pytest.mark.parametrize("make", [se.F1, se.MAE, se.Accuracy, lambda: se.ROCAUC(max_bins=8)])
def test_threads_lose_no_count(make):
    metric, alone = make(), make()
    scores = np.arange(1500) % 2 if isinstance(metric, se.F1) else np.arange(1500) % 97
    labels = np.arange(1500) % 3 == 0

    def feed(target):
        for label, score in zip(labels.tolist(), scores, strict=True):
            target.update(label, score)
            target.update(label, int(score))
        for _ in range(20):
            target.update_many(labels, scores)
            target.get()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        threads = [threading.Thread(target=feed, args=[metric]) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    feed(alone)
    assert metric.to_bytes() == alone.merge(alone).merge(alone).to_bytes()


WRAPPERS = {
    "plain": lambda metric: metric,
    "rolling": lambda metric: se.Rolling(metric, 4),
    "time": lambda metric: se.TimeRolling(metric, "1h"),
    "paned": lambda metric: se.Rolling(metric, 4, step=2),
    "fading": lambda metric: se.Fading(metric, 1e15),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(
    ("labels", "headers"),
    [
        (["a", "b"], ["b", "a"]),
        (["a", "b"], ["p_b", "p_a"]),
        ([False, True], [True, False]),
        ([True, False], [False, True]),
        ([1, 2], [2.0, 1.0]),
    ],
)
def test_headers_in_another_order_are_followed_by_every_window(wrap, labels, headers):
    metric = wrap(se.LogLoss(labels=labels) + se.Accuracy("top", labels=labels))
    metric.update_many(labels[::-1], pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=headers))
    expected = {"log_loss": -math.log(0.9 * 0.8) / 2, "accuracy": 1}
    assert se.from_bytes(metric.to_bytes()).get() == pytest.approx(expected)


def test_a_row_with_an_index_is_not_read_by_position():
    metric = se.LogLoss(labels=["a", "b"])
    with pytest.raises(ValueError, match=r"row\.to_dict\(\)"):
        metric.update("b", pd.Series({"b": 0.9, "a": 0.1}))
    metric.update("b", pd.Series([0.1, 0.9]))
    assert metric.get() == pytest.approx(-math.log(0.9))


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(("labels", "truth"), [("abc", "aca"), (None, "cca")])
def test_brier_of_three_classes_is_not_halved_where_a_dict_leaves_one_out(wrap, labels, truth):
    rows = [{"a": 0.5, "b": 0.5}, {"a": 0.25, "b": 0.75}, {"a": 0.5, "b": 0.5, "c": 0.0}]
    dense = [[row.get(label, 0.0) for label in "abc"] for row in rows]
    expected = sk.brier_score_loss(list(truth), dense, labels=list("abc"))
    batched, single = (wrap(se.Brier(labels=labels and list(labels))) for _ in "ab")
    batched.update_many(list(truth), rows)
    for event in zip(truth, rows, strict=True):
        single.update(*event)
    assert [batched.get(), single.get()] == pytest.approx([expected, expected])


def test_float32_scores_meet_a_float32_threshold():
    scores = np.array([0.7, 0.6], dtype=np.float32)
    panel = se.Recall(0.7, name="double") + se.Recall(np.float32(0.7), name="single")
    panel.update_many([1, 1], scores)
    panel.update(1, scores[0])
    assert panel.get() == {"double": 0, "single": 2 / 3}


def test_rarer_kinds_of_number_column():
    metric = se.MAE()
    metric.update_many(pd.Series([0.0, 1.0], dtype="Sparse[float]"), np.array([0, 2], "g"))
    assert metric.get() == 0.5
    with pytest.raises(ValueError, match="is a score"):
        se.Accuracy().update_many([0], np.array([0.7], np.longdouble))
