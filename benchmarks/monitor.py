"""Speed and memory of Monitor: python -m benchmarks.monitor [CASE ...] [--scale 0.1].

Each case runs in a process of its own, so that the peak memory is its own.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from streameval.monitor import Monitor

START = 1_577_836_800  # 2020
HOUR = 3_600
METRICS = ["roc_auc", "average_precision", "f1"]


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def megabytes_in(folder):
    return sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6


def events(first, size, per_hour, slices=10):
    """Columns of a log, the same whenever they are asked for."""
    rng = np.random.default_rng(first)
    numbers = np.arange(first, first + size)
    label = rng.random(size) < 0.3
    names = [f"slice {number}" for number in range(slices)]
    return {
        "id": numbers,
        "timestamp": START + numbers * (HOUR / per_hour),
        "label": label,
        "score": np.round(1 / (1 + np.exp(1 - rng.normal(1.5 * label))), 6),
        "country": pa.DictionaryArray.from_arrays(rng.integers(0, slices, size), names),
    }


def text_ids(numbers):
    return pa.array([f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}" for number in numbers.tolist()])


def update(scale):
    """Monitor.update beside the same six metrics in river, by bucket and slice."""
    from river import metrics

    log = events(0, int(400_000 * scale), per_hour=50_000)
    columns = [log[name].tolist() for name in ("label", "score", "timestamp")]
    rows = list(zip(*columns, log["country"].to_pylist(), strict=True))

    def ours():
        names = ["roc_auc", "accuracy", "precision", "recall", "f1", "log_loss"]
        monitor = Monitor(names, every="1h", by="country", threshold=0.5)
        for label, score, t, country in rows:
            monitor.update(label, score, t=t, by={"country": country})
        return monitor.counts()["complete"]

    def river():
        of_labels = metrics.Accuracy, metrics.Precision, metrics.Recall, metrics.F1
        cells = defaultdict(
            lambda: ([metrics.ROCAUC(), metrics.LogLoss()], [kind() for kind in of_labels])
        )
        some = rows[: len(rows) // 10]
        for label, score, t, country in some:
            flagged, hour = score >= 0.5, t // HOUR
            for key in ((hour, None), (hour, country)):  # all traffic too, as Monitor keeps it
                on_scores, on_labels = cells[key]
                for metric in on_scores:
                    metric.update(label, score)
                for metric in on_labels:
                    metric.update(label, flagged)
        return len(some)

    def nanoseconds(run):
        began = time.process_time()
        done = run()
        return (time.process_time() - began) / done * 1e9

    mine, theirs = (min(nanoseconds(run) for _ in range(3)) for run in (ours, river))
    print(f"update: {mine:,.0f} ns, river {theirs:,.0f} ns: {theirs / mine:.0f}x (target 20x)")


def waiting(scale):
    """Memory with many predictions waiting, and the speed of their labels in random order."""
    size, batch = int(10_000_000 * scale), 50_000
    with tempfile.TemporaryDirectory() as folder:
        settings = {"every": "1h", "by": "country", "threshold": 0.5, "label_wait": "30d"}
        with Monitor(METRICS, **settings, store=Path(folder, "waiting.db")) as monitor:
            spent = 0.0
            for first in range(0, size, batch):
                log = events(first, min(batch, size - first), per_hour=size / 72)
                del log["label"]
                spent += committed(monitor, log | {"id": text_ids(log["id"])})
            assert monitor.counts()["waiting"] == size
            print(
                f"waiting: {size:,} predictions at {size / spent:,.0f} a second, in "
                f"{peak_megabytes():.0f} MB (target 500) and {megabytes_in(folder):,.0f} MB of disk"
            )
            spent, labels = 0.0, size // 10
            for first in range(0, labels, batch):
                numbers = np.arange(first, min(first + batch, labels)) * 7_368_787 % size
                spent += committed(monitor, {"id": text_ids(numbers), "label": numbers % 3 == 0})
            assert monitor.counts()["joined"] == labels
            print(
                f"waiting: {labels:,} labels at random among them at {labels / spent:,.0f} a "
                f"second, in {peak_megabytes():.0f} MB"
            )


def committed(monitor, table):
    began = time.perf_counter()
    monitor.update_many(table)
    monitor.flush()
    return time.perf_counter() - began


def join(scale):
    """The label join with a store, each batch committed. Labels lag by up to three hours."""
    size, per_hour = int(1_000_000 * scale), 100_000 * scale
    log = events(0, size, per_hour)
    ids = text_ids(log["id"])
    label_time = log["timestamp"] + np.random.default_rng(0).random(size) * 3 * HOUR
    made = pa.table(log | {"id": ids}).drop_columns("label")
    known = pa.table({"id": ids, "label": log["label"], "timestamp": label_time})
    stream = pa.concat_tables([made, known], promote_options="default").sort_by("timestamp")
    for batch in (1_000, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            settings = {"every": "1h", "by": "country", "threshold": 0.5, "label_wait": "3h"}
            with Monitor(METRICS, **settings, store=Path(folder, "join.db")) as monitor:
                spent = sum(committed(monitor, part) for part in stream.to_batches(batch))
                assert monitor.counts()["joined"] == size
        print(f"join: {2 * size / spent:,.0f} a second in batches of {batch:,} (target 100,000)")


def year(scale):
    """Many small cells: hourly buckets by 100 slices, 10 events a cell."""
    size = int(8_760_000 * scale)
    monitor = Monitor(METRICS, every="1h", by="country", threshold=0.5)
    began = time.process_time()
    with monitor.feed():
        for first in range(0, size, 250_000):
            monitor.update_many(events(first, min(250_000, size - first), 1_000, slices=100))
    fed = time.process_time()
    rows = sum(1 for _ in monitor.iter_rows())
    print(
        f"year: {size // 1_000:,} buckets by 100 slices fed in {fed - began:.1f} s, their "
        f"{rows:,} rows read in {time.process_time() - fed:.1f} s, in {peak_megabytes():.0f} MB"
    )


def soak(scale):
    """A store with retention over 200 days; a tenth of the events go through the join."""
    size = int(100_000_000 * scale)
    days = 200
    batch = size // days
    settings = {"every": "1h", "by": "country", "threshold": 0.5, "label_wait": "2d"}
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "soak.db")
        with Monitor(METRICS, **settings, retain="1h:7d,1d:30d", store=store) as monitor:
            for day in range(days):
                log = events(day * batch, batch, per_hour=batch / 24)
                later = log["id"] % 10 == 0
                monitor.update_many(log | {"label": np.where(later, np.nan, log["label"])})
                committed(
                    monitor, {name: log[name][later] for name in ("id", "label", "timestamp")}
                )
                if (day + 1) % 40 == 0:
                    print(
                        f"soak: day {day + 1}, {(day + 1) * batch:,} events: "
                        f"{peak_megabytes():.0f} MB of memory, {megabytes_in(folder):.0f} on disk"
                    )


CASES = {case.__name__: case for case in (update, waiting, join, year, soak)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full size")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no case is called {unknown.pop()}")
    if len(arguments.cases) == 1:
        CASES[arguments.cases[0]](arguments.scale)
        return
    for name in arguments.cases or CASES:
        subprocess.run([sys.executable, __file__, name, f"--scale={arguments.scale}"], check=True)


if __name__ == "__main__":
    main()
