"""Single metrics beside river, scikit-learn and rapidstats: python benchmarks/speed.py [ROWS]"""

import functools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import types
from pathlib import Path

import numpy as np
import rapidstats.metrics
from river import metrics as river
from sklearn.metrics import roc_auc_score
from timing import best_of, reached, show

import streameval as se

EVENTS = 50_000


def scored(size, rng):
    labels = rng.random(size) < 0.3
    return labels, 1 / (1 + np.exp(1 - rng.normal(size=size) - 1.5 * labels))


def feeding(metric, truths, predictions):
    pairs = list(zip(truths.tolist(), predictions.tolist(), strict=True))

    # A loop of its own for each contender: CPython tunes a call site to the one type that it meets.
    return functools.partial(types.FunctionType(feed.__code__.replace(), {}), metric, pairs)


def feed(metric, pairs):
    for y_true, y_pred in pairs:
        metric.update(y_true, y_pred)


def empty_compiled_method(folder):
    """The limit: an object whose compiled `update` has our signature and does nothing."""
    Path(folder, "empty.pyx").write_text(
        "# cython: binding=False\n"
        "cdef class Empty:\n"
        "    def update(self, y_true, y_pred, w=1.0):\n"
        "        pass\n"
    )
    build = [sys.executable, "-m", "Cython.Build.Cythonize", "-i3q", "empty.pyx"]
    subprocess.run(build, cwd=folder, check=True, capture_output=True)
    sys.path.insert(0, folder)
    from empty import Empty

    return Empty()


def per_event(rng):
    labels, scores = scored(EVENTS, rng)
    truths = rng.normal(size=EVENTS)
    with tempfile.TemporaryDirectory() as folder:
        empty = empty_compiled_method(folder)
    for name, target, y_true, y_pred in [
        ("F1", 10, labels, scores >= 0.5),
        ("MAE", 5, truths, truths + rng.normal(size=EVENTS)),
        ("ROCAUC", 80, labels, scores),
    ]:
        few = EVENTS // 10
        seconds = best_of(
            {
                "ours": feeding(getattr(se, name)(), y_true, y_pred),
                "river": feeding(getattr(river, name)(), y_true[:few], y_pred[:few]),
                "empty": feeding(empty, y_true, y_pred),
            },
            rounds=25,
        )
        ours, limit = seconds["ours"] / EVENTS * 1e9, seconds["empty"] / EVENTS * 1e9
        show(f"{name}.update", ours, "river", seconds["river"] / few * 1e9, target)
        verdict = f", target 1.5x: {reached(ours <= 1.5 * limit)}" if name == "F1" else ""
        print(f"    {ours / limit:.2f}x an empty compiled method ({limit:.1f} ns){verdict}")


def in_batches(rng, rows):
    labels, scores = scored(rows, rng)
    found = {}

    def ours(max_bins):
        metric = se.ROCAUC(max_bins=max_bins)
        metric.update_many(labels, scores)
        found[max_bins] = metric.get()

    contenders = {
        "sketch": lambda: ours(4096),
        "exact": lambda: ours(None),
        "rapidstats": lambda: rapidstats.metrics.roc_auc(labels, scores),
    }
    runs = [best_of(contenders, rounds=1) for _ in range(5)]
    seconds = {name: np.median([run[name] for run in runs]) for name in contenders}
    seconds |= best_of({"scikit-learn": lambda: found.update(sk=roc_auc_score(labels, scores))}, 1)
    assert abs(found[None] - found["sk"]) < 1e-12 and abs(found[4096] - found["sk"]) < 1e-4
    each = {name: spent / rows * 1e9 for name, spent in seconds.items()}
    for work, target in (("sketch", 40), ("exact", 3)):
        title = f"ROCAUC.update_many + get, {work}"
        show(title, each[work], "rapidstats", each["rapidstats"], target)
        show("", each[work], "scikit-learn", each["scikit-learn"], None)


def importing():
    best = dict.fromkeys(("numpy", "streameval", "river.metrics"), float("inf"))
    # An installed package has its bytecode on disk.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    for _ in range(7):
        for module in best:
            code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"  # noqa: E501
            spent = subprocess.check_output([sys.executable, "-c", code], env=environment)
            best[module] = min(best[module], float(spent) * 1e3)
    show("import", best["streameval"], "river.metrics", best["river.metrics"], None, "ms")
    ratio = best["streameval"] / best["numpy"]
    print(
        f"    {ratio:.2f}x numpy's ({best['numpy']:.0f} ms), target 1.5x: {reached(ratio <= 1.5)}"
    )


def memory(rng, rows):
    batch = scored(rows, rng)
    tracemalloc.start()
    metric = se.ROCAUC()
    for _ in range(10):
        metric.update_many(batch[0], batch[1] * (1 - rng.random() / 100))
    live = tracemalloc.get_traced_memory()[0] / 1024
    tracemalloc.stop()
    saved = len(metric.to_bytes()) / 1024
    print(
        f"ROCAUC after {metric.n:,} events: {live:.0f} KB live, {saved:.0f} KB saved, "
        f"target 512 and 64: {reached(live <= 512 and saved <= 64)}"
    )


if __name__ == "__main__":
    if not se.COMPILED:
        sys.exit("streameval is not compiled: run make build.")
    started = time.time()
    rows = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    rng = np.random.default_rng(0)
    per_event(rng)
    in_batches(rng, rows)
    importing()
    memory(rng, rows)
    print(f"({time.time() - started:.0f} s)")
