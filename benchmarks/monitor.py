"""Monitor.update beside the same six metrics in river, by bucket and slice. About 10 seconds."""

import time
from collections import defaultdict

from river import metrics
from traffic import HOUR, events

from streameval.monitor import Monitor

EVENTS = 400_000
ROUNDS = 3


def ours(rows):
    names = ["roc_auc", "accuracy", "precision", "recall", "f1", "log_loss"]
    monitor = Monitor(names, every="1h", by="country", threshold=0.5)
    for label, score, t, country in rows:
        monitor.update(label, score, t=t, by={"country": country})
    # Cells put off part of the work until they are read, so that counts too.
    return sum(row["n"] for row in monitor.rows() if row["by"]) // len(names)


def river(rows):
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


def nanoseconds(run, rows):
    began = time.process_time()
    done = run(rows)
    return (time.process_time() - began) / done * 1e9


def main():
    log = events(0, EVENTS, per_hour=50_000)
    columns = [log[name].tolist() for name in ("label", "score", "timestamp")]
    rows = list(zip(*columns, log["country"].to_pylist(), strict=True))
    rounds = [(nanoseconds(ours, rows), nanoseconds(river, rows)) for _ in range(ROUNDS)]
    mine, theirs = map(min, zip(*rounds, strict=True))
    print(f"update: {mine:,.0f} ns, river {theirs:,.0f} ns: {theirs / mine:.0f}x (target 20x)")


if __name__ == "__main__":
    main()
