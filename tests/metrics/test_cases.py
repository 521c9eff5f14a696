"""Worked examples, and small inputs that are easy to get wrong."""

import math

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics as sk

import streameval as se


def fed(metric, events):
    for event in events:
        metric.update(*event)
    return metric


def from_matrix(metric, matrix):
    for (true, predicted), count in np.ndenumerate(matrix):
        metric.update_many([true] * count, [predicted] * count)
    return metric.get()


def test_a_screening_test():
    panel = se.Accuracy() + se.Recall() + se.Specificity() + se.Precision()
    assert from_matrix(panel, [[8000, 2000], [27, 123]]) == approx(
        {"accuracy": 8123 / 10150, "recall": 0.82, "specificity": 0.8, "precision": 123 / 2123}
    )


def test_always_predicting_the_majority():
    panel = se.Metrics(["accuracy", "recall", "balanced_accuracy", "geometric_mean", "precision"])
    values = list(from_matrix(panel, [[900, 0], [100, 0]]).values())
    assert values == approx([0.9, 0, 0.5, 0, math.nan], nan_ok=True)


def test_three_classes():
    panel = se.Metrics(["recall_by_class", "recall_macro", "recall_micro"])
    values = from_matrix(panel, [[50, 8, 5], [7, 75, 3], [4, 2, 80]])
    assert values["recall_by_class"] == approx({0: 50 / 63, 1: 75 / 85, 2: 80 / 86})
    assert values["recall_macro"] == approx(0.868745, abs=5e-7)
    assert values["recall_micro"] == approx(205 / 234)


def test_repeating_negatives_keeps_the_roc_curve_and_lowers_average_precision():
    negatives, positives = [0.1, 0.4, 0.6], [0.3, 0.5, 0.9]
    panels = [se.ROCAUC() + se.AveragePrecision() for _ in range(3)]
    for panel, times in zip(panels, (1, 10, 100), strict=True):
        panel.update_many([0] * 3 * times + [1] * 3, negatives * times + positives)
        assert panel.get()["roc_auc"] == approx(6 / 9)
        assert np.allclose(panel["roc_auc"].roc_curve(), panels[0]["roc_auc"].roc_curve())
    first, second, third = (panel.get()["average_precision"] for panel in panels)
    assert first > second > third


@pytest.mark.parametrize("max_bins", [4096, None])
def test_auc_is_the_chance_of_outscoring_plus_half_the_chance_of_a_tie(max_bins):
    rng = np.random.default_rng(0)
    negatives, positives = rng.integers(0, 20, 300), rng.integers(5, 25, 200)
    metric = se.ROCAUC(max_bins=max_bins)
    metric.update_many([0] * 300 + [1] * 200, [*negatives, *positives])
    gaps = positives[:, None] - negatives
    assert metric.get() == approx(np.mean(gaps > 0) + np.mean(gaps == 0) / 2, abs=1e-15)


@pytest.mark.parametrize(
    ("beta", "expected"), [(0, 2 / 3), (1e-9, 2 / 3), (1e9, 0.5), (1e200, 0.5), (math.inf, 0.5)]
)
def test_f_beta_runs_from_precision_to_recall(beta, expected):
    assert from_matrix(se.FBeta(beta), [[5, 1], [2, 2]]) == approx(expected)
    assert se.from_bytes(se.FBeta(beta).to_bytes()).name == se.FBeta(beta).name


def test_g_mean_and_iba():
    values = from_matrix(se.GeometricMean() + se.IBA(), [[5, 1], [2, 2]])
    assert values == approx({"geometric_mean": 0.645497, "iba": 0.402778}, abs=5e-7)


@pytest.mark.parametrize("max_bins", [4096, None])
@pytest.mark.parametrize(
    ("kind", "events", "expected"),
    [
        (se.ROCAUC, [(1, 0.5), (0, 0.5)], 0.5),
        (se.ROCAUC, [(0, 0.5), (1, 0.5)], 0.5),
        (se.AveragePrecision, [(1, 0.5)] + [(0, 0.5)] * 9, 0.1),
        (se.ROCAUC, [(0, -4), (1, -1), (0, 2), (1, 7)], 0.75),
        (se.ROCAUC, [(0, 1e-4), (0, 2e-4), (1, 3e-4), (1, 4e-4)], 1),
        (se.ROCAUC, [(1, 0.25), (1, 0.65)], math.nan),
        (se.ROCAUC, [(-1, 0.25), (1, 0.65)], 1),
        (se.AveragePrecision, [(0, 0.25), (0, 0.65)], math.nan),
    ],
)
def test_ties_scale_and_one_class(kind, events, expected, max_bins):
    assert fed(kind(max_bins=max_bins), events).get() == approx(expected, nan_ok=True)


def test_the_positive_class_is_never_guessed():
    events = [("fraud", 0.9), ("ok", 0.1)]
    assert fed(se.ROCAUC(pos_label="fraud"), events).get() == 1
    with pytest.raises(ValueError, match=r"'fraud'.*pos_label="):
        fed(se.ROCAUC(), events)


@pytest.mark.parametrize("metric", [se.Accuracy(), se.F1(), se.F1(pos_label=1), se.MCC()])
def test_text_never_passes_for_a_number(metric):
    with pytest.raises(ValueError, match="'1'"):
        metric.update(1, "1")
    with pytest.raises(ValueError, match=r"row 0: .*'1'"):
        metric.update_many([1, 0], ["1", "0"])
    assert metric.n == 0


def test_a_class_that_is_only_predicted():
    panel = se.BalancedAccuracy() + se.Recall(average="macro")
    panel.update_many(list("aaab"), list("aazb"))
    assert panel.get() == approx({"balanced_accuracy": 5 / 6, "recall_macro": 5 / 9})


@pytest.mark.parametrize("zero_division", [0, 1, math.nan])
@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_zero_division(average, zero_division):
    y_true, y_pred = list("aabcc"), list("aazcb")
    settings = {"average": average, "zero_division": zero_division}
    panel = se.Precision(**settings) + se.Recall(**settings)
    panel.update_many([*y_true, "d"], [*y_pred, "a"])
    expected = sk.precision_recall_fscore_support([*y_true, "d"], [*y_pred, "a"], **settings)
    assert list(panel.get().values()) == approx(expected[:2])
    assert fed(se.Precision(zero_division=1), [(1, 0)]).get() == 1


def test_two_thresholds_do_not_share_state():
    panel = fed(se.Recall(threshold=0.5) + se.Recall(threshold=0.8), [(1, 0.9), (1, 0.6)])
    assert panel.get() == {"recall": 1, "recall@0.8": 0.5}


@pytest.mark.parametrize("bad", [math.nan, None])
def test_a_bad_score_is_as_if_it_never_came(bad):
    metric = se.ROCAUC()
    with pytest.raises(ValueError, match="missing"):
        metric.update(1, bad)
    assert fed(metric, [(0, 0.1), (1, 0.2)]).get() == 1


def test_reverting_from_an_empty_cell_is_refused():
    metric = fed(se.F1(), [(1, 1), (0, 0)])
    with pytest.raises(ValueError, match="cannot revert"):
        metric.revert(1, 0)
    assert metric.get() == 1


def test_tiny_shards():
    total = se.MSE()
    for errors in ([3], [1, 1, 1], []):
        total.merge(fed(se.MSE(), [(0, error) for error in errors]))
    assert total.get() == 3


def test_r2_of_a_large_truth_with_a_small_spread():
    y_true = 1e12 + np.array([0.0, 1, 2, 5])
    metric = fed(se.R2(), zip(y_true, y_true + np.array([1, 0, -1, 1]), strict=True))
    assert metric.get() == approx(1 - 3 / 14, abs=1e-15)
    assert math.isnan(fed(se.R2(), [(0.1, 0, 0.3), (0.1, 1, 0.7), (0.1, 2, 1e-3)]).get())


def test_huge_errors_are_summed_exactly_or_refused():
    metric = fed(se.MAE(), [(0, 1.5e308), (0, 1.5e308)])
    assert metric.get() == 1.5e308
    with pytest.raises(ValueError, match="overflows"):
        se.MSE().update(0, 1e200)
    with pytest.raises(ValueError, match=r"row 1: .*overflows"):
        se.MSE().update_many([0, 0], [1, 1e200])


def test_integer_classes_too_large_for_a_double_stay_apart():
    for feed in ("update", "update_many"):
        metric, pair = se.Accuracy(), (2**53 + 1, 2**53)
        getattr(metric, feed)(*(pair if feed == "update" else ([value] for value in pair)))
        assert metric.get() == 0


def test_past_ten_thousand_classes_it_asks_about_scores_and_ids():
    metric = se.Accuracy()
    metric.update_many(range(10_000), range(10_000))
    for attempt in (
        lambda: metric.update(0, 10_000),
        lambda: metric.update_many([0], [10_000]),
        lambda: metric.merge(fed(se.Accuracy(), [(-5, -5)])),
    ):
        with pytest.raises(ValueError, match="scores or ids"):
            attempt()
    assert (metric.n, metric.get()) == (10_000, 1)
