from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streameval._time import (
    MINUTE,
    MISSING,
    TimeError,
    duration_micros,
    format_duration,
    format_time,
    read_times,
    to_micros,
    to_micros_many,
)

NEW_YEAR = 1_735_689_600_000_000


@pytest.mark.parametrize(
    "t",
    [
        1_735_689_600,
        np.float64(1_735_689_600),
        "2025-01-01",
        "2025-01-01 01:00+01:00",
        date(2025, 1, 1),
        datetime(2025, 1, 1),
        datetime(2025, 1, 1, tzinfo=UTC),
        np.datetime64("2025-01-01"),
        pd.Timestamp("2025-01-01 09:00", tz="Asia/Tokyo"),
    ],
)
def test_every_form_of_one_time(t):
    assert to_micros(t) == NEW_YEAR
    assert to_micros_many([t]).tolist() == [NEW_YEAR]


def test_a_clock_change():
    summer, winter = to_micros("2025-10-26T02:10+02:00"), to_micros("2025-10-26T02:20+01:00")
    assert winter - summer == 70 * MINUTE
    assert to_micros("2025-10-26T02:10", "Europe/Berlin") == summer
    assert format_time(winter, "Europe/Berlin") == "2025-10-26T02:20:00+01:00"


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe"])
def test_naive_columns_agree_with_pandas(zone):
    naive = pd.Series(pd.date_range("2024-01-01", "2024-12-31", freq="20min"))
    aware = naive.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").dropna()
    expected = aware.dt.as_unit("us").astype("int64").tolist()
    for column in (naive[aware.index], aware, pa.array(aware), pl.from_pandas(aware)):
        assert to_micros_many(column, zone).tolist() == expected


@pytest.mark.parametrize(
    "t", ["2099-01-01", 1e300, -(10**400), np.nan, None, True, "soon", np.datetime64(2**60, "D")]
)
def test_bad_times(t):
    with pytest.raises((ValueError, TypeError)):
        to_micros(t)
    with pytest.raises(TimeError, match="row 1"):
        to_micros_many([0, t])


@pytest.mark.parametrize("unit", ["Y", "M", "D", "h", "s", "10ms"])
def test_a_far_date_costs_a_column_only_its_own_row(unit):
    column = np.array(["2025", "NaT", 2**61, -(2**61)], dtype=f"datetime64[{unit}]")
    micros, faults = read_times(column)
    assert (micros.tolist(), list(faults)) == ([1_735_689_600 * 10**6, *[MISSING] * 3], [2, 3])


def test_absent_times_may_be_allowed():
    assert to_micros_many(pa.array([1, None]), missing=True).tolist() == [1_000_000, MISSING]


@pytest.mark.parametrize("given", ["90m", "1h30m", "1.5 hours", 5_400, timedelta(minutes=90)])
def test_durations(given):
    assert duration_micros(given) == 90 * MINUTE
    assert format_duration(duration_micros(given)) == "90m"


@pytest.mark.parametrize(
    "given", ["", "5", "1M", "1MS", "-1h", "0s", "1h!", "1s" * 99, np.inf, np.nan, None]
)
def test_bad_durations(given):
    with pytest.raises(ValueError, match="duration"):
        duration_micros(given)


def test_a_column_of_durations_is_not_a_column_of_times():
    with pytest.raises(TimeError, match="not a time"):
        to_micros_many(np.array([5, 6], dtype="timedelta64[ns]"))
