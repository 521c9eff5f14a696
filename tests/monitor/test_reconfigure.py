"""`reconfigure` keeps buckets, waiting predictions and alerts, and fills in what they can tell."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk

from streameval.monitor import Monitor, StoreError
from streameval.monitor._adapters import reader_of
from streameval.monitor._running import corrections
from tests.alerts import streams
from tests.monitor.logs import (
    DAY,
    HOUR,
    METRICS,
    SETTINGS,
    T0,
    check_rows,
    comparable,
    labels,
    make_log,
    predictions,
    update_each,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["stored", "in_memory"])
def store(request, tmp_path):
    return tmp_path / "a.db" if request.param == "stored" else None


def halves(log, hours=3):
    early = log["timestamp"] < T0 + hours * HOUR
    return log[early], log[~early]


def fresh_rows(log, metrics, **settings):
    monitor = Monitor(metrics, **SETTINGS | settings)
    monitor.update_many(log)
    return monitor.rows()


def test_what_the_scores_tell_is_filled_in_backwards(store):
    log = make_log(900)
    before, after = halves(log)
    with Monitor(["roc_auc", "recall"], **SETTINGS | {"threshold": 0.3}, store=store) as monitor:
        monitor.update_many(before)
        said = monitor.reconfigure(metrics=METRICS, threshold=0.5)
        assert "brier is filled in backwards." in said
        update_each(monitor, after)
        check_rows(monitor.rows(), log)
        assert comparable(monitor.rows()) == comparable(fresh_rows(log, METRICS))
        assert monitor.reconfigure(metrics=METRICS, every="1h") == []


def test_only_metrics_without_their_own_threshold_follow_a_new_one():
    log = make_log(300)
    monitor = Monitor(["f1", "recall@0.5"], **SETTINGS)
    monitor.update_many(log)
    monitor.reconfigure(threshold=0.2)
    expected = fresh_rows(log, ["f1", "recall@0.5"], threshold=0.2)
    assert comparable(monitor.rows()) == comparable(expected)


def test_a_threshold_inside_a_bin_is_named_in_old_rows():
    before, after = halves(make_log(3_000))
    monitor = Monitor(["f1"], every="1h", threshold=0.5, max_bins=16)
    monitor.update_many(before)
    assert "names the one used" in monitor.reconfigure(threshold=0.3)[-1]
    monitor.update_many(after)
    old, new = monitor.rows()[0], monitor.rows()[-1]
    for row, events in ((old, halves(before, 1)[0]), (new, halves(after, 5)[1])):
        used = float(row["metric"].partition("@")[2] or 0.3)
        assert row["value"] == pytest.approx(sk.f1_score(events["label"], events["score"] >= used))
    assert (old["metric"], new["metric"]) == ("f1@0.25", "f1")


def test_what_they_do_not_tell_starts_now(store):
    log = make_log(600).rename(columns={"score": "prediction"})
    before, after = halves(log)
    with Monitor("mae", every="1h", store=store) as monitor:
        monitor.update_many(before)
        assert "rmse starts now" in monitor.reconfigure(metrics=["mae", "rmse"])[-1]
        monitor.update_many(after)
        monitor.flush()
        expected = fresh_rows(after, "rmse", by=None)
        assert comparable(monitor.rows(metric="rmse")) == comparable(expected)
        mae, rmse = monitor.rows(window="all")
        assert (mae["n"], rmse["n"]) == (len(log), len(after))
        assert rmse["value"] == pytest.approx(
            sk.root_mean_squared_error(after["label"], after["prediction"])
        )


@pytest.mark.parametrize(("old", "new"), [("accuracy", "f1"), ("f1", "f1_macro")])
def test_metrics_of_classes_are_filled_in_from_the_confusion_counts(old, new):
    log = make_log(400).assign(prediction=lambda log: log.pop("score") > 0.4)
    monitor = Monitor(old, **SETTINGS | {"threshold": None})
    monitor.update_many(log)
    monitor.reconfigure(metrics=[old, new])
    assert comparable(monitor.rows()) == comparable(fresh_rows(log, [old, new], threshold=None))


def test_waiting_predictions_keep_their_place_and_their_labels_can_be_corrected(store):
    log = make_log(900).assign(device=lambda log: log.index % 2, old=lambda log: 1 - log["score"])
    before, after = halves(log)
    settings = SETTINGS | {"label_wait": "1d", "max_bins": None}
    with Monitor("roc_auc", **settings, models=["old", "score"], store=store) as monitor:
        monitor.update_many(predictions(before))
        monitor.update_many(labels(before[::2]).assign(label=lambda known: 1 - known["label"]))
        monitor.update_many(labels(after[:50]))  # these wait for their predictions
        said = monitor.reconfigure(metrics=METRICS, by=["device", "country"], models=["score"])
        assert "The slices of device start now: earlier events are in none." in said
        assert "This deletes the events of the model old." in said
        assert monitor.counts()["waiting"] == len(before[1::2])
        monitor.update_many(predictions(after))
        monitor.update_many(labels(log.drop(after[:50].index), delay=90))
        check_rows(monitor.rows(by=["", "country"]), log)
        check_rows(monitor.rows(by="device"), after.astype({"device": str}), by=["device"])
        assert monitor.counts()["joined"] == len(log)


def test_a_column_is_filled_in_from_one_that_crosses_it():
    log = make_log(600).assign(device=lambda log: np.where(log.index % 2, "a+b", "c\\"))
    monitor = Monitor(METRICS, **SETTINGS | {"by": "country+device"}, label_wait="2h")
    monitor.update_many(predictions(log[-100:]))
    monitor.update_many(halves(log[:-100])[1])
    monitor.reconfigure(by=["device", "country"])
    monitor.update_many(labels(log[-100:]))
    check_rows(monitor.rows(), halves(log)[1], by=[None, "device", "country"])


@pytest.mark.parametrize(("wait", "final", "waiting"), [("1d", 3, 3), ("1h", 4, 2), (None, 5, 1)])
def test_a_new_wait_holds_for_the_buckets_that_are_not_final(wait, final, waiting):
    monitor = Monitor("f1", **SETTINGS, label_wait="2h", missing_label="negative")
    for hour in range(6):
        monitor.predict(hour, 0.9, t=T0 + hour * HOUR, by={"country": "DE"})
    monitor.reconfigure(label_wait=wait)
    rows = monitor.rows(by="")
    assert [row["status"] == "final" for row in rows] == [hour < final for hour in range(6)]
    assert [row["n"] for row in rows] == [hour < final for hour in range(6)]
    assert monitor.counts()["waiting"] == waiting
    monitor.advance(T0 + 12 * HOUR)
    assert monitor.counts()["waiting"] == (3 if wait == "1d" else 0)


def test_retention_cannot_be_undone_and_goes_on_from_where_it_is(store):
    log = make_log(1_500, hours=24 * 8)
    before, after = halves(log, 24 * 5)
    with Monitor(METRICS[:1], **SETTINGS, retain="1h:1d,1d:3d", store=store) as monitor:
        monitor.update_many(before[1::2])
        assert monitor.reconfigure(retain=None) == [
            "retain is now None; it was {'1h': '1d', '1d': '3d'}."
        ]
        monitor.reconfigure(metrics=METRICS[:2], by=[])
        with pytest.warns(UserWarning, match="alerts leave out"):
            monitor.update_many(before[::2])
        monitor.update_many(after)
        kept = log[log["timestamp"] >= T0 + DAY]
        spans = [(T0 + day * DAY, T0 + (day + 1) * DAY) for day in (1, 2)]
        spans += [(start, start + HOUR) for start in range(T0 + 3 * DAY, T0 + 8 * DAY, HOUR)]
        check_rows(monitor.rows(), kept, metrics=METRICS[:2], spans=spans, by=[None])
        monitor.flush()
        monitor.verify()
        assert reader_of(monitor).would_delete({"retain": "1h:1d,1d:5d"}) == [
            "the buckets before 2023-11-16 00:00 UTC",
            "all detail finer than 1d before 2023-11-20 00:00 UTC",
        ]
        monitor.reconfigure(retain="1h:1d,1d:5d")
        expected = fresh_rows(log, METRICS[:2], by=None, retain="1h:1d,1d:5d")
        assert comparable(monitor.rows()) == comparable(expected)


def test_alerts_stay_and_new_metrics_learn_from_the_past(store):
    table = streams.log(80, gap=lambda n: 0.0 if 40 <= n < 48 or n >= 70 else 1.8)
    heard = []
    settings = {"threshold": 0.5, "season": "none", "store": store, "on_alert": heard.append}
    with streams.watched(table, ["roc_auc", "recall"], **settings) as monitor:
        before, heard[:] = monitor.alerts(), []
        monitor.reconfigure(metrics=["roc_auc", "brier"], by="region")
        *past, new = monitor.alerts()
        assert [a for a in past if a["metric"] == "roc_auc"] == [
            a for a in before if a["metric"] == "roc_auc"
        ]
        assert len(past) == len(before) == 4
        assert (new["metric"], new["since"], new["resolved"]) == ("brier", streams.hour(70), None)
        told = [(alert["metric"], alert["resolved"] is None) for alert in heard]
        assert told == [("recall", False), ("brier", True)]
        with monitor.feed():  # a straggler has all buckets judged again
            monitor.update_many(streams.log(1, size=1))
        assert len(streams.on(monitor, "recall")) == 2


def test_a_new_threshold_and_column_raise_no_alert():
    monitor = streams.watched(streams.log(50), ["roc_auc", "f1"], threshold=0.5)
    monitor.reconfigure(threshold=0.27, by="region")
    monitor.update_many(streams.log(60, first=50, seed=1))
    assert (monitor.alerts(), monitor.verdict()["state"]) == ([], "healthy")


def test_a_limit_goes_with_its_metric(tmp_path):
    settings = {"threshold": 0.5, "limits": "f1 < 0.1", "store": tmp_path / "a.db"}
    with streams.watched(streams.log(3), ["roc_auc", "f1"], **settings) as monitor:
        with pytest.raises(ValueError, match=r"limit 'f1 < 0.1'.*same call"):
            monitor.reconfigure(metrics=["roc_auc"])
        monitor.reconfigure(metrics=["roc_auc"], limits="roc_auc < 0.99")
    with Monitor.open(tmp_path / "a.db") as monitor:
        assert [alert["rule"] for alert in monitor.alerts()] == ["limit"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"every": "1d"}, "every cannot change from '1h' to '1d'"),
        ({"metrics": ["roc_auc", "log_loss"]}, "refuse events that this monitor has taken"),
        ({"metrics": ["roc_auc", "f1"], "threshold": None}, "give a threshold"),
        ({"metrics": ["mae"]}, "another kind of prediction"),
        ({"metrics": ["roc_auc_macro"]}, "another kind of prediction"),
        ({"max_slices": 2}, "can only be raised"),
        ({"retain": "1h", "label_wait": "2h"}, "Keep them longer"),
        ({"season": "none"}, "season is not a setting that can be reconfigured"),
    ],
)
def test_a_change_that_cannot_be_made_leaves_all_as_it_was(changes, message):
    log = make_log(200).assign(score=lambda log: 3 * log["score"])
    monitor = Monitor("roc_auc", **SETTINGS)
    monitor.update_many(log)
    with pytest.raises((ValueError, TypeError), match=message):
        monitor.reconfigure(**changes)
    check_rows(monitor.rows(), log, metrics=["roc_auc"])


def test_a_failure_or_crash_half_way_leaves_the_old_store(tmp_path, monkeypatch):
    log, refill = make_log(300), corrections.refill

    def crash(*arguments):
        refill(*arguments)
        arguments[0].save()
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"a.db{suffix}", tmp_path / f"crashed.db{suffix}")
        raise OSError("no room")

    monkeypatch.setattr(corrections, "refill", crash)
    with Monitor(METRICS, **SETTINGS, store=tmp_path / "a.db") as monitor:
        monitor.update_many(log[:200])
        with pytest.raises(OSError, match="no room"):
            monitor.reconfigure(metrics="mcc", by=[])
        update_each(monitor, log[200:])
        check_rows(monitor.rows(), log)
    with Monitor.open(tmp_path / "crashed.db") as crashed:
        check_rows(crashed.rows(), log[:200])


def test_a_reader_follows(tmp_path):
    log = make_log(300, hours=60)  # more buckets than a query reads at once
    with Monitor("roc_auc", **SETTINGS, store=tmp_path / "a.db") as monitor:
        monitor.update_many(log)
        monitor.flush()
        with Monitor.open(tmp_path / "a.db", read_only=True) as reader:
            unfinished = reader.iter_rows()
            next(unfinished)
            monitor.reconfigure(metrics=METRICS)
            check_rows(reader.rows(), log)
            with pytest.raises(RuntimeError, match="reconfigured"):
                list(unfinished)


def test_a_store_of_format_1_is_reconfigured(tmp_path):
    released = Path(__file__).parent / "stores" / "format-1.db.gz"
    (tmp_path / "a.db").write_bytes(gzip.decompress(released.read_bytes()))
    with Monitor.open(tmp_path / "a.db") as monitor:
        rows, counts, alerts = monitor.rows(by=""), monitor.counts(), monitor.alerts()
        monitor.reconfigure(by=["device"])
        assert comparable(monitor.rows()) == comparable(rows)
        assert (monitor.counts(), monitor.alerts()) == (counts, alerts)
        monitor.verify()


def test_other_settings_are_refused_in_a_sentence(tmp_path):
    Monitor("f1", threshold=0.5, store=tmp_path / "a.db").close()
    with pytest.raises(StoreError, match=r"its threshold is 0\.5, not 0\.3\. .*reconfigure"):
        Monitor("f1", threshold=0.3, store=tmp_path / "a.db")
