"""Seeded simulations: under a true null each test rejects about 5% of the time, or less."""

import math

import numpy as np
import pytest
from scipy import special

from streameval.compare import Comparison, equal_variance, friedman, paired_t, wilcoxon

pytestmark = pytest.mark.filterwarnings("error")


def assert_holds(trial, runs, least=0.01):
    """`least` keeps a test that never rejects from passing."""
    rng = np.random.default_rng(0)
    rate = np.mean([trial(rng) for _ in range(runs)])
    assert least <= rate <= 0.05 + 2.5 * math.sqrt(0.05 * 0.95 / runs)


def scores(rng, n, share, lead=0.0):
    y = rng.random(n) < share
    shared = rng.normal(size=n) + 1.5 * y - 1
    return y, *(special.expit(shared + extra * y + 0.7 * rng.normal(size=n)) for extra in (lead, 0))


def classes(rng, n=300):
    y = rng.choice(4, n, p=[0.5, 0.3, 0.15, 0.05])
    return y, *(np.where(rng.random(n) < 0.7, y, rng.choice(4, n)) for _ in "ab")


def numbers(rng, n=200):
    y, shared = rng.normal(size=n), rng.standard_t(5, n)
    return y, *(y + 0.3 * (shared + rng.standard_t(5, n)) for _ in "ab")


def result(metric, *columns):
    comparison = Comparison(metric)
    comparison.update_many(*columns)
    return comparison.result()


@pytest.mark.parametrize("test", [paired_t, wilcoxon, equal_variance])
@pytest.mark.parametrize("n", [10, 200])
def test_paired_samples(test, n):
    def trial(rng):
        a, b = rng.normal(size=n) + rng.standard_t(5, (2, n))
        return test(a, b).p_value < 0.05

    assert_holds(trial, 400)


def test_equal_variance_with_unlike_shapes():
    assert_holds(
        lambda rng: (
            equal_variance(rng.normal(size=500), rng.laplace(3, 0.5**0.5, 500)).p_value < 0.05
        ),
        600,
    )


def test_friedman_and_its_pairs_as_a_family():
    def draw(rng):
        return friedman(dict(zip("abcd", rng.normal(size=(4, 12)), strict=True)))

    assert_holds(lambda rng: draw(rng).p_value < 0.05, 200)
    assert_holds(lambda rng: any(p.p_value < 0.05 for p in draw(rng).pairs.values()), 200)


@pytest.mark.parametrize(
    "metric", ["roc_auc", "average_precision", "f1@0.7", "mcc@0.7", "accuracy@0.5", "log_loss"]
)
@pytest.mark.parametrize(("n", "share"), [(400, 0.3), (2000, 0.025)])
def test_scores(metric, n, share):
    assert_holds(lambda rng: result(metric, *scores(rng, n, share)).p_value < 0.05, 300)


@pytest.mark.parametrize("metric", ["ks", "recall_at_fpr@0.1"])
def test_bootstrapped_metrics(metric):
    assert_holds(lambda rng: result(metric, *scores(rng, 200, 0.3)).p_value < 0.05, 40, least=0)
    assert result(metric, *scores(np.random.default_rng(0), 1000, 0.3, lead=1)).p_value < 1e-3


@pytest.mark.parametrize(
    ("metric", "draw"),
    [("f1_macro", classes), ("cohen_kappa", classes), ("mae", numbers), ("r2", numbers)],
)
def test_classes_and_numbers(metric, draw):
    assert_holds(lambda rng: result(metric, *draw(rng)).p_value < 0.05, 400)


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "f1@0.7", "recall@0.7"])
def test_intervals_cover_a_real_difference(metric):
    truth = result(metric, *scores(np.random.default_rng(1), 300_000, 0.3, lead=0.5)).difference

    def misses(rng):
        found = result(metric, *scores(rng, 500, 0.3, lead=0.5))
        return not found.low <= truth <= found.high

    assert_holds(misses, 300)
