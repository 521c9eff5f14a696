import json

import numpy as np
import pytest

from streameval.alerts._alarm import Side
from streameval.alerts._detector import Detector


def started(values, season="auto", margin=0.0):
    detector = Detector(1, season)
    for at, value in enumerate(values[:30]):
        detector.learn(at, 1.0, [float(value)])
    detector.start([1.0], [Side(0, 1, margin)])
    return detector


def judged(detector, values, first=30):
    steps = range(first, len(values))
    found = [(at, detector.judge(at, at, 1.0, [float(values[at])], 4e-4)) for at in steps]
    return [(at, change) for at, change in found if change]


def changes(values, **settings):
    return judged(started(values, **settings), values)


def noise(size, seed=0):
    return np.random.default_rng(seed).standard_normal(size)


def test_noise_alone_stays_within_the_risk():
    alarms = sum(
        change == "opened" for seed in range(20) for _, change in changes(noise(1030, seed))
    )
    assert alarms <= 20 * 1000 * 4e-4


def test_an_alarm_opens_once_escalates_and_resolves():
    values = noise(400)
    values[100:200] += 3
    values[200:300] += 8
    found = changes(values)
    assert [change for _, change in found] == ["opened", "escalated", "resolved"]
    for (at, _), cause in zip(found, (100, 200, 300), strict=True):
        assert cause <= at < cause + 10


def test_the_start_of_a_change_is_estimated():
    values = noise(140)
    values[100:] += 2
    detector = started(values)
    judged(detector, values)
    assert abs(detector.alarm.since - 100) <= 2
    assert detector.alarm.excess[0] == pytest.approx(2, abs=0.6)


def test_an_improvement_is_no_alarm():
    values = noise(300)
    values[100:] -= 5
    assert changes(values) == []


@pytest.mark.parametrize("seed", range(3))
def test_creep_is_not_absorbed(seed):
    values = noise(600, seed) + np.arange(600) / 150
    (at, change), *_ = changes(values)
    assert change == "opened"
    assert at < 300  # by then it has moved two standard deviations


@pytest.mark.parametrize(("shift", "alarms"), [(6, 0), (14, 1)])
def test_only_a_change_beyond_the_margin_matters(shift, alarms):
    values = noise(300)
    values[100:] += shift
    assert len(changes(values, margin=10.0)) == alarms


def test_a_daily_cycle_neither_alarms_nor_blinds():
    values = noise(330) + 10 * np.sin(2 * np.pi * np.arange(330) / 24)
    values[300:] += 3  # far inside the cycle's own range
    ((at, change),) = changes(values)
    assert change == "opened"
    assert 300 <= at < 306
    assert changes(values, season="none") == []


def test_weekends_that_the_reference_missed_alarm_once_at_most():
    hours = np.arange(6 * 168)
    values = noise(len(hours)) + 6 * (hours % 168 >= 120)
    opened = [at for at, change in changes(values) if change == "opened"]
    assert opened == [120] or opened == [121]


def test_a_weekly_job_is_learnt_when_it_comes_again():
    hours = np.arange(6 * 168)
    values = noise(len(hours)) + 8 * (hours % 168 // 24 == 2)
    assert [at // 168 for at, change in changes(values) if change == "opened"] == [0, 1]


def test_one_incident_does_not_hide_the_next():
    values = noise(500)
    values[60:80] += 10
    values[400:] += 2
    opened = [at for at, change in changes(values) if change == "opened"]
    assert len(opened) == 2
    assert 400 <= opened[1] < 412


def test_an_accepted_level_is_the_new_normal():
    values = noise(400)
    values[100:] += 5
    values[300:] += 3
    detector = started(values)
    assert [change for _, change in judged(detector, values[:104])] == ["opened"]
    detector.accept(detector.level_start(detector.alarm))
    ((at, change),) = judged(detector, values, first=104)
    assert change == "opened"
    assert 300 <= at < 306


def test_a_constant_reference_still_judges():
    assert changes(np.r_[np.zeros(60), np.full(5, 9.0)]) == [(60, "opened")]


def test_a_detector_saved_at_every_step_finds_the_same():
    values = noise(1000) + 4 * np.sin(2 * np.pi * np.arange(1000) / 24)
    values[150:170] += 5
    values[950:] += 5
    detector, found = started(values), []
    for at in range(30, len(values)):
        detector = Detector.from_json(json.loads(json.dumps(detector.to_json(), allow_nan=False)))
        found += judged(detector, values[: at + 1], first=at)
    assert found == changes(values)
    assert len(found) == 3
