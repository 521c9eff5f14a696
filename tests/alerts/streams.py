"""Small logs whose faults are known."""

import numpy as np

from streameval import Monitor

START = 1_578_268_800  # Monday 2020-01-06
HOUR = 3600


def log(buckets=60, size=300, *, gap=1.8, prevalence=0.3, shift=0.0, seed=0, first=0):
    """Hourly events. `size`, `gap`, `prevalence` and `shift` may be functions of the bucket."""
    rng = np.random.default_rng(seed)
    numbers = np.arange(first, first + buckets)

    def each(setting):
        return np.array([setting(n) if callable(setting) else setting for n in numbers])

    at = np.repeat(np.arange(buckets), each(size))
    label = rng.random(len(at)) < each(prevalence)[at]
    # The classes close in on each other symmetrically, so a lower AUC hardly moves the scores.
    gaps, centred = each(gap)[at], label - each(prevalence)[at]
    noise = np.sqrt(1 + 0.21 * (1.8**2 - gaps**2)) * rng.standard_normal(len(at))
    return {
        "label": label.astype(float),
        "score": 1 / (1 + np.exp(0.5 - gaps * centred - noise - each(shift)[at])),
        "timestamp": START + HOUR * (numbers[at] + np.sort(at + rng.random(len(at))) % 1 * 0.99),
        "region": np.array(["north", "south", "east", "west"])[rng.integers(4, size=len(at))],
    }


def between(first, last, inside, outside):
    return lambda bucket: inside if first <= bucket < last else outside


def bucket_of(table):
    return (table["timestamp"] - START) // HOUR


def rows(table, chosen):
    return {name: column[chosen] for name, column in table.items()}


def hour(number):
    return f"{np.datetime64(START + HOUR * number, 's')}Z"


def watched(table, metrics=("roc_auc",), **settings):
    monitor = Monitor(metrics, **{"every": "1h"} | settings)
    monitor.update_many(table)
    return monitor


def on(monitor, metric):
    return [alert for alert in monitor.alerts() if alert["metric"] == metric]
