import numpy as np
import pandas as pd

from streameval import Monitor
from tests.cli.running import run
from tests.support import data_file


def test_electricity_decays_and_creep_does_not_hide_it():
    flags = ("--every", "1d", "--reference", "90d", "--metrics", "roc_auc,f1", "--format", "json")
    alerts = run("check", data_file("electricity.csv.gz"), *flags).rows
    for metric, deadline in (("f1", "1997-07-01"), ("roc_auc", "1997-10-01")):
        opened = min(alert["opened"] for alert in alerts if alert["metric"] == metric)
        assert "1997-01-01" < opened < deadline


def test_shuffled_flights_are_noticed_within_a_week():
    flights = pd.read_csv(data_file("flights.csv.gz"), usecols=["timestamp", "label", "challenger"])
    flights["timestamp"] = pd.to_datetime(flights["timestamp"])

    def news():
        heard = []
        settings = {"every": "1d", "threshold": 0.5, "models": ["challenger"]}
        metrics = ["roc_auc", "average_precision", "f1"]
        Monitor(metrics, on_alert=heard.append, **settings).update_many(flights)
        times = [
            alert["escalated"] or alert["opened"]
            for alert in heard
            if alert["metric"] == "roc_auc" and alert["resolved"] is None
        ]
        return [time for time in times if "2013-09-02" <= time < "2013-09-08T01"]

    assert news() == []
    rng = np.random.default_rng(0)
    hit = (flights["timestamp"] >= "2013-09-01") & (rng.random(len(flights)) < 0.5)
    flights.loc[hit, "challenger"] = rng.permutation(flights.loc[hit, "challenger"])
    assert news() != []
