"""Bad settings, times and merges are refused by name, and nothing is lost."""

import math
from datetime import timedelta, timezone

import pytest

import streameval as se
from streameval.metrics._saved import seal, unseal


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: se.Rolling("f1", 0), "size=0"),
        (lambda: se.Rolling("f1", 2.5), "size=2.5"),
        (lambda: se.Rolling("f1", True), "size=True"),
        (lambda: se.Rolling("f1", "1h"), "TimeRolling"),
        (lambda: se.Rolling("f1", 10, step=0), "step=0"),
        (lambda: se.Rolling("f1", 10, step=3), "not a multiple"),
        (lambda: se.Rolling("f1", 10, step=20), "not a multiple"),
        (lambda: se.Rolling(se.F1, 10), "is a class"),
        (lambda: se.Rolling(se.Rolling("f1", 5), 10), "not a metric"),
        (lambda: se.TimeRolling("f1", "soon"), "not a duration"),
        (lambda: se.TimeRolling("f1", -1), "above 0"),
        (lambda: se.TimeRolling("f1", "1h", step="7m"), "not a multiple"),
        (lambda: se.TimeRolling("f1", "1h", timezone="Mars/Olympus"), "unknown"),
        (lambda: se.TimeRolling("f1", "1h", timezone=timezone(timedelta(hours=1))), "no name"),
        (lambda: se.Fading("f1", 0), "half_life=0"),
        (lambda: se.Fading("f1", math.nan), "half_life=nan"),
        (lambda: se.Fading("f1", math.inf), "half_life=inf"),
        (lambda: se.Fading("f1", "1000"), "not a duration"),
        (lambda: se.Fading("f1", 10, timezone="UTC"), "counts events"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize("t", [math.nan, math.inf, -1e11, 1.7e12, True, "noon", b"5", [5]])
@pytest.mark.parametrize(
    "window",
    [se.TimeRolling("mae", 10), se.TimeRolling("mae", 10, step=1), se.Fading("mae", "1s")],
    ids=repr,
)
def test_bad_times(window, t):
    window.update(0, 1, t=5)
    before = window.to_bytes()
    with pytest.raises((ValueError, TypeError), match="time"):
        window.update(0, 1, t=t)
    with pytest.raises(ValueError, match="row 1: "):
        window.update_many([0, 0], [1, 1], t=[6, t])
    with pytest.raises(ValueError, match="t has 1"):
        window.update_many([0, 0], [1, 1], t=[6])
    assert window.to_bytes() == before


@pytest.mark.parametrize(
    "window", [se.Rolling("mae", 4), se.Rolling("mae", 4, step=2), se.Fading("mae", 4)], ids=repr
)
def test_windows_that_count_events_take_no_time_and_do_not_merge(window):
    with pytest.raises(TypeError, match="counts events"):
        window.update(0, 1, t=5)
    with pytest.raises(TypeError, match="counts events"):
        window.update_many([0], [1], t=[5])
    with pytest.raises(TypeError, match="cannot merge"):
        window.merge(window._blank())
    with pytest.raises(TypeError, match="cannot revert"):
        window.revert(0, 1)
    assert window.n == 0


def test_fading_by_events_has_no_clock():
    with pytest.raises(TypeError, match="no clock"):
        se.Fading("mae", 4).advance(5)


@pytest.mark.parametrize(
    "other",
    [
        se.TimeRolling("mae", 10),
        se.TimeRolling("mae", 10, step=5),
        se.TimeRolling("mae", 20, step=2),
        se.TimeRolling("mse", 10, step=2),
        se.Fading("mae", "10s"),
        se.MAE(),
    ],
    ids=repr,
)
def test_unlike_windows_do_not_merge(other):
    with pytest.raises((ValueError, TypeError), match="cannot merge"):
        se.TimeRolling("mae", 10, step=2).merge(other)


@pytest.mark.parametrize(
    "window",
    [
        se.TimeRolling("accuracy", 9),
        se.TimeRolling("accuracy", 9, step=1),
        se.Fading("accuracy", "1s"),
    ],
    ids=repr,
)
def test_text_classes_do_not_meet_numbers_across_panes_or_merges(window):
    window.update(1, 1, t=1)
    other = window._blank()
    other.update("1", "1", t=5)
    before = window.to_bytes()
    for mix in (
        lambda: window.update("1", "1", t=5),
        lambda: window.update_many(["1"], ["1"], t=5),
        lambda: window.merge(other),
    ):
        with pytest.raises(ValueError, match="can never equal"):
            mix()
    assert window.to_bytes() == before


@pytest.mark.parametrize("step", [None, 1])
def test_a_window_merges_with_itself_and_with_a_bundle_in_another_order(step):
    window = se.TimeRolling(se.MAE() + se.MSE(), 10, step=step)
    other = se.TimeRolling(se.MSE() + se.MAE(), 10, step=step)
    window.update_many([0, 0], [1, 9], t=[50, 3])
    other.update(0, 4, t=51)
    assert window.merge(window).merge(other).get() == {"mae": 2, "mse": 6}
    assert (window.n, window.n_late) == (3, 2)


@pytest.mark.parametrize(
    ("window", "arguments"),
    [
        (se.Rolling("mae", 4), {"size": 2}),
        (se.Rolling("mae", 4), {"size": 5}),
        (se.Rolling("mae", 4), {"length": 4}),
        (se.Rolling("mae", 8, step=4), {"size": 4, "step": 2}),
        (se.TimeRolling("mae", 9), {"period": "2s"}),
        (se.TimeRolling("mae", 9, step=1), {"period": "2s", "step": "1s"}),
    ],
)
def test_saved_contents_must_fit_the_saved_settings(window, arguments):
    window.update_many([0] * 7, range(7), t=range(7) if hasattr(window, "advance") else None)
    header, payload = unseal(window.to_bytes())
    with pytest.raises(ValueError, match="damaged"):
        se.from_bytes(seal(header | {"arguments": arguments}, payload))
