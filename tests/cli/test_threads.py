"""A log is read, and its rows are worked out, on several threads. No result may show it."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streameval.monitor._read import query
from tests.cli.running import report, run
from tests.monitor.logs import check_rows, make_log
from tests.sources.reading import saved

FLAGS = ("--every", "1h", "--by", "country", "--metrics", "roc_auc,average_precision,f1,brier")
LOG = make_log(6_000, hours=12).drop(columns="id")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Batches of several blocks, and many tasks."""
    monkeypatch.setattr("streameval.sources._files.text_file._FIRST_READ", 20_000)
    monkeypatch.setattr("streameval.sources._files.log.BATCH_BYTES", 40_000)
    for syntax in ("delimited", "json_lines"):
        monkeypatch.setattr(f"streameval.sources._files.{syntax}.BLOCK_BYTES", 3_000)
    monkeypatch.setattr(query, "_CELLS_A_TASK", 4)
    usual = pa.cpu_count()
    yield
    pa.set_cpu_count(usual)


def as_text(log):
    times = pd.to_datetime(log["timestamp"], unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    return log.assign(timestamp=times, score=log["score"].map(repr))


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_any_number_of_threads_gives_scikit_learns_rows(tmp_path, name):
    text = as_text(LOG).to_csv(index=False)
    if name == "log.jsonl":
        text = "".join(f"{json.dumps(row)}\n" for row in LOG.to_dict("records"))
    path, printed = saved(tmp_path, text, name), set()
    for threads in (1, 2, 5):
        pa.set_cpu_count(threads)
        printed.add(run("report", path, *FLAGS, "--format", "json").out)
    (only,) = printed
    check_rows([json.loads(line) for line in only.splitlines()], LOG)


@pytest.mark.parametrize(
    ("column", "respell"),
    [
        ("score", lambda text: f"{100 * float(text):.4f}%"),
        ("score", lambda text: f" {text}\t"),
        ("timestamp", lambda text: text.removesuffix("Z")),
        ("timestamp", lambda text: str(int(pd.Timestamp(text).timestamp()))),
    ],
)
def test_another_spelling_late_in_a_log_is_read_as_it_would_be_first(tmp_path, column, respell):
    log = as_text(LOG)
    log.loc[5_000:5_010, column] = log.loc[5_000:5_010, column].map(respell)
    check_rows(report(saved(tmp_path, log.to_csv(index=False)), *FLAGS), LOG)


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("score", "inf", "'inf' is not finite"),
        ("score", "1.50", "'1.50' is not a probability"),
        ("score", "nan", "'nan' is no value"),
        ("timestamp", "2999-01-01T00:00:00Z", "'2999-01-01T00:00:00Z' is over a day from now"),
    ],
)
def test_a_bad_value_late_in_a_log_is_named_as_it_was_written(tmp_path, column, value, reason):
    log = as_text(LOG)
    log.loc[5_000, column] = value
    result = run("report", saved(tmp_path, log.to_csv(index=False)), *FLAGS)
    assert f"line 5002, column {column!r}: {reason}" in result.err


def test_a_line_that_is_longer_than_a_block_is_read(tmp_path):
    log = as_text(LOG).assign(note=np.where(LOG.index % 1_000 == 999, "x" * 10_000, ""))
    check_rows(report(saved(tmp_path, log.to_csv(index=False)), *FLAGS), LOG)
