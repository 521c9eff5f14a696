"""Small cells are worked out many at once. Each must give what it would on its own."""

import numpy as np
import pytest

import streameval as se
from benchmarks import sketch
from streameval.alerts._distances import counts_below
from streameval.monitor import Monitor
from streameval.monitor._alerting import bucket_cells
from streameval.monitor._read import raw_cells
from streameval.monitor._read.history import History
from streameval.monitor._storage import cell_store
from tests.alerts.streams import between, log, watched
from tests.monitor.logs import HOUR, T0

NAMES = ["roc_auc", "average_precision", "roc_auc@0.2", "ks", "f1@0.5", "mcc@0.3"]
SIZES = [1, 2, 3, 4, 7, 8, 31, 32, 33, 64, 200]


@pytest.mark.laws
@pytest.mark.parametrize("max_bins", [2, 40, 4096])
@pytest.mark.parametrize("shape", sketch.SHAPES)
def test_rows_are_those_of_each_cells_own_metrics(shape, max_bins, monkeypatch):
    monkeypatch.setattr(raw_cells, "CELLS_AT_ONCE", 5)
    labels, scores = sketch.synthetic(shape, sum(SIZES))
    labels[::3], scores[::7], scores[1::7] = True, scores[0], -0.0
    hours = np.repeat(np.arange(len(SIZES)), SIZES)
    weights = np.where(hours == 4, 2.5, 1.0)  # this cell, amid the others, is not raw
    monitor = Monitor(NAMES, every="1h", max_bins=max_bins, alerts=False)
    for rows in (hours == 4, hours != 4):
        table = {"label": labels, "score": scores, "timestamp": T0 + HOUR * hours}
        table |= {"weight": weights} if rows.sum() < 10 else {}
        monitor.update_many({name: column[rows] for name, column in table.items()})
    found = iter(monitor.rows())
    for hour in range(len(SIZES)):
        own = se.Metrics(
            [
                se.ROCAUC(max_bins=max_bins),
                se.AveragePrecision(max_bins=max_bins),
                se.ROCAUC(0.2, max_bins=max_bins),
                se.KS(max_bins=max_bins),
                se.F1(0.5),
                se.MCC(0.3),
            ]
        )
        own.update_many(*(column[hours == hour] for column in (labels, scores, weights)))
        for metric, row in zip(own, found, strict=False):
            least, most = metric.bounds()
            bound = max(most - metric.get(), metric.get() - least) if least < most else 0.0
            expected = metric.get(), *metric.interval(), bound
            got = row["value"], row["low"], row["high"], row["error_bound"]
            assert repr(got) == repr(expected), (hour, metric.name)
    assert next(found, None) is None


def test_alerts_are_the_same_from_raw_cells_and_from_histograms(tmp_path, monkeypatch):
    table = log(size=400, gap=between(45, 999, 0.3, 1.8), shift=between(50, 999, 1, 0))
    settings = {"metrics": ["roc_auc", "precision", "ks"], "threshold": 0.5, "by": ["region"]}
    raw = watched(table, **settings).alerts()
    monkeypatch.setattr(cell_store, "_MOST_RAW_KEPT", 0)
    with watched(table, **settings, store=tmp_path / "binned.db") as stored:
        assert stored.alerts() == raw
    assert {"roc_auc", "precision", "score_drift"} <= {alert["metric"] for alert in raw}


def test_reading_ahead_stops_where_buckets_turn_large(monkeypatch):
    table = log(60, lambda bucket: 40 if bucket < 40 else 3_000, gap=between(45, 999, 0, 1.8))
    expected, sizes, read = watched(table).alerts(), [], History.read_each

    def measuring(*arguments):
        buckets = read(*arguments)
        sizes.append(sum(cell.nbytes() for cells in buckets[:-1] for cell in cells.values()))
        return buckets

    monkeypatch.setattr(History, "read_each", measuring)
    monkeypatch.setattr(bucket_cells, "BYTES_AT_ONCE", 50_000)
    assert watched(table).alerts() == expected != []
    assert 10_000 < max(sizes) < 50_000


@pytest.mark.laws
@pytest.mark.parametrize("shape", sketch.SHAPES)
def test_scores_are_counted_exactly_below_the_edges_of_a_coarser_histogram(shape):
    _, scores = sketch.synthetic(shape, 600)
    fine, coarse = se.ROCAUC(max_bins=64), se.ROCAUC(max_bins=16)
    for metric in (fine, coarse):
        metric.update_many(np.zeros(len(scores)), scores)
    bins = coarse._subject.bins()
    edges = bins.thresholds[bins.mixed][::-1]
    assert len(edges) > 2
    expected = [(scores < edge).sum() for edge in edges]
    assert counts_below(fine._subject.bins(), edges).tolist() == expected
    inside = np.nextafter(bins.ceilings[bins.mixed], -np.inf)
    shared = counts_below(bins, inside)
    assert (shared > counts_below(bins, bins.thresholds[bins.mixed])).any()
