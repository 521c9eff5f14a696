"""Events for buckets that were judged already. The oracle is a fresh monitor, fed in order."""

import pickle
import shutil
import time
import warnings

import numpy as np
import pytest

from streameval import Monitor
from streameval.monitor._read.history import History
from streameval.monitor._shards import ShardPlan
from tests.alerts.streams import HOUR, START, between, bucket_of, log, on, rows, watched

BROKEN = log(100, gap=between(80, 100, 0, 1.8))
MENDED = log(100, 120, gap=between(50, 70, 0, 1.8), seed=3)
QUIET = 60  # seconds, which is longer than any of these monitors waits for more late events


@pytest.fixture
def wait(monkeypatch):
    """Stops `time.time`, and gives a function that moves it on by some seconds."""
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return lambda seconds: now.append(now.pop() + seconds)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "monitor.db"


def hours(table, first, last):
    return rows(table, (bucket_of(table) >= first) & (bucket_of(table) < last))


def thirds(table):
    return [hours(table, 0, 33), hours(table, 33, 66), hours(table, 66, 100)]


def one_event(bucket):
    return rows(log(1, first=bucket), slice(1))


def in_order(*tables, **settings):
    whole = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return watched(rows(whole, np.argsort(whole["timestamp"])), **settings)


def judged(monitor):
    """The verdict, and the alerts but for their ids."""
    alerts = [alert | {"id": None} for alert in monitor.alerts()]
    return monitor.verdict(), sorted(alerts, key=lambda a: (a["opened"], a["message"]))


def notices(heard):
    return [(alert["metric"], bool(alert["resolved"])) for alert in heard]


def one_by_one(monitor, table):
    for label, score, t in zip(table["label"], table["score"], table["timestamp"], strict=True):
        monitor.update(label, score, t=t)


def in_a_feed(monitor, table):
    with monitor.feed(advance=False):
        monitor.update_many(rows(table, np.random.default_rng(0).permutation(len(table["label"]))))


@pytest.mark.parametrize("present", [100, 3_000], ids=["just before", "months before"])
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("feed", [Monitor.update_many, one_by_one, in_a_feed])
def test_a_backfill_after_one_event_of_now_is_judged(feed, stored, present, path, wait):
    heard, expected = [], []
    oracle = in_order(BROKEN, one_event(present), on_alert=expected.append)
    with watched(one_event(present), store=path if stored else None, on_alert=heard.append) as m:
        for batch in thirds(BROKEN):
            feed(m, batch)
            m.flush()
            m.verdict()
            wait(3)
        assert m.verdict()["message"].startswith("Degraded since 2020-01-09 08:00 UTC: roc_auc.")
        assert judged(m) == judged(oracle)
        assert heard == []
        wait(QUIET)
        m.flush()
        assert heard == expected != []
        assert m.alerts() == oracle.alerts()
    assert heard == expected


@pytest.mark.parametrize("settings", [{}, {"label_wait": "30d"}, {"retain": "30d"}])
def test_so_it_is_with_no_listener_or_with_a_long_wait_or_retention(settings):
    monitor = watched(one_event(100), **settings)
    for batch in reversed(thirds(BROKEN)):
        monitor.update_many(batch)
        monitor.verdict()
    oracle = in_order(BROKEN, one_event(100), **settings)
    assert judged(monitor) == judged(oracle)
    monitor.finish()
    oracle.finish()
    assert judged(monitor) == judged(oracle)
    assert monitor.verdict()["state"] == "degraded"


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_batches_restarts_and_pauses_ends_alike(seed, path, wait):
    rng, heard = np.random.default_rng(seed), []
    settings = {"metrics": ["roc_auc", "psi"], "by": ["region"], "limits": ["roc_auc < 0.7"]}
    # Each event is delayed by a few hours or, now and then, by days.
    delay = rng.exponential(np.where(rng.random(12_000) < 0.1 * (seed % 3), 50, 0.3 + seed % 2))
    batches = np.array_split(np.argsort(bucket_of(MENDED) + delay), 25)
    monitor = Monitor(every="1h", store=path, on_alert=heard.append, **settings)
    for batch in batches:
        monitor.update_many(rows(MENDED, batch))
        if (choice := rng.integers(5)) == 0:
            monitor.close()
            monitor = Monitor.open(path, on_alert=heard.append)
        elif choice == 1:
            wait(QUIET)
        elif choice == 2:
            monitor.verdict()
    oracle = in_order(MENDED, **settings)
    with monitor:
        assert judged(monitor) == judged(oracle)
        psi = [[row["value"] for row in m.rows(metric="psi")] for m in (monitor, oracle)]
        assert psi[0] == pytest.approx(psi[1])
    with Monitor.open(path, read_only=True) as reader:
        assert judged(reader) == judged(oracle)
        is_over = {alert["id"]: bool(alert["resolved"]) for alert in heard}
        for alert in reader.alerts():
            assert is_over.pop(alert["id"]) == bool(alert["resolved"])
        assert all(is_over.values())
        assert on(reader, "roc_auc")


def test_a_gap_that_is_filled_takes_back_its_outage_and_shows_what_it_hid():
    heard, gap = [], (bucket_of(MENDED) >= 45) & (bucket_of(MENDED) < 75)
    monitor = watched(rows(MENDED, ~gap), on_alert=heard.append)
    assert notices(heard) == [("volume", False), ("volume", True)]
    with monitor.feed():
        monitor.update_many(rows(MENDED, gap))
    assert notices(heard[2:]) == [("roc_auc", False), ("roc_auc", True)]
    assert judged(monitor) == judged(watched(MENDED))


def test_a_reader_a_copy_and_a_writer_after_a_crash_all_see_the_backfill(path, tmp_path, wait):
    oracle, heard = in_order(BROKEN, one_event(100)), []
    with (
        watched(one_event(100), store=path) as writer,
        Monitor.open(path, read_only=True) as reader,
    ):
        for batch in thirds(BROKEN):
            writer.update_many(batch)
            writer.flush()
            reader.verdict()
        assert judged(reader) == judged(oracle)
        (crashed := tmp_path / "crashed").mkdir()
        for file in (path, path.with_name("monitor.db-wal")):
            shutil.copy(file, crashed)
    wait(QUIET)
    with Monitor.open(crashed / path.name, on_alert=heard.append):
        assert notices(heard) == [("roc_auc", False)]
    monitor = watched(one_event(100))
    for batch in thirds(BROKEN):
        monitor.verdict()
        monitor.update_many(batch)
    assert judged(pickle.loads(pickle.dumps(monitor))) == judged(oracle)


def test_a_backfill_that_is_rolled_back_leaves_no_trace(path):
    with watched(hours(BROKEN, 0, 79), store=path) as monitor:
        before = judged(monitor)
        with pytest.raises(KeyError), monitor.transaction():
            monitor.update_many(log(20, 3_000, gap=0, first=58))
            assert monitor.verdict()["state"] == "degraded"
            raise KeyError
        assert judged(monitor) == before


def test_cells_that_spark_writes_are_judged(path):
    plan = ShardPlan(["roc_auc"], every="1h")
    for table in (one_event(100), *thirds(BROKEN)):
        shard = plan.split([table])
        plan.write(path, shard.partials, shard.counts, shard.latest)
    with Monitor.open(path, read_only=True) as reader:
        assert judged(reader) == judged(in_order(BROKEN, one_event(100)))


@pytest.mark.parametrize("late_hours", [(0, 30), (80, 81)], ids=["all anew", "from a checkpoint"])
def test_an_accepted_alert_stays_accepted(late_hours):
    heard, (first, last) = [], late_hours
    monitor = watched(hours(BROKEN, 0, 82), on_alert=heard.append)
    (accepted,) = monitor.accept()
    monitor.update_many(hours(BROKEN, 82, 90))
    late = log(
        last - first, 6_000 if first else 900, first=first, seed=5
    )  # at hour 80 it puts off the opening
    with monitor.feed():
        monitor.update_many(late)
    oracle = in_order(hours(BROKEN, 0, 82), late)
    oracle.advance(START + 81 * HOUR)
    owed = not oracle.accept("roc_auc")
    oracle.advance(START + 82 * HOUR)
    assert owed == bool(first) == bool(oracle.accept("roc_auc") if owed else None)
    oracle.update_many(hours(BROKEN, 82, 90))
    assert judged(monitor) == judged(oracle)
    alert = on(monitor, "roc_auc")[0]
    assert (alert["id"], alert["accepted"]) == (accepted["id"], True)
    assert [a["accepted"] for a in heard if a["id"] == alert["id"]] == [False, True]


@pytest.fixture
def buckets_read(monkeypatch):
    starts, read = [], History.read_each

    def counting(self, some, enough_bytes):
        starts.extend(some)
        return read(self, some, enough_bytes)

    monkeypatch.setattr(History, "read_each", counting)
    return starts


def test_stragglers_are_judged_without_a_replay_of_all_history(path, wait, buckets_read):
    table = log(520, 100, gap=between(505, 999, 0, 1.8))
    late = (bucket_of(table) >= 498) & (bucket_of(table) < 519) & (np.arange(52_000) % 20 == 0)
    heard = []
    with watched(hours(rows(table, ~late), 0, 500), store=path, on_alert=heard.append) as monitor:
        buckets_read.clear()
        for bucket in range(500, 521):
            monitor.update_many(hours(rows(table, ~late), bucket, bucket + 1))
            monitor.update_many(hours(rows(table, late), bucket - 2, bucket - 1))
            monitor.flush()
            monitor.verdict()
            wait(QUIET * (bucket % 3 == 0))
            if bucket == 509:
                assert notices(heard) == [("roc_auc", False)]  # live alerts do not wait
        assert min(buckets_read) >= (START + 480 * HOUR) * 10**6
        assert judged(monitor) == judged(watched(table))
    assert notices(heard) == [("roc_auc", False)]


def test_a_scrape_starts_no_long_replay_and_claims_no_health(wait, buckets_read):
    prometheus = pytest.importorskip("prometheus_client")
    from streameval.server import Collector
    from streameval.views._page.data import page_data

    monitor, registry = watched(log(400, 100)), prometheus.CollectorRegistry()
    registry.register(Collector({"m": monitor}))

    def is_in(state):
        return registry.get_sample_value("streameval_verdict", {"monitor": "m", "state": state})

    assert is_in("healthy")
    buckets_read.clear()
    monitor.update_many(one_event(10))
    assert is_in("healthy")
    monitor.update_many(log(20, 1_000, gap=0, first=379))
    assert is_in("too_little_data")
    assert len(buckets_read) < 10
    assert "leaves out 20,001 late events" in page_data(monitor)["verdict"]["message"]
    wait(QUIET)
    assert is_in("degraded")


def test_late_events_that_never_pause_are_announced_all_the_same(wait):
    heard = []
    monitor = watched(log(60), on_alert=heard.append)
    for seed in range(70):
        monitor.update_many(log(9, 20, gap=0, first=50, seed=seed))
        wait(5)
    assert notices(heard) == [("roc_auc", False)]


def test_with_retain_stragglers_are_judged_though_the_first_buckets_are_gone():
    late = (np.arange(30_000) % 2 == 0) & (bucket_of(BROKEN) < 99)
    monitor = Monitor(["roc_auc"], every="1h", retain="12h")
    with warnings.catch_warnings(action="error"):
        monitor.update_many(hours(BROKEN, 0, 70))
        for bucket in range(70, 100):
            monitor.update_many(hours(rows(BROKEN, ~late), bucket, bucket + 1))
            monitor.update_many(hours(rows(BROKEN, late), max(70, bucket - 1), bucket))
    assert judged(monitor) == judged(watched(BROKEN))


def test_with_retain_the_caller_is_told_of_what_cannot_be_judged():
    monitor = watched(log(100), retain={"1h": "12h", "1d": "30d"})
    with pytest.warns(UserWarning, match="alerts leave out 3,000 late events.*new store") as told:
        monitor.update_many(log(10, gap=0, first=40))
        monitor.update_many(log(10, gap=0, first=50))
    assert len(told) == 1
    assert "2020-01-08 11:00 UTC were not judged" in monitor.verdict()["message"]
