"""Every script in examples/ runs, and those that make a claim print figures that bear it out."""

import re
import sys
from functools import cache
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from river import datasets, linear_model, preprocessing
from sklearn import metrics as sk

from tests.programs import run_program
from tests.support import ROOT

EXAMPLES = ROOT / "examples"


@cache
def output(name):
    with TemporaryDirectory() as folder:
        return run_program([sys.executable, EXAMPLES / f"{name}.py"], folder).stdout


def figures(name, start):
    """The decimal numbers after `start`, on the line that begins with it."""
    (line,) = [line for line in output(name).splitlines() if line.strip().startswith(start)]
    found = re.findall(r"[-+]?\d+\.\d+(?:e-\d+)?", line.strip().removeprefix(start))
    return [float(number) for number in found]


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_it_runs(name):
    assert output(name).strip()


def test_accuracy_alone_prefers_doing_nothing():
    idle = figures("accuracy_misleads", "always healthy")
    useful = figures("accuracy_misleads", "screening test")
    assert idle == pytest.approx([0.985, 0, 0.5, 0], abs=0.01)
    assert useful == pytest.approx([0.8, 0.82, 0.81, 0.81], abs=0.02)


def test_auc_and_average_precision_disagree_beyond_doubt():
    name = "auc_against_average_precision"
    assert figures(name, "roc_auc") == pytest.approx([0.856, 0.7], abs=0.02)
    broad, sharp = figures(name, "average_precision")
    assert sharp > 2 * broad
    assert min(figures(name, "DeLong")) > 0 > max(figures(name, "paired delta method"))


def test_the_fraud_threshold_holds_on_new_traffic():
    # The classes are 3 deviations apart and the cut is at 3.09, so the true recall is 0.464.
    _, low, high = figures("fraud_threshold", "recall at FPR 0.001")
    assert low < 0.464 < high
    assert figures("fraud_threshold", "new traffic, fpr") == pytest.approx([0.001], abs=1e-4)
    assert figures("fraud_threshold", "new traffic, recall:") == pytest.approx([0.464], abs=0.03)


def test_k_fold_tells_the_learners_from_the_dummy():
    assert figures("river_k_fold", "logistic:")[0] > 0.9
    assert figures("river_k_fold", "prior:") == pytest.approx([0.5], abs=0.06)
    _, low, _, p_value = figures("river_k_fold", "logistic - prior")
    assert low > 0.3
    assert p_value == pytest.approx(3 * 2 / 2**10, abs=1e-4)


def test_the_moved_script_gives_scikit_learns_values():
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    truths, labels, scores = [], [], []
    for x, y in datasets.Phishing():
        truths.append(y)
        labels.append(model.predict_one(x))
        scores.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    accuracy, auc = sk.accuracy_score(truths, labels), sk.roc_auc_score(truths, scores)
    recent = sk.f1_score(truths[-250:], labels[-250:])

    name = "move_from_river"
    assert figures(name, "after, all") == pytest.approx([accuracy, auc], abs=1e-6)
    rivers_accuracy, rivers_auc = figures(name, "before, all")
    assert rivers_accuracy == pytest.approx(accuracy, abs=1e-6)
    assert abs(rivers_auc - auc) > 1e-3
    for script in ("before", "after"):
        assert figures(name, f"{script}, last 250") == pytest.approx([recent], abs=1e-6)


def test_the_weekly_report_gives_scikit_learns_values_and_finds_the_break(tmp_path):
    example = EXAMPLES / "weekly_report"
    run_program([sys.executable, example / "make_log.py", "predictions"], tmp_path)
    verdict = run_program(["sh", example / "report.sh", "predictions"], tmp_path).stderr
    assert re.match(r"Degraded since 2025-04-07\b.*country=FR", verdict)
    assert "Degraded since 2025-04-07" in (tmp_path / "weekly.html").read_text(encoding="utf-8")

    log = pd.read_parquet(tmp_path / "predictions")
    wall_clock = log["scored_at"].dt.tz_convert("Europe/Berlin").dt.tz_localize(None)
    log["monday"] = wall_clock.dt.to_period("W-SUN").dt.start_time.dt.tz_localize("Europe/Berlin")
    expected = {}
    for (monday, country), events in pd.concat([log.assign(country=""), log]).groupby(
        ["monday", "country"]
    ):
        known = events.dropna()
        truths, scores = known["is_fraud"].astype(bool), known["probability"]
        for metric, value in {
            "roc_auc": sk.roc_auc_score(truths, scores),
            "precision": sk.precision_score(truths, scores >= 0.5),
            "recall": sk.recall_score(truths, scores >= 0.5),
        }.items():
            expected[monday.isoformat(), country, metric] = value, len(known), len(events)

    rows = pd.read_csv(tmp_path / "weekly.csv", keep_default_na=False)
    assert len(rows) == len(expected) == 12 * 4 * 3
    for row in rows.itertuples():
        value, labelled, events = expected.pop((row.start, row.slice, row.metric))
        assert (row.n, row.n + row.n_unlabelled) == (labelled, events)
        assert row.value == pytest.approx(value, abs=row.error_bound + 1e-12)
