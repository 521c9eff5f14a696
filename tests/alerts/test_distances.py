import math

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy, ks_2samp

from streameval import Monitor
from tests.alerts.streams import between, bucket_of, log, rows, watched

NAMES = ["roc_auc", "psi", "ks_distance", "jensen_shannon"]


def oracle(reference, now):
    edges = np.quantile(reference, np.arange(1, 10) / 10)
    p, q = (np.bincount(edges.searchsorted(s), minlength=10) / len(s) for s in (reference, now))
    return {
        "psi": entropy(p, q) + entropy(q, p),
        "ks_distance": ks_2samp(reference, now).statistic,
        "jensen_shannon": jensenshannon(p, q, base=2),
    }


def values(monitor, **filters):
    found = monitor.rows(metric=NAMES[1:], **filters)
    return {row["metric"]: row["value"] for row in found[-3:]}


def test_distances_from_the_first_buckets():
    table = log(12, 3000, shift=between(11, 12, 0.7, 0))
    at = bucket_of(table)
    expected = oracle(table["score"][at < 10], table["score"][at == 11])
    assert values(watched(table, NAMES, reference=10)) == pytest.approx(expected, rel=0.03)


def test_a_slice_is_compared_with_its_own_reference():
    table = log(12, 4000)
    table["score"][table["region"] == "west"] /= 3
    assert values(watched(table, NAMES, reference=10, by=["region"]), slice="west")["psi"] < 0.03


def test_ks_is_exact_on_few_distinct_scores():
    table = log(12, 500, shift=between(11, 12, 0.7, 0))
    table["score"] = table["score"].round(2)
    at = bucket_of(table)
    expected = ks_2samp(table["score"][at < 10], table["score"][at == 11]).statistic
    assert values(watched(table, NAMES, reference=10))["ks_distance"] == pytest.approx(expected)


def test_there_is_no_distance_before_the_reference_is_complete():
    assert all(map(math.isnan, values(watched(log(5), NAMES)).values()))


def test_a_whole_log_against_another():
    old, new = log(5, 3000), log(5, 3000, shift=0.5, seed=1)
    monitor = watched(new, NAMES, every=None, reference=watched(old, NAMES, every=None))
    assert values(monitor) == pytest.approx(oracle(old["score"], new["score"]), rel=0.03)


def test_a_whole_log_alone_says_that_it_has_no_reference():
    with pytest.warns(UserWarning, match="there is none"):
        assert math.isnan(values(watched(log(2), NAMES, every=None))["psi"])


def test_predicted_classes():
    monitor = Monitor(["accuracy", "psi", "jensen_shannon", "ks_distance"], every=100, reference=1)
    classes = ["a"] * 50 + ["b"] * 50 + ["a"] * 80 + ["b"] * 20
    monitor.update_many({"label": classes, "prediction": classes})
    found = values(monitor)
    assert found["psi"] == pytest.approx(0.3 * math.log(0.8 / 0.5) + 0.3 * math.log(0.5 / 0.2))
    assert found["jensen_shannon"] == pytest.approx(jensenshannon([5, 5], [8, 2], base=2))
    assert math.isnan(found["ks_distance"])


def test_the_reference_outlives_retention():
    table = log(80, 200, shift=between(79, 80, 1, 0))
    monitor = Monitor(NAMES, every="1h", reference=10, retain="20h")
    for at in range(80):
        monitor.update_many(rows(table, bucket_of(table) == at))
    assert values(monitor) == values(watched(table, NAMES, reference=10))
