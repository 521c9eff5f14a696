import runpy
import subprocess
import sys

import pytest
from sklearn.metrics import roc_auc_score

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
        (row,) = served.read("rows", window="all", by="", metric="roc_auc")
    assert (row["n"], row["n_unlabelled"]) == (len(settled), len(settled) // 9)
    expected = roc_auc_score([s["fraud"] for s in settled], [s["score"] for s in settled])
    assert row["value"] == pytest.approx(expected, abs=row["error_bound"] + 1e-12)
