"""`streameval report` on a large CSV, beside polars, DuckDB, and pandas with scikit-learn.

    python benchmarks/report.py                       5M rows, with all peers
    python benchmarks/report.py --scale 10            also 50M rows: time and memory must scale

The job: 29 days, hourly, 10 slices, ROC AUC + average precision + F1. Each contender is a process
of its own, timed from start to exit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

START = 1_735_689_600  # 2025-01-01
SECONDS = 29 * 86_400
COUNTRIES = ["US", "DE", "FR", "GB", "BR", "IN", "JP", "NA", "MX", "ZA"]
METRICS = ["roc_auc", "average_precision", "f1"]


def write_log(path: str, rows: int, shuffled: bool) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    random = np.random.default_rng(0)
    options = csv.WriteOptions(include_header=False, quoting_style="none")
    with open(path, "wb") as file:
        file.write(b"id,timestamp,country,label,score\n")
        for first in range(0, rows, 1_000_000):
            ids = np.arange(first, min(rows, first + 1_000_000))
            seconds = random.integers(SECONDS, size=len(ids)) if shuffled else ids * SECONDS // rows
            labels = random.random(len(ids)) < 0.1
            scores = 1 / (1 + np.exp(2 - 1.5 * labels - random.normal(size=len(ids))))
            times = pa.array(START + seconds, pa.timestamp("s")).cast(pa.string())
            table = {
                "id": ids,
                "timestamp": pc.replace_substring(times, " ", "T"),
                "country": pa.array(COUNTRIES).take(random.integers(10, size=len(ids))),
                "label": labels.astype(np.int8),
                "score": scores.round(6),
            }
            table["timestamp"] = pc.binary_join_element_wise(table["timestamp"], "Z", "")
            csv.write_csv(pa.table(table), file, options)


def parse_alone(path: str) -> None:
    from pyarrow import csv

    print(sum(len(batch) for batch in csv.open_csv(path)))


def pandas_and_sklearn(path: str) -> None:
    import pandas as pd
    from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

    log = pd.read_csv(path, parse_dates=["timestamp"], keep_default_na=False)
    for start, hour in log.groupby(log["timestamp"].dt.floor("h")):
        for country, cell in [(None, hour), *hour.groupby("country")]:
            truth, scores = cell["label"], cell["score"]
            values = [
                roc_auc_score(truth, scores),
                average_precision_score(truth, scores),
                f1_score(truth, scores >= 0.5),
            ]
            for metric, value in zip(METRICS, values, strict=True):
                row = {"start": f"{start:%Y-%m-%dT%H:%M:%SZ}", "slice": country, "metric": metric}
                print(json.dumps(row | {"value": value}))


def polars(path: str) -> None:
    """One sort, then running sums within each group. It ignores ties, and gives no intervals."""
    import polars as pl

    # Given the format, polars reads times five times as fast as it does by their type alone.
    start = pl.col("timestamp").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", cache=False).dt.truncate("1h")
    log = pl.scan_csv(path, schema_overrides={"country": pl.Categorical, "label": pl.Int8})
    log = log.select("country", "label", "score", start=start).collect()
    log = log.sort("score", descending=True).lazy()
    y, flagged, positives = pl.col("label"), pl.col("score") >= 0.5, pl.col("positives")
    for keys in (["start"], ["start", "country"]):
        hits, place = y.cum_sum().over(keys), pl.int_range(1, pl.len() + 1).over(keys)
        terms = log.with_columns(hits=hits, place=place).select(
            *keys,
            wins=pl.col("hits") * (1 - y),
            precision=y * pl.col("hits") / pl.col("place"),
            caught=y * flagged,
            flagged=flagged,
            positives=y,
        )
        sums = terms.group_by(keys).agg(pl.all().sum(), n=pl.len())
        sums.select(
            *keys,
            roc_auc=pl.col("wins") / (positives * (pl.col("n") - positives)),
            average_precision=pl.col("precision") / positives,
            f1=2 * pl.col("caught") / (positives + pl.col("flagged")),
        ).collect().write_ndjson(sys.stdout)


def duckdb(path: str) -> None:
    """The same with window functions."""
    import duckdb

    duckdb.execute("SET TimeZone = 'UTC'")
    duckdb.execute(
        "CREATE TABLE log AS SELECT date_trunc('hour', timestamp) AS start, country, label AS y, "
        "score FROM read_csv(?, types = {'timestamp': 'TIMESTAMP', 'label': 'INTEGER'})",
        [path],
    )
    for keys in ("start", "start, country"):
        found = duckdb.execute(f"""
            SELECT {keys}, sum(hits * (1 - y)) / (sum(y) * sum(1 - y)),
                sum(y * hits / place) / sum(y),
                2 * sum(y * (score >= 0.5)::INT) / (sum(y) + sum((score >= 0.5)::INT))
            FROM (SELECT *, sum(y) OVER ranked AS hits, row_number() OVER ranked AS place FROM log
                WINDOW ranked AS (PARTITION BY {keys} ORDER BY score DESC ROWS UNBOUNDED PRECEDING))
            GROUP BY {keys}""")
        print(json.dumps(found.fetchall(), default=str))


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(name: str, arguments: list[str], output: Path) -> Cost:
    started = time.perf_counter()
    with output.open("wb") as out, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen([sys.executable, *arguments], stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(f"{name} failed:\n{errors.read().decode()}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    cost = Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes)
    print(f"{name:<34}{cost.seconds:8.2f} s{cost.cpu_seconds:8.2f} s CPU{megabytes:7.0f} MB")
    return cost


def own_process(function: str, *arguments: object) -> list[str]:
    """Peak memory is inherited across a fork, so this process stays small."""
    return [__file__, "--call", json.dumps([function, *arguments])]


def measure_ours(log: Path, rows: int, shuffled: bool, output: Path) -> Cost:
    making = own_process("write_log", str(log), rows, shuffled)
    subprocess.run([sys.executable, *making], check=True)
    print(f"\n{rows:,} rows, {log.stat().st_size / 1e6:,.0f} MB")
    limit = measure("pyarrow's parse alone", own_process("parse_alone", str(log)), output)
    flags = f"--every 1h --by country --metrics {','.join(METRICS)}".split()
    command = ["-m", "streameval", "report", str(log), *flags]
    judged = measure("report as a table, with alerts", command, output)
    print(f"  {judged.seconds / limit.seconds:.2f}x the parse alone; no peer looks for drift")
    ours = measure("report --format json", [*command, "--format", "json"], output)
    print(f"  {ours.seconds / limit.seconds:.2f}x the parse alone (target: within 3x, and 500 MB)")
    return ours


def largest_difference(ours: Path, theirs: Path) -> float:
    """Speed counts only for the same answers."""
    mine, peer = (
        {(r["start"], r["slice"], r["metric"]): r for r in map(json.loads, path.open())}
        for path in (ours, theirs)
    )
    if mine.keys() != peer.keys():
        raise SystemExit("the two disagree on which rows there are")
    largest = 0.0
    for key, row in mine.items():
        if row["value"] is not None:
            difference = abs(row["value"] - peer[key]["value"])
            if difference > row["error_bound"] + 1e-9:
                raise SystemExit(f"{row} is not within its bound of {peer[key]['value']}")
            largest = max(largest, difference)
    return largest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--scale", type=int, help="run again on this many times the rows")
    parser.add_argument("--shuffled", action="store_true", help="rows in no order of time")
    parser.add_argument("--no-peer", action="store_true", help="skip pandas + scikit-learn")
    parser.add_argument("--call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        function, *arguments = json.loads(options.call)
        globals()[function](*arguments)
        return
    with tempfile.TemporaryDirectory() as folder:
        log, rows, peer_rows = (Path(folder, name) for name in ("log.csv", "ours", "theirs"))
        ours = measure_ours(log, options.rows, options.shuffled, rows)
        for name in ("polars", "duckdb"):
            peer = measure(name, own_process(name, str(log)), peer_rows)
            target = " (target: 1.25x)" if name == "polars" else ""
            print(f"  streameval is {peer.seconds / ours.seconds:.2f}x as fast{target}")
        if not options.no_peer:
            job = own_process("pandas_and_sklearn", str(log))
            peer = measure("pandas + scikit-learn", job, peer_rows)
            print(f"  streameval is {peer.seconds / ours.seconds:.1f}x faster (target: 25x)")
            print(f"  largest difference of a value: {largest_difference(rows, peer_rows):.1e}")
        if options.scale:
            large = measure_ours(log, options.rows * options.scale, options.shuffled, rows)
            print(
                f"  {options.scale}x the rows: {large.seconds / ours.seconds:.1f}x the time, "
                f"{large.megabytes / ours.megabytes:.2f}x the memory"
            )


if __name__ == "__main__":
    main()
