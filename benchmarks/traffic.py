"""The log that the benchmarks of Monitor feed, and their gauges."""

import resource
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

START = 1_577_836_800  # 2020
HOUR = 3_600
METRICS = ["roc_auc", "average_precision", "f1"]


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


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def megabytes_in(folder):
    return sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
