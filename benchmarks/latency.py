"""The slowest call: a serving path at 10,000 events a second, beside a reader. About 4 minutes.

The monitor has a store and 1,000 slices. Event time runs fast, so that a bucket ends every two
seconds and the reference completes during the run. Run it on a quiet machine.
"""

import argparse
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from timing import reached
from traffic import METRICS, events

from streameval import Monitor
from streameval.server import Collector

RATE = 10_000
BURST = 10  # events between two looks at the clock
CPU, WALL = time.thread_time_ns, time.perf_counter_ns


def keep_reading(read, stop):
    while not stop.is_set():
        read()


def serve(monitor, log, joins):
    """The caller's own CPU time and the wall-clock time of each call, in microseconds."""
    size = len(log["label"])
    labels, scores, times = (tuple(log[name].tolist()) for name in ("label", "score", "timestamp"))
    countries = tuple(log["country"].to_pylist())
    cpu, wall, began = np.zeros(size), np.zeros(size), time.perf_counter()
    for at in range(size):
        if at % BURST == 0 and (ahead := began + at / RATE - time.perf_counter()) > 0:
            time.sleep(ahead)  # never for 0, which would give the reader a turn at the GIL
        by = {"country": countries[at]}
        wall_before, cpu_before = WALL(), CPU()
        if not joins:
            monitor.update(labels[at], scores[at], t=times[at], by=by)
        elif at % 2:
            monitor.label(at - 1, labels[at - 1], t=times[at])
        else:
            monitor.predict(at, scores[at], t=times[at], by=by)
        cpu[at], wall[at] = CPU() - cpu_before, WALL() - wall_before
    return cpu / 1e3, wall / 1e3


class Nothing:
    """Its tail is the machine's own: interrupts, and waits for the GIL."""

    def update(self, y_true, y_pred, *, t, by):
        pass


def beside_a_reader(seconds, joins, background):
    log = events(0, RATE * seconds, per_hour=2 * RATE, slices=1_000)
    settings = {"every": "1h", "by": "country", "threshold": 0.5, "reference": 12}
    with tempfile.TemporaryDirectory() as folder:
        monitor = Monitor(
            METRICS,
            **settings,
            label_wait="2h" if joins else None,
            store=Path(folder, "latency.db"),
            background=background,
        )
        stop = threading.Event()
        reader = threading.Thread(target=keep_reading, args=(monitor.rows, stop))
        reader.start()
        cpu, wall = serve(monitor, log, joins)
        floor = np.quantile(serve(Nothing(), log, False)[0], 0.9999) if background else None
        stop.set()
        reader.join()
        waits = monitor.counts().get("waited", 0)
        monitor.close()
    tail, verb = np.quantile(cpu, 0.9999), "predict, label" if joins else "update"
    print(
        f"{verb}, background={background}: CPU mean {cpu.mean():.1f} µs, p99.99 {tail:,.0f} µs, "
        f"worst {cpu.max() / 1e3:,.2f} ms; wall clock worst {wall.max() / 1e3:,.0f} ms; "
        f"{waits} waits for room"
    )
    if background:
        goals = {
            "p99.99 50 µs": tail <= 50,
            "CPU 2 ms": cpu.max() <= 2e3,
            "wall 30 ms": wall.max() <= 3e4,
        }
        print("   ", "; ".join(f"{goal}: {reached(holds)}" for goal, holds in goals.items()))
        print(f"    an empty method in the same loop: p99.99 {floor:,.0f} µs")


def held_by_a_reader(name):
    """With no background thread and no bucket that ends, only the reader can hold the writer."""
    monitor = Monitor(METRICS, every="1h", by="country", threshold=0.5)
    week = events(0, 168 * 4_000, per_hour=4_000, slices=200)
    monitor.update_many({column: week[column] for column in week if column != "id"})
    collector = Collector({"model": monitor})
    read = monitor.rows if name == "rows()" else lambda: list(collector.collect())
    reader, longest, now = threading.Thread(target=read), 0, week["timestamp"][-1]
    reader.start()
    while reader.is_alive():
        before = WALL()
        monitor.update(True, 0.5, t=now, by={"country": "slice 1"})
        longest = max(longest, (WALL() - before) / 1e6)
        time.sleep(0.0005)
    print(f"update beside {name}: worst {longest:,.0f} ms; at most 30: {reached(longest <= 30)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=40)
    seconds = parser.parse_args().seconds
    for name in ("rows()", "the first scrape"):
        held_by_a_reader(name)
    for joins, background in ((False, True), (True, True), (False, False)):
        beside_a_reader(seconds, joins, background)


if __name__ == "__main__":
    main()
