import numpy as np
import pytest
from river import drift
from sklearn.metrics import roc_auc_score

import streameval as se
from streameval import Monitor
from tests.alerts.streams import HOUR, START, between, bucket_of, hour, log, on, rows, watched

BROKEN_AT_45 = between(45, 999, 0.4, 1.8)
BINARY_METRICS = """
    accuracy precision recall specificity fpr fnr npv f1 fbeta@2 balanced_accuracy mcc jaccard
    geometric_mean iba cohen_kappa roc_auc average_precision ks recall_at_fpr@0.1 log_loss brier
    precision_at_recall@0.5 recall_at_precision@0.7 precision_at_top@0.1 calibration_error
"""


def test_a_steady_model_is_healthy():
    monitor = watched(log(), ["roc_auc", "f1", "average_precision"], threshold=0.5, by=["region"])
    assert monitor.alerts() == []
    verdict = monitor.verdict()
    assert (verdict["state"], verdict["open"]) == ("healthy", 0)
    assert (verdict["reference_start"], verdict["reference_end"]) == (hour(0), hour(30))


def test_an_alert_tells_when_and_how_much():
    table = log(size=1000, gap=BROKEN_AT_45)
    monitor = watched(table)
    (alert,) = monitor.alerts()
    assert (alert["since"], alert["opened"], alert["resolved"]) == (hour(45), hour(46), None)
    for field, chosen in (("baseline", bucket_of(table) < 30), ("value", bucket_of(table) == 45)):
        expected = roc_auc_score(table["label"][chosen], table["score"][chosen])
        assert alert[field] == pytest.approx(expected, abs=0.002)
    assert alert["message"].startswith("roc_auc fell from 0.")
    assert alert["message"].endswith("since 2020-01-07 21:00 UTC.")
    assert monitor.verdict()["message"].startswith("Degraded since 2020-01-07 21:00 UTC: roc_auc.")


def test_the_callback_hears_of_opening_escalation_and_resolution():
    heard = []
    gap = lambda at: 1.2 if 40 <= at < 60 else 0.2 if 60 <= at < 70 else 1.8  # noqa: E731
    monitor = watched(log(90, 1000, gap=gap), on_alert=heard.append)
    stages = [(a["id"], a["escalated"] is not None, a["resolved"] is not None) for a in heard]
    assert stages == [(1, False, False), (1, True, False), (1, True, True)]
    assert monitor.alerts() == heard[-1:]
    assert monitor.verdict()["state"] == "healthy"


def test_single_events_give_the_same_alerts_as_a_table():
    table, heard = log(50, 100, gap=BROKEN_AT_45), []
    monitor = Monitor(["roc_auc"], every="1h", on_alert=heard.append)
    for label, score, t in zip(table["label"], table["score"], table["timestamp"], strict=True):
        monitor.update(int(label), score, t=t)
    assert monitor.alerts() == watched(table).alerts() != []
    assert [alert["opened"] for alert in heard] == [alert["opened"] for alert in monitor.alerts()]


def test_a_drop_in_one_slice_is_pinned_on_it():
    table = log(size=2000)
    hit = (table["region"] == "east") & (bucket_of(table) >= 45)
    table["score"][hit] = np.random.default_rng(0).permutation(table["score"][hit])
    monitor = watched(table, by=["region"])
    found = [(alert["slice"], alert["slices"]) for alert in monitor.alerts()]
    assert found == [(None, ["region=east"]), ("east", [])]
    assert "mostly in region=east" in monitor.verdict()["message"]


def test_a_drop_everywhere_is_one_alert_and_blames_no_slice():
    (alert,) = watched(log(80, 2000, gap=between(45, 60, 0.4, 1.8)), by=["region"]).alerts()
    assert (alert["by"], alert["slices"]) == (None, [])
    assert alert["resolved"] is not None


def test_only_the_model_that_broke_is_named():
    table = log()
    table["old"], table["new"] = table["score"], log(gap=BROKEN_AT_45)["score"]
    (alert,) = watched(table, models=["old", "new"]).alerts()
    assert alert["model"] == "new"
    assert alert["message"].startswith("roc_auc of new fell")


@pytest.mark.parametrize("name", BINARY_METRICS.split())
def test_every_binary_metric_alerts_on_getting_worse(name):
    (alert,) = on(watched(log(size=500, gap=between(45, 99, 0, 1.8)), [name], threshold=0.5), name)
    assert hour(45) < alert["opened"] <= hour(50)


@pytest.mark.parametrize(
    "name", ["mae", "mse", "rmse", "r2", "mape", "smape", "mean_error", "error_quantile@0.9"]
)
@pytest.mark.parametrize("bias", [-3, 3])
def test_every_regression_metric_alerts_on_getting_worse(name, bias):
    table, rng = log(), np.random.default_rng(0)
    prediction = 20 + 3 * rng.standard_normal(len(table["label"]))
    truth = prediction + rng.standard_normal(len(prediction)) + bias * (bucket_of(table) >= 45)
    columns = {"label": truth, "prediction": prediction, "timestamp": table["timestamp"]}
    (alert,) = watched(columns, [name]).alerts()
    assert (alert["metric"], alert["opened"]) == (name, hour(46))


def test_a_metric_by_class_names_the_class():
    table, rng = log(), np.random.default_rng(0)
    truth = rng.choice(["cat", "dog", "owl"], len(table["label"]))
    wrong = rng.random(len(truth)) < np.where((truth == "owl") & (bucket_of(table) >= 45), 0.7, 0.1)
    columns = {"label": truth, "prediction": np.where(wrong, np.roll(truth, 1), truth)}
    metrics = [se.Recall(average=None, name="recalls"), "f1_macro"]
    monitor = watched(columns | {"timestamp": table["timestamp"]}, metrics)
    assert [alert["class"] for alert in on(monitor, "recalls")] == ["owl"]
    assert len(on(monitor, "f1_macro")) == 1
    assert "class" in on(monitor, "score_drift")[0]["message"]


def test_buckets_that_count_events():
    (alert,) = watched(log(size=1000, gap=BROKEN_AT_45), every=1000).alerts()
    assert (alert["since"], alert["opened"]) == (45_000, 46_000)


def test_a_change_below_min_change_is_left_alone():
    table = log(size=2000, gap=between(45, 99, 1.4, 1.8))  # from 0.90 to about 0.81
    assert len(watched(table, min_change={"roc_auc": 0.03}).alerts()) == 1
    assert watched(table, min_change={"roc_auc": 0.15}).alerts() == []


def test_a_looser_budget_alerts_sooner():
    table = log(100, 200, gap=between(45, 999, 1.45, 1.8))
    loose, strict = (watched(table, false_alarms=b).alerts()[0] for b in ("1/10d", "1/1000y"))
    assert hour(45) < loose["opened"] < strict["opened"]


def test_a_reference_by_duration():
    assert watched(log(), reference="2d").verdict()["reference_end"] == hour(48)


def test_another_log_as_the_reference():
    monitor = watched(log(4, gap=0.4, first=200), reference=watched(log(seed=1)))
    (alert,) = monitor.alerts()
    assert (alert["metric"], alert["since"]) == ("roc_auc", hour(200))
    with pytest.raises(ValueError, match="another every"):
        Monitor(["roc_auc"], every="1d", reference=monitor)
    with pytest.warns(UserWarning, match="too short"):
        Monitor(["roc_auc"], every="1h", reference=watched(log(2)))


def test_an_accepted_level_is_normal_until_it_gets_worse():
    table = log(130, 1000, gap=lambda at: 1.8 if at < 45 else 1.1 if at < 120 else 0.3)
    monitor = watched(rows(table, bucket_of(table) < 55), by=["region"])
    assert monitor.accept("volume") == []
    (accepted,) = monitor.accept("roc_auc")
    assert (accepted["accepted"], accepted["resolved"]) == (True, hour(54))
    monitor.update_many(rows(table, bucket_of(table) >= 55))
    _, later = monitor.alerts()
    assert later["since"] == hour(120)
    assert later["baseline"] == pytest.approx(0.743, abs=0.015)  # the true AUC at a gap of 1.1
    with pytest.raises(ValueError, match="'auc'"):
        monitor.accept("auc")


def test_labelled_metrics_wait_for_final_buckets():
    table = log(70, gap=between(60, 99, 0.4, 1.8))
    monitor = watched(table, label_wait="1d")
    assert monitor.alerts() == []
    monitor.advance(START + 87 * HOUR)
    assert [alert["since"] for alert in on(monitor, "roc_auc")] == [hour(60)]


def test_a_limit_is_judged_on_the_interval():
    near = watched(log(20, 100), limits=["roc_auc < 0.87"])
    assert min(row["value"] for row in near.rows()[:-1]) < 0.87
    assert near.alerts() == []
    monitor = watched(
        log(20, gap=between(5, 10, 0.5, 1.8)), limits=["roc_auc < 0.8"], by=["region"]
    )
    (alert,) = monitor.alerts()
    assert (alert["rule"], alert["baseline"], alert["since"]) == ("limit", 0.8, hour(5))
    assert alert["resolved"] == hour(11)
    assert "below its limit of 0.8" in alert["message"]


def test_an_upper_limit_cannot_be_accepted_away():
    monitor = watched(log(5, gap=0.2), ["brier"], limits=["brier > 0.2"])
    assert monitor.accept() == []
    assert monitor.verdict()["state"] == "degraded"


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize("detector", [drift.ADWIN(), drift.PageHinkley(), drift.binary.HDDMA()])
def test_river_detectors_see_each_event(detector, one_by_one):
    table = log(12, 500, gap=between(4, 8, -1.0, 1.8))
    monitor = Monitor(["f1"], every="1h", threshold=0.5, detectors={"quick": detector})
    if one_by_one:
        for label, score, t in zip(table["label"], table["score"], table["timestamp"], strict=True):
            monitor.update(int(label), score, t=t)
    else:
        monitor.update_many(table)
    (alert,) = monitor.alerts()
    assert (alert["metric"], alert["rule"]) == ("error", "quick")
    assert hour(4) < alert["opened"] < hour(5) < hour(8) < alert["resolved"] < hour(11)
    assert alert["value"] > alert["baseline"]


def test_alerts_can_be_off():
    for settings in ({"alerts": False}, {"every": None}):
        monitor = watched(log(gap=BROKEN_AT_45), **settings)
        assert (monitor.alerts(), monitor.verdict()["state"]) == ([], "off")
