import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import stats

from streameval.compare import equal_variance, friedman, paired_t, wilcoxon

pytestmark = pytest.mark.filterwarnings("error")


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=n)
    return shared + rng.normal(0.3, 1, n), shared + rng.normal(0, 0.5, n)


@pytest.mark.parametrize("n", [2, 10, 500])
def test_paired_t_matches_scipy(n):
    a, b = sample(n)
    ours, theirs = paired_t(a, b, level=0.9), stats.ttest_rel(a, b)
    assert (ours.statistic, ours.p_value) == pytest.approx(tuple(theirs), rel=1e-10)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval(0.9)))
    assert (ours.difference, ours.n) == (pytest.approx(a.mean() - b.mean()), n)


@pytest.mark.parametrize(("n", "method"), [(6, "exact"), (40, "exact"), (400, "approx")])
def test_wilcoxon_matches_scipy(n, method):
    a, b = sample(n)
    ours, theirs = wilcoxon(a, b), stats.wilcoxon(a, b, method=method)
    assert (ours.statistic, ours.p_value) == pytest.approx(tuple(theirs), rel=1e-9)
    i, j = np.triu_indices(n)
    assert ours.difference == pytest.approx(np.median(((a - b)[i] + (a - b)[j]) / 2), rel=1e-12)


@pytest.mark.parametrize(("n", "method"), [(12, "exact"), (300, "approx")])
def test_wilcoxon_interval_is_what_the_test_does_not_reject(n, method):
    a, b = sample(n)
    result = wilcoxon(a, b)
    for edge, outward in ((result.low, -1), (result.high, 1)):
        assert stats.wilcoxon(a - b - edge - outward * 1e-9, method=method).pvalue <= 0.05
        assert stats.wilcoxon(a - b - edge + outward * 1e-9, method=method).pvalue > 0.05


def test_wilcoxon_is_exact_with_ties_and_zeros():
    differences = np.array([1, 1, -1, 2, 2, 3, 0, 0, 5, -2])
    ranks = stats.rankdata(np.abs(differences[differences != 0]))
    seen = ranks[differences[differences != 0] < 0].sum()
    as_low = sum(ranks @ signs <= seen for signs in product((0, 1), repeat=8))
    assert wilcoxon(differences, np.zeros(10)).p_value == Fraction(2 * int(as_low), 2**8)


def test_wilcoxon_estimates_zero_when_most_of_a_large_sample_is_tied():
    assert wilcoxon([0.0] * 500 + [1.0, -3.0, 2.0], np.zeros(503)).difference == 0


def test_wilcoxon_says_when_it_could_never_reject():
    result = wilcoxon([2, 3, 4, 5, 6], [1, 1, 1, 1, 1])
    assert (result.p_value, result.low, result.high) == (1 / 16, -math.inf, math.inf)
    assert "Too few pairs differ (5)" in result.note


def test_equal_variance_finds_the_wider_sample():
    a, b = sample(400)
    result = equal_variance(a + 100, b)
    assert result.difference == pytest.approx(a.var(ddof=1) - b.var(ddof=1))
    assert result.low < 0.75 < result.high
    assert result.p_value < 1e-4
    assert equal_variance(a + 100, a).p_value == 1


def test_friedman_matches_scipy_and_corrects_its_pairs():
    rng = np.random.default_rng(1)
    results = {k: rng.normal(mean, 1, 15) for k, mean in {"x": 0, "y": 0.5, "z": 2}.items()}
    result = friedman(results)
    expected = stats.friedmanchisquare(*results.values())
    assert (result.statistic, result.p_value) == pytest.approx(tuple(expected))

    raw = sorted((stats.wilcoxon(results[a], results[b]).pvalue, (a, b)) for a, b in result.pairs)
    holm = np.minimum(1, np.maximum.accumulate([3, 2, 1] * np.array([p for p, _ in raw])))
    assert [result.pairs[names].p_value for _, names in raw] == pytest.approx(holm)
    assert result.pairs["x", "z"].high < 0
    assert "x - z, Wilcoxon: difference -" in str(result)

    by_t = friedman(results, pairwise=paired_t).pairs["x", "y"]
    interval = stats.ttest_rel(results["x"], results["y"]).confidence_interval(1 - 0.05 / 3)
    assert (by_t.low, by_t.high) == pytest.approx(tuple(interval))


@pytest.mark.parametrize("test", [paired_t, wilcoxon, equal_variance])
class TestEveryPairedTest:
    @pytest.mark.parametrize("n", [0, 1])
    def test_too_few_pairs(self, test, n):
        result = test([0.5] * n, [0.25] * n)
        assert math.isnan(result.p_value)
        assert "Too few pairs" in str(result)

    def test_no_differences(self, test):
        result = test([0.1 + 0.2, 0.5, 0.7], [0.3, 0.5, 0.7])
        assert (result.p_value, result.difference, result.low, result.high) == (1, 0, 0, 0)

    @pytest.mark.parametrize(
        ("a", "b", "message"),
        [
            ([1, math.nan, 3], [1, 2, 3], r"a\[1\] is nan"),
            ([1, 2, 3], [1, 2, None], r"b\[2\] is nan"),
            ([1, 2, 3], [1, 2], "a has 3, b has 2"),
            ([[1, 2]], [[1, 2]], "shape"),
            (["x", "y"], [1, 2], "sequence of numbers"),
        ],
    )
    def test_bad_input(self, test, a, b, message):
        with pytest.raises((ValueError, TypeError), match=message):
            test(a, b)

    def test_level_as_a_percentage(self, test):
        with pytest.raises(ValueError, match=r"pass 0\.95"):
            test([1, 2, 3], [3, 1, 1], level=95)


def test_two_folds_that_agree_are_not_proof():
    result = paired_t([0.9, 0.8], [0.8, 0.7])
    assert (result.p_value, result.difference) == (0.5, pytest.approx(0.1))


def test_friedman_without_enough_to_go_on():
    assert friedman({k: [1, 2, 3] for k in "abc"}).p_value == 1
    assert "Too few pairs" in friedman({"a": [1], "b": [2], "c": [3]}).note
    with pytest.raises(ValueError, match="For two, use wilcoxon"):
        friedman({"a": [1, 2], "b": [2, 3]})
    with pytest.raises(TypeError, match="name: values"):
        friedman([[1, 2], [2, 3], [3, 4]])


def test_a_masked_value_is_missing():
    with pytest.raises(ValueError, match=r"a\[2\] is nan"):
        paired_t(np.ma.array([1, 2, 99], mask=[0, 0, 1]), [0, 0, 1])
