"""Time and memory with many classes: python benchmarks/classes.py [--classes N,N] [WORK ...]

Each kind of work runs at 1,000 and at 10,000 classes, on a job ten times as large: 20 events a
class for labels, and 100 events for class scores, whose rows are ten times as wide. Times are CPU
time. `growth` is the larger job's cost over the smaller's, where 10 is linear; for `update` it is
the cost of one event, where 1 is flat for labels and short dicts, and 10 is linear for full rows.
All of it takes a few minutes.
"""

import argparse
import gc
import time
import tracemalloc
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from river import metrics as river
from sklearn import metrics as sk

import streameval as se

LABELS_A_CLASS = 20
ROWS = 100
SCORED_BY_A_SPARSE_ROW = 5


class Job(NamedTuple):
    classes: list[int]
    truth: Any
    pred: Any


def labels(size):
    rng, events = np.random.default_rng(0), LABELS_A_CLASS * size
    truth = rng.permutation(events) % size
    pred = np.where(rng.random(events) < 0.7, truth, rng.integers(size, size=events))
    return Job(list(range(size)), truth, pred)


def rows(size):
    rng = np.random.default_rng(0)
    truth, scores = rng.integers(size, size=ROWS), rng.random((ROWS, size))
    scores[np.arange(ROWS), truth] *= 2
    return Job(list(range(size)), truth, scores / scores.sum(axis=1, keepdims=True))


def sparse_rows(size):
    """One event a class, each scoring only its best few classes."""
    rng = np.random.default_rng(0)
    named = rng.integers(size, size=(size, SCORED_BY_A_SPARSE_ROW))
    shares = rng.dirichlet(np.ones(SCORED_BY_A_SPARSE_ROW), size)
    pred = [
        dict(zip(*row, strict=True)) for row in zip(named.tolist(), shares.tolist(), strict=True)
    ]
    return Job(list(range(size)), named[:, 0], pred)


class Monitored:
    """A monitor with ten buckets, behind a metric's methods."""

    def __init__(self, metric):
        self.monitor = se.Monitor([metric], every="1h")

    def update(self, y_true, y_pred):
        self.monitor.update(y_true, y_pred, t=0)

    def update_many(self, y_true, y_pred):
        if isinstance(y_pred, list):
            for at, event in enumerate(zip(y_true.tolist(), y_pred, strict=True)):
                self.monitor.update(*event, t=at * 36_000 // len(y_true))
            return
        table = {"label": y_true, "timestamp": np.arange(len(y_true)) * 36_000 // len(y_true)}
        if y_pred.ndim == 1:
            table["prediction"] = y_pred
        else:
            table |= {f"p_{label}": column for label, column in enumerate(y_pred.T)}
        self.monitor.update_many(table)

    def get(self):
        return self.monitor.rows(window="3h")


def sk_report(job):
    return sk.classification_report(job.truth, job.pred, output_dict=True)


def sk_auc(job):
    return np.mean([sk.roc_auc_score(job.truth == c, job.pred[:, c]) for c in set(job.truth)])


def macro_f1():
    return se.F1(average="macro")


def macro_auc(classes):
    return se.ROCAUC(average="macro", labels=classes)


def half(job):
    return len(job.truth) // 2


def paned(metric, job):
    return se.Rolling(metric, half(job), step=half(job) // 10)


# The job; the evaluator for it; scikit-learn's batch answer; river's metric.
WORK = {
    "f1_macro": (
        labels,
        lambda job: macro_f1(),
        lambda job: sk.f1_score(job.truth, job.pred, average="macro"),
        river.MacroF1,
    ),
    "mcc": (labels, lambda job: se.MCC(), lambda job: sk.matthews_corrcoef(*job[1:]), None),
    "report": (labels, lambda job: se.ClassificationReport(), sk_report, None),
    "matrix": (
        labels,
        lambda job: se.ConfusionMatrix(),
        lambda job: sk.confusion_matrix(*job[1:]),
        river.ConfusionMatrix,
    ),
    "rolling_f1": (labels, lambda job: se.Rolling(macro_f1(), half(job)), None, None),
    "paned_f1": (labels, lambda job: paned(macro_f1(), job), None, None),
    "fading_f1": (labels, lambda job: se.Fading(macro_f1(), half(job)), None, None),
    "monitor_f1": (labels, lambda job: Monitored(macro_f1()), None, None),
    "top_f1": (rows, lambda job: se.F1("top", average="macro", labels=job.classes), None, None),
    "log_loss": (
        rows,
        lambda job: se.LogLoss(labels=job.classes),
        lambda job: sk.log_loss(job.truth, job.pred, labels=job.classes),
        None,
    ),
    "brier": (
        rows,
        lambda job: se.Brier(labels=job.classes),
        lambda job: sk.brier_score_loss(job.truth, job.pred, labels=job.classes),
        None,
    ),
    "auc_macro": (rows, lambda job: macro_auc(job.classes), sk_auc, None),
    "auc_micro": (rows, lambda job: se.ROCAUC(average="micro", labels=job.classes), None, None),
    "rolling_auc": (rows, lambda job: se.Rolling(macro_auc(job.classes), half(job)), None, None),
    "monitor_auc": (rows, lambda job: Monitored(macro_auc(job.classes)), None, None),
    "sparse_log_loss": (sparse_rows, lambda job: se.LogLoss(labels=job.classes), None, None),
    "sparse_auc": (sparse_rows, lambda job: macro_auc(None), None, None),
    "sparse_paned_auc": (sparse_rows, lambda job: paned(macro_auc(None), job), None, None),
    "sparse_monitor_auc": (sparse_rows, lambda job: Monitored(macro_auc(None)), None, None),
}


def milliseconds(run, runs=3):
    """The least of a few runs, or one run if that is slow."""
    times = []
    while len(times) < runs and sum(times) < 0.3:
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times) * 1e3


def fed(new, job):
    evaluator = new(job)
    evaluator.update_many(job.truth, job.pred)
    return evaluator


def one_by_one(evaluator, job):
    """Milliseconds an event."""
    size = 10 if np.ndim(job.pred[0]) else 1000
    preds = [np.asarray(pred).tolist() for pred in job.pred[:size]]
    events = list(zip(job.truth[:size].tolist(), preds, strict=True))
    return milliseconds(lambda: [evaluator.update(*event) for event in events]) / len(events)


def megabytes(new, job):
    """What the state holds, and the most that was held while filling and reading it."""
    tracemalloc.start()
    evaluator = fed(new, job)
    held = tracemalloc.get_traced_memory()[0]
    evaluator.get()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"state, MB": held / 1e6, "peak, MB": peak / 1e6}


def measure(name, size):
    make, new, batch_peer, stream_peer = WORK[name]
    job, evaluators = make(size), []
    found = {"update_many, ms": milliseconds(lambda: evaluators.append(fed(new, job)))}
    evaluator = evaluators.pop()
    evaluators.clear()
    found["get, ms"] = milliseconds(evaluator.get, runs=1)  # a second may find work done
    if not isinstance(evaluator, Monitored):
        found["interval, ms"] = milliseconds(evaluator.interval)
        found["to_bytes, ms"] = milliseconds(evaluator.to_bytes)
        found["from_bytes, ms"] = milliseconds(partial(se.from_bytes, evaluator.to_bytes()))
    if isinstance(evaluator, se.Metric):
        found["merge, ms"] = milliseconds(lambda: new(job).merge(evaluator))
    found["update, us"] = one_by_one(evaluator, job) * 1e3
    found |= megabytes(new, job)
    if batch_peer:
        found["scikit-learn batch, ms"] = milliseconds(lambda: batch_peer(job))
    if stream_peer:
        peer = stream_peer()
        for event in zip(job.truth.tolist(), job.pred.tolist(), strict=True):
            peer.update(*event)
        found["river update, us"] = one_by_one(peer, job) * 1e3
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", default=list(WORK), help=", ".join(WORK))
    parser.add_argument("--classes", default="1000,10000")
    arguments = parser.parse_args()
    few, many = map(int, arguments.classes.split(","))
    warnings.simplefilter("ignore", UserWarning)  # scikit-learn's, about so many classes
    gc.freeze()  # or the larger job's collections would go over all that was imported
    for name in arguments.work:
        small, large = measure(name, few), measure(name, many)
        print(f"{name:26}{few:>12,}{many:>12,}{'growth':>8}")
        for step, cost in small.items():
            growth = large[step] / cost
            print(f"  {step:24}{cost:12,.2f}{large[step]:12,.2f}{growth:8.1f}", flush=True)
