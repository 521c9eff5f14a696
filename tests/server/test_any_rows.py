"""Whatever stands beside a good row, the good row is counted and the service goes on."""

import json
import random

import pytest

from tests.server.running import START, serving

VALUES = [
    *(None, True, False, 0, 1, -1, 2, 0.5, -0.0, 1e308, -1e308, 1e-320, 2**63, 10**40),
    *(float("nan"), float("inf"), START, START * 1_000, START + 0.5, 20250101, 45_000),
    *("", " ", "1", "0,5", "1,000", "NA", "cat", "é\0", "x" * 2_000, "01/02/2025", "2025-13-01"),
    *([], [0.5, 0.5], [[1]], {}, {"cat": 0.5, "dog": 0.5}, {"cat": "x"}, {"": 1}),
]
COLUMNS = ["label", "score", "prediction", "id", "timestamp", "label_time", "weight", "os"]
COLUMNS += ["Label", "", "p_cat", "p_", "a", "b"]
MONITORS = {
    'metrics = ["roc_auc", "log_loss"]': {"label": 1, "score": 0.5},
    'metrics = ["mse", "r2"]': {"label": 3.5, "prediction": 2},
    'metrics = ["accuracy"]': {"label": "cat", "prediction": "dog"},
    'metrics = ["roc_auc_macro"]': {"label": "cat", "score": {"cat": 0.5, "dog": 0.5}},
    'metrics = ["roc_auc"]\nmodels = ["a", "b"]': {"label": 0, "a": 0.1, "b": 0.2},
}


@pytest.mark.parametrize("settings", MONITORS)
def test_odd_rows_spoil_nothing(tmp_path, settings):
    chance, good = random.Random(0), MONITORS[settings] | {"os": "good"}
    toml = f'[monitors.fraud]\n{settings}\nevery = "1d"\nby = ["os"]\nlabel_wait = "1y"'
    with serving(toml, tmp_path) as served:
        for _ in range(40):
            odd = [
                good | {"os": "odd"} | {c: chance.choice(VALUES) for c in chance.sample(COLUMNS, 2)}
                for _ in range(chance.choice([1, 2, 8]))
            ]
            reply = served.post("fraud", [good, *odd])
            assert reply.status_code == 200, (reply.text, json.dumps(odd)[:2_000])
            assert 0 not in [each["row"] for each in reply.json()["refused"]], (reply.text, odd)
            assert " --" not in reply.text  # no remedy names a flag of the command line
        assert served.read("rows", window="all", by="os", slice="good")[0]["n"] == 40
        assert served.http.head("/healthz").status_code == 200
        assert served.get("/metrics").status_code == 200
        assert served.get("/healthz").json()["status"] == "ok"


@pytest.mark.parametrize(
    ("odd", "remedy"),
    [
        ({"label": "fraud"}, "the setting pos_label"),
        ({"timestamp": "01/02/2025"}, "Write it like 2025"),
        ({"timestamp": 45_000}, "Write it like 2025"),
        ({"score": "1,000"}, "JSON number"),
    ],
)
def test_a_remedy_is_one_that_the_sender_has(served, odd, remedy):
    (refusal,) = served.post("fraud", {"label": 1, "score": 0.5} | odd).json()["refused"]
    assert remedy in refusal["reason"]
