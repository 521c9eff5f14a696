import copy
import datetime as dt
import math
import pickle
import random
from itertools import product

import numpy as np
import pytest
from river import (
    anomaly,
    bandit,
    base,
    datasets,
    dummy,
    evaluate,
    forest,
    linear_model,
    metrics,
    model_selection,
    naive_bayes,
    optim,
    preprocessing,
    tree,
)
from sklearn import metrics as sk

import streameval as se
from streameval.integrations.river import adapt

PHISHING = list(datasets.Phishing().take(400))
APPROVAL = list(datasets.TrumpApproval().take(300))


def logistic(rate=0.05):
    return preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(rate))


def linear(rate=0.01):
    model = linear_model.LinearRegression(optim.SGD(rate), intercept_lr=rate * 10)
    return preprocessing.StandardScaler() | model


def detector():
    return preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(5, 4, window_size=50, seed=0)


def outliers():
    rng = random.Random(0)
    labels = [rng.random() < 0.05 for _ in range(400)]
    return [({"u": rng.gauss(5 * y, 1), "v": rng.gauss(5 * y, 1)}, y) for y in labels]


def by_hand(stream, model, predict, delay=None):
    """Truths and predictions of test-then-train, each label coming `delay` events late."""
    pairs, delay = [], delay or 1
    for at, (x, y) in enumerate(stream):
        if at >= delay:
            model.learn_one(*stream[at - delay][: 2 if model._supervised else 1])
        if (y_pred := predict(model, x)) not in (None, {}):
            pairs.append((y, y_pred))
    return map(list, zip(*pairs, strict=True))


def positive(model, x):
    return model.predict_proba_one(x)[True]


def label(model, x):
    return model.predict_one(x)


CASES = {
    "ranking": (PHISHING, logistic, se.ROCAUC, positive, sk.roc_auc_score),
    "probability": (PHISHING, logistic, se.LogLoss, positive, sk.log_loss),
    "labels": (PHISHING, naive_bayes.GaussianNB, se.F1, label, sk.f1_score),
    "threshold": (
        PHISHING,
        logistic,
        lambda: se.Recall(0.8),
        lambda model, x: positive(model, x) >= 0.8,
        sk.recall_score,
    ),
    "regressor": (APPROVAL, linear, se.R2, label, sk.r2_score),
    "detector": (
        outliers(),
        detector,
        se.AveragePrecision,
        lambda model, x: model.score_one(x),
        sk.average_precision_score,
    ),
    "filter": (
        outliers(),
        lambda: anomaly.QuantileFilter(detector(), q=0.9),
        se.Precision,
        lambda model, x: model.classify(model.score_one(x)),
        sk.precision_score,
    ),
    "window": (
        PHISHING,
        logistic,
        lambda: se.Rolling(se.ROCAUC(), size=100),
        positive,
        lambda y, p: sk.roc_auc_score(y[-100:], p[-100:]),
    ),
    "bundle": (
        PHISHING,
        logistic,
        lambda: se.Accuracy(0.5) + se.Brier(),
        positive,
        lambda y, p: {
            "accuracy": sk.accuracy_score(y, np.array(p) >= 0.5),
            "brier": sk.brier_score_loss(y, p),
        },
    ),
}


@pytest.mark.parametrize("delay", [None, 25])
@pytest.mark.parametrize("case", CASES)
def test_progressive_validation_gives_scikit_learns_value(case, delay):
    stream, model, metric, predict, oracle = CASES[case]
    own = metric()
    result = evaluate.progressive_val_score(stream, model(), adapt(own), delay=delay)
    expected = oracle(*by_hand(stream, model(), predict, delay))
    assert result.get() == own.get() == pytest.approx(expected, rel=1e-9)
    assert result.metric is own


def test_many_classes_found_as_they_arrive():
    stream = list(datasets.ImageSegments().take(200))
    bundle = se.ROCAUC(average="macro") + se.F1("top", average="macro") + se.LogLoss()
    found = evaluate.progressive_val_score(stream, tree.HoeffdingTreeClassifier(), adapt(bundle))
    y, scores = by_hand(stream, tree.HoeffdingTreeClassifier(), lambda m, x: m.predict_proba_one(x))
    areas = [sk.roc_auc_score(np.array(y) == c, [p.get(c, 0) for p in scores]) for c in set(y)]
    assert found.get()["roc_auc_macro"] == pytest.approx(np.mean(areas))
    top = [max(sorted(p), key=p.get) for p in scores]
    assert found.get()["f1_macro"] == pytest.approx(sk.f1_score(y, top, average="macro"))


def test_a_named_positive_class():
    stream = [(x, "bad" if y else "good") for x, y in PHISHING]
    named, plain = adapt(se.ROCAUC(pos_label="bad")), adapt("roc_auc")
    evaluate.progressive_val_score(stream, naive_bayes.GaussianNB(), named)
    evaluate.progressive_val_score(PHISHING, naive_bayes.GaussianNB(), plain)
    assert named.get() == pytest.approx(plain.get())
    assert named.get() > 0.8


def test_a_time_window_reads_the_clock():
    now = [dt.datetime(2024, 1, 1)]

    def stream():
        for event in APPROVAL:
            now[0] += dt.timedelta(hours=1)
            yield event

    metric = adapt(se.TimeRolling(se.MAE(), period="1d"), clock=lambda: now[0])
    evaluate.progressive_val_score(stream(), linear(), metric)
    y, predicted = by_hand(APPROVAL, linear(), label)
    assert metric.get() == pytest.approx(sk.mean_absolute_error(y[-24:], predicted[-24:]))


def test_steps_and_printing_use_the_metrics_name(capsys):
    mixed = adapt(se.ROCAUC()) + adapt(se.Accuracy()) + metrics.F1()
    *_, last = evaluate.iter_progressive_val_score(PHISHING, logistic(), mixed, step=200)
    y, scores = by_hand(PHISHING, logistic(), positive)
    assert last["ROCAUC"].get() == pytest.approx(sk.roc_auc_score(y, scores))
    assert last["Accuracy"].get() == pytest.approx(sk.accuracy_score(y, np.array(scores) > 0.5))
    evaluate.progressive_val_score(PHISHING, logistic(), adapt("roc_auc"), print_every=400)
    assert capsys.readouterr().out.startswith("[400] roc_auc: 0.9")


def halving(models, metric):
    if isinstance(models[0], base.Classifier):
        return model_selection.SuccessiveHalvingClassifier(models, metric, budget=600)
    return model_selection.SuccessiveHalvingRegressor(models, metric, budget=600)


def by_bandit(models, metric):
    """river's bandits seek the greatest value of any metric, so they get no loss here."""
    policy = bandit.EpsilonGreedy(epsilon=0.1, burn_in=60, seed=0)
    if isinstance(models[0], base.Classifier):
        return model_selection.BanditClassifier(models, metric, policy)
    return model_selection.BanditRegressor(models, metric, policy)


@pytest.mark.parametrize(
    ("select", "metric"),
    [
        *product(
            [halving, by_bandit, model_selection.HoeffdingRaceClassifier],
            [se.ROCAUC(), se.Precision(), se.Rolling(se.MCC(), size=200)],
        ),
        *product([halving, model_selection.HoeffdingRaceClassifier], [se.LogLoss()]),
    ],
)
def test_selection_finds_the_classifier_that_learns(select, metric):
    models = [logistic(0), dummy.PriorClassifier(), logistic(0.1)]
    selector = select(models, adapt(metric))
    evaluate.progressive_val_score(PHISHING, selector, adapt("accuracy"))
    assert selector.best_model is models[2]
    assert metric.n == 0


@pytest.mark.parametrize(
    ("select", "metric"),
    [
        *product(
            [halving, model_selection.GreedyRegressor, model_selection.HoeffdingRaceRegressor],
            ["mae", "r2"],
        ),
        (by_bandit, "r2"),
    ],
)
def test_selection_finds_the_regressor_that_learns(select, metric):
    models = [linear(0), linear(0.02), linear(1e-5)]
    selector = select(models, adapt(metric))
    for x, y in APPROVAL:
        selector.learn_one(x, y)
    assert selector.best_model is models[1]


def test_a_forest_can_weigh_its_trees():
    model = forest.ARFRegressor(
        3,
        metric=adapt("mse", undefined=0.0),
        disable_weighted_vote=False,
        aggregation_method="mean",
        seed=0,
    ).clone()
    assert math.isfinite(evaluate.progressive_val_score(APPROVAL, model, adapt("mae")).get())


@pytest.mark.parametrize("name", ["precision", "fpr"])
def test_undefined_is_nan_and_ranks_last(name):
    empty, poor = adapt(name), adapt(name)
    poor.update(0, 1)
    assert math.isnan(empty.get())
    assert poor.is_better_than(empty)
    assert not empty.is_better_than(poor)
    for order in ([empty, poor], [poor, empty]):
        assert sorted(order, key=lambda m: m.get(), reverse=poor.bigger_is_better)[0] is poor


@pytest.mark.parametrize("metric", [se.MAE(), se.Fading(se.MAE(), half_life=5)], ids=str)
def test_clones_are_empty_and_copies_are_not(metric):
    adapted = adapt(metric)
    adapted.update(1, 3)
    assert math.isnan(adapted.clone().get())
    for twin in (copy.deepcopy(adapted), pickle.loads(pickle.dumps(adapted))):
        assert twin.get() == 2
        twin.update(0, 9)
    assert adapted.get() == 2


def test_a_clone_takes_new_parameters():
    assert adapt("mae").clone({"undefined": 7.0}).get() == 7


def test_revert_and_weights():
    adapted = adapt("mae")
    adapted.update(0, 1, w=3)
    adapted.update(0, 5)
    assert adapted.get() == 2
    adapted.revert(0, 1, w=3)
    assert adapted.get() == 5


@pytest.mark.parametrize(
    ("metric", "model"),
    [("mae", logistic), ("roc_auc", linear), ("f1", detector), ("log_loss", detector)],
)
def test_a_metric_that_does_not_fit_the_model_is_refused(metric, model):
    with pytest.raises(ValueError, match="not compatible"):
        evaluate.progressive_val_score([], model(), adapt(metric))


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"river's .* is not a metric of streameval's"):
        adapt(metrics.F1())
    with pytest.raises(ValueError, match=r"threshold=0\.5"):
        adapt(se.F1() + se.ROCAUC())
    with pytest.raises(ValueError, match="time window"):
        adapt("mae", clock=lambda: 0)
    for metric in (se.MAE() + se.MSE(), se.MeanError(), se.F1(average=None)):
        with pytest.raises(ValueError, match="cannot be ranked"):
            adapt(metric).is_better_than(adapt(metric))
