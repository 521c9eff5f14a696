"""Speed and memory of Monitor: python benchmarks/monitor.py [CASE ...] [--scale 0.1].

Each case runs in a process of its own, so that the peak memory is its own.
"""

import argparse
import subprocess
import sys
import time
from collections import defaultdict

from traffic import HOUR, METRICS, events, peak_megabytes

from streameval.monitor import Monitor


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


CASES = {case.__name__: case for case in (update, year)}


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
