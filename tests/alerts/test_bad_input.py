"""Thin or odd data never crashes a detector, and never silently switches it off."""

import numpy as np
import pytest

from streameval import ROCAUC, Monitor
from tests.alerts.streams import between, bucket_of, hour, log, on, rows, watched


def joined(*tables):
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


@pytest.mark.parametrize("buckets", [0, 1, 10, 31])
def test_too_little_data_is_not_healthy(buckets):
    monitor = watched(log(buckets)) if buckets else Monitor(["roc_auc"], every="1h")
    assert monitor.verdict()["state"] == "too_little_data"
    assert monitor.verdict()["message"].startswith("Too little data to judge")


@pytest.mark.parametrize(("reference", "told"), [(30, "6 of 30 buckets"), ("2d", "6h of 2d")])
def test_the_verdict_tells_how_much_of_the_reference_is_in(reference, told):
    message = watched(log(7), reference=reference).verdict()["message"]
    assert message == f"Too little data to judge roc_auc: still learning the reference ({told})."


def test_a_metric_may_have_the_name_of_another_rule(tmp_path):
    table = log(gap=between(45, 99, 0, 1.8))
    at, path = bucket_of(table), tmp_path / "m.db"
    watched(rows(table, at < 40), [ROCAUC(name="score_drift")], store=path).close()
    with Monitor.open(path) as monitor:
        monitor.update_many(rows(table, at >= 40))
        assert [alert["message"][:16] for alert in monitor.alerts()] == ["score_drift fell"]


def test_a_reference_that_is_too_short_grows():
    table = log(12, gap=between(9, 99, 0.2, 1.8))
    assert watched(rows(table, bucket_of(table) < 4), reference=1).verdict()["unjudged"]
    assert [alert["since"] for alert in watched(table, reference=1).alerts()] == [hour(9)]


def test_a_reference_of_one_class_says_so_and_goes_on_learning():
    table = log(80, prevalence=between(0, 40, 0, 0.3), gap=between(70, 99, 0.2, 1.8))
    early = watched(rows(table, bucket_of(table) < 40)).verdict()
    assert early["state"] == "too_little_data"
    assert "one class" in early["message"]
    assert [alert["since"] for alert in on(watched(table), "roc_auc")] == [hour(70)]


def test_a_class_that_vanishes_ends_the_clean_bill():
    verdict = watched(log(90, prevalence=between(45, 99, 0, 0.3))).verdict()
    assert "Too little data to judge roc_auc" in verdict["message"]


def test_a_perfect_reference_forgives_one_slip_but_not_a_fall():
    table = log()
    table["score"] = table["label"].copy()
    at = bucket_of(table)
    slip = np.flatnonzero((at == 40) & (table["label"] == 1))[0]
    table["score"][slip] = 0
    table["score"][at >= 50] = np.roll(table["score"], 1)[at >= 50]
    monitor = watched(table, ["roc_auc", "recall", "brier"], threshold=0.5)
    assert [alert["since"] for alert in monitor.alerts()] == [hour(50)] * 3


def test_a_regression_without_error_in_its_reference():
    table = log()
    truth = table["score"] + (bucket_of(table) >= 45)
    columns = {"label": truth, "prediction": table["score"], "timestamp": table["timestamp"]}
    monitor = watched(columns, ["mae", "r2", "mean_error"])
    assert [alert["since"] for alert in monitor.alerts()] == [hour(45)] * 3
    assert on(monitor, "mae")[0]["value"] == pytest.approx(1)


def test_empty_buckets_and_undefined_values_are_passed_over():
    size = lambda at: 0 if at % 7 == 3 else 300  # noqa: E731
    table = log(80, size, prevalence=lambda at: 0.3 * (at % 5 > 0), gap=between(71, 99, 0, 1.8))
    (alert,) = on(watched(table), "roc_auc")
    assert hour(71) < alert["opened"] <= hour(75)


def test_a_metric_that_is_undefined_for_a_while_is_judged_again():
    table, rng = log(120), np.random.default_rng(0)
    at = bucket_of(table)
    truth = 10 + table["score"] + rng.standard_normal(len(at)) * np.where(at >= 100, 3, 0.5)
    truth[np.flatnonzero(at == 50)[0]] = 0  # MAPE divides by it
    columns = {"label": truth, "prediction": 10 + table["score"], "timestamp": table["timestamp"]}
    assert [alert["since"] for alert in watched(columns, ["mape"]).alerts()] == [hour(100)]


def test_a_slice_that_appears_late_learns_its_own_reference():
    late = log(50, 150, first=50, gap=between(90, 999, 0, 1.8), seed=1)
    late["region"][:] = "moon"
    table = joined(log(100, 2000), late)
    early = watched(rows(table, bucket_of(table) < 60), by=["region"]).verdict()
    assert {entry["slice"] for entry in early["unjudged"]} == {"moon"}
    found = [a["since"] for a in watched(table, by=["region"]).alerts() if a["slice"] == "moon"]
    assert found == [hour(90)]


@pytest.mark.parametrize("reference", [30, "30h"])
def test_a_stray_date_long_ago_changes_nothing(reference):
    table = log(gap=between(45, 99, 0.2, 1.8))
    stray = rows(table, [0]) | {"timestamp": np.array([5.0])}
    monitor = watched(joined(stray, table), reference=reference)
    assert [(a["metric"], a["since"]) for a in monitor.alerts()] == [("roc_auc", hour(45))]
    assert monitor.verdict()["reference_end"] == hour(29)


def test_years_of_silence_are_one_alert():
    monitor = watched(log())
    monitor.advance()
    assert [alert["metric"] for alert in monitor.alerts()] == ["volume"]
