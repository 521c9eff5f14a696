from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streameval as se
from benchmarks import sketch
from tests.metrics.catalogue import SCORES, SIDES
from tests.support import data_file


@pytest.mark.laws
@settings(max_examples=200)
@given(st.lists(st.tuples(SIDES, SCORES), max_size=30), st.integers(2, 12))
def test_a_curve_points_threshold_matches_its_counts(events, max_bins):
    metric = se.ROCAUC(max_bins=max_bins)
    for event in events:
        metric.update(*event)
    bins, scores = metric._subject.bins(), np.array([score for _, score in events])
    assert len(bins) <= max_bins
    assert bins.mixed.any() == (len(set(scores)) > max_bins)
    sizes = (bins.negative + bins.positive).tolist()
    for low, high, size in zip(bins.thresholds, bins.ceilings, sizes, strict=True):
        assert ((scores >= low) & (scores <= high)).sum() == size


@pytest.mark.laws
@pytest.mark.parametrize("shape", sketch.SHAPES)
def test_large_batches_shards_and_single_events_agree(shape):
    labels, scores = sketch.synthetic(shape, 3000)
    single, whole, merged = (se.ROCAUC(max_bins=50) for _ in range(3))
    for event in zip(labels, scores, strict=True):
        single.update(*event)
    whole.update_many(labels, scores)
    for rows in np.array_split(np.argsort(scores), 40):
        shard = se.ROCAUC(max_bins=50)
        shard.update_many(labels[rows], scores[rows])
        merged.merge(shard)
    assert single.to_bytes() == whole.to_bytes() == merged.to_bytes()


@pytest.mark.parametrize("shape", sketch.SHAPES)
def test_accuracy_on_awkward_scores(shape):
    auc, ap, _ = sketch.errors(*sketch.synthetic(shape, 300_000))
    assert max(auc, ap) < 1e-4


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("flights.csv.gz", "challenger"),
        ("flights_severe.parquet", "score"),
        ("shuttle.csv.gz", "score"),
        ("electricity.csv.gz", "score"),
    ],
)
def test_accuracy_on_real_logs(name, column):
    auc, ap, width = sketch.errors(*sketch.logged(f"{data_file(name)}:{column}"))
    assert auc < 1e-5 and ap < 2e-4 and width <= 1e-3


def test_the_bounds_narrow_as_bins_are_added():
    labels, scores = sketch.synthetic("saturated", 20_000)
    widths = []
    for max_bins in (4, 32, 256, 2048, 20_000):
        panel = se.ROCAUC(max_bins=max_bins) + se.AveragePrecision(max_bins=max_bins)
        panel.update_many(pd.Series(labels), scores)
        widths.append([most - least for least, most in panel.bounds().values()])
    assert (np.diff(widths, axis=0) < 0).all()
    assert widths[-1] == [0, 0]


@pytest.mark.laws
@pytest.mark.parametrize("size", [1, 31, 32, 33, 64, 100])
def test_events_that_wait_for_their_group_are_seen_by_every_verb(size):
    events = [(at % 3 == 0, at * 7 % 41 / 41) for at in range(size)]
    auc, merged = se.ROCAUC(), se.ROCAUC()
    for event in events:
        auc.update(*event)
    merged.merge(auc)
    expected = Counter(events)
    for metric in (merged, se.from_bytes(auc.to_bytes()), auc):
        bins = metric._subject.bins()
        found = Counter()
        for side, counts in enumerate((bins.negative, bins.positive)):
            found.update({(side, s): n for s, n in zip(bins.scores, counts, strict=True)})
        assert found == expected
        metric.update(False, 2.0)
        for event in [(False, 2.0), *events]:
            metric.revert(*event)
        assert metric.to_bytes() == se.ROCAUC().to_bytes()
