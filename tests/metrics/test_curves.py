"""Curves, thresholds, and how tables print."""

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se

RNG = np.random.default_rng(0)
LABELS = RNG.random(2000) < 0.2
SCORES = np.round(1 / (1 + np.exp(1 - RNG.normal(size=2000) - 2 * LABELS)), 3)


def fed(max_bins, w=None):
    metric = se.ROCAUC(max_bins=max_bins)
    metric.update_many(LABELS, SCORES, w)
    return metric


def counts_at(threshold, w=None):
    tn, fp, fn, tp = sk.confusion_matrix(LABELS, threshold <= SCORES, sample_weight=w).ravel()
    return tp, fp, fn, tn


@pytest.mark.parametrize("w", [None, RNG.random(2000)])
@pytest.mark.parametrize("max_bins", [4096, None])
def test_exact_curves_are_scikit_learns(max_bins, w):
    metric = fed(max_bins, w)
    roc = sk.roc_curve(LABELS, SCORES, sample_weight=w, drop_intermediate=False)
    pr = sk.precision_recall_curve(LABELS, SCORES, sample_weight=w)
    for found, expected in zip(metric.roc_curve() + metric.pr_curve(), roc + pr, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("w", [None, RNG.random(2000)])
@pytest.mark.parametrize("max_bins", [16, 4096, None])
def test_a_threshold_asked_afterwards_names_the_one_that_its_counts_are_for(max_bins, w):
    for asked in (-1, 0.1234, 0.5, 0.9, 2):
        point = fed(max_bins, w).at_threshold(asked)
        assert point[1:] == pytest.approx(counts_at(point.threshold, w))
        assert point.threshold == asked or (max_bins == 16 and point.threshold < asked)


@pytest.mark.parametrize(
    ("goal", "merit"),
    [
        ({}, lambda tp, fp, fn, tn: tp / (tp + fn) - fp / (fp + tn)),
        ({"beta": 2}, lambda tp, fp, fn, tn: 5 * tp / (5 * tp + 4 * fn + fp)),
        ({"cost_fp": 1, "cost_fn": 20}, lambda tp, fp, fn, tn: -fp - 20 * fn),
        ({"max_fpr": 0.01}, lambda tp, fp, fn, tn: tp * (fp / (fp + tn) <= 0.01)),
    ],
)
def test_best_threshold_beats_every_other(goal, merit):
    flagged = np.unique(SCORES)[:, None] <= SCORES
    cells = [(flagged == flag) & (label == LABELS) for label in (1, 0) for flag in (1, 0)]
    tp, fn, fp, tn = (cell.sum(axis=1) for cell in cells)
    exact, coarse = fed(None).best_threshold(**goal), fed(32).best_threshold(**goal)
    assert merit(*exact[1:]) == pytest.approx(merit(tp, fp, fn, tn).max())
    assert exact[1:] == counts_at(exact.threshold)
    assert coarse[1:] == counts_at(coarse.threshold)


def test_best_threshold_refuses_what_it_cannot_answer():
    with pytest.raises(ValueError, match="one of"):
        fed(None).best_threshold(beta=1, max_fpr=0.1)
    with pytest.raises(TypeError, match="cost_fn=None"):
        fed(None).best_threshold(cost_fp=1)
    with pytest.raises(ValueError, match="both classes"):
        se.ROCAUC().best_threshold()


def test_a_curve_for_one_of_many_classes():
    metric = se.AveragePrecision(average="macro")
    metric.update_many(["a", "b"], [{"a": 0.7, "b": 0.3}, {"a": 0.4, "b": 0.6}])
    assert metric.roc_curve(label="b").thresholds.tolist() == [np.inf, 0.6, 0.3]
    with pytest.raises(ValueError, match=r"\['a', 'b'\]"):
        metric.roc_curve()


def test_tables_print_in_a_terminal_and_a_notebook():
    matrix, report = se.ConfusionMatrix(), se.ClassificationReport()
    for table in (matrix, report):
        table.update_many(["<b>", "<b>", "cat"], ["<b>", "cat", "cat"])
        assert "&lt;b&gt;" in table._repr_html_() and "<b>" not in table._repr_html_()
    assert matrix.to_numpy().tolist() == [[1, 1], [0, 1]]
    assert matrix.get()["cat"]["<b>"] == 0
    assert str(matrix).splitlines() == [
        "true \\ predicted  <b>  cat",
        "<b>                 1    1",
        "cat                 0    1",
    ]
    assert str(report).splitlines()[:2] == [
        "class       precision  recall  specificity     F1  G-mean    IBA  support",
        "<b>             1.000   0.500        1.000  0.667   0.707  0.475        2",
    ]
