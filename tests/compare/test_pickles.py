"""Pickles name only public paths, and those of the first release still open.

The fixture was written by `python -m tests.compare.test_pickles`, and is never rewritten.
"""

import io
import math
import pickle
from pathlib import Path

import pytest

import streameval as se
from streameval.compare import Comparison, friedman
from streameval.integrations.river import adapt

FIXTURE = Path(__file__).parent / "saved" / "v1_objects.pickle"


def objects():
    truth, a, b = [0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8], [0.3, 0.2, 0.6, 0.7]
    auc, comparison = se.ROCAUC(), Comparison()
    auc.update_many(truth, a)
    comparison.update_many(truth, a, b)
    return {
        "metric": auc,
        "bundle": se.Metrics([auc]),
        "roc": auc.roc_curve(),
        "pr": auc.pr_curve(),
        "point": auc.at_threshold(0.45),
        "comparison": comparison,
        "result": friedman({"a": a, "b": b, "c": truth}),
        "adapter": adapt(auc, undefined=0.25),
        "no gain": adapt("f1").get(),
        "no loss": adapt("mse").get(),
    }


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not (module.startswith("streameval") and "._" in f"{module}.{name}"), (module, name)
        return super().find_class(module, name)


@pytest.mark.parametrize("read", [FIXTURE.read_bytes, lambda: pickle.dumps(objects())])
def test_pickles_name_only_public_paths(read):
    found = PublicOnly(io.BytesIO(read())).load()
    assert found["metric"].get() == found["bundle"].get()["roc_auc"] == 0.75
    assert found["roc"].tpr.tolist() == [0, 0.5, 0.5, 1, 1]
    assert found["pr"].recall.tolist() == [1, 1, 0.5, 0.5, 0]
    assert found["point"] == se.OperatingPoint(0.45, 1, 1, 1, 1)
    assert found["comparison"].values() == (0.75, 0.5)
    assert (found["result"].test, found["result"].pairs["a", "b"].n) == ("Friedman", 4)
    assert (found["adapter"].get(), found["adapter"].clone().get()) == (0.75, 0.25)
    assert math.isnan(found["no gain"]) and found["no gain"] < 0
    assert math.isnan(found["no loss"]) and found["no loss"] > 1e300


if __name__ == "__main__":
    with FIXTURE.open("xb") as file:
        pickle.dump(objects(), file, protocol=4)
