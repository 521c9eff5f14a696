"""A row holds every event between its start and its end, whatever `retain` has dropped."""

from datetime import datetime
from statistics import mean

import pytest

from streameval import Monitor

MIDNIGHT, HOUR = 1_699_920_000, 3_600


@pytest.mark.parametrize("retain", ["6h", {"1h": "2h", "3h": "6h"}])
@pytest.mark.parametrize(
    "asked", [{"window": "4h"}, {"window": "1d"}, {"every": "1d"}, {"window": "all"}]
)
def test_a_row_starts_where_its_kept_events_do(retain, asked):
    monitor = Monitor(["mae"], every="1h", retain=retain)
    for now in range(30):
        monitor.update(0, now, t=MIDNIGHT + now * HOUR + 1)
        rows = monitor.rows(**asked)
        assert rows
        for row in rows:
            start, end = (datetime.fromisoformat(row[k]).timestamp() for k in ("start", "end"))
            errors = [hour for hour in range(now + 1) if start <= MIDNIGHT + hour * HOUR < end]
            assert (row["n"], row["value"]) == (len(errors), pytest.approx(mean(errors)))
