import math
import random
from typing import ClassVar

import numpy as np
import pytest
from river import anomaly, base, datasets, dummy, linear_model, naive_bayes, preprocessing

import streameval as se
from streameval.compare import k_fold, paired_t, wilcoxon


class Spy(base.Regressor):
    """Predicts 0, and writes down which events each copy met."""

    copies: ClassVar[list] = []

    def __init__(self):
        self.tested, self.learnt, self.known = [], [], {}
        self.copies.append(self)

    def predict_one(self, x):
        self.tested.append(x["i"])
        self.known[x["i"]] = max(self.learnt, default=-math.inf)
        return 0.0

    def learn_one(self, x, y, w=1.0):
        self.learnt.append(x.pop("i"))
        self.weight = w


def spied(stream=None, metric="mae", **settings):
    model = Spy()
    Spy.copies.clear()
    stream = stream or (({"i": i}, float(i)) for i in range(60))
    return k_fold(stream, {"spy": model}, metric, k=4, **settings), Spy.copies


def test_each_event_is_tested_in_one_fold_and_learnt_in_the_others():
    results, copies = spied()
    assert sorted(i for copy in copies for i in copy.tested) == list(range(60))
    for copy, value in zip(copies, results["spy"], strict=True):
        assert len(copy.tested) == 15
        assert copy.learnt == [i for i in range(60) if i not in copy.tested]
        assert value == pytest.approx(np.mean(copy.tested))


def test_split_folds_share_nothing_and_test_before_they_learn():
    for copy in spied(scheme="split")[1]:
        assert copy.learnt == copy.tested
        assert all(known < i for i, known in copy.known.items())


def test_delayed_labels_are_not_learnt_early():
    results, copies = spied(moment="i", delay=10)
    assert min(i - known for copy in copies for i, known in copy.known.items()) == 10
    assert np.mean(results["spy"]) == pytest.approx(29.5)


def test_a_seed_fixes_the_folds():
    assert spied(seed=1)[0] == spied(seed=1)[0] != spied(seed=2)[0]


def test_bundles_and_windows():
    results, copies = spied(metric=se.Rolling(se.MAE() + se.MSE(), size=1))
    assert results["mae"] == {"spy": [copy.tested[-1] for copy in copies]}
    assert results["mse"] == {"spy": [copy.tested[-1] ** 2 for copy in copies]}


def test_weights_reach_the_model_and_missing_labels_are_passed_over():
    stream = [({"i": i}, None if i == 3 else 1.0, {"w": 2.0}) for i in range(12)]
    results, copies = spied(stream)
    assert results == {"spy": [1.0] * 4}
    assert all(copy.weight == 2.0 and 3 not in copy.learnt for copy in copies)


def test_a_real_model_beats_a_dummy():
    models = {
        "logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
        "prior": dummy.PriorClassifier(),
    }
    results = k_fold(datasets.Phishing().take(600), models, se.ROCAUC(), k=6)
    assert min(results["logistic"]) > 0.85 > 0.65 > max(results["prior"])
    assert wilcoxon(*results.values()).p_value == 2 / 2**6
    assert not models["logistic"][-1].weights


def test_anomaly_detectors():
    rng = random.Random(0)
    labels = [i % 20 == 19 for i in range(600)]
    stream = [({"v": rng.gauss(6 * y, 1)}, y) for y in labels]
    trees = anomaly.HalfSpaceTrees(5, 4, window_size=30, limits={"v": (-4, 10)}, seed=0)
    assert min(k_fold(stream, {"trees": trees}, "roc_auc", k=2)["trees"]) > 0.8


class Mean(base.Regressor):
    def __init__(self, feature):
        self.feature, self.n, self.bias = feature, 0, 0.0

    def predict_one(self, x):
        return x[self.feature] + self.bias

    def learn_one(self, x, y):
        self.n += 1
        self.bias += (y - x[self.feature] - self.bias) / self.n


@pytest.mark.parametrize("scheme", ["cross", "split"])
def test_equally_good_models_are_told_apart_no_more_than_by_chance(scheme):
    rng, rejected = np.random.default_rng(0), 0
    for seed in range(200):
        stream = [({"a": a, "b": b}, a + b) for a, b in rng.normal(size=(100, 2)).tolist()]
        models = {"a": Mean("a"), "b": Mean("b")}
        results = k_fold(stream, models, "mae", k=5, scheme=scheme, seed=seed)
        rejected += paired_t(*results.values()).p_value < 0.05
    assert 3 <= rejected <= 17


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 1}, "number of folds"),
        ({"scheme": "bootstrap"}, "unknown"),
        ({"models": [Spy()]}, "dict"),
        ({"models": {"m": object()}}, "does not give what mae takes"),
        ({"metric": "roc_auc"}, "does not give what roc_auc takes"),
        ({"metric": "f1_by_class"}, "not one number"),
        ({"metric": se.TimeRolling("mae", "1h")}, "no times"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        k_fold([], **{"models": {"m": Spy()}, "metric": "mae"} | change)


def test_weights_are_kept_from_models_that_take_none():
    events, models = list(datasets.Phishing().take(60)), {"bayes": naive_bayes.GaussianNB()}
    weighted = [(x, y, {"w": 2.0}) for x, y in events]
    assert k_fold(weighted, models, "f1", k=np.int64(2)) == k_fold(events, models, "f1", k=2)


def test_a_filter_inside_a_pipeline_is_refused_before_any_event():
    model = preprocessing.MinMaxScaler() | anomaly.QuantileFilter(anomaly.HalfSpaceTrees(), q=0.9)
    with pytest.raises(TypeError, match="does not give what f1 takes"):
        k_fold(datasets.Phishing(), {"filter": model}, "f1")
