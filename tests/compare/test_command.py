import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics as sk

from tests.cli.running import run
from tests.support import data_file

BOTH = "--score", "old", "--score", "new"


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 4000
    y, shared = (rng.random(n) < 0.3).astype(int), rng.normal(size=n)
    old, twin, new = (special.expit(shared + gap * y + rng.normal(size=n)) for gap in (1, 1, 2))
    times = pd.date_range("2024-01-01", periods=n, freq="864s")
    columns = {"old": old, "twin": twin, "new": new, "w": rng.uniform(1, 2, n)}
    return pd.DataFrame({"timestamp": times, "label": y, **columns})


@pytest.fixture
def save(tmp_path):
    def write(frame):
        frame.to_csv(tmp_path / "log.csv", index=False)
        return tmp_path / "log.csv"

    return write


def records(*arguments):
    return run("compare", *arguments, "--format", "json").rows


def test_says_which_model_is_better_or_that_it_cannot_tell(frame, save):
    log = save(frame)
    found = run("compare", log, *BOTH)
    assert found.code == 0
    assert found.out.endswith("new is better than old on roc_auc.\n")
    assert "DeLong; 4,000 events" in found.out
    assert "95% interval -0." in found.out
    assert "add --every" in found.err
    assert "cannot tell whether old or twin" in run("compare", log, "--score", "old,twin").out


def test_matches_proc():
    (row,) = records(data_file("asah.csv"), "--score", "wfns", "--score", "s100b")
    found = row["statistic"], row["p_value"], row["low"], row["high"]
    expected = 2.20898359144091, 0.0271757822291882, 0.0104061769564846, 0.174214419249478
    assert found == pytest.approx(expected, abs=1e-9)


def test_the_test_and_the_direction_follow_the_metric(frame, save):
    rows = records(save(frame), *BOTH, "--metrics", "recall,f1,log_loss,ks")
    assert [row["test"] for row in rows] == [
        "McNemar",
        "paired delta method",
        "paired t",
        "paired bootstrap",
    ]
    assert {row["better"] for row in rows} == {"new"}
    assert rows[1]["value_a"] == pytest.approx(sk.f1_score(frame.label, frame.old >= 0.5))
    assert rows[2]["difference"] > 0


def test_weights_missing_labels_and_a_named_class(frame, save):
    frame["label"] = np.where(frame.label, "fraud", "ok")
    frame.loc[:9, "label"] = None
    found = run(
        "compare", save(frame), *BOTH, "--weight", "w", "--pos-label", "fraud", "--format", "json"
    )
    kept = frame[10:]
    expected = sk.roc_auc_score(kept.label == "fraud", kept.new, sample_weight=kept.w)
    assert (found.rows[0]["value_b"], found.rows[0]["n"]) == (pytest.approx(expected), 3990)
    assert "left out: 10." in found.err


def test_regression_and_classes(save):
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    frame = pd.DataFrame(
        {"label": y, "a": y + rng.normal(size=300), "b": y + rng.normal(2, 1, 300)}
    )
    models = "--prediction", "a", "--prediction", "b"
    (row,) = records(save(frame), *models)
    expected = stats.ttest_rel(abs(frame.a - y), abs(frame.b - y)).statistic
    assert (row["metric"], row["better"], row["statistic"]) == ("mae", "a", pytest.approx(expected))
    (row,) = records(save(frame), *models, "--metrics", "mean_error")
    assert row["better"] is None
    assert row["message"].startswith("a has a lower mean_error than b")

    named = frame.map(lambda value: "low" if value < 0 else "mid" if value < 1 else "high")
    (row,) = records(save(named), *models)
    assert (row["metric"], row["test"]) == ("accuracy", "McNemar")
    assert row["value_a"] == pytest.approx(sk.accuracy_score(named.label, named.a))


def test_several_challengers_share_the_error_rate(frame, save):
    log = save(frame)
    (alone,) = records(log, "--score", "old,twin")
    first, second = records(log, "--score", "old,twin,new")
    assert first["p_value"] == pytest.approx(min(1, 2 * alone["p_value"]))
    assert first["low"] < alone["low"]
    assert (first["better"], second["better"]) == (None, "new")


def test_every_tests_the_mean_of_the_buckets(frame, save, tmp_path):
    log = save(frame)
    days = [day for _, day in frame.groupby(frame.timestamp.dt.date)]
    gaps = [sk.roc_auc_score(d.label, d.old) - sk.roc_auc_score(d.label, d.new) for d in days]
    (row,) = records(log, *BOTH, "--every", "1d")
    assert (row["n"], row["better"]) == (40, "new")
    assert row["difference"] == pytest.approx(np.mean(gaps))
    assert records(log, *BOTH, "--every", "100") == [row]

    store = tmp_path / "log.db"
    assert run("report", log, *BOTH, "--every", "1d", "--store", store).code == 0
    assert records(store) == [row]
    assert records(store, "--metrics", "f1")[0]["metric"] == "f1"
    assert records(store, "--every", "2d")[0]["n"] in (20, 21)


def test_a_lead_that_comes_and_goes_fools_only_the_test_over_events(frame, save):
    edge = 0.6 + 2 * np.sin(np.linspace(0, 2 * math.pi, len(frame)))
    frame["new"] = special.expit(special.logit(frame.old) + edge * frame.label)
    log = save(frame)
    assert records(log, *BOTH)[0]["better"] == "new"
    assert records(log, *BOTH, "--every", "1d")[0]["better"] is None


@pytest.mark.parametrize("flags", [(), ("--every", "1d")])
def test_too_little_data_is_an_answer_not_an_error(frame, save, flags):
    log = save(frame[:30].assign(label=0))
    found = run("compare", log, *BOTH, *flags)
    assert (found.code, "cannot tell" in found.out) == (0, True)
    assert records(log, *BOTH, *flags)[0]["p_value"] is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--score", "old"), "two or more different models"),
        (("--score", "old,old"), "two or more different models"),
        (("--score", "old,newer"), "newer"),
        ((*BOTH, "--metrics", "calibration_error"), "--every"),
        ((*BOTH, "--metrics", "confusion_matrix", "--every", "1d"), "not one number"),
    ],
)
def test_bad_flags(frame, save, flags, message):
    found = run("compare", save(frame), *flags)
    assert (found.code, found.out) == (2, "")
    assert message in found.err


def test_a_bad_row_is_named_or_skipped(frame, save):
    frame["new"] = frame.new.astype(object)
    frame.loc[5, "new"] = "oops"
    log = save(frame)
    found = run("compare", log, *BOTH)
    assert (found.code, "line 7" in found.err) == (2, True)
    assert records(log, *BOTH, "--on-error", "skip")[0]["n"] == 3999
