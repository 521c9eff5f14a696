import math

import numpy as np
import pytest
from scipy import signal, stats

from streameval.compare import across_buckets

pytestmark = pytest.mark.filterwarnings("error")


def drift(rng, correlation, n):
    shocks = rng.normal(size=n + 200)
    return signal.lfilter([math.sqrt(1 - correlation**2)], [1, -correlation], shocks)[200:]


def rejections(draw, runs=400):
    series = [draw() for _ in range(runs)]
    ours = np.mean([across_buckets(x, 0 * x).p_value < 0.05 for x in series])
    return ours, np.mean(stats.ttest_1samp(series, 0, axis=1).pvalue < 0.05)


@pytest.mark.parametrize(
    ("n", "correlation", "noise"),
    [(10, 0.5, 0), (30, 0.8, 0), (100, 0.9, 0), (100, 0.9, 1), (300, 0.95, 0), (300, 0.9, 2.5)],
)
def test_holds_its_error_rate_where_a_plain_t_test_does_not(n, correlation, noise):
    rng = np.random.default_rng(n)
    ours, plain = rejections(lambda: drift(rng, correlation, n) + noise * rng.normal(size=n))
    assert ours <= 0.05 + 2.5 * math.sqrt(0.05 * 0.95 / 400)
    assert plain > 0.15


@pytest.mark.parametrize("n", [5, 30, 200])
def test_holds_its_error_rate_on_independent_buckets_and_still_finds_a_lead(n):
    rng = np.random.default_rng(n)
    assert rejections(lambda: rng.standard_t(4, n))[0] <= 0.06
    assert rejections(lambda: rng.normal(7 / math.sqrt(n), 1, n), runs=100)[0] > 0.85


def test_the_interval_is_what_the_test_does_not_reject():
    x = drift(np.random.default_rng(0), 0.6, 80) + 1
    result = across_buckets(x, 0 * x, level=0.9)
    assert result.difference == pytest.approx(x.mean())
    for edge in (result.low, result.high):
        assert across_buckets(x, 0 * x + edge).p_value == pytest.approx(0.1)


def test_undefined_buckets_are_left_out_and_counted():
    result = across_buckets([1, 2, math.nan, 4, 3, 5, 1], [0, 0, 0, 0, 0, 0, None])
    assert (result.n, result.difference) == (5, 3)
    assert "left out: 2" in result.note


def test_too_few_or_equal_buckets():
    assert "Too few pairs" in across_buckets([1, 2, 3], [0, 0, 0]).note
    assert across_buckets(range(9), range(9)).p_value == 1


@pytest.mark.parametrize("kept", [0, 3, 8])
def test_buckets_left_out_are_counted_even_where_there_is_no_t_test(kept):
    values = [0.5] * kept + [math.nan] * 4
    assert "left out: 4." in across_buckets(values, values).note


@pytest.mark.parametrize(("n", "noise"), [(30, 0), (100, 0), (100, 1)])
def test_a_drift_that_passes_for_a_lead_mostly_gets_a_note(n, noise):
    rng = np.random.default_rng(n)
    series = [drift(rng, 0.95, n) + noise * rng.normal(size=n) for _ in range(300)]
    results = [across_buckets(x, 0 * x) for x in series]
    assert np.mean([result.p_value < 0.05 and not result.note for result in results]) <= 0.065


def test_a_clear_lead_gets_no_note():
    result = across_buckets(np.random.default_rng(0).normal(1.5, 1, 100), np.zeros(100))
    assert result.p_value < 0.001 and not result.note
