"""Small streams with known answers, and long ones that reach every path of the event store."""

import math
import sys
import threading
import time
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.metrics._saved import unseal


def fed(window, *events):
    for event in events:
        window.update(*event)
    return window


def errors_at(window, *pairs):
    for t, error in pairs:
        window.update(0, error, t=t)
    return window


@pytest.mark.parametrize("step", [None, 1])
class TestWhatHasLeftLeavesNoTrace:
    def test_an_outlier(self, step):
        window = fed(
            se.Rolling(se.MSE() + se.R2(), 3, step=step), (1, 1e12), (1, 2), (2, 4), (3, 2)
        )
        assert window.get() == {"mse": 2, "r2": -2}

    def test_rounding(self, step):
        window = fed(se.Rolling(se.RMSE(), 2, step=step), (0, 0.3), (0, 0.7), (0, 0), (0, 0))
        assert window.get() == 0

    def test_a_weighted_class(self, step):
        window = se.Rolling("f1_macro", 2, step=step)
        assert fed(window, ("z", "a", 0.1), ("z", "a", 0.2), ("a", "a"), ("b", "b")).get() == 1


def test_a_late_event_is_counted_as_late():
    window = errors_at(se.TimeRolling(se.MAE(), 10), (100, 1), (20, 50), (95, 3))
    assert (window.get(), window.n, window.n_late) == (2, 2, 1)


def test_events_at_one_time_all_count():
    assert errors_at(se.TimeRolling(se.MAE(), 10), (5, 2), (5, 6)).get() == 4


def test_the_period_is_open_at_its_start():
    window = errors_at(se.TimeRolling(se.MAE(), 10), (0, 100), (1e-6, 1), (10, 3))
    assert window.get() == 2


@pytest.mark.parametrize(("period", "expected"), [("70m", 3), ("70m1s", 2)])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_clock_change_does_not_bend_time(period, expected, as_text):
    berlin = ZoneInfo("Europe/Berlin")
    times = [
        datetime(2025, 10, 26, 2, 10, tzinfo=berlin),
        datetime(2025, 10, 26, 2, 20, tzinfo=berlin, fold=1),
    ]
    times = [t.isoformat() for t in times] if as_text else times
    assert errors_at(se.TimeRolling("mae", period), (times[0], 1), (times[1], 3)).get() == expected


@pytest.mark.parametrize(
    "wild", ["2099-01-01", datetime(2099, 1, 1), datetime(2099, 1, 1, tzinfo=UTC), 4.1e9, 10**30]
)
def test_a_wild_time_is_refused_and_the_window_goes_on_expiring(wild):
    window = errors_at(se.TimeRolling(se.MAE(), 10), (100, 1))
    with pytest.raises(ValueError, match="ahead of the wall clock"):
        window.update(0, 50, t=wild)
    with pytest.raises(ValueError, match="ahead of the wall clock"):
        window.advance(wild)
    assert errors_at(window, (111, 3)).get() == 3


def test_a_window_that_is_never_read_holds_only_its_events():
    window = se.Rolling(se.ROCAUC(), 100)
    for at in range(1_000_000 if se.COMPILED else 20_000):
        window.update(at % 3 == 0, at / 7)
    assert window.n == 100
    assert len(unseal(window.to_bytes())[1]) < 100 * 12


@pytest.mark.parametrize(
    "t",
    [
        1_735_732_800,
        1_735_732_800.0,
        np.int64(1_735_732_800),
        np.float64(1_735_732_800),
        "2025-01-01T12:00",
        "2025-01-01T13:00+01:00",
        datetime(2025, 1, 1, 12),
        datetime(2025, 1, 1, 7, tzinfo=ZoneInfo("America/New_York")),
        np.datetime64("2025-01-01T12:00"),
        pd.Timestamp("2025-01-01T12:00"),
    ],
)
def test_every_form_of_time_is_read_alike(t):
    single, one_for_all, column = (se.TimeRolling("mae", "1h") for _ in range(3))
    single.update(0, 1, t=t)
    one_for_all.update_many([0], [1], t=t)
    column.update_many([0], [1], t=[t])
    assert single.now == one_for_all.now == column.now == datetime(2025, 1, 1, 12, tzinfo=UTC)


def test_naive_times_are_in_the_timezone_which_is_saved():
    window = se.from_bytes(se.TimeRolling("mae", "1d", timezone="Europe/Berlin").to_bytes())
    assert window.now is None
    window.update(0, 1, t=date(2025, 1, 1))
    assert window.now == datetime(2024, 12, 31, 23, tzinfo=UTC)
    window.update(0, 1, t=datetime(2025, 1, 1, 12))
    assert window.now == datetime(2025, 1, 1, 11, tzinfo=UTC)


def test_time_defaults_to_the_wall_clock():
    window = errors_at(se.TimeRolling("mae", "1h"), (time.time() - 7200, 9))
    window.advance()
    assert math.isnan(window.get())
    window.update(0, 1)
    window.update_many([0], [3])
    assert window.get() == 2
    assert abs(window.now - datetime.now(UTC)) < timedelta(hours=1)


def test_a_weightless_event_takes_its_place_but_is_not_counted():
    window = fed(se.Rolling("mae", 2), (0, 9), (0, 1), (0, 5, 0))
    assert (window.get(), window.n) == (1, 1)


def test_a_window_takes_only_the_settings_of_its_metric():
    metric = fed(se.MAE(), (0, 9))
    assert fed(se.Rolling(metric, 5), (0, 1)).get() == 1
    assert metric.get() == 9


def test_the_snapshot_gives_curves_and_thresholds_and_stays_as_it_was():
    window = se.Rolling(se.ROCAUC() + se.F1(threshold=0.5), 4)
    fed(window, (1, 0.05), (0, 0.1), (0, 0.3), (1, 0.4), (1, 0.8))
    snapshot = window.metric
    fed(window, (0, 0.9))
    assert snapshot["roc_auc"].best_threshold().threshold == 0.4
    assert (snapshot["roc_auc"].get(), window.get()["roc_auc"]) == (1, 0.5)
    with pytest.raises(TypeError, match="view"):
        snapshot.update(1, 0.5)


def test_fading_counts_are_faded_weights():
    window = fed(se.Fading(se.ConfusionMatrix() + se.Accuracy(), 1), (1, 1), (1, 0), (0, 0))
    assert window.get() == {
        "confusion_matrix": {0: {0: 1}, 1: {0: 0.5, 1: 0.25}},
        "accuracy": 5 / 7,
    }
    assert window.metric["confusion_matrix"].to_numpy().tolist() == [[1, 0], [0.5, 0.25]]
    assert fed(window._blank(), (1, 1)).get()["confusion_matrix"] == {1: {1: 1}}
    assert fed(window.metric._blank(), (1, 1)).get()["confusion_matrix"] == {1: {1: 1}}
    assert fed(se.Rolling(window.metric, 2), (1, 1)).get()["confusion_matrix"] == {1: {1: 1}}


def test_a_fading_snapshot_cannot_pass_for_a_plain_metric():
    snapshot = fed(se.Fading(se.ConfusionMatrix(), 5), (1, 1)).metric
    for misuse in (se.ConfusionMatrix().merge, lambda m: m.to_bytes(), lambda m: se.Metrics([m])):
        with pytest.raises((TypeError, ValueError), match="Fading"):
            misuse(snapshot)


@pytest.mark.parametrize("half_life", [1, 2.5, 40])
def test_fading_follows_the_recurrence_across_many_eras(half_life):
    window, total, weight = se.Fading(se.MAE(), half_life), 0.0, 0.0
    kept = 0.5 ** (1 / half_life)
    for error, w in np.random.default_rng(0).random((6000, 2)).tolist():
        window.update(0, error, w)
        total, weight = total * kept + w * error, weight * kept + w
        assert window.get() == pytest.approx(total / weight, rel=1e-12)
    assert 64 * half_life <= window.n <= 128 * half_life


def test_fading_takes_the_heaviest_weight_and_empties_when_idle():
    window = se.Fading(se.MAE(), timedelta(seconds=1))
    for t in range(200):
        window.update(0, 2, 1e100, t=t)
    window.advance(199 + 63)
    assert se.from_bytes(window.to_bytes()).get() == 2
    window.advance(199 + 128)
    window.update(0, 2, t=199)
    assert math.isnan(window.get())
    assert window.n_late == 1


@pytest.mark.parametrize("form", ["numbers", "text", "rows"])
def test_bursts_lulls_and_stragglers_agree_with_scikit_learn(form):
    random, size = np.random.default_rng(1), 6000
    gaps = np.where(np.arange(size) // 1000 % 2, 400, 10)
    times = np.cumsum(gaps) - random.integers(15_000, size=size) * (random.random(size) < 0.4)
    truth = random.random(size) < 0.4
    scores = (random.random(size) * 0.7 + 0.3 * truth).round(3)
    weights = np.where(np.arange(size) < 700, 1.0, random.integers(4, size=size))
    names = [("ok", "fraud")[side] for side in truth.tolist()]
    pos_label = None if form == "numbers" else "fraud"
    window = se.TimeRolling(se.ROCAUC(pos_label=pos_label) + se.Brier(pos_label=pos_label), 12_000)
    for at in range(size):
        score = scores[at]
        if form == "rows" and at > 300:
            score = {"fraud": score} | {f"other {k}": 0.0 for k in range(at % 5 + at // 5990 * 70)}
        window.update(names[at] if pos_label else truth[at], score, weights[at], t=int(times[at]))
        if at % 97 == 96 or at == size - 1:
            rows = np.flatnonzero(times[: at + 1] > times[: at + 1].max() - 12_000)
            given = {"sample_weight": weights[rows]}
            assert window.get() == pytest.approx(
                {
                    "roc_auc": sk.roc_auc_score(truth[rows], scores[rows], **given),
                    "brier": sk.brier_score_loss(truth[rows], scores[rows], **given),
                }
            )
    assert se.from_bytes(window.to_bytes()).get() == window.get()


@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
def test_ranking_read_after_every_event_agrees_with_scikit_learn(name):
    random = np.random.default_rng(2)
    truth = random.random(3000) < 0.3
    scores = (random.normal(size=3000) + truth + np.arange(3000) / 500).round(2)
    window = se.Rolling(name, 500)
    for at in range(3000):
        window.update(truth[at], scores[at])
        value = window.get()
        if at % 100 == 99:
            rows = slice(max(at - 499, 0), at + 1)
            assert value == pytest.approx(getattr(sk, f"{name}_score")(truth[rows], scores[rows]))


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("step", [None, "1s"])
def test_columns_of_every_library(column, step):
    times = [datetime(2025, 1, 1, second=second) for second in (5, 1, 9, 8)]
    window = se.TimeRolling(se.Accuracy(), "5s", step=step)
    window.update_many(*map(column, (list("abab"), list("aaaa"), [1.0, 9, 2, 1])), t=column(times))
    assert (window.get(), window.n) == (0.75, 3)


def test_batches_keep_what_a_double_or_a_matrix_cannot():
    huge = se.Rolling(se.Accuracy(), 2)
    huge.update_many(np.array([2**60, 2**60]), np.array([2**60, 2**60 + 1]))
    assert huge.get() == 0.5
    ragged = se.Rolling(se.Brier(), 2)
    ragged.update_many([0, 0], [{0: 0.5, 1: 0.5}, {0: 0.5, 1: 0.25, 2: 0.25}])
    assert ragged.get() == (0.25 + 0.375) / 2
    matrix = se.Rolling(se.LogLoss(labels=["a", "b"]), 1)
    matrix.update_many(["a", "b"], np.array([[0.5, 0.5], [0.75, 0.25]]))
    assert se.from_bytes(matrix.to_bytes()).get() == pytest.approx(math.log(4))


@pytest.mark.parametrize(
    ("window", "t"),
    [
        (se.Rolling("f1_macro", 5000), None),
        (se.Rolling("f1_macro", 5000, step=100), None),
        (se.TimeRolling("f1_macro", 10), 5),
        (se.TimeRolling("f1_macro", 10, step=1), 5),
        (se.Fading("f1_macro", 1000), None),
    ],
    ids=repr,
)
def test_threads_lose_no_event(window, t):
    def work():
        for at in range(500):
            window.update(np.int64(at % 3), np.int64(at % 2), t=t)
            if at % 50 == 0:
                window.update_many([1] * 10, [2] * 10, t=t)
                window.get()

    threads = [threading.Thread(target=work) for _ in range(4)]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(usual)
    assert window.n == se.from_bytes(window.to_bytes()).n == 2400


@pytest.mark.skipif(not se.COMPILED, reason="interpreted code is all Python frames")
def test_the_per_event_path_has_no_python_frame():
    calls = []
    for window, t in [
        (se.Rolling("f1", 3), None),
        (se.Rolling("f1", 1000, step=100), None),
        (se.Fading("mae", 100), None),
        (se.TimeRolling("roc_auc", 10), None),
        (se.TimeRolling("mae", 10), 5.5),
        (se.TimeRolling("mae", 10), datetime(2025, 1, 1)),
        (se.Fading("mae", "1h"), datetime(2025, 1, 1, tzinfo=UTC)),
    ]:
        window.update(1, 1, t=t)
        sys.setprofile(lambda frame, kind, _: kind == "call" and calls.append(frame.f_code))
        for _ in range(5):
            window.update(1, 1, t=t)
        sys.setprofile(None)
    assert [code for code in calls if code.co_name != "gc_callback"] == []  # that is hypothesis's
