"""Intervals against published figures, scipy and resampling."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import streameval as se
from benchmarks import intervals
from streameval.metrics._intervals import student
from streameval.metrics._names import parse_metric
from streameval.metrics._uncertainty import z_for
from tests.support import data_file


@pytest.mark.parametrize("hits", [0, 1, 17, 40])
@pytest.mark.parametrize("weight", [1, 0.001, 250])
def test_a_share_gets_wilsons_interval(hits, weight):
    expected = stats.binomtest(hits, 40).proportion_ci(0.9, method="wilson")
    predictions = np.arange(40) < hits
    for metric in (se.Recall(), se.Accuracy()):
        metric.update_many([1] * 40, predictions, weight)
        if isinstance(metric, se.Recall):
            metric.update_many([0] * 5, [0] * 5, 1000)  # negatives do not bear on recall
        assert metric.interval(0.9) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("column", "auc", "variance"),
    [
        ("wfns", 0.823678861788618, 0.00146991470882363),
        ("s100b", 0.731368563685637, 0.00266868245717244),
        ("ndka", 0.611957994579946, 0.0031908105493913),
    ],
)
def test_delongs_variance_is_procs(column, auc, variance):
    log, metric = pd.read_csv(data_file("asah.csv")), se.ROCAUC()
    metric.update_many(log["label"], log[column])
    assert metric.get() == pytest.approx(auc, abs=1e-14)
    assert metric._standard_error(metric._subject) ** 2 == pytest.approx(variance, abs=1e-14)


@pytest.mark.parametrize("freedom", [1, 2, 3, 10, 1000])
def test_the_t_quantile(freedom):
    assert student(z_for(0.95), freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=2e-3)


def draw(inputs, rng, size=600):
    if inputs == "numbers":
        truth = rng.normal(10, 2, size)
        return truth, truth + rng.normal(0.2, 1, size)
    if inputs == "classes":
        truth = rng.choice(3, size, p=[0.5, 0.3, 0.2])
        return truth, np.where(rng.random(size) < 0.6, truth, rng.choice(3, size))
    truth = rng.random(size) < 0.3
    return truth, 1 / (1 + np.exp(0.5 - rng.normal(size=size) - 1.5 * truth))


SPREADS = {
    "classes": "f1_macro precision_weighted iba_macro mcc cohen_kappa balanced_accuracy",
    "scores": "f1@0.5 geometric_mean@0.5 roc_auc average_precision roc_auc@0.2 log_loss brier "
    "recall_at_fpr@0.1 precision_at_top@0.2",
    "numbers": "mae rmse r2 mape mean_error error_quantile@0.9",
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("inputs", "name"), [(key, name) for key, names in SPREADS.items() for name in names.split()]
)
def test_the_standard_error_is_the_spread_over_fresh_samples(inputs, name, weighted):
    rng, values, errors = np.random.default_rng(0), [], []
    for _ in range(150):
        metric = parse_metric(name)
        metric.update_many(*draw(inputs, rng), rng.exponential(5, 600) if weighted else None)
        values.append(metric.get())
        errors.append(metric._standard_error(metric._subject))
    assert np.mean(errors) == pytest.approx(np.std(values), rel=0.2)


def test_95_percent_intervals_cover():
    found = np.array([intervals.coverage(*c, 300, intervals.METRICS) for c in intervals.CELLS[::2]])
    assert (abs(found.mean(axis=0) - 0.95) <= 0.02).all()
    assert found.min() >= 0.88  # 300 runs a cell leave a standard error of 1.5%


# How the scores of positives and negatives are drawn, and their true KS distance.
GAPS = {
    "no signal": (lambda rng, y: rng.normal(size=len(y)), 0.0),
    "weak": (lambda rng, y: rng.normal(0.2 * y), 2 * stats.norm.cdf(0.1) - 1),
    "strong": (lambda rng, y: rng.normal(2.5 * y), 2 * stats.norm.cdf(1.25) - 1),
    "exponential": (lambda rng, y: rng.exponential(1 + y), 0.25),
    "two values": (lambda rng, y: rng.random(len(y)) < 0.2 + 0.5 * y, 0.5),
}


@pytest.mark.parametrize(("scores", "true"), GAPS.values(), ids=GAPS)
def test_the_ks_interval_allows_for_picking_the_widest_gap(scores, true):
    rng, held, widths = np.random.default_rng(0), [], []
    for _ in range(200):
        metric, truth = se.KS(), rng.random(500) < 0.1
        metric.update_many(truth, scores(rng, truth))
        low, high = metric.interval()
        held.append(low <= true <= high)
        widths.append(high - low)
    assert np.mean(held) >= 0.92 and np.mean(widths) < 0.4
