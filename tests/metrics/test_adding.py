"""A metric that is written into one file of a copy of the package works everywhere by name."""

import shutil
import subprocess
import sys

from tests.support import ROOT

FORMULA = """

class FalseDiscoveryRate(ClassMetric):
    _better = -1

    def _formula(self, tp, fp, fn, tn):
        return ratio(fp, tp + fp)


__all__ += ["FalseDiscoveryRate"]
"""
USE = """
import streameval as se
from streameval import *

monitor = se.Monitor(["false_discovery_rate@0.7"])
monitor.update_many({"label": [1, 0, 0, 0], "score": [0.9, 0.8, 0.7, 0.1]})
assert [row["value"] for row in monitor.rows()] == [2 / 3]

window = se.Rolling("false_discovery_rate_macro", size=2)
window.update_many(["a", "a", "b"], ["b", "a", "b"])
assert se.from_bytes(window.to_bytes()).get() == 0
assert type(se.from_bytes(FalseDiscoveryRate().to_bytes())) is se.FalseDiscoveryRate
"""


def test_one_file_adds_a_metric(tmp_path):
    package = tmp_path / "streameval"
    shutil.copytree(ROOT / "streameval", package, ignore=shutil.ignore_patterns("*.c"))
    with (package / "metrics" / "_labels.py").open("a") as source:
        source.write(FORMULA)
    (tmp_path / "log.csv").write_text("label,score\n1,0.9\n0,0.8\n0,0.7\n0,0.6\n0,0.1\n")

    def run(*arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("-c", USE)
    flags = ["--metrics", "false_discovery_rate", "--format", "csv"]
    assert "false_discovery_rate,,0.75," in run("-m", "streameval", "report", "log.csv", *flags)
