"""Scores by class over HTTP, for one model and for several."""

import numpy as np
import pytest
from sklearn import metrics as sk

from streameval import Client
from tests.server.running import serving

ORACLES = {
    "accuracy": lambda truth, p: sk.accuracy_score(truth, p.argmax(axis=1)),
    "f1": lambda truth, p: sk.f1_score(truth, p.argmax(axis=1)),
    "log_loss": sk.log_loss,
    "roc_auc_macro": lambda truth, p: sk.roc_auc_score(truth, p, multi_class="ovr"),
}
WORDS = ["cat", "dog", "fox"]
MANY = ["accuracy", "log_loss", "roc_auc_macro"]


def monitor(metrics, models=("a", "b"), more=""):
    return f"[monitors.fraud]\nmetrics = {metrics}\nmodels = {list(models)}\n{more}"


@pytest.mark.parametrize(
    ("metrics", "classes", "models", "as_list"),
    [
        (MANY, WORDS, "ab", False),
        (MANY, [0, 1, 2], "ab", False),
        (MANY, [7, 8, 9], "ab", True),
        (["log_loss"], WORDS, "ab", False),
        (["accuracy"], WORDS, "ab", False),
        (["f1"], [False, True], "ab", False),
        (["f1"], [False, True], "a", False),
    ],
)
def test_each_model_gets_scikit_learns_values(tmp_path, metrics, classes, models, as_list):
    chance = np.random.default_rng(0)
    truth = chance.integers(len(classes), size=90)
    scores = {model: chance.dirichlet(np.ones(len(classes)), 90) for model in models}
    more = 'label_wait = "1d"\n' + f"labels = {classes}" * as_list
    with serving(monitor(metrics, models, more), tmp_path) as served:
        with Client(served.url, "fraud", batch_size=45) as client:
            for row in range(90):
                given = {
                    model: p[row] if as_list else dict(zip(classes, p[row], strict=True))
                    for model, p in scores.items()
                }
                client.predict(row, models=given)
            for row in range(90):
                client.label(row, classes[truth[row]])
        found = {(row["model"], row["metric"]): row["value"] for row in served.read("rows")}
    assert found == pytest.approx(
        {(m, name): ORACLES[name](truth, p) for m, p in scores.items() for name in metrics}
    )


@pytest.mark.parametrize("odd", [0.8, {"cat": "high"}, {"cat": 10**400}, {"": 1}, [0.5, 0.5], {}])
def test_one_models_unusable_scores_refuse_the_row(tmp_path, odd):
    good = {"label": "cat", "a": {"cat": 0.8, "dog": 0.2}, "b": {"cat": 0.4, "dog": 0.6}}
    with serving(monitor(["roc_auc_macro"]), tmp_path) as served:
        for rows in ([good | {"b": odd}, good], [good | {"b": odd}]):
            reply = served.post("fraud", rows).json()
            assert [(each["row"], each["column"]) for each in reply["refused"]] == [(0, "b")]
        assert [row["n"] for row in served.read("rows")] == [1, 1]


def test_a_model_may_send_a_class_in_one_row_and_scores_in_the_next(tmp_path):
    rows = [{"label": "cat", "a": a, "b": "dog"} for a in ("cat", {"cat": 0.4, "dog": 0.6})]
    with serving(monitor(["accuracy"]), tmp_path) as served:
        served.post("fraud", rows)
        assert [(row["value"], row["n"]) for row in served.read("rows")] == [(0.5, 2), (0, 2)]


def test_rows_of_one_batch_may_name_the_output_differently(tmp_path):
    rows = [{"id": 1, "label": 1, "score": 2}, {"id": 2, "label": 1, "prediction": 4}]
    with serving('[monitors.fraud]\nmetrics = ["mae"]\nlabel_wait = "1d"', tmp_path) as served:
        assert served.post("fraud", rows).json()["ignored_columns"] == []
        assert [(row["value"], row["n"]) for row in served.read("rows")] == [(2, 2)]


@pytest.mark.parametrize(
    ("settings", "own"), [("", "prediction"), ('models = ["champion"]', "champion")]
)
def test_no_other_key_stands_in_for_a_null_output(tmp_path, settings, own):
    rows = [{"label": 10, own: 11, "score": 0.9}, {"label": 10, own: None, "score": 0.9}]
    with serving(f'[monitors.fraud]\nmetrics = ["mae"]\n{settings}', tmp_path) as served:
        assert [each["row"] for each in served.post("fraud", rows).json()["refused"]] == [1]
        assert [(row["value"], row["n"]) for row in served.read("rows")] == [(1, 1)]


def test_scores_that_leave_out_the_positive_class_are_refused_unless_certain(tmp_path):
    given = [{"ham": 1}, {"spam": 0.5}, {"1": 0.9, "0": 0.1}, {"value": 0.9}, {"ham": 0.3}]
    rows = [{"label": "spam", "score": scores} for scores in given]
    with serving('[monitors.fraud]\nmetrics = ["brier"]\npos_label = "spam"', tmp_path) as served:
        assert [each["row"] for each in served.post("fraud", rows).json()["refused"]] == [2, 3, 4]
        assert [(row["value"], row["n"]) for row in served.read("rows")] == [(0.625, 2)]


def test_a_binary_monitor_reads_the_column_of_the_positive_class(tmp_path):
    rows = [{"label": 1, "p_0": 0.1, "p_1": 0.9}, {"label": 0, "p_1": 0.95, "score": 0.2}]
    with serving('[monitors.fraud]\nmetrics = ["roc_auc"]', tmp_path) as served:
        served.post("fraud", rows)
        assert [(row["value"], row["n"]) for row in served.read("rows")] == [(1, 2)]


@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
@pytest.mark.parametrize("models", ["a", "ab"])
@pytest.mark.parametrize("is_late", [False, True])
def test_a_class_spelt_like_a_missing_value_is_a_class(tmp_path, metric, models, is_late):
    scores = {model: {"EU": 0.25, "NA": 0.75} for model in models}
    labels = [{"id": 1, "label": "NA"}, {"id": 2, "label": "EU"}]
    with serving(monitor([metric], models, 'label_wait = "1d"'), tmp_path) as served:
        if is_late:
            served.post("fraud", [{"id": 1, **scores}, {"id": 2, **scores}])
        served.post("fraud", labels if is_late else [row | scores for row in labels])
        value = pytest.approx(ORACLES[metric]([1, 0], np.array([[0.25, 0.75]] * 2)))
        assert [(row["value"], row["n"]) for row in served.read("rows")] == [(value, 2)] * len(
            models
        )


def test_a_stray_row_of_class_scores_leaves_a_binary_monitor_binary(tmp_path):
    plain = {"label": 1, "score": 0.5}
    with serving('[monitors.fraud]\nmetrics = ["brier"]', tmp_path) as served:
        served.post("fraud", plain)
        served.post("fraud", [plain, {"label": 1, "score": {"false": 0.5, "true": 0.5}}])
        served.post("fraud", {"label": "cat", "score": {"cat": 1}})
        served.post("fraud", plain)
        assert [(row["value"], row["n"]) for row in served.read("rows")] == [(0.25, 4)]


@pytest.mark.parametrize("models", ["a", "ab"])
def test_a_small_body_cannot_ask_for_a_huge_table(tmp_path, models):
    sparse = [{"label": "c0", "a": {f"c{n}": 1}} for n in range(3_000)]
    wide = {"label": "c0", "a": {f"c{n}": 0 for n in range(10_001)}}
    with serving(monitor(["roc_auc_macro"], models), tmp_path) as served:
        reply = served.post("fraud", sparse)
        assert (reply.status_code, "smaller batches" in reply.text) == (413, True)
        assert "10,001 classes" in served.post("fraud", wide).json()["refused"][0]["reason"]
        assert served.counts()["predictions"] == 0
