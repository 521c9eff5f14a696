"""Bytes of format 1 stay readable. The files are never rewritten; a new format adds its own."""

import io
import math
import pickle
from pathlib import Path

import pytest

import streameval as se

FORMAT_1 = Path(__file__).with_name("format_1")
# (truth, class scores, weight, time): the third is out of order and the fourth too late.
EVENTS = [
    ("b", {"a": 0.5, "b": 0.5}, 1.0, 100),
    ("a", {"a": 0.25, "b": 0.75}, 2.0, 102),
    ("b", (0.0, 1.0), 1.0, 101),
    ("a", (1.0, 0.0), 0.0, -100),
]


def panel():
    return se.Accuracy(threshold="top", labels=["a", "b"]) + se.Brier(labels=["a", "b"])


# Each window, with the weights that it gives the first three events once all four have come.
WINDOWS = {
    "rolling": (lambda: se.Rolling(panel(), 3), [0, 2, 1]),
    "rolling_paned": (lambda: se.Rolling(panel(), 4, step=2), [1, 2, 1]),
    "time_rolling": (lambda: se.TimeRolling(panel(), 2, timezone="Asia/Tokyo"), [0, 2, 1]),
    "time_rolling_paned": (lambda: se.TimeRolling(panel(), 4, step=2), [1, 2, 1]),
    "fading": (lambda: se.Fading(panel(), 1), [1 / 8, 2 / 4, 1 / 2]),
    "fading_by_time": (lambda: se.Fading(panel(), "1s"), [1 / 4, 2, 1 / 2]),
}


def fed(name):
    window = WINDOWS[name][0]()
    for y_true, y_pred, w, t in EVENTS:
        window.update(y_true, y_pred, w, t=t if "time" in name else None)
    return window


@pytest.mark.laws
@pytest.mark.parametrize("name", WINDOWS)
def test_format_1_is_read_and_written(name):
    saved = (FORMAT_1 / f"{name}.bin").read_bytes()
    window, (first, second, third) = se.from_bytes(saved), WINDOWS[name][1]
    total = first + second + third
    assert window.get() == pytest.approx(
        {"accuracy": third / total, "brier": (first * 0.25 + second * 0.5625) / total}
    )
    assert fed(name).to_bytes() == saved
    if "time" in name:
        assert (window.now.timestamp(), window.n_late) == (102, 1)
        window.advance(1000)
        assert math.isnan(window.get()["brier"])


class FromBytesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) == ("streameval", "from_bytes")
        return se.from_bytes


def one_of_each():
    windows = {name: fed(name) for name in WINDOWS}
    bundle = windows["rolling"].metric
    return windows | {"bundle": bundle, "metric": bundle["brier"]}


@pytest.mark.laws
def test_pickles_name_only_from_bytes_and_old_ones_open():
    expected = {name: each.to_bytes() for name, each in one_of_each().items()}
    for pickled in ((FORMAT_1 / "all.pickle").read_bytes(), pickle.dumps(one_of_each())):
        found = FromBytesOnly(io.BytesIO(pickled)).load()
        assert {name: each.to_bytes() for name, each in found.items()} == expected
        assert found["metric"].get() == pytest.approx(2 * 0.5625 / 3)
