"""Every script in examples/ runs, and those that make a claim print figures that bear it out."""

import re
import subprocess
import sys
from functools import cache
from tempfile import TemporaryDirectory

import pytest
from river import datasets, linear_model, preprocessing
from sklearn import metrics as sk

from tests.support import ROOT

EXAMPLES = ROOT / "examples"


@cache
def output(name):
    with TemporaryDirectory() as folder:
        command = [sys.executable, EXAMPLES / f"{name}.py"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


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
    truths, scores = [], []
    for x, y in datasets.Phishing():
        truths.append(y)
        scores.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    whole = sk.roc_auc_score(truths, scores)
    assert figures("move_from_river", "streameval")[0] == pytest.approx(whole, abs=1e-6)
    truths, scores = truths[-250:], scores[-250:]
    recent = [sk.roc_auc_score(truths, scores), sk.f1_score(truths, [s >= 0.5 for s in scores])]
    assert figures("move_from_river", "last 250") == pytest.approx(recent, abs=1e-6)
