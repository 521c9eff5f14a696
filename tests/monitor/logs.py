"""A seeded log, and scikit-learn's answer for it."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

T0 = 1_699_920_000  # 2023-11-14T00:00:00Z
HOUR = 3_600
DAY = 86_400
METRICS = ["roc_auc", "average_precision", "f1", "brier"]
SETTINGS = {"every": "1h", "by": ["country"], "threshold": 0.5}


def make_log(size=3_000, hours=6, seed=0):
    rng = np.random.default_rng(seed)
    label = (rng.random(size) < 0.3).astype(int)
    return pd.DataFrame(
        {
            "id": [f"e{number}" for number in range(size)],
            "timestamp": T0 + np.sort(rng.integers(0, hours * HOUR, size)),
            "country": rng.choice(["DE", "FR", "NA"], size),
            "label": label,
            "score": np.round(1 / (1 + np.exp(1 - rng.normal(1.5 * label))), 6),
        }
    )


def reference(metric, frame):
    known = frame["label"].notna().to_numpy()
    y, score, weight = (
        frame[name].to_numpy(float)[known] if name in frame else None
        for name in ("label", "score", "weight")
    )
    if not len(y) or (metric != "brier" and y.min() == y.max()):
        return None
    if metric == "f1":
        return sk.f1_score(y, score >= 0.5, sample_weight=weight)
    formula = {
        "roc_auc": sk.roc_auc_score,
        "average_precision": sk.average_precision_score,
        "brier": sk.brier_score_loss,
    }[metric]
    return formula(y, score, sample_weight=weight)


def seconds(text):
    return pd.Timestamp(text).timestamp()


def events_of(row, log):
    if row["start"] is not None:
        log = log[log["timestamp"].between(seconds(row["start"]), seconds(row["end"]), "left")]
    return log if row["by"] is None else log[log[row["by"]] == row["slice"]]


def check_rows(rows, log):
    assert rows
    cells = {}
    for row in rows:
        cell = row["start"], row["end"], row["by"], row["slice"]
        if cell not in cells:
            cells[cell] = events_of(row, log)
        events = cells[cell]
        assert row["n"] == events["label"].count(), row
        assert row["n_positive"] == events["label"].sum(), row
        assert row["n_unlabelled"] == events["label"].isna().sum(), row
        expected = reference(row["metric"], events)
        if expected is not None:
            assert row["value"] == pytest.approx(expected, abs=1e-12), row


def comparable(rows):
    """NaN never equals itself."""
    return [
        {key: None if isinstance(v, float) and math.isnan(v) else v for key, v in row.items()}
        for row in rows
    ]


def without_status(rows):
    return [{**row, "status": None} for row in comparable(rows)]


def update_each(monitor, log):
    for event in log.itertuples():
        monitor.update(event.label, event.score, t=event.timestamp, by={"country": event.country})


def predictions(log):
    return log.drop(columns="label")


def labels(log, delay=60):
    known = log.dropna(subset="label")
    return known[["id", "label"]].assign(label_time=known["timestamp"] + delay)


def chunks(log, size):
    return [log.iloc[at : at + size] for at in range(0, len(log), size)]


def nonzero(counts):
    return {name: count for name, count in counts.items() if count}
