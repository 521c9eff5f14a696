"""Speed and memory of the label join: python benchmarks/join.py [CASE ...] [--scale 0.1].

Each case runs in a process of its own, so that the peak memory is its own. All take 2 minutes.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from traffic import HOUR, METRICS, events, megabytes_in, peak_megabytes

from streameval.monitor import Monitor

SETTINGS = {"every": "1h", "by": "country", "threshold": 0.5}


class Stopwatch:
    """Wall time includes the waits for the disk; CPU time shows how much of it they are."""

    def __init__(self):
        self.wall = self.cpu = 0.0

    def __enter__(self):
        self.wall -= time.perf_counter()
        self.cpu -= time.process_time()

    def __exit__(self, *error):
        self.wall += time.perf_counter()
        self.cpu += time.process_time()

    def rate(self, count):
        return f"{count / self.wall:,.0f} a second ({count / self.cpu:,.0f} a CPU second)"


def text_ids(numbers):
    return pa.array([f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}" for number in numbers.tolist()])


def commit(monitor, table, watch):
    with watch:
        monitor.update_many(table)
        monitor.flush()


def lagging_labels(size, per_hour):
    """Predictions and their labels, up to three hours later, in the order of time."""
    log = events(0, size, per_hour)
    ids = text_ids(log["id"])
    label_time = log["timestamp"] + np.random.default_rng(0).random(size) * 3 * HOUR
    made = pa.table(log | {"id": ids}).drop_columns("label")
    known = pa.table({"id": ids, "label": log["label"], "timestamp": label_time})
    return pa.concat_tables([made, known], promote_options="default").sort_by("timestamp")


def batches(scale):
    """The join with a store, each batch committed."""
    size = int(1_000_000 * scale)
    stream = lagging_labels(size, 100_000 * scale)
    for batch in (1_000, 10_000, 100_000):
        watch = Stopwatch()
        with (
            tempfile.TemporaryDirectory() as folder,
            Monitor(METRICS, **SETTINGS, label_wait="3h", store=Path(folder, "a.db")) as monitor,
        ):
            for part in stream.to_batches(batch):
                commit(monitor, part, watch)
            assert monitor.counts()["joined"] == size
        print(f"batches of {batch:,}: {watch.rate(2 * size)}, target 100,000")


def calls(scale):
    """The same stream through predict and label, with the join and the commits that they cause."""
    size = int(300_000 * scale)
    stream = lagging_labels(size, 100_000 * scale)
    names = ("id", "score", "label", "timestamp", "country")
    rows = list(zip(*(stream[name].to_pylist() for name in names), strict=True))
    watch = Stopwatch()
    with (
        tempfile.TemporaryDirectory() as folder,
        Monitor(METRICS, **SETTINGS, label_wait="3h", store=Path(folder, "a.db")) as monitor,
    ):
        with watch:
            for key, score, label, t, country in rows:
                if label is None:
                    monitor.predict(key, score, t=t, by={"country": country})
                else:
                    monitor.label(key, label, t=t)
            monitor.flush()
        assert monitor.counts()["joined"] == size
    print(f"calls: {watch.wall / len(rows) * 1e6:.1f} µs each, {watch.rate(len(rows))}")


def waiting(scale):
    """Memory with many predictions waiting, and the speed of their labels in random order."""
    size, batch = int(10_000_000 * scale), 50_000
    with (
        tempfile.TemporaryDirectory() as folder,
        Monitor(METRICS, **SETTINGS, label_wait="30d", store=Path(folder, "a.db")) as monitor,
    ):
        watch = Stopwatch()
        for first in range(0, size, batch):
            log = events(first, min(batch, size - first), per_hour=size / 72)
            del log["label"]
            commit(monitor, log | {"id": text_ids(log["id"])}, watch)
        assert monitor.counts()["waiting"] == size
        print(
            f"waiting: {size:,} predictions at {watch.rate(size)}, in {peak_megabytes():.0f} MB "
            f"(target 500) and {megabytes_in(folder):,.0f} MB of disk"
        )
        watch, labels = Stopwatch(), size // 10
        for first in range(0, labels, batch):
            numbers = np.arange(first, min(first + batch, labels)) * 7_368_787 % size
            commit(monitor, {"id": text_ids(numbers), "label": numbers % 3 == 0}, watch)
        assert monitor.counts()["joined"] == labels
        print(
            f"waiting: {labels:,} labels at random among them at {watch.rate(labels)}, "
            f"target 100,000, in {peak_megabytes():.0f} MB"
        )


CASES = {case.__name__: case for case in (batches, calls, waiting)}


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
