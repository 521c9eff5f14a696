"""Windows beside river, and their memory: python benchmarks/windows.py [SCALE]

A SCALE under 1 shrinks the windows for a quick look. The targets are for 1.
"""

import gc
import sys
import tracemalloc
import types
from datetime import datetime, timedelta
from itertools import count, repeat

import numpy as np
from river import metrics as river
from river import utils
from timing import best_of, reached, show

import streameval as se

EVENTS = 40_000
START = datetime(2025, 1, 1)


def scored(size, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.random(size) < 0.3
    return labels, 1 / (1 + np.exp(1 - rng.normal(size=size) - 1.5 * labels))


def update(window, events):
    for y_true, y_pred, _ in events:
        window.update(y_true, y_pred)


def update_and_get(window, events):
    for y_true, y_pred, _ in events:
        window.update(y_true, y_pred)
        window.get()


def update_at(window, events):
    for y_true, y_pred, t in events:
        window.update(y_true, y_pred, t=t)


def stream(size, first, labels_only, time_of):
    labels, scores = scored(size, first)
    predictions = scores >= 0.5 if labels_only else scores
    times = repeat(None) if time_of is None else map(time_of, count(first))
    return list(zip(labels.tolist(), predictions.tolist(), times, strict=False))


def as_datetime(second):
    return START + timedelta(seconds=second)


def nanoseconds(loop, size, contenders, labels_only=False, time_of=None, rounds=9):
    """The cost of an event to each full window. `contenders` has (window, events a round)."""
    runs = {}
    for name, (window, events) in contenders.items():
        (update_at if loop is update_at else update)(window, stream(size, 0, labels_only, time_of))
        laps = [stream(events, size + lap * events, labels_only, time_of) for lap in range(rounds)]
        # A loop of its own for each: CPython tunes a call site to the one type that it meets.
        own = types.FunctionType(loop.__code__.replace(), globals())
        runs[name] = lambda own=own, window=window, laps=laps: own(window, laps.pop(0))
    seconds = best_of(runs, rounds)
    return {name: seconds[name] / contenders[name][1] * 1e9 for name in contenders}


def by_count(scale):
    size = int(10_000 * scale)
    contenders = {
        "ours": (se.Rolling(se.F1(), size), EVENTS),
        "river": (utils.Rolling(river.F1, size), EVENTS // 10),
        "paned": (se.Rolling(se.F1(), 10**8, step=10**6), EVENTS),
        "fading": (se.Fading(se.F1(), 1_000), EVENTS),
    }
    ns = nanoseconds(update, size, contenders, labels_only=True)
    show(f"Rolling(F1, {size:,}).update", ns["ours"], "river", ns["river"], 25)
    show("the same, with step=", ns["paned"], "river", ns["river"], None)
    show("Fading(F1).update", ns["fading"], "river", ns["river"], None)
    for name, ours, theirs, size, target in [
        ("AUC", se.ROCAUC(), river.RollingROCAUC, 1_000, 10),
        ("AUC", se.ROCAUC(), river.RollingROCAUC, 100_000, 1_000),
        ("AP", se.AveragePrecision(), river.RollingPRAUC, 10_000, 5),
    ]:
        few, size = 2_000_000 // size, int(size * scale)
        contenders = {"ours": (se.Rolling(ours, size), EVENTS // 2), "river": (theirs(size), few)}
        ns = nanoseconds(update_and_get, size, contenders)
        show(f"rolling {name}, {size:,}: update + get", ns["ours"], "river", ns["river"], target)


def by_time(scale):
    size = int(50_000 * scale)
    period = timedelta(seconds=size)
    contenders = {
        "ours": (se.TimeRolling(se.F1(), period), EVENTS),
        "river": (utils.TimeRolling(river.F1, period), 50),
    }
    ns = nanoseconds(update_at, size, contenders, True, as_datetime)
    show(f"TimeRolling(F1), {size:,} events", ns["ours"], "river", ns["river"], 500)
    sizes = [size // 100, size, size * 10]
    for name, time_of in [
        ("in order", float),
        ("shuffled", lambda second: float(second - second * 7919 % 101)),
    ]:
        contenders = {each: (se.TimeRolling(se.F1(), each), EVENTS) for each in sizes}
        ns = nanoseconds(update_at, sizes[-1], contenders, True, time_of)
        costs = ", ".join(f"{ns[each]:,.0f} ns at {each:,}" for each in sizes)
        flat = f": flat {reached(ns[sizes[-1]] < 1.5 * ns[sizes[0]])}" * (name == "in order")
        print(f"TimeRolling(F1), epoch seconds {name}: {costs}{flat}")


def memory(scale):
    size = int(100_000 * scale)
    labels, scores = scored(6 * size)
    names = np.where(labels, "fraud", "ok")
    weights = np.random.default_rng(1).random(6 * size)
    ranking = se.ROCAUC() + se.AveragePrecision()
    for name, make, y_true, y_pred, w in [
        ("Rolling(F1)", lambda: se.Rolling("f1", size), labels, scores >= 0.5, None),
        ("Rolling(MAE)", lambda: se.Rolling("mae", size), weights, scores, None),
        ("Rolling(ROCAUC)", lambda: se.Rolling("roc_auc", size), labels, scores, None),
        ("Rolling(ROCAUC), weights", lambda: se.Rolling("roc_auc", size), labels, scores, weights),
        ("TimeRolling(AUC + AP)", lambda: se.TimeRolling(ranking, size), labels, scores, None),
        (
            "TimeRolling(ROCAUC), text labels",
            lambda: se.TimeRolling(se.ROCAUC(pos_label="fraud"), size),
            names,
            scores,
            None,
        ),
        (
            "TimeRolling(ROCAUC), weights",
            lambda: se.TimeRolling("roc_auc", size),
            labels,
            scores,
            weights,
        ),
    ]:
        gc.collect()
        tracemalloc.start()
        window, most = make(), 0
        for first in range(0, 6 * size, size // 4):
            rows = slice(first, first + size // 4)
            times = np.arange(rows.start, rows.stop) if hasattr(window, "advance") else None
            window.update_many(y_true[rows], y_pred[rows], w if w is None else w[rows], t=times)
            window.get()
            del times
            most = max(most, tracemalloc.get_traced_memory()[0] / size)
        tracemalloc.stop()
        print(f"{name:36}{most:9.1f} bytes an event at most   target 64: {reached(most <= 64)}")


if __name__ == "__main__":
    for part in (by_count, by_time, memory):
        part(float(sys.argv[1]) if len(sys.argv) > 1 else 1.0)
