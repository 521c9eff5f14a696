"""Whole-log ROC AUC in one Spark session: `evaluate` beside BinaryClassificationEvaluator.

    python benchmarks/spark.py                        5M rows, on two executors of one core
    python benchmarks/spark.py --rows 500000 --master "local[2]"

Both read the same Parquet files, with unrounded scores, and both are warmed up first. The
evaluator has its defaults, so it too is approximate; scikit-learn gives the exact value.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.sql import DataFrame, SparkSession
from sklearn.metrics import roc_auc_score

from streameval.integrations.spark import evaluate

TARGET = 8


def write_log(folder: str, rows: int, files: int = 4) -> float:
    random = np.random.default_rng(0)
    labels = (random.random(rows) < 0.1).astype(np.int32)
    scores = 1 / (1 + np.exp(2 - 1.5 * labels - random.normal(size=rows)))
    os.mkdir(folder)
    for n in range(files):
        part = pa.table({"label": labels[n::files], "score": scores[n::files]})
        pq.write_table(part, f"{folder}/{n}.parquet")
    return roc_auc_score(labels, scores)


def start_spark(master: str, folder: str) -> SparkSession:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["SPARK_WORKER_DIR"] = f"{folder}/executors"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_HOME", os.path.dirname(pyspark.__file__))
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.executor.memory": "2g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def cpu_seconds() -> float:
    """Of this process and all below it: JVMs and Python workers. 0 where there is no /proc."""
    children, ticks = defaultdict(list), {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            children[int(fields[1])].append(int(path.parent.name))
            ticks[int(path.parent.name)] = sum(map(int, fields[11:15]))
    family = [os.getpid()]
    for pid in family:
        family.extend(children[pid])
    return sum(ticks.get(pid, 0) for pid in family) / os.sysconf("SC_CLK_TCK")


def ours(log: DataFrame) -> float:
    return evaluate(log, "roc_auc").collect()[0].value


def theirs(log: DataFrame) -> float:
    return BinaryClassificationEvaluator(rawPredictionCol="score").evaluate(log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--master", default="local-cluster[2,1,2048]")
    options = parser.parse_args()
    contenders = {"BinaryClassificationEvaluator": theirs, "streameval": ours}
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as folder:
        exact = write_log(f"{folder}/log", options.rows)
        with start_spark(options.master, folder) as spark:
            log = spark.read.parquet(f"{folder}/log")
            for contender in contenders.values():
                contender(log.sample(0.05, seed=0))
            for _ in range(options.repeats):
                for name, contender in contenders.items():
                    cpu, started = cpu_seconds(), time.perf_counter()
                    error = abs(contender(log) - exact)
                    seconds[name].append(time.perf_counter() - started)
                    cost = f"{seconds[name][-1]:7.2f} s, {cpu_seconds() - cpu:7.2f} s of CPU"
                    print(f"{name:30} {cost}, off by {error:.1e}", flush=True)
    peer, own = (statistics.median(times) for times in seconds.values())
    verdict = "reached" if peer / own >= TARGET else "MISSED"
    print(f"{options.rows:,} rows: {peer / own:.1f} times faster; {TARGET} times: {verdict}")


if __name__ == "__main__":
    main()
