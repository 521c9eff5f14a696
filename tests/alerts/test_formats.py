"""A store whose alerts are in the middle of everything must open in every later release."""

import gzip
from pathlib import Path

import pytest

from streameval import Monitor
from streameval.monitor._watch.watch import FORMAT_VERSION
from tests.alerts.streams import between, bucket_of, hour, log, rows, watched

STORES = Path(__file__).parent / "stores"
TABLE = log(70, 60, gap=between(36, 50, -1, 1.8))


def write_fixture(path):
    """What each file under stores/ holds, before compression."""
    early = rows(TABLE, bucket_of(TABLE) < 42)
    settings = {"threshold": 0.5, "by": ["region"], "limits": ["roc_auc < 0.6"], "store": path}
    watched(early, ["roc_auc", "psi"], **settings).close()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_opens_and_goes_on(version, tmp_path):
    path, heard = tmp_path / "monitor.db", []
    path.write_bytes(gzip.decompress((STORES / f"format-{version}.db.gz").read_bytes()))
    with Monitor.open(path, on_alert=heard.append) as monitor:
        found = [(alert["rule"], alert["since"], alert["resolved"]) for alert in monitor.alerts()]
        assert found == [("change", hour(36), None), ("limit", hour(36), None)]
        assert monitor.rows(metric="psi", by="")[-1]["value"] > 0
        monitor.update_many(rows(TABLE, bucket_of(TABLE) >= 42))
        assert sorted(alert["id"] for alert in heard if alert["resolved"]) == [1, 2]
        assert monitor.verdict()["state"] == "healthy"
