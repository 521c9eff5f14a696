import runpy
import subprocess
import sys

import pytest
from sklearn import metrics as sk

from tests.server.running import clean_environment, eventually, free_port, serving
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "model_server"


def test_the_example_joins_labels_across_workers(tmp_path):
    send, port, log = runpy.run_path(EXAMPLE / "traffic.py")["send"], free_port(), tmp_path / "log"
    command = [sys.executable, "-m", "uvicorn", "app:app", "--workers", "2", "--port", str(port)]
    with serving((EXAMPLE / "streameval.toml").read_text(), tmp_path) as served:
        environment = clean_environment(STREAMEVAL_URL=served.url)
        with log.open("w") as output:
            app = subprocess.Popen(
                command, cwd=EXAMPLE, env=environment, stdout=output, stderr=output
            )
        try:
            eventually(lambda: log.read_text().count("startup complete") >= 2, 120)
            settled = []
            while len({each["worker"] for each in settled}) < 2:
                assert len(settled) < 5_000, "one worker took every request"
                settled += send(f"http://127.0.0.1:{port}", 200)
        finally:
            app.terminate()
            app.wait()
        rows = {row["metric"]: row for row in served.read("rows", window="all", by="")}
        counts = served.counts()
    outcomes = (counts["joined"], counts["waiting"], counts["unmatched"], counts["refused"])
    assert outcomes == (len(settled), len(settled) // 9, 0, 0)
    truths, scores = [s["fraud"] for s in settled], [s["score"] for s in settled]
    expected = {
        "roc_auc": sk.roc_auc_score(truths, scores),
        "average_precision": sk.average_precision_score(truths, scores),
        "recall": sk.recall_score(truths, [score >= 0.5 for score in scores]),
    }
    assert rows.keys() == expected.keys()
    for name, row in rows.items():
        assert (row["n"], row["n_unlabelled"]) == (len(settled), len(settled) // 9)
        assert row["value"] == pytest.approx(expected[name], abs=row["error_bound"] + 1e-12)
